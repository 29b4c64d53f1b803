"""Scoring an input into an output."""

from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr.cluster.mapping import map_anywhere
from streamlr.errors import DataError
from streamlr.model.model import Model
from streamlr.options import InputOptions, RunOptions
from streamlr.reading.layout import Layout
from streamlr.reading.records import Records
from streamlr.scoring.filtering import FilterWriter
from streamlr.scoring.rendering import OutputOptions, Renderer
from streamlr.scoring.summary import Gates, Tally, enforce
from streamlr.system.kinds import FORMATS_BY_EXTENSION, expect_fitting_name, extension
from streamlr.system.outputs import compressing, is_stream
from streamlr.values import Value

_SCORES_BY_NAME = {"csv": "csv", "jsonl": "jsonl", "json": "jsonl"}


class Prediction(Value):
    """All that `predict` was asked to do, apart from the files."""

    model: Model
    reading: InputOptions
    output: OutputOptions
    gates: Gates
    run: RunOptions
    summarizes: bool = False

    @property
    def kept_columns(self) -> tuple[str, ...]:
        """A document's path comes first."""
        has_paths = self.reading.format == "documents" and self.output.filter is None
        return tuple(dict.fromkeys(["path", *self.output.keep])) if has_paths else self.output.keep

    @property
    def measures(self) -> bool:
        """Whether there are metrics to give, which takes every row."""
        return self.summarizes or bool(self.gates.changed())

    def renderer(self, path: str) -> Renderer:
        format = self.output.output_format or _SCORES_BY_NAME.get(FORMATS_BY_EXTENSION.get(extension(path), ""), "tsv")
        if self.output.filter is None:
            names = [format, "text", "json"] if format == "jsonl" else [format, "text"]
            expect_fitting_name(path, f"scores as {format}", names)
        return Renderer(self.model.head, replace(self.output, keep=self.kept_columns), format)

    def write(self, source: Any, file: BinaryIO, path: str, tally: Tally) -> None:
        """Score the source into the open file that will be `path`, adding to the tally."""
        model, renderer, skip = self.model, self.renderer(path), self.reading.skip_bad_rows
        filters, measures = self.output.filter is not None, self.measures

        def work(records: Records) -> tuple[Any, Layout, str, Tally]:
            bad_rows = records.bad_rows(skip)
            own = Tally(bad_rows, len(records) - bad_rows.total)
            counts = (
                np.zeros((len(records), 2), np.int32) if measures and isinstance(records.features, Column) else None
            )
            try:
                answers = model.answers(records.features, counts)
            except DataError as error:
                raise DataError(f"{records.origin.name}: {error}") from None
            if measures:
                rows = records.readable()
                own.measure(model, answers.take(rows), None if counts is None else counts[rows])
            result = renderer.passing(records, answers) if filters else renderer.lines(records, answers)
            return result, records.layout, records.origin.name, own

        request = model.request(
            self.reading, labels="ignored", keep=self.kept_columns, raw=filters, prompt=is_stream(path)
        )
        if self.output.all_probabilities:
            request = request.with_width(len(model.head.labels))
        with compressing(file, path) as out, FilterWriter(out, path if filters else "") as filtered:
            out.write(renderer.header)
            for result, layout, name, own in map_anywhere(work, source, request, self.run, "scoring"):
                tally.add(own)
                if filters:
                    filtered.write(result, layout, name)
                else:
                    out.write(result)
                file.flush()
        tally.bad_rows.expect_others(tally.scored)

    def enforce_gates(self, tally: Tally, name: str) -> None:
        if self.gates.changed():
            metrics = tally.metrics(self.model)
            enforce(self.gates, metrics | {"confidence": metrics["mean_confidence"]}, name)
