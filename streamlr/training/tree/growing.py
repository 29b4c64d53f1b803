"""Training a label tree: one small run of SGD for the children of each node."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr.model.data import Training
from streamlr.model.label_tree import LabelTree
from streamlr.model.scorers.dense_part import DensePart
from streamlr.model.scorers.tree import PathRule, TreeScorer
from streamlr.model.weights.store import WeightStore
from streamlr.model.weights.tree import SIZES, TreeStore, size_codes
from streamlr.option_values import size_in_bytes
from streamlr.system.parallel import map_ahead, thread_count
from streamlr.system.progress import progress
from streamlr.system.spill import Spill
from streamlr.training.continuing.stand_ins import with_stand_ins
from streamlr.training.continuing.start import Continuation
from streamlr.training.fit import Fit
from streamlr.training.job import Job
from streamlr.training.packing.blocks import Block
from streamlr.training.problem import Problem
from streamlr.training.recipe import Recipe
from streamlr.training.tree.clustering import clustered
from streamlr.training.tree.nodes import NodeTrainer, Trained
from streamlr.training.tree.old_nodes import OldNodes

_ENTRIES_SHARE = 0.5  # of --memory
_PATH_RULE = PathRule(sharpness=3.0, inner_weight=0.7)
_CUTOFFS_PER_SIZE = 8
_TASKS_AHEAD = 64  # the root's task is long, and the other threads must not wait for it


class _Nodes:
    """The trained nodes. Their weights stay on disk until it is known how many fit."""

    def __init__(self, tree: LabelTree, dimension: int, epochs: int, spill: Spill) -> None:
        self.tree = tree
        self.bias = np.zeros(tree.size, np.float32)
        self.dense = np.zeros((tree.size, dimension), np.float32)
        self.losses = np.zeros(epochs)
        self._spill, self._sizes = spill, np.zeros(SIZES, np.int64)
        self._places: dict[int, tuple[int, int]] = {}

    def add(self, trained: Trained) -> None:
        self.bias[trained.nodes], self.dense[trained.nodes] = trained.bias, trained.dense
        self.losses += trained.losses
        self._places[trained.nodes[0]] = self._spill.append(trained.pairs), len(trained.pairs)
        self._sizes += np.bincount(size_codes(trained.pairs), minlength=SIZES)

    def least_size(self, most: float) -> int:
        """The lowest size code that at most so many weights reach."""
        return int(np.count_nonzero(np.cumsum(self._sizes[::-1]) > most))

    def pairs(self) -> Iterator[np.ndarray]:
        """In the order of their nodes."""
        for _, (offset, count) in sorted(self._places.items()):
            yield self._spill.read_into(np.empty((count, 2), np.uint32), offset)


class TreeFit(Fit):
    """A weight's importance is the code of its size, plus 1 for each doubling of its feature's frequency."""

    def __init__(
        self, recipe: Recipe, problem: Problem, training: Training, nodes: _Nodes, old: OldNodes | None
    ) -> None:
        super().__init__(problem, training, nodes.bias, nodes.dense)
        self._nodes, self._frequencies = nodes, problem.all_frequencies
        self._scales, self._rule = (old.scales, old.rule) if old else (problem.scales, _PATH_RULE)
        self._least_size = nodes.least_size(_ENTRIES_SHARE * size_in_bytes(recipe.memory) / 4)

    @cached_property
    def _bonuses(self) -> np.ndarray:
        """Without them, the rare features of each update would push settled weights out of a small model."""
        ties = np.linspace(1, 0, len(self.keys), endpoint=False)  # or a cutoff would drop a whole code at once
        return np.log2(np.maximum(self._frequencies, 1)) + ties

    def cutoffs(self) -> list[float]:
        highest = self._nodes.least_size(0) + self._bonuses.max(initial=0)
        return np.arange(self._least_size, highest, 1 / _CUTOFFS_PER_SIZE).tolist()

    def _kept_pairs(self, cutoff: float | None) -> Iterator[np.ndarray]:
        for pairs in self._nodes.pairs():
            sizes = size_codes(pairs)
            is_kept = sizes >= self._least_size
            if cutoff:
                is_kept &= sizes + self._bonuses[pairs[:, 0]] > cutoff
            yield pairs if is_kept.all() else pairs[is_kept]

    def store(self, cutoff: float | None, texts: Iterable[Column | np.ndarray] | None = None) -> TreeStore:
        pairs = partial(self._kept_pairs, cutoff)
        return TreeStore.of(self.keys, self._scales, self._frequencies, self._nodes.tree.size, pairs)

    def scorer(
        self, store: WeightStore, dense: DensePart | None = None, spellings: dict[int, str] | None = None
    ) -> TreeScorer:
        parts = self.features, store, self.bias, self.dense, spellings, self.vectors
        return TreeScorer(self._nodes.tree, self._rule, *parts)


def _plan(
    job: Job, recipe: Recipe, problem: Problem
) -> tuple[LabelTree, OldNodes | None, list[tuple[range, list[Block]]]]:
    """The tree, and the root's children in groups, each with the rows that it is trained on."""
    labels, start = np.arange(len(job.head.labels)), job.start
    if not isinstance(start, Continuation):
        tree = LabelTree.balanced(clustered(problem, recipe, labels, job.threads))
        return tree, None, [(tree.children(0), problem.blocks)]
    assert isinstance(start.scorer, TreeScorer)
    old = start.scorer.tree
    old = old._replace(labels=np.where(old.labels < 0, -1, start.label_numbers[old.labels]))
    new_labels = clustered(problem, recipe, np.setdiff1d(labels, start.label_numbers), job.threads)
    tree, numbers = old.joined(LabelTree.balanced(new_labels))
    children, kept = tree.children(0), len(old.children(0))
    groups = [(children[:kept], problem.blocks)]
    if children[kept:]:  # stand-ins with no label teach the new nodes what to turn down
        spill = job.corpus.new_spill()
        blocks = with_stand_ins(problem.blocks, start, problem.features, problem.packer, recipe, lambda *_: None, spill)
        groups.append((children[kept:], blocks))
    return tree, OldNodes(job, problem, tree, numbers), groups


def train_tree(job: Job, recipe: Recipe, problem: Problem) -> TreeFit:
    tree, old, groups = _plan(job, recipe, problem)
    trainer = NodeTrainer(job, recipe, problem, tree, old)
    tasks = chain.from_iterable(trainer.tasks(*group) for group in groups)
    nodes = _Nodes(tree, job.dense_width, recipe.epochs, job.corpus.new_spill())
    threads = thread_count(job.threads)
    with progress("training", tree.size, " nodes") as advance:
        for trained in map_ahead(trainer.train, tasks, threads if threads > 1 else 0, _TASKS_AHEAD + threads):
            nodes.add(trained)
            advance(len(trained.nodes))
    losses = (nodes.losses / problem.totals.rows).tolist()
    history = [{"epoch": epoch, "train_loss": loss} for epoch, loss in enumerate(losses, 1)]
    return TreeFit(recipe, problem, problem.record(job.start.totals, history), nodes, old)
