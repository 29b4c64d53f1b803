"""The out-of-core shuffle: packed rows are dealt at random into blocks that each fit in memory.

An epoch visits the blocks in random order and shuffles inside each. The order of the rows depends
on the seed and the rows alone, not on chunks or threads.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamlr._kernels.shuffling import deal_rows, derive_seed, row_starts, shuffle
from streamlr.system.parallel import map_ahead, thread_count
from streamlr.system.spill import Spill

BLOCK_BYTES = 4 << 20
_RUN_BYTES = 8 << 20  # of rows held while dealing
_MOST_BUCKETS = 256  # at one time; more would make each piece of a run too small to read quickly

Rows: TypeAlias = tuple[np.ndarray, int]  # packed words, and how many rows they hold


@dataclass
class Block:
    """Rows that lie in pieces in a spill."""

    spill: Spill
    pieces: np.ndarray  # offset, words and rows of each

    @property
    def size(self) -> int:
        return 4 * int(self.pieces[:, 1].sum())

    @property
    def rows(self) -> int:
        return int(self.pieces[:, 2].sum())

    def read(self) -> Rows:
        words, sizes = np.empty(self.size // 4, np.uint32), 4 * self.pieces[:, 1]
        return self.spill.gather(words, self.pieces[:, 0], sizes, np.cumsum(sizes) - sizes), self.rows

    def stream(self) -> Iterator[Rows]:
        """The rows of a block of any size, a little at a time."""
        cuts = np.flatnonzero(np.diff(np.cumsum(self.pieces[:, 1]) // (BLOCK_BYTES // 16))) + 1
        return (Block(self.spill, pieces).read() for pieces in np.split(self.pieces, cuts))


def _runs(stream: Iterable[Rows], run_bytes: int) -> Iterator[tuple[list[np.ndarray], int]]:
    run, size, rows = [], 0, 0
    for words, count in stream:
        run.append(words)
        size, rows = size + words.nbytes, rows + count
        if size >= run_bytes:
            yield run, rows
            run.clear()
            size = rows = 0
    if run:
        yield run, rows


def in_order(stream: Iterable[Rows], spill: Spill) -> list[Block]:
    blocks = []
    for run, rows in _runs(stream, BLOCK_BYTES // 2):
        blocks.append(Block(spill, np.array([[spill.append(run), sum(map(len, run)), rows]])))
    return blocks


def deal(stream: Iterable[Rows], buckets: int, seed: int, spill: Spill) -> list[Block]:
    """Send each row to one of so many blocks."""
    tables, dealt, grouped = [np.zeros((buckets, 3), np.int64)], 0, np.empty(0, np.uint32)
    for run, rows in _runs(stream, _RUN_BYTES):
        if (size := sum(map(len, run))) > len(grouped):
            grouped = np.empty(size + size // 4, np.uint32)
        words, counts = deal_rows(run, dealt, seed, buckets, grouped)
        offset = spill.append([grouped[:size]])
        tables.append(np.column_stack([offset + 4 * (np.cumsum(words) - words), words, counts]))
        dealt += rows
    return [Block(spill, pieces[pieces[:, 1] > 0]) for pieces in np.stack(tables, axis=1)]


def shuffled(stream: Iterable[Rows], expected_bytes: float, seed: int, new_spill: Callable[[], Spill]) -> list[Block]:
    """Deal the rows, then deal again each block that is still too large."""

    def bucket_count(size: float) -> int:
        needed = max(1, size / BLOCK_BYTES)
        return math.ceil(needed ** (1 / max(1, math.ceil(math.log(needed, _MOST_BUCKETS)))))

    blocks, level = deal(stream, bucket_count(expected_bytes), seed, new_spill()), 0
    while large := {n for n, block in enumerate(blocks) if block.size > 1.5 * BLOCK_BYTES and block.rows > 1}:
        spill, level, smaller = new_spill(), level + 1, []
        for number, block in enumerate(blocks):
            if number in large:
                smaller += deal(block.stream(), bucket_count(block.size), derive_seed(seed, level, number), spill)
            else:
                smaller.append(block)
        blocks = smaller
    return [block for block in blocks if block.rows]


def visit(
    blocks: list[Block], seed: int | None, threads: int | None, steps: range
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each block's words and the starts of its rows, for these steps of an epoch. With no seed, in stored order."""

    def load(place: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        number, first_step = place
        words = blocks[number].read()[0]
        starts = row_starts(words, *blocks[number].pieces.T[1:])
        if seed is not None:
            shuffle(starts, derive_seed(seed, 1, number))
        return words, starts[max(0, steps.start - first_step) : steps.stop - first_step]

    order = np.arange(len(blocks))
    if seed is not None:
        shuffle(order, derive_seed(seed, 0))
    places, step = [], 0
    for number in order.tolist():
        first_step, step = step, step + blocks[number].rows
        if first_step < steps.stop and step > steps.start:
            places.append((number, first_step))
    return map_ahead(load, places, min(2, thread_count(threads) - 1, max(0, len(places) - 1)), ahead=3)
