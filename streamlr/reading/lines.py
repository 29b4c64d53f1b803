"""Formats with one record a line: what they share, and the three that have no named columns."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from streamlr._kernels.columns import Column, flag_cells
from streamlr._kernels.numbers import parse_named_rows
from streamlr._kernels.records import Status, screen, split_fasttext
from streamlr.errors import DataError
from streamlr.options import MAX_DIMENSION, MAX_ROW_BYTES
from streamlr.reading.naming import select_columns
from streamlr.reading.records import Cells, Chunk, Origin, Records, Request
from streamlr.reading.streams import Run, Stream
from streamlr.system.rereading import KeptFile, Span


def problems_of(status: np.ndarray, reasons: Mapping[Status, str]) -> dict[int, str]:
    unreadable = "the row is not valid UTF-8, or not in the encoding given; name the right one with --encoding"
    return {row: reasons.get(status[row], unreadable) for row in np.flatnonzero(status).tolist()}


class LineParser(ABC):
    first_line = 1  # of the data
    header = header_ending = b""
    quoted_delimiter = 0
    leaves_bytes = False  # whether `parse` is sure to change none

    def screen(self, records: Column) -> np.ndarray:
        return screen(records, b" \t\r\x1a")

    @abstractmethod
    def parse(self, origin: Origin, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        """Read records that are not blank. It may change their bytes."""

    def chunks(self, stream: Stream, origin: Origin, request: Request) -> Iterator[Chunk]:
        file = stream.kept() if request.spans and self.leaves_bytes else None
        for run in stream.runs(request.most_rows, self.quoted_delimiter):
            yield partial(self._parse_run, run, origin, request.raw, stream.advance(), file)

    def _parse_run(self, run: Run, origin: Origin, wants_raw: bool, file_bytes: int, file: KeptFile | None) -> Records:
        status = self.screen(run.records)
        rows = status != Status.BLANK
        if not origin.offset and run.lines[0] < self.first_line:
            rows &= run.lines[:-1] >= self.first_line
        raw = None
        if wants_raw:
            raw = Column(run.records.data[: run.offsets[-1]].tobytes(), run.offsets[:-1], run.offsets[1:]).take(rows)
        picked = slice(None) if rows.all() else rows
        records = self.parse(origin, run.lines[:-1][picked], run.records.take(picked), status[picked])
        records.raw, records.header, records.file_bytes = raw, self.header + self.header_ending, file_bytes
        if file and isinstance(records.features, Column) and records.features.data is run.records.data:
            records.span = Span.of(file, run.position, run.records.data[: run.offsets[-1]])
        return records


class _FixedColumns(LineParser):
    """A format whose columns are always these."""

    names = ("label", "text")

    def __init__(self, name: str, request: Request) -> None:
        only_columns = Request(labels="ignored", keep=request.keep, weight_column=request.weight_column)
        self._keep = select_columns(name, self.names, only_columns).keep
        if request.weight_column or any(name not in self.names for name in request.options.text_column):
            raise DataError(f"{name} has no columns to choose from; if it is a table, give its --format")


class TextParser(_FixedColumns):
    names = ("text",)  # type: ignore[assignment]

    def screen(self, records: Column) -> np.ndarray:
        return screen(records, b"")

    def parse(self, origin: Origin, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        kept = [Cells(records)] * len(self._keep)
        return Records(origin, lines, records, kept=kept, problems=problems_of(status, {}))


class FastTextParser(_FixedColumns):
    leaves_bytes = True

    def parse(self, origin: Origin, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        columns = split_fasttext(records)
        kept = [Cells(columns[index]) for index in self._keep]
        return Records(origin, lines, columns[1], columns[0], kept=kept, problems=problems_of(status, {}))


class DenseParser(_FixedColumns):
    """A label and numbers, as `featurize` writes them."""

    def __init__(self, name: str, head: bytes, request: Request) -> None:
        super().__init__(name, request)
        widths = Counter(line.rstrip().count(b"\t") for line in head.split(b"\n", 9)[:9] if line.strip())
        self._dimension = widths.most_common(1)[0][0] if widths else 1
        if not 1 <= self._dimension <= MAX_DIMENSION:
            raise DataError(f"{name}:1: expected a label and 1 to {MAX_DIMENSION:,} numbers, split by tabs")
        if 1 in self._keep:
            raise DataError(f"{name} holds numbers, so it has no text to --keep")

    def chunks(self, stream: Stream, origin: Origin, request: Request) -> Iterator[Chunk]:
        return super().chunks(stream, origin, request.with_width(self._dimension))

    def parse(self, origin: Origin, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        values = np.empty((len(records), self._dimension), np.float32)
        labels, fits = parse_named_rows(records, values)
        fits &= ~flag_cells(labels, b"\t", MAX_ROW_BYTES)
        status[~fits], values[~fits] = Status.TOO_FEW_FIELDS, 0
        problems = problems_of(
            status, {Status.TOO_FEW_FIELDS: f"expected a label and {self._dimension} finite numbers"}
        )
        return Records(origin, lines, values, labels, kept=[Cells(labels)] * len(self._keep), problems=problems)
