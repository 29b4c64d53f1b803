"""What every head offers. The defaults are those of a head with labels and probabilities."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streamlr._kernels.model.calibration import Calibration
from streamlr.heads.calibrating import fit_temperature
from streamlr.heads.metrics import Sums
from streamlr.options import MAX_LABELS, Recipe
from streamlr.reading.labels import Batch, Targets

# How far other scores may take the probabilities, as Kullback-Leibler divergence, and still count as the same.
_SHARE_OF_ENTROPY, _NATS_PER_DECISION = 0.003, 1.3e-4


class Answers(NamedTuple):
    values: np.ndarray  # each row's probabilities, or its one number
    best: np.ndarray | None  # each row's likeliest label

    def take(self, rows: np.ndarray) -> "Answers":
        return Answers(self.values[rows], None if self.best is None else self.best[rows])

    def confidence(self) -> np.ndarray:
        """The likeliest label's probability, or the number."""
        return self.values[:, 0] if self.best is None else self.values[np.arange(len(self.best)), self.best]


class Side(NamedTuple):
    """Where a label's score is: an output, or its negative."""

    name: str
    output: int
    sign: int


class LabelTotals(NamedTuple):
    """Of the training rows."""

    rows: np.ndarray
    weights: np.ndarray
    total_weight: float
    mean_value: float


class Head(ABC):
    """Owns the targets, the number of outputs, the calibration, and the metrics. It never changes."""

    kind: ClassVar[str]  # in the file
    task: ClassVar[str]  # for people
    targets: ClassVar[Targets]
    label_counts: ClassVar[range] = range(1, MAX_LABELS + 1)
    is_exclusive: ClassVar[bool] = False  # each row has exactly one label
    rate_factor: ClassVar[int] = 1  # one score that stands for two answers must move as far as two scores would
    tuning_metric: ClassVar[str] = "accuracy"
    gated_metrics: ClassVar[frozenset[str]] = frozenset({"accuracy", "macro_f1", "roc_auc", "log_loss"})

    def __init__(self, labels: Sequence[str], calibration: Calibration | None = None) -> None:
        self.labels = tuple(labels)
        if len(labels) not in self.label_counts or not all(type(label) is str for label in labels):
            raise ValueError("it has the wrong labels for its kind")
        self.calibration = calibration or Calibration(np.ones(self.outputs), np.zeros(self.outputs))
        if len(self.calibration.slopes) != self.outputs:
            raise ValueError("its calibration does not fit its labels")

    @classmethod
    @abstractmethod
    def fits(cls, recipe: Recipe, labels: int | None) -> bool: ...

    @property
    def outputs(self) -> int:
        return len(self.labels)

    def sides(self) -> list[Side]:
        return [Side(label, output, 1) for output, label in enumerate(self.labels)]

    def as_facts(self) -> dict[str, Any]:
        slopes, offsets = self.calibration.slopes.tolist(), self.calibration.offsets.tolist()
        return {"kind": self.kind, "labels": list(self.labels), "slopes": slopes, "offsets": offsets}

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        head = cls(list(facts["labels"]), Calibration(facts["slopes"], facts["offsets"]))
        if facts.keys() != head.as_facts().keys():
            raise ValueError("its head has facts that this streamlr does not know")
        return head

    # Predicting

    @abstractmethod
    def answers(self, scores: np.ndarray) -> Answers: ...

    @abstractmethod
    def as_python(self, answers: Answers) -> list[Any]:
        """What Model.predict gives for each row."""

    def chosen(self, answers: Answers) -> np.ndarray:
        """Marks the labels that each row is given."""
        return np.arange(len(self.labels)) == np.asarray(answers.best)[:, None]

    # Training

    def first_bias(self, totals: LabelTotals) -> np.ndarray | float:
        """The bias learns slowly, so where it must end far from 0 it starts there."""
        return 0.0

    def inherited_outputs(self, old: "Head") -> tuple[np.ndarray, np.ndarray]:
        """Which of these outputs the old head's go to, and by which factors."""
        if self.outputs == 1:
            return np.zeros(1, int), np.ones(1, np.float32)
        numbers = {label: number for number, label in enumerate(self.labels)}
        return np.array([numbers[label] for label in old.labels]), np.ones(len(old.labels), np.float32)

    def bias_of_new_labels(self, old_bias: np.ndarray) -> float:
        return 0.0

    def sharpened(self, factor: float) -> Self:
        """With all scores times this factor."""
        return type(self)(self.labels, Calibration(self.calibration.slopes * factor, self.calibration.offsets))

    def wanted_probabilities(self, batch: Batch) -> np.ndarray:
        return self.truth(batch)

    def calibrated(self, scores: np.ndarray, wanted: np.ndarray) -> Self:
        """With the calibration that makes the probabilities of held-out rows come true."""
        plain = type(self)(self.labels)
        logits = np.column_stack([scores[:, output] * max(0, sign) for _, output, sign in self.sides()])
        temperature = fit_temperature(
            lambda temperature: plain.sharpened(1 / temperature).answers(scores).values,
            logits,
            wanted,
            self.is_exclusive,
        )
        return plain.sharpened(1 / temperature)

    def _cross_entropy(self, wanted: np.ndarray, given: np.ndarray) -> float:
        """The mean for a row."""
        return -math.fsum((wanted * np.log(given + 1e-300)).sum(axis=1)) / len(wanted)

    def is_close(self, exact: np.ndarray, other: np.ndarray, factors: Sequence[float] = (1,)) -> bool:
        """Whether the other scores, times one of the factors, give as good as the same answers as the exact ones."""
        wanted = self.answers(exact).values
        entropy = self._cross_entropy(wanted, wanted)
        decisions = 1 if self.is_exclusive else len(self.labels)
        allowed = entropy + min(_SHARE_OF_ENTROPY * entropy, _NATS_PER_DECISION * decisions)
        return any(self._cross_entropy(wanted, self.sharpened(f).answers(other).values) <= allowed for f in factors)

    # Evaluating. A batch's label numbers are this head's, or higher for labels that it lacks.

    def truth(self, batch: Batch) -> np.ndarray:
        """Marks each row's labels."""
        width = len(self.labels) + 1
        marks = np.zeros(len(batch) * width, bool)
        marks[batch.label_rows() * width + np.minimum(batch.labels, width - 1)] = True
        return marks.reshape(-1, width)[:, :-1]

    @abstractmethod
    def right(self, answers: Answers, batch: Batch) -> np.ndarray:
        """Marks the rows that count towards the accuracy."""

    @abstractmethod
    def sums(self, answers: Answers, batch: Batch) -> Sums: ...

    @abstractmethod
    def metrics(self, sums: Sums) -> dict[str, Any]:
        """Those besides the accuracy."""

    @property
    def positive(self) -> str | None:
        """The label that single metrics are about. Without one, they are means over the labels."""
        return None

    def severity(self, answers: Answers, batch: Batch) -> np.ndarray:
        """How bad each row's mistake is; 0 for none."""
        return np.where(self.truth(batch)[np.arange(len(batch)), answers.best], 0, answers.confidence())
