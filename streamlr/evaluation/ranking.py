"""Sorting every label's probabilities in fixed memory, for the metrics that depend on their order."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamlr._kernels.evaluation.tallies import Sweep, write_keys
from streamlr.system.parallel import ordered_map
from streamlr.system.spill import Spill

KEYS_IN_MEMORY = 1 << 20


def ranking_keys(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    keys = np.empty(probabilities.shape[::-1], np.uint64)
    write_keys(probabilities, truth.view(np.uint8), keys)
    return keys


class Ranking:
    """An external merge sort. It is exact, and takes 8 bytes of temporary disk for each row and label."""

    def __init__(self, labels: int, temp_dir: str | None) -> None:
        self._buffer = np.empty((labels, max(2, KEYS_IN_MEMORY // labels)), np.uint64)
        self._filled, self._temp_dir = 0, temp_dir
        self._runs: list[int] = []

    def add(self, keys: np.ndarray) -> None:
        while taken := min(keys.shape[1], self._buffer.shape[1] - self._filled):
            self._buffer[:, self._filled : self._filled + taken], keys = keys[:, :taken], keys[:, taken:]
            self._filled += taken
            if self._filled == self._buffer.shape[1]:
                if not self._runs:
                    self._spill = Spill(self._temp_dir)
                self._buffer.sort()
                self._runs.append(self._spill.append(self._buffer))
                self._filled = 0

    def _sorted(self, label: int) -> Iterator[np.ndarray]:
        length = self._buffer.shape[1]
        step = max(1, KEYS_IN_MEMORY // 8 // (len(self._runs) + 1), min(length // 8, 256))

        def pieces(offset: int) -> Iterator[np.ndarray]:
            for start in range(0, length, step):
                out = np.empty(min(step, length - start), np.uint64)
                yield self._spill.read_into(out, offset + 8 * (label * length + start))

        rest = self._buffer[label, : self._filled]
        count = len(self._runs)
        if 0 < count * length <= KEYS_IN_MEMORY // 8:  # as with many labels, whose runs are short
            offsets = np.add(self._runs, 8 * label * length)
            places = 8 * length * np.arange(count)
            keys = self._spill.gather(np.empty(count * length, np.uint64), offsets, np.full(count, 8 * length), places)
            yield np.sort(np.append(keys, rest))
            return
        rest.sort()
        runs = [*map(pieces, self._runs), (rest[start : start + step] for start in range(0, len(rest), step))]
        heads = [np.empty(0, np.uint64)] * len(runs)
        while True:
            # Topping up every run keeps each round large, however many runs there are.
            heads = [
                np.append(head, next(run, head[:0])) if len(head) < step else head
                for head, run in zip(heads, runs, strict=True)
            ]
            if not any(map(len, heads)):
                return
            bound = min(head[-1] for head in heads if len(head))
            cuts = [np.searchsorted(head, bound, "right") for head in heads]
            yield np.sort(np.concatenate([head[:cut] for head, cut in zip(heads, cuts, strict=True)]))
            heads = [head[cut:] for head, cut in zip(heads, cuts, strict=True)]

    def metrics(
        self, positives: np.ndarray, precision: float | None, recall: float | None, threads: int | None
    ) -> list[dict[str, Any]]:
        def sweep(label: int) -> dict[str, Any]:
            sweeper = Sweep(
                positives[label], *(math.nan if wanted is None else wanted for wanted in (precision, recall))
            )
            for keys in self._sorted(label):
                sweeper.feed(keys)
            auc, average_precision, *points, curve = sweeper.finish()
            metrics = {"roc_auc": auc, "average_precision": average_precision, "curve": curve}
            for name, wanted, point in zip(("at_precision", "at_recall"), (precision, recall), points, strict=True):
                if wanted is not None:
                    metrics[name] = point and dict(zip(("threshold", "precision", "recall"), point, strict=True))
            return metrics

        return list(ordered_map(sweep, range(len(self._buffer)), threads if self._runs else 1))
