"""The out-of-core shuffle: packed rows are dealt at random into blocks that each fit in memory.

An epoch visits the blocks in random order and shuffles inside each. The order of the rows depends
on the seed and the rows alone, not on chunks or threads.
"""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from streamlr._kernels.shuffling import deal_rows, derive_seed, row_starts, shuffle
from streamlr.system.parallel import map_ahead, thread_count
from streamlr.system.spill import Spill

BLOCK_BYTES = 4 << 20
_RUN_BYTES = 8 << 20  # of rows held while dealing
_WIDEST_GROUP = 256  # of blocks; more would make each piece of a run too small to read quickly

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


class Plan(NamedTuple):
    """Each stretch of rows is dealt to one group of `width` blocks, and the groups take turns."""

    groups: int
    width: int
    stretch: int = 1

    @classmethod
    def of(cls, rows: int, size: float) -> "Plan":
        """However large the input, each block draws on stretches from all over it, in one pass."""
        blocks = max(1, math.ceil(size / BLOCK_BYTES))
        groups = math.ceil(blocks / _WIDEST_GROUP)
        return cls(groups, math.ceil(blocks / groups), max(1, 2 * rows // blocks))


def _runs(stream: Iterable[Rows], run_bytes: int) -> Iterator[Rows]:
    """Each run overwrites the last. Holding on to the workers' own arrays instead would fragment their heaps."""
    run, size, rows = np.empty(run_bytes // 4, np.uint32), 0, 0
    for words, count in stream:
        if size and size + len(words) > len(run):
            yield run[:size], rows
            size = rows = 0
        if len(words) > len(run):
            yield words, count
        else:
            run[size : size + len(words)] = words
            size, rows = size + len(words), rows + count
    if size:
        yield run[:size], rows


def in_order(stream: Iterable[Rows], spill: Spill) -> list[Block]:
    return [Block(spill, np.array([[spill.append(run), len(run), rows]])) for run, rows in _runs(stream, BLOCK_BYTES)]


def deal(stream: Iterable[Rows], plan: Plan, seed: int, spill: Spill) -> list[Block]:
    """Send each row to one of the plan's blocks."""
    pieces, dealt, grouped = [array("q") for _ in range(plan.groups * plan.width)], 0, np.empty(0, np.uint32)
    for run, rows in _runs(stream, _RUN_BYTES):
        if len(run) > len(grouped):
            grouped = np.empty(max(len(run), _RUN_BYTES // 4), np.uint32)
        words, counts = deal_rows(run, dealt, seed, tuple(plan), grouped)
        used, offset = np.flatnonzero(counts), spill.append(grouped[: len(run)])
        table = np.column_stack([offset + 4 * (np.cumsum(words) - words), words, counts])[used]
        for number, piece in zip(used.tolist(), table.tolist(), strict=True):
            pieces[number].extend(piece)
        dealt += rows
    return [Block(spill, np.asarray(own).reshape(-1, 3)) for own in pieces]


def shuffled(stream: Iterable[Rows], rows: int, size: float, seed: int, new_spill: Callable[[], Spill]) -> list[Block]:
    """Deal about so many rows and bytes, then deal again any block that came out too large."""
    blocks, level = deal(stream, Plan.of(rows, size), seed, new_spill()), 0
    while large := {n for n, block in enumerate(blocks) if block.size > 1.5 * BLOCK_BYTES and block.rows > 1}:
        spill, level, smaller = new_spill(), level + 1, []
        for number, block in enumerate(blocks):
            if number in large:
                plan = Plan.of(block.rows, block.size)
                smaller += deal(block.stream(), plan, derive_seed(seed, level, number), spill)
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
