"""Packing a subset of a corpus into blocks, on this machine or on a cluster."""

import math
import os
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from streamlr._kernels.base.buffers import trim_heaps
from streamlr._kernels.training.shuffling import derive_seed
from streamlr.reading.labels import Batch
from streamlr.system.spill import Spill
from streamlr.training.packing.blocks import Block, Dealer, PackedRows, Plan, evened, in_order, shuffled
from streamlr.training.packing.counting import Counter, Counts
from streamlr.training.packing.packer import Packer
from streamlr.training.rows.census import group_of
from streamlr.training.rows.corpus import Corpus
from streamlr.training.rows.subsets import Subset
lazy from streamlr.training.rows.cluster import ClusterCorpus


def _packed(packer: Packer, counter: Counter | None, batch: Batch, numbers: np.ndarray) -> PackedRows:
    if packer.head.is_exclusive:  # validation may bring other labels
        known = np.flatnonzero(batch.labels < len(packer.head.labels))
        if len(known) < len(batch):
            batch, numbers = batch.take(known), numbers[known]
    packed, words = packer.pack(batch)
    if counter:
        counter.add(packed, numbers, batch.weights, words)
    return packed, numbers


def count_rows(corpus: Corpus, subset: Subset, packer: Packer, counter: Counter) -> None:
    _ = packer.table  # built before the threads each want it
    deque(corpus.map(partial(_packed, packer, counter), subset, packer.batch_rows), maxlen=0)


def pack_in_order(corpus: Corpus, subset: Subset, packer: Packer, counter: Counter | None = None) -> list[Block]:
    _ = packer.table
    return in_order(corpus.map(partial(_packed, packer, counter), subset, packer.batch_rows), corpus.new_spill())


def _dealt(
    corpus: Corpus, subset: Subset, packer: Packer, counter: Counter, dealer: Dealer, rests: Sequence[Subset] = ()
) -> Iterator[dict[int, int]]:
    """The rows that each of the rests lacks are a part, numbered from 1."""

    def deal(batch: Batch, numbers: np.ndarray) -> dict[int, int]:
        parts = np.zeros(len(batch), np.uint8)
        for part, rest in enumerate(rests, 1):
            parts[~rest.has_groups(group_of(batch))] = part
        return dealer.deal(*_packed(packer, counter, batch, numbers), parts)

    _ = packer.table
    return corpus.map(deal, subset, packer.batch_rows)


def pack_shuffled(
    corpus: Corpus, subset: Subset, rests: Sequence[Subset], packer: Packer, counter: Counter, size: float, seed: int
) -> list[list[Block]]:
    """The blocks of the subset, of about this size in all, and then those of each rest, which share its packed rows."""
    spill = corpus.new_spill()
    dealer = Dealer(Plan.of(corpus.rows, size, 1 + len(rests)), seed, spill)
    dealt = list(_dealt(corpus, subset, packer, counter, dealer, rests))
    trim_heaps()
    return [evened(dealer.blocks(dealt, part), seed, spill) for part in (None, *range(1, 1 + len(rests)))]


def pack_on_cluster(
    corpus: ClusterCorpus, subset: Subset, packer: Packer, counter: Counter, shards: int, seed: int
) -> list[Block]:
    """Every part deals its rows to all shards, so each shard is a random sample even of a sorted input."""
    new_spill = partial(Spill, corpus.cluster.folder, shared=True)
    plan = Plan(1, min(shards, math.ceil(subset.expected_rows)))

    def pack_part(part: Corpus) -> Iterator[tuple[list[Block], Counts]]:
        own = counter.empty_copy()
        dealer = Dealer(plan, seed, new_spill())
        yield dealer.blocks(_dealt(part, subset, packer, own, dealer)), own.total()

    def gather_shard(dealt: tuple[Block, ...]) -> Iterator[list[Block]]:
        yield shuffled(dealt, derive_seed(seed, 0), new_spill())

    by_part = []
    for blocks, counts in corpus.cluster.stream(pack_part, corpus.parts, "packing"):
        by_part.append(blocks)
        counter.absorb(counts)
    gathered = list(corpus.cluster.stream(gather_shard, list(zip(*by_part, strict=True)), "shuffling"))
    for blocks in by_part:
        os.unlink(blocks[0].spill.path)
    return [block for shard in gathered for block in shard]
