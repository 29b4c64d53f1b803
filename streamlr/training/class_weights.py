"""Class weights, as factors of each class's odds.

That is what weighting the rows comes to when rows are many. When they are few, heavy rows would only add noise.
"""

from collections.abc import Sequence

import numpy as np

from streamlr.errors import OptionError, quoted
from streamlr.heads.base import Head
from streamlr.model.data import Training
from streamlr.options import Recipe
from streamlr.reading.spelling import find_label

_DOUBTFUL_ROWS = 5  # `balanced` goes half of the way for a class of so many rows, which may be slips
_NO_WEIGHT = 1e-30


def given_weights(recipe: Recipe, labels: Sequence[str]) -> np.ndarray:
    weights = np.ones(len(labels))
    if recipe.class_weight in (None, "balanced"):
        return weights
    for label, weight in recipe.class_weight:
        if (number := find_label(labels, label)) is None:
            raise OptionError(f"--class-weight names {quoted(label)}, but no row has that label")
        weights[number] = float(weight)
    return weights


def class_shifts(recipe: Recipe, head: Head, training: Training) -> np.ndarray:
    """What is added to each label's logit."""
    if recipe.class_weight != "balanced":
        return np.log(np.maximum(given_weights(recipe, head.labels), _NO_WEIGHT))
    rows = np.array(training.label_rows, float)
    totals = np.array(training.label_weights or training.label_rows, float)
    trust = rows**2 / (rows**2 + _DOUBTFUL_ROWS**2)
    return trust * np.log(max(totals.max(), _NO_WEIGHT) / np.maximum(totals, _NO_WEIGHT))
