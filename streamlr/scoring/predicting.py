"""Scoring an input into an output."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from streamlr._kernels.columns import Column
from streamlr.cluster.mapping import map_anywhere
from streamlr.errors import DataError
from streamlr.model.model import Model
from streamlr.options import InputOptions, RunOptions
from streamlr.reading.records import Records
from streamlr.scoring.rendering import OutputOptions, Renderer
from streamlr.scoring.summary import Gates, Tally, enforce
from streamlr.system.outputs import compressing, extension

_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}


class _Passer:
    """Writes filtered records of one or more files as one file of the same kind."""

    def __init__(self, file: BinaryIO, closing: ExitStack) -> None:
        self._file, self._closing = file, closing
        self._layout: Any = None
        self._unfinished_line = False

    def write(self, passing: Any, header: bytes, name: str) -> None:
        layout = header if isinstance(passing, bytes) else passing.schema
        if self._layout is None:
            self._layout = layout
            if isinstance(passing, bytes):
                self._file.write(header)
            else:
                from pyarrow.parquet import ParquetWriter

                self._parquet = self._closing.enter_context(ParquetWriter(self._file, layout))
        if type(layout) is not type(self._layout) or (
            header.rstrip() != self._layout.rstrip() if isinstance(layout, bytes) else layout != self._layout
        ):
            raise DataError(f"{name} has other columns than the input before it, so --filter cannot join them")
        if not isinstance(passing, bytes):
            self._parquet.write_batch(passing)
        elif passing:
            self._file.write(b"\n" * self._unfinished_line + passing)
            self._unfinished_line = not passing.endswith(b"\n")


@dataclass
class Prediction:
    """All that `predict` was asked to do, apart from the files."""

    model: Model
    reading: InputOptions
    output: OutputOptions
    gates: Gates
    run: RunOptions
    summarizes: bool = False

    def renderer(self, path: str) -> Renderer:
        return Renderer(self.model, self.output, self.output.output_format or _FORMATS.get(extension(path), "tsv"))

    def write(self, source: Any, file: BinaryIO, path: str, tally: Tally) -> None:
        """Score the source into the open file that will be `path`, adding to the tally."""
        model, renderer, skip = self.model, self.renderer(path), self.reading.skip_bad_rows
        filters, measures = self.output.filter is not None, self.summarizes or bool(self.gates.changed())

        def work(records: Records) -> tuple[Any, bytes, str, Tally]:
            bad_rows = records.bad_rows(skip)
            own = Tally(bad_rows, len(records) - bad_rows.total)
            counts = (
                np.zeros((len(records), 2), np.int32) if measures and isinstance(records.features, Column) else None
            )
            try:
                scores = model.scores(records.features, counts)
            except DataError as error:
                raise DataError(f"{records.origin.name}: {error}") from None
            values, best = (scores, None) if model.task == "rating" else model.probabilities(scores)
            if measures:
                rows = records.readable()
                own.measure(
                    model, values[rows], None if best is None else best[rows], None if counts is None else counts[rows]
                )
            result = renderer.passing(records, values) if filters else renderer.lines(records, values, best)
            return result, records.header, records.origin.name, own

        request = model.request(self.reading, labels="ignored", keep=self.output.keep, raw=filters)
        with compressing(file, path) as out, ExitStack() as closing:
            out.write(renderer.header)
            passer = _Passer(out, closing)
            for result, header, name, own in map_anywhere(work, source, request, self.run, "scoring"):
                tally.add(own)
                if filters:
                    passer.write(result, header, name)
                else:
                    out.write(result)
                file.flush()

    def enforce_gates(self, tally: Tally, name: str) -> None:
        if self.gates.changed():
            figures = tally.figures(self.model)
            enforce(self.gates, figures | {"confidence": figures["mean_confidence"]}, name)
