"""Continuing from a tree: its nodes go on learning, and new labels get nodes of their own under its root."""

import numpy as np

from streamlr.model.scorers.tree import TreeScorer
from streamlr.model.weights.tree import CODE_BITS, LEVELS
from streamlr.training.learner import Learner
from streamlr.training.problem import Problem


class OldNodes:
    """An earlier tree's weights, by the numbers that its nodes and features have now."""

    def __init__(self, scorer: TreeScorer, problem: Problem, numbers: np.ndarray, nodes: int) -> None:
        assert problem.inheritance
        store, slots = scorer.store, problem.inheritance.slots
        self.scales = np.append(store.scales_at(slots), problem.scales[len(slots) :])
        self._agility, self._dense_agility = problem.inheritance.agility(problem.frequencies, problem.rows.rows)
        self._scorer, self._old_numbers = scorer, np.full(nodes, -1)
        self._old_numbers[numbers] = np.arange(len(numbers))
        # Each is an entry and then its feature, so that sorting them puts each node's together.
        self._weights = np.empty(store.nonzero_weights(), np.uint64)
        done = 0
        for features, entries in store.entry_runs(slots):
            renumbered = (numbers[entries >> CODE_BITS] << CODE_BITS | entries & 0xFF) << 32 | features
            self._weights[done : done + len(entries)], done = renumbered, done + len(entries)
        self._weights = self._weights[:done]
        self._weights.sort()

    def fill(self, learner: Learner, nodes: range, features: np.ndarray) -> np.ndarray:
        """Give the learner these nodes' weights for these features. Returns the pairs of all their other weights."""
        old_numbers = self._old_numbers[nodes.start : nodes.stop]
        if old_numbers[0] < 0:
            return np.empty((0, 2), np.uint32)
        learner.bias[:] = self._scorer.bias[old_numbers]
        learner.dense[:] = self._scorer.dense.weights[old_numbers]
        if learner.recipe.learning_rate is None:
            learner.slow_down(self._agility[features], self._dense_agility)
        first, stop = np.searchsorted(self._weights, np.array([nodes.start, nodes.stop], np.uint64) << CODE_BITS + 32)
        pairs = self._weights[first:stop].view(np.uint32).reshape(-1, 2)
        is_met = np.isin(pairs[:, 0], features)
        order = np.argsort(features)
        met, entries = pairs[is_met].T
        rows = order[np.searchsorted(features, met, sorter=order)]
        learner.table[rows, 1 + (entries >> CODE_BITS) - nodes.start] = LEVELS[entries & 0xFF] * self.scales[met]
        return pairs[~is_met]
