"""Rows that come as Python values: iterables and data frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from streamlr._kernels.columns import Column
from streamlr.errors import DataError
from streamlr.reading import streams
from streamlr.reading.naming import Selection, select_columns
from streamlr.reading.records import Chunk, Origin, Records, Request, column_of, joined_texts, rows_that_fit
from streamlr.system.parallel import ordered_map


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
        def column(index: int | None) -> Any:
            return None if index is None else column_of(row[index] for row in batch)

        origin, lines = Origin("the input", unit="row"), np.arange(first, first + len(batch))
        texts = joined_texts([column(index) for index in selection.text])
        return Records(origin, lines, texts, column(selection.label), column(selection.weight))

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
