"""The scorer of a converted fastText model: the mean of a text's input rows, through an output layer."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.fasttext.dictionary import Dictionary
from streamlr._kernels.fasttext.output import OutputLayer
from streamlr._kernels.fasttext.scoring import FastTextKernel
from streamlr.errors import DataError
from streamlr.heads.base import Side
from streamlr.model.scorers.base import Breakdown, Scorer, Share
from streamlr.model.weights.store import FeatureWeights, runs_of
from streamlr.options import RecipeOptions
from streamlr.system.sections import Sections
lazy from streamlr.model.scorers.flat import strongest_features
lazy from streamlr.vectors.index import Vectors

END_OF_LINE = b"</s>"
_SECTIONS = ("entries", "kept_buckets", "children", "output_matrix", "input_rows")
# Bytes of recent words. A word with character n-grams costs far more to look up, and a wide model's words are larger.
_PLAIN_CACHE, _SMALLEST_CACHE, _LARGEST_CACHE = 4 << 20, 64 << 20, 256 << 20
_LISTED_WORDS = 100_000  # the commonest


class FastTextFacts(NamedTuple):
    loss: str
    dimension: int
    words: int
    buckets: int
    word_ngrams: int
    fewest_characters: int
    most_characters: int

    def stored(self) -> dict[str, Any]:
        return {"kind": FastTextScorer.kind, **self._asdict()}


def _path_to(label: int, children: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each inner node above the label, and the sign of its logit that leads there."""
    places, node = np.argsort(children.ravel()).tolist(), label
    while node < len(places):
        parent, is_right = divmod(places[node], 2)
        yield parent, 1 if is_right else -1
        node = len(children) + 1 + parent


def _tree_slopes(label: int, children: np.ndarray, logits: np.ndarray, probability: float) -> tuple[np.ndarray, float]:
    """Factors for the nodes' logits, and a constant, whose sum is the label's probability for this text.

    The constant is the probability if all logits were 0. The way from there is shared among the nodes above the
    label by what each does to the logarithm, in which they add up.
    """
    slopes, even, log_change = np.zeros(len(logits)), 1.0, 0.0
    for node, sign in _path_to(label, children):
        change = math.log(2) - float(np.logaddexp(0, -sign * logits[node]))
        slopes[node] = change / logits[node] if abs(logits[node]) > 1e-9 else sign / 2
        even /= 2
        log_change += change
    slopes *= even * (math.expm1(log_change) / log_change if log_change else 1)
    return slopes, probability - float(slopes @ logits)  # `even`, with fastText's 1e-5 a branch


class _Feature(NamedTuple):
    """A word with its character n-grams, or a word n-gram. The end of the line is not counted in `words`."""

    kind: str
    first_word: int
    words: int
    total: np.ndarray  # of its input rows
    rows: int


