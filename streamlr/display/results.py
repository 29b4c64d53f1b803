"""A command's result, which reads well in a terminal and in a notebook."""

import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from streamlr.system.extras import require
from streamlr.system.terminal import Rows, printable, table, terminal_width


class Grid(NamedTuple):
    rows: Rows
    has_heading: bool = True


class Verbatim(NamedTuple):
    """What must not be wrapped or escaped: a command to paste, or coloured text."""

    text: str
    html: str = ""


Element = str | Grid | Verbatim


def html_table(rows: Rows, has_heading: bool = True) -> str:
    numeric = [any(not isinstance(row[i], str) for row in rows if i < len(row)) for i in range(max(map(len, rows)))]

    def line(row: Sequence[Any], tag: str) -> str:
        sides = ("right" if is_number else "left" for is_number in numeric)
        cells = (
            f'<{tag} style="text-align:{side}">{escape(printable(cell))}</{tag}>'
            for cell, side in zip(row, sides, strict=False)
        )
        return f"<tr>{''.join(cells)}</tr>"

    lines = (line(row, "th" if has_heading and number == 0 else "td") for number, row in enumerate(rows))
    return '<div class="scroll"><table>' + "\n".join(lines) + "</table></div>"


def as_html(elements: Sequence[Element]) -> str:
    def html(element: Element) -> str:
        if isinstance(element, Verbatim):
            return element.html or f"<pre>{escape(element.text)}</pre>"
        return html_table(*element) if isinstance(element, Grid) else f"<p>{escape(printable(element))}</p>"

    return "\n".join(map(html, elements))


def as_text(elements: Sequence[Element]) -> str:
    width = terminal_width()

    def text(element: Element) -> str:
        if isinstance(element, str):
            return textwrap.fill(printable(element), width) if width else printable(element)
        return table(element.rows, width) if isinstance(element, Grid) else element.text

    return "\n\n".join(map(text, elements))


class Result(dict[str, Any]):
    """It has the keys of the command's --json."""

    def elements(self) -> list[Element]:
        return [
            Grid(
                [(name.replace("_", " "), value) for name, value in self.items() if not isinstance(value, dict | list)],
                False,
            )
        ]

    def records(self) -> list[dict[str, Any]]:
        """The rows of its main table."""
        return [{name: value for name, value in self.items() if not isinstance(value, dict | list)}]

    def to_frame(self) -> Any:
        """Its main table as a pandas data frame."""
        return require("pandas", "to_frame").DataFrame(self.records())

    def __repr__(self) -> str:
        return as_text(self.elements())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return as_html(self.elements())
