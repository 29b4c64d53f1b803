"""A subset of a corpus made ready for SGD: surveyed, packed, counted and scaled."""

import math
from collections.abc import Callable
from copy import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamlr._kernels.base.buffers import trim_heaps
from streamlr._kernels.text.keys import are_words
from streamlr.model.data import Training
from streamlr.model.features import TextFeatures
from streamlr.model.scorers.dense_part import DensePart
from streamlr.option_values import size_in_bytes
from streamlr.training.continuing.start import Continuation, Features
from streamlr.training.job import Job
from streamlr.training.limits import feature_limit
from streamlr.training.packing.blocks import Block
from streamlr.training.packing.counting import Counter
from streamlr.training.packing.dealing import count_rows, pack_in_order, pack_on_cluster, pack_shuffled
from streamlr.training.packing.packer import Packer
from streamlr.training.packing.scales import has_weak_grams, scale_fields, scales_of
from streamlr.training.packing.survey import VectorSurvey, drawn, survey_features, survey_vectors
from streamlr.training.recipe import Recipe
from streamlr.training.rows.census import Totals
from streamlr.training.rows.subsets import Subset
from streamlr.training.seeds import Use, seed_for
lazy from streamlr.model.fields import FieldFeatures
lazy from streamlr.training.packing.fields import survey_fields
lazy from streamlr.training.rows.cluster import ClusterCorpus

_RATES = {"logistic": 1.4, "hinge": 0.2, "squared-hinge": 0.3, "perceptron": 1.0, "squared": 0.25}
_SMALLEST_PILOT, _LARGEST_PILOT = 0.06, 0.2  # the share of the rows in which weak n-grams are found beforehand
_RATE_WITH_ENCODER = 0.3  # whose embeddings are much alike, so that each step moves many rows


class Problem(NamedTuple):
    packer: Packer
    features: Features
    blocks: list[Block]
    totals: Totals
    frequencies: np.ndarray  # of each feature in these rows, by their weights
    scales: np.ndarray  # those that the features would have if they were all new
    examples: np.ndarray  # for each feature, the number of a row that has it
    unknown_rate: float | None
    rate: float

    @property
    def steps(self) -> float:
        return self.totals.weight / self.packer.row_weight

    @property
    def all_frequencies(self) -> np.ndarray:
        """In all the runs that made the model."""
        return self.frequencies + self.features.frequencies

    def dense_part(self, weights: np.ndarray) -> DensePart:
        packer, vectors = self.packer, self.packer.vectors
        if vectors is None:
            return DensePart(weights, packer.centre, packer.scale)
        return DensePart(weights, packer.centre, packer.scale, vectors.fingerprint, vectors.path)

    def record(self, earlier: Totals, history: list[dict[str, float]]) -> Training:
        totals = self.totals.plus(earlier)
        has_weights = totals.weight != totals.rows or self.packer.row_weight != 1
        return Training(
            totals.rows,
            totals.label_rows.tolist(),
            self.unknown_rate,
            None if self.packer.head.labels else totals.value / totals.weight,
            self.rate,
            history,
            None if (totals.label_weights == totals.label_rows).all() else totals.label_weights.tolist(),
            total_weight=totals.weight if has_weights else None,
            row_weight=self.packer.row_weight if has_weights else None,
        )


def _fields(job: Job, subset: Subset) -> FieldFeatures | None:
    if isinstance(job.start, Continuation):
        return job.start.scorer.features.fields
    return survey_fields(job, subset) if job.corpus.other_columns.names else None


def _packer(job: Job, recipe: Recipe, features: TextFeatures, keys: np.ndarray, vectors: VectorSurvey) -> Packer:
    centre, scale = vectors.centre, 1.0
    if isinstance(job.start, Continuation):
        centre, scale = job.start.scorer.dense.centre, job.start.scorer.dense.scale
    elif recipe.standardize and vectors.mean_square_offset > 1e-20:
        scale = recipe.vector_weight / math.sqrt(vectors.mean_square_offset)
    soft_targets = job.head.outputs if job.corpus.has_shares and not recipe.tree else 0
    scaling = centre, scale, recipe.standardize, job.census.row_weight
    return Packer(features, job.head, job.vectors, keys, *scaling, soft_targets)


def _counter(job: Job, recipe: Recipe, features: int) -> Counter:
    classes = len(job.head.labels) if recipe.supervised_weight else 1
    tables = size_in_bytes(recipe.memory) // (4 * (features + 1) * (classes + 2))
    return Counter(features, classes, job.census, max(1, tables))


def _blocks(
    job: Job, recipe: Recipe, subset: Subset, rests: list[Subset], packer: Packer, counter: Counter, size: float
) -> list[list[Block]]:
    seed = seed_for(recipe.seed, Use.DEALING)
    if job.corpus.run.scheduler:
        assert isinstance(job.corpus, ClusterCorpus)
        return [pack_on_cluster(job.corpus, subset, packer, counter, job.shards, seed)]
    if recipe.shuffle:
        return pack_shuffled(job.corpus, subset, rests, packer, counter, size, seed)
    return [pack_in_order(job.corpus, subset, packer, counter)]


def _without_weak_grams(job: Job, recipe: Recipe, sample: Subset, packer: Packer, features: Features) -> Features:
    """By their counts in a sample, so that they are never packed, and the table of the others fits the CPU's cache."""
    counter = _counter(job, recipe, len(features.keys))
    count_rows(job.corpus, sample, packer, counter)
    repeats = job.census.repeats * sample.expected_rows / job.corpus.rows
    of_sample = replace(job, census=job.census._replace(repeats=repeats))
    totals = Totals.of(job.corpus, sample, len(job.head.labels))
    frequencies, scales = scales_of(of_sample, replace(recipe, min_df=1), features, counter.total(), totals, True)
    stays = (scales > 0) | (frequencies == 0) | (features.frequencies > 0)
    return Features(features.keys[stays], features.slots, features.frequencies[stays])


