"""The weights of a label tree: for each feature, a list of entries in the order of their nodes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np

from streamlr._kernels.base.columns import ranges
from streamlr._kernels.model.lookup import FeatureTable
from streamlr._kernels.tree.nodes import place_entries, weight_levels
from streamlr.model.weights.store import FeatureWeights, WeightStore, frequency_codes, new_weight_table
from streamlr.system.sections import Sections, expect_finite

CODE_BITS, SIZES = 8, 128  # as in entries.pxd
LEVELS = weight_levels()
_ROOM = 1.1  # slots for each feature
_RUN_ENTRIES = 1 << 18
_COMMON_SHARE = 0.05  # of the features that have weights


class TreeStore(WeightStore):
    """A slot's payload is the feature's scale, and where its entries start. They end where the next slot's start."""

    kind = "tree, 8 bits"

    def __init__(self, table: FeatureTable, codes: np.ndarray, outputs: int, entries: np.ndarray) -> None:
        super().__init__(table, codes, outputs)
        self.entries = entries

    @classmethod
    def of(
        cls,
        keys: np.ndarray,
        scales: np.ndarray,
        frequencies: np.ndarray,
        nodes: int,
        pairs: Callable[[], Iterable[np.ndarray]],
    ) -> Self:
        """`pairs` gives arrays of a feature's number and an entry, in the order of the nodes. It is called twice."""
        counts = np.zeros(len(keys), np.uint32)
        for some in pairs():
            place_entries(some, counts)
        # The commonest features stay even without a weight, or a continued run would take them for new.
        is_used = counts > 0
        is_used[np.argsort(-frequencies, kind="stable")[: int(_COMMON_SHARE * is_used.sum())]] = True
        used = np.flatnonzero(is_used)
        table, slots = FeatureTable.build(keys[used], 2, _ROOM)
        sizes = np.zeros(len(table.slots), np.int64)
        cursors = np.zeros(len(keys), np.uint32)
        sizes[slots] = counts[used]
        table.slots[:, 2] = np.cumsum(sizes) - sizes
        table.slots.view(np.float32)[slots, 1], cursors[used] = scales[used], table.slots[slots, 2]
        entries = np.zeros(sizes.sum() + 1, np.uint32)  # one more, so that there is always one to point at
        for some in pairs():
            place_entries(some, cursors, entries)
        return cls(table, frequency_codes(frequencies[used], slots, table), nodes, entries)

    def scales_at(self, slots: np.ndarray) -> np.ndarray:
        return self.table.slots.view(np.float32)[slots, 1]

    def entry_runs(self, slots: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """These slots' entries, a few slots at a time, each after its slot's place among them."""
        starts = self.table.slots[slots, 2].astype(np.int64)
        counts = self.table.slots[slots + 1, 2] - starts
        cuts = np.flatnonzero(np.diff(np.cumsum(counts) // _RUN_ENTRIES)) + 1
        for some in np.split(np.arange(len(slots)), cuts):
            yield np.repeat(some, counts[some]), self.entries[ranges(starts[some], counts[some])]

    def weight_runs(self, slots: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The same, with each entry as its node, and its weight times the scale."""
        scales = self.scales_at(slots)
        for places, entries in self.entry_runs(slots):
            yield places, entries >> CODE_BITS, LEVELS[entries & 0xFF] * scales[places]

    def of_nodes(self, slots: np.ndarray, wanted: np.ndarray) -> FeatureWeights:
        """These features, with these nodes as their outputs."""
        table = new_weight_table(self.scales_at(slots) ** 2, len(wanted))
        outputs = np.full(self.outputs, -1)
        outputs[wanted] = np.arange(len(wanted))
        for places, nodes, scaled in self.weight_runs(slots):
            is_wanted = outputs[nodes] >= 0
            table[places[is_wanted], 1 + outputs[nodes[is_wanted]]] = scaled[is_wanted]
        return FeatureWeights(self.keys_at(slots), table, self.frequencies_at(slots))

    def _table_at(self, slots: np.ndarray) -> np.ndarray:
        return self.of_nodes(slots, np.arange(self.outputs)).table

    def importance(self, slots: np.ndarray) -> np.ndarray:
        squares = np.zeros(len(slots))
        for places, _, scaled in self.weight_runs(slots):
            np.add.at(squares, places, np.square(scaled, dtype=float))
        return self.frequencies_at(slots) * squares

    def strongest(self, slots: np.ndarray, wanted: np.ndarray, count: int) -> list[list[tuple[int, float]]]:
        """For each of these nodes, the keys among these slots that add most to it, with what they add."""
        floors = np.full(self.outputs, np.inf, np.float32)  # what a pull must pass to be among a node's best so far
        floors[wanted] = 0
        slot_keys = self.keys_at(slots)
        keys, nodes, pulls = np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0, np.float32)
        for places, own_nodes, scaled in self.weight_runs(slots):
            counts = scaled > floors[own_nodes]
            keys = np.append(keys, slot_keys[places[counts]])
            nodes, pulls = np.append(nodes, own_nodes[counts]), np.append(pulls, scaled[counts])
            order = np.argsort(nodes.astype(np.uint64) << 32 | ~pulls.view(np.uint32), kind="stable")
            ranks = np.arange(len(order)) - np.searchsorted(nodes[order], nodes[order])
            last, best = order[ranks == count - 1], order[ranks < count]
            floors[nodes[last]] = pulls[last]
            keys, nodes, pulls = keys[best], nodes[best], pulls[best]
        runs = map(slice, *np.searchsorted(nodes, [wanted, wanted + 1]).tolist(), strict=True)
        return [list(zip(keys[run].tolist(), pulls[run].tolist(), strict=True)) for run in runs]

    def nonzero_weights(self) -> int:
        return len(self.entries) - 1

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {"entries": self.entries}

    @classmethod
    def read(cls, sections: Sections, outputs: int) -> Self:
        table, codes = cls._read_table(sections, 2)
        entries = sections.array("entries", np.uint32, (None,))
        starts = table.slots[:, 2]
        if (starts[1:] < starts[:-1]).any() or starts[-1] != len(entries) - 1 or entries.max() >> CODE_BITS >= outputs:
            raise ValueError("its entries do not fit its table")
        expect_finite(table.slots.view(np.float32)[:, 1])
        return cls(table, codes, outputs, entries)


def size_codes(pairs: np.ndarray) -> np.ndarray:
    """From 0 to SIZES - 1, rising with the size of each pair's weight."""
    return pairs[:, 1] % SIZES


class NodeWeights:
    """A store's weights by node, as pairs of a feature's place among the slots and an entry."""

    def __init__(self, store: TreeStore, slots: np.ndarray, numbers: np.ndarray) -> None:
        """`numbers` has each node's new number."""
        # Each is an entry and then its feature, so that sorting them puts each node's together.
        weights = np.empty(store.nonzero_weights(), np.uint64)
        done = 0
        for features, entries in store.entry_runs(slots):
            renumbered = numbers[entries >> CODE_BITS] << CODE_BITS | entries & 0xFF
            weights[done : done + len(entries)] = renumbered << 32 | features
            done += len(entries)
        self._weights = weights[:done]
        self._weights.sort()

    def pairs_of(self, nodes: range) -> np.ndarray:
        first, stop = np.searchsorted(self._weights, np.array([nodes.start, nodes.stop], np.uint64) << CODE_BITS + 32)
        return self._weights[first:stop].view(np.uint32).reshape(-1, 2)

    @staticmethod
    def decoded(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features, nodes and weights."""
        return pairs[:, 0], pairs[:, 1] >> CODE_BITS, LEVELS[pairs[:, 1] & 0xFF]
