"""Exact weights: 32 bits for each feature and output."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from streamlr._kernels.model.lookup import FeatureTable
from streamlr.model.weights.store import FeatureWeights, WeightStore, frequency_codes, runs_of
from streamlr.system.sections import Sections, expect_finite


class DenseStore(WeightStore):
    """A slot's payload is the feature's row of a FeatureWeights table."""

    kind = "dense, 32 bits"

    @classmethod
    def of(cls, weights: FeatureWeights) -> Self:
        return cls.of_runs(weights.keys, weights.frequencies, weights.outputs, weights.runs())

    @classmethod
    def of_runs(cls, keys: np.ndarray, frequencies: np.ndarray, outputs: int, runs: Iterable[FeatureWeights]) -> Self:
        table, slots = FeatureTable.build(keys, 1 + outputs)
        done = 0
        for run in runs:
            table.slots.view(np.float32)[slots[done : done + len(run.keys)], 1:] = run.table
            done += len(run.keys)
        return cls(table, frequency_codes(frequencies, slots, table), outputs)

    def _table_at(self, slots: np.ndarray) -> np.ndarray:
        return self.table.slots.view(np.float32)[slots, 1:]

    def nonzero_weights(self) -> int:
        scaled = self.table.slots.view(np.float32)[:, 2:]
        return sum(int(np.count_nonzero(scaled[run])) for run in runs_of(len(scaled), self.outputs))

    @classmethod
    def read(cls, sections: Sections, outputs: int) -> Self:
        table, codes = cls._read_table(sections, 1 + outputs)
        payloads = table.slots.view(np.float32)[:, 1:]
        expect_finite(*(payloads.T if outputs == 1 else [payloads]))  # NumPy is slow along a short axis
        return cls(table, codes, outputs)
