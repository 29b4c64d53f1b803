"""Choosing thresholds on held-out rows."""

import numpy as np

from streamlr.errors import GateError, first_few, note, quoted
from streamlr.heads.answers import Answers
from streamlr.heads.base import NEVER, Head
from streamlr.options import Recipe
from streamlr.significance import Z_95, wilson_floor
from streamlr.training.holding_out import Scored

_Z_80, _RESERVE = 0.84, 0.15
_RULE_OF_THREE = 3  # with no error in n rows, the error rate is below 3 / n with 95% confidence
_DOUBTFUL_ROWS = 10  # a label with so few true rows has half of a threshold of its own


def _ranked(chances: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each different probability from the highest, with the rows that reach it and the true ones among them."""
    order = np.argsort(-chances, kind="stable")
    chances, hits = chances[order], np.cumsum(truth[order])
    ends = np.flatnonzero(np.diff(chances, append=-1))
    return chances[ends], ends + 1, hits[ends]


def _for_precision(wanted: float, rows: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Marks the thresholds that should reach this precision on new rows.

    The confidence bound covers chance. But new rows are never quite like held-out ones, so a part of the hits that
    the wanted precision would give is kept in reserve, unless even half as many errors are beyond doubt.
    """
    has_rows = rows * (1 - wanted) >= _RULE_OF_THREE
    reserved = hits <= (1 - _RESERVE) * hits[hits >= wanted * rows].max(initial=0)
    is_ample = wilson_floor(hits, rows, Z_95) >= (1 + wanted) / 2
    return has_rows & (wilson_floor(hits, rows, _Z_80) >= wanted) & (reserved | is_ample)


def _promised(recipe: Recipe, chances: np.ndarray, truth: np.ndarray, true_rows: int) -> float | None:
    """The most lenient threshold that holds for the precision, or the strictest that holds for the recall."""
    thresholds, rows, hits = _ranked(chances, truth)
    if recipe.precision is not None:
        reaching = np.flatnonzero(_for_precision(recipe.precision, rows, hits))[-1:]
    else:
        wanted = recipe.recall or 0
        has_reserve = true_rows - hits <= (1 - _RESERVE) * (1 - wanted) * true_rows
        reaching = np.flatnonzero(has_reserve & (wilson_floor(hits, max(1, true_rows), Z_95) >= wanted))[:1]
    return float(thresholds[reaching[0]]) if len(reaching) else None


def _best_f1(chances: np.ndarray, truth: np.ndarray, true_rows: int) -> float:
    _, rows, hits = _ranked(chances, truth)
    return float(np.max(2 * hits / (rows + true_rows), initial=0))


def _for_f1(answers: Answers, truth: np.ndarray, true_rows: np.ndarray) -> np.ndarray:
    """With calibrated probabilities, the best threshold for F1 is half of the best F1.

    Each label goes halfway from the one for all labels to its own, so that both macro and micro F1 gain.
    """
    likely, total = answers.values > 0.02, int(true_rows.sum())
    trust = total / (total + _DOUBTFUL_ROWS)
    shared = (trust * _best_f1(answers.values[likely], truth[likely], total) + 1 - trust) / 2
    if answers.shortlists is not None:
        return np.full(len(true_rows), shared)
    own = [_best_f1(*label) / 2 for label in zip(answers.values.T, truth.T, true_rows.tolist(), strict=True)]
    return shared + (np.array(own) - shared) * true_rows / (true_rows + _DOUBTFUL_ROWS) / 2


def _out_of_reach(recipe: Recipe, what: str, true_rows: int) -> GateError:
    name, wanted = ("precision", recipe.precision) if recipe.recall is None else ("recall", recipe.recall)
    return GateError(
        f"no threshold is sure to reach --{name} {wanted:g} for {what}: the {true_rows:,} held-out rows that have it "
        f"are too few, or the model is too weak; label more rows, or ask for less"
    )


def _for_a_promise(
    recipe: Recipe, head: Head, answers: Answers, truth: np.ndarray, true_rows: np.ndarray, positive: int | None
) -> np.ndarray:
    def of_label(label: int) -> float | None:
        is_true = truth[:, label] if answers.shortlists is None else (truth & (answers.shortlists == label)).any(axis=1)
        return _promised(recipe, head.probability_of(answers, label), is_true, true_rows[label])

    if positive is not None:
        if (threshold := of_label(positive)) is None:
            raise _out_of_reach(recipe, quoted(head.labels[positive]), true_rows[positive])
        thresholds = np.full(len(head.labels), np.nan) if head.is_exclusive else _for_f1(answers, truth, true_rows)
        thresholds[positive] = threshold
        return thresholds
    if answers.shortlists is not None:  # most labels of a tree have too few rows for a threshold of their own
        width = 1 if head.is_exclusive else None
        shared = _promised(recipe, answers.values[:, :width].ravel(), truth[:, :width].ravel(), true_rows.sum())
        found = [shared] * len(head.labels)
    else:
        found = list(map(of_label, range(len(head.labels))))
    missed = [label for label, threshold in zip(head.labels, found, strict=True) if threshold is None]
    if len(missed) == len(found) or (missed and recipe.recall is not None):
        raise _out_of_reach(recipe, quoted(missed[0]), true_rows[head.labels.index(missed[0])])
    if missed:
        listed = first_few([quoted(label) for label in missed], 10)
        note(f"{len(missed):,} labels have too few rows to be sure of that precision, and are never given: {listed}")
    return np.array([NEVER if threshold is None else threshold for threshold in found])


def with_thresholds(head: Head, recipe: Recipe, rows: Scored | None, positive: int | None, old: Head | None) -> Head:
    """Unless the recipe asks for new ones, the labels of an earlier model keep theirs."""
    if recipe.wants_thresholds and rows is None:
        raise GateError("the rows are too few to hold any out, so no threshold is sure to hold")
    thresholds = np.full(len(head.labels), np.nan)
    if rows is not None and (recipe.wants_thresholds or (recipe.calibrate and not head.is_exclusive)):
        answers = head.answers(rows.scores)
        true_rows = np.bincount(rows.labels, minlength=len(head.labels))[: len(head.labels)]
        if recipe.wants_thresholds:
            return head.with_thresholds(_for_a_promise(recipe, head, answers, rows.truth, true_rows, positive))
        thresholds = _for_f1(answers, rows.truth, true_rows).round(3)
    earlier = old.named_thresholds() if old else {}
    thresholds = np.array([earlier.get(*pair) for pair in zip(head.labels, thresholds, strict=True)], float)
    return head if np.isnan(thresholds).all() else head.with_thresholds(thresholds)
