"""Setting up the scoring kernel from a model's parts, and folding word vectors into them."""

from typing import Any

import numpy as np

from streamlr._kernels.model.lookup import FeatureTable
from streamlr._kernels.model.scoring import Scorer
from streamlr._kernels.text.features import TermValue
from streamlr._kernels.text.words import WordTable, slots_for
from streamlr.model.parts import Dense, Parts
from streamlr.options import FeatureOptions
from streamlr.vectors.index import Vectors

MOST_FOLDED_BYTES = 256 << 20
_TERM_VALUES = {"presence": TermValue.PRESENCE, "count": TermValue.COUNT, "log": TermValue.LOG_COUNT}


def featurizer_arguments(options: FeatureOptions, words: WordTable | None = None) -> tuple[Any, ...]:
    return options.ngrams, *options.char_range, _TERM_VALUES[options.term_value], words


def _scorer(parts: Parts, words: WordTable | None, is_folded: bool) -> Scorer:
    table = FeatureTable(parts.keys, 1 + len(parts.bias))
    cells = table.cells.view(np.float32)
    for run in parts.weight_runs():
        scales = parts.scales[run, None]
        cells[table.places[run], 1:] = np.hstack([scales * scales, scales * parts.weights[run]])
    dense, arguments = parts.dense, featurizer_arguments(parts.recipe, words)
    weights = dense.weights[:, :0].copy() if is_folded else dense.weights
    return Scorer(arguments, table, parts.recipe.normalize, parts.bias, is_folded, weights, dense.centre, dense.scale)


def text_scorer(parts: Parts, vectors: Vectors | None) -> Scorer:
    """With the folded scores if the model has them, and otherwise with `vectors`, if any."""
    hashes, scores = parts.dense.folded_hashes, parts.dense.folded_scores
    if hashes is None or scores is None:
        return unfolded_scorer(parts, vectors)
    return _scorer(parts, WordTable(hashes, slots_for(hashes), scores), True)


def unfolded_scorer(parts: Parts, vectors: Vectors | None = None) -> Scorer:
    """It applies the dense weights, if there are any, to dense rows or to each text's mean vector."""
    return _scorer(parts, vectors.token_table if vectors else None, False)


def word_scores(dense: Dense, vectors: np.ndarray) -> np.ndarray:
    """What each of these word vectors adds to the scores of a text that is only that word."""
    # Centred here, since the kernel takes a row of zeros for a text with no known word.
    no_bias = np.zeros(len(dense.weights), np.float32)
    no_features = FeatureTable(np.empty(0, np.uint32), 1 + len(no_bias))
    scorer = Scorer((), no_features, False, no_bias, False, dense.weights, np.zeros_like(dense.centre), dense.scale)
    return scorer.score_dense(vectors - dense.centre)


def fold(dense: Dense, vectors: Vectors) -> None:
    """The score is linear, so the mean of the words' scores is the score of their mean vector."""
    dense.index_fingerprint = vectors.fingerprint
    hashes = vectors.token_table.hashes
    if 4 * np.count_nonzero(hashes) * len(dense.weights) > MOST_FOLDED_BYTES:
        dense.index_path = vectors.path
        return
    dense.folded_hashes = hashes[hashes != 0]
    blocks = (block[hashes[start : start + len(block)] != 0] for start, block in vectors.scan())
    dense.folded_scores = np.concatenate([word_scores(dense, block) for block in blocks])
