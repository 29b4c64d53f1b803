"""The first look at the training rows: their labels in full, and their features in a random sample."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.training.counting import KeyCounter
from streamlr._kernels.training.shuffling import uniform
from streamlr.heads.base import Head
from streamlr.model.features import TextFeatures
from streamlr.reading.labels import Batch
from streamlr.reading.records import rows_that_fit, take
from streamlr.training.corpus import Corpus
from streamlr.training.seeds import Use, seed_for
from streamlr.training.subsets import Subset
from streamlr.vectors.index import Vectors

# A feature that matters enough to keep turns up in this much text, so counting more would change little.
_SAMPLE_BYTES = 40 << 20
_SAMPLE_BYTES_PER_FEATURE = 80
_CANDIDATES = 1 << 21
_VECTOR_SAMPLE_ROWS = 10_000
_MOST_CHARACTER_NGRAMS = 9  # for each byte


class LabelTotals(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    total_rows: int
    total_weight: float
    mean_value: float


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
    sampled_rows: np.ndarray  # for the keys, and for the vectors


def _running_sum(total: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Adds row by row, so that the rounding does not depend on where chunks end."""
    return np.cumsum(np.concatenate([total[None], rows]), axis=0)[-1]


def _sample_stats(
    features: TextFeatures,
    vectors: Vectors | None,
    seed: int,
    shares: tuple[float, float],
    batch: Batch,
    numbers: np.ndarray,
) -> _SampleStats:
    draws = uniform(numbers.view(np.uint64), seed)
    for_keys, for_vectors = draws < shares[0], draws < shares[1]
    keys, values = np.empty(0, np.uint32), None
    if isinstance(texts := take(batch.features, for_keys), Column):
        _, keys, values = features.featurizer().sparse(texts)
    means = take(batch.features, for_vectors)
    if isinstance(means, Column):
        means = vectors.column_means(means) if vectors else np.empty((0, 0))
    square_values = np.empty(0) if values is None else values.astype(float) ** 2
    return _SampleStats(
        batch.without_features(),
        keys,
        square_values,
        means[means.any(axis=1)],
        np.count_nonzero([for_keys, for_vectors], axis=1),
    )


def survey(
    corpus: Corpus,
    subset: Subset,
    features: TextFeatures,
    vectors: Vectors | None,
    head: Head,
    most_features: int,
    centres: bool,
    seed: int,
) -> Survey:
    options, labels = features.options, len(head.labels)
    sample_bytes = max(_SAMPLE_BYTES, _SAMPLE_BYTES_PER_FEATURE * most_features) // max(1, options.ngrams - 1)
    shares = sample_bytes / (corpus.text_bytes * subset.share + 1), _VECTOR_SAMPLE_ROWS / subset.expected_rows
    dimension = vectors.dimension if vectors else corpus.dimension
    most_keys = (corpus.text_bytes + 1) * (options.ngrams + (_MOST_CHARACTER_NGRAMS if options.char_range[0] else 0))
    counter = KeyCounter(max(2, min(max(_CANDIDATES, 4 * most_features), most_keys)))

    label_rows = np.zeros(labels, np.int64)
    label_weights = np.zeros(labels)
    totals = np.zeros(2)
    squares = np.zeros(())
    moments = np.zeros(2 * dimension)
    rows = keys_met = vector_rows = 0
    sampled = np.zeros(2, int)
    look = partial(_sample_stats, features, vectors, seed_for(seed, Use.SAMPLING), shares)
    for batch, keys, square_values, means, sampled_rows in corpus.map(look, subset, rows_that_fit(dimension)):
        counter.add(keys)
        rows, sampled = rows + len(batch), sampled + sampled_rows
        keys_met += len(keys)
        squares = _running_sum(squares, square_values)
        weights = batch.weights.astype(float)
        totals = _running_sum(
            totals, np.column_stack([weights, weights * (0 if batch.values is None else batch.values)])
        )
        if labels:
            label_rows += np.bincount(batch.labels, minlength=labels)
            np.add.at(label_weights, batch.labels, weights[batch.row_of_each_label()])
        if len(means):
            moments = _running_sum(moments, np.hstack([means, means.astype(float) ** 2]))
            vector_rows += len(means)

    mean, mean_square = moments.reshape(2, dimension) / max(1, vector_rows)
    centre = mean if centres else np.zeros(dimension)
    return Survey(
        counter.most_common(most_features)[0],
        LabelTotals(label_rows, label_weights, rows, totals[0], totals[1] / (totals[0] or 1)),
        keys_met / max(1, sampled[0]),
        float(squares) / keys_met if squares else 1.0,
        centre.astype(np.float32),
        max(0, math.fsum(mean_square - centre**2)) * vector_rows / max(1, sampled[1]),
    )
