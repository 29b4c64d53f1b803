"""streamlr.train."""

import io
import os
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from xxhash import xxh3_64_hexdigest

from streamlr.errors import GateError, note, quoted
from streamlr.model.model import Model
from streamlr.model.parts import write_parts
from streamlr.reading.label_sets import LabelSet
from streamlr.training.epochs import Checkpoint
from streamlr.training.fitting import Held, fit, held_out_figures
from streamlr.training.preparing import Prepared, held_out_count, prepare
from streamlr.training.subsets import Subset


def _checkpoint(path: str, prepared: Prepared, validation: Held | None) -> Checkpoint:
    job, start = prepared.job, io.BytesIO()
    if job.start:
        write_parts(job.start, start)
    facts = [
        job.corpus.fingerprint(),
        job.labels,
        asdict(prepared.recipe),
        job.vectors and job.vectors.fingerprint,
        validation and validation.corpus.fingerprint(),
        xxh3_64_hexdigest(start.getbuffer()),
        job.corpus.run.scheduler and prepared.options.shards,
    ]
    return Checkpoint(path, xxh3_64_hexdigest(repr(facts).encode()))


def _report_stray_labels(model: Model, met: LabelSet) -> None:
    """A label on one row among many is often a title, a total or a slip."""
    rows = dict(zip(model.labels, model.parts.training["label_rows"], strict=True))
    strays = [(name, *place) for name, place in zip(met.names, met.places, strict=True) if rows[name] <= 1 and place[1]]
    if 0 < len(strays) <= 5 and model.task == "classes" and sum(rows.values()) >= 10 * len(rows):
        for name, origin, line in strays:
            note(f"{origin.place(line)}: no other row was trained on with the label {quoted(name)}; is it meant?")


def validation_rows(prepared: Prepared, rows: Subset) -> tuple[Subset, Held | None]:
    """The rows to train on, and those to validate on."""
    if corpus := prepared.validation:
        return rows, Held(corpus, Subset.everything(corpus.rows, rows.seed))
    if prepared.recipe.valid_share and rows.count > 1:
        rows, held = rows.hold_out(held_out_count(prepared.recipe.valid_share, rows.count))
        return rows, Held(prepared.job.corpus, held)
    return rows, None


def train_prepared(prepared: Prepared) -> Model:
    job, recipe, options = prepared.job, prepared.recipe, prepared.options
    rows, validation = validation_rows(prepared, prepared.all_rows(recipe.seed))
    checkpoint = _checkpoint(options.checkpoint, prepared, validation) if options.checkpoint else None
    model = fit(job, recipe, rows, validation, checkpoint, spell=True)
    _report_stray_labels(model, job.corpus.labels)
    assert job.corpus.layout is not None
    model.parts.layout = job.corpus.layout.stored()
    if validation and recipe.task != "rating":
        accuracy = held_out_figures(model, validation)["accuracy"]
        model.parts.training |= {"accuracy": accuracy, "held_out_rows": validation.subset.count}
        if options.min_accuracy is not None and accuracy < options.min_accuracy:
            raise GateError(f"the validation accuracy is {accuracy:.4f}, below --min-accuracy {options.min_accuracy}")
    return model


def train_with_labels(source: Any, options: dict[str, Any], labels: Iterable[str] = ()) -> Model:
    with prepare(source, options, labels) as prepared:
        return train_prepared(prepared)


def train(source: Any, **options: Any) -> Model:
    """Train a model.

    `source` is a path, a list of paths, an iterable of (label, text), a pandas data frame, or a tuple
    of two pandas columns (labels, texts). The options are those of `streamlr train`, with underscores.
    """
    model = train_with_labels(source, options)
    remove_checkpoint(options)
    return model


def remove_checkpoint(options: dict[str, Any]) -> None:
    if options.get("checkpoint"):
        os.unlink(options["checkpoint"])
