"""Finding the words behind a model's strongest features, which it otherwise knows only as hashes."""

from collections import defaultdict

import numpy as np

from streamlr.model.parts import Parts
from streamlr.model.tracing import spell, strongest_features
from streamlr.options import Recipe
from streamlr.reading.labels import Batch
from streamlr.training.corpus import Corpus
from streamlr.training.subsets import Listed

_PER_LABEL, _IN_ALL = 100, 4000


def spell_strongest(parts: Parts, corpus: Corpus, examples: np.ndarray) -> dict[int, str]:
    """`examples` has, for each feature, a row that holds it. Earlier spellings stay if they are still strong."""
    count = min(_PER_LABEL, max(10, _IN_ALL // max(2, len(parts.labels))))
    spelled = np.isin(parts.keys, np.fromiter(parts.spellings, np.uint32))
    features = np.unique(np.concatenate(strongest_features(parts, count, (examples >= 0) | spelled)))
    spellings = {key: parts.spellings[key] for key in parts.keys[features[spelled[features]]].tolist()}
    wanted = defaultdict(set)
    for feature in features[~spelled[features]]:
        wanted[int(examples[feature])].add(int(parts.keys[feature]))
    words_only = Recipe(
        ngrams=parts.recipe.ngrams, char_ngrams=parts.recipe.char_ngrams if not parts.recipe.ngrams else "0"
    )

    def find(batch: Batch, numbers: np.ndarray) -> list[dict[int, str]]:
        return [
            spell(words_only, text, wanted[number])
            for text, number in zip(batch.features, numbers.tolist(), strict=True)
        ]

    for found in corpus.map(find, Listed(np.array(sorted(wanted), np.int64))):
        for row in found:
            spellings |= row
    return spellings
