"""One run of SGD over a subset of a corpus, from the survey of its rows to exact weights."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamlr._kernels.text.keys import are_words
from streamlr.model.data import Training
from streamlr.model.features import TextFeatures
from streamlr.model.scorers.dense_part import DensePart
from streamlr.model.scorers.flat import FlatScorer
from streamlr.model.weights.store import FeatureWeights, WeightStore
from streamlr.options import Recipe
from streamlr.training import defaults
from streamlr.training.blocks import Rows
from streamlr.training.continuing import Inheritance
from streamlr.training.epochs import Checkpoint, run_epochs
from streamlr.training.job import HeldOut, Job, pack_locally
from streamlr.training.learner import Learner, TrainingSet, is_one_vs_rest
from streamlr.training.packing import Packer, WordCounts
from streamlr.training.replay import replay
from streamlr.training.subsets import Subset
from streamlr.training.survey import LabelTotals, Survey, survey
from streamlr.vectors.index import Vectors


class Descended(NamedTuple):
    features: TextFeatures
    weights: FeatureWeights
    bias: np.ndarray
    dense: DensePart  # not folded
    vectors: Vectors | None
    examples: np.ndarray  # for each feature, the number of a row that has it, or -1
    training: Training

    def scorer(self, store: WeightStore) -> FlatScorer:
        return FlatScorer(self.features, store, self.bias, self.dense, vectors=self.vectors)


class _Packed(NamedTuple):
    """The packed rows, and what counting them showed."""

    rows: TrainingSet
    frequencies: np.ndarray
    scales: np.ndarray
    examples: np.ndarray
    words: WordCounts


def _packer(job: Job, recipe: Recipe, found: Survey, inheritance: Inheritance | None) -> Packer:
    keys, centre, scale = found.keys, found.centre, 1.0
    if inheritance:
        dense = inheritance.start.scorer.dense
        keys, centre, scale = inheritance.keys, dense.centre, dense.scale
    elif recipe.standardize and found.mean_square_offset > 1e-20:
        scale = (recipe.vector_weight or 1) / math.sqrt(found.mean_square_offset)
    return Packer(
        recipe,
        job.token_table,
        job.head,
        job.vectors,
        keys,
        centre,
        scale,
        found.totals.total_weight / found.totals.total_rows,
    )


def _pack(job: Job, subset: Subset, packer: Packer, found: Survey, stand_ins: Iterable[Rows]) -> _Packed:
    """The counts by class are as large as the weights, and end here, before those are made."""
    recipe, counts = packer.recipe, packer.new_counts()
    expected_bytes = found.totals.total_rows * packer.row_bytes(found.features_per_row) if recipe.shuffle else None
    rows = job.pack(job.corpus, subset, packer, counts, expected_bytes, stand_ins)
    frequencies = counts.by_class.sum(axis=1, dtype=float)
    scales = defaults.feature_scales(recipe, packer.keys, frequencies, counts.by_class, found.totals.total_rows)
    return _Packed(rows, frequencies, scales, counts.examples, counts.words)


def _unknown_rate(recipe: Recipe, word_frequencies: np.ndarray, met: WordCounts) -> float | None:
    """The share of words that new rows should find unknown: those that would be, were their own row left out."""
    if not recipe.ngrams:
        return 1 - met.tokens_with_vectors / met.tokens if met.tokens_with_vectors else None
    return 1 - int(word_frequencies[word_frequencies > recipe.min_df].sum()) / met.words if met.words else None


def _first_rate(packer: Packer, found: Survey, squared_scales: np.ndarray, shares: np.ndarray) -> float:
    """`shares` has the share of the rows that each feature is in."""
    recipe = packer.recipe
    if recipe.learning_rate is not None:
        return recipe.learning_rate
    sparse_length = 1.0 if len(shares) else 0.0
    if not recipe.normalize:
        sparse_length = math.fsum(shares * squared_scales) * found.mean_square_value
    dense_length = found.mean_square_offset * packer.scale**2
    rate = defaults.learning_rate(recipe, packer.head, max(sparse_length, dense_length))
    return min(rate, 0.5 / recipe.l2) if recipe.l2 else rate


def _log_odds(totals: LabelTotals) -> np.ndarray:
    """The bias learns slowly, so where it must end far from 0 it starts there."""
    one_row = totals.total_weight / totals.total_rows
    return np.log((totals.weights + one_row) / (totals.total_weight - totals.weights + one_row))


def _dense_part(learner: Learner, packer: Packer) -> DensePart:
    if packer.vectors is None:
        return DensePart(learner.dense, packer.centre, packer.scale)
    return DensePart(learner.dense, packer.centre, packer.scale, packer.vectors.fingerprint, packer.vectors.path)


def descend(
    job: Job, recipe: Recipe, subset: Subset, validation: HeldOut | None = None, checkpoint: Checkpoint | None = None
) -> Descended:
    head, features = job.head, TextFeatures(recipe, job.token_table)
    limit = defaults.feature_limit(recipe, head.outputs)
    found = survey(job.corpus, subset, features, job.vectors, head, limit, recipe.standardize, recipe.seed)
    job.interrupt()
    inheritance = Inheritance.of(job.start, found, limit) if job.start else None
    packer = _packer(job, recipe, found, inheritance)
    stand_ins = replay(inheritance, found.totals.rows, packer) if inheritance and recipe.shuffle else ()
    packed = _pack(job, subset, packer, found, stand_ins)
    validation_rows = pack_locally(*validation, packer, None, None) if validation else None

    learner = Learner(recipe, head, packed.scales**2, len(packer.centre))
    frequencies, totals = packed.frequencies, found.totals
    if inheritance:
        inheritance.fill(learner, head)
        if head.labels == inheritance.start.head.labels and recipe.learning_rate is None:
            learner.slow_down(*inheritance.agility(frequencies, totals.total_rows))
        frequencies, totals = inheritance.with_earlier_counts(frequencies, totals, head)
    elif recipe.intercept and is_one_vs_rest(recipe, head):
        learner.bias[:] = _log_odds(found.totals)
    weights = FeatureWeights(packer.keys, learner.table, frequencies)
    rate = _first_rate(packer, found, weights.squared_scales, packed.frequencies / found.totals.total_rows)
    history = run_epochs(
        learner, packed.rows, validation_rows, recipe.epochs or 1, rate, job.corpus.new_spill, checkpoint, job.interrupt
    )

    unknown_rate = _unknown_rate(recipe, packed.frequencies[are_words(packer.keys)], packed.words)
    mean_rating = None if head.labels else float(found.totals.mean_value)
    label_weights = None if (totals.weights == totals.rows).all() else totals.weights.tolist()
    training = Training(
        totals.total_rows, totals.rows.tolist(), unknown_rate, mean_rating, rate, history, label_weights
    )
    is_used = weights.squared_scales > 0
    used = slice(None) if is_used.all() else is_used
    dense = _dense_part(learner, packer)
    return Descended(features, weights.take(used), learner.bias, dense, job.vectors, packed.examples[used], training)
