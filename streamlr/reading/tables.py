"""TSV and CSV."""

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.reading.fields import find_names, split_fields, split_record
from streamlr._kernels.reading.records import Status, find_records, screen
from streamlr.errors import DataError
from streamlr.reading.layout import Dialect, Layout
from streamlr.reading.lines import FILLER, LineParser, problems_of
from streamlr.reading.names import USUAL_LABEL_NAMES, USUAL_TEXT_NAMES, simplified
from streamlr.reading.records import Cells, Origin, Records

_USUAL_NAMES = USUAL_TEXT_NAMES | USUAL_LABEL_NAMES


class TableParser(LineParser):
    def __init__(self, layout: Layout, origin: Origin) -> None:
        super().__init__(layout, origin)
        self._dialect = layout.dialect or Dialect()
        self._header = layout.header_line.rstrip(b"\r\n")
        places = {name: place for place, name in enumerate(layout.columns)}
        self._outputs = np.full(layout.width, -1, np.int32)
        self._outputs[[places[name] for name in layout.used_columns]] = np.arange(len(layout.used_columns))
        self._last_takes_rest = not self._dialect.quotes and layout.columns[-1] in layout.text_columns
        self._own_names = self._names_in(self._header) if layout.header else []
        spellings = {*_USUAL_NAMES, *(layout.columns[:100] if layout.header else ()), *layout.text_columns}
        self._spellings = [mark + name for name in spellings if not name.isdecimal() for mark in ("", "\ufeff")]

    def find(self, data: np.ndarray, is_last: bool, most: int) -> tuple[Column, np.ndarray, np.ndarray]:
        return find_records(data, is_last, most, self._dialect)

    def screen(self, records: Column) -> np.ndarray:
        return screen(records, FILLER + self._dialect.delimiter.encode(), self._header)

    def _names_in(self, record: bytes) -> list[str]:
        fields = split_record(record, self._dialect, self.layout.width + 100)[0]
        names = [simplified(field.decode(errors="replace")) for field in fields]
        while names and not names[-1]:
            names.pop()
        return names

    def _check_for_headers(self, lines: np.ndarray, records: Column, status: np.ndarray, cells: Column) -> None:
        """Joined files bring their headers along. One that is this table's is no record; any other ends its layout."""
        for row in find_names(cells, self._spellings).tolist():
            names = self._names_in(records[row])
            found = set(names) - {""}
            if names == self._own_names and len(names) > 1:
                status[row] = Status.BLANK
            elif len(found & set(self._own_names)) > 1 or (
                found & USUAL_TEXT_NAMES and len(found & {*USUAL_LABEL_NAMES, "id"}) and len(names) > 1
            ):
                raise DataError(
                    f"{self.origin.place(lines[row])}: this is the header of a table with other columns, or with "
                    "its columns in another order; give each table as a file of its own"
                )

    def _reasons(self) -> dict[Status, str]:
        fields = f"{self.layout.width} fields, split by {self._dialect.delimiter!r}"
        quoting = "" if self._dialect.quotes else "; if cells are quoted as in CSV, pass --quotes"
        return {
            Status.OPEN_QUOTE: f"a quote opens here and never closes{quoting}",
            Status.TEXT_AFTER_QUOTE: 'text follows a closing quote; a quote inside a field is written ""',
            Status.TOO_FEW_FIELDS: f"the row has fewer than {fields}",
            Status.TOO_MANY_FIELDS: f"the row has more than {fields}",
        }

    def parse(self, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        layout = self.layout
        fields, has_changed = split_fields(
            records, status, self._dialect, self._outputs, layout.fewest_fields, self._last_takes_rest
        )
        columns = dict(zip(layout.used_columns, fields, strict=True))
        for name in (layout.text_columns[0], *layout.label_columns[:1]):
            self._check_for_headers(lines, records, status, columns[name])
        parsed = Records.of(layout, self.origin, lines, lambda name: Cells(columns[name]))
        parsed.problems = problems_of(status, self._reasons())
        for row in parsed.problems:
            if status[row] != Status.NOT_UTF8 and (hint := self._hint(records[row])):
                parsed.problems[row] += hint
        parsed.texts_are_as_read = not has_changed and len(layout.text_columns) == 1
        return parsed

    def _hint(self, record: bytes) -> str:
        """For a way of quoting that the first rows did not show."""
        if self._dialect.quotes and not self._dialect.escape and b'\\"' in record:
            return "; if a backslash escapes quotes, pass --escape '\\'"
        if self._dialect.quotes is None and record.count(b'"') % 2 and b'"' not in record[:1]:
            return "; if it ends a cell that is quoted as in CSV, pass --quotes"
        return ""
