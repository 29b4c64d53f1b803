"""Naming some of a corpus's rows without listing them."""

from dataclasses import dataclass, replace

import numpy as np

from streamlr._kernels.training.shuffling import ranks


@dataclass(frozen=True)
class Subset:
    """`count` neighbours, from `start` on, in a random circular order of `total` rows."""

    total: int
    seed: int
    start: int
    count: int

    @classmethod
    def everything(cls, total: int, seed: int) -> "Subset":
        return cls(total, seed, 0, total)

    def first(self, count: int) -> "Subset":
        return replace(self, count=min(count, self.count))

    def hold_out(self, count: int) -> tuple["Subset", "Subset"]:
        """The rest, and `count` rows."""
        return replace(self, start=self.start + count, count=self.count - count), self.first(count)

    def fold(self, number: int, folds: int) -> tuple["Subset", "Subset"]:
        """All the other folds, and this one."""
        start, stop = self.total * number // folds, self.total * (number + 1) // folds
        return replace(self, start=start).hold_out(stop - start)

    def among(self, first: int, count: int) -> np.ndarray:
        """Which of the `count` rows from row `first` belong, counted from `first`."""
        if self.count == self.total:
            return np.arange(count)
        return np.flatnonzero((ranks(first, count, self.total, self.seed) - self.start) % self.total < self.count)


@dataclass(frozen=True)
class Listed:
    """Rows by their sorted numbers."""

    numbers: np.ndarray

    @property
    def count(self) -> int:
        return len(self.numbers)

    def among(self, first: int, count: int) -> np.ndarray:
        return self.numbers[slice(*np.searchsorted(self.numbers, [first, first + count]))] - first
