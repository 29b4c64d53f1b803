"""TSV and CSV: finding the header and the delimiter, then splitting rows."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from streamlr._kernels.columns import Column
from streamlr._kernels.records import Status, find_records, screen, split_fields
from streamlr.errors import DataError
from streamlr.reading.lines import LineParser, problems_of
from streamlr.reading.naming import Selection, names_a_column, select_columns
from streamlr.reading.records import Cells, Origin, Records, Request, joined_texts

_SAMPLE_ROWS, _MOST_TITLE_ROWS, _MOST_COLUMNS = 200, 10, 4096
_QUOTED_CELL = re.compile(rb'"(?:[^"]++|"")*+"')
_QUOTED_ROW = re.compile(rb'"[^"\t]*"(?:\t"[^"\t]*")+\t*')


@dataclass
class _Sample:
    """The first records that are not blank, split into cells."""

    delimiter: str
    quoted: bool
    rows: list[list[str]]
    records: list[bytes]
    next_lines: list[int]

    @classmethod
    def of(cls, head: bytes, delimiter: str, quoted: bool) -> "_Sample":
        data = bytearray(head)
        records, _, lines = find_records(data, len(data), ord(delimiter) * quoted, True, 1 << 16)
        rows = np.flatnonzero(screen(records, _filler(delimiter)) != Status.BLANK)[:_SAMPLE_ROWS]
        records = records.take(rows)
        originals = list(records)
        width = min(_MOST_COLUMNS, 1 + max((record.count(delimiter.encode()) for record in originals), default=0))
        status, outputs = np.zeros(len(rows), np.uint8), np.arange(width, dtype=np.int32)
        columns = split_fields(records, status, ord(delimiter), quoted, outputs, 0, False)
        cells = [[column[row][:256].decode(errors="replace").strip() for column in columns] for row in range(len(rows))]
        for row in cells:
            while len(row) > 1 and not row[-1]:
                row.pop()
        return cls(delimiter, quoted, cells, originals, (lines[rows + 1] + 1).tolist())

    def header_row(self, request: Request) -> int | None:
        """The row that names the columns. Rows of one cell above it are titles."""
        if request.options.header is False:
            return None
        for index, row in enumerate(self.rows[:_MOST_TITLE_ROWS]):
            below = [other for other in self.rows[index + 1 :] if other != row]
            is_title = sum(map(bool, row)) == 1 and any(len(other) > 1 for other in below)
            if is_title and not (index == 0 and len(row) == 1 and self._is_named(row, below, request)):
                continue
            if request.options.header or self._is_named(row, below, request):
                return index
            if index == 0 and self._stands_out(row, below, request):
                return index
            break
        return 0 if request.options.header and self.rows else None

    @staticmethod
    def _is_named(row: list[str], below: list[list[str]], request: Request) -> bool:
        # "review" or "comment" can be a label or a whole text, but then the cell beside it gives that away.
        named = [names_a_column(cell, request) for cell in row]
        if len(row) == 2 and not all(named):
            first_is_label = row[0] in request.known_labels or any(other[0] == row[0] for other in below)
            if first_is_label or not all(not cell or _is_name(cell) for cell in row):
                return False
        return any(named) and (sum(named) > 1 or all(len(cell.split()) <= 6 for cell in row))

    def _stands_out(self, row: list[str], below: list[list[str]], request: Request) -> bool:
        """Whether the row looks like names that are not the usual ones."""
        if not all(not cell or _is_name(cell) for cell in row) or row[0] in request.known_labels or not below:
            return False
        first_cells = Counter(other[0] for other in below)
        if row[0] in first_cells:
            return False
        has_sentences = 2 * sum(any(" " in cell for cell in other) for other in below) > len(below)
        is_plain_label = len(row) == 2 and not self.quoted and (" " in row[1] or 2 * len(first_cells) > len(below))
        return has_sentences and not is_plain_label and (len(row) > 1 or " " not in row[0])


def _is_name(cell: str) -> bool:
    return bool(re.fullmatch(r'"?(?:[^\W\d][\w/()-]*(?:[ .][\w/()-]+)?|Unnamed: \d+)"?', cell)) and len(cell) <= 40


def _filler(delimiter: str) -> bytes:
    return b" \t\r\x1a" + delimiter.encode()


def _csv_sample(head: bytes, request: Request) -> _Sample:
    if request.options.delimiter:
        return _Sample.of(head, request.options.delimiter, True)

    def fit(sample: _Sample) -> tuple[int, float]:
        if (header := sample.header_row(request)) is not None:
            names = sample.rows[header]
            if named := sum(names_a_column(name, request) for name in names):
                return named + (len(names) > 1), len(names)
        # With no header to go by, the delimiter is the one that splits every row alike.
        width, rows = Counter(map(len, sample.rows)).most_common(1)[0] if sample.rows else (0, 0)
        return 0, rows - 1 / (1 + sum(len(row[0]) < 40 for row in sample.rows)) if width > 1 else 0

    return max((_Sample.of(head, delimiter, True) for delimiter in ",;\t|"), key=fit)


def _quotes_its_cells(tsv: _Sample) -> bool:
    """Spreadsheets, pandas and R quote TSV as CSV. It shows in quoted names or labels, or in doubled quotes."""
    cells = [cell for record in tsv.records for cell in record.split(b"\t") if b'"' in cell]
    if any(_QUOTED_ROW.fullmatch(record) for record in tsv.records[:1]):
        return True
    return any(b'""' in cell[1:-1] for cell in cells) and all(map(_QUOTED_CELL.fullmatch, cells))


def has_csv_header(head: bytes, request: Request) -> bool:
    sample = _csv_sample(head, request)
    header = sample.header_row(request)
    if header is None or len(names := sample.rows[header]) < 2 or sample.delimiter == "\t":
        return False
    return any(names_a_column(name, request) for name in names) and all(len(name.split()) <= 3 for name in names)


class TableParser(LineParser):
    def __init__(self, name: str, head: bytes, is_csv: bool, request: Request) -> None:
        sample = _csv_sample(head, request) if is_csv else _Sample.of(head, "\t", False)
        if not is_csv and _quotes_its_cells(sample):
            sample = _Sample.of(head, "\t", True)
        header = sample.header_row(request)
        self._delimiter, self._quoted = ord(sample.delimiter), sample.quoted
        self._filler = _filler(sample.delimiter)
        self.quoted_delimiter, self.leaves_bytes = self._delimiter * sample.quoted, not sample.quoted
        if header is None:
            self._selection, self._width = self._unnamed_columns(name, sample, request)
        else:
            self.first_line, self.header = sample.next_lines[header], sample.records[header]
            self.header_ending = b"\r\n" if self.header + b"\r\n" in head else b"\n"
            if screen(Column.of([self.header]), b"")[0] == Status.NOT_UTF8:
                raise DataError(f"{name}:{self.first_line - 1}: the header is not UTF-8; see --encoding")
            names = sample.rows[header]
            if len(names) == 2 and not any(names_a_column(cell, request) for cell in names):
                name += " (if its first row is data, pass --no-header)"
            self._selection, self._width = select_columns(name, names, request), len(names)

    @staticmethod
    def _unnamed_columns(name: str, sample: _Sample, request: Request) -> tuple[Selection, int]:
        options = request.options
        width = Counter(map(len, sample.rows)).most_common(1)[0][0] if sample.rows else 2
        given = [*options.text_column, options.label_column, request.weight_column]
        remembered = request.remembered.text_column
        if any(given) or (remembered and all(column.isdecimal() and int(column) <= width for column in remembered)):
            names = [str(number + 1) for number in range(width)]
            if not options.text_column and not remembered and width > 1:
                others = [column for column in names if column not in given]
                request = replace(request, options=replace(options, text_column=tuple(others[-1:])))
            if not options.label_column and not request.remembered.label_column and "1" not in given:
                request = replace(request, options=replace(request.options, label_column="1"))
        elif not any(sample.delimiter.encode() in record for record in sample.records) or (
            sample.quoted and width == 1
        ):
            names = ["text"]
            if request.labels == "needed" and sample.rows:
                raise DataError(f"{name}:{sample.next_lines[0] - 1}: expected a label, {sample.delimiter!r} and a text")
        elif sample.quoted and width > 2:
            raise DataError(
                f"{name} has {width} columns and no header that streamlr knows; "
                "choose them by number with --text-column and --label-column"
            )
        else:
            names = ["label", "text"]
        if names[-1] == "text":
            request = replace(request, remembered=replace(request.remembered, text_column=(), label_column=None))
        return select_columns(f"{name}, which has no header,", names, request), len(names)

    def screen(self, records: Column) -> np.ndarray:
        return screen(records, self._filler, self.header)

    def parse(self, origin: Origin, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        selection, used = self._selection, self._selection.used
        outputs = np.full(self._width, -1, np.int32)
        outputs[used] = np.arange(len(used))
        tabs_are_text = not self._quoted and self._width - 1 in selection.text
        fields = split_fields(records, status, self._delimiter, self._quoted, outputs, used[-1] + 1, tabs_are_text)
        columns: dict[int | None, Column] = dict(zip(used, fields, strict=True))
        reasons = {
            Status.OPEN_QUOTE: "a quote opens here and never closes",
            Status.TEXT_AFTER_QUOTE: 'text follows a closing quote; a quote inside a field is written ""',
            Status.TOO_FEW_FIELDS: f"the row has fewer than {self._width} fields, split by {chr(self._delimiter)!r}",
            Status.TOO_MANY_FIELDS: f"the row has more than {self._width} fields, split by {chr(self._delimiter)!r}",
        }
        return Records(
            origin,
            lines,
            joined_texts([columns[index] for index in selection.text]),
            columns.get(selection.label),
            columns.get(selection.weight),
            [Cells(columns[index]) for index in selection.keep],
            problems=problems_of(status, reasons),
        )
