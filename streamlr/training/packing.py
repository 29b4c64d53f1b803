"""Turning a subset of the corpus into rows that SGD can read, and counting its features on the way."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.model.lookup import FeatureTable, lookup_memory
from streamlr._kernels.text.features import Featurizer
from streamlr._kernels.training.rows import count_features, pack_rows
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
        """From each key to its number + 1."""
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
        words, tallies = self._packed(batch.features, None, batch.edges, batch.targets, batch.weights * factors)
        if self.vectors:
            self.vectors.expect_unchanged()
        return words, numbers, tallies

    def stand_ins(self, keys: np.ndarray, vectors: np.ndarray, labels: np.ndarray, weight: float) -> Rows:
        """Rows that are given as feature keys and mean vectors, with one label each."""
        count = len(labels)
        return self._packed(vectors, keys, np.arange(count + 1), labels, np.full(count, weight))[0], count

    def _packed(
        self,
        features: Column | np.ndarray,
        keys: np.ndarray | None,
        edges: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[np.ndarray, Any]:
        featurizer = Featurizer(*featurizer_arguments(self.recipe, self.vectors.token_table if self.vectors else None))
        texts, dense = (features, None) if isinstance(features, Column) else (None, features)
        scaling = self.centre, self.scale, self.recipe.standardize
        return pack_rows(
            featurizer, texts, dense, keys, self._table, *scaling, edges, targets, weights.astype(np.float32)
        )

    def row_bytes(self, features: float) -> float:
        """About how large a packed row with so many features is."""
        dense = len(self.centre) * (2 if self.recipe.standardize else 4)
        return 24 + dense + features * (2 if self.recipe.term_value == "presence" else 6)

    def rows(self, corpus: Corpus, subset: Subset, counts: Counts | None) -> Iterator[Rows]:
        most_rows = min(rows_that_fit(len(self.centre)), 1 << (9 if self.recipe.char_range[0] else 14))
        has_features = len(self._table.places) > 0  # which also builds the table before the threads want it
        for words, numbers, tallies in corpus.map(self._pack, subset, most_rows):
            if counts is not None:
                counts.words += tallies
                if has_features:
                    by_class = self.recipe.task == "classes"
                    count_features(words, numbers, by_class, counts.table, counts.examples)
            yield words, len(numbers)
