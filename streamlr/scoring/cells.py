"""Writing users' text into TSV, CSV and JSON so that it stays text, in one cell."""

import json
import re

import numpy as np

from streamlr._kernels.columns import Column, flag_cells, join
from streamlr.reading.records import Cells

_CONTROLS = bytes(range(32))
_FORMULA_STARTS = b"=+-@\t\r\n "
_FORMULA = re.compile(r"\s*[=+\-@]")
_HARMLESS = re.compile(r"\s*(?:[-+@][\w.-]*|[-+][\d.]+[eE]\+\d+)\s*")  # numbers and plain ids, which joins rely on
_TSV_ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})


def _defused(text: str) -> str:
    """A leading apostrophe makes a spreadsheet show a formula, not run it."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def _tsv_cell(text: str) -> str:
    # A spreadsheet would take an opening quote for the start of a quoted cell, and read on past tabs.
    return ("'" + text if text.startswith('"') else _defused(text)).translate(_TSV_ESCAPES)


def _csv_cell(text: str) -> str:
    text = _defused(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _json_contents(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


_RULES = {
    "tsv": (b"\t\r\n", _FORMULA_STARTS + b'"', _tsv_cell),
    "csv": (b'",;\t\r\n', _FORMULA_STARTS, _csv_cell),
    "jsonl": (_CONTROLS + b'"\\', b"", _json_contents),
}


def replaced(column: Column, rows: np.ndarray, cells: Column) -> Column:
    """The column with these rows' cells exchanged."""
    packed, cells = join([column]), join([cells])
    starts, ends = packed.starts.copy(), packed.ends.copy()
    starts[rows], ends[rows] = cells.starts + len(packed.data), cells.ends + len(packed.data)
    return Column(packed.data + cells.data, starts, ends)


def escaped(cells: Cells, format: str) -> Column:
    anywhere, at_start, escape = _RULES[format]
    column = cells.column
    rows = np.flatnonzero(flag_cells(column, anywhere, at_start))
    if len(rows):
        column = replaced(
            column, rows, Column.of([escape(cell.decode(errors="replace")) for cell in column.take(rows)])
        )
    if format != "jsonl":
        return column
    column = join([b'"', column, b'"'])
    if cells.literal is not None and len(rows := np.flatnonzero(cells.literal)):
        values = [
            b"null" if cell.lstrip(b"-") in (b"", b"inf", b"Infinity") else cell for cell in cells.column.take(rows)
        ]
        column = replaced(column, rows, Column.of(values))
    return column


def escaped_names(names: list[str], format: str) -> Column:
    return escaped(Cells(Column.of(names)), format)


def joined_groups(items: Column, edges: np.ndarray, separator: bytes) -> Column:
    """Cell i is items[edges[i]:edges[i + 1]], joined."""
    text = join([items, separator])
    offsets = np.append(text.starts, len(text.data))
    starts = offsets[edges[:-1]]
    return Column(text.data, starts, np.maximum(starts, offsets[edges[1:]] - len(separator)))
