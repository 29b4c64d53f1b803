"""Rows that come as Python values: JSON Lines, iterables and data frames."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from streamlr._kernels.columns import Column
from streamlr.errors import DataError
from streamlr.reading import streams
from streamlr.reading.lines import LineParser, problems_of
from streamlr.reading.naming import Selection, select_columns
from streamlr.reading.records import Chunk, Origin, Records, Request, cells_of, column_of, joined_texts, rows_that_fit
from streamlr.system.parallel import ordered_map


def _records(origin: Origin, lines: np.ndarray, selection: Selection, values: Callable[[int], list[Any]]) -> Records:
    """`values(i)` gives column i."""
    texts = [values(index) for index in selection.text]
    records = Records(origin, lines, joined_texts([column_of(text) for text in texts]))
    for text in texts:
        if not {list, dict}.isdisjoint(map(type, text)):
            nested = (row for row, value in enumerate(text) if isinstance(value, list | dict))
            records.problems.update(dict.fromkeys(nested, "the text is a list or an object, not a string"))
    records.label = None if selection.label is None else column_of(values(selection.label))
    records.weight = None if selection.weight is None else column_of(values(selection.weight))
    records.kept = [cells_of(values(index)) for index in selection.keep]
    return records


def json_object(line: bytes) -> dict[str, Any]:
    """Raises ValueError with the reason if the line is anything else."""
    try:
        value = json.loads(line.decode(errors="replace"))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError as error:
        reason = f"{error.msg}, at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise ValueError(f"the line is not one JSON object: {reason}") from None
    if not isinstance(value, dict):
        raise ValueError("the line is not a JSON object; JSON Lines has one object a line")
    return value


class JsonParser(LineParser):
    def __init__(self, name: str, head: bytes, request: Request) -> None:
        import msgspec

        keys: dict[str, Any] = {}
        first_error = None
        for number, line in enumerate(head.split(b"\n"), 1):
            try:
                keys |= dict.fromkeys(json_object(line) if line.strip() else ())
            except ValueError as error:
                first_error = first_error or f"{name}:{number}: {error}"
        if first_error and not keys:
            raise DataError(first_error)
        self._names = list(keys)
        self._selection = select_columns(name, self._names, request)
        attributes = {f"_{index}": self._names[index] for index in self._selection.used}
        try:
            renamed = msgspec.defstruct("Row", [(a, Any, None) for a in attributes], rename=attributes, gc=False)
        except ValueError as error:
            raise DataError(f"{name}: a key cannot be used: {error}") from None
        self._row, self._decode = renamed, msgspec.json.Decoder(renamed).decode

    def parse(self, origin: Origin, lines: np.ndarray, records: Column, status: np.ndarray) -> Records:
        problems = problems_of(status, {})
        data, decode, rows = memoryview(records.data), self._decode, []
        for start, end in zip(records.starts.tolist(), records.ends.tolist(), strict=True):
            try:
                rows.append(decode(data[start:end]))
            except (ValueError, RecursionError):
                # Python's own json writes NaN and half surrogate pairs, which the strict decoder refuses.
                try:
                    values = json_object(bytes(data[start:end]))
                except ValueError as error:
                    values = {}
                    problems.setdefault(len(rows), str(error))
                rows.append(self._row(*(values.get(self._names[index]) for index in self._selection.used)))
        result = _records(origin, lines, self._selection, lambda index: list(map(attrgetter(f"_{index}"), rows)))
        result.problems |= problems
        return result


def batched(items: Iterable[Any], most_rows: int, text_of: Callable[[Any], Any] | None = None) -> Iterator[list[Any]]:
    """Lists of about one chunk of text each."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        text = text_of(item) if text_of else item
        size += len(text) if isinstance(text, str | bytes) else 1
        if size >= streams.CHUNK_BYTES or len(batch) == most_rows:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def map_texts(
    function: Callable[[Column], np.ndarray], texts: Iterable[Any], width: int, threads: int | None
) -> Iterator[np.ndarray]:
    """Apply a function that makes `width` numbers of each text, chunk by chunk. It is called at least once."""
    if getattr(texts, "ndim", 1) != 1:
        raise DataError("expected texts in one dimension; choose one column")
    batches = batched(texts, min(1 << 13, rows_that_fit(width)))
    first, second = next(batches, []), next(batches, None)
    batches, threads = (iter([first]), 1) if second is None else (chain([first, second], batches), threads)
    return ordered_map(lambda batch: function(column_of(batch)), batches, threads)


def _row_chunks(rows: Iterable[Sequence[Any]], selection: Selection, request: Request) -> Iterator[Chunk]:
    def parse(batch: list[Sequence[Any]], first: int) -> Records:
        lines = np.arange(first, first + len(batch))
        return _records(Origin("the input", unit="row"), lines, selection, lambda index: [row[index] for row in batch])

    first = 1
    for batch in batched(rows, request.most_rows, lambda row: row[selection.text[-1]]):
        yield partial(parse, batch, first)
        first += len(batch)


def pair_chunks(rows: Iterable[Any], request: Request) -> Iterator[Chunk]:
    """Rows of (label, text), or of (label, text, weight) with weight_column="weight"."""
    names = ["label", "text", "weight"][: 3 if request.weight_column else 2]

    def checked() -> Iterator[Sequence[Any]]:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, tuple | list | np.ndarray) or len(row) != len(names):
                raise DataError(f"the input, row {number}: expected ({', '.join(names)})")
            yield row  # type: ignore[misc]

    return _row_chunks(
        checked(), select_columns("the input", names, Request(weight_column=request.weight_column)), request
    )


def frame_chunks(frame: Any, request: Request) -> Iterator[Chunk]:
    selection = select_columns("the data frame", [str(name) for name in frame.columns], request)
    return _row_chunks(frame.itertuples(index=False, name=None), selection, request)
