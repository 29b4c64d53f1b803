"""The driver: from a subset of a corpus to a model. Learn, shrink, calibrate, and finish."""

from collections.abc import Callable, Iterator
from copy import replace
from itertools import chain
from typing import cast

from streamlr.heads.base import Head
from streamlr.model.data import ModelData, Training
from streamlr.model.prior import prior_of
from streamlr.model.scorers.base import Scorer
from streamlr.model.weights.store import WeightStore
from streamlr.system.parallel import map_ahead, thread_count
from streamlr.training.finishing import sizing
from streamlr.training.finishing.calibrating import calibrated
from streamlr.training.finishing.held_out import Fold, Scored, folds_of, most_scored_rows, score
from streamlr.training.finishing.shrinking import CheckRows, folded, free_cutoff
from streamlr.training.finishing.spelling import spell_strongest
from streamlr.training.fit import Fit
from streamlr.training.flat import train_flat
from streamlr.training.job import HeldOut, Job
from streamlr.training.limits import fits_in_memory
from streamlr.training.problem import Problem, problems_of
from streamlr.training.recipe import Recipe
from streamlr.training.rows.samples import Sample, new_texts, recurring_texts
from streamlr.training.rows.subsets import Subset
from streamlr.training.seeds import Use, seed_for
from streamlr.training.sgd.epochs import Checkpoint
lazy from streamlr.training.tree.growing import train_tree

_CHECKED_TEXTS = 3000


def _side_by_side[Result](job: Job, recipe: Recipe, work: Callable[[int], Result], turns: range) -> Iterator[Result]:
    """As many fits at once as --memory allows. A tree's nodes and a cluster's shards keep all cores busy anyway."""
    affordable = fits_in_memory(recipe, job.head.outputs, job.corpus.text_bytes)
    count = 1 if recipe.tree or job.corpus.run.scheduler else min(thread_count(job.threads), len(turns), affordable)
    return map_ahead(work, turns, count if count > 1 else 0, len(turns))


def _model(job: Job, recipe: Recipe, scorer: Scorer, head: Head, training: Training) -> ModelData:
    options = recipe.as_options(training.learning_rate)
    if job.start.old and not recipe.promises and recipe.threshold is None:
        # The thresholds carry over, and with them what they stand for.
        options = replace(options, threshold=job.start.old.recipe.threshold, **job.start.old.recipe.promises)
    return ModelData(scorer, head, options, job.layout, training, job.encoder)


def _finished(
    job: Job, recipe: Recipe, fit: Fit, store: WeightStore, head: Head, training: Training, checks: CheckRows
) -> ModelData:
    dense = folded(job, recipe, fit, store, head, checks)
    spellings = spell_strongest(job, recipe, fit, fit.scorer(store))
    return _model(job, recipe, fit.scorer(store, dense, spellings), head, training)


def _cutoff_for_size(job: Job, recipe: Recipe, fit: Fit, least: float | None, checks: CheckRows) -> float | None:
    """The calibration depends on how small the model is, so that is settled first."""
    draft = _finished(job, recipe, fit, fit.store(least), job.head, fit.training, checks)
    has_thresholds = (
        bool(recipe.promises)
        or recipe.threshold is not None
        or bool(job.start.old and job.start.old.head.thresholds)
        or not job.head.is_exclusive
    )
    return sizing.cutoff_for_size(fit, sizing.with_longest_facts(draft, has_thresholds), least)


def _scored(job: Job, recipe: Recipe, fit: Fit, store: WeightStore, sample: Sample) -> Scored:
    return score(fit.scorer(store), job.head, prior_of(job.head, recipe, fit.training), sample)


