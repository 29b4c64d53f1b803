"""A command's result, which reads well in a terminal and in a notebook."""

import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from streamlr.system.extras import require
from streamlr.system.terminal import Rows, printable, table, terminal_width


class Table(NamedTuple):
    rows: Rows
    has_heading: bool = True


class Verbatim(NamedTuple):
    """What must not be wrapped or escaped: a command to paste, or coloured text."""

    text: str
    html: str = ""


Block = str | Table | Verbatim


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


def as_html(blocks: Sequence[Block]) -> str:
    def html(block: Block) -> str:
        if isinstance(block, Verbatim):
            return block.html or f"<pre>{escape(block.text)}</pre>"
        return html_table(*block) if isinstance(block, Table) else f"<p>{escape(printable(block))}</p>"

    return "\n".join(map(html, blocks))


def as_text(blocks: Sequence[Block]) -> str:
    width = terminal_width()

    def text(block: Block) -> str:
        if isinstance(block, str):
            return textwrap.fill(printable(block), width) if width else printable(block)
        return table(block.rows, width) if isinstance(block, Table) else block.text

    return "\n\n".join(map(text, blocks))


class Result(dict[str, Any]):
    """It has the keys of the command's --json."""

    def blocks(self) -> list[Block]:
        return [
            Table(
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
        return as_text(self.blocks())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return as_html(self.blocks())
