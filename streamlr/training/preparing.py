"""From a source and options to a Job: reading the rows, and refusing those that cannot make a model."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from streamlr.errors import DataError, OptionError, quoted
from streamlr.evaluation.judging import no_shared_label
from streamlr.model.model import Model, load
from streamlr.options import InputOptions, Recipe, RunOptions, SourceOptions, TrainOptions, expect_no_others
from streamlr.reading.files import paths_of
from streamlr.reading.label_sets import WRONG_COLUMN_HINT, LabelSet
from streamlr.reading.records import BadRows, Request
from streamlr.reading.spelling import folded, sorted_labels, standard_label
from streamlr.training.continuing import expect_same_vectors, inherited_recipe
from streamlr.training.corpus import Corpus
from streamlr.training.fitting import Job
from streamlr.training.subsets import Subset
from streamlr.vectors.index import open_vectors


@dataclass
class Prepared:
    job: Job
    recipe: Recipe
    request: Request
    options: TrainOptions
    validation: Corpus | None

    def all_rows(self, seed: int) -> Subset:
        return Subset.everything(self.job.corpus.rows, seed)


def _name(source: Any) -> str:
    paths = paths_of(source)
    return "the input" if paths is None or len(paths) != 1 else "standard input" if paths == ["-"] else paths[0]


def _expect_learnable(corpus: Corpus, recipe: Recipe, name: str, is_continued: bool) -> None:
    labels = corpus.labels
    if corpus.rows == 0:
        skipped = f": all {corpus.bad_rows.total:,} are bad, such as {corpus.bad_rows}" if corpus.bad_rows.total else ""
        raise DataError(f"{name} has no rows to train on{skipped}")
    if corpus.rows == 1 and not is_continued:
        raise DataError(f"{name} has only one row; training needs at least two")
    if recipe.task == "multi-label" and not labels.names:
        raise DataError(f"no row of {name} has a label")
    if recipe.task != "classes":
        return
    if len(labels.names) == 1:
        raise DataError(f"{name} has only one class, {quoted(labels.names[0])}; training needs at least two labels")
    if len(labels.names) > max(8, 0.8 * corpus.rows) and not is_continued:
        raise DataError(
            f"{name}: nearly every label is distinct ({len(labels.names):,} in {corpus.rows:,} rows). "
            + WRONG_COLUMN_HINT
        )
    if recipe.multi_label is None:
        labels.expect_no_lists(is_multi_label=False)


def _settle_labels(corpus: Corpus, recipe: Recipe, request: Request, given: dict[str, Any]) -> None:
    """The verdicts that need every label of the input."""
    if recipe.task == "classes" and (missing := corpus.labels.placeholders()):
        bad = BadRows(
            corpus.rows, *corpus.labels.place_of(missing[0]), f"the label {quoted(missing[0])} stands among numbers"
        )
        corpus.drop_labels(missing)
        bad = bad._replace(total=bad.total - corpus.rows)
        if not request.options.skip_bad_rows:
            raise bad.error(bad.total + corpus.rows)
        corpus.bad_rows = corpus.bad_rows.plus(bad)
    if recipe.task == "classes" and "loss" not in given and not corpus.known_labels:
        corpus.labels.expect_no_probabilities()
    if request.options.exact_labels is None and not request.exact_labels:
        corpus.labels.expect_one_spelling_of_codes()
    if recipe.task == "multi-label" and corpus.layout and not corpus.layout.label_separator:
        corpus.labels.expect_no_lists(is_multi_label=True)


def _all_labels(corpus: Corpus, recipe: Recipe) -> list[str]:
    """With a column or a mark for each label, also those that no row has."""
    layout, names = corpus.layout, corpus.labels.names
    if layout is None or recipe.task != "multi-label" or layout.label_map:
        return names
    columns = layout.label_columns if len(layout.label_columns) > 1 else map(str, range(layout.label_marks))
    met = set(map(folded, names))
    return [*names, *(name for name in map(standard_label, columns) if folded(name) not in met)]


def _read_validation(source: Any, job: Job, request: Request, task: str) -> Corpus:
    corpus = Corpus(job.corpus.run, tuple(job.labels))
    like_training = replace(request, weight_column=None, trained=job.corpus.layout, known_labels=tuple(job.labels))
    corpus.read(source, like_training, task)
    corpus.bad_rows.report()
    if corpus.rows == 0:
        raise DataError(f"{_name(source)} has no rows to validate on")
    job.corpus.expect_dimension(corpus.dimension, _name(source))
    if unseen := corpus.labels.names[len(job.labels) :]:
        shared = corpus.map(lambda batch, _: (batch.targets < len(job.labels)).any(), Subset.everything(corpus.rows, 0))
        if not any(shared):
            raise no_shared_label(_name(source), unseen, job.labels)
    return corpus


@contextmanager
def prepare(source: Any, options: dict[str, Any], labels: Iterable[str] = ()) -> Iterator[Prepared]:
    """`labels` are part of the model whether or not a row has them."""
    options = {name: value for name, value in options.items() if value is not None}
    given = {entry.name: options[entry.name] for entry in fields(Recipe) if entry.name in options}
    recipe, reading, run = Recipe.take(options), InputOptions.take(options), RunOptions.take(options)
    sources, training = SourceOptions.take(options), TrainOptions.take(options)
    expect_no_others(options)
    if reading.implies_multi_label and recipe.multi_label is None and training.init is None:
        recipe = replace(recipe, multi_label=True)
    vectors, start = open_vectors(sources.vectors), None
    request = Request(reading, weight_column=sources.weight_column, spans=not run.scheduler)
    if training.init is not None:
        start = (training.init if isinstance(training.init, Model) else load(training.init, vectors)).parts
        recipe, request = (
            inherited_recipe(start, given),
            replace(request, trained=start.layout, known_labels=tuple(start.labels)),
        )
    if training.valid is not None and recipe.valid_share:
        raise OptionError("give --valid or --valid-share, not both")
    if training.min_accuracy is not None and (
        recipe.task == "rating" or (training.valid is None and not recipe.valid_share)
    ):
        raise OptionError("--min-accuracy needs a model with labels, and --valid or --valid-share")
    paths_of(training.valid)
    known = tuple(LabelSet.unique([*(start.labels if start else ()), *labels]))

    with ExitStack() as stack:
        if run.scheduler:
            from streamlr.training.distributed import cluster_job

            job = stack.enter_context(cluster_job(run, known, training.shards))
        else:
            job = Job(Corpus(run, known), [])
        corpus = job.corpus
        corpus.read(source, request, recipe.task)
        _settle_labels(corpus, recipe, request, given)
        _expect_learnable(corpus, recipe, _name(source), bool(known))
        corpus.bad_rows.report()
        corpus.labels.report()
        if corpus.dimension and vectors:
            raise OptionError(f"{_name(source)} holds dense features already, so --vectors has no words to look up")
        if not (corpus.dimension or vectors or recipe.ngrams or recipe.char_range[0]):
            raise OptionError("--ngrams 0 leaves no features; add --vectors or --char-ngrams")
        if not (corpus.dimension or corpus.text_bytes or known):
            raise DataError(f"every text in {_name(source)} is empty; is --text-column right?")
        if start:
            expect_same_vectors(start, vectors, corpus.dimension)
        job.labels, job.vectors, job.start = sorted_labels(_all_labels(corpus, recipe)), vectors, start
        if job.labels:
            numbers = {label: number for number, label in enumerate(job.labels)}
            corpus.renumber_labels(np.array([numbers[label] for label in corpus.labels.names], np.uint32))
        validation = None if training.valid is None else _read_validation(training.valid, job, request, recipe.task)
        yield Prepared(job, recipe, request, training, validation)


def held_out_count(share: float, rows: int) -> int:
    return min(rows - 1, max(1, math.ceil(share * rows)))
