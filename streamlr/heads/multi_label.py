"""Any number of labels for each row."""

from typing import Any, ClassVar

import numpy as np

from streamlr._kernels.model.calibration import Link
from streamlr.heads.answers import Answers
from streamlr.heads.base import Head
from streamlr.options import RecipeOptions
from streamlr.reading.labels import Batch, Targets
lazy from streamlr.heads.metrics import Sums, multi_label_metrics, multi_label_sums, surprise


class MultiLabel(Head):
    kind = task = "multi-label"
    targets = Targets.SEVERAL_LABELS
    link: Link | None = Link.SIGMOIDS
    shape_steps: ClassVar = {"bend": 0.22, "lead": 0.25}
    usual_metric = "micro-f1"

    @classmethod
    def fits(cls, recipe: RecipeOptions, labels: int | None) -> bool:
        return bool(recipe.multi_label)

    def log_losses(self, answers: Answers, batch: Batch) -> np.ndarray:
        return surprise(np.where(answers.truth(batch), answers.values, 1 - answers.values)).sum(axis=1)

    def right(self, answers: Answers, batch: Batch) -> np.ndarray:
        chosen = self.chosen(answers)
        has_only_true = ~(chosen & ~answers.truth(batch)).any(axis=1)
        return has_only_true & (np.count_nonzero(chosen, axis=1) == np.diff(batch.edges))

    def sums(self, answers: Answers, batch: Batch) -> Sums:
        supports = np.bincount(batch.labels, minlength=len(self.labels))[: len(self.labels)]
        marks = self.chosen(answers), answers.truth(batch), self.right(answers, batch)
        return multi_label_sums(answers, *marks, self.log_losses(answers, batch), supports)

    def metrics(self, sums: Sums) -> dict[str, Any]:
        return multi_label_metrics(sums, list(self.labels))
