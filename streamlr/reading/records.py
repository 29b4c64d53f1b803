"""The one shape that every format is read into."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from streamlr._kernels.columns import Column, join
from streamlr.errors import DataError, note
from streamlr.options import InputOptions
from streamlr.system.rereading import Span


class Piece(NamedTuple):
    """A file, or the whole lines between two of its bytes."""

    path: str
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Request:
    """What a command wants from its input."""

    options: InputOptions = field(default_factory=InputOptions)
    labels: Literal["needed", "optional", "ignored"] = "needed"
    weight_column: str | None = None
    keep: tuple[str, ...] = ()
    raw: bool = False  # the records as they stand in the file
    spans: bool = False  # where the texts can be read again
    most_rows: int = 1 << 14  # in one chunk
    remembered: InputOptions = field(default_factory=InputOptions)  # how a model's training input was read
    known_labels: tuple[str, ...] = ()

    def with_width(self, numbers_per_row: int) -> "Request":
        """Keep chunks small where each row turns into many numbers."""
        return replace(self, most_rows=min(self.most_rows, rows_that_fit(numbers_per_row)))


def rows_that_fit(numbers_per_row: int) -> int:
    return max(1, (1 << 19) // max(1, numbers_per_row))


class Origin(NamedTuple):
    """Turns line numbers that count from `offset` in a file into a place that a person can find."""

    name: str
    offset: int = 0
    unit: str = ""

    def place(self, line: int) -> str:
        if self.offset:
            with open(self.name, "rb") as file:
                while file.tell() < self.offset and (data := file.read(min(1 << 22, self.offset - file.tell()))):
                    line += data.count(b"\n")
        return f"{self.name}, {self.unit} {line}" if self.unit else f"{self.name}:{line}"


class BadRows(NamedTuple):
    """How many rows could not be read, and the first of them."""

    total: int = 0
    origin: Origin = Origin("")
    line: int = 0
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.origin.place(self.line)}: {self.reason}"

    def plus(self, later: "BadRows") -> "BadRows":
        return (self if self.total else later)._replace(total=self.total + later.total)

    def report(self) -> None:
        if self.total:
            note(f"skipped {self.total:,} bad row{'s' * (self.total > 1)}; the first is {self}")


class Cells(NamedTuple):
    """A column to carry through. `literal` marks cells that are JSON values, not strings."""

    column: Column
    literal: np.ndarray | None = None


@dataclass
class Records:
    """One chunk of input. A record with a problem keeps its place, with whatever could be read."""

    origin: Origin
    lines: np.ndarray
    features: Column | np.ndarray  # texts, or a float32 matrix
    label: Column | None = None
    weight: Column | None = None
    kept: list[Cells] = field(default_factory=list)
    raw: Any = None  # a Column with the line endings, or an Arrow batch
    header: bytes = b""
    problems: dict[int, str] = field(default_factory=dict)
    file_bytes: int = 0
    span: Span | None = None  # features.data, as far as the records reach

    def __len__(self) -> int:
        return len(self.lines)

    def bad_rows(self, skip: bool) -> BadRows:
        """Count the problems, or unless they are to be skipped, raise the first."""
        if not self.problems:
            return BadRows()
        first = min(self.problems)
        bad = BadRows(len(self.problems), self.origin, int(self.lines[first]), self.problems[first])
        if not skip:
            raise DataError(f"{bad} (--skip-bad-rows skips such rows)")
        return bad

    def readable(self) -> np.ndarray:
        mask = np.ones(len(self), bool)
        mask[list(self.problems)] = False
        return mask


# Reading is serial and parsing is not, so a reader hands over the parsing as a function.
Chunk: TypeAlias = Callable[[], Records]


def take(features: Column | np.ndarray, rows: np.ndarray | slice) -> Column | np.ndarray:
    return features.take(rows) if isinstance(features, Column) else features[rows]


def joined_texts(columns: list[Column]) -> Column:
    return columns[0] if len(columns) == 1 else join([part for column in columns for part in (b" ", column)][1:])


def _is_missing(value: object) -> bool:
    return (
        value is None or type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)
    )


def _as_text(value: Any) -> str | bytes:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str | bytes):
        return value
    if _is_missing(value):
        return ""
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def column_of(values: Iterable[Any]) -> Column:
    """Python values as text. None and NaN are empty."""
    return Column.of([value if type(value) is str else _as_text(value) for value in values])


def cells_of(values: list[Any]) -> Cells:
    literal = [isinstance(value, int | float | list | dict | None) for value in values]
    return Cells(column_of(values), np.array(literal, bool))