def _unknown_rate(
    job: Job, recipe: Recipe, features: Features, frequencies: np.ndarray, met: np.ndarray, rows: int
) -> float | None:
    """The share of words that new rows should find unknown: those that would be, were their own text left out.

    As in scoring, an empty text is wholly unknown.
    """
    words, tokens, tokens_with_vectors, empty_rows = met.tolist()
    if not (words if recipe.ngrams else tokens_with_vectors):
        return None
    known_share = tokens_with_vectors / max(1, tokens)
    if recipe.ngrams:
        is_known = frequencies + features.frequencies > recipe.min_df * max(1, job.census.repeats)
        known_steps = float(frequencies[are_words(features.keys) & is_known].sum())
        known_share = min(1, known_steps * job.census.row_weight / job.census.totals.mean_weight / words)
    return 1 - known_share * (1 - empty_rows / rows)


def _first_rate(job: Job, recipe: Recipe, lengths: list[float]) -> float:
    """The lengths are the mean squares of a row's parts."""
    if recipe.learning_rate is not None:
        return recipe.learning_rate
    if recipe.tree:
        rate = 2 * _RATES[recipe.loss] / (sum(lengths) or 1)
    else:
        # One score that stands for two answers must move as far as two scores would.
        sides = 2 if job.head.labels and not job.head.is_softmax else 1
        rate = _RATES[recipe.loss] * sides / (max(lengths) or 1) * (_RATE_WITH_ENCODER if job.encoder else 1)
    rate *= recipe.rate_scale
    return min(rate, 0.5 / recipe.l2) if recipe.l2 else rate


def _packed_problem(job: Job, recipe: Recipe, subset: Subset, rests: list[Subset]) -> tuple[Problem, list[list[Block]]]:
    """With the blocks of each rest. The counts by class are as large as the weights, and end before those are made."""
    totals = Totals.of(job.corpus, subset, len(job.head.labels))
    limit = feature_limit(recipe, job.head.outputs, job.corpus.rows + job.start.totals.rows)
    text_features = TextFeatures(recipe, job.token_table, fields := _fields(job, subset))
    found = survey_features(job, recipe, text_features, subset, limit)
    vectors = survey_vectors(job, recipe, subset)
    job.interrupt()
    features = job.start.features(found.keys, limit)
    packer = _packer(job, recipe, text_features, features.keys, vectors)
    drops_weak_grams = has_weak_grams(recipe)
    is_large = found.share < _LARGEST_PILOT and not (rests or job.corpus.run.scheduler)
    if drops_weak_grams and is_large and job.head.outputs == 1:
        pilot = drawn(job, recipe, subset, max(found.share, _SMALLEST_PILOT))
        features, drops_weak_grams = _without_weak_grams(job, recipe, pilot, packer, features), False
        packer = replace(packer, keys=features.keys)
    counter = _counter(job, recipe, len(features.keys))
    size = totals.rows * packer.row_bytes(found.per_row)
    blocks, *rest_blocks = _blocks(job, recipe, subset, rests, packer, counter, size)
    counts = counter.total()
    frequencies, scales = scales_of(job, recipe, features, counts, totals, drops_weak_grams)
    is_field = text_features.are_fields(features.keys)
    field_length = scale_fields(job, fields, features.keys, frequencies, scales, totals) if fields else 0
    sparse_length = 1.0 if len(scales) else 0.0
    if not recipe.normalize:
        sparse_length = (
            math.fsum((frequencies * scales**2)[~is_field])
            * packer.row_weight
            / totals.weight
            * found.mean_square_value
        )
    rate = _first_rate(job, recipe, [sparse_length, vectors.mean_square_offset * packer.scale**2, field_length])
    unknown_rate = _unknown_rate(job, recipe, features, frequencies, counts.words, totals.rows)
    problem = Problem(packer, features, blocks, totals, frequencies, scales, counts.examples, unknown_rate, rate)
    return problem, rest_blocks


def _problem_of(job: Job, recipe: Recipe, subset: Subset) -> Problem:
    problem = _packed_problem(job, recipe, subset, [])[0]
    trim_heaps()
    return problem


def _recounted(job: Job, recipe: Recipe, whole: Problem, rest: Subset, blocks: list[Block]) -> Problem:
    counter = _counter(job, recipe, len(whole.features.keys))
    for block in blocks:
        counter.add_block(*block.read())
    totals = Totals.of(job.corpus, rest, len(job.head.labels))
    frequencies, scales = scales_of(job, recipe, whole.features, counter.total(), totals, has_weak_grams(recipe))
    return whole._replace(blocks=blocks, totals=totals, frequencies=frequencies, scales=scales)


def problems_of(job: Job, recipe: Recipe, subset: Subset, rests: list[Subset]) -> list[Callable[[], Problem]]:
    """Functions that make the problem of each rest, which is the subset less a fold, and then that of the subset.

    Where packing learns nothing from the labels, the rows are packed once for all. Each rest has its own scales.
    """
    if not rests or not recipe.shuffle or job.corpus.run.scheduler or job.corpus.other_columns.names:
        return [partial(_problem_of, job, recipe, rows) for rows in (*rests, subset)]
    whole, rest_blocks = _packed_problem(job, recipe, subset, rests)
    trim_heaps()
    makers = (partial(_recounted, job, recipe, whole, *pair) for pair in zip(rests, rest_blocks, strict=True))
    return [*makers, lambda: whole]
