"""What the default recipe decides from the data. docs/algorithms.md gives the reasons."""

import math
import os
from dataclasses import replace

import numpy as np

from streamlr.options import Recipe, size_in_bytes
from streamlr.reading.records import rows_that_fit

T = eval("dict(%s)" % os.environ.get("TUNE", ""))
SMALL_TEXT_BYTES = T.get("small", 8) << 20
_FEATURES = 1 << 18
_RATES = {"logistic": 1.4, "hinge": 0.2, "perceptron": 1.0, "squared": T.get("sr", 0.25)}


def settle_features(recipe: Recipe, text_bytes: int) -> Recipe:
    """Small data has too few rows for each word, so pieces of words help it; on large data they cost more than they give."""
    if recipe.char_ngrams != "auto":
        return recipe
    is_standard = (recipe.ngrams, recipe.term_value, recipe.idf, recipe.normalize) == (2, "presence", "sqrt", True)
    return replace(recipe, char_ngrams="3-5" if is_standard and 0 < text_bytes <= T.get("small", 8) << 20 else "0")


def feature_limit(recipe: Recipe, outputs: int) -> int:
    # Two tables are alive at once: weights and counts, or weights and the scorer's copy. L1 keeps a third.
    affordable = size_in_bytes(recipe.memory) // (4 * (outputs + 2) * (3 if recipe.l1 else 2.2) + 40)
    return int(max(1, min(recipe.max_features or _FEATURES * min(outputs, 2), affordable)))


def epochs(rows: int, labels: int) -> int:
    """Each class needs enough steps of its own."""
    return min(30, max(4, round(T.get("ep", 400) / math.sqrt(rows / max(2, labels)))))


def learning_rate(recipe: Recipe, outputs: int, mean_square_length: float) -> float:
    """For rows of length 1. One score that stands for two classes must move as far as both would."""
    is_pair = recipe.task == "multi-label" or (recipe.task == "classes" and outputs == 1)
    return _RATES[recipe.loss] * T.get("rm", 1) * (T.get("mlr", 2) if is_pair else 1) / (mean_square_length or 1)


def dense_length(has_ngrams: bool) -> float:
    return T.get("dl", 0.4) if has_ngrams else 1.0


def feature_scales(recipe: Recipe, keys: np.ndarray, counts: np.ndarray, rows: int, labels: int) -> np.ndarray:
    """What one occurrence of each feature is worth before the row is normalized. `counts` is by class, or one column."""
    frequency = counts.sum(axis=1, dtype=np.int64)
    scales = (
        np.array([recipe.char_weight, 1, T.get("bi", 1), T.get("bi", 1)])[keys >> 30]
        * (frequency / (frequency + T.get("sh", 0) + 1e-9)) ** 0.5
        * (frequency >= recipe.min_df)
    )
    if recipe.idf == "sqrt":
        scales *= np.sqrt(1 + np.log((1 + rows) / (1 + frequency)))
    elif recipe.idf == "plain":
        scales *= np.log(rows / np.maximum(1, frequency))
    totals = counts.sum(axis=0, dtype=np.int64)[:labels]
    if recipe.supervised_weight and recipe.task == "classes" and np.count_nonzero(totals) > 1:
        present = np.flatnonzero(totals)
        priors, step = totals[present] / totals.sum(), rows_that_fit(4 * labels)
        for start in range(0, len(keys), step):
            shares = counts[start : start + step, present] / priors + T.get("al", 1.5)
            shares /= shares.sum(axis=1, keepdims=True)
            divergence = (shares * np.log(len(present) * shares)).sum(axis=1)
            scales[start : start + step] *= np.maximum(divergence, 1e-8) ** T.get("kl", 0.375)
    return scales.astype(np.float32)
