"""Continuing from a tree: its nodes go on learning, and new labels get nodes of their own under its root."""

from functools import partial

import numpy as np

from streamlr.model.label_tree import LabelTree
from streamlr.model.scorers.tree import TreeScorer
from streamlr.model.weights.tree import NodeWeights
from streamlr.training.continuing.stand_ins import sigmoid, with_stand_ins
from streamlr.training.continuing.start import Continuation
from streamlr.training.job import Job
from streamlr.training.packing.blocks import Block
from streamlr.training.problem import Problem
from streamlr.training.recipe import Recipe
from streamlr.training.rows.census import Totals
from streamlr.training.sgd.learner import Learner, Slowing

_SKEW = 2  # a node's share of the rows may change by this factor
_HARMLESS_ROWS = 20  # beyond that


def _shares(tree: LabelTree, totals: Totals) -> np.ndarray:
    """Of the rows that have a label under each node."""
    ancestors = tree.ancestors(len(totals.label_weights))
    return np.bincount(ancestors.ravel(), np.tile(totals.label_weights, len(ancestors)), tree.size) / totals.weight


class OldNodes:
    """An earlier tree's weights, by the numbers that its nodes and features have now.

    Skewed rows would teach a node that has too few of them to turn everything down, so it `is_frozen`. One that has too
    many would learn to take everything, so it gets stand-ins.
    """

    def __init__(self, job: Job, problem: Problem, tree: LabelTree, numbers: np.ndarray) -> None:
        start = job.start
        assert isinstance(start, Continuation) and isinstance(start.scorer, TreeScorer)
        store, slots = start.scorer.store, problem.features.slots
        self.scales = np.append(store.scales_at(slots), problem.scales[len(slots) :])
        self.rule = start.scorer.rule  # which its calibration and thresholds rest on
        self._start, self._problem, self._new_spill = start, problem, job.corpus.new_spill
        self._scorer, self._old_numbers = start.scorer, np.full(tree.size, -1)
        self._old_numbers[numbers] = np.arange(len(numbers))
        self._weights = NodeWeights(store, slots, numbers)
        self._rate_scales, self._dense_rate_scale = start.rate_scales(
            problem.features, problem.frequencies, problem.steps, start.is_skewed
        )
        before, now = _shares(tree, start.totals), _shares(tree, problem.totals)
        is_at_risk = (self._old_numbers >= 0) & start.is_skewed
        self.is_frozen = is_at_risk & (_SKEW * now < before)
        most = _SKEW * before / (1 + (_SKEW - 1) * before)  # as odds, since a large share cannot double
        self._has_too_many = is_at_risk & ((now - most) * problem.totals.rows > _HARMLESS_ROWS)

    def _answers(self, nodes: range, keys: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return sigmoid(self._scorer.flat(self._old_numbers[nodes], keys).scores_of_keys(keys, vectors))

    def blocks_for(self, nodes: range, blocks: list[Block], recipe: Recipe) -> list[Block]:
        """With stand-ins, if these nodes need them."""
        if not self._has_too_many[nodes].any():
            return blocks
        features, packer, teacher = self._problem.features, self._problem.packer, partial(self._answers, nodes)
        return with_stand_ins(blocks, self._start, features, packer, recipe, teacher, self._new_spill())

    def fill(self, learner: Learner, nodes: range, features: np.ndarray) -> np.ndarray:
        """Give the learner these nodes' weights for these features. Returns the pairs of all their other weights."""
        old_numbers = self._old_numbers[nodes.start : nodes.stop]
        if old_numbers[0] < 0:
            return np.empty((0, 2), np.uint32)
        learner.bias[:] = self._scorer.bias[old_numbers]
        learner.dense[:] = self._scorer.dense.weights[old_numbers]
        if learner.recipe.learning_rate is None:
            none_new = np.zeros(len(nodes), np.float32)
            learner.slow_down(Slowing(self._rate_scales[features], self._dense_rate_scale, none_new))
        pairs = self._weights.pairs_of(nodes)
        is_met = np.isin(pairs[:, 0], features)
        met, owners, weights = self._weights.decoded(pairs[is_met])
        order = np.argsort(features)
        rows = order[np.searchsorted(features, met, sorter=order)]
        learner.table[rows, 1 + owners - nodes.start] = weights * self.scales[met]
        return pairs[~is_met]
