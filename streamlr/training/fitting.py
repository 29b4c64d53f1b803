"""Fitting a model to a subset of a corpus: choose the recipe, descend, shrink, calibrate."""

import json
import math
from typing import Any

import numpy as np

from streamlr.evaluation.evaluate import positive_of
from streamlr.evaluation.named_metrics import positive_label
from streamlr.evaluation.resampling import GroupSums, Terms
from streamlr.evaluation.totals import Part, Totals
from streamlr.heads.base import Answers, Head
from streamlr.model.data import ModelData, Training
from streamlr.model.model import Model
from streamlr.model.scorers.flat import FlatScorer
from streamlr.options import Recipe
from streamlr.reading.labels import Batch
from streamlr.reading.layout import LABEL_THEN_TEXT
from streamlr.reading.records import rows_that_fit
from streamlr.training import defaults, shrinking
from streamlr.training.choosing import choose
from streamlr.training.class_weights import class_shifts
from streamlr.training.descent import Descended, descend
from streamlr.training.epochs import Checkpoint
from streamlr.training.holding_out import Fold, Scored, folds_of, score
from streamlr.training.job import HeldOut, Job
from streamlr.training.spelling import spell_strongest
from streamlr.training.splitting import different_rows
from streamlr.training.subsets import Subset
from streamlr.training.thresholds import with_thresholds
from streamlr.training.tree.growing import grow

_FEWEST_ANSWERS = 100  # that give the shares of the answers


def held_out_metrics(model: Model, held: HeldOut, groups: GroupSums | None = None) -> dict[str, Any]:
    """The rows are also added to the groups."""
    head = model.head
    totals = Totals(model.head, positive_of(model), held.corpus.run)

    def work(batch: Batch, _: np.ndarray) -> tuple[Part, list[Terms], int]:
        answers = model.answers(batch.features)
        return Part.of(head, answers, batch), groups.terms(answers, batch) if groups else [], len(batch)

    for part, terms, rows in held.corpus.map(work, held.subset, rows_that_fit(head.width)):
        totals.add(part)
        if groups:
            groups.add(terms, rows)
    return totals.metrics()


def _positive_metrics(head: Head, answers: Answers, rows: Scored, positive: int) -> dict[str, float]:
    is_it = answers.value_labels() == positive
    is_true = (rows.truth & is_it).any(axis=1)
    is_given = (head.chosen(answers) & is_it).any(axis=1)
    order = np.argsort(-head.probability_of(answers, positive), kind="stable")
    places = np.flatnonzero(is_true[order]) + 1
    hits = int(np.count_nonzero(is_true & is_given))
    return {
        "label": int(positive),
        "average_precision": float(np.sum(np.arange(1, len(places) + 1) / places) / max(1, len(places))),
        "precision": hits / max(1, int(is_given.sum())),
        "recall": hits / max(1, int(np.sum(rows.labels == positive))),
    }


def _with_held_out(training: Training, head: Head, rows: Scored, positive: int | None) -> Training:
    answers = head.answers(rows.scores)
    chosen = head.chosen(answers)
    count = len(rows.scores)
    labels = len(head.labels)
    # The true shares are known from all rows, so the sample need only give how far the answers stray from them.
    strays = answers.totals(chosen, labels) - np.bincount(rows.labels, minlength=labels)[:labels]
    shares = np.array(training.label_rows) / training.rows + strays / count
    return training._replace(
        held_out_rows=count,
        positive=None if positive is None else _positive_metrics(head, answers, rows, positive),
        confidence=math.fsum(answers.confidence()) / count,
        accuracy=int(np.count_nonzero(chosen & rows.truth)) / count if head.is_exclusive else None,
        predicted_shares=np.maximum(0, shares).tolist() if chosen.sum() >= _FEWEST_ANSWERS else None,
    )


def _like(scores: np.ndarray, model_scores: np.ndarray, exact_scores: np.ndarray, head: Head) -> np.ndarray:
    """Exact scores, on the scale of the small model's. With fewer features a row is shorter, and its scores larger."""
    if head.is_softmax:
        model_scores, exact_scores = (s - s.mean(axis=1, keepdims=True) for s in (model_scores, exact_scores))
    centre = exact_scores.mean(axis=0, dtype=float)
    spread = exact_scores - centre
    factor = ((model_scores - centre) * spread).sum() / (np.square(spread).sum() or 1)
    return (centre + (scores - centre) * factor).astype(np.float32)


