"""Making a model small where that costs nothing."""

from bisect import bisect_left
from copy import replace
from functools import cached_property

import numpy as np

from streamlr._kernels.base.columns import join
from streamlr.heads.base import Head
from streamlr.heads.calibrating import Evidence
from streamlr.model.scorers.base import Scorer
from streamlr.model.scorers.dense_part import DensePart, WordScores
from streamlr.model.weights.sparse import SparseStore
from streamlr.model.weights.store import WeightStore
from streamlr.reading.labels import Batch
from streamlr.system.parallel import ordered_map
from streamlr.training.continuing.inheriting import scorer_of
from streamlr.training.continuing.start import Continuation
from streamlr.training.finishing.closeness import closeness_to
from streamlr.training.fit import Fit
from streamlr.training.flat import FlatFit
from streamlr.training.job import Job
from streamlr.training.recipe import Recipe
from streamlr.training.rows.samples import Sample

MOST_FOLDED_BYTES = 256 << 20  # as 32-bit scores; past that, a model refers to its index
SMALL_BYTES = 2 << 20  # weights or folded scores of up to this size are left exact
_SAMPLE_ROWS, _SAMPLE_BYTES, _SAMPLE_SCORES = 3000, 1 << 20, 1 << 18
_TRIED_CUTOFFS = slice(0, 248, 8)  # which keep from all of the weights down to 0.3%


class CheckRows:
    """Some rows in memory, on which to compare a small scorer with the exact one. They are read when first needed."""

    def __init__(self, job: Job, samples: list[Sample], are_held_out: bool) -> None:
        self._job, self._samples, self.are_held_out = job, samples, are_held_out

    @cached_property
    def _batches(self) -> list[Batch]:
        corpus = self._job.corpus
        affordable = min(
            _SAMPLE_BYTES * corpus.rows // (corpus.text_bytes + 1), _SAMPLE_SCORES // self._job.head.outputs
        )
        most = max(1, min(_SAMPLE_ROWS, affordable))

        def copied(batch: Batch) -> Batch:
            return batch if corpus.dimension else replace(batch, features=join([batch.features]))

        return [batch for sample in self._samples for batch in sample.thinned(most).map(copied)]

    @property
    def texts(self) -> list:
        return [batch.features for batch in self._batches]

    def scores(self, scorer: Scorer) -> np.ndarray:
        return np.concatenate(list(ordered_map(scorer.scores, self.texts, self._job.threads)))

    def calibrated(self, exact: np.ndarray) -> Head:
        head = self._job.head
        pieces = zip(self._batches, np.split(exact, np.cumsum(list(map(len, self._batches)))), strict=False)
        wanted = np.concatenate([head.chances(batch, head.answers(scores)) for batch, scores in pieces])
        return head.calibrated(Evidence(exact, wanted[:, -head.outputs :], np.ones(len(exact))))


def _is_worth_pruning(job: Job, fit: FlatFit, recipe: Recipe) -> bool:
    """With one output, a feature's key takes more room than its weight; and the exact store is the fastest."""
    if recipe.exact_weights or not fit.exact_bytes:
        return False
    was_pruned = job.start.old and isinstance(scorer_of(job.start.old).store, SparseStore)
    return bool(recipe.l1 or was_pruned) or (job.head.outputs > 1 and fit.exact_bytes > SMALL_BYTES)


def _highest_harmless_cutoff(job: Job, recipe: Recipe, fit: FlatFit, checks: CheckRows) -> float | None:
    draft = fit.stores_for(checks.texts)
    exact = checks.scores(fit.scorer(draft(None)))
    judge = checks.calibrated(exact) if checks.are_held_out and recipe.calibrate else job.head
    is_close = closeness_to(judge, exact)

    def is_harmful(cutoff: float) -> bool:
        return not is_close(checks.scores(fit.scorer(draft(cutoff))))

    cutoffs = fit.cutoffs()[_TRIED_CUTOFFS]
    harmless = bisect_left(cutoffs, True, key=is_harmful)
    return cutoffs[harmless - 1] if harmless else None


def free_cutoff(job: Job, recipe: Recipe, fit: Fit, checks: CheckRows) -> tuple[float | None, float | None]:
    """The cutoff that leaves the probabilities as they are, and the one to record. None keeps the weights exact.

    A few new rows cannot tell which old weights matter. So a continued model keeps to its recorded cutoff, with a
    margin for the weights that rounding has moved.
    """
    if not (isinstance(fit, FlatFit) and _is_worth_pruning(job, fit, recipe)):
        return None, None
    start = job.start
    if isinstance(start, Continuation) and (start.flaw or start.totals.rows > job.census.texts):
        recorded = start.old.training.cutoff
        if recorded is None:
            recorded = fit.pruner.cutoff_of(start.scorer.store)
        return recorded / 2, recorded
    cutoff = _highest_harmless_cutoff(job, recipe, fit, checks)
    return cutoff, cutoff


def _is_as_good(head: Head, checks: CheckRows, exact: Scorer, other: Scorer) -> bool:
    return closeness_to(head, checks.scores(exact))(checks.scores(other))


def folded(job: Job, recipe: Recipe, fit: Fit, store: WeightStore, head: Head, checks: CheckRows) -> DensePart:
    """The dense part with what each word adds, so that scoring needs no index; in 8 bits if that costs nothing."""
    if job.vectors is None or recipe.tree:
        return fit.dense
    if not 0 < 4 * np.count_nonzero(job.vectors.by_token.hashes) * head.outputs <= MOST_FOLDED_BYTES:
        return fit.dense
    words = WordScores.of(fit.dense, job.vectors)
    if recipe.max_size or (not recipe.exact_weights and words.scores.nbytes > SMALL_BYTES):
        dense = fit.dense._replace(index_path=None, folded=words.coded())
        if recipe.max_size or _is_as_good(head, checks, fit.scorer(store), fit.scorer(store, dense)):
            return dense
    return fit.dense._replace(index_path=None, folded=words.exact())
