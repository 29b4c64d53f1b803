"""Turning a subset of the corpus into rows that SGD can read, and counting its features on the way."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamlr._kernels.columns import Column
from streamlr._kernels.features import Featurizer
from streamlr._kernels.lookup import FeatureTable, lookup_memory
from streamlr._kernels.rows import count_features, pack_rows
from streamlr.model.scorers import featurizer_arguments
from streamlr.options import Recipe
from streamlr.reading.labels import Batch
from streamlr.reading.records import rows_that_fit
from streamlr.training.blocks import Rows
from streamlr.training.corpus import Corpus
from streamlr.training.subsets import Subset
from streamlr.vectors.index import Vectors


@dataclass
class Counts:
    """What the packed rows hold."""

    table: np.ndarray  # rows with each feature, by class or else all in column 0; shaped like the weights
    examples: np.ndarray  # the number of a row with each feature, or -1
    words: np.ndarray = field(default_factory=lambda: np.zeros(3, np.int64))  # see pack_rows

    def add(self, other: "Counts") -> None:
        self.table += other.table
        self.examples = np.maximum(self.examples, other.examples)
        self.words += other.words


@dataclass
class Packer:
    recipe: Recipe
    vectors: Vectors | None
    keys: np.ndarray
    labels: int
    outputs: int
    centre: np.ndarray
    scale: float
    weight_factors: np.ndarray  # of a row's weight: one for each class, or one for all rows

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    @cached_property
    def _table(self) -> FeatureTable:
        table = FeatureTable(self.keys, 1)
        table.cells[table.places, 1] = np.arange(len(self.keys)) + 1
        return table

    def new_counts(self) -> Counts:
        table = lookup_memory(len(self.keys) * (self.outputs + 1)).view(np.uint32)
        return Counts(table.reshape(-1, self.outputs + 1), np.full(len(self.keys), -1))

    def _pack(self, batch: Batch, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        factors = self.weight_factors
        if self.recipe.task == "classes":
            if len(known := np.flatnonzero(batch.targets < self.labels)) < len(batch):
                batch, numbers = batch.take(known), numbers[known]  # validation may bring other labels
            factors = factors[batch.targets]
        featurizer = Featurizer(*featurizer_arguments(self.recipe, self.vectors.token_table if self.vectors else None))
        texts, dense = (batch.features, None) if isinstance(batch.features, Column) else (None, batch.features)
        weights = (batch.weights * factors).astype(np.float32)
        words, tallies = pack_rows(
            featurizer, texts, dense, None, self._table, self.centre, self.scale, batch.edges, batch.targets, weights
        )
        return words, numbers, tallies

    def stand_ins(self, keys: np.ndarray, vectors: np.ndarray, labels: np.ndarray, weight: float) -> Rows:
        """Rows that are given as feature keys and mean vectors, with one label each."""
        edges, weights = np.arange(len(labels) + 1), np.full(len(labels), weight, np.float32)
        packed = pack_rows(
            Featurizer(), None, vectors, keys, self._table, self.centre, self.scale, edges, labels, weights
        )
        return packed[0], len(labels)

    def rows(self, corpus: Corpus, subset: Subset, counts: Counts | None) -> Iterator[Rows]:
        most_rows = min(rows_that_fit(len(self.centre)), 1 << (9 if self.recipe.char_range[0] else 14))
        has_features = len(self._table.places) > 0  # which also builds the table before the threads want it
        for words, numbers, tallies in corpus.map(self._pack, subset, most_rows):
            if counts is not None:
                counts.words += tallies
                if has_features:
                    by_class = self.recipe.task == "classes"
                    count_features(words, numbers, len(self.centre), by_class, counts.table, counts.examples)
            yield words, len(numbers)
