"""The probability that each label must reach to be given."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np

from streamlr.errors import OptionError
from streamlr.heads.answers import Answers
from streamlr.heads.labels import Labels

USUAL_THRESHOLD = 0.5
NEVER = 2.0  # the threshold of a label that is not to be given

type GivenThresholds = float | tuple[tuple[str, str], ...] | None


class Thresholds:
    """It is false where no label has one."""

    def __init__(self, labels: Labels, values: np.ndarray | float = np.nan) -> None:
        self._labels = labels
        self.values = np.full(len(labels), values, float)  # NaN where a label has none
        self._has_any = not np.isnan(self.values).all()
        self._or_usual = np.where(np.isnan(self.values), USUAL_THRESHOLD, self.values)

    def __bool__(self) -> bool:
        return self._has_any

    @classmethod
    def from_named(cls, labels: Labels, named: Mapping[str, float]) -> Self:
        if not (named and named.keys() <= set(labels) and all(0 <= one <= NEVER for one in named.values())):
            raise ValueError("its thresholds are malformed")
        return cls(labels, np.array([named.get(label, np.nan) for label in labels], float))

    def named(self) -> dict[str, float]:
        pairs = zip(self._labels, self.values.tolist(), strict=True)
        return {label: threshold for label, threshold in pairs if not math.isnan(threshold)}

    def overridden(self, given: GivenThresholds, is_exclusive: bool) -> Thresholds:
        """By --threshold. One number replaces each stored threshold, or if there is none, is every label's."""
        labels = self._labels
        if given is None:
            return self
        if not labels:
            raise OptionError("a rating has no labels, so --threshold goes only with --filter")
        if isinstance(given, float):
            if not 0 <= given <= 1:
                raise OptionError(f"--threshold cannot be {given!r}: the range is 0 to 1")
            stays_free = np.isnan(self.values) & (self._has_any and is_exclusive)
            return Thresholds(labels, np.where(stays_free, np.nan, given))
        has_two_classes = is_exclusive and len(labels) == 2  # which share one threshold
        values = np.full(2, np.nan) if has_two_classes else self.values.copy()
        for label, number in given:
            values[labels.number_of(label)] = float(number)
        return Thresholds(labels, values)

    def each_reaching(self, answers: Answers) -> np.ndarray:
        """Marks the values that reach their label's threshold, or else the usual one."""
        return answers.values >= answers.of_labels(self._or_usual)

    def best_reaching(self, answers: Answers) -> np.ndarray:
        """Marks each row's likeliest label that reaches its threshold, or else the likeliest that has none."""
        is_best = answers.value_labels() == answers.best[:, None]
        if not self:
            return is_best
        thresholds = answers.of_labels(self.values)
        merits = np.where(
            answers.values >= thresholds, 2 + answers.values, np.where(np.isnan(thresholds), answers.values, -1)
        )
        is_top = merits == np.maximum(merits.max(axis=1, keepdims=True), 0)
        columns = np.where(answers.of_best(is_top), is_best.argmax(axis=1), is_top.argmax(axis=1))
        return is_top & (np.arange(is_top.shape[1]) == columns[:, None])
