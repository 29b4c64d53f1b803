"""The training rows, parsed once and kept on disk in input order, in a spill or in the input itself.

It holds only facts of each row: text, targets, weight, group. Whatever is learned is computed later from a
chosen subset, which is what keeps held-out rows out of a model.
"""

import math
from collections.abc import Callable, Iterator
from copy import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamlr._kernels.base.buffers import empty_bytes
from streamlr._kernels.base.columns import Column, join, ranges
from streamlr._kernels.training.shuffling import hash_cells, scrambled
from streamlr.errors import DataError, quoted
from streamlr.options import RunOptions
from streamlr.reading.label_sets import LabelSet
from streamlr.reading.labels import Batch, Labelled, Shares, edges_of
from streamlr.reading.layout import Layout, OtherColumns
from streamlr.reading.records import BadRows, Records, Request, as_cells
from streamlr.reading.sources import map_records
from streamlr.system.parallel import ordered_map
from streamlr.system.progress import progress
from streamlr.system.rereading import KeptFile, Span
from streamlr.system.spill import Spill
from streamlr.training.rows.subsets import Listed, Subset
lazy from streamlr.reading.fields import with_last_vector
lazy from streamlr.vectors.encoder import Encoder

_MOST_KEPT_FILES = 64  # each holds a descriptor
_BATCH_ROWS = 1 << 14
_LABELS_AT_ONCE = 1 << 15  # in a batch without features
_WIDE_ROWS = 1 << 11  # of a batch with embeddings or shares
_ENTRY: list[tuple[str, type]] = [
    ("start", np.uint32),
    ("size", np.uint32),
    ("text_size", np.uint32),
    ("first_label", np.int64),
    ("label_count", np.uint32),
    ("weight", np.float32),
]
_OF_VALUES: list[tuple[str, type]] = [("value", float)]
_OF_SHARES: list[tuple[str, type]] = [("first_share", np.int64), ("share_count", np.uint32)]

type BatchFunction[Result] = Callable[[Batch, np.ndarray], Result]  # of some rows and their numbers
type RowReader = Callable[[Records], Labelled]


