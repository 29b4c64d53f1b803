"""One run of SGD over a subset of a corpus, from the survey of its rows to exact weights."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamlr._kernels.text.keys import are_words
from streamlr.errors import DataError, OptionError, quoted
from streamlr.heads.base import Head, LabelTotals
from streamlr.model.data import Training
from streamlr.model.features import TextFeatures
from streamlr.model.scorers.dense_part import DensePart
from streamlr.model.scorers.flat import FlatScorer
from streamlr.model.weights.store import FeatureWeights, WeightStore
from streamlr.options import Recipe
from streamlr.reading.spelling import find_label
from streamlr.training import defaults
from streamlr.training.blocks import Rows
from streamlr.training.continuing import Inheritance
from streamlr.training.epochs import Checkpoint, run_epochs
from streamlr.training.job import HeldOut, Job, pack_locally
from streamlr.training.learner import Learner, TrainingSet
from streamlr.training.packing import Packer, WordCounts
from streamlr.training.replay import replay
from streamlr.training.subsets import Subset
from streamlr.training.survey import Survey, survey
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


def _weight_factors(recipe: Recipe, head: Head, totals: LabelTotals, rows: int) -> np.ndarray:
    """Class weights, scaled so that the mean weight of a row is 1."""
    if totals.total_weight == 0:
        raise DataError("every row has the weight 0")
    if not head.is_exclusive:
        return np.array([rows / totals.total_weight])
    factors = np.ones(len(head.labels))
    if recipe.class_weight == "balanced":
        factors = 1 / np.where(totals.weights > 0, totals.weights, np.inf)
    else:
        for label, weight in recipe.class_weight or ():
            if (number := find_label(head.labels, label)) is None:
                raise OptionError(f"--class-weight names {quoted(label)}, but no row has that label")
            factors[number] = float(weight)
    if not (total := math.fsum(factors * totals.weights)):
        raise OptionError("--class-weight gives every row the weight 0")
    return factors * rows / total


def _packer(job: Job, recipe: Recipe, found: Survey, inheritance: Inheritance | None, rows: int) -> Packer:
    keys, centre, scale = found.keys, found.centre, 1.0
    if inheritance:
        dense = inheritance.start.scorer.dense
        keys, centre, scale = inheritance.keys, dense.centre, dense.scale
    elif recipe.standardize and found.mean_square_offset > 1e-20:
        scale = defaults.dense_length(len(keys) > 0) / math.sqrt(found.mean_square_offset)
    factors = _weight_factors(recipe, job.head, found.totals, rows)
    return Packer(recipe, job.token_table, job.head, job.vectors, keys, centre, scale, factors)


def _pack(job: Job, subset: Subset, packer: Packer, found: Survey, stand_ins: Iterable[Rows]) -> _Packed:
    """The counts by class are as large as the weights, and end here, before those are made."""
    recipe, counts = packer.recipe, packer.new_counts()
    expected_bytes = subset.count * packer.row_bytes(found.features_per_row) if recipe.shuffle else None
    rows = job.pack(job.corpus, subset, packer, counts, expected_bytes, stand_ins)
    frequencies = counts.by_class.sum(axis=1, dtype=float)
    scales = defaults.feature_scales(recipe, packer.keys, frequencies, counts.by_class, subset.count)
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


def _dense_part(learner: Learner, packer: Packer) -> DensePart:
    if packer.vectors is None:
        return DensePart(learner.dense, packer.centre, packer.scale)
    return DensePart(learner.dense, packer.centre, packer.scale, packer.vectors.fingerprint, packer.vectors.path)


def descend(
    job: Job, recipe: Recipe, subset: Subset, validation: HeldOut | None = None, checkpoint: Checkpoint | None = None
) -> Descended:
    head, features = job.head, TextFeatures(recipe, job.token_table)
    limit = defaults.feature_limit(recipe, head.outputs)
    found = survey(job.corpus, subset, features, job.vectors, head, limit, recipe.standardize)
    job.interrupt()
    inheritance = Inheritance.of(job.start, found, limit) if job.start else None
    packer = _packer(job, recipe, found, inheritance, subset.count)
    stand_ins = replay(inheritance, found.totals.rows, packer) if inheritance and recipe.shuffle else ()
    packed = _pack(job, subset, packer, found, stand_ins)
    validation_rows = pack_locally(*validation, packer, None, None) if validation else None

    learner = Learner(recipe, head, packed.scales**2, len(packer.centre))
    frequencies, rows, label_rows = packed.frequencies, subset.count, found.totals.rows.tolist()
    if inheritance:
        inheritance.fill(learner, head)
        frequencies, rows, label_rows = inheritance.with_earlier_counts(frequencies, rows, label_rows, head)
    elif recipe.intercept:
        learner.bias[:] = head.first_bias(found.totals)
    weights = FeatureWeights(packer.keys, learner.table, frequencies)
    rate = _first_rate(packer, found, weights.squared_scales, packed.frequencies / subset.count)
    epochs = recipe.epochs or defaults.epochs(rows, len(head.labels))
    history = run_epochs(
        learner, packed.rows, validation_rows, epochs, rate, job.corpus.new_spill, checkpoint, job.interrupt
    )

    unknown_rate = _unknown_rate(recipe, packed.frequencies[are_words(packer.keys)], packed.words)
    mean_rating = None if head.labels else float(found.totals.mean_value)
    training = Training(rows, label_rows, unknown_rate, mean_rating, rate, history)
    is_used = weights.squared_scales > 0
    used = slice(None) if is_used.all() else is_used
    dense = _dense_part(learner, packer)
    return Descended(features, weights.take(used), learner.bias, dense, job.vectors, packed.examples[used], training)
