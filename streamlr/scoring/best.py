"""Choosing the best of any number of rows."""

from collections.abc import Iterator

import numpy as np

from streamlr.errors import DataError
from streamlr.system.spill import Spill

_DIGIT_BITS, _KEYS_AT_ONCE = 16, 1 << 18


class Best:
    """Marks exactly so many rows with the highest merits, the earlier of equal ones, in fixed memory."""

    def __init__(self, temp_dir: str | None) -> None:
        self._spill = Spill(temp_dir)
        self.candidates = 0
        self._marked = 0
        self._least, self._ties = 0, 0

    def add(self, merits: np.ndarray, is_candidate: np.ndarray) -> None:
        bits = (merits + 0.0).view(np.uint64)  # which makes -0 into 0
        keys = np.where(merits < 0, ~bits, bits | np.uint64(1 << 63))  # they sort as the numbers do
        self._spill.append(np.where(is_candidate, keys, np.uint64(0)))
        self.candidates += int(np.count_nonzero(is_candidate))

    def _keys(self) -> Iterator[np.ndarray]:
        for start in range(0, self._spill.size, 8 * _KEYS_AT_ONCE):
            yield self._spill.read_into(np.empty(min(_KEYS_AT_ONCE, (self._spill.size - start) // 8), np.uint64), start)

    def settle(self, wanted: int) -> None:
        """Find the lowest key that passes, one digit at a time."""
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
            counts = np.zeros(1 << _DIGIT_BITS, np.int64)
            for keys in self._keys():
                digits = (keys >> shift) ^ (self._least >> shift)
                counts += np.bincount(digits[digits < len(counts)].astype(np.intp), minlength=len(counts))
            at_least = np.cumsum(counts[::-1])[::-1]
            digit = int(np.count_nonzero(at_least >= wanted)) - 1
            self._least = self._least | digit << shift
            wanted -= int(at_least[digit] - counts[digit])
        self._ties = wanted

    def next_marks(self, rows: int) -> np.ndarray:
        if 8 * (self._marked + rows) > self._spill.size:
            raise DataError("the input changed between its two readings")
        keys = self._spill.read_into(np.empty(rows, np.uint64), 8 * self._marked)
        marks = keys > self._least
        ties = np.flatnonzero(keys == self._least)[: self._ties]
        marks[ties], self._ties, self._marked = True, self._ties - len(ties), self._marked + rows
        return marks

    def expect_all_marked(self) -> None:
        if 8 * self._marked != self._spill.size:
            raise DataError("the input changed between its two readings")
