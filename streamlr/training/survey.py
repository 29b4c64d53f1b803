"""The first look at the training rows: their labels in full, and their features in a random sample."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.text.features import Featurizer
from streamlr._kernels.training.counting import KeyCounter
from streamlr.model.scorers import featurizer_arguments
from streamlr.options import Recipe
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


@dataclass
class Survey:
    keys: np.ndarray  # the most frequent features, most frequent first
    label_rows: np.ndarray
    label_weights: np.ndarray
    total_weight: float
    mean_rating: float
    features_per_row: float
    mean_square_value: float  # of a feature in a row
    centre: np.ndarray
    mean_square_offset: float  # of a vector from the centre


class _Glance(NamedTuple):
    labelling: Batch
    keys: np.ndarray
    square_values: np.ndarray
    vectors: np.ndarray


def _running_sum(total: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Adds row by row, so that the rounding does not depend on where chunks end."""
    return np.cumsum(np.concatenate([total[None], rows]), axis=0)[-1]


def _glance(
    recipe: Recipe, vectors: Vectors | None, sample: Subset, vector_sample: Subset, batch: Batch, numbers: np.ndarray
) -> _Glance:
    def chosen(subset: Subset) -> Column | np.ndarray:
        members = np.zeros(numbers[-1] - numbers[0] + 1, bool)
        members[subset.among(numbers[0], len(members))] = True
        return take(batch.features, members[numbers - numbers[0]])

    labelling = Batch(np.empty(0), batch.edges, batch.targets.copy(), batch.weights.copy())
    keys, values = np.empty(0, np.uint32), None
    if isinstance(texts := chosen(sample), Column):
        _, keys, values = Featurizer(*featurizer_arguments(recipe)).sparse(texts)
    means = chosen(vector_sample)
    if isinstance(means, Column):
        means = vectors.column_means(means) if vectors else np.empty((0, 0))
    return _Glance(
        labelling, keys, np.empty(0) if values is None else values.astype(float) ** 2, means[means.any(axis=1)]
    )


def survey(
    corpus: Corpus, subset: Subset, recipe: Recipe, vectors: Vectors | None, labels: int, most_features: int
) -> Survey:
    sample_bytes = max(_SAMPLE_BYTES, _SAMPLE_BYTES_PER_FEATURE * most_features) // max(1, recipe.ngrams - 1)
    sample = subset.first(math.ceil(corpus.rows * sample_bytes / (corpus.text_bytes + 1)))
    vector_sample = subset.first(_VECTOR_SAMPLE_ROWS)
    dimension = vectors.dimension if vectors else corpus.dimension
    most_keys = (corpus.text_bytes + 1) * (recipe.ngrams + 9 * bool(recipe.char_range[0]))
    counter = KeyCounter(max(2, min(max(_CANDIDATES, 4 * most_features), most_keys)))

    label_rows, label_weights = np.zeros(labels, np.int64), np.zeros(labels)
    totals, squares, moments = np.zeros(2), np.zeros(()), np.zeros(2 * dimension)
    features = vector_rows = 0
    look = partial(_glance, recipe, vectors, sample, vector_sample)
    for batch, keys, square_values, means in corpus.map(look, subset, rows_that_fit(dimension)):
        counter.add(keys)
        features, squares = features + len(keys), _running_sum(squares, square_values)
        weights = batch.weights.astype(float)
        ratings = batch.targets.view(np.float32) if recipe.task == "rating" else 0
        totals = _running_sum(totals, np.column_stack([weights, weights * ratings]))
        if labels:
            label_rows += np.bincount(batch.targets, minlength=labels)
            np.add.at(label_weights, batch.targets, weights[batch.target_rows()])
        if len(means):
            moments = _running_sum(moments, np.hstack([means, means.astype(float) ** 2]))
            vector_rows += len(means)

    mean, mean_square = moments.reshape(2, dimension) / max(1, vector_rows)
    centre = mean if recipe.standardize else np.zeros(dimension)
    return Survey(
        counter.most_common(most_features)[0],
        label_rows,
        label_weights,
        totals[0],
        totals[1] / (totals[0] or 1),
        features / sample.count,
        float(squares) / features if squares else 1.0,
        centre.astype(np.float32),
        max(0, math.fsum(mean_square - centre**2)) * vector_rows / vector_sample.count,
    )
