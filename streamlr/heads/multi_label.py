"""Any number of labels for each row."""

from typing import Any

import numpy as np

from streamlr.heads.base import Answers, Head
from streamlr.heads.metrics import Sums, multi_label_metrics, multi_label_sums
from streamlr.options import Recipe
from streamlr.reading.labels import Batch, Targets

LABEL_THRESHOLD = 0.5


class MultiLabel(Head):
    kind = task = "multi-label"
    targets = Targets.SEVERAL_LABELS
    rate_factor = 2
    tuning_metric = "micro_f1"

    @classmethod
    def fits(cls, recipe: Recipe, labels: int | None) -> bool:
        return bool(recipe.multi_label)

    def answers(self, scores: np.ndarray) -> Answers:
        return Answers(*self.calibration.sigmoids(scores))

    def chosen(self, answers: Answers) -> np.ndarray:
        return answers.values >= LABEL_THRESHOLD

    def as_python(self, answers: Answers) -> list[Any]:
        labels = np.array(self.labels, object)
        return [labels[marks].tolist() for marks in self.chosen(answers)]

    def bias_of_new_labels(self, old_bias: np.ndarray) -> float:
        return float(old_bias.min())

    def _cross_entropy(self, wanted: np.ndarray, given: np.ndarray) -> float:
        return super()._cross_entropy(wanted, given) + super()._cross_entropy(1 - wanted, 1 - given)

    def right(self, answers: Answers, batch: Batch) -> np.ndarray:
        right = (self.chosen(answers) == self.truth(batch)).all(axis=1)
        right[batch.label_rows()[batch.labels >= len(self.labels)]] = False
        return right

    def sums(self, answers: Answers, batch: Batch) -> Sums:
        best, right = np.asarray(answers.best), self.right(answers, batch)
        return multi_label_sums(answers.values, best, self.chosen(answers), self.truth(batch), right)

    def metrics(self, sums: Sums) -> dict[str, Any]:
        return multi_label_metrics(sums, list(self.labels))