class _Array:
    """An array that grows on disk."""

    def __init__(self, spill: Spill) -> None:
        self.spill, self.size = spill, 0
        self._empty = np.empty(0, np.uint32)

    def append(self, values: np.ndarray) -> None:
        self.spill.append(values)
        self.size += len(values)
        self._empty = values[:0].copy()

    def read(self, start: int, stop: int) -> np.ndarray:
        out = np.empty((stop - start, *self._empty.shape[1:]), self._empty.dtype)
        return self.spill.read_into(out, start * out[:1].nbytes)

    def read_lists(self, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their edges and their values. The starts rise."""
        edges, values = edges_of(sizes), self.read(starts[0], starts[-1] + sizes[-1])
        return edges, values if len(values) == edges[-1] else values[ranges(starts - starts[0], sizes)]


class _Spilled(NamedTuple):
    """What a Span is to the input, for bytes in a spill."""

    spill: Spill
    offset: int
    size: int

    def gather(self, out: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
        self.spill.gather(out, self.offset + starts, sizes, starts)


class _Chunk(NamedTuple):
    """Rows that were read together, and where their texts or dense features lie."""

    rows: range
    features: Span | _Spilled | None


def hash_targets(batch: Batch) -> np.ndarray:
    """Equal for rows with the same labels, in any order, and the same value."""
    hashes = np.zeros(len(batch), np.uint64) if batch.values is None else scrambled(batch.values.view(np.uint64))
    np.add.at(hashes, batch.row_of_each_label(), scrambled(batch.labels.astype(np.uint64)))
    return hashes


class Corpus:
    def __init__(self, run: RunOptions, known_labels: tuple[str, ...] = ()) -> None:
        self.run = run
        self.known_labels = known_labels
        self.labels = LabelSet(known_labels)
        self.layout: Layout | None = None  # of the first file that has rows
        self.rows = self.text_bytes = 0
        self.dimension = 0  # of dense rows
        self.has_shares = False
        self.bad_rows = BadRows()
        self.first_row = 0  # where this corpus is one part of a larger one
        self._label_numbers: np.ndarray | None = None  # the final number of each label, if not the order met
        self._hashes: _Array | None = None
        self._embeddings: tuple[OtherColumns, _Array] | None = None  # and the columns that the cells have without
        self._kept_files: set[KeptFile] = set()

    def new_spill(self) -> Spill:
        return Spill(self.run.temp_dir)

    def _start_empty(self) -> None:
        self.rows = self.text_bytes = 0
        self._chunks: list[_Chunk] = []
        self._entries, self._labels = _Array(self.new_spill()), _Array(self.new_spill())

    def read(self, source: Any, request: Request, read_labels: RowReader) -> None:
        def parse(records: Records) -> tuple[Labelled, Span | None, Layout]:
            labelled = read_labels(records)
            if isinstance(texts := labelled.batch.features, Column) and not records.span:
                labelled = labelled._replace(batch=replace(labelled.batch, features=join([texts])))
            return labelled, records.span, records.layout

        self._start_empty()
        self._features = self.new_spill()
        self._shares: _Array | None = None
        for labelled, span, layout in map_records(parse, source, request, self.run, "reading"):
            self.bad_rows = self.bad_rows.plus(labelled.bad_rows)
            if len(labelled.batch):
                self.expect_layout(layout, labelled.origin.name)
                self._append(self.labels.numbered(labelled), span, labelled.origin.name)

    def drop_labels(self, names: list[str]) -> None:
        """Remove the rows that have one of these as their only label. Their texts stay on disk, unused."""
        labels, chunks, entries, old_numbers = self.labels, self._chunks, self._entries, self._labels
        is_dropped = np.isin(list(map(labels.key, labels.names)), list(map(labels.key, names)))
        self.labels = LabelSet(self.known_labels)
        numbers = np.array(self.labels.absorb(labels, without=names), np.uint32)
        self._start_empty()
        for rows, features in chunks:
            own = old_numbers.read(rows.start, rows.stop)
            if (stays := ~is_dropped[own]).any():
                self._add_chunk(entries.read(rows.start, rows.stop)[stays], numbers[own[stays]], features)

    def renumber_labels(self, numbers: np.ndarray) -> None:
        self._label_numbers = numbers

    @property
    def other_columns(self) -> OtherColumns:
        return self.layout.other_columns if self.layout else OtherColumns()

    def texts_in(self, batch: Batch) -> Column:
        assert self.layout and isinstance(batch.features, Column)
        return self.layout.texts_in(batch.features)

    def expect_layout(self, layout: Layout, name: str) -> None:
        self.layout = self.layout or layout
        for (column, before), now in zip(self.other_columns.vector_lengths, layout.other_columns.lengths, strict=True):
            if now != before:
                raise DataError(f"{name}: {quoted(column)} has {now:,} numbers, but {before:,} in the input before it")

    def expect_dimension(self, dimension: int, name: str) -> None:
        if self.rows and dimension != self.dimension:
            now, before = (f"{size} numbers a row" if size else "text" for size in (dimension, self.dimension))
            raise DataError(f"{name} has {now}, but the input before it has {before}")
        self.dimension = dimension

    def expect_shares(self, has_shares: bool, name: str) -> None:
        if self.rows and has_shares != self.has_shares:
            raise DataError(f"{name}: some soft labels name their classes, and others are one number")
        self.has_shares = has_shares

    def _append(self, batch: Batch, span: Span | None, name: str) -> None:
        features = batch.features
        self.expect_dimension(0 if isinstance(features, Column) else features.shape[1], name)
        self.expect_shares(batch.shares is not None, name)
        if span and len(self._kept_files | {span.file}) > _MOST_KEPT_FILES:
            features, span = join([features]), None
        cells = as_cells(features)
        entries = np.empty(len(batch), _ENTRY + _OF_VALUES * (batch.values is not None) + _OF_SHARES * self.has_shares)
        entries["start"] = cells.starts
        entries["size"] = cells.ends - cells.starts
        texts = self.layout.texts_in(cells) if self.layout else cells
        entries["text_size"] = 0 if self.dimension else texts.ends - texts.starts
        entries["label_count"] = np.diff(batch.edges)
        entries["weight"] = batch.weights
        if batch.values is not None:
            entries["value"] = batch.values
        if batch.shares:
            self._shares = self._shares or _Array(self.new_spill())
            entries["first_share"] = self._shares.size + batch.shares.edges[:-1]
            entries["share_count"] = np.diff(batch.shares.edges)
            self._shares.append(batch.shares.entries)
        if span:
            self._kept_files.add(span.file)
        data = np.frombuffer(cells.data, np.uint8)
        place = span or _Spilled(self._features, self._features.append(data), data.nbytes)
        self._add_chunk(entries, batch.labels, place)

    def _add_chunk(self, entries: np.ndarray, labels: np.ndarray, features: Span | _Spilled | None) -> None:
        counts = entries["label_count"].astype(np.int64)
        entries["first_label"] = self._labels.size + np.cumsum(counts) - counts
        self._entries.append(entries)
        self._labels.append(labels)
        self._chunks.append(_Chunk(range(self.rows, self.rows + len(entries)), features))
        self.rows += len(entries)
        self.text_bytes += int(entries["text_size"].sum())

    def _read_features(self, place: Span | _Spilled, entries: np.ndarray) -> Column | np.ndarray:
        starts = entries["start"].astype(np.int64)
        sizes = entries["size"].astype(np.int64)
        data = empty_bytes(place.size)
        span = int(starts[-1] + sizes[-1] - starts[0])
        if 4 * int(sizes.sum()) + 2048 * len(starts) < span:  # cheaper than reading all that lies between them
            place.gather(data, starts, sizes)
        else:
            place.gather(data, starts.min(keepdims=True), (starts + sizes).max(keepdims=True) - starts.min())
        if not self.dimension:
            return Column(data, starts, starts + sizes)
        matrix = data.view(np.float32).reshape(-1, self.dimension)
        return matrix if len(matrix) == len(entries) else matrix[starts // sizes]

    def _numbers(self, rows: range) -> range:
        return range(self.first_row + rows.start, self.first_row + rows.stop)

    def _batch(self, chunk: _Chunk, subset: Subset | Listed) -> tuple[Batch, np.ndarray] | None:
        """The subset's rows in a chunk, and their numbers."""
        rows, numbers = chunk.rows, self._numbers(chunk.rows)
        entries = self._entries.read(rows.start, rows.stop)
        hashes = self._hashes.read(rows.start, rows.stop) if self._hashes else np.zeros(len(rows), np.uint64)
        chosen = subset.among(numbers, hashes, entries["weight"])
        if not len(chosen):
            return None
        if len(chosen) < len(rows):
            entries, hashes = entries.take(chosen), hashes.take(chosen, axis=0)
        features = self._read_features(chunk.features, entries) if chunk.features else np.empty((len(chosen), 0))
        if self._embeddings and isinstance(features, Column):
            columns, embeddings = self._embeddings
            features = with_last_vector(features, columns, embeddings.read(rows.start, rows.stop)[chosen])
        labels = self._labels.read_lists(entries["first_label"], entries["label_count"])
        values = entries["value"] if "value" in (entries.dtype.names or ()) else None
        shares = None
        if self._shares:
            shares = Shares(*self._shares.read_lists(entries["first_share"], entries["share_count"]))
        batch = Batch(features, *labels, values, entries["weight"], hashes, shares)
        if self._label_numbers is not None:
            batch = batch.renumbered(self._label_numbers)
        return batch, numbers.start + chosen

    def map[Result](
        self,
        function: BatchFunction[Result],
        subset: Subset | Listed | None = None,
        most_rows: int = _BATCH_ROWS,
        with_features: bool = True,
    ) -> Iterator[Result]:
        """Apply a function to batches of all rows or of the subset, on threads, in input order.

        Without features it is quick, and the batches depend neither on `most_rows` nor on how the input was read.
        """
        wanted = subset or Subset(self.rows)

        def work(chunk: _Chunk) -> list[Result]:
            found = self._batch(chunk, wanted)
            return [function(*found)] if found else []

        if not with_features:
            most_rows = math.ceil(_LABELS_AT_ONCE / max(1, self._labels.size / max(1, self.rows)))
        if self.has_shares or (self._embeddings and with_features):
            most_rows = min(most_rows, _WIDE_ROWS)
        chunks = self._chunks if with_features else [_Chunk(range(self.rows), None)]
        parts = (
            _Chunk(rows[start : start + most_rows], features)
            for rows, features in chunks
            for start in range(0, len(rows), most_rows)
        )
        tasks = (part for part in parts if wanted.may_include(self._numbers(part.rows)))
        # With a few rows from each chunk the work is all Python, and threads would only queue for it.
        is_heavy = wanted.expected_rows > 32 * len(chunks) and (with_features or self.rows > most_rows)
        return chain.from_iterable(ordered_map(work, tasks, self.run.threads if is_heavy else 1))

    def set_hashes(self, function: Callable[[Batch], np.ndarray], with_features: bool) -> None:
        """From now on a batch's `hashes` are what the function makes of its rows."""
        hashes = _Array(self.new_spill())
        for some in self.map(lambda batch, _: function(batch), with_features=with_features):
            hashes.append(some)
        self._hashes = hashes

    def encode(self, encoder: Encoder) -> None:
        """From now on each cell has its text's embedding, as its last vector column."""
        assert self.layout
        embeddings = _Array(self.new_spill())
        with progress("encoding", self.rows, " rows") as advance:
            for texts in self.map(lambda batch, _: self.texts_in(batch), most_rows=_WIDE_ROWS):
                embeddings.append(encoder.embeddings(texts))
                advance(len(texts))
        self._embeddings = self.other_columns, embeddings
        self.layout = replace(self.layout, other_columns=encoder.columns(self.other_columns))

    def fingerprint(self) -> int:
        """The same for the same rows, however they were cut into chunks."""
        return sum(self.map(_fingerprint)) % (1 << 64)


def _fingerprint(batch: Batch, numbers: np.ndarray) -> int:
    hashes = scrambled(numbers.view(np.uint64))
    for part in (hash_cells(as_cells(batch.features)), hash_targets(batch), batch.weights.view(np.uint32)):
        hashes = scrambled(hashes ^ part)
    if batch.shares:
        np.add.at(hashes, batch.shares.row_of_each_entry(), scrambled(batch.shares.entries.view(np.uint64)))
    return int(scrambled(hashes).sum())
