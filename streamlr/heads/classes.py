"""One label for each row."""

from typing import Any, ClassVar

import numpy as np

from streamlr._kernels.model.calibration import Link
from streamlr.heads.answers import Answers
from streamlr.heads.base import Head, Side
from streamlr.options import MAX_LABELS, RecipeOptions
from streamlr.reading.labels import Batch, Targets
lazy from streamlr._kernels.evaluation.tallies import find_true_classes
lazy from streamlr.heads.metrics import Sums, class_metrics, class_sums, loss_sums, top_sums


class Classes(Head):
    kind = task = "classes"
    targets = Targets.ONE_LABEL
    label_counts = range(2, MAX_LABELS + 1)  # two are left where the others were retired
    link: Link | None = Link.SOFTMAX
    is_exclusive = True
    shape_steps: ClassVar = {"damping": 0.2}

    @classmethod
    def fits(cls, recipe: RecipeOptions, labels: int | None) -> bool:
        return True

    def right(self, answers: Answers, batch: Batch) -> np.ndarray:
        decisions, none = self.decisions(answers), len(self.labels)
        is_right = (decisions == batch.labels) & (batch.labels < none)
        return is_right | ((decisions == none) & (batch.labels == self.reject_number))

    def _true_classes(self, answers: Answers, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each true label that the model has, and how many labels come before it."""
        return find_true_classes(answers.values, answers.best, batch.labels)

    def sums(self, answers: Answers, batch: Batch) -> Sums:
        labels = len(self.labels)
        likelihoods, ranks = self._true_classes(answers, batch)
        decisions = self.decisions(answers)
        is_refused, is_reject = decisions == labels, batch.labels == self.reject_number
        if 0 <= self.reject_number < labels:
            decisions = np.where(is_refused, np.int32(self.reject_number), decisions)
        sums = class_sums(answers, decisions, np.minimum(batch.labels, labels), likelihoods, labels)
        sums.arrays["rows"][1] = np.count_nonzero(self.right(answers, batch))
        sums.arrays["refusals"] = np.array([is_refused.sum(), is_reject.sum(), (is_refused & is_reject).sum()])
        sums.arrays["top"] = top_sums(ranks)
        if self.is_softmax and self.ranks_every_label and (numbers := self.labels.numbers) is not None:
            known = np.flatnonzero(batch.labels < len(self.labels))
            errors = answers.expected(numbers)[known] - numbers[batch.labels[known]]
            sums.arrays["expected_value"] = loss_sums(np.abs(errors))
        return sums

    def metrics(self, sums: Sums) -> dict[str, Any]:
        return class_metrics(sums, list(self.labels), self.reject_label)


class TwoClasses(Classes):
    """The two labels share one score: the log odds of the second."""

    kind = "two classes"
    label_counts = range(2, 3)
    link = Link.TWO_CLASSES
    shape_steps: ClassVar = {}

    @classmethod
    def fits(cls, recipe: RecipeOptions, labels: int | None) -> bool:
        return labels == 2

    @property
    def outputs(self) -> int:
        return 1

    def sides(self) -> list[Side]:
        return [Side(self.labels[0], 0, -1), Side(self.labels[1], 0, 1)]
