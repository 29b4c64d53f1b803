"""One run of SGD over a subset of a corpus, from the survey of its rows to exact weights."""

import math
from typing import NamedTuple

import numpy as np

from streamlr.model.data import Training
from streamlr.model.features import TextFeatures
from streamlr.model.scorers.dense_part import DensePart
from streamlr.model.scorers.flat import FlatScorer
from streamlr.model.weights.store import FeatureWeights, WeightStore
from streamlr.options import Recipe
from streamlr.training import defaults
from streamlr.training.epochs import Checkpoint, run_epochs
from streamlr.training.job import HeldOut, Job, pack_locally
from streamlr.training.learner import Learner, is_one_vs_rest
from streamlr.training.packing import Packer
from streamlr.training.problem import Problem
from streamlr.training.replay import replay
from streamlr.training.subsets import Subset
from streamlr.training.survey import LabelTotals, Survey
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


def descend(
    job: Job, recipe: Recipe, subset: Subset, validation: HeldOut | None = None, checkpoint: Checkpoint | None = None
) -> Descended:
    head = job.head
    problem = Problem.of(job, recipe, subset, replay)
    packer, found, inheritance = problem.packer, problem.survey, problem.inheritance
    validation_rows = pack_locally(*validation, packer, None, None) if validation else None

    learner = Learner(recipe, head, problem.scales**2, len(packer.centre))
    if inheritance:
        inheritance.fill(learner, head)
        if head.labels == inheritance.start.head.labels and recipe.learning_rate is None:
            learner.slow_down(*inheritance.agility(problem.frequencies, found.totals.total_rows))
    elif recipe.intercept and is_one_vs_rest(recipe, head):
        learner.bias[:] = _log_odds(found.totals)
    learner.share_steps(problem.rows)
    rate = _first_rate(packer, found, learner.table[:, 0], problem.frequencies / found.totals.total_rows)
    history = run_epochs(
        learner,
        problem.rows,
        validation_rows,
        recipe.epochs or 1,
        rate,
        job.corpus.new_spill,
        checkpoint,
        job.interrupt,
    )

    frequencies, training = problem.record(rate, history)
    weights = FeatureWeights(packer.keys, learner.table, frequencies)
    is_used = weights.squared_scales > 0
    used = slice(None) if is_used.all() else is_used
    dense = problem.dense_part(learner.dense)
    return Descended(
        problem.features, weights.take(used), learner.bias, dense, job.vectors, problem.examples[used], training
    )
