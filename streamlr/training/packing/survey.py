"""The first look at the features of the training rows, in a random sample."""

import math
from copy import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.training.counting import KeyCounter
from streamlr.model.features import TextFeatures
from streamlr.option_values import size_in_bytes
from streamlr.reading.labels import Batch
from streamlr.reading.layout import LABEL_THEN_TEXT, Layout
from streamlr.reading.records import rows_that_fit
from streamlr.training.job import Job
from streamlr.training.limits import USUAL_FEATURES
from streamlr.training.packing.packer import batch_rows
from streamlr.training.packing.scales import are_too_rare
from streamlr.training.recipe import Recipe
from streamlr.training.rows.census import Census
from streamlr.training.rows.subsets import Draw, Subset
from streamlr.training.seeds import Use, seed_for
from streamlr.vectors.index import Vectors

# A feature that matters enough to keep turns up in so much text, so counting more would change little.
_SAMPLE_BYTES_PER_FEATURE = 80
_CANDIDATES, _BYTES_PER_CANDIDATE = 1 << 21, 32
_BYTES_PER_TERM = 8  # of the other columns, which count as so much text
_VECTOR_SAMPLE_ROWS = 10_000


class FeatureSurvey(NamedTuple):
    keys: np.ndarray  # the most frequent features, most frequent first
    share: float  # of the rows, in which they were counted
    per_row: float
    mean_square_value: float  # of a feature in a row; only where rows are not normalized


class VectorSurvey(NamedTuple):
    centre: np.ndarray
    mean_square_offset: float  # of a row's vector from the centre


def _running_sum(total: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Adds row by row, so that the rounding does not depend on where chunks end."""
    return np.cumsum(np.concatenate([total[None], rows]), axis=0)[-1]


def drawn(job: Job, recipe: Recipe, subset: Subset, share: float) -> Subset:
    return replace(subset, draw=Draw(share, job.census.totals.mean_weight, seed_for(recipe.seed, Use.SAMPLING)))


def _features_of(
    features: TextFeatures, census: Census, batch: Batch, _: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray | None, np.ndarray]:
    """The rows, their keys, what each counts for and, unless rows are normalized, the squares of their values."""
    assert isinstance(batch.features, Column)
    edges, keys, values = features.featurizer().sparse(batch.features)
    amounts = np.repeat(census.amounts(batch.weights), np.diff(edges)) if census.has_weights else None
    squares = np.empty(0) if values is None or features.options.normalize else values.astype(float) ** 2
    return len(batch), keys, amounts, squares


def survey_features(
    job: Job, recipe: Recipe, features: TextFeatures, subset: Subset, most_features: int
) -> FeatureSurvey:
    terms = len(features.fields.term_scales) if features.fields else 0
    text_bytes = job.corpus.text_bytes * recipe.has_ngrams + _BYTES_PER_TERM * terms * job.corpus.rows
    if not text_bytes:
        return FeatureSurvey(np.empty(0, np.uint32), 1, 0, 1)
    sample_bytes = _SAMPLE_BYTES_PER_FEATURE * max(most_features, USUAL_FEATURES) / max(1, recipe.ngrams - 1)
    sample = drawn(job, recipe, subset, share := sample_bytes / (text_bytes * subset.share))
    candidates = min(_CANDIDATES, size_in_bytes(recipe.memory) // _BYTES_PER_CANDIDATE, (1 << 16) + 4 * text_bytes)
    counter = KeyCounter(max(candidates, min(4 * most_features, 4 * text_bytes)))
    rows = keys_met = 0
    squares = np.zeros(())
    look = partial(_features_of, features, job.census)
    for count, keys, amounts, square_values in job.corpus.map(look, sample, batch_rows(recipe, 0)):
        counter.add(keys, amounts)
        rows += count
        keys_met += len(keys)
        squares = _running_sum(squares, square_values)
    keys, counts = counter.most_common(most_features)
    frequencies = counts / (job.census.resolution if job.census.has_weights else 1)
    keys = keys[~are_too_rare(job, recipe, keys, frequencies / min(1, share))]
    return FeatureSurvey(keys, share, keys_met / max(1, rows), float(squares) / keys_met if squares else 1.0)


def _moments_of(vectors: Vectors | None, layout: Layout, batch: Batch, _: np.ndarray) -> tuple[int, np.ndarray]:
    """The rows, and for each that has a vector, its values and then their squares."""
    means = batch.features
    if vectors and isinstance(means, Column):
        means = vectors.column_means(layout.texts_in(means))
    assert isinstance(means, np.ndarray)
    means = means[means.any(axis=1)].astype(float)
    return len(batch), np.hstack([means, means**2])


def survey_vectors(job: Job, recipe: Recipe, subset: Subset) -> VectorSurvey:
    if not job.dimension:
        return VectorSurvey(np.empty(0, np.float32), 0)
    sample = drawn(job, recipe, subset, _VECTOR_SAMPLE_ROWS / subset.expected_rows)
    rows = rows_with_vectors = 0
    sums = np.zeros(2 * job.dimension)
    look = partial(_moments_of, job.vectors, job.corpus.layout or LABEL_THEN_TEXT)
    for count, moments in job.corpus.map(look, sample, rows_that_fit(4 * job.dimension)):
        sums = _running_sum(sums, moments)
        rows += count
        rows_with_vectors += len(moments)
    mean, mean_square = sums.reshape(2, -1) / max(1, rows_with_vectors)
    centre = mean if recipe.standardize else np.zeros(job.dimension)
    mean_square_offset = max(0, math.fsum(mean_square - centre**2)) * rows_with_vectors / max(1, rows)
    return VectorSurvey(centre.astype(np.float32), mean_square_offset)
