"""Parquet files, and the .npy matrices that `featurize` writes."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from streamlr._kernels.columns import Column
from streamlr._kernels.records import screen
from streamlr.errors import DataError
from streamlr.options import MAX_DIMENSION, MAX_ROW_BYTES
from streamlr.reading import streams
from streamlr.reading.lines import problems_of
from streamlr.reading.naming import select_columns
from streamlr.reading.records import Chunk, Origin, Records, Request, cells_of, column_of, joined_texts
from streamlr.reading.streams import Stream
from streamlr.system.extras import require

LABELS_SUFFIX = ".labels.txt"


def labels_path(features_path: str) -> str:
    return features_path + LABELS_SUFFIX


def _arrow_column(array: Any) -> Column:
    import pyarrow as arrow

    if arrow.types.is_nested(array.type):
        return column_of(array.to_pylist())
    if not arrow.types.is_binary(array.type):
        array = array.cast(arrow.large_string())
    array = array.cast(arrow.large_binary()).fill_null(b"")
    _, offsets, data = array.buffers()
    edges = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    return Column(np.frombuffer(data or b"", np.uint8), edges[:-1], edges[1:])


def parquet_chunks(stream: Stream, request: Request) -> Iterator[Chunk]:
    arrow, parquet = require("pyarrow", "reading Parquet"), require("pyarrow.parquet", "reading Parquet")
    origin = Origin(stream.name, unit="row")

    def parse(batch: Any, first: int, file_bytes: int) -> Records:
        def column(index: int | None) -> Any:
            return None if index is None else _arrow_column(batch.column(names[index]))

        texts = joined_texts([column(index) for index in selection.text])
        problems = problems_of(screen(texts, b""), {})
        for row in np.flatnonzero(texts.ends - texts.starts > MAX_ROW_BYTES).tolist():
            raise DataError(f"{origin.place(first + row)}: the row is longer than the limit of 64 MiB")
        kept = [cells_of(batch.column(names[index]).to_pylist()) for index in selection.keep]
        lines, raw = np.arange(first, first + len(batch)), batch if request.raw else None
        label, weight = column(selection.label), column(selection.weight)
        return Records(origin, lines, texts, label, weight, kept, raw, problems=problems, file_bytes=file_bytes)

    try:
        file = parquet.ParquetFile(stream.seekable(), buffer_size=streams.CHUNK_BYTES, pre_buffer=False)
        names, facts = file.schema_arrow.names, file.metadata
        selection = select_columns(stream.name, names, request)
        unpacked = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
        rows = max(1, min(request.most_rows, streams.CHUNK_BYTES * facts.num_rows // (unpacked + 1)))
        columns = None if request.raw else [names[index] for index in selection.used]
        first, stored = 1, os.fstat(stream.file.fileno()).st_size
        for batch in file.iter_batches(rows, columns=columns, use_threads=False):
            yield partial(parse, batch, first, stored * len(batch) // facts.num_rows)
            first += len(batch)
    except (arrow.ArrowException, OSError) as error:
        raise DataError(f"{stream.name} cannot be read as Parquet: {error}") from None


def npy_chunks(stream: Stream, request: Request) -> Iterator[Chunk]:
    name, file = stream.name, stream.seekable()
    try:
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        shape, column_major, dtype = read_header(file)
    except Exception as error:  # NumPy parses the header as Python, and lets that parser's errors through
        raise DataError(f"{name} is not a .npy file: {error}") from None
    if len(shape) != 2 or column_major or dtype.kind != "f" or not 1 <= shape[1] <= MAX_DIMENSION:
        raise DataError(f"{name}: expected a row-major matrix of floats with 1 to {MAX_DIMENSION:,} columns")
    if request.keep or request.raw or request.weight_column:
        raise DataError(f"{name} is a matrix, so it has no columns to choose and no records to pass on")

    def parse(values: np.ndarray, labels: list[bytes] | None, first: int) -> Records:
        with np.errstate(over="ignore"):
            features = values.astype(np.float32, copy=False)
        finite = np.isfinite(features).all(axis=1)
        features[~finite] = 0
        problems = dict.fromkeys(np.flatnonzero(~finite).tolist(), "a value is not finite")
        lines, label = np.arange(first, first + len(values)) + 1, None if labels is None else Column.of(labels)
        return Records(Origin(name, unit="row"), lines, features, label, problems=problems, file_bytes=values.nbytes)

    with ExitStack() as stack:
        label_file = stack.enter_context(open(labels_path(name), "rb")) if request.labels == "needed" else None
        step = request.with_width(shape[1]).most_rows
        for first in range(0, shape[0], step):
            values = np.empty((min(step, shape[0] - first), shape[1]), dtype)
            if file.readinto(values.reshape(-1).view(np.uint8)) != values.nbytes:
                raise DataError(f"{name} is cut short")
            labels = None if label_file is None else list(islice(label_file, len(values)))
            if labels is not None and len(labels) != len(values):
                raise DataError(f"{labels_path(name)} has fewer lines than {name} has rows")
            yield partial(parse, values, labels, first)
        if label_file and label_file.read(64).strip():
            raise DataError(f"{labels_path(name)} has more lines than {name} has rows")
