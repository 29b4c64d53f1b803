"""Two classes, learned from the probability of the second."""

import numpy as np

from streamlr.heads.classes import TwoClasses
from streamlr.options import Recipe
from streamlr.reading.labels import Batch, Targets


class SoftLabels(TwoClasses):
    """Its labels are 0 and 1. Wherever a row must have one of them, it has the likelier."""

    kind = "soft labels"
    targets = Targets.PROBABILITY

    @classmethod
    def fits(cls, recipe: Recipe, labels: int | None) -> bool:
        return recipe.soft_labels

    def wanted_values(self, batch: Batch, truth: np.ndarray) -> np.ndarray:
        return np.asarray(batch.values)[:, None]