class _Fitter:
    """Runs the fit of each extra fold, and last the one to keep. The first of them settles the cutoff."""

    def __init__(self, job: Job, recipe: Recipe, checks: CheckRows, validation: HeldOut | None) -> None:
        self._job, self._recipe, self._checks, self._validation = job, recipe, checks, validation
        self.cutoff: float | None = None
        self.recorded_cutoff: float | None = None

    def _fit(self, problem: Problem, checkpoint: Checkpoint | None) -> Fit:
        if self._recipe.tree:
            return train_tree(self._job, self._recipe, problem)
        return train_flat(self._job, self._recipe, problem, self._validation, checkpoint)

    def _settle_cutoff(self, fit: Fit) -> None:
        self.cutoff, self.recorded_cutoff = free_cutoff(self._job, self._recipe, fit, self._checks)
        if self._recipe.max_size and self._checks.are_held_out:
            self.cutoff = _cutoff_for_size(self._job, self._recipe, fit, self.cutoff, self._checks)

    def _scores(self, fit: Fit, held: Sample) -> Scored:
        store = fit.store(self.cutoff if self._recipe.max_size else None, held.map(lambda batch: batch.features))
        return _scored(self._job, self._recipe, fit, store, held)

    def run(
        self, problems: list[Callable[[], Problem]], held: list[Sample], checkpoint: Checkpoint | None
    ) -> tuple[Fit, list[Scored]]:
        """The last problem's fit, and the scores that each other's gives to its held-out rows."""

        def take_turn(turn: int) -> Fit | Scored:
            is_last = turn == len(held)
            fit = self._fit(problems[turn](), checkpoint if is_last else None)
            if turn == 0:
                self._settle_cutoff(fit)
            return fit if is_last else self._scores(fit, held[turn])

        # A free cutoff leaves the scores as they are, so only that for --max-size need be waited for.
        turns, alone = range(len(problems)), 1 if self._recipe.max_size else 0
        others = _side_by_side(self._job, self._recipe, take_turn, turns[alone:])
        *scored, fit = chain(map(take_turn, turns[:alone]), others)
        return cast("Fit", fit), cast("list[Scored]", scored)


def fit_model(
    job: Job,
    recipe: Recipe,
    subset: Subset,
    validation: HeldOut | None = None,
    checkpoint: Checkpoint | None = None,
    folds: list[Fold] | None = None,
    is_kept: bool = False,
) -> ModelData:
    """No text outside `subset` and `validation` has any part in the weights.

    `folds` take the place of those that it would hold out. Only a model that `is_kept` needs to be finished, with
    spellings and folded vectors.
    """
    if folds is None:
        folds = folds_of(job, recipe, subset, validation)
    extra_folds = [fold for fold in folds if not fold.is_final]
    trained_on = folds[0].rest if folds and not extra_folds else subset
    recurring = recurring_texts(job.corpus, job.census, trained_on, seed_for(recipe.seed, Use.SAMPLING)).sample
    checked = folds[0].held if folds else new_texts(job.corpus, job.census, subset, _CHECKED_TEXTS)
    checks = CheckRows(job, [checked, recurring], are_held_out=bool(folds))

    problems = problems_of(job, recipe, trained_on, [fold.rest for fold in extra_folds])
    fitter = _Fitter(job, recipe, checks, validation)
    fit, held_out = fitter.run(problems, [fold.held for fold in extra_folds], checkpoint)
    store = fit.store(fitter.cutoff)
    held_out += [_scored(job, recipe, fit, store, fold.held) for fold in folds if fold.is_final]

    seen = None
    if held_out and len(recurring.numbers):
        seen = _scored(job, recipe, fit, store, recurring.thinned(most_scored_rows(job.head, recipe)))
    training = fit.training._replace(cutoff=fitter.recorded_cutoff, folds=len(extra_folds) or None)
    head, training = calibrated(job, recipe, training, Scored.joined(held_out) if held_out else None, seen)
    if job.is_taught and not (validation and validation.corpus is not job.corpus):
        training = training._replace(accuracy=None, positive=None)
    else:
        training = training._replace(agreement=None)
    if not (is_kept or recipe.max_size):
        return _model(job, recipe, fit.scorer(store), head, training)
    data = _finished(job, recipe, fit, store, head, training, checks)
    return sizing.within_size(fit, data, fitter.cutoff) if recipe.max_size else data
