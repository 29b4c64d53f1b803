"""Finding the words behind a model's strongest features, which it otherwise knows only as hashes."""

import math
from collections import defaultdict
from copy import replace
from itertools import zip_longest

import numpy as np

from streamlr.model.features import TextFeatures
from streamlr.model.scorers.ngrams import NgramScorer
from streamlr.option_values import size_in_bytes
from streamlr.reading.labels import Batch
from streamlr.training.finishing.sizing import SPELLINGS_SHARE
from streamlr.training.fit import Fit
from streamlr.training.job import Job
from streamlr.training.packing.counting import NO_EXAMPLE
from streamlr.training.recipe import Recipe
from streamlr.training.rows.corpus import Corpus
from streamlr.training.rows.subsets import Listed

_MOST_PER_LABEL, _FEWEST_PER_LABEL, _IN_ALL = 100, 10, 4000
_MOST_LABELS_OF_A_TREE = 1000  # the commonest


def _spell(features: TextFeatures, corpus: Corpus, keys: np.ndarray, examples: np.ndarray) -> dict[int, str]:
    wanted = defaultdict(set)
    for key, example in zip(keys.tolist(), examples.tolist(), strict=True):
        wanted[example].add(key)
    if features.options.ngrams:  # no character n-gram is wanted then
        features = features._replace(options=replace(features.options, char_ngrams="0"))

    def find(batch: Batch, numbers: np.ndarray) -> list[dict[int, str]]:
        texts = zip(batch.features, numbers.tolist(), strict=True)
        return [features.spell(text, wanted[number]) for text, number in texts]

    rows = (row for found in corpus.map(find, Listed(np.array(sorted(wanted), np.int64))) for row in found)
    return {key: words for row in rows for key, words in row.items()}


def spell_strongest(job: Job, recipe: Recipe, fit: Fit, scorer: NgramScorer) -> dict[int, str]:
    """Earlier spellings stay if their features are strong."""
    earlier, keys, examples = job.start.spellings, fit.keys, fit.examples
    sides = job.head.sides()
    if recipe.tree:
        commonest = np.argsort(np.negative(fit.training.label_rows), kind="stable")[:_MOST_LABELS_OF_A_TREE]
        sides = [sides[label] for label in commonest]
    can_be_spelled = (examples != NO_EXAMPLE) | np.isin(keys, np.fromiter(earlier, np.uint32))
    slots = scorer.store.table.find(keys[can_be_spelled & scorer.is_listed(keys)])
    count = min(_MOST_PER_LABEL, max(_FEWEST_PER_LABEL, _IN_ALL // len(sides)))
    strongest = scorer.strongest_keys(slots[slots > 0], sides, count)
    by_rank = list(dict.fromkeys(entry[0] for rank in zip_longest(*strongest) for entry in rank if entry))
    is_new = np.isin(keys, np.array([key for key in by_rank if key not in earlier], np.uint32))
    found = earlier | _spell(scorer.features, job.corpus, keys[is_new], examples[is_new])
    most_bytes = SPELLINGS_SHARE * size_in_bytes(recipe.max_size) if recipe.max_size else math.inf
    spellings, size = {}, 0
    for key in filter(found.__contains__, by_rank):
        if (size := size + len(found[key].encode()) + 5) > most_bytes:
            break
        spellings[key] = found[key]
    return spellings
