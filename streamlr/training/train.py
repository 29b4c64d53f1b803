"""Training one model, with its validation, gates and checkpoint."""

from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from typing import Any

from xxhash import xxh3_64, xxh3_64_hexdigest

from streamlr.errors import DataError, note, quoted
from streamlr.evaluation.named_metrics import value_of
from streamlr.gates import enforce
from streamlr.model.model import Model
from streamlr.reading.label_sets import LabelSet
from streamlr.training.corpus import Corpus
from streamlr.training.epochs import Checkpoint
from streamlr.training.fitting import fit, held_out_metrics
from streamlr.training.job import HeldOut
from streamlr.training.preparing import Prepared, prepare
from streamlr.training.splitting import all_rows, different_rows
from streamlr.training.subsets import Subset


def _checkpoint(path: str, prepared: Prepared, validation: HeldOut | None) -> Checkpoint:
    job, start = prepared.job, xxh3_64()
    if job.start:
        for array in job.start.scorer.stored()[1].values():
            start.update(array.tobytes())
    facts = [
        job.corpus.fingerprint(),
        job.head.labels,
        job.start and (job.start.head.as_facts(), job.start.training),
        asdict(prepared.recipe),
        job.vectors and job.vectors.fingerprint,
        validation and validation.corpus.fingerprint(),
        start.hexdigest(),
        job.corpus.run.scheduler and prepared.options.shards,
    ]
    return Checkpoint(path, xxh3_64_hexdigest(repr(facts).encode()))


def _report_stray_labels(model: Model, met: LabelSet) -> None:
    """A label on one row among many is often a title, a total or a slip."""
    rows = dict(zip(model.labels, model.data.training.label_rows, strict=True))
    strays = [(name, *place) for name, place in zip(met.names, met.places, strict=True) if rows[name] <= 1 and place[1]]
    if 0 < len(strays) <= 5 and model.head.is_exclusive and sum(rows.values()) >= 10 * len(rows):
        for name, origin, line in strays:
            note(f"{origin.place(line)}: no other row was trained on with the label {quoted(name)}; is it meant?")


def held_out(corpus: Corpus, rows: Subset, share: float) -> tuple[Subset, HeldOut]:
    """The rest, and about this share of the rows. Each label keeps a text in the rest."""
    rest, held = rows.hold_out(max(share, 1.01 / max(2, rows.expected_texts)), for_good=True)
    if not all(len(different_rows(corpus, part, 1).numbers) for part in (rest, held)):
        raise DataError("the rows have too few different texts to hold some out")
    return rest, HeldOut(corpus, held)


def validation_rows(prepared: Prepared, rows: Subset) -> tuple[Subset, HeldOut | None]:
    """The rows to train on, and those to validate on."""
    if corpus := prepared.validation:
        return rows, HeldOut(corpus, Subset.everything(corpus.rows))
    if prepared.recipe.valid_share:
        return held_out(prepared.job.corpus, rows, prepared.recipe.valid_share)
    return rows, None


def train_prepared(prepared: Prepared) -> Model:
    job, recipe, options = prepared.job, prepared.recipe, prepared.options
    rows, validation = validation_rows(prepared, all_rows(job.corpus, recipe.seed))
    checkpoint = _checkpoint(options.checkpoint, prepared, validation) if options.checkpoint else None
    model = fit(job, recipe, rows, validation, checkpoint, finishes=True)
    _report_stray_labels(model, job.corpus.labels)
    if validation is None:
        return model
    metrics = held_out_metrics(model, validation)
    enforce(prepared.gates, partial(value_of, metrics), "the validation rows")
    accuracy = metrics["accuracy"] if model.labels else None
    training = model.data.training._replace(accuracy=accuracy, held_out_rows=metrics["rows"])
    return Model(model.data._replace(training=training))


def train_with_labels(source: Any, options: dict[str, Any], labels: Iterable[str] = ()) -> Model:
    with prepare(source, options, labels) as prepared:
        return train_prepared(prepared)
