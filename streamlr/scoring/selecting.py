"""Which records are passed on: those that reach a threshold, the best share, or the least certain."""

from collections.abc import Iterator

import numpy as np

from streamlr.commands import OutputOptions
from streamlr.errors import DataError, OptionError, quoted
from streamlr.heads.base import Answers, Head
from streamlr.heads.multi_label import LABEL_THRESHOLD
from streamlr.system.spill import Spill

_DIRECTIONS = dict.fromkeys(("higher", "above", "prediction", "rating", "score"), 1) | {"lower": -1, "below": -1}
_DIGIT_BITS, _KEYS_AT_ONCE = 16, 1 << 18


class Criterion:
    """`head` has the thresholds that are to be used."""

    def __init__(self, head: Head, options: OutputOptions) -> None:
        self._head, self._options, self._label, self._sign = head, options, 0, 1
        if options.filter is not None and head.labels:
            self._label = head.number_of(options.filter)
        elif options.filter is not None:
            if options.filter not in _DIRECTIONS:
                raise OptionError(
                    f"a rating has no label {quoted(options.filter)}; give --filter higher or --filter lower"
                )
            if not (isinstance(options.threshold, float) or options.top_share is not None):
                raise OptionError("with a rating, --filter needs --threshold NUMBER or --top-share")
            self._sign = _DIRECTIONS[options.filter]

    @property
    def needs_all_rows(self) -> bool:
        return self._options.top_share is not None or self._options.least_sure is not None

    def _values(self, answers: Answers) -> np.ndarray:
        return self._head.probability_of(answers, self._label)

    def passes(self, answers: Answers) -> np.ndarray:
        head, given = self._head, self._options.threshold
        if isinstance(given, float):
            return self._sign * self._values(answers) >= self._sign * given
        if head.thresholds is None:
            return self._values(answers) >= LABEL_THRESHOLD
        if np.isnan(threshold := head.thresholds[self._label]):
            return (head.chosen(answers) & (answers.value_labels() == self._label)).any(axis=1)
        return self._values(answers) >= threshold

    def merits(self, answers: Answers) -> np.ndarray:
        """The rows with the highest are passed on."""
        if self._options.least_sure is None:
            return self._sign * self._values(answers)
        if self._options.filter is not None:
            return -np.abs(self._values(answers) - LABEL_THRESHOLD)
        return (
            -answers.confidence() if self._head.is_exclusive else -np.abs(answers.values - LABEL_THRESHOLD).min(axis=1)
        )

    def wanted(self, rows: int) -> int:
        share = self._options.top_share
        return min(rows, self._options.least_sure or 0) if share is None else int(share * rows + 0.5)


class Best:
    """Marks exactly so many rows with the highest merits, the earlier of equal ones, in fixed memory."""

    def __init__(self, temp_dir: str | None) -> None:
        self._spill, self.candidates, self._marked = Spill(temp_dir), 0, 0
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
            self._least, wanted = self._least | digit << shift, wanted - int(at_least[digit] - counts[digit])
        self._ties = wanted

    def next_marks(self, rows: int) -> np.ndarray:
        if 8 * (self._marked + rows) > self._spill.size:
            raise DataError("the input changed between its two readings")
        keys = self._spill.read_into(np.empty(rows, np.uint64), 8 * self._marked)
        marks, ties = keys > self._least, np.flatnonzero(keys == self._least)[: self._ties]
        marks[ties], self._ties, self._marked = True, self._ties - len(ties), self._marked + rows
        return marks

    def expect_all_marked(self) -> None:
        if 8 * self._marked != self._spill.size:
            raise DataError("the input changed between its two readings")
