"""The training rows, parsed once and kept on disk in input order.

It holds only facts of each row: text, targets, weight. Whatever is learned is computed later from a
chosen subset, which is what keeps held-out rows out of a model.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xxhash import xxh3_64

from streamlr._kernels.columns import Column, join
from streamlr.errors import DataError
from streamlr.options import RunOptions
from streamlr.reading.labels import Batch, LabelReader, LabelSet
from streamlr.reading.records import BadRows, Records, Request
from streamlr.reading.sources import map_records
from streamlr.system.parallel import ordered_map
from streamlr.system.spill import Spill
from streamlr.training.subsets import Listed, Subset

Result = TypeVar("Result")


class _Block(NamedTuple):
    first_row: int
    rows: int
    targets: int
    feature_bytes: int
    offset: int


class Corpus:
    def __init__(self, run: RunOptions, known_labels: tuple[str, ...] = ()) -> None:
        self.run, self.labels = run, LabelSet(known_labels)
        self.rows = self.text_bytes = 0
        self.dimension = 0  # of dense rows
        self.bad_rows = BadRows()
        self.first_row = 0  # where this corpus is one part of a larger one
        self._label_numbers: np.ndarray | None = None  # the final number of each label, if not the order met
        self._blocks: list[_Block] = []

    def read(self, source: Any, request: Request, task: str) -> None:
        def parse(records: Records) -> Batch:
            batch = read_labels(records)
            if isinstance(batch.features, Column):
                batch.features = join([batch.features])
            return batch

        read_labels, self._spill = LabelReader(task, request), self.new_spill()
        for batch in map_records(parse, source, request, self.run, "reading"):
            self.bad_rows = self.bad_rows.plus(batch.bad_rows)
            if len(batch):
                self.labels.renumber(batch)
                self._append(batch)

    def new_spill(self) -> Spill:
        return Spill(self.run.temp_dir)

    def renumber_labels(self, numbers: np.ndarray) -> None:
        self._label_numbers = numbers

    def expect_dimension(self, dimension: int, name: str) -> None:
        if self.rows and dimension != self.dimension:
            now, before = (f"{size} numbers a row" if size else "text" for size in (dimension, self.dimension))
            raise DataError(f"{name} has {now}, but the input before it has {before}")
        self.dimension = dimension

    def _append(self, batch: Batch) -> None:
        features = batch.features
        self.expect_dimension(0 if isinstance(features, Column) else features.shape[1], batch.origin.name)
        if isinstance(features, Column):
            data, sizes = np.frombuffer(features.data, np.uint8), features.ends - features.starts
            self.text_bytes += len(data)
        else:
            data, sizes = features, np.zeros(len(batch))
        facts = [sizes.astype(np.uint32), np.diff(batch.edges).astype(np.uint32), batch.weights.view(np.uint32)]
        offset = self._spill.append([np.concatenate([*facts, batch.targets]), data])
        self._blocks.append(_Block(self.rows, len(batch), len(batch.targets), data.nbytes, offset))
        self.rows += len(batch)

    def _load(self, block: _Block, rows: np.ndarray) -> Batch:
        facts = self._spill.read_into(np.empty(3 * block.rows + block.targets, np.uint32), block.offset)
        sizes, target_counts, weights = facts[: 3 * block.rows].reshape(3, -1)
        if self.dimension:
            sizes = np.full(block.rows, 4 * self.dimension)
        ends = np.cumsum(sizes, dtype=np.int64)
        starts, data, offset = ends - sizes, np.empty(block.feature_bytes, np.uint8), block.offset + facts.nbytes
        if 8 * len(rows) < block.rows and 2048 * len(rows) < len(data):  # cheaper than reading the whole block
            self._spill.gather(data, offset + starts[rows], sizes[rows], starts[rows])
        else:
            self._spill.read_into(data, offset)
        features = data.view(np.float32).reshape(block.rows, -1) if self.dimension else Column(data, starts, ends)
        targets = facts[3 * block.rows :]
        if self._label_numbers is not None:
            targets = self._label_numbers[targets]
        batch = Batch(
            features, np.append(0, np.cumsum(target_counts, dtype=np.int64)), targets, weights.view(np.float32)
        )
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
