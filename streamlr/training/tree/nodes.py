"""Training each node's children against one another, on the rows that reach the node."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from streamlr._kernels.training.shuffling import shuffle
from streamlr._kernels.tree.nodes import Renumbering, route_rows, strong_weights
from streamlr.model.label_tree import MOST_CHILDREN, LabelTree
from streamlr.option_values import size_in_bytes
from streamlr.reading.labels import Targets
from streamlr.training.job import Job
from streamlr.training.packing.blocks import Block, blocks_of
from streamlr.training.problem import Problem
from streamlr.training.recipe import Recipe
from streamlr.training.seeds import Use, seed_for
from streamlr.training.sgd.epochs import run_epochs
from streamlr.training.sgd.learner import Learner
from streamlr.training.sgd.training_set import TrainingSet
from streamlr.training.tree.old_nodes import OldNodes

LEAST_WEIGHT = 0.14
_TEXTS, _RATE_FACTORS = (150, 2000, 10_000, 500_000), (1.6, 1, 1, 0.3)  # of a node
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


class _NodeRows(TrainingSet):
    """The rows that reach a node, with its children for labels and its own numbers for features."""

    def __init__(self, blocks: list[Block], renumber: Callable[..., tuple[np.ndarray, np.ndarray]]) -> None:
        super().__init__(blocks, 1)
        self._renumber = renumber
        self._last_block = deque(self._read(None), maxlen=1)  # this first reading meets every feature

    def _read(self, seed: int | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self._renumber(*block) for block in super()._visit(seed))

    def _visit(self, seed: int | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if len(self.blocks) != 1:
            return self._read(seed)
        shuffle(self._last_block[0][1], seed or 0)  # most nodes have one block, which need not be read again
        return iter(self._last_block)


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


class NodeTrainer:
    """A task's result depends on nothing but the task, so any threads may run them in any order."""

    def __init__(self, job: Job, recipe: Recipe, problem: Problem, tree: LabelTree, old: OldNodes | None) -> None:
        self._job = job
        self._tree = tree
        self._rate = problem.rate
        self._old = old
        self._recipe = recipe
        self._ancestors = tree.ancestors(len(job.head.labels))
        self._is_frozen = old.is_frozen if old else np.zeros(tree.size, bool)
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
        return [blocks_of(spill, own) for own in np.stack(pieces, axis=1)]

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

    def _rate_for(self, task: Task, rows: int) -> float:
        """Few rows need long steps to be learned, and with many, long steps only add noise."""
        texts = rows / max(1, self._job.census.repeats)
        factor = float(np.interp(np.log(texts), np.log(_TEXTS), _RATE_FACTORS))
        return self._rate * (min(1, factor) if self._old or task.level == 1 else factor)

    def train(self, task: Task) -> Trained:
        recipe, nodes = self._recipe, task.nodes
        renumbering, ancestors = self._renumbering(), self._ancestors[task.level]
        blocks = self._old.blocks_for(nodes, task.blocks, recipe) if self._old else task.blocks
        rows = _NodeRows(
            blocks, lambda packed, starts: renumbering.rows(packed, starts, ancestors, nodes[0], len(nodes))
        )
        features = renumbering.features()
        with self._budget.holding(4 * len(features) * (len(nodes) + 1)):
            scales = self._squared_scales[features]
            learner = Learner(recipe, Targets.SEVERAL_LABELS, len(nodes), scales, self._job.dense_width)
            untouched = self._old.fill(learner, nodes, features) if self._old else np.empty((0, 2), np.uint32)
            frozen = np.flatnonzero(self._is_frozen[nodes.start : nodes.stop])
            before = learner.table[:, 1 + frozen], learner.dense[frozen], learner.bias[frozen]
            losses = np.zeros(recipe.epochs)
            if rows.rows:
                seed = seed_for(recipe.seed, Use.NODE, nodes[0])
                history = run_epochs(
                    learner, rows, self._rate_for(task, rows.rows), seed, lambda _: self._job.interrupt()
                )
                losses += [entry["train_loss"] * rows.rows for entry in history]
            learner.table[:, 1 + frozen], learner.dense[frozen], learner.bias[frozen] = before
            pairs = strong_weights(learner.table, features, nodes[0], LEAST_WEIGHT)
        return Trained(nodes, np.concatenate([pairs, untouched]), learner.bias, learner.dense, losses)
