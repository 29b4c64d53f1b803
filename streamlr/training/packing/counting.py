"""Counting the features of packed rows."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamlr._kernels.base.buffers import lookup_memory
from streamlr._kernels.training.rows import count_features, row_weights
from streamlr.training.rows.census import Census

NO_EXAMPLE = np.iinfo(np.int64).max


@dataclass
class Counts:
    """They are whole numbers, so the order in which they are added changes nothing."""

    by_class: np.ndarray  # for each feature, in 1 / Census.resolution of a step
    examples: np.ndarray  # the number of the first row with each feature
    words: np.ndarray  # the sums of what Packer.pack also returns
    last_row: int = -1

    def add(self, other: Counts) -> None:
        self.by_class += other.by_class
        np.minimum(self.examples, other.examples, out=self.examples)
        self.words += other.words


class Counter:
    """Any number of threads may add rows, to up to `most_tables` tables of counts at one time."""

    def __init__(self, features: int, classes: int, census: Census, most_tables: int) -> None:
        """With one class, the rows' labels do not matter."""
        self._shape, self._census = (features, classes), census
        self._spare: list[Counts] = []
        self._turns = threading.Semaphore(most_tables)

    def __reduce__(self) -> tuple[Any, ...]:
        return Counter, (*self._shape, self._census, 1)

    def empty_copy(self) -> Counter:
        return copy.copy(self)

    def _new(self) -> Counts:
        features, classes = self._shape
        by_class = lookup_memory(features * classes).view(np.uint32).reshape(features, classes)
        return Counts(by_class, np.full(features, NO_EXAMPLE), np.zeros(4, np.int64))

    @contextmanager
    def _table(self) -> Iterator[Counts]:
        with self._turns:
            try:
                counts = self._spare.pop()
            except IndexError:
                counts = self._new()
            yield counts
            self._spare.append(counts)

    def add(self, packed: np.ndarray, numbers: np.ndarray, weights: np.ndarray, words: tuple[int, ...]) -> None:
        amounts = self._census.amounts(weights)
        with self._table() as counts:
            counts.words += words
            if counts.by_class.size:
                is_late = numbers[0] < counts.last_row
                count_features(packed, numbers, amounts, self._shape[1] > 1, counts.by_class, counts.examples, is_late)
            counts.last_row = max(counts.last_row, numbers[-1])

    def add_block(self, packed: np.ndarray, starts: np.ndarray) -> None:
        """Rows that were packed earlier, whose numbers and words are no longer known."""
        weights = row_weights(packed, starts) * self._census.row_weight
        self.add(packed, np.zeros(len(starts), np.int64), weights, (0, 0, 0, 0))

    def absorb(self, other: Counts) -> None:
        with self._table() as counts:
            counts.add(other)

    def total(self) -> Counts:
        """The counter is empty afterwards."""
        counts = self._spare.pop() if self._spare else self._new()
        while self._spare:
            counts.add(self._spare.pop())
        return counts
