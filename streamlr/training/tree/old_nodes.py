"""Continuing from a tree: its nodes go on learning, and new labels get nodes of their own under its root."""

import numpy as np

from streamlr.model.scorers.tree import TreeScorer
from streamlr.model.weights.tree import NodeWeights
from streamlr.training.continuing.start import Continuation
from streamlr.training.problem import Problem
from streamlr.training.sgd.learner import Learner, Slowing


class OldNodes:
    """An earlier tree's weights, by the numbers that its nodes and features have now."""

    def __init__(self, start: Continuation, problem: Problem, numbers: np.ndarray, nodes: int) -> None:
        assert isinstance(start.scorer, TreeScorer)
        store, slots = start.scorer.store, problem.features.slots
        self.scales = np.append(store.scales_at(slots), problem.scales[len(slots) :])
        self.rule = start.scorer.rule  # which its calibration and thresholds rest on
        self._rate_scales, self._dense_rate_scale = start.rate_scales(
            problem.features, problem.frequencies, problem.steps, has_stand_ins=False
        )
        self._scorer, self._old_numbers = start.scorer, np.full(nodes, -1)
        self._old_numbers[numbers] = np.arange(len(numbers))
        self._weights = NodeWeights(store, slots, numbers)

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
