"""Putting a corpus's texts in the order that every split cuts, and listing held-out rows."""

import numpy as np

from streamlr._kernels.training.shuffling import uniform
from streamlr.reading.labels import Batch
from streamlr.training.corpus import Corpus
from streamlr.training.seeds import Use, seed_for
from streamlr.training.subsets import Listed, Order, Subset

_MOST_STRATIFIED_ROWS = 1 << 18
_SMALL_CORPUS, _SMALL_CLASS = 60_000, 1000  # rows. Chance alone spreads more than these evenly enough.
_CENSUS_ROWS = 1 << 16
_HEAVY_SHARE, _HEAVY_FACTOR = 0.002, 20  # of the rows, and times the usual repeats


def _first_of_each(hashes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different hashes in rising order, each with the least of its values."""
    order = np.lexsort((values, hashes))
    found, firsts = np.unique(hashes[order], return_index=True)
    return found, values[order[firsts]]


def _stratified(hashes: np.ndarray, strata: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions that spread each stratum evenly, and the mark of each stratum's last text."""
    order = np.lexsort((uniform(hashes, seed), strata))
    sizes = np.bincount(strata)
    ranks = np.empty(len(hashes))
    ranks[order] = np.arange(len(hashes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    spread = (ranks + uniform(strata.astype(np.uint64), seed)) / sizes[strata]
    positions = np.empty(len(hashes))
    positions[np.argsort(spread, kind="stable")] = (np.arange(len(hashes)) + 0.5) / max(1, len(hashes))
    return positions, ranks == sizes[strata] - 1


def all_rows(corpus: Corpus, seed: int) -> Subset:
    """A row's stratum is its rarest label. Needed are a text of each small stratum, and those that are many rows."""
    seed = seed_for(seed, Use.SPLITTING)
    label_rows = corpus.label_rows()
    by_rarity = np.argsort(label_rows, kind="stable")
    rarity, sizes = np.argsort(by_rarity), label_rows[by_rarity]
    small_strata = int(np.count_nonzero((sizes <= _SMALL_CLASS) & (np.cumsum(sizes) <= _MOST_STRATIFIED_ROWS)))
    if corpus.rows <= _SMALL_CORPUS:
        small_strata = len(label_rows) + 1  # the last is that of rows without a label
    census_share = min(1, _CENSUS_ROWS / corpus.rows)

    def look(batch: Batch, _: np.ndarray) -> tuple[np.ndarray, ...]:
        hashes = np.asarray(batch.hashes)
        strata = np.full(len(batch), len(label_rows))
        if small_strata:
            np.minimum.at(strata, batch.row_of_each_label(), rarity[batch.labels])
        is_small = strata < small_strata
        counted = np.unique(hashes[uniform(hashes, seed) < census_share], return_counts=True)
        return hashes[is_small], strata[is_small], *counted

    found = corpus.map(look, Subset.everything(corpus.rows), with_features=False)
    hashes, strata, counted, counts = map(np.concatenate, zip(*found, strict=True))
    hashes, strata = _first_of_each(hashes, strata)
    positions, is_needed = _stratified(hashes, strata, seed)

    counted, texts = np.unique(counted, return_inverse=True)
    repeats = np.bincount(texts, counts)
    usual = np.sort(repeats)[len(repeats) // 2] if len(repeats) else 0
    heavy = counted[repeats > max(_HEAVY_SHARE * corpus.rows, _HEAVY_FACTOR * usual)]
    hashes, firsts = np.unique(np.append(hashes, heavy), return_index=True)
    positions = np.append(positions, uniform(heavy, seed))[firsts]
    is_needed = np.append(is_needed, np.ones(len(heavy), bool))[firsts] | np.isin(hashes, heavy)
    return Subset(corpus.rows, Order(seed, len(counted) / census_share, hashes, positions, is_needed))


def different_rows(corpus: Corpus, subset: Subset | Listed, most: int) -> Listed:
    """One row of each different text of the subset, for up to so many texts, which are chosen at random."""
    hashes, numbers = np.empty(0, np.uint64), np.empty(0, np.int64)
    waiting: list[tuple[np.ndarray, np.ndarray]] = []

    def gathered() -> tuple[np.ndarray, np.ndarray]:
        found, firsts = _first_of_each(*map(np.concatenate, zip((hashes, numbers), *waiting, strict=True)))
        return found[:most], firsts[:most]

    count = 0
    for piece in corpus.map(lambda batch, rows: (np.asarray(batch.hashes).copy(), rows), subset, with_features=False):
        waiting.append(piece)
        if (count := count + len(piece[1])) > 4 * most + _CENSUS_ROWS:
            (hashes, numbers), waiting, count = gathered(), [], 0
    return Listed(np.sort(gathered()[1]))
