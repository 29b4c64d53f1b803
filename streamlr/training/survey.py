"""The first look at the training rows: their labels in full, and their features in a random sample."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.training.counting import KeyCounter
from streamlr.heads.base import Head, LabelTotals
from streamlr.model.features import TextFeatures
from streamlr.reading.labels import Batch
from streamlr.reading.records import rows_that_fit, take
from streamlr.training.corpus import Corpus
from streamlr.training.subsets import Subset
from streamlr.vectors.index import Vectors

# A feature that matters enough to keep turns up in this much text, so counting more would change little.
_SAMPLE_BYTES = 40 << 20
_SAMPLE_BYTES_PER_FEATURE = 80
_CANDIDATES = 1 << 21
_VECTOR_SAMPLE_ROWS = 10_000
_MOST_CHARACTER_NGRAMS = 9  # for each byte


class Survey(NamedTuple):
    keys: np.ndarray  # the most frequent features, most frequent first
    totals: LabelTotals
    features_per_row: float
    mean_square_value: float  # of a feature in a row
    centre: np.ndarray
    mean_square_offset: float  # of a vector from the centre


class _SampleStats(NamedTuple):
    """Of one batch."""

    targets: Batch  # of all its rows, without their features
    keys: np.ndarray
    square_values: np.ndarray
    vectors: np.ndarray


def _running_sum(total: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Adds row by row, so that the rounding does not depend on where chunks end."""
    return np.cumsum(np.concatenate([total[None], rows]), axis=0)[-1]


def _sample_stats(
    features: TextFeatures,
    vectors: Vectors | None,
    sample: Subset,
    vector_sample: Subset,
    batch: Batch,
    numbers: np.ndarray,
) -> _SampleStats:
    def chosen(subset: Subset) -> Column | np.ndarray:
        members = np.zeros(numbers[-1] - numbers[0] + 1, bool)
        members[subset.among(numbers[0], len(members))] = True
        return take(batch.features, members[numbers - numbers[0]])

    keys, values = np.empty(0, np.uint32), None
    if isinstance(texts := chosen(sample), Column):
        _, keys, values = features.featurizer().sparse(texts)
    means = chosen(vector_sample)
    if isinstance(means, Column):
        means = vectors.column_means(means) if vectors else np.empty((0, 0))
    square_values = np.empty(0) if values is None else values.astype(float) ** 2
    return _SampleStats(batch.without_features(), keys, square_values, means[means.any(axis=1)])


def survey(
    corpus: Corpus,
    subset: Subset,
    features: TextFeatures,
    vectors: Vectors | None,
    head: Head,
    most_features: int,
    centres: bool,
) -> Survey:
    options, labels = features.options, len(head.labels)
    sample_bytes = max(_SAMPLE_BYTES, _SAMPLE_BYTES_PER_FEATURE * most_features) // max(1, options.ngrams - 1)
    sample = subset.first(math.ceil(corpus.rows * sample_bytes / (corpus.text_bytes + 1)))
    vector_sample = subset.first(_VECTOR_SAMPLE_ROWS)
    dimension = vectors.dimension if vectors else corpus.dimension
    most_keys = (corpus.text_bytes + 1) * (options.ngrams + (_MOST_CHARACTER_NGRAMS if options.char_range[0] else 0))
    counter = KeyCounter(max(2, min(max(_CANDIDATES, 4 * most_features), most_keys)))

    label_rows, label_weights = np.zeros(labels, np.int64), np.zeros(labels)
    totals, squares, moments = np.zeros(2), np.zeros(()), np.zeros(2 * dimension)
    keys_met = vector_rows = 0
    look = partial(_sample_stats, features, vectors, sample, vector_sample)
    for batch, keys, square_values, means in corpus.map(look, subset, rows_that_fit(dimension)):
        counter.add(keys)
        keys_met, squares = keys_met + len(keys), _running_sum(squares, square_values)
        weights = batch.weights.astype(float)
        totals = _running_sum(
            totals, np.column_stack([weights, weights * (0 if batch.values is None else batch.values)])
        )
        if labels:
            label_rows += np.bincount(batch.labels, minlength=labels)
            np.add.at(label_weights, batch.labels, weights[batch.label_rows()])
        if len(means):
            moments = _running_sum(moments, np.hstack([means, means.astype(float) ** 2]))
            vector_rows += len(means)

    mean, mean_square = moments.reshape(2, dimension) / max(1, vector_rows)
    centre = mean if centres else np.zeros(dimension)
    return Survey(
        counter.most_common(most_features)[0],
        LabelTotals(label_rows, label_weights, totals[0], totals[1] / (totals[0] or 1)),
        keys_met / sample.count,
        float(squares) / keys_met if squares else 1.0,
        centre.astype(np.float32),
        max(0, math.fsum(mean_square - centre**2)) * vector_rows / vector_sample.count,
    )
