"""A slope and an offset for each output, which make the probabilities of held-out rows come true.

They minimize the log loss plus a Gaussian prior, so that few rows move them little. A slope is fitted by its
logarithm. All outputs share one change, and each has a smaller one of its own.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamlr._kernels.model.calibration import Calibration

# Of the log slope and of the offset.
_SHARED_DEVIATIONS = np.array([[1.0], [1.0]])
_SHORTLIST_DEVIATIONS = np.array([[1.0], [5.0]])
_SOFTMAX_DEVIATIONS, _SIGMOID_DEVIATIONS = np.array([[0.02], [0.3]]), np.array([[0.25], [0.5]])
_SHAPE_DEVIATION, _LARGEST_TERM = 0.3, 0.9
_INFORMATION_PER_ROW = np.array([[0.2], [0.1]])  # about what a row tells of each
_MOST_TRIES, _LONGEST_STEP = 60, 2
_LEAST_GAIN = 0.05  # nats over all rows
_SCORES_AT_ONCE, _SCORES_FOR_SHAPE = 1 << 15, 1 << 17

type Probabilities = Callable[[Calibration, np.ndarray], np.ndarray]  # of rows with these scores


class Evidence(NamedTuple):
    """Held-out rows. All but the weights have a column for each output."""

    scores: np.ndarray
    wanted: np.ndarray  # probabilities
    weights: np.ndarray

    def slices(self) -> Iterator[Evidence]:
        step = 1 + _SCORES_AT_ONCE // self.scores.shape[1]
        for start in range(0, len(self.weights), step):
            yield Evidence(*(part[start : start + step] for part in self))

    def thinned(self, most_scores: int) -> Evidence:
        """Fewer rows, which stand for as much."""
        step = math.ceil(self.scores.size / most_scores)
        return Evidence(self.scores[::step].copy(), self.wanted[::step], self.weights[::step] * step)


class Solution(NamedTuple):
    calibration: Calibration
    value: float  # of the objective


class Objective(ABC):
    """A function of changes to a calibration: a row of log factors for the slopes, and one of shifts for the offsets.

    The changes have one column for all outputs, or one for each.
    """

    def __init__(self, start: Calibration, rows: Evidence, precisions: np.ndarray) -> None:
        self._start, self._rows, self._precisions = start, rows, precisions

    def _changed(self, changes: np.ndarray) -> Calibration:
        return self._start.changed(np.exp(changes[0]), changes[1])

    @abstractmethod
    def _loss(self, calibration: Calibration, rows: Evidence) -> tuple[float, np.ndarray]:
        """With five rows of sums: the gradient's two, and the curvatures by slope, by both and by offset."""

    def at(self, changes: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, its gradient, and Gauss and Newton's step."""
        calibration = self._changed(changes)
        value, sums = float((self._precisions * changes**2).sum() / 2), np.zeros((5, changes.shape[1]))
        for rows in self._rows.slices():
            loss, terms = self._loss(calibration, rows)
            value += loss
            sums += terms
        gradient = sums[:2] + self._precisions * changes
        by_slope, both, by_offset = sums[2] + self._precisions[0], sums[3], sums[4] + self._precisions[1]
        step = np.array([both * gradient[1] - by_offset * gradient[0], both * gradient[0] - by_slope * gradient[1]])
        step /= by_slope * by_offset - both**2
        return value, gradient, step / np.maximum(1, np.abs(step).max(axis=0) / _LONGEST_STEP)

    def solved(self) -> Solution:
        changes = np.zeros_like(self._precisions)
        value, _, step = self.at(changes)
        for _ in range(_MOST_TRIES):
            new_value, _, new_step = self.at(changes + step)
            gain = value - new_value
            if gain > 0:
                changes, value, step = changes + step, new_value, new_step
            else:
                step = step / 2
            if abs(gain) < _LEAST_GAIN:
                break
        shape = np.array(list(self._start.shape.values()))
        return Solution(self._changed(changes), value + np.square(shape / _SHAPE_DEVIATION).sum() / 2)


def _log_likelihood(amounts: np.ndarray, probabilities: np.ndarray, floor: float) -> float:
    counts = amounts > 0  # with hard labels few do
    return float((amounts[counts] * np.log(probabilities[counts] + floor)).sum())


class FullObjective(Objective):
    """For a softmax over all outputs, or a sigmoid of each."""

    def __init__(
        self, start: Calibration, rows: Evidence, precisions: np.ndarray, probabilities: Probabilities, is_softmax: bool
    ) -> None:
        super().__init__(start, rows, precisions)
        self._probabilities, self._is_softmax = probabilities, is_softmax

    def _loss(self, calibration: Calibration, rows: Evidence) -> tuple[float, np.ndarray]:
        weights, is_shared = rows.weights[:, None], self._precisions.shape[1] == 1
        given = self._probabilities(calibration, rows.scores)
        loss = -_log_likelihood(weights * rows.wanted, given, 1e-300)
        if not self._is_softmax:
            loss -= _log_likelihood(weights * (1 - rows.wanted), 1 - given, 1e-16)
        logits = rows.scores * calibration.row_factors(rows.scores)[:, None] * calibration.slopes
        errors, curvatures = weights * (given - rows.wanted), weights * given * (1 - given)
        if bend := calibration.bend:
            steepness = 1 - bend / 2 * (1 + np.tanh((logits + calibration.offsets) / 2))
            errors, curvatures = errors * steepness, curvatures * steepness**2
        if is_shared and self._is_softmax:  # which is blind to what all its logits have in common
            logits -= (given * logits).sum(axis=1, keepdims=True)
            curvatures = weights * given
        by_both = curvatures * logits
        by_slope, slope_gradient = np.einsum("ij,ij->j", by_both, logits), np.einsum("ij,ij->j", errors, logits)
        sums = np.array([slope_gradient, errors.sum(axis=0), by_slope, by_both.sum(axis=0), curvatures.sum(axis=0)])
        return loss, sums.sum(axis=1, keepdims=True) if is_shared else sums


class ShortlistObjective(Objective):
    """For a softmax over some labels, and one more choice of logit 0 that all `labels` share."""

    def __init__(self, start: Calibration, rows: Evidence, labels: int, earlier_rows: int) -> None:
        super().__init__(start, rows, _SHORTLIST_DEVIATIONS**-2 + _INFORMATION_PER_ROW * earlier_rows)
        self._labels = labels

    def _loss(self, calibration: Calibration, rows: Evidence) -> tuple[float, np.ndarray]:
        logits = rows.scores * calibration.slopes
        odds = np.exp(np.minimum(logits + calibration.offsets, 500))
        totals = 1 + odds.sum(axis=1)
        gains = 1 + self._labels * odds  # over a label that is not listed
        given = odds / totals[:, None]
        errors = given - rows.wanted * (1 - 1 / gains)
        mean_logit, listed = (given * logits).sum(axis=1), given.sum(axis=1)
        spread = (given * logits**2).sum(axis=1) - mean_logit**2
        terms = (
            (errors * logits).sum(axis=1),
            errors.sum(axis=1),
            spread,
            mean_logit * (1 - listed),
            listed * (1 - listed),
        )
        sums = (np.array(terms) * rows.weights).sum(axis=1, keepdims=True)
        losses = np.log(self._labels * totals) - (rows.wanted * np.log(gains)).sum(axis=1)
        return float((rows.weights * losses).sum()), sums


def _with_best_shape(
    start: Calibration, solved: Callable[[Calibration], Solution], steps: dict[str, float]
) -> Solution:
    """Each term of the shape is raised by steps for as long as that helps."""
    best, steps = solved(start), dict(steps)
    while steps:
        for name, step in list(steps.items()):
            term = best.calibration.shape[name] + step
            if term < _LARGEST_TERM and (raised := solved(best.calibration.changed(**{name: term}))).value < best.value:
                best = raised
            else:
                del steps[name]
    return best


def fit_calibration(
    start: Calibration,
    rows: Evidence,
    probabilities: Probabilities,
    is_softmax: bool,
    earlier_rows: int,
    shape_steps: dict[str, float],
) -> Calibration:
    """`start` rests on `earlier_rows` rows, and then keeps its shape."""
    outputs, earlier = rows.scores.shape[1], _INFORMATION_PER_ROW * earlier_rows

    some = rows.thinned(_SCORES_FOR_SHAPE)

    def shared(calibration: Calibration, rows: Evidence = some) -> Solution:
        return FullObjective(calibration, rows, _SHARED_DEVIATIONS**-2 + earlier, probabilities, is_softmax).solved()

    best = _with_best_shape(start, shared, {} if earlier_rows else shape_steps).calibration
    if len(some.weights) < len(rows.weights):
        best = shared(best, rows).calibration
    if outputs == 1:
        return best
    own = (_SOFTMAX_DEVIATIONS if is_softmax else _SIGMOID_DEVIATIONS) ** -2 + earlier / outputs
    return FullObjective(best, rows, np.repeat(own, outputs, axis=1), probabilities, is_softmax).solved().calibration
