"""Training a flat model: one run of SGD for all labels."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial

import numpy as np

from streamlr._kernels.base.buffers import trim_heaps
from streamlr._kernels.base.columns import Column
from streamlr.heads.base import Head
from streamlr.model.data import Training
from streamlr.model.scorers.dense_part import DensePart
from streamlr.model.scorers.flat import FlatScorer
from streamlr.model.weights.dense import DenseStore
from streamlr.model.weights.store import FeatureWeights, WeightStore
from streamlr.reading.labels import Targets
from streamlr.system.progress import progress
from streamlr.system.spill import Spill
from streamlr.training.continuing.outputs import inherited_outputs
from streamlr.training.continuing.stand_ins import sigmoid, with_stand_ins
from streamlr.training.continuing.start import Continuation
from streamlr.training.fit import Fit
from streamlr.training.job import HeldOut, Job
from streamlr.training.packing.dealing import pack_in_order
from streamlr.training.problem import Problem
from streamlr.training.pruning import Pruner, sampled
from streamlr.training.recipe import Recipe
from streamlr.training.rows.census import Totals
from streamlr.training.seeds import Use, seed_for
from streamlr.training.sgd.epochs import Checkpoint, Validation, run_epochs
from streamlr.training.sgd.learner import Learner, Slowing
from streamlr.training.sgd.shards import ClusterSet, ShardedSet, sharded_if_large
from streamlr.training.sgd.training_set import TrainingSet
lazy from streamlr.training.rows.cluster import ClusterCorpus

_TEXTS_AT_ONCE = 64  # whose keys take some twenty times their bytes


class FlatFit(Fit):
    def __init__(self, job: Job, problem: Problem, training: Training, learner: Learner) -> None:
        super().__init__(problem, training, learner.bias, learner.dense)
        self._table, self._is_used = problem.packer.table, learner.table[:, 0] > 0
        self._weights = FeatureWeights(self.keys, learner.table, problem.all_frequencies)
        self._head, self._threads = job.head, job.threads

    @property
    def exact_bytes(self) -> int:
        return int(self._is_used.sum()) * self._weights.table[:1].nbytes

    @cached_property
    def pruner(self) -> Pruner:
        sample = self._weights.take(sampled(np.flatnonzero(self._is_used), self._weights.outputs))
        return Pruner(sample, self._head.is_exclusive, self.training.label_rows, self._threads)

    def cutoffs(self) -> list[float]:
        return self.pruner.cutoffs()

    def _features_met(self, texts: Iterable[Column | np.ndarray]) -> np.ndarray:
        is_met = np.zeros(len(self._table.slots), bool)
        featurizer = self.features.featurizer()
        for column in (column for column in texts if isinstance(column, Column)):
            for start in range(0, len(column), _TEXTS_AT_ONCE):
                is_met[self._table.find(featurizer.sparse(column.take(slice(start, start + _TEXTS_AT_ONCE)))[1])] = True
        return np.flatnonzero(is_met[self._table.find(self.keys)] & self._is_used)

    def stores_for(self, texts: Iterable[Column | np.ndarray]) -> Callable[[float | None], WeightStore]:
        """Makes drafts, which have only the features that these texts need."""
        return partial(self._store, self._features_met(texts), True)

    def _store(self, features: np.ndarray, is_draft: bool, cutoff: float | None) -> WeightStore:
        store = None if cutoff is None else self.pruner.store(cutoff, self._weights, features, is_draft)
        if store is None:
            keys, frequencies = self.keys[features], self._weights.frequencies[features]
            return DenseStore.of_runs(keys, frequencies, self._weights.outputs, self._weights.runs(features))
        return store

    def store(self, cutoff: float | None, texts: Iterable[Column | np.ndarray] | None = None) -> WeightStore:
        if texts is not None:
            return self.stores_for(texts)(cutoff)
        return self._store(np.flatnonzero(self._is_used), False, cutoff)

    def scorer(
        self, store: WeightStore, dense: DensePart | None = None, spellings: dict[int, str] | None = None
    ) -> FlatScorer:
        return FlatScorer(self.features, store, self.bias, dense or self.dense, spellings, self.vectors)


def _log_odds(totals: Totals) -> np.ndarray:
    """The bias learns slowly, so where it must end far from 0 it starts there."""
    others = totals.weight - totals.label_weights
    return np.log((totals.label_weights + totals.mean_weight) / (others + totals.mean_weight))


def _inherit(learner: Learner, start: Continuation, head: Head, problem: Problem) -> None:
    """Give the learner the old scales and weights. Unless a rate is given, it then changes them with caution."""
    old = start.scorer
    outputs, factors = inherited_outputs(head, start.old.head)
    done = 0
    for run in old.store.runs(problem.features.slots):
        rows = learner.table[done : done + len(run.keys)]
        rows[:, 0], rows[:, 1 + outputs] = run.squared_scales, run.scaled[:, start.columns] * factors
        done += len(rows)
    learner.dense[outputs] = old.dense.weights[start.columns] * factors[:, None]
    learner.bias[outputs] = old.bias[start.columns] * factors
    if learner.recipe.learning_rate is None:
        is_new = np.ones(head.outputs, np.float32)
        is_new[outputs] = 0
        is_one_sided = start.is_skewed and not learner.recipe.shuffle  # or else stand-ins are the other side
        shares = start.rate_scales(problem.features, problem.frequencies, problem.steps, is_one_sided)
        learner.slow_down(Slowing(*shares, is_new))


def _old_answers(
    start: Continuation, head: Head, targets: Targets, keys: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """The soft targets at which the old weights feel no pull, and in which new labels have no share."""
    assert isinstance(start.scorer, FlatScorer)
    outputs, factors = inherited_outputs(head, start.old.head)
    scores = np.full((len(keys), head.outputs), -np.inf)
    scores[:, outputs] = start.scorer.scores_of_keys(keys, vectors)[:, start.columns] * factors
    if targets is Targets.ONE_LABEL and head.outputs > 1:
        return np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
    return sigmoid(scores)


def _training_set(job: Job, problem: Problem, learner: Learner) -> TrainingSet:
    blocks, start, recipe = problem.blocks, job.start, learner.recipe
    cluster = job.corpus.cluster if job.corpus.run.scheduler and isinstance(job.corpus, ClusterCorpus) else None
    if isinstance(start, Continuation) and start.needs_stand_ins and recipe.shuffle:
        teacher = partial(_old_answers, start, job.head, learner.targets)
        spill = Spill(cluster.folder, shared=True) if cluster else job.corpus.new_spill()
        blocks = with_stand_ins(blocks, start, problem.features, problem.packer, recipe, teacher, spill)
    rows = TrainingSet(blocks, job.threads)
    return ClusterSet(rows, job.shards, cluster) if cluster else sharded_if_large(rows, learner)


def train_flat(
    job: Job, recipe: Recipe, problem: Problem, held_out: HeldOut | None = None, checkpoint: Checkpoint | None = None
) -> FlatFit:
    head = job.head
    learner = Learner(recipe, head.targets, head.outputs, problem.scales**2, job.dense_width)
    if recipe.intercept and learner.targets is Targets.SEVERAL_LABELS:
        learner.bias[:] = _log_odds(problem.totals.plus(job.start.totals))
    if isinstance(job.start, Continuation):
        _inherit(learner, job.start, head, problem)
    validation = None
    if held_out:
        blocks = pack_in_order(held_out.corpus, held_out.subset, problem.packer)
        validation = Validation(TrainingSet(blocks, job.threads), job.corpus.new_spill)
    rows = _training_set(job, problem, learner)
    with progress("training", rows.rows * recipe.epochs, " rows") as show:

        def advance(count: int) -> None:
            job.interrupt()
            show(count)

        seed = seed_for(recipe.seed, Use.EPOCH)
        history = run_epochs(learner, rows, problem.rate, seed, advance, validation, checkpoint)
    if isinstance(rows, ShardedSet):
        del rows  # and with it the shards' copies of the weights
        trim_heaps()
    return FlatFit(job, problem, problem.record(job.start.totals, history), learner)