class FastTextScorer(Scorer):
    kind = "fasttext"
    is_converted = may_be_mapped = True
    knows_words = True

    def __init__(self, sections: Sections, facts: FastTextFacts, outputs: int) -> None:
        def optional(name: str, dtype: type, columns: int) -> np.ndarray | None:
            return sections.array(name, dtype, (None, columns)) if name in sections else None

        self._sections, self._facts = sections, facts
        self._entries = sections.array("entries", np.uint8, (None,))
        self._rows = sections.array("input_rows", np.float32, (None, None))
        width = self._rows.shape[1]
        self._dictionary = Dictionary(
            self._entries,
            facts.words,
            facts.buckets,
            optional("kept_buckets", np.uint32, 2),
            facts.word_ngrams,
            facts.fewest_characters,
            facts.most_characters,
        )
        self._matrix = optional("output_matrix", np.float32, width)
        self._children = optional("children", np.uint32, 2)
        layer = OutputLayer(width, self._matrix, self._children)
        if layer.score_count != outputs:
            raise ValueError("its output layer does not fit its labels")
        cache_bytes = _PLAIN_CACHE
        if facts.most_characters:
            cache_bytes = min(max(self._rows.nbytes, _SMALLEST_CACHE), _LARGEST_CACHE)
        self._kernel = FastTextKernel(self._dictionary, self._rows, layer, cache_bytes)
        self._outputs = outputs

    def scores(self, features: Column | np.ndarray, word_counts: np.ndarray | None = None) -> np.ndarray:
        if not isinstance(features, Column):
            raise DataError(f"the input is dense features, {features.shape[1]} a row, but the model needs text")
        scores = self._kernel.score_texts(features, word_counts)
        self._sections.expect_unchanged()
        if not np.isfinite(scores).all():  # cheaper than a look at every row of a large model
            raise DataError("the model has a number that is out of range")
        return scores

    def scores_of_one(self, text: bytes) -> bytes | None:
        scores = self._kernel.score_one(text)
        self._sections.expect_unchanged()
        return scores

    def _features(self, text: bytes) -> tuple[list[bytes], list[_Feature]]:
        """The words that count, and the features that have rows."""
        words: list[bytes] = []
        features = []
        for word in [*text.replace(b"\0", b" ").split(), END_OF_LINE]:
            if (found := self._kernel.word_sum(word)) is None:
                continue
            words.append(word)
            is_end = word == END_OF_LINE
            stop = len(words) - 1 if is_end else len(words)
            features.append(_Feature("word", len(words) - 1, 0 if is_end else 1, *found))
            for first in range(max(0, len(words) - self._facts.word_ngrams), len(words) - 1):
                for row in self._dictionary.ngram_rows(words[first:]):
                    features.append(_Feature("ending" if is_end else "n-gram", first, stop - first, self._rows[row], 1))
            if is_end:
                break
        return words[:-1], [feature for feature in features if feature.rows]

    def breakdown(self, text: bytes, output: int) -> Breakdown:
        """The row of the end of the line, which every text has, counts as the bias."""
        words, features = self._features(text)
        rows = max(1, sum(feature.rows for feature in features))
        width = self._rows.shape[1]
        matrix = np.eye(width) if self._matrix is None else self._matrix.astype(float)
        if self._children is None:
            direction, bias = matrix[output], 0.0
        else:
            logits = matrix @ sum((feature.total for feature in features), np.zeros(width)) / rows
            slopes, bias = _tree_slopes(
                output, self._children, logits, float(self.scores(Column.of([text]))[0, output])
            )
            direction = slopes @ matrix
        shares = [
            Share(kind, first, count, float(total @ direction) / rows) for kind, first, count, total, _ in features
        ]
        bias += sum(share.amount for share in shares if not share.tokens)
        self._sections.expect_unchanged()
        return Breakdown(words, [share for share in shares if share.tokens], bias)

    def strongest(self, sides: Sequence[Side], count: int) -> list[list[tuple[str, float]]]:
        """A word's strength is how far it alone moves the score from that of an empty text."""
        ends = np.flatnonzero(self._entries == 0)[: min(self._facts.words, _LISTED_WORDS)]
        words = Column(self._entries, np.append(0, ends + 1)[:-1], ends)
        empty = self.scores(Column.of([b""]))

        def weights(run: slice) -> FeatureWeights:
            keys = np.arange(run.start, run.stop, dtype=np.uint32)
            return FeatureWeights.of(keys, np.ones(len(keys)), self.scores(words.take(run)) - empty, keys)

        found = strongest_features(map(weights, runs_of(len(words), self._outputs)), sides, count)
        return [[(words[key].decode(errors="replace"), pull) for key, pull in side] for side in found]

    def describe(self) -> dict[str, Any]:
        facts = self._facts
        return {
            "features": len(self._rows),
            "words": facts.words,
            "loss": facts.loss,
            "dimension": facts.dimension,
            "word_ngrams": facts.word_ngrams,
            "char_ngrams": f"{facts.fewest_characters}-{facts.most_characters}" if facts.most_characters else None,
            "folded": self._matrix is None,
            "vectors": None,
        }

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self._facts.stored(), {name: self._sections.array(name) for name in _SECTIONS if name in self._sections}

    @classmethod
    def read(cls, sections: Sections, recipe: RecipeOptions, outputs: int, vectors: Vectors | None) -> Self:
        facts = dict(sections.facts["scorer"])
        del facts["kind"]
        if facts.keys() != set(FastTextFacts._fields):
            raise ValueError("its scorer has facts that this streamlr does not know")
        return cls(sections, FastTextFacts(**facts), outputs)
