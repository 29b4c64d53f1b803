"""Finding the words behind a model's strongest features, which it otherwise knows only as hashes."""

from collections import defaultdict
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from streamlr.heads.base import Head
from streamlr.model.scorers.flat import FlatScorer, strongest_features
from streamlr.reading.labels import Batch
from streamlr.training.corpus import Corpus
from streamlr.training.descent import Descended
from streamlr.training.subsets import Listed

_MOST_PER_LABEL, _FEWEST_PER_LABEL, _IN_ALL = 100, 10, 4000


def _spell(fit: Descended, corpus: Corpus, keys: list[int]) -> dict[int, str]:
    wanted = defaultdict(set)
    for feature in np.flatnonzero(np.isin(fit.weights.keys, np.array(keys, np.uint32))):
        wanted[int(fit.examples[feature])].add(int(fit.weights.keys[feature]))
    features = fit.features
    if features.options.ngrams:  # no character n-gram is wanted then
        features = features._replace(options=replace(features.options, char_ngrams="0"))

    def find(batch: Batch, numbers: np.ndarray) -> list[dict[int, str]]:
        texts = zip(batch.features, numbers.tolist(), strict=True)
        return [features.spell(text, wanted[number]) for text, number in texts]

    rows = (row for found in corpus.map(find, Listed(np.array(sorted(wanted), np.int64))) for row in found)
    return {key: words for row in rows for key, words in row.items()}


def spell_strongest(
    fit: Descended, scorer: FlatScorer, head: Head, corpus: Corpus, earlier: dict[int, str], most_bytes: float
) -> dict[int, str]:
    """Earlier spellings stay if their features are still strong."""
    keys = fit.weights.keys
    can_be_spelled = (fit.examples >= 0) | np.isin(keys, np.fromiter(earlier, np.uint32))
    is_candidate = can_be_spelled & scorer.is_listed(keys) & (scorer.store.table.find(keys) > 0)
    count = min(_MOST_PER_LABEL, max(_FEWEST_PER_LABEL, _IN_ALL // len(head.sides())))
    sides = strongest_features(fit.weights.runs(np.flatnonzero(is_candidate)), head.sides(), count)
    by_rank = list(dict.fromkeys(entry[0] for rank in zip_longest(*sides) for entry in rank if entry))
    found = earlier | _spell(fit, corpus, [key for key in by_rank if key not in earlier])
    spellings, size = {}, 0
    for key in filter(found.__contains__, by_rank):
        if (size := size + len(found[key].encode()) + 5) > most_bytes:
            break
        spellings[key] = found[key]
    return spellings
