"""The out-of-core shuffle: packed rows are dealt at random into blocks that each fit in memory.

An epoch visits the blocks in random order and shuffles inside each. The order of the rows depends
on the seed and the rows alone, not on chunks or threads.
"""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamlr._kernels.base.buffers import empty_bytes
from streamlr._kernels.training.shuffling import deal_rows, derive_seed, row_starts, shuffle
from streamlr.system.parallel import map_ahead, thread_count
from streamlr.system.spill import Spill

BLOCK_BYTES = 3_800_000  # on average, so that nearly all fit a buffer of 4 MiB
_WIDEST_GROUP = 256  # of blocks; more would make each piece of a batch too small to read quickly

type PackedRows = tuple[np.ndarray, np.ndarray]  # packed units, and the rows' numbers


@dataclass(slots=True)
class Block:
    """Rows that lie in pieces in a spill. The list of the pieces is there too, so that memory stays flat."""

    spill: Spill
    size: int
    rows: int
    list_offset: int
    piece_count: int

    @classmethod
    def of(cls, spill: Spill, pieces: np.ndarray) -> Block:
        """`pieces` has the offset, units and rows of each."""
        _, units, rows = pieces.sum(axis=0).tolist()
        return cls(spill, 4 * units, rows, spill.append(pieces), len(pieces))

    def _pieces(self) -> np.ndarray:
        return self.spill.read_into(np.empty((self.piece_count, 3), np.int64), self.list_offset)

    def _packed(self, pieces: np.ndarray) -> np.ndarray:
        sizes = 4 * pieces[:, 1]
        packed = empty_bytes(sizes.sum()).view(np.uint32)
        return self.spill.gather(packed, pieces[:, 0], sizes, np.cumsum(sizes) - sizes)

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The packed units, and where each row starts."""
        packed = self._packed(pieces := self._pieces())
        return packed, row_starts(packed, pieces[:, 1], pieces[:, 2])

    def stream(self) -> Iterator[tuple[np.ndarray, int]]:
        """The packed units of a block of any size, a little at a time, with how many rows they hold."""
        return ((self._packed(some), int(some[:, 2].sum())) for some in _cut(self._pieces(), BLOCK_BYTES // 4))


def _cut(pieces: np.ndarray, size: int) -> list[np.ndarray]:
    """Runs of pieces, of about so many bytes each."""
    pieces = pieces[pieces[:, 2] > 0]
    cuts = np.flatnonzero(np.diff(np.cumsum(4 * pieces[:, 1]) // size)) + 1
    return [some for some in np.split(pieces, cuts) if len(some)]


def blocks_of(spill: Spill, pieces: np.ndarray) -> list[Block]:
    """With the pieces in their order."""
    return [Block.of(spill, some) for some in _cut(pieces, BLOCK_BYTES)]


class Plan(NamedTuple):
    """Each stretch of row numbers is dealt to one group of `width` blocks, and the groups take turns."""

    groups: int
    width: int
    stretch: int = 1
    parts: int = 1  # of each block, which can be left out one at a time

    @classmethod
    def of(cls, rows: int, size: float, parts: int = 1) -> Plan:
        """However large the input, each block draws on stretches from all over it, in one pass."""
        blocks = max(1, math.ceil(size / BLOCK_BYTES))
        groups = math.ceil(blocks / _WIDEST_GROUP)
        return cls(groups, math.ceil(blocks / groups), max(1, 2 * rows // blocks), parts)


def in_order(stream: Iterable[PackedRows], spill: Spill) -> list[Block]:
    pieces = [(spill.append(packed), len(packed), len(numbers)) for packed, numbers in stream]
    return blocks_of(spill, np.array(pieces, np.int64).reshape(-1, 3))


class Dealer:
    """Sends each row to one of the plan's blocks, by its number. Any thread may deal."""

    def __init__(self, plan: Plan, seed: int, spill: Spill) -> None:
        self._plan, self._seed, self._spill = plan, seed, spill
        self._buckets = plan.width * plan.parts  # of a group
        self._writing = threading.Lock()

    def deal(self, packed: np.ndarray, numbers: np.ndarray, parts: np.ndarray | None = None) -> dict[int, int]:
        """For each group that got rows, the offset of a table with one piece for each part of its blocks."""
        dealt = empty_bytes(packed.nbytes).view(np.uint32)
        parts = np.zeros(len(numbers), np.uint8) if parts is None else parts
        units, rows = deal_rows(packed, numbers, parts, self._seed, self._plan, dealt)
        tables = np.column_stack([4 * (np.cumsum(units) - units), units, rows]).reshape(-1, self._buckets, 3)
        groups = np.flatnonzero(tables[:, :, 2].any(axis=1)).tolist()
        with self._writing:
            tables[:, :, 0] += self._spill.append(dealt)
            return {group: self._spill.append(tables[group]) for group in groups}

    def blocks(self, dealt: Iterable[dict[int, int]], without_part: int | None = None) -> list[Block]:
        """From the results of `deal`, in the order of the rows."""
        table_offsets: list[list[int]] = [[] for _ in range(self._plan.groups)]
        for offsets in dealt:
            for group, offset in offsets.items():
                table_offsets[group].append(offset)
        blocks = []
        for group_offsets in table_offsets:
            tables = np.empty((len(group_offsets), self._buckets, 3), np.int64)
            sizes = np.full(len(tables), 24 * self._buckets)
            self._spill.gather(tables, group_offsets, sizes, np.cumsum(sizes) - sizes)
            for pieces in tables.swapaxes(0, 1).reshape(self._plan.width, self._plan.parts, len(tables), 3):
                is_wanted = (pieces[:, :, 2] > 0) & (np.arange(len(pieces)) != without_part)[:, None]
                blocks.append(Block.of(self._spill, pieces[is_wanted]))
        return blocks


def shuffled(blocks: Sequence[Block], seed: int, spill: Spill) -> list[Block]:
    """Deal the rows of these blocks, of any size, to new ones."""

    def dealt() -> Iterator[dict[int, int]]:
        done = 0
        for block in blocks:
            for packed, rows in block.stream():
                yield dealer.deal(packed, np.arange(done, done + rows))
                done += rows

    plan = Plan.of(sum(block.rows for block in blocks), sum(block.size for block in blocks))
    dealer = Dealer(plan, seed, spill)
    return evened(dealer.blocks(dealt()), seed, spill)


def evened(blocks: list[Block], seed: int, spill: Spill) -> list[Block]:
    """Without the empty blocks, and with each that came out too large dealt again."""
    even = []
    for number, block in enumerate(blocks):
        if block.size > 1.5 * BLOCK_BYTES and block.rows > 1:
            even += shuffled([block], derive_seed(seed, number), spill)
        elif block.rows:
            even.append(block)
    return even


def in_random_order(blocks: list[Block], seed: int) -> list[Block]:
    order = np.arange(len(blocks))
    shuffle(order, seed)
    return [blocks[number] for number in order]


def visit(blocks: list[Block], seed: int | None, threads: int | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each block's packed rows and their starts, which a seed shuffles."""

    def load(number: int) -> tuple[np.ndarray, np.ndarray]:
        packed, starts = blocks[number].read()
        if seed is not None:
            shuffle(starts, derive_seed(seed, number))
        return packed, starts

    loaders = min(2, thread_count(threads) - 1) if len(blocks) > 1 else 0
    return map_ahead(load, range(len(blocks)), loaders, ahead=loaders + 1)
