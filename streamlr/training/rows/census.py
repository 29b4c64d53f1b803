"""What the rows come to in all, and what one text usually does."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from streamlr._kernels.base.columns import distinct
from streamlr.reading.labels import Batch
from streamlr.reading.records import as_cells
from streamlr.training.rows.corpus import Corpus
from streamlr.training.rows.subsets import Listed, Subset

_CENSUS_GROUPS = 1 << 13
_USUAL_SHARE = 0.9  # of the groups
_FINEST_COUNT = 840  # parts of a step; it divides evenly among up to eight votes


class Totals(NamedTuple):
    rows: int
    weight: float
    value: float  # the weighted sum of the rows' numbers
    label_rows: np.ndarray
    label_weights: np.ndarray

    @classmethod
    def none(cls, labels: int) -> Self:
        return cls(0, 0.0, 0.0, np.zeros(labels, np.int64), np.zeros(labels))

    @classmethod
    def of(cls, corpus: Corpus, subset: Subset | None, labels: int) -> Totals:
        def of_batch(batch: Batch, _: np.ndarray) -> Totals:
            weights = batch.weights.astype(float)
            value = 0.0 if batch.values is None else float((weights * batch.values).sum())
            label_weights = np.bincount(batch.labels, weights[batch.row_of_each_label()], labels)[:labels]
            if labels and batch.values is not None:  # soft labels
                label_weights = np.array([weights.sum() - value, value])
            elif shares := batch.shares:
                amounts = weights[shares.row_of_each_entry()] * shares.entries["share"]
                label_weights = np.bincount(shares.entries["label"], amounts, labels)
            label_rows = np.bincount(batch.labels, minlength=labels)[:labels]
            return Totals(len(batch), float(weights.sum()), value, label_rows, label_weights)

        totals: Totals = cls.none(labels)
        for more in corpus.map(of_batch, subset, with_features=False):
            totals = totals.plus(more)
        return totals

    def plus(self, other: Totals) -> Totals:
        return Totals._make(map(lambda own, more: own + more, self, other, strict=True))  # type: ignore[operator]

    @property
    def mean_weight(self) -> float:
        return self.weight / self.rows


class Tally(NamedTuple):
    """Rows that have the same key, taken together. The keys rise."""

    keys: np.ndarray
    first_rows: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def merged(cls, pieces: list[Self], most: int) -> Self:
        """The pieces are in the order of their rows."""
        keys, numbers, rows, weights = map(np.concatenate, zip(*pieces, strict=True))
        different, places = distinct(as_cells(keys[:, None]))  # much quicker than sorting, where keys repeat
        firsts = different.starts // keys.itemsize
        lowest = np.argsort(keys[firsts])[:most]
        sums = (np.bincount(places, own)[lowest] for own in (rows, weights))
        return cls(keys[firsts[lowest]], numbers[firsts[lowest]], *sums)

    @classmethod
    def of(cls, corpus: Corpus, subset: Subset | Listed, key: Callable[[Batch], np.ndarray], most: int) -> Self:
        """For the lowest keys, up to so many. Keys that are hashes make that a random sample."""
        found = cls(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0), np.empty(0))
        waiting: list[Self] = []

        def of_batch(batch: Batch, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
            return key(batch), numbers, batch.weights.astype(float)

        for keys, numbers, weights in corpus.map(of_batch, subset, with_features=False):
            if len(found.keys) == most:
                counts = keys <= found.keys[-1]
                keys, numbers, weights = keys[counts], numbers[counts], weights[counts]
            waiting.append(cls(keys, numbers, np.ones(len(keys)), weights))
            if sum(len(piece.keys) for piece in waiting) > 4 * most:
                found, waiting = cls.merged([found, *waiting], most), []
        return cls.merged([found, *waiting], most)

    @classmethod
    def sampled(cls, corpus: Corpus, key: Callable[[Batch], np.ndarray]) -> Self:
        return cls.of(corpus, Subset(corpus.rows), key, _CENSUS_GROUPS)


def group_of(batch: Batch) -> np.ndarray:
    return np.asarray(batch.hashes)


def _usual(amounts: np.ndarray) -> float:
    """Their mean, in which a few huge ones count for little."""
    most = np.quantile(amounts, _USUAL_SHARE, method="lower")
    return float(most if most == amounts.min() else np.minimum(amounts, most).mean())


class Census(NamedTuple):
    """A file with each row given five times, or at five times the weight, has no more to teach than the plain one.

    So evidence is counted in texts, of which each has `text_weight`: that of the usual group.
    """

    totals: Totals
    texts: float  # about how many groups there are
    text_weight: float
    row_weight: float  # that of a row which takes one whole step
    repeats: float  # the whole steps that a text and its exact copies usually take in an epoch

    @classmethod
    def of(cls, corpus: Corpus, labels: int, copies: Tally | None = None) -> Self:
        """`copies` has the exact ones, where the groups have near ones too."""
        groups = Tally.sampled(corpus, group_of)
        counted = float(groups.rows.sum())
        texts = len(groups.keys) if counted == corpus.rows else len(groups.keys) * 2**64 / float(groups.keys[-1])
        weight, rows = _usual((copies or groups).weights), _usual((copies or groups).rows)
        return cls(Totals.of(corpus, None, labels), texts, _usual(groups.weights), weight / rows, rows)

    def with_row_weight(self, row_weight: float) -> Self:
        return self._replace(row_weight=row_weight, repeats=self.repeats * self.row_weight / row_weight)

    @property
    def has_weights(self) -> bool:
        return self.totals.weight != self.totals.rows or self.row_weight != 1

    @property
    def resolution(self) -> float:
        """What a row of one whole step adds to a count, which must fit 32 bits."""
        finest = 2**31 / (self.totals.rows + self.totals.weight / self.row_weight)
        return finest if finest < 1 else min(_FINEST_COUNT, int(finest))

    def amounts(self, weights: np.ndarray) -> np.ndarray:
        """What rows of these weights add to a count."""
        return np.maximum(1, np.rint(weights.astype(float) * (self.resolution / self.row_weight))).astype(np.uint32)
