"""Fitting a model to a subset of a corpus: hold rows out, descend, shrink, calibrate."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from streamlr.evaluation.evaluate import total_metrics
from streamlr.heads.base import Head
from streamlr.heads.metrics import Sums
from streamlr.model.data import ModelData, Training
from streamlr.model.model import Model
from streamlr.model.scorers.flat import FlatScorer
from streamlr.options import Recipe, size_in_bytes
from streamlr.reading.labels import Batch
from streamlr.reading.layout import LABEL_THEN_TEXT
from streamlr.reading.records import rows_that_fit
from streamlr.training import defaults, shrinking
from streamlr.training.descent import Descended, descend
from streamlr.training.epochs import Checkpoint
from streamlr.training.job import HeldOut, Job
from streamlr.training.spelling import spell_strongest
from streamlr.training.subsets import Subset

_CALIBRATION_ROWS, _FEWEST_CALIBRATION_ROWS = 3000, 10
_REFIT_BELOW_ROWS = 20 * _CALIBRATION_ROWS  # where the held-out rows would be missed
_FEWEST_ANSWERS = 100  # that give the shares of the answers


class _Scored(NamedTuple):
    """Held-out rows."""

    scores: np.ndarray
    wanted: np.ndarray  # probabilities
    truth: np.ndarray


def held_out_metrics(model: Model, held: HeldOut) -> dict[str, Any]:
    def sums(batch: Batch, _: np.ndarray) -> Sums:
        return model.head.sums(model.answers(batch.features), batch)

    return total_metrics(model.head, held.corpus.map(sums, held.subset, rows_that_fit(len(model.head.labels))))


def _score(model: Model, held: HeldOut) -> _Scored:
    def score(batch: Batch, _: np.ndarray) -> _Scored:
        return _Scored(
            model.scorer.scores(batch.features), model.head.wanted_probabilities(batch), model.head.truth(batch)
        )

    sample = held.subset.first(min(3 * _CALIBRATION_ROWS, 4 * rows_that_fit(len(model.head.labels))))
    return _Scored(*map(np.concatenate, zip(*held.corpus.map(score, sample), strict=True)))


def _calibrated(head: Head, rows: _Scored) -> Head:
    is_usable = rows.truth.any(axis=1) if head.is_exclusive else np.ones(len(rows.truth), bool)
    if np.count_nonzero(is_usable) < _FEWEST_CALIBRATION_ROWS:
        return head
    return head.calibrated(rows.scores[is_usable], rows.wanted[is_usable])


def _with_held_out(training: Training, head: Head, rows: _Scored) -> Training:
    answers = head.answers(rows.scores)
    chosen, count = head.chosen(answers), len(rows.scores)
    # The true shares are known from all rows, so the sample need only give how far the answers stray from them.
    shares = np.maximum(
        0, np.array(training.label_rows) / training.rows + chosen.mean(axis=0) - rows.truth.mean(axis=0)
    )
    return training._replace(
        held_out_rows=count,
        confidence=math.fsum(answers.confidence()) / count,
        accuracy=int(np.count_nonzero(chosen & rows.truth)) / count if head.is_exclusive else None,
        predicted_shares=shares.tolist() if chosen.sum() >= _FEWEST_ANSWERS else None,
    )


class _Fitter:
    def __init__(self, job: Job, recipe: Recipe) -> None:
        self._job, self._recipe = job, defaults.settle_features(recipe, job.corpus.text_bytes)
        self._layout = (job.corpus.layout or LABEL_THEN_TEXT).stored()
        self._head = job.head.sharpened(float(job.start.head.calibration.slopes.mean())) if job.start else job.head

    def _unfinished(self, fit: Descended, share: float | None) -> ModelData:
        """It has no spellings, and refers to its index."""
        layout_bytes = len(json.dumps(self._layout.as_facts()))
        store = shrinking.weight_store(fit, self._head, self._recipe, share, layout_bytes)
        return ModelData(fit.scorer(store), self._head, self._recipe, self._layout, fit.training)

    def _finished(self, data: ModelData, fit: Descended, rows: HeldOut) -> ModelData:
        scorer, recipe, start = data.scorer, self._recipe, self._job.start
        assert isinstance(scorer, FlatScorer)
        dense = shrinking.folded(fit, scorer, data.head, recipe, rows)
        most_bytes = shrinking.SPELLINGS_SHARE * size_in_bytes(recipe.max_size) if recipe.max_size else math.inf
        earlier = start.scorer.spellings if start else {}
        spellings = spell_strongest(fit, scorer, data.head, self._job.corpus, earlier, most_bytes)
        return data._replace(scorer=FlatScorer(fit.features, scorer.store, fit.bias, dense, spellings, fit.vectors))

    def fit(
        self, subset: Subset, validation: HeldOut | None, checkpoint: Checkpoint | None, finishes: bool
    ) -> ModelData:
        job, recipe = self._job, self._recipe
        held_rows = min(_CALIBRATION_ROWS, subset.count // 5)
        calibrates = recipe.calibrate and bool(job.head.labels)
        held, rest, refits = validation, subset, False
        if calibrates and validation is None and held_rows >= _FEWEST_CALIBRATION_ROWS:
            rest, held_subset = subset.hold_out(held_rows)
            held, refits = HeldOut(job.corpus, held_subset), subset.count < _REFIT_BELOW_ROWS

        fit = descend(job, recipe, rest, validation, None if refits else checkpoint)
        judged_on = held or HeldOut(job.corpus, subset)
        share = shrinking.share_to_keep(fit, self._head, recipe, judged_on, calibrates and held is not None)
        data = self._unfinished(fit, share)
        head, scored = self._head, None
        if held and head.labels:
            scored = _score(Model(data), held)
            head = _calibrated(head, scored) if calibrates else head
        if refits:
            del fit, data
            fit = descend(job, recipe, subset, None, checkpoint)
            data = self._unfinished(fit, share)
        data = data._replace(head=head, training=_with_held_out(fit.training, head, scored) if scored else fit.training)
        return self._finished(data, fit, judged_on) if finishes else data


def fit(
    job: Job,
    recipe: Recipe,
    subset: Subset,
    validation: HeldOut | None = None,
    checkpoint: Checkpoint | None = None,
    finishes: bool = False,
) -> Model:
    """Nothing outside `subset` and `validation` has any part in the result.

    Only a model that is to be kept needs what `finishes` adds: spellings, and folded vectors.
    """
    return Model(_Fitter(job, recipe).fit(subset, validation, checkpoint, finishes))