class _Fitter:
    def __init__(self, job: Job, subset: Subset, validation: HeldOut | None, checkpoint: Checkpoint | None) -> None:
        self._job = job
        self._subset = subset
        self._validation = validation
        self._checkpoint = checkpoint
        self._layout = (job.corpus.layout or LABEL_THEN_TEXT).stored()
        self._layout_bytes = len(json.dumps(self._layout.as_facts()))

    def _small(self, fit: Descended, recipe: Recipe, share: float | None) -> FlatScorer:
        """It has no spellings, and refers to its index."""
        return fit.scorer(shrinking.weight_store(fit, self._job, recipe, share, self._layout_bytes))

    def _finished(self, scorer: FlatScorer, fit: Descended, recipe: Recipe, head: Head, fold: Fold) -> FlatScorer:
        dense = shrinking.folded(fit, scorer, head, recipe, fold)
        spellings = spell_strongest(self._job, recipe, scorer, fit.weights.keys, fit.examples, fit.training)
        return FlatScorer(fit.features, scorer.store, fit.bias, dense, spellings, fit.vectors)

    def _calibrated(self, recipe: Recipe, training: Training, scored: Scored | None) -> tuple[Head, Training]:
        head, start = self._job.head, self._job.start
        earlier_rows = start.training.calibration_rows if start else 0
        if scored and recipe.calibrate:
            # New rows may have been chosen for being hard, so they also count for no more than their share of all.
            share = 1 - start.training.rows / training.rows if start and earlier_rows else 1
            head = head.calibrated(scored.evidence, earlier_rows).blended(head, 1 - share)
        new_rows = len(scored.scores) if scored and recipe.calibrate else 0
        head = head.shifted(class_shifts(recipe, head, training))
        training = training._replace(calibration_rows=max(earlier_rows, new_rows))
        positive = positive_label(head, training.label_rows, recipe.positive)
        head = with_thresholds(head, recipe, scored, positive, start and start.head)
        return head, _with_held_out(training, head, scored, positive) if scored else training

    def _fit_tree(self, recipe: Recipe, folds: list[Fold], finishes: bool) -> ModelData:
        job = self._job
        grown, pieces = None, []
        for fold in folds:
            del grown
            grown = grow(job, recipe, fold.rest, self._layout_bytes)
            pieces.append(score(grown.scorer, job.head, fold))
        scored = Scored.joined(pieces) if pieces else None
        if grown is None or not folds[0].is_final:
            del grown
            grown = grow(job, recipe, self._subset, self._layout_bytes)
        head, training = self._calibrated(recipe, grown.training, scored if scored and len(scored.scores) else None)
        scorer = grown.scorer
        if finishes:
            scorer = scorer.with_spellings(spell_strongest(job, recipe, *grown))
        return ModelData(scorer, head, recipe, self._layout, training)

    def fit(self, given: Recipe, finishes: bool, folds: list[Fold] | None) -> ModelData:
        job, subset = self._job, self._subset
        recipe, changes = defaults.guess(given, job, subset)
        if folds is None:
            holds_out = job.head.labels and (recipe.calibrate or self._validation)
            folds = folds_of(job, recipe, subset, self._validation) if holds_out else []
        if recipe.tree:
            return self._fit_tree(recipe, folds, finishes)
        trial = None
        if folds and not folds[0].is_final:
            trial = choose(job, recipe, changes, folds)
            recipe, fit, pieces = trial
        else:
            fit = descend(job, recipe, folds[0].rest if folds else subset, self._validation, self._checkpoint)
        fold = folds[0] if folds else Fold(subset, job.corpus, different_rows(job.corpus, subset, 3000))
        share = shrinking.share_to_keep(fit, job.head, recipe, fold, bool(folds) and recipe.calibrate)
        scorer = self._small(fit, recipe, share)
        scored = score(scorer, job.head, fold) if folds else None
        if trial and scored:
            first, *others = pieces
            others = [
                piece._replace(scores=_like(piece.scores, scored.scores, first.scores, job.head)) for piece in others
            ]
            scored = Scored.joined([scored, *others])
            del trial, fit, scorer
            fit = descend(job, recipe, subset, None, self._checkpoint)
            scorer = self._small(fit, recipe, share)
        head, training = self._calibrated(recipe, fit.training, scored if scored and len(scored.scores) else None)
        if finishes:
            scorer = self._finished(scorer, fit, recipe, head, fold)
        return ModelData(scorer, head, recipe, self._layout, training)


def fit(
    job: Job,
    recipe: Recipe,
    subset: Subset,
    validation: HeldOut | None = None,
    checkpoint: Checkpoint | None = None,
    finishes: bool = False,
    folds: list[Fold] | None = None,
) -> Model:
    """No text outside `subset` and `validation` has any part in the weights.

    Only a model that is to be kept needs what `finishes` adds: spellings, and folded vectors.
    `folds` take the place of those that it would hold out.
    """
    return Model(_Fitter(job, subset, validation, checkpoint).fit(recipe, finishes, folds))
