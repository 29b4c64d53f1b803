"""Leaving out the weights that matter least."""

import math

import numpy as np

from streamlr._kernels.base.buffers import trim_heaps
from streamlr._kernels.training.pruning import kept_entries
from streamlr.model.weights.sparse import MOST_ENTRIES, Entries, SparseStore, fewest_for_a_row
from streamlr.model.weights.store import FeatureWeights, WeightStore, runs_of
from streamlr.system.parallel import ordered_map

_SAMPLED_WEIGHTS = 1 << 18
_OUTPUTS_FOR_MEDIAN = 32
_WEIGHTLESS_SHARE = 0.25  # features that stay without a weight, for each that has one
_SHARES = np.geomspace(1, 1e-5, 500)  # of the weights, that may be kept


def _staying(counts: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Marks the features that keep a weight, and the commonest others, which a continued run would take for new."""
    stays = counts > 0
    weightless = np.flatnonzero(~stays)
    commonest = np.argsort(-frequencies[weightless], kind="stable")[: int(_WEIGHTLESS_SHARE * stays.sum())]
    stays[weightless[commonest]] = True
    return stays


def _medians(run: FeatureWeights) -> np.ndarray:
    if run.outputs <= 2:
        return np.zeros(len(run.keys), np.float32)
    some = run.scaled[:, :: math.ceil(run.outputs / _OUTPUTS_FOR_MEDIAN)]
    return np.sort(some, axis=1)[:, some.shape[1] // 2]


def _distances(run: FeatureWeights) -> np.ndarray:
    return np.abs(run.scaled - _medians(run)[:, None])


def sampled(features: np.ndarray, outputs: int) -> np.ndarray:
    return features[:: 1 + len(features) * (outputs + 1) // _SAMPLED_WEIGHTS]


class Pruner:
    """Most of a feature's weights are nearly the same, those of the labels that it says nothing about.

    So a weight's importance is its distance from the feature's median, times the root of the feature's frequency,
    times the fourth root of its label's. The weights that are dropped are replaced by their mean.
    """

    def __init__(self, sample: FeatureWeights, is_exclusive: bool, label_rows: list[int], threads: int | None) -> None:
        self._is_exclusive, self._threads = is_exclusive, threads
        shares = np.array(label_rows if sample.outputs > 1 else [1]) + 1.0
        self._shares = (shares / shares.sum()).astype(np.float32)
        self._sampled_importance = np.sort(self._importance(sample), axis=None)

    def _importance(self, run: FeatureWeights) -> np.ndarray:
        return _distances(run) * np.sqrt(run.frequencies, dtype=np.float32)[:, None] * self._shares**0.25

    def cutoffs(self) -> list[float]:
        ordered = self._sampled_importance
        places = ((1 - _SHARES) * (len(ordered) - 1)).astype(int)
        return np.unique(np.append(np.float32(0), ordered[places] if len(ordered) else [])).tolist()

    def cutoff_of(self, store: WeightStore) -> float:
        """About the one that a stored model was made with: few weights outside its full rows are less important."""
        sample = store.unpack(sampled(store.slots(), store.outputs))
        shares = self._shares.mean() ** 0.25
        importance = _distances(sample) * np.sqrt(sample.frequencies)[:, None] * shares
        kept = importance[np.count_nonzero(importance, axis=1) < fewest_for_a_row(store.outputs)]
        return float(np.quantile(kept[kept > 0], 0.02)) if kept.any() else 0.0

    def _kept(self, run: FeatureWeights, cutoff: float) -> Entries:
        is_kept = self._importance(run) > cutoff
        fewest = fewest_for_a_row(run.outputs)
        return Entries(*kept_entries(run.table, is_kept.view(np.uint8), self._shares, fewest, self._is_exclusive))

    def store(self, cutoff: float, weights: FeatureWeights, features: np.ndarray, is_draft: bool) -> SparseStore | None:
        """Of these features. None if that is too many weights for a sparse store."""
        pieces = [Entries(np.empty(0, int), np.empty(0, np.uint16), np.empty(0, np.float32))]
        total = 0
        runs = (weights.take(features[run]) for run in runs_of(len(features), 4 * weights.outputs))  # each is copied
        for piece in ordered_map(lambda run: self._kept(run, cutoff), runs, self._threads):
            pieces.append(piece)
            if (total := total + len(piece.values)) > MOST_ENTRIES:
                return None
        kept = Entries(*map(np.concatenate, zip(*pieces, strict=True)))
        del pieces
        trim_heaps()
        stay = _staying(kept.counts, weights.frequencies[features]) if cutoff > 0 else slice(None)
        chosen, kept = features[stay], kept._replace(counts=kept.counts[stay])
        keys, scales, frequencies = weights.keys[chosen], weights.squared_scales[chosen], weights.frequencies[chosen]
        return SparseStore.of(keys, scales, frequencies, kept, weights.outputs, is_draft)
