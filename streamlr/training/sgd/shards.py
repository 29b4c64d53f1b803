"""The one way to train in parallel, on threads or on a cluster.

An epoch's blocks are shared out among shards, in rounds. In a round every shard learns from the same weights, and the
results are averaged in a fixed order. The rows decide how many shards there are, so the threads change no byte.
"""

import math
from collections.abc import Callable, Iterator
from copy import replace
from functools import partial
from itertools import batched

import numpy as np

from streamlr._kernels.training.shuffling import derive_seed
from streamlr.model.weights.store import runs_of
from streamlr.option_values import size_in_bytes
from streamlr.system.parallel import map_ahead, ordered_map, thread_count
from streamlr.training.packing.blocks import Block
from streamlr.training.sgd.learner import Learner, Rates
from streamlr.training.sgd.training_set import TrainingSet
lazy from streamlr.cluster.client import Cluster

_BYTES_PER_FEATURE = 32  # of packed rows in a shard's turn: enough work to outweigh copying and adding the weights
_FEWEST_BLOCKS = 4  # in a turn, so that threads wait little for each other
_ROUNDS_PER_SHARD = 4  # over the whole run; with fewer, the mean of so many shards lags behind a serial run
_CLUSTER_TURN_ROWS = 1_000_000  # enough work to outweigh sending the weights

type Turn = tuple[TrainingSet, int]  # one shard's rows in one round, and their seed
type Weights = tuple[np.ndarray, ...]
type Outcome = tuple[float, Weights]  # its sum of losses, and its weights


def _take_turn(learner: Learner, rates: Rates, turn: Turn) -> Outcome:
    rows, seed = turn
    return rows.learn(learner, seed, rates, lambda _: None), learner.weights


def _longest_boost(learner: Learner, rate: float) -> float:
    """The squared losses and L2 have a longest step that is stable."""
    recipe = learner.recipe
    longest = min(1 if recipe.loss.startswith("squared") else math.inf, 0.5 / recipe.l2 if recipe.l2 else math.inf)
    return max(1, longest / (rate or 1))


def _for_each_run(table: np.ndarray, function: Callable[[slice], object], threads: int | None) -> None:
    runs = list(runs_of(*table.shape))
    list(ordered_map(function, runs, threads if len(runs) > 1 else 1))


def _add(sums: Weights, more: Weights, threads: int | None) -> None:
    _for_each_run(sums[0], lambda run: np.add(sums[0][run], more[0][run], out=sums[0][run]), threads)
    for own, other in zip(sums[1:], more[1:], strict=True):
        own += other


def _set_mean(learner: Learner, sums: Weights, count: int, threads: int | None) -> None:
    def set_run(run: slice) -> None:
        squared_scales = learner.table[run, 0].copy()  # which rounding must not change
        np.multiply(sums[0][run], 1 / count, out=learner.table[run])
        learner.table[run, 0] = squared_scales

    _for_each_run(learner.table, set_run, threads)
    for own, summed in zip(learner.weights[1:], sums[1:], strict=True):
        np.multiply(summed, 1 / count, out=own)


