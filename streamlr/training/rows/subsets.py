"""Naming some of a corpus's rows without listing them.

Each group of near copies has a position from 0 to 1, and held-out rows are a stretch of positions. So a group always
falls on one side of a split.
"""

from copy import replace
from typing import NamedTuple, Self

import numpy as np

from streamlr._kernels.training.shuffling import uniform
from streamlr.values import Value


class Order(NamedTuple):
    """A group's position follows from its hash and the seed, unless it is among the sorted `hashes`."""

    seed: int
    hashes: np.ndarray = np.empty(0, np.uint64)
    positions: np.ndarray = np.empty(0)
    is_needed: np.ndarray = np.empty(0, bool)  # a model that was never trained on this group would miss it

    def look_up(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each group's position, and whether it is needed."""
        positions = uniform(hashes, self.seed)
        if not len(self.hashes):
            return positions, np.zeros(len(hashes), bool)
        found = np.searchsorted(self.hashes[:-1], hashes)
        is_listed = self.hashes[found] == hashes
        return np.where(is_listed, self.positions[found], positions), is_listed & self.is_needed[found]


class _Cut(NamedTuple):
    """A stretch of the positions that earlier cuts have left, as if those ran from 0 to 1."""

    start: float
    stop: float
    spares_needed: bool
    keeps_inside: bool


class Draw(NamedTuple):
    """A random share of the rows. One that is heavier than the mean is so many times as likely to be drawn."""

    share: float
    mean_weight: float
    seed: int

    def chances(self, weights: np.ndarray) -> np.ndarray:
        return np.minimum(1, self.share * np.maximum(1, weights.astype(float) / self.mean_weight))


class Subset(Value):
    total: int  # the corpus's rows
    order: Order = Order(0)
    cuts: tuple[_Cut, ...] = ()
    share: float = 1.0
    draw: Draw | None = None

    @property
    def expected_rows(self) -> float:
        return self.total * self.share * min(1, self.draw.share if self.draw else 1)

    def hold_out(self, share: float, turn: int = 0, for_good: bool = False) -> tuple[Subset, Subset]:
        """The rest, and this share of the subset. Each turn holds out other rows.

        Rows that are held out `for_good` are never trained on, so the needed groups stay with the rest.
        """
        rest, held = (_Cut(turn * share, (turn + 1) * share, for_good, inside) for inside in (False, True))
        return (
            replace(self, cuts=(*self.cuts, rest), share=self.share * (1 - share)),
            replace(self, cuts=(*self.cuts, held), share=self.share * share),
        )

    def may_include(self, rows: range) -> bool:
        return True

    def among(self, rows: range, hashes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Which of these rows belong, counted from the first."""
        chosen = np.arange(len(rows))
        if self.draw:
            numbers = np.arange(rows.start, rows.stop, dtype=np.uint64)
            chosen = np.flatnonzero(uniform(numbers, self.draw.seed) < self.draw.chances(weights))
        return chosen[self.has_groups(hashes[chosen])] if self.cuts else chosen

    def has_groups(self, hashes: np.ndarray) -> np.ndarray:
        positions, is_needed = self.order.look_up(hashes)
        passes = np.ones(len(hashes), bool)
        for start, stop, spares_needed, keeps_inside in self.cuts:
            is_inside = (start <= positions) & (positions < stop)
            if spares_needed:
                is_inside &= ~is_needed
            passes &= is_inside == keeps_inside
            if keeps_inside:
                positions = (positions - start) / (stop - start)
            else:
                positions = np.where(positions < stop, positions, positions - (stop - start)) / (1 - (stop - start))
        return passes


class Listed(Value):
    """Rows by their sorted numbers."""

    numbers: np.ndarray

    @classmethod
    def spread(cls, total: int, most: int) -> Self:
        """At most so many of all the rows, one from each stretch of them."""
        count = min(most, total)
        edges = np.arange(count + 1) * total // max(1, count)
        return cls(edges[:-1] + (uniform(np.arange(count, dtype=np.uint64), 0) * np.diff(edges)).astype(np.int64))

    @property
    def expected_rows(self) -> float:
        return len(self.numbers)

    def _within(self, rows: range) -> np.ndarray:
        return self.numbers[slice(*np.searchsorted(self.numbers, [rows.start, rows.stop]))]

    def may_include(self, rows: range) -> bool:
        return len(self._within(rows)) > 0

    def among(self, rows: range, hashes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._within(rows) - rows.start
