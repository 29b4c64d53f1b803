"""Small weights: only some of each feature's, in 8 bits."""

from typing import NamedTuple, Self

import numpy as np

from streamlr._kernels.model.lookup import FeatureTable
from streamlr.model.weights.codebooks import Codebook
from streamlr.model.weights.store import WeightStore, frequency_codes
from streamlr.system.sections import Sections, expect_finite

MOST_ENTRIES = (1 << 24) - 1
_CODE_BITS = 8
_ROOM = 1.08  # slots for each feature; a fuller table takes much longer to build
_SLACK = 48  # bytes, since the kernel loads that many at a time


class Entries(NamedTuple):
    """Each feature's kept weights, one feature after another. The output after the last stands for all of them."""

    counts: np.ndarray
    outputs: np.ndarray
    values: np.ndarray


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """starts[0], starts[0] + 1, ... for each count."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def _codebook(values: np.ndarray, importance: np.ndarray, count: int) -> Codebook:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    return Codebook.fit(values, importance, low, high, count)


class SparseStore(WeightStore):
    """The layout is described at CodedWeights, in linear.pxd."""

    kind = "sparse, 8 bits"

    def __init__(
        self,
        table: FeatureTable,
        codes: np.ndarray,
        outputs: int,
        entries: np.ndarray,
        weight_levels: np.ndarray,
        scale_levels: np.ndarray,
    ) -> None:
        super().__init__(table, codes, outputs)
        self._entries, self._weight_levels, self._scale_levels = entries, weight_levels, scale_levels

    @staticmethod
    def _entry_bytes(outputs: int) -> int:
        return 2 if outputs < 1 << 8 else 3

    @classmethod
    def of(
        cls, keys: np.ndarray, squared_scales: np.ndarray, frequencies: np.ndarray, kept: Entries, outputs: int
    ) -> Self:
        table, slots = FeatureTable.build(keys, 1, _ROOM)
        counts = np.zeros(len(table.slots), np.int64)
        counts[slots] = kept.counts
        starts = np.cumsum(counts) - counts
        scale_book = _codebook(squared_scales, frequencies / squared_scales, 255)  # code 0 is an absent feature's
        table.slots[:, 1] = starts << _CODE_BITS
        table.slots[slots, 1] |= scale_book.encode(squared_scales) + np.uint32(1)

        weight_book = _codebook(kept.values, np.repeat(frequencies, kept.counts), 256)
        size = cls._entry_bytes(outputs)
        entries = np.zeros(len(kept.values) * size + _SLACK, np.uint8)[:-_SLACK].reshape(-1, size)
        order = ranges(starts[slots], kept.counts)
        entries[order, 0] = weight_book.encode(kept.values)
        entries[order, 1:] = kept.outputs.astype("<u2").view(np.uint8).reshape(-1, 2)[:, : size - 1]
        scale_levels = np.append(np.float32(0), scale_book.levels)
        return cls(
            table, frequency_codes(frequencies, slots, table), outputs, entries, weight_book.levels, scale_levels
        )

    def _table_at(self, slots: np.ndarray) -> np.ndarray:
        payloads = self.table.slots[:, 1]
        starts = (payloads[slots] >> _CODE_BITS).astype(np.int64)
        counts = (payloads[slots + 1] >> _CODE_BITS) - starts
        entries = self._entries[ranges(starts, counts)].astype(np.intp)
        outputs = entries[:, 1] if entries.shape[1] == 2 else entries[:, 1] | entries[:, 2] << 8
        # After the squared scale and the weights come the one for all outputs, and any that a damaged file names.
        table = np.zeros((len(slots), self.outputs + 3), np.float32)
        features = np.repeat(np.arange(len(slots)), counts)
        table[features, 1 + np.minimum(outputs, self.outputs + 1)] = self._weight_levels[entries[:, 0]]
        table[:, 1:-2] += table[:, -2:-1]
        table[:, 0] = self._scale_levels[payloads[slots] & 0xFF]
        return table[:, :-2]

    def nonzero_weights(self) -> int:
        return len(self._entries)

    @property
    def coded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._entries, self._weight_levels, self._scale_levels

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | dict(zip(("entries", "weight_levels", "scale_levels"), self.coded, strict=True))

    @classmethod
    def read(cls, sections: Sections, outputs: int) -> Self:
        table, codes = cls._read_table(sections, 1)
        entries = sections.array("entries", np.uint8, (None, cls._entry_bytes(outputs)))
        levels = [sections.array(name, np.float32, (256,)) for name in ("weight_levels", "scale_levels")]
        starts = table.slots[:, 1] >> _CODE_BITS
        if (starts[1:] < starts[:-1]).any() or starts[-1] != len(entries) or starts[1] or levels[1][0]:
            raise ValueError("its entries do not fit its table")
        expect_finite(*levels)
        return cls(table, codes, outputs, entries, *levels)
