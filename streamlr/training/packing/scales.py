"""What one occurrence of each feature is worth before its row is normalized."""

import math

import numpy as np

from streamlr._kernels.text.keys import are_character_ngrams, are_word_ngrams, are_words
from streamlr._kernels.training.counting import divergences
from streamlr.training.continuing.start import Features
from streamlr.training.job import Job
from streamlr.training.packing.counting import Counts
from streamlr.training.recipe import Recipe, telling_classes, telling_labels
from streamlr.training.rows.census import Totals
lazy from streamlr.model.fields import FieldFeatures, terms_of

_IDF_POWERS = {"sqrt": 0.5, "smooth": 1, "steep": 1.5}
_CLASS_SMOOTHING = 1.5
_TEXT_BYTES_FOR_MANY, _MOST_LONE_WORDS = 200_000, 0.15  # the share of the words met that only one text has
_STRONG_GRAMS, _WEAK_SHARE = 1 << 15, 0.2


def _plain_scales(recipe: Recipe, keys: np.ndarray, frequencies: np.ndarray, texts: float) -> np.ndarray:
    """By the features' kinds, and by how many of the texts have them."""
    scales = np.where(are_character_ngrams(keys), recipe.char_weight, 1.0)
    scales[are_word_ngrams(keys)] = recipe.ngram_weight
    if recipe.idf in _IDF_POWERS:
        scales *= (1 + np.log((1 + texts) / (1 + np.minimum(frequencies, texts)))) ** _IDF_POWERS[recipe.idf]
    elif recipe.idf == "plain":
        scales *= np.log(np.maximum(1, texts / np.maximum(1, frequencies)))
    return scales


def supervised_weights(by_class: np.ndarray, text_count: float, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How unevenly these classes, of these sizes, use each feature. One text adds `text_count` to `by_class`."""
    found = divergences(by_class, classes, text_count * sizes / sizes.sum(), _CLASS_SMOOTHING)
    return np.maximum(found, 1e-8) ** (0.375 if len(classes) == 2 else 0.5)


def are_too_rare(job: Job, recipe: Recipe, keys: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """With many classes, the n-grams of only one text are most of the weights, and add nothing to words that recur."""
    repeats = max(1, job.census.repeats)
    is_lone, is_word = frequencies < 1.5 * repeats, are_words(keys)
    has_many = job.corpus.text_bytes / repeats >= _TEXT_BYTES_FOR_MANY and telling_labels(job) > 2
    words_recur = frequencies[is_word & is_lone].sum() < _MOST_LONE_WORDS * frequencies[is_word].sum()
    is_wanted = recipe.supervised_weight and recipe.max_features is None
    return is_lone & ~is_word & (has_many and words_recur and is_wanted)


def _weakest_grams(keys: np.ndarray, square_lengths: np.ndarray) -> np.ndarray:
    """The word n-grams that add least to the rows. Without them a model is as accurate, and fits the CPU's cache."""
    grams = np.flatnonzero(are_word_ngrams(keys))
    order = grams[np.argsort(square_lengths[grams], kind="stable")[:-_STRONG_GRAMS]]
    return order[np.cumsum(square_lengths[order]) <= _WEAK_SHARE * square_lengths.sum()]


def scales_of(
    job: Job, recipe: Recipe, features: Features, counts: Counts, totals: Totals, drops_weak_grams: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The features' frequencies, and their scales."""
    census, earlier, keys = job.census, job.start.totals, features.keys
    frequencies = counts.by_class.sum(axis=1, dtype=float) / census.resolution
    repeats = max(1, census.repeats)
    texts = (totals.weight + earlier.weight) / census.row_weight / repeats
    scales = _plain_scales(recipe, keys, frequencies / repeats, texts)
    scales[(frequencies == 0) | are_too_rare(job, recipe, keys, frequencies)] = 0
    if recipe.min_df > 1:
        scales[frequencies * max(1, census.row_weight) < recipe.min_df - 0.5] = 0
    if recipe.supervised_weight and frequencies.any():
        sizes = counts.by_class.sum(axis=0, dtype=float)
        sizes += earlier.label_weights * sizes.sum() / totals.weight
        classes = telling_classes(np.where(sizes > 0, totals.plus(earlier).label_rows, 0))
        if len(classes) > 1:
            scales *= supervised_weights(counts.by_class, census.resolution * repeats, classes, sizes[classes])
        if len(classes) == 2 and drops_weak_grams:
            scales[_weakest_grams(keys, frequencies * scales**2)] = 0
    if recipe.tree:  # a flat model drops few features, and a new label needs its own
        scales[job.start.presumed_dropped(features, frequencies)] = 0
    return frequencies, scales.astype(np.float32)


def has_weak_grams(recipe: Recipe) -> bool:
    return recipe.supervised_weight and recipe.max_features is None and not recipe.char_range[0]


def scale_fields(
    job: Job, fields: FieldFeatures, keys: np.ndarray, frequencies: np.ndarray, scales: np.ndarray, totals: Totals
) -> float:
    """Set the scales of the other columns' features, and return their mean squared length in a row.

    A value that only one row has, such as an id, could only be learned by heart.
    """
    own = np.flatnonzero(terms_of(keys) < len(fields.term_scales))
    scales[own] = fields.term_scales[terms_of(keys[own])] * (
        frequencies[own] > 1.5 * np.clip(job.census.repeats, 1, 10)
    )
    steps = totals.weight / job.census.row_weight
    return math.fsum(frequencies[own] * scales[own] ** 2) / steps + float(np.square(fields.spreads()).sum())
