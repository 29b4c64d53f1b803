"""Choosing thresholds on held-out rows."""

from collections.abc import Callable

import numpy as np

from streamlr.errors import GateError, first_few, note, quoted
from streamlr.heads.answers import Answers, Shortlists
from streamlr.heads.base import Head
from streamlr.heads.thresholds import NEVER, Thresholds
from streamlr.model.data import ModelData
from streamlr.significance import Z_95, wilson_floor
from streamlr.training.continuing.start import Start
from streamlr.training.finishing.held_out import Scored
from streamlr.training.recipe import Recipe

_Z_80, _RESERVE = 0.84, 0.15
_RULE_OF_THREE = 3  # with no error in n rows, the error rate is below 3 / n with 95% confidence
_RISE_PER_SHARE = 3.5  # of new labels: how far a threshold rises towards the promised precision
_UNLIKELY = 0.02  # no best threshold for F1 is lower
_FEWEST_ERRORS = 10  # that a promise must allow among a label's rows, for a tree to give it a threshold of its own
_DOUBTFUL_ROWS = 10  # a label with so few true rows has half of a threshold of its own


def ranked(chances: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each different probability from the highest, with the weight of the rows that reach it, and of the true ones."""
    order = np.argsort(-chances, kind="stable")
    ends = np.flatnonzero(np.diff(chances[order], append=-1))
    return chances[order[ends]], np.cumsum(weights[order])[ends], np.cumsum((weights * truth)[order])[ends]


def _for_precision(wanted: float, rows: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Marks the thresholds that should reach this precision on new rows.

    The confidence bound covers chance. But new rows are never quite like held-out ones, so a part of the hits that
    the wanted precision would give is kept in reserve, unless even half as many errors are beyond doubt.
    """
    has_rows = rows * (1 - wanted) >= _RULE_OF_THREE
    reserved = hits <= (1 - _RESERVE) * hits[hits >= wanted * rows].max(initial=0)
    is_ample = wilson_floor(hits, rows, Z_95) >= (1 + wanted) / 2
    return has_rows & (wilson_floor(hits, rows, _Z_80) >= wanted) & (reserved | is_ample)


def _unit_of_evidence(weights: np.ndarray) -> float:
    """Unequal weights are less evidence than as many equal ones (Kish)."""
    return max(1, float(np.square(weights).sum() / weights.sum()))


def _for_routing(wanted: float, head: Head, answers: Answers, held: Scored) -> float:
    """One threshold for all classes, so that this share of the rows that get a label get the right one."""
    may_be_given = answers.best != head.reject_number
    weights = held.weights * may_be_given / _unit_of_evidence(held.weights)
    thresholds, rows, hits = ranked(
        answers.confidence()[may_be_given], answers.of_best(held.truth)[may_be_given], weights[may_be_given]
    )
    is_sure = (rows * (1 - wanted) >= _RULE_OF_THREE) & (wilson_floor(hits, rows, Z_95) >= wanted)
    if not is_sure.any():
        raise GateError(
            f"no threshold is sure to reach --precision {wanted:g}: the {held.weights.sum():,.0f} held-out rows are "
            "too few, or the model is too weak; label more rows, or ask for less"
        )
    return float(thresholds[is_sure][-1])


def _promised(
    recipe: Recipe, chances: np.ndarray, truth: np.ndarray, weights: np.ndarray, true_rows: float
) -> float | None:
    """The most lenient threshold that holds for the precision, or the strictest that holds for the recall."""
    unit = _unit_of_evidence(weights)
    thresholds, rows, hits = ranked(chances, truth, weights / unit)
    true_rows /= unit
    if recipe.precision is not None:
        reaching = np.flatnonzero(_for_precision(recipe.precision, rows, hits))[-1:]
    else:
        wanted = recipe.recall or 0
        has_reserve = true_rows - hits <= (1 - _RESERVE) * (1 - wanted) * true_rows
        reaching = np.flatnonzero(has_reserve & (wilson_floor(hits, max(1.0, true_rows), Z_95) >= wanted))[:1]
    return float(thresholds[reaching[0]]) if len(reaching) else None


def _best_f1(chances: np.ndarray, truth: np.ndarray, weights: np.ndarray, true_rows: float) -> float:
    likely = chances > _UNLIKELY
    _, rows, hits = ranked(chances[likely], truth[likely], np.broadcast_to(weights, chances.shape)[likely])
    return float(np.max(2 * hits / (rows + true_rows), initial=0))


def _for_f1(answers: Answers, rows: Scored, true_rows: np.ndarray) -> np.ndarray:
    """With calibrated probabilities, the best threshold for F1 is half of the best F1.

    Each label goes halfway from the one for all labels to its own, so that both macro and micro F1 gain.
    """
    total = true_rows.sum()
    trust = total / (total + _DOUBTFUL_ROWS)
    shared = (trust * _best_f1(answers.values, rows.truth, rows.weights[:, None], total) + 1 - trust) / 2
    if isinstance(answers, Shortlists):
        return np.full(len(true_rows), shared).round(3)
    labels = zip(answers.values.T, rows.truth.T, true_rows.tolist(), strict=True)
    own = np.array([_best_f1(chances, truth, rows.weights, count) / 2 for chances, truth, count in labels])
    return (shared + (own - shared) * true_rows / (true_rows + _DOUBTFUL_ROWS) / 2).round(3)


def _out_of_reach(recipe: Recipe, label: str, true_rows: float) -> GateError:
    ((name, wanted),) = recipe.promises.items()
    return GateError(
        f"no threshold is sure to reach --{name} {wanted:g} for {quoted(label)}: the {true_rows:,.0f} held-out rows "
        "that have it are too few, or the model is too weak; label more rows, or ask for less"
    )


def _of_a_tree(
    recipe: Recipe, of_label: Callable[[int], float | None], answers: Answers, rows: Scored, true_rows: np.ndarray
) -> list[float | None]:
    """Most of its labels have too few rows for a threshold of their own, and share one that holds for them together."""
    is_common = true_rows * (1 - (recipe.precision or recipe.recall or 0)) >= _FEWEST_ERRORS
    own = {label: of_label(label) for label in np.flatnonzero(is_common).tolist()}
    if recipe.recall is not None:  # a label that is seldom on a shortlist is rare as well
        own = {label: threshold for label, threshold in own.items() if threshold is not None}
    is_shared = ~np.isin(np.arange(len(true_rows)), list(own))
    shared = None
    if (marks := answers.of_labels(is_shared)).any():
        weights = np.broadcast_to(rows.weights[:, None], marks.shape)[marks]
        shared = _promised(recipe, answers.values[marks], rows.truth[marks], weights, true_rows[is_shared].sum())
    return [own.get(label, shared) for label in range(len(true_rows))]


def _for_a_promise(recipe: Recipe, head: Head, answers: Answers, rows: Scored, positive: int | None) -> np.ndarray:
    true_rows = rows.label_totals(head)

    def of_label(label: int) -> float | None:
        truth = answers.of_label(rows.truth, label)
        return _promised(recipe, answers.probability_of(label), truth, rows.weights, true_rows[label])

    if positive is not None:
        if (threshold := of_label(positive)) is None:
            raise _out_of_reach(recipe, head.labels[positive], true_rows[positive])
        thresholds = np.full(len(head.labels), np.nan) if head.is_exclusive else _for_f1(answers, rows, true_rows)
        thresholds[positive] = threshold
        return thresholds
    if head.is_exclusive and recipe.precision is not None:
        return np.full(len(head.labels), _for_routing(recipe.precision, head, answers, rows))
    if isinstance(answers, Shortlists):
        found = _of_a_tree(recipe, of_label, answers, rows, true_rows)
    else:
        found = list(map(of_label, range(len(head.labels))))
    missed = [label for label, threshold in zip(head.labels, found, strict=True) if threshold is None]
    if len(missed) == len(found) or (missed and recipe.recall is not None):
        raise _out_of_reach(recipe, missed[0], true_rows[head.labels.index(missed[0])])
    if missed:
        listed = first_few([quoted(label) for label in missed], 10)
        note(f"{len(missed):,} labels are too rare or too hard for that precision, and are never given: {listed}")
    return np.array([NEVER if threshold is None else threshold for threshold in found])


def _report_lost_recall(recall: float, head: Head, answers: Answers, rows: Scored) -> None:
    """A row may reach the thresholds of several classes, but it gets only one."""

    def reach_it(marks: np.ndarray) -> np.ndarray:
        hits = rows.weights[:, None] * rows.truth * marks
        found = np.bincount(answers.value_labels().ravel(), hits.ravel(), len(head.labels))
        return found >= recall * rows.label_totals(head)

    is_lost = reach_it(head.thresholds.each_reaching(answers)) & ~reach_it(head.chosen(answers))
    if short := [quoted(head.labels[label]) for label in np.flatnonzero(is_lost)]:
        note(
            f"a row gets only one label, so {first_few(short, 10)} will reach --recall {recall:g} only with --filter; "
            "--positive puts one class before the others"
        )


def _raised_for_new_labels(threshold: float, precision: float, new_share: float) -> float:
    """The rows of a new label bring errors that no held-out row has shown."""
    return threshold + max(0, precision - threshold) * min(1, _RISE_PER_SHARE * new_share)


def _carried_over(head: Head, old: ModelData, own: np.ndarray, is_skewed: bool) -> np.ndarray:
    """Old labels keep their thresholds. Where a promise covers every label, a new one gets the strictest of them."""
    earlier = old.head.thresholds.named()
    new_labels = sorted(set(head.labels) - set(old.head.labels))
    covers_all = len(earlier) == len(old.head.labels) and old.recipe.positive is None
    if new_labels and covers_all and old.recipe.recall is not None:
        raise GateError(
            f"the new label {quoted(new_labels[0])} has no threshold that keeps the --init model's --recall; "
            "give --recall again"
        )
    reachable, precision = [threshold for threshold in earlier.values() if threshold < NEVER], old.recipe.precision or 0
    if covers_all and head.is_exclusive and reachable and len(set(earlier.values())) == 1:
        raised = _raised_for_new_labels(reachable[0], precision, len(new_labels) / len(own))
        # From skewed rows, a flat model learns to give a new label its neighbours' texts. A tree's old nodes resist.
        new_ones_share = not (is_skewed and head.ranks_every_label)
        earlier = dict.fromkeys(head.labels if new_ones_share else old.head.labels, raised)
    # A model of format version 2 that was itself continued no longer says what its thresholds promise.
    if covers_all and (head.is_exclusive or precision or old.recipe.threshold is not None):
        own = np.full(len(own), max([precision, *reachable]))
    return np.array([earlier.get(label, threshold) for label, threshold in zip(head.labels, own, strict=True)], float)


def with_thresholds(
    head: Head, recipe: Recipe, start: Start, rows: Scored | None, answers: Answers | None, positive: int | None
) -> Head:
    """`answers` are the head's, for these held-out rows."""
    if recipe.threshold is not None:
        given = recipe.threshold if recipe.positive is None else ((recipe.positive, str(recipe.threshold)),)
        return head.overridden(given)
    if recipe.promises:
        if rows and answers:
            head = head.with_thresholds(Thresholds(head.labels, _for_a_promise(recipe, head, answers, rows, positive)))
            if recipe.recall and positive is None and head.is_exclusive:
                _report_lost_recall(recipe.recall, head, answers, rows)
            return head
        if start.flaw:
            raise GateError(f"{start.flaw}, so no threshold set on them is sure to hold; give --valid with other rows")
        raise GateError("the rows are too few to hold any out, so no threshold is sure to hold")
    thresholds = np.full(len(head.labels), np.nan)
    if rows and answers and recipe.calibrate and not head.is_exclusive:
        thresholds = _for_f1(answers, rows, rows.label_totals(head))
    if start.old:
        thresholds = _carried_over(head, start.old, thresholds, start.is_skewed)
    return head.with_thresholds(Thresholds(head.labels, thresholds))
