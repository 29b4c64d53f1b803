"""Leaving out the weights that matter least."""

import math

import numpy as np

from streamlr.heads.base import Head
from streamlr.model.weights.sparse import MOST_ENTRIES, Entries, SparseStore, fewest_for_a_row
from streamlr.model.weights.store import FeatureWeights
from streamlr.system.parallel import ordered_map

_SAMPLED_WEIGHTS = 1 << 19
_OUTPUTS_FOR_MEDIAN = 32


class Pruner:
    """Most of a feature's weights are nearly the same, those of the labels that it says nothing about.

    So a weight's importance is its distance from the feature's median, times the root of the feature's frequency,
    times the fourth root of its label's. The weights that are dropped are replaced by their mean.
    """

    def __init__(self, weights: FeatureWeights, head: Head, label_rows: list[int], threads: int | None) -> None:
        self._weights, self._is_exclusive, self._threads = weights, head.is_exclusive, threads
        shares = np.array(label_rows if head.outputs > 1 else [1]) + 1.0
        self._shares = (shares / shares.sum()).astype(np.float32)
        sample = weights.take(slice(None, None, 1 + weights.table.size // _SAMPLED_WEIGHTS))
        self._sampled_importance = np.sort(self._importance(sample), axis=None)

    def _importance(self, run: FeatureWeights) -> np.ndarray:
        distances = run.scaled
        if run.outputs > 2:
            some = run.scaled[:, :: math.ceil(run.outputs / _OUTPUTS_FOR_MEDIAN)]
            distances = run.scaled - np.sort(some, axis=1)[:, [some.shape[1] // 2]]
        importance = np.abs(distances)
        importance *= np.sqrt(run.frequencies, dtype=np.float32)[:, None]
        importance *= self._shares**0.25
        return importance

    def threshold(self, share: float) -> float:
        """The importance that about this share of the weights exceeds."""
        ordered = self._sampled_importance
        return 0.0 if share >= 1 else float(ordered[min(len(ordered) - 1, int((1 - share) * len(ordered)))])

    def _kept(self, run: FeatureWeights, threshold: float) -> Entries:
        is_kept = self._importance(run) > threshold
        values, fewest = run.scaled, fewest_for_a_row(run.outputs)
        if run.outputs > 2:
            dropped_shares = ~is_kept * self._shares
            means = (values * dropped_shares).sum(axis=1) / np.maximum(dropped_shares.sum(axis=1), 1e-30)
            counts = np.count_nonzero(is_kept, axis=1)
            # A softmax does not change when the same is added to all its scores.
            keeps_mean = np.zeros(len(means), bool) if self._is_exclusive else (counts > 0) & (means != 0)
            is_full = counts + keeps_mean >= fewest
            is_kept[is_full], keeps_mean[is_full] = True, False
            if not self._is_exclusive:
                means[is_full] = 0
            values = np.column_stack([values - means[:, None], means])
            is_kept = np.column_stack([is_kept, keeps_mean])
        kept = np.flatnonzero(is_kept)
        features, outputs = np.divmod(kept, is_kept.shape[1])
        return Entries(np.bincount(features, minlength=len(run.keys)), outputs.astype(np.uint16), values.ravel()[kept])

    def store(self, threshold: float, weights: FeatureWeights | None = None) -> SparseStore | None:
        """Of all the features, or of these; None if that is too many weights for a sparse store.

        Above a threshold of 0, a feature that keeps no weight goes too.
        """
        weights = self._weights if weights is None else weights
        pieces = [Entries(np.empty(0, int), np.empty(0, np.uint16), np.empty(0, np.float32))]
        total = 0
        for piece in ordered_map(lambda run: self._kept(run, threshold), weights.runs(), self._threads):
            pieces.append(piece)
            if (total := total + len(piece.values)) > MOST_ENTRIES:
                return None
        kept = Entries(*map(np.concatenate, zip(*pieces, strict=True)))
        stay = np.flatnonzero(kept.counts > 0) if threshold > 0 else slice(None)
        features = weights.keys[stay], weights.squared_scales[stay], weights.frequencies[stay]
        return SparseStore.of(*features, kept._replace(counts=kept.counts[stay]), weights.outputs)
