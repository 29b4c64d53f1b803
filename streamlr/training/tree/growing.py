"""From a subset of a corpus to a tree's scorer."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from streamlr.model.data import Training
from streamlr.model.label_tree import LabelTree
from streamlr.model.scorers.tree import TreeScorer
from streamlr.model.weights.tree import SIZES, TreeStore
from streamlr.options import Recipe, size_in_bytes
from streamlr.system.parallel import map_ahead, thread_count
from streamlr.system.progress import progress
from streamlr.system.spill import Spill
from streamlr.training import defaults
from streamlr.training.blocks import Block, in_order, shuffled
from streamlr.training.job import Job
from streamlr.training.problem import Problem
from streamlr.training.replay import MOST_ROWS, random_rows
from streamlr.training.seeds import Use, seed_for
from streamlr.training.shrinking import room_for_weights
from streamlr.training.subsets import Subset
from streamlr.training.tree.clustering import clustered
from streamlr.training.tree.continuing import OldNodes
from streamlr.training.tree.nodes import NodeTrainer

_ENTRIES_SHARE = 0.5  # of --memory
_FEATURE_BYTES = 18  # in the file, at most
_STAND_INS_PER_ROW, _FEWEST_STAND_INS = 3, 1000
_TASKS_AHEAD = 64  # the root's task is long, and the other threads must not wait for it


class Grown(NamedTuple):
    scorer: TreeScorer  # with no spellings
    keys: np.ndarray
    examples: np.ndarray  # for each key, the number of a row that has it, or -1
    training: Training


class _Pairs:
    """The nodes' weights, on disk until it is known how many fit."""

    def __init__(self, spill: Spill) -> None:
        self._spill, self._sizes = spill, np.zeros(SIZES, np.int64)
        self._places: dict[int, tuple[int, int]] = {}

    def add(self, first_node: int, pairs: np.ndarray) -> None:
        self._places[first_node] = self._spill.append(pairs), len(pairs)
        self._sizes += np.bincount(pairs[:, 1] % SIZES, minlength=SIZES)

    def strongest(self, most: int) -> Iterator[np.ndarray]:
        """At most so many, in the order of their nodes."""
        least_size = np.count_nonzero(np.cumsum(self._sizes[::-1]) > most)
        for _, (offset, count) in sorted(self._places.items()):
            pairs = self._spill.read_into(np.empty((count, 2), np.uint32), offset)
            yield pairs[pairs[:, 1] % SIZES >= least_size] if least_size else pairs


def _stand_ins(job: Job, problem: Problem) -> list[Block]:
    """Rows like the old ones, with no label. Without them, new labels would be given to every row."""
    assert problem.inheritance
    count = min(MOST_ROWS, _FEWEST_STAND_INS + _STAND_INS_PER_ROW * problem.rows.rows)
    no_labels = np.empty(0, np.uint32)
    rows = random_rows(problem.inheritance, count, problem.packer, 0)
    return in_order((problem.packer.stand_ins(*some, no_labels, 1) for some in rows), job.corpus.new_spill())


def _plan(job: Job, problem: Problem) -> tuple[LabelTree, OldNodes | None, list[tuple[range, list[Block]]]]:
    """The tree, and the root's children in groups, each with the rows that it is trained on."""
    labels = np.arange(len(job.head.labels))
    threads = job.corpus.run.threads
    blocks = problem.rows.blocks
    if problem.inheritance is None:
        tree = LabelTree.balanced(clustered(problem, labels, threads))
        return tree, None, [(tree.children(0), blocks)]
    old = problem.inheritance.start.scorer
    old_labels = problem.inheritance.label_numbers(job.head)
    assert isinstance(old, TreeScorer)
    old_tree = old.tree._replace(labels=np.where(old.tree.labels < 0, -1, old_labels[old.tree.labels]))
    tree, numbers = old_tree.joined(LabelTree.balanced(clustered(problem, np.setdiff1d(labels, old_labels), threads)))
    children, kept = tree.children(0), len(old_tree.children(0))
    groups = [(children[:kept], blocks)]
    if children[kept:]:
        groups.append((children[kept:], _mixed([*blocks, *_stand_ins(job, problem)], job, problem.packer.recipe)))
    return tree, OldNodes(old, problem, numbers, tree.size), groups


def _mixed(blocks: list[Block], job: Job, recipe: Recipe) -> list[Block]:
    rows = sum(block.rows for block in blocks)
    size = sum(block.size for block in blocks)
    stream = chain.from_iterable(block.stream() for block in blocks)
    return shuffled(stream, rows, size, seed_for(recipe.seed, Use.DEALING), job.corpus.new_spill)


def _most_entries(job: Job, recipe: Recipe, features: int, other_bytes: int, training: Training) -> int:
    room = int(_ENTRIES_SHARE * size_in_bytes(recipe.memory))
    if recipe.max_size:
        room = min(room, room_for_weights(recipe, job.head, training, other_bytes + _FEATURE_BYTES * features))
    return room // 4


def grow(job: Job, recipe: Recipe, subset: Subset, layout_bytes: int) -> Grown:
    problem = Problem.of(job, recipe, subset)
    tree, old, groups = _plan(job, problem)
    rate = defaults.tree_rate(recipe, problem.survey.mean_square_offset * problem.packer.scale**2)
    trainer = NodeTrainer(job, problem, tree, rate, old)
    tasks = chain.from_iterable(trainer.tasks(*group) for group in groups)

    pairs = _Pairs(job.corpus.new_spill())
    losses = np.zeros(recipe.epochs or 1)
    bias = np.zeros(tree.size, np.float32)
    dense = np.zeros((tree.size, len(problem.packer.centre)), np.float32)
    threads = thread_count(job.corpus.run.threads)
    with progress("training", tree.size, " nodes") as advance:
        for trained in map_ahead(trainer.train, tasks, threads if threads > 1 else 0, _TASKS_AHEAD + threads):
            pairs.add(trained.nodes[0], trained.pairs)
            bias[trained.nodes], dense[trained.nodes] = trained.bias, trained.dense
            losses += trained.losses
            advance(len(trained.nodes))

    history = [
        {"epoch": epoch, "train_loss": loss / problem.rows.rows} for epoch, loss in enumerate(losses.tolist(), 1)
    ]
    frequencies, training = problem.record(rate, history)
    keys = problem.packer.keys
    most = _most_entries(job, recipe, len(keys), layout_bytes + 12 * tree.size + dense.nbytes, training)
    scales = old.scales if old else problem.scales
    del trainer, old
    store = TreeStore.of(keys, scales, frequencies, tree.size, lambda: pairs.strongest(most))
    scorer = TreeScorer(tree, problem.features, store, bias, problem.dense_part(dense), None, job.vectors)
    return Grown(scorer, keys, problem.examples, training)
