"""Users' text and tables for a terminal."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

Rows = list[Sequence[Any]]


def printable(value: Any) -> str:
    """A value for a cell. Control characters in users' text must not reach the terminal."""
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "-" if value is None else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + "..."


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") - (unicodedata.combining(c) > 0) for c in text)


def table(rows: Rows) -> str:
    """Columns that hold a number are set to the right."""
    cells = [list(map(printable, row)) for row in rows]
    columns = range(max(map(len, rows)))
    widths = [max(_width(row[i]) for row in cells if i < len(row)) for i in columns]
    numeric = [all(not isinstance(row[i], str) or not row[i] for row in rows[1:] if i < len(row)) for i in columns]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - _width(cell))
        return gap + cell if numeric[column] and column else cell + gap

    return "\n".join("  ".join(map(padded, row, columns)).rstrip() for row in cells)


def without_controls(data: bytes) -> bytes:
    """UTF-8 with each control character spelled out, in a way that JSON reads too. Tabs and line endings stay."""
    controls = rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)|\xc2[\x80-\x9f]"
    return re.sub(controls, lambda control: b"\\u%04x" % control[0][-1], data)
