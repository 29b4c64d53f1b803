"""Training each node's children against one another, on the rows that reach the node."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np

from streamlr._kernels.training.shuffling import derive_seed, shuffle
from streamlr._kernels.tree.nodes import Renumbering, route_rows, strong_weights
from streamlr.heads.multi_label import MultiLabel
from streamlr.model.label_tree import MOST_CHILDREN, LabelTree
from streamlr.options import size_in_bytes
from streamlr.system.spill import Spill
from streamlr.training.blocks import BLOCK_BYTES, Block, visit
from streamlr.training.job import Job
from streamlr.training.learner import Learner
from streamlr.training.problem import Problem
from streamlr.training.seeds import Use, seed_for
from streamlr.training.tree.continuing import OldNodes

LOSS = "squared hinge"  # it is 0 for most of a node's children on most rows, so few weights move and stay
LEAST_WEIGHT = 0.14
FIRST_BIAS = -0.6  # most rows are not a given child's, and the bias learns slowly
_TABLES_SHARE = 0.5  # of --memory, for the nodes that train at one time


class Task(NamedTuple):
    """Some children of one node, and the rows that reach it."""

    level: int  # of the children
    nodes: range
    blocks: list[Block]


class Trained(NamedTuple):
    nodes: range
    pairs: np.ndarray  # see strong_weights
    bias: np.ndarray
    dense: np.ndarray
    losses: np.ndarray  # their sum in each epoch


def _as_blocks(spill: Spill, pieces: np.ndarray) -> list[Block]:
    pieces = pieces[pieces[:, 2] > 0]
    cuts = np.flatnonzero(np.diff(np.cumsum(pieces[:, 1]) // (BLOCK_BYTES // 4))) + 1
    return [Block.of(spill, some) for some in np.split(pieces, cuts) if len(some)]


class _Budget:
    """Makes threads wait while what they hold together would pass a limit. One alone may pass it."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._held = 0
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._held or self._held + size <= self._limit)
            self._held += size
        try:
            yield
        finally:
            with self._changed:
                self._held -= size
                self._changed.notify_all()


@cache
def _head_of(outputs: int) -> MultiLabel:
    return MultiLabel([""] * outputs)


class NodeTrainer:
    """A task's result depends on nothing but the task, so any threads may run them in any order."""

    def __init__(self, job: Job, problem: Problem, tree: LabelTree, rate: float, old: OldNodes | None) -> None:
        self._job = job
        self._problem = problem
        self._tree = tree
        self._rate = rate
        self._old = old
        self._recipe = problem.packer.recipe
        self._ancestors = tree.ancestors(len(job.head.labels))
        self._squared_scales = (old.scales if old else problem.scales) ** 2
        self._budget = _Budget(_TABLES_SHARE * size_in_bytes(self._recipe.memory))
        self._scratch = threading.local()

    def _routed(self, task: Task) -> list[list[Block]]:
        """The rows that reach each of the task's nodes."""
        spill = self._job.corpus.new_spill()
        pieces = [np.zeros((len(task.nodes), 3), np.int64)]
        for block in task.blocks:
            packed, units, rows = route_rows(*block.read(), self._ancestors[task.level], task.nodes[0], len(task.nodes))
            pieces.append(np.column_stack([spill.append(packed) + 4 * (np.cumsum(units) - units), units, rows]))
        return [_as_blocks(spill, own) for own in np.stack(pieces, axis=1)]

    def tasks(self, children: range, blocks: list[Block], level: int = 1) -> Iterator[Task]:
        """For these children of one node, and for all below them."""
        for start in range(0, len(children), MOST_CHILDREN):
            yield (task := Task(level, children[start : start + MOST_CHILDREN], blocks))
            if any(self._tree.labels[node] < 0 for node in task.nodes):
                for node, reaching in zip(task.nodes, self._routed(task), strict=True):
                    yield from self.tasks(self._tree.children(node), reaching, level + 1)

    def _renumbering(self) -> Renumbering:
        if not hasattr(self._scratch, "renumbering"):
            self._scratch.renumbering = Renumbering(len(self._squared_scales))
        self._scratch.renumbering.clear()
        return self._scratch.renumbering

    def train(self, task: Task) -> Trained:
        recipe = self._recipe
        nodes = task.nodes
        renumbering = self._renumbering()
        rows = sum(block.rows for block in task.blocks)
        epochs = recipe.epochs or 1

        def read(seed: int | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for block in visit(task.blocks, seed, 1, range(rows)):
                self._job.interrupt()
                yield renumbering.rows(*block, self._ancestors[task.level], nodes[0], len(nodes))

        last_block = deque(read(None), maxlen=1)  # this first reading meets every feature
        features = renumbering.features()
        with self._budget.holding(4 * len(features) * (len(nodes) + 1)):
            dimension = len(self._problem.packer.centre)
            learner = Learner(recipe, _head_of(len(nodes)), self._squared_scales[features], dimension, LOSS)
            learner.bias[:] = FIRST_BIAS if recipe.intercept else 0
            untouched = self._old.fill(learner, nodes, features) if self._old else np.empty((0, 2), np.uint32)
            losses = np.zeros(epochs)
            for epoch in range(epochs):
                seed = seed_for(recipe.seed, Use.NODE, nodes[0], epoch)
                blocks = read(seed)
                if len(task.blocks) == 1:  # as most nodes have, and then it need not be read again
                    shuffle(last_block[0][1], seed)
                    blocks = iter(last_block)
                losses[epoch] = learner.learn(blocks, rows, *learner.rates(self._rate, epoch), derive_seed(seed, 1))
            pairs = strong_weights(learner.table, features, nodes[0], LEAST_WEIGHT)
        return Trained(
            nodes, np.concatenate([pairs, untouched]) if len(untouched) else pairs, learner.bias, learner.dense, losses
        )
