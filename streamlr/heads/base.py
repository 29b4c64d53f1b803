"""What every head offers. The defaults are those of a head with labels and probabilities."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streamlr._kernels.model.calibration import Calibration, Link
from streamlr.errors import OptionError
from streamlr.heads.answers import Answers
from streamlr.heads.labels import Labels
from streamlr.heads.thresholds import GivenThresholds, Thresholds
from streamlr.options import MAX_LABELS, RecipeOptions
from streamlr.reading.labels import Batch, Targets
from streamlr.reading.spelling import find_label, standard_label
lazy from streamlr.heads.calibrating import Evidence, fit_calibration
lazy from streamlr.heads.metrics import Sums, surprise


class Side(NamedTuple):
    """Where a label's score is: an output, or its negative."""

    name: str
    output: int
    sign: int


class Head(ABC):
    """What a model's scores mean. A subclass is a task, and it holds the labels, a calibration and thresholds.

    It never changes.
    """

    kind: ClassVar[str]  # in the file
    task: ClassVar[str]  # for people
    targets: ClassVar[Targets]
    label_counts: ClassVar[range] = range(1, MAX_LABELS + 1)
    link: Link | None = None  # where that alone makes its answers
    is_exclusive: ClassVar[bool] = False  # each row has exactly one label
    ranks_every_label: ClassVar[bool] = True  # or else its answers are shortlists
    shape_steps: ClassVar[dict[str, float]] = {}  # the terms of the calibration's shape that are fitted
    limits: ClassVar[str | None] = None  # of its metrics, for people
    usual_metric: ClassVar[str] = "accuracy"
    gated_metrics: ClassVar[frozenset[str]] = frozenset(
        {"accuracy", "macro_f1", "roc_auc", "average_precision", "log_loss"}
    )

    def __init__(self, labels: Sequence[str], calibration: Calibration | None = None) -> None:
        if len(labels) not in self.label_counts or not all(type(label) is str for label in labels):
            raise ValueError("it has the wrong labels for its kind")
        self.labels = labels if isinstance(labels, Labels) else Labels(labels)
        self.thresholds = Thresholds(self.labels)
        self.reject_label: str | None = None  # of the rows that should get no answer
        self.reject_number = -1  # its number, which is len(labels) if it is not one of them
        self.calibration = calibration or Calibration(np.ones(self._slope_count), np.zeros(self._slope_count))
        if len(self.calibration.slopes) != self._slope_count:
            raise ValueError("its calibration does not fit its labels")
        if self.calibration.damping and not self.is_softmax:
            raise ValueError("its calibration does not fit its kind")

    @classmethod
    @abstractmethod
    def fits(cls, recipe: RecipeOptions, labels: int | None) -> bool: ...

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @property
    def _slope_count(self) -> int:
        return self.outputs

    @property
    def width(self) -> int:
        """The numbers in one row's answer."""
        return len(self.labels)

    @property
    def is_softmax(self) -> bool:
        return self.is_exclusive and self.outputs > 1

    def sides(self) -> list[Side]:
        return [Side(label, output, 1) for output, label in enumerate(self.labels)]

    def with_calibration(self, calibration: Calibration) -> Self:
        head = copy.copy(self)
        head.calibration = calibration
        return head

    def with_thresholds(self, thresholds: Thresholds) -> Self:
        head = copy.copy(self)
        head.thresholds = thresholds
        return head

    def with_labels(self, labels: Labels, calibration: Calibration) -> Self:
        head = self.with_calibration(calibration)
        head.labels, head.thresholds = labels, Thresholds(labels)
        return head.rejecting(None)

    def rejecting(self, label: str | None) -> Self:
        head = copy.copy(self)
        head.reject_label, head.reject_number = None, -1
        if label is None:
            return head
        if self.targets is not Targets.ONE_LABEL:
            raise OptionError("--reject-label needs a model with one label for each row")
        number = find_label(self.labels, label)
        head.reject_label = standard_label(label) if number is None else self.labels[number]
        head.reject_number = len(self.labels) if number is None else number
        return head

    @property
    def may_refuse(self) -> bool:
        """Whether a row can be given another label than its likeliest, or none."""
        return bool(self.thresholds) or 0 <= self.reject_number < len(self.labels)

    def overridden(self, given: GivenThresholds) -> Self:
        return self.with_thresholds(self.thresholds.overridden(given, self.is_exclusive))

    def as_facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "kind": self.kind,
            "labels": list(self.labels),
            "slopes": self.calibration.slopes.tolist(),
            "offsets": self.calibration.offsets.tolist(),
            "shape": self.calibration.shape,
            "thresholds": self.thresholds.named() or None,
        }
        if self.labels.type_name != "str":
            facts["label_type"] = self.labels.type_name
        return facts if self.reject_label is None else facts | {"reject_label": self.reject_label}

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        labels = Labels(facts["labels"]).typed(facts.get("label_type", "str"))
        head = cls(labels, Calibration(facts["slopes"], facts["offsets"], **facts["shape"]))
        head = head.rejecting(facts.get("reject_label"))
        if facts.keys() != head.as_facts().keys():
            raise ValueError("its head has facts that this streamlr does not know")
        if facts["thresholds"] is None:
            return head
        return head.with_thresholds(Thresholds.from_named(labels, facts["thresholds"]))

    # Predicting

    def answers(self, scores: np.ndarray) -> Answers:
        assert self.link is not None
        return Answers(*self.calibration.probabilities(self.link, scores))

    def constant_answer(self, values: np.ndarray) -> Answers:
        """One row's, from a probability for each label, or from one number."""
        return Answers(values[None], values.argmax(keepdims=True).astype(np.int32))

    def chosen(self, answers: Answers) -> np.ndarray:
        """Marks the values of the labels that each row is given."""
        if not self.is_exclusive:
            return self.thresholds.each_reaching(answers)
        chosen = self.thresholds.best_reaching(answers)
        if 0 <= self.reject_number < len(self.labels):
            chosen &= answers.value_labels() != self.reject_number
        return chosen

    def decisions(self, answers: Answers) -> np.ndarray:
        """The one label that each row is given, or len(labels) for none."""
        if not self.may_refuse:
            return answers.best
        chosen = self.chosen(answers)
        labels = np.take_along_axis(answers.value_labels(), chosen.argmax(axis=1)[:, None], 1)[:, 0]
        return np.where(chosen.any(axis=1), labels, len(self.labels)).astype(np.int32)

    def as_python(self, answers: Answers) -> list[Any]:
        """What Model.predict gives for each row."""
        if self.is_exclusive:
            return self.labels.values[self.decisions(answers)].tolist()
        rows = zip(answers.value_labels(), self.chosen(answers), strict=True)
        return [self.labels.values[labels[marks]].tolist() for labels, marks in rows]

    def rank_count(self, wanted: int) -> int:
        """How many labels a row is given when so many of its likeliest are wanted."""
        if self.width < min(wanted, len(self.labels)):
            raise OptionError(f"a label tree ranks the {self.width} likeliest labels of a row, not {wanted:,}")
        return min(wanted, self.width)

    def class_numbers(self) -> np.ndarray:
        """What each class stands for in an expected value."""
        if not (self.is_exclusive and self.ranks_every_label) or self.labels.numbers is None:
            raise OptionError("an expected value needs a model whose classes are all numbers, and no tree")
        return self.labels.numbers

    # Training

    def training_values(self, batch: Batch) -> np.ndarray | None:
        """The number or probability that each row's score is trained on."""
        return batch.values

    def chances(self, batch: Batch, answers: Answers) -> np.ndarray:
        """For each value of the answers, the chance that its label is right."""
        if batch.shares:
            return answers.of_shares(batch.shares)
        return answers.truth(batch).astype(np.float32)

    def calibrated(self, rows: Evidence, earlier_rows: int = 0) -> Self:
        """So that the probabilities of held-out rows come true. The present calibration rests on `earlier_rows`."""

        def probabilities(calibration: Calibration, scores: np.ndarray) -> np.ndarray:
            return self.with_calibration(calibration).answers(scores).values[:, -self.outputs :]

        return self.with_calibration(
            fit_calibration(self.calibration, rows, probabilities, self.is_softmax, earlier_rows, self.shape_steps)
        )

    # Evaluating. A batch's label numbers are this head's, or higher for labels that it lacks.

    def log_losses(self, answers: Answers, batch: Batch) -> np.ndarray:
        return surprise((answers.values * answers.truth(batch)).sum(axis=1))

    @abstractmethod
    def right(self, answers: Answers, batch: Batch) -> np.ndarray:
        """Marks the rows that count towards the accuracy."""

    @abstractmethod
    def sums(self, answers: Answers, batch: Batch) -> Sums: ...

    @abstractmethod
    def metrics(self, sums: Sums) -> dict[str, Any]:
        """Those besides the accuracy."""

    def severity(self, answers: Answers, batch: Batch) -> np.ndarray:
        """How bad each row's mistake is; 0 for none."""
        is_right = answers.of_best(answers.truth(batch))
        if self.reject_label is not None:
            is_right = is_right | self.right(answers, batch)
        return np.where(is_right, 0, answers.confidence())
