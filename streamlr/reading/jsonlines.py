"""JSON Lines: one object a line."""

import json
from contextlib import suppress

import numpy as np

from streamlr._kernels.columns import Column
from streamlr._kernels.jsonlines import Kind, pick_values
from streamlr._kernels.records import Status
from streamlr.errors import DataError
from streamlr.reading.lines import LineParser, problems_of
from streamlr.reading.naming import select_columns
from streamlr.reading.records import Cells, Origin, Records, Request, joined_texts

_REASONS = {
    Status.BAD_JSON: "the line is not one JSON object; JSON Lines has a whole object on each line",
    Status.TOO_DEEP: "the JSON is nested more than 100 deep",
}


def json_status(line: bytes) -> int:
    status, data = np.zeros(1, np.uint8), bytearray(line)
    pick_values(Column(data, np.array([0]), np.array([len(data)])), status, Column.of([]))
    return status[0]


class JsonParser(LineParser):
    """The columns are the keys of the objects in the file's head."""

    def __init__(self, name: str, head: bytes, request: Request) -> None:
        lines = [(number, line) for number, line in enumerate(head.split(b"\n"), 1) if line.strip()]
        names: dict[str, None] = {}
        for _, line in lines:
            with suppress(ValueError):
                if json_status(line) == Status.FINE:
                    names |= dict.fromkeys(json.loads(line.decode(errors="replace"), strict=False))
        if not names and lines and (status := json_status(lines[0][1])):
            raise DataError(f"{name}:{lines[0][0]}: {_REASONS[Status(status)]}")
        self._selection = select_columns(name, list(names), request)
        self._keys = Column.of([list(names)[index] for index in self._selection.used])

    def parse(self, origin: Origin, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        selection = self._selection
        found = dict(zip(selection.used, pick_values(records, status, self._keys), strict=True))
        problems = problems_of(status, _REASONS)
        for index in selection.text:
            for row in np.flatnonzero(found[index][1] == Kind.NESTED).tolist():
                problems.setdefault(row, "the text is a list or an object, not a string")
        label, weight = (None if index is None else found[index][0] for index in (selection.label, selection.weight))
        kept = [Cells(found[index][0], found[index][1] != Kind.STRING) for index in selection.keep]
        texts = joined_texts([found[index][0] for index in selection.text])
        return Records(origin, lines, texts, label, weight, kept, problems=problems)
