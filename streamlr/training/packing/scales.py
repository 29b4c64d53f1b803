"""What one occurrence of each feature is worth before its row is normalized."""

import numpy as np

from streamlr._kernels.text.keys import are_character_ngrams, are_word_ngrams, are_words
from streamlr._kernels.training.counting import divergences
from streamlr.training.job import Job
from streamlr.training.recipe import Recipe

_CLASS_SMOOTHING = 1.5
_TEXT_BYTES_FOR_MANY = 200_000
_STRONG_GRAMS, _WEAK_SHARE = 1 << 15, 0.2


def plain_scales(recipe: Recipe, keys: np.ndarray, frequencies: np.ndarray, texts: float) -> np.ndarray:
    """By the features' kinds, and by how many of the texts have them."""
    scales = np.where(are_character_ngrams(keys), recipe.char_weight, 1.0)
    scales[are_word_ngrams(keys)] = recipe.ngram_weight
    if recipe.idf in ("smooth", "sqrt"):
        scales *= (1 + np.log((1 + texts) / (1 + frequencies))) ** (0.5 if recipe.idf == "sqrt" else 1)
    elif recipe.idf == "plain":
        scales *= np.log(np.maximum(1, texts / np.maximum(1, frequencies)))
    return scales


def supervised_weights(by_class: np.ndarray, text_count: float, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How unevenly these classes, of these sizes, use each feature. One text adds `text_count` to `by_class`."""
    found = divergences(by_class, classes, text_count * sizes / sizes.sum(), _CLASS_SMOOTHING)
    return np.maximum(found, 1e-8) ** (0.375 if len(classes) == 2 else 0.5)


def are_too_rare(job: Job, recipe: Recipe, keys: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """With several classes, the n-grams of only one text are most of the weights, and add nothing to their words."""
    repeats = max(1, job.census.repeats)
    has_many = job.corpus.text_bytes / repeats >= _TEXT_BYTES_FOR_MANY and job.head.outputs > 1
    drops_them = has_many and recipe.supervised_weight and recipe.max_features is None and recipe.ngrams > 0
    return ~are_words(keys) & (frequencies < 1.5 * repeats) & drops_them


def weakest_grams(keys: np.ndarray, square_lengths: np.ndarray) -> np.ndarray:
    """The word n-grams that add least to the rows. Without them a model is as accurate, and fits the CPU's cache."""
    grams = np.flatnonzero(are_word_ngrams(keys))
    order = grams[np.argsort(square_lengths[grams], kind="stable")[:-_STRONG_GRAMS]]
    return order[np.cumsum(square_lengths[order]) <= _WEAK_SHARE * square_lengths.sum()]
