"""train, cv, tune and audit."""

import os
import shlex
from contextlib import nullcontext
from functools import partial
from typing import Any, Unpack

from streamlr.api.model import Model
from streamlr.display.training import AuditResult, CrossValidationResult, TuningResult
from streamlr.option_values import names
from streamlr.options import as_arguments, as_call
from streamlr.public import public
from streamlr.reading.files import paths_of
from streamlr.reading.layout import Layout
from streamlr.system.kinds import PathName, expect_replaceable
from streamlr.system.outputs import open_output, refuse_overwriting
from streamlr.training.train import train_with_labels
lazy from streamlr import keywords
lazy from streamlr.scoring.cells import table_format, write_table
lazy from streamlr.training.judging import auditing, tuning
lazy from streamlr.training.judging.cross_validation import cross_validate


def _model_file(source: Any, output: PathName | None, options: dict[str, Any]) -> Any:
    """It is opened before the work, which may be long. The --init model may be the output, since it is read first."""
    vectors = options.get("vectors")
    checkpoint = options.get("checkpoint")
    read = [*(paths_of(source) or ()), *(paths_of(options.get("valid")) or ()), getattr(vectors, "path", vectors)]
    read.append(getattr(options.get("teacher"), "path", options.get("teacher")))
    refuse_overwriting([output, checkpoint], read)
    if checkpoint:
        expect_replaceable(checkpoint, "checkpoint")
    return nullcontext() if output is None else open_output(output, "model")


@public("train")
def train(source: Any, output: PathName | None = None, **options: Unpack[keywords.Train]) -> Model:
    """Train a model, and with `output`, save it.

    `source` is a path, a list of paths, a table, or an iterable of (label, text).
    """
    with _model_file(source, output, dict(options)) as file:
        model = Model(train_with_labels(source, dict(options)))
        if file:
            model.data.write(file)
    if checkpoint := options.get("checkpoint"):
        os.unlink(checkpoint)
    return model


@public("cv")
def cv(source: Any, **options: Unpack[keywords.Cv]) -> CrossValidationResult:
    """Estimate a recipe's metrics by K-fold cross-validation."""
    return CrossValidationResult(cross_validate(source, dict(options)))


@public("tune")
def tune(source: Any, output: PathName | None = None, **options: Unpack[keywords.Tune]) -> TuningResult:
    """Search for better options. Those that are given stay fixed. The result's `model` is the best one."""
    given: dict[str, Any] = {name: value for name, value in options.items() if name not in ("time", "metric")}
    with _model_file(source, output, given) as file:
        data, facts = tuning.tune(source, dict(options))
        model = Model(data)
        if file:
            model.data.write(file)
    if output is not None and isinstance(source, tuple) and paths_of(source):
        words = "streamlr", "train", *map(str, source), "-o", str(output), *as_arguments(given | facts["options"])
        return TuningResult(facts | {"command": shlex.join(words)}, model)
    given = {name: value for name, value in given.items() if name != "valid" or isinstance(value, str)}
    return TuningResult(facts | {"command": f"streamlr.train(source, {as_call(given | facts['options'])})"}, model)


def _like_rows(rows: Any, layout: Layout, keep: tuple[str, ...], frame: Any) -> Any:
    """The audit's frame with the index of these rows of a pandas frame, and with their own cells."""
    frame = frame.set_axis(rows.index)
    own = {str(name): name for name in rows.columns}
    sources = dict(zip(frame.columns[-1 - len(keep) : -1], keep, strict=True))
    if len(layout.label_columns) == 1 and not layout.label_map:
        sources["label"] = layout.label_columns[0]
    for name, source in sources.items():
        if source in own:
            frame[name] = rows[own[source]].array
    return frame


@public("audit")
def audit(source: Any, output: PathName | None = None, **options: Unpack[keywords.Audit]) -> AuditResult:
    """List the rows that are likeliest to be mislabelled, and with `output`, write them as TSV, CSV or JSON Lines."""
    refuse_overwriting([output], paths_of(source) or ())
    format = table_format(output or "")
    with nullcontext() if output is None else open_output(output) as file:
        facts, labels, layout = auditing.audit(source, dict(options))
        if file and output is not None:
            write_table(file, output, format, facts["columns"], facts["suspects"])
    if not hasattr(source, "iloc"):
        return AuditResult(facts, labels)
    suspects = source.iloc[[suspect["row"] - 1 for suspect in facts["suspects"]]]
    return AuditResult(facts, labels, partial(_like_rows, suspects, layout, names(options.get("keep") or ())))
