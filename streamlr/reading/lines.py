"""Formats with one record a line: what they share, and the three that have no named columns."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from streamlr._kernels.base.columns import Column, flag_cells
from streamlr._kernels.reading.fields import split_fasttext
from streamlr._kernels.reading.numbers import parse_named_rows
from streamlr._kernels.reading.records import Status, find_records, screen
from streamlr.options import MAX_ROW_BYTES
from streamlr.reading.layout import Layout
from streamlr.reading.records import NOT_UTF8, Cells, Origin, Records, replaced
from streamlr.reading.runs import LONG_ROW, TOO_LONG, Run

FILLER = b" \t\r\x1a"  # a line of only these is blank; the last is the end-of-file mark of DOS


def problems_of(status: np.ndarray, reasons: Mapping[Status, str]) -> dict[int, str]:
    rows = np.flatnonzero(status > Status.BLANK).tolist()
    return {row: reasons.get(status[row], NOT_UTF8) for row in rows}


class LineParser(ABC):
    """Obeys a layout, and decides nothing."""

    numbers_per_row = 1

    def __init__(self, layout: Layout, origin: Origin) -> None:
        self.layout, self.origin = layout, origin

    def find(self, data: np.ndarray, is_last: bool, most: int) -> tuple[Column, np.ndarray, np.ndarray]:
        return find_records(data, is_last, most)

    def screen(self, records: Column) -> np.ndarray:
        return screen(records, FILLER)

    @abstractmethod
    def parse(self, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        """Read the FINE records, and note in `status` any that prove to be otherwise. It may change their bytes."""

    def written(self, run: Run) -> Column:
        """A copy of the records as they stand in the file."""
        return Column(run.data.tobytes(), run.offsets[:-1], run.offsets[1:])

    def read(self, run: Run, wants_raw: bool = False) -> Records:
        status, lines = self.screen(run.records), run.lines[:-1]
        if not self.origin.offset:
            status[: max(0, self.layout.skipped_records - run.records_before)] = Status.BLANK
        if self.origin.unit == "row":
            lines = np.arange(len(lines)) + run.records_before + 1
        raw = self.written(run) if wants_raw else None
        records = self.parse(lines, run.records, status)
        records.raw = raw
        for row in records.problems:
            if run.records[row] == LONG_ROW:
                records.problems[row] = TOO_LONG
        is_record = status != Status.BLANK
        return records if is_record.all() else records.take(is_record)


class TextParser(LineParser):
    def screen(self, records: Column) -> np.ndarray:
        return screen(records, b"")

    def parse(self, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        kept = [Cells(records)] * len(self.layout.kept_columns)
        return Records(self.layout, self.origin, lines, records, kept=kept, problems=problems_of(status, {}))


class FastTextParser(LineParser):
    _LABEL = rb"(?:^|[ \t]+)__label__[^ \t]*"

    def parse(self, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        labels, texts, may_have_more = split_fasttext(records)
        if len(rows := np.flatnonzero(may_have_more)):  # a label may stand anywhere, though it seldom does
            label, rests = re.compile(self._LABEL), list(texts.take(rows))
            found = [
                first + b" " + b" ".join(label.findall(rest))
                for first, rest in zip(labels.take(rows), rests, strict=True)
            ]
            labels = replaced(labels, rows, Column.of(found))
            texts = replaced(texts, rows, Column.of([label.sub(b"", rest) for rest in rests]))
        kept = [Cells(labels if name == "label" else texts) for name in self.layout.kept_columns]
        records_read = Records(self.layout, self.origin, lines, texts, labels, kept=kept)
        records_read.problems = problems_of(status, {})
        records_read.texts_are_as_read = not len(rows)
        return records_read


class DenseParser(LineParser):
    """A label and numbers, as `featurize` writes them."""

    def __init__(self, layout: Layout, origin: Origin) -> None:
        super().__init__(layout, origin)
        self.numbers_per_row = layout.width - 1

    def parse(self, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        values = np.empty((len(records), self.numbers_per_row), np.float32)
        labels, fits = parse_named_rows(records, values)
        fits &= ~flag_cells(labels, b"\t", MAX_ROW_BYTES)
        status[~fits & (status != Status.BLANK)] = Status.TOO_FEW_FIELDS
        values[~fits] = 0
        reasons = {Status.TOO_FEW_FIELDS: f"expected a label and {self.numbers_per_row} finite numbers"}
        kept = [Cells(labels)] * len(self.layout.kept_columns)
        return Records(
            self.layout, self.origin, lines, values, labels, kept=kept, problems=problems_of(status, reasons)
        )
