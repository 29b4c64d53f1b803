"""Which records are passed on: those that reach a threshold, the best share, or the least certain."""

import numpy as np

from streamlr.commands import OutputOptions
from streamlr.errors import OptionError, quoted
from streamlr.heads.base import Answers, Head
from streamlr.heads.multi_label import LABEL_THRESHOLD

_DIRECTIONS = dict.fromkeys(("higher", "above", "prediction", "rating", "score"), 1) | {"lower": -1, "below": -1}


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
