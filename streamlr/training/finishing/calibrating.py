"""From scored rows to a model's head, and the figures that it records."""

import numpy as np

from streamlr.evaluation.named_metrics import positive_label
from streamlr.heads.answers import Answers
from streamlr.heads.base import Head
from streamlr.model.data import Training
from streamlr.model.prior import class_shifts, prior_of, shifted
from streamlr.training.finishing.held_out import Scored
from streamlr.training.finishing.thresholds import ranked, with_thresholds
from streamlr.training.job import Job
from streamlr.training.recipe import Recipe

_FEW_TEXTS, _FEW_SHARE = 5, 0.01  # of the held-out ones
_USUAL_REPEATS = 10
_FEWEST_ANSWERS = 100  # that give the shares of the answers


def _positive_figures(head: Head, answers: Answers, rows: Scored, positive: int) -> dict[str, float]:
    truth = answers.of_label(rows.truth, positive)
    given = rows.weights * answers.of_label(head.chosen(answers), positive)
    _, reaching, hits = ranked(answers.probability_of(positive), truth, rows.weights)
    right = float((given * truth).sum())
    return {
        "label": int(positive),
        "average_precision": float((np.diff(hits, prepend=0) * hits / reaching).sum() / (hits[-1] or 1)),
        "precision": right / (float(given.sum()) or 1),
        "recall": right / (float(rows.label_totals(head)[positive]) or 1),
    }


def _with_figures(training: Training, head: Head, answers: Answers, rows: Scored, positive: int | None) -> Training:
    chosen = head.chosen(answers)
    texts = float(rows.weights.sum())
    given = np.bincount(answers.value_labels()[chosen], rows.weights[np.nonzero(chosen)[0]], len(head.labels))
    # The true shares are known from all rows, so the sample need only give how far the answers stray from them.
    shares = np.array(training.label_totals) / training.weight + (given - rows.label_totals(head)) / texts
    right = (rows.truth * chosen).sum(axis=1) + (rows.is_reject & ~chosen.any(axis=1))
    agrees = answers.of_best(rows.truth) >= np.maximum(rows.truth.max(axis=1), 1e-30)
    return training._replace(
        agreement=float(np.average(agrees, weights=rows.weights)),
        held_out_rows=max(1, round(texts)),
        positive=None if positive is None else _positive_figures(head, answers, rows, positive),
        confidence=float(np.average(answers.confidence(), weights=rows.weights * rows.has_known_label + 1e-30)),
        accuracy=float(np.average(right, weights=rows.weights)) if head.is_exclusive else None,
        predicted_shares=np.maximum(0, shares).round(7).tolist() if chosen.sum() >= _FEWEST_ANSWERS else None,
    )


def _weighed(new: Scored, seen: Scored | None, answers: Answers) -> tuple[Scored, Scored | None]:
    """Share out the weight that heavy groups have beyond one text.

    Such a group is a text that recurs, or else stands for many like it, as in a sample with weights. As far as held-out
    ones are predicted, the model will do as well on the many, and they count as new. Else it must know them by heart.
    """
    few = max(_FEW_TEXTS, round(_FEW_SHARE * len(new.repeats)))
    repeats = np.minimum(new.repeats, max(_USUAL_REPEATS, np.sort(new.repeats)[-few:][0]))  # so few stand for no others
    beyond = new.weights * (repeats - 1)
    share = float(np.average(answers.of_best(new.truth), weights=beyond)) ** 2 if beyond.any() else 0.0
    if seen:  # they never outweigh the new texts, whose probabilities must hold too
        seen = seen.times(min(1 - share, 1 / seen.weights.sum()) * new.weights.sum())
    return new.times(1 + share * (repeats - 1)), seen


def _fitted_head(job: Job, training: Training, new: Scored, seen: Scored | None) -> Head:
    """A text that has recurred will recur, so the probabilities suit the mix of new texts and seen ones."""
    head, start = job.head, job.start
    rows = Scored.joined([new, seen]) if seen else new
    evidence = rows.evidence(head)
    if not len(evidence.weights):
        return head
    # New rows may have been chosen for being hard, so they count for no more than their share of all.
    # But scores that were taught probabilities no longer need the old calibration.
    earlier_rows = 0 if job.corpus.has_shares else start.calibration_rows
    old_share = start.totals.weight / training.weight if earlier_rows else 0
    fitted, old = head.calibrated(evidence, earlier_rows).calibration, head.calibration
    back = (old.slopes / fitted.slopes) ** old_share, (old.offsets - fitted.offsets) * old_share
    return head.with_calibration(fitted.changed(*back))


def calibrated(
    job: Job, recipe: Recipe, training: Training, new: Scored | None, seen: Scored | None
) -> tuple[Head, Training]:
    """`new` has held-out rows, which alone decide the thresholds and the figures. `seen` has rows that recur."""
    head, calibration_rows = job.head, job.start.calibration_rows
    if new:
        new, seen = _weighed(new, seen, new.answers(head, prior_of(head, recipe, training)))
    if new and recipe.calibrate:
        head = _fitted_head(job, training, new, seen)
        calibration_rows = max(calibration_rows, round(new.weights.sum()))
    head = shifted(head, class_shifts(recipe, head, training))
    training = training._replace(calibration_rows=calibration_rows)
    positive = positive_label(head, training.label_totals, recipe.positive)
    answers = new and new.answers(head, prior_of(head, recipe, training))
    head = with_thresholds(head, recipe, job.start, new, answers, positive)
    if new and answers:
        return head, _with_figures(training, head, answers, new, positive)
    return head, training._replace(confidence=job.start.old and job.start.old.training.confidence)
