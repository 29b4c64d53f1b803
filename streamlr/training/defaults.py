"""What the default recipe decides from the data. docs/algorithms.md gives the reasons."""

import math
from dataclasses import replace

import numpy as np

from streamlr._kernels.text.keys import are_character_ngrams, are_word_ngrams
from streamlr.heads.base import Head
from streamlr.options import Recipe, size_in_bytes
from streamlr.reading.records import rows_that_fit

_SMALL_TEXT_BYTES = 8 << 20
_FEATURES = 1 << 18
_STRONG_GRAMS, _WEAK_SHARE = 1 << 15, 0.2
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


def learning_rate(recipe: Recipe, head: Head, mean_square_length: float) -> float:
    return _RATES[recipe.loss] * head.rate_factor / (mean_square_length or 1)


def dense_length(has_ngrams: bool) -> float:
    return 0.4 if has_ngrams else 1.0


def feature_scales(
    recipe: Recipe, keys: np.ndarray, frequencies: np.ndarray, by_class: np.ndarray, rows: int
) -> np.ndarray:
    """What one occurrence of each feature is worth before the row is normalized."""
    scales = np.where(are_character_ngrams(keys), recipe.char_weight, 1.0)
    scales[frequencies < recipe.min_df] = 0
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
        if len(present) == 2 and recipe.max_features is None and not recipe.char_range[0]:
            scales[_weakest_grams(keys, frequencies * scales**2)] = 0
    return scales.astype(np.float32)


def _weakest_grams(keys: np.ndarray, square_lengths: np.ndarray) -> np.ndarray:
    """The word n-grams that add least to the rows. Without them a model is as accurate, and fits the CPU's cache."""
    grams = np.flatnonzero(are_word_ngrams(keys))
    order = grams[np.argsort(square_lengths[grams], kind="stable")[:-_STRONG_GRAMS]]
    return order[np.cumsum(square_lengths[order]) <= _WEAK_SHARE * square_lengths.sum()]
