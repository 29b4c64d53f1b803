"""The training rows, parsed once and kept on disk in input order, in a spill or in the input itself.

It holds only facts of each row: text, targets, weight. Whatever is learned is computed later from a
chosen subset, which is what keeps held-out rows out of a model.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xxhash import xxh3_64

from streamlr._kernels.base.buffers import empty_bytes
from streamlr._kernels.base.columns import Column, join
from streamlr.errors import DataError
from streamlr.options import RunOptions
from streamlr.reading.label_sets import LabelSet
from streamlr.reading.labels import Batch, LabelReader
from streamlr.reading.layout import Layout
from streamlr.reading.records import BadRows, Records, Request
from streamlr.reading.sources import map_records
from streamlr.system.parallel import ordered_map
from streamlr.system.rereading import KeptFile, Span
from streamlr.system.spill import Spill
from streamlr.training.subsets import Listed, Subset

Result = TypeVar("Result")

_MOST_KEPT_FILES = 64  # each holds a descriptor


class _Spilled(NamedTuple):
    """What a Span is to the input, for bytes in a spill."""

    spill: Spill
    offset: int
    size: int

    def gather(self, out: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
        self.spill.gather(out, self.offset + starts, sizes, starts)


class _Block(NamedTuple):
    first_row: int
    rows: int
    targets: int
    facts_offset: int
    features: Span | _Spilled


class Corpus:
    def __init__(self, run: RunOptions, known_labels: tuple[str, ...] = ()) -> None:
        self.run, self.known_labels, self.labels = run, known_labels, LabelSet(known_labels)
        self.layout: Layout | None = None  # of the first file that has rows
        self.rows = self.text_bytes = 0
        self.dimension = 0  # of dense rows
        self.bad_rows = BadRows()
        self.first_row = 0  # where this corpus is one part of a larger one
        self._label_numbers: np.ndarray | None = None  # the final number of each label, if not the order met
        self._blocks: list[_Block] = []
        self._kept_files: set[KeptFile] = set()

    def read(self, source: Any, request: Request, task: str) -> None:
        def parse(records: Records) -> tuple[Batch, Span | None, Layout]:
            batch = read_labels(records)
            if isinstance(batch.features, Column) and not records.span:
                batch.features = join([batch.features])
            return batch, records.span, records.layout

        read_labels, self._spill = LabelReader(task, request), self.new_spill()
        for batch, span, layout in map_records(parse, source, request, self.run, "reading"):
            self.bad_rows = self.bad_rows.plus(batch.bad_rows)
            if len(batch):
                self.layout = self.layout or layout
                if batch.names:
                    batch.targets = self.labels.numbers_of(batch)[batch.targets]
                self._append(batch, span)

    def drop_labels(self, names: list[str]) -> None:
        """Remove the rows that have one of these as their only label. Their texts stay on disk, unused."""
        labels, blocks, spill = self.labels, self._blocks, self._spill
        is_dropped = np.isin([name.casefold() for name in labels.names], [name.casefold() for name in names])
        self.labels, self._blocks, self._spill = LabelSet(self.known_labels), [], self.new_spill()
        numbers = np.array(self.labels.absorb(labels, without=names), np.uint32)
        self.rows = self.text_bytes = 0
        for block in blocks:
            facts = spill.read_into(np.empty((5, block.rows), np.uint32), block.facts_offset)
            facts = np.ascontiguousarray(facts[:, ~is_dropped[facts[-1]]])
            facts[-1], rows = numbers[facts[-1]], facts.shape[1]
            if rows:
                self._blocks.append(_Block(self.rows, rows, rows, self._spill.append(facts), block.features))
            self.rows += rows
            self.text_bytes += 0 if self.dimension else int(facts[1].sum())

    def new_spill(self) -> Spill:
        return Spill(self.run.temp_dir)

    def renumber_labels(self, numbers: np.ndarray) -> None:
        self._label_numbers = numbers

    def expect_dimension(self, dimension: int, name: str) -> None:
        if self.rows and dimension != self.dimension:
            now, before = (f"{size} numbers a row" if size else "text" for size in (dimension, self.dimension))
            raise DataError(f"{name} has {now}, but the input before it has {before}")
        self.dimension = dimension

    def _append(self, batch: Batch, span: Span | None) -> None:
        features = batch.features
        self.expect_dimension(0 if isinstance(features, Column) else features.shape[1], batch.origin.name)
        if span and len(self._kept_files | {span.file}) > _MOST_KEPT_FILES:
            features, span = join([features]), None
        if isinstance(features, Column):
            data = np.frombuffer(features.data, np.uint8)
            starts, sizes = features.starts, features.ends - features.starts
            self.text_bytes += int(sizes.sum())
        else:
            data, sizes = features, np.full(len(batch), features[0].nbytes)
            starts = np.cumsum(sizes) - sizes
        facts = [starts, sizes, np.diff(batch.edges), batch.weights.view(np.uint32), batch.targets]
        offset = self._spill.append(np.concatenate(facts, dtype=np.uint32, casting="unsafe"))
        if span:
            self._kept_files.add(span.file)
        stored = span or _Spilled(self._spill, self._spill.append(data), data.nbytes)
        self._blocks.append(_Block(self.rows, len(batch), len(batch.targets), offset, stored))
        self.rows += len(batch)

    def _load(self, block: _Block, rows: np.ndarray) -> Batch:
        facts = self._spill.read_into(np.empty(4 * block.rows + block.targets, np.uint32), block.facts_offset)
        starts, sizes, target_counts = facts[: 3 * block.rows].reshape(3, -1).astype(np.int64)
        weights, targets = facts[3 * block.rows : 4 * block.rows], facts[4 * block.rows :]
        data = empty_bytes(block.features.size)
        if 8 * len(rows) < block.rows and 2048 * len(rows) < len(data):  # cheaper than reading the whole block
            block.features.gather(data, starts[rows], sizes[rows])
        else:
            block.features.gather(data, np.array([0]), np.array([len(data)]))
        features: Column | np.ndarray = Column(data, starts, starts + sizes)
        if self.dimension:
            features = data.view(np.float32).reshape(-1, self.dimension)
            if len(features) > block.rows:  # some were dropped
                features = features[starts // sizes]
        if self._label_numbers is not None:
            targets = self._label_numbers[targets]
        batch = Batch(features, np.append(0, np.cumsum(target_counts)), targets, weights.view(np.float32))
        return batch if len(rows) == block.rows else batch.take(rows)

    def map(
        self, function: Callable[[Batch, np.ndarray], Result], subset: Subset | Listed, most_rows: int = 1 << 13
    ) -> Iterator[Result]:
        """Apply a function to batches of the subset and their row numbers, on threads, in input order."""

        def selections() -> Iterator[tuple[_Block, np.ndarray]]:
            for block in self._blocks:
                rows = subset.among(self.first_row + block.first_row, block.rows)
                yield from ((block, rows[start : start + most_rows]) for start in range(0, len(rows), most_rows))

        def work(selection: tuple[_Block, np.ndarray]) -> Result:
            block, rows = selection
            return function(self._load(block, rows), rows + self.first_row + block.first_row)

        # With a few rows from each block the work is all Python, and threads would only queue for it.
        return ordered_map(work, selections(), self.run.threads if subset.count > 32 * len(self._blocks) else 1)

    def fingerprint(self) -> str:
        """The same for the same rows, however they were cut into chunks."""

        def contents(batch: Batch, _: np.ndarray) -> list[Any]:
            features = batch.features
            texts = join([features, b"\xff"]).data if isinstance(features, Column) else features
            return [texts, np.diff(batch.edges), batch.targets, batch.weights]

        digests = [xxh3_64() for _ in range(4)]
        for arrays in self.map(contents, Subset.everything(self.rows, 0)):
            for digest, array in zip(digests, arrays, strict=True):
                digest.update(array)
        return "".join(digest.hexdigest() for digest in digests)