class ShardedSet(TrainingSet):
    def __init__(self, rows: TrainingSet, shards: int, rounds: int) -> None:
        super().__init__(rows.blocks, rows.threads)
        self.shards, self._rounds = shards, rounds
        self._copies: list[Learner] = []

    def _outcomes(self, learner: Learner, rates: Rates, turns: tuple[Turn, ...]) -> Iterator[Outcome]:
        """Each one's weights are valid until the next is asked for, and the first's until the round ends."""
        tables = size_in_bytes(learner.recipe.memory) // max(1, learner.table.nbytes)
        threads = min(thread_count(self.threads), self.shards, tables - 3)

        def work(turn: Turn) -> tuple[Learner, Outcome]:
            try:
                copy = self._copies.pop()
                copy.set_weights(learner.weights)
            except IndexError:
                copy = learner.copy(replace(learner.recipe, l1=0.0))
            return copy, _take_turn(copy, rates, turn)

        results = map_ahead(work, turns, threads if threads > 1 else 0, threads + 1)
        first, outcome = next(results)
        yield outcome
        for copy, outcome in results:
            yield outcome
            self._copies.append(copy)
        self._copies.append(first)

    def _learn_round(self, learner: Learner, rates: Rates, turns: tuple[Turn, ...]) -> float:
        # The mean of the shards' changes is one shard's worth, so each takes steps that are so much longer.
        boost = min(len(turns), _longest_boost(learner, rates[0]))
        outcomes = self._outcomes(learner, (rates[0] * boost, rates[1] * boost), turns)
        total, sums = next(outcomes)
        for loss, weights in outcomes:
            total += loss
            _add(sums, weights, self.threads)
        _set_mean(learner, sums, len(turns), self.threads)
        # L1 is paid here, since a mean of sparse weights is not sparse.
        steps = sum(rows.rows for rows, _ in turns) / len(turns)
        learner.arrays["l1_owed"] += learner.l1 * boost * sum(rates) / 2 * steps
        learner.descent.settle()
        return total

    def learn(self, learner: Learner, seed: int, rates: Rates, advance: Callable[[int], None]) -> float:
        blocks = self._blocks_in_order(seed)
        parts = np.array_split(np.arange(len(blocks)), self.shards * self._rounds)
        turns = [
            (TrainingSet([blocks[place] for place in part], 1), derive_seed(seed, 1, number))
            for number, part in enumerate(parts)
        ]
        done, total, change = 0, 0.0, (rates[1] - rates[0]) / self.rows
        for some in batched(turns, self.shards, strict=True):
            rows = sum(turn.rows for turn, _ in some)
            total += self._learn_round(learner, (rates[0] + done * change, rates[0] + (done + rows) * change), some)
            done += rows
            advance(rows)
        return total


class ClusterSet(ShardedSet):
    def __init__(self, rows: TrainingSet, shards: int, cluster: Cluster) -> None:
        shards = min(shards, len(rows.blocks))
        rounds = min(math.ceil(rows.rows / shards / _CLUSTER_TURN_ROWS), len(rows.blocks) // shards)
        super().__init__(rows, shards, rounds)
        self._cluster = cluster

    def _outcomes(self, learner: Learner, rates: Rates, turns: tuple[Turn, ...]) -> Iterator[Outcome]:
        return self._cluster.stream(partial(_turn_on_worker, learner, rates), turns, "training")

    def loss(self, learner: Learner) -> float:
        parts = [self.blocks[shard :: self.shards] for shard in range(self.shards)]
        return sum(self._cluster.stream(partial(_loss_on_worker, learner), parts, "measuring"))


def _turn_on_worker(learner: Learner, rates: Rates, turn: Turn) -> list[Outcome]:
    return [_take_turn(learner.copy(replace(learner.recipe, l1=0.0)), rates, turn)]


def _loss_on_worker(learner: Learner, blocks: list[Block]) -> list[float]:
    return [TrainingSet(blocks, 1).loss(learner.copy(learner.recipe))]


def sharded_if_large(rows: TrainingSet, learner: Learner) -> TrainingSet:
    """Shards come in powers of two, so that they keep most numbers of threads busy."""
    recipe = learner.recipe
    size = sum(block.size for block in rows.blocks)
    turns = min(len(rows.blocks) // _FEWEST_BLOCKS, size // (_BYTES_PER_FEATURE * max(1, len(learner.table))))
    most = min(turns // 2, math.isqrt(turns * recipe.epochs // _ROUNDS_PER_SHARD))
    tables = size_in_bytes(recipe.memory) // max(1, learner.table.nbytes)
    if most < 2 or tables < 5 or not recipe.shuffle or recipe.loss.startswith("squared"):
        return rows
    shards = 1 << most.bit_length() - 1
    return ShardedSet(rows, shards, turns // shards)
