"""Which rows a fit holds out, and their scores."""

import math
from typing import NamedTuple

import numpy as np

from streamlr.heads.answers import Answers
from streamlr.heads.base import Head
from streamlr.heads.calibrating import Evidence
from streamlr.model.scorers.base import Scorer
from streamlr.option_values import size_in_bytes
from streamlr.reading.labels import Batch
from streamlr.reading.records import rows_that_fit
from streamlr.training.job import HeldOut, Job
from streamlr.training.recipe import Recipe
from streamlr.training.rows.samples import Sample, new_texts
from streamlr.training.rows.subsets import Subset

FOLDS = 5
_FEWEST_TEXTS, _FEWEST_HELD = 50, 10
_WANTED_FOR_A_THRESHOLD = 3000  # texts of a label
_WANTED_TEXTS, _WANTED_OF_RARE_CLASS = 3000, 300
_FEWEST_SCORES, _MOST_SCORES, _BYTES_PER_SCORE = 1 << 18, 1 << 21, 128
_FOLDS_TEXT_BYTES = 32 << 20  # that the folds may train on together, unless a threshold needs them
# Of more rows and texts than these, a twentieth is not missed, and the model is not trained again with them.
_MANY_ROWS, _MANY_TEXTS, _SPARE_SHARE = 60_000, 10_000, 0.05


class Fold(NamedTuple):
    rest: Subset
    held: Sample
    is_final: bool  # the model of the rest is the one to keep


class Scored(NamedTuple):
    """Rows with the scores that a model gave them."""

    scores: np.ndarray
    is_blank: np.ndarray
    weights: np.ndarray  # in texts
    truth: np.ndarray  # for each value of their answers, the chance that its label is right
    has_known_label: np.ndarray  # validation may bring others
    is_reject: np.ndarray
    labels: np.ndarray  # those of all the rows, one after another
    label_counts: np.ndarray  # of each row
    repeats: np.ndarray  # as in a Sample

    @classmethod
    def joined(cls, pieces: list[Scored]) -> Scored:
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def times(self, factors: float | np.ndarray) -> Scored:
        return self._replace(weights=self.weights * factors)

    def answers(self, head: Head, prior: Answers) -> Answers:
        return head.answers(self.scores).replaced(self.is_blank, prior)

    def evidence(self, head: Head) -> Evidence:
        """Of the rows whose probabilities depend on the calibration."""
        counts = self.has_known_label & ~self.is_blank
        rows = slice(None) if counts.all() else counts
        return Evidence(self.scores[rows], self.truth[rows, -head.outputs :], self.weights[rows])

    def label_totals(self, head: Head) -> np.ndarray:
        """The weight of the rows that have each label."""
        if head.ranks_every_label:
            return (self.weights[:, None] * self.truth).sum(axis=0)
        return np.bincount(self.labels, np.repeat(self.weights, self.label_counts), len(head.labels))[
            : len(head.labels)
        ]


def score_batch(scorer: Scorer, head: Head, prior: Answers, batch: Batch) -> Scored:
    scores, is_blank = scorer.scores_and_blanks(batch.features)
    answers = head.answers(scores).replaced(is_blank, prior)
    is_known = batch.labels < len(head.labels) if head.is_exclusive else np.ones(len(batch), bool)
    is_reject = batch.labels == head.reject_number if head.is_exclusive else ~is_known
    labels = is_reject, batch.labels, np.diff(batch.edges)
    return Scored(scores, is_blank, batch.weights, head.chances(batch, answers), is_known, *labels, np.ones(len(batch)))


def score(scorer: Scorer, head: Head, prior: Answers, sample: Sample) -> Scored:
    pieces = sample.map(lambda batch: score_batch(scorer, head, prior, batch), rows_that_fit(head.width))
    rows = Scored.joined(list(pieces))
    return rows if sample.repeats is None else rows._replace(repeats=sample.repeats)


def most_scored_rows(head: Head, recipe: Recipe) -> int:
    scores = min(_MOST_SCORES, max(_FEWEST_SCORES, size_in_bytes(recipe.memory) // _BYTES_PER_SCORE))
    return max(1, scores // max(8, head.width))


def _wanted_texts(job: Job, recipe: Recipe) -> int:
    """Enough for the rarer labels, as far as memory goes."""
    totals, wanted = job.census.totals, float(_WANTED_TEXTS)
    shares = totals.label_weights[totals.label_rows >= FOLDS] / totals.weight
    if job.head.ranks_every_label and len(shares):
        of_each = min(_WANTED_OF_RARE_CLASS, _WANTED_TEXTS // len(shares))
        wanted = max(wanted, (_WANTED_FOR_A_THRESHOLD if recipe.promises else of_each) / max(1e-9, shares.min()))
    return int(min(wanted, most_scored_rows(job.head, recipe)))


def fold_of(job: Job, recipe: Recipe, rest: Subset, held_out: HeldOut) -> list[Fold]:
    """With rows that are apart already; none if they are too few to tell anything."""
    held = new_texts(*held_out, min(3 * _wanted_texts(job, recipe), most_scored_rows(job.head, recipe)))
    return [Fold(rest, held, True)] if len(held.numbers) >= _FEWEST_HELD else []


def folds_of(job: Job, recipe: Recipe, subset: Subset, validation: HeldOut | None) -> list[Fold]:
    """As many as give the wanted texts; none if the rows cannot tell how the model will do."""
    corpus = job.corpus
    if not job.head.labels or (job.start.flaw and not (validation and validation.corpus is not corpus)):
        return []
    if validation:
        return fold_of(job, recipe, subset, validation)
    wanted, texts = _wanted_texts(job, recipe), job.census.texts * subset.share
    if texts < _FEWEST_TEXTS or not recipe.calibrate:
        return []
    is_final = subset.expected_rows >= _MANY_ROWS and texts >= _MANY_TEXTS
    is_final &= not recipe.promises or wanted <= _SPARE_SHARE * texts
    share = min(wanted / texts, _SPARE_SHARE if is_final else 1 / FOLDS)
    count = min(FOLDS, math.ceil(wanted / (share * texts) - 0.01))
    if is_final:
        count = 1
    elif not recipe.promises:
        is_costly = corpus.run.scheduler or recipe.tree
        count = 1 if is_costly else max(1, min(count, _FOLDS_TEXT_BYTES // (corpus.text_bytes + 1)))
    most = min(3 * wanted, most_scored_rows(job.head, recipe)) // count + 1
    pairs = (subset.hold_out(share, turn, for_good=is_final) for turn in range(count))
    folds = [Fold(rest, new_texts(corpus, job.census, held, most), is_final) for rest, held in pairs]
    return [fold for fold in folds if len(fold.held.numbers)]
