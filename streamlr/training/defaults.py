"""What the default recipe decides from the data. docs/algorithms.md gives the reasons."""

import math
from dataclasses import replace

import numpy as np

from streamlr.options import Recipe, size_in_bytes
from streamlr.reading.records import rows_that_fit

_SMALL_TEXT_BYTES = 8 << 20
_FEATURES = 1 << 18
_RATES = {"logistic": 1.4, "hinge": 0.2, "perceptron": 1.0, "squared": 0.25}
_CLASS_SMOOTHING, _DIVERGENCE_POWER = 1.5, 0.375


def settle_features(recipe: Recipe, text_bytes: int) -> Recipe:
    """Small data has few rows for each word, so pieces of words help it. Large data would only get slower."""
    if recipe.char_ngrams != "auto":
        return recipe
    is_standard = (recipe.ngrams, recipe.term_value, recipe.idf, recipe.normalize) == (2, "presence", "sqrt", True)
    return replace(recipe, char_ngrams="3-5" if is_standard and 0 < text_bytes <= _SMALL_TEXT_BYTES else "0")


def feature_limit(recipe: Recipe, outputs: int) -> int:
    # Two tables are alive at once: weights and counts, or weights and the scorer's copy. L1 keeps a third.
    affordable = size_in_bytes(recipe.memory) // (4 * (outputs + 2) * (3.25 if recipe.l1 else 2.25) + 40)
    return int(max(1, min(recipe.max_features or _FEATURES * min(outputs, 2), affordable)))


def epochs(rows: int, labels: int) -> int:
    """Each class needs enough steps of its own."""
    return min(30, max(4, round(400 / math.sqrt(rows / max(2, labels)))))


def learning_rate(recipe: Recipe, outputs: int, mean_square_length: float) -> float:
    """One score that stands for two answers must move as far as two scores would."""
    is_pair = recipe.task == "multi-label" or (recipe.task == "classes" and outputs == 1)
    return _RATES[recipe.loss] * (2 if is_pair else 1) / (mean_square_length or 1)


def dense_length(has_ngrams: bool) -> float:
    return 0.4 if has_ngrams else 1.0


def feature_scales(
    recipe: Recipe, keys: np.ndarray, frequencies: np.ndarray, by_class: np.ndarray, rows: int
) -> np.ndarray:
    """What one occurrence of each feature is worth before the row is normalized."""
    scales = np.where(keys >> 30, 1.0, recipe.char_weight) * (frequencies >= recipe.min_df)
    if recipe.idf == "sqrt":
        scales *= np.sqrt(1 + np.log((1 + rows) / (1 + frequencies)))
    elif recipe.idf == "plain":
        scales *= np.log(rows / np.maximum(1, frequencies))
    totals = by_class.sum(axis=0, dtype=np.int64)
    if recipe.supervised_weight and len(present := np.flatnonzero(totals)) > 1:
        priors, step = totals[present] / totals.sum(), rows_that_fit(4 * len(present))
        for start in range(0, len(keys), step):
            shares = by_class[start : start + step, present] / priors + _CLASS_SMOOTHING
            shares /= shares.sum(axis=1, keepdims=True)
            divergence = (shares * np.log(len(present) * shares)).sum(axis=1)
            scales[start : start + step] *= np.maximum(divergence, 1e-8) ** _DIVERGENCE_POWER
    return scales.astype(np.float32)
