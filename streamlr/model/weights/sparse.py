"""Small weights: only some of each feature's, in 8 bits."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamlr._kernels.base.columns import ranges
from streamlr._kernels.model.lookup import FeatureTable
from streamlr.model.weights.codebooks import Codebook
from streamlr.model.weights.store import WeightStore, frequency_codes, runs_of
from streamlr.system.sections import Sections, expect_finite

MOST_ENTRIES = (1 << 24) - 1
_CODE_BITS, _UNIT_BYTES = 8, 4
_ROW_FACTOR = 3  # a full row takes at most so many times the room of the entries that it stands for
_ROOM, _DRAFT_ROOM = 1.08, 2  # slots for each feature; a fuller table takes much longer to build
_SLACK = 32  # bytes, since the kernel's loads may reach past the last entry


class Entries(NamedTuple):
    """Each feature's kept weights, one feature after another. The output after the last stands for all of them.

    A feature keeps either fewer than fewest_for_a_row, or one for each output.
    """

    counts: np.ndarray
    outputs: np.ndarray
    values: np.ndarray


def _entry_bytes(outputs: int) -> int:
    return 2 if outputs < 1 << 8 else 3


def _row_entries(outputs: int) -> int:
    return math.ceil((_UNIT_BYTES + outputs) / _entry_bytes(outputs))


def fewest_for_a_row(outputs: int) -> int:
    """From so many weights on, a feature keeps them all. That takes little more room, and is much quicker to add."""
    return max(3, math.ceil(_row_entries(outputs) / _ROW_FACTOR))


def _coded_rows(weights: np.ndarray) -> np.ndarray:
    """The bytes of each full row."""
    units = np.abs(weights).max(axis=1, keepdims=True) / np.float32(127)
    multiples = np.rint(weights / np.maximum(units, 1e-30)).astype(np.int8)
    return np.hstack([units.astype("<f4").view(np.uint8), multiples.view(np.uint8)])


def _full_rows(entries: np.ndarray, outputs: int) -> np.ndarray:
    """A view whose row i has the bytes of a full row that starts at entry i."""
    windows = sliding_window_view(entries.reshape(-1), _UNIT_BYTES + outputs, writeable=entries.flags.writeable)
    return windows[:: entries.shape[1]]


def _codebook(values: np.ndarray, importance: np.ndarray, count: int) -> Codebook:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    return Codebook.fit(values, importance, low, high, count)


class SparseStore(WeightStore):
    """The layout is described in coded.pxd."""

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
        self._entries = entries
        self._weight_levels = weight_levels
        self._scale_levels = scale_levels

    @classmethod
    def of(
        cls,
        keys: np.ndarray,
        squared_scales: np.ndarray,
        frequencies: np.ndarray,
        kept: Entries,
        outputs: int,
        is_draft: bool = False,
    ) -> Self | None:
        """None if the entries are too many to number. A draft takes more room, and is quicker to make."""
        is_full = kept.counts >= fewest_for_a_row(outputs)
        size = _entry_bytes(outputs)
        room = np.where(is_full, _row_entries(outputs), kept.counts)
        if room.sum() > MOST_ENTRIES:
            return None
        table, slots = FeatureTable.build(keys, 1, _DRAFT_ROOM if is_draft else _ROOM)
        counts = np.zeros(len(table.slots), np.int64)
        counts[slots] = room
        starts = np.cumsum(counts) - counts
        scale_book = _codebook(squared_scales, frequencies / squared_scales, 255)  # code 0 is an absent feature's
        table.slots[:, 1] = starts << _CODE_BITS
        table.slots[slots, 1] |= scale_book.encode(squared_scales) + np.uint32(1)

        entries = np.zeros(room.sum() * size + _SLACK, np.uint8)[:-_SLACK].reshape(-1, size)
        in_full_row = np.repeat(is_full, kept.counts)
        listed = kept.counts[~is_full]
        first_values, first_entries = (np.cumsum(kept.counts) - kept.counts)[is_full], starts[slots[is_full]]
        for run in runs_of(len(first_values), 8 * outputs):
            rows = _coded_rows(kept.values[first_values[run, None] + np.arange(outputs)])
            _full_rows(entries, outputs)[first_entries[run]] = rows
        values = kept.values[~in_full_row]
        order = ranges(starts[slots[~is_full]], listed)
        weight_book = _codebook(values, np.repeat(frequencies[~is_full], listed), 256)
        entries[order, 0] = weight_book.encode(values)
        entries[order, 1:] = kept.outputs[~in_full_row].astype("<u2").view(np.uint8).reshape(-1, 2)[:, : size - 1]
        scale_levels = np.append(np.float32(0), scale_book.levels)
        codes = frequency_codes(frequencies, slots, table)
        return cls(table, codes, outputs, entries, weight_book.levels, scale_levels)

    def _extents(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each slot's first entry, how many it lists, and whether it has a full row instead."""
        payloads = self.table.slots[:, 1]
        starts = (payloads[slots] >> _CODE_BITS).astype(np.int64)
        counts = (payloads[slots + 1] >> _CODE_BITS) - starts
        is_full = counts == _row_entries(self.outputs)
        return starts, np.where(is_full, 0, counts), is_full

    def _table_at(self, slots: np.ndarray) -> np.ndarray:
        starts, counts, is_full = self._extents(slots)
        entries = self._entries[ranges(starts, counts)].astype(np.intp)
        outputs = entries[:, 1] if entries.shape[1] == 2 else entries[:, 1] | entries[:, 2] << 8
        # After the squared scale and the weights come the one for all outputs, and any that a damaged file names.
        table = np.zeros((len(slots), self.outputs + 3), np.float32)
        features = np.repeat(np.arange(len(slots)), counts)
        table[features, 1 + np.minimum(outputs, self.outputs + 1)] = self._weight_levels[entries[:, 0]]
        table[:, 1:-2] += table[:, -2:-1]
        if is_full.any():
            rows = _full_rows(self._entries, self.outputs)[starts[is_full]]
            table[is_full, 1:-2] = rows[:, :_UNIT_BYTES].view("<f4") * rows[:, _UNIT_BYTES:].view(np.int8)
        table[:, 0] = self._scale_levels[self.table.slots[slots, 1] & 0xFF]
        return table[:, :-2]

    def nonzero_weights(self) -> int:
        starts, counts, is_full = self._extents(self.slots())
        rows = _full_rows(self._entries, self.outputs)[starts[is_full], _UNIT_BYTES:] if is_full.any() else 0
        return int(counts.sum() + np.count_nonzero(rows))

    @property
    def coded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        return self._entries, self._weight_levels, self._scale_levels, _row_entries(self.outputs)

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | dict(zip(("entries", "weight_levels", "scale_levels"), self.coded[:3], strict=True))

    @classmethod
    def read(cls, sections: Sections, outputs: int) -> Self:
        table, codes = cls._read_table(sections, 1)
        entries = sections.array("entries", np.uint8, (None, _entry_bytes(outputs)))
        levels = [sections.array(name, np.float32, (256,)) for name in ("weight_levels", "scale_levels")]
        starts = table.slots[:, 1] >> _CODE_BITS
        counts = starts[1:] - starts[:-1]  # unsigned, so a step back is too large as well
        if counts.max() > _row_entries(outputs) or starts[-1] != len(entries) or starts[1] or levels[1][0]:
            raise ValueError("its entries do not fit its table")
        if len(full := starts[:-1][counts == _row_entries(outputs)]):
            expect_finite(_full_rows(entries, outputs)[full, :_UNIT_BYTES].view("<f4"))
        expect_finite(*levels)
        return cls(table, codes, outputs, entries, *levels)
