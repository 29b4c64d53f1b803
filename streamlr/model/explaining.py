"""Why a model says what it says."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.text.tokens import Tokenizer, hash_words
from streamlr.errors import DataError, OptionError, quoted
from streamlr.model.model import Model
from streamlr.model.scorers import word_scores
from streamlr.model.tracing import Trace, composed, strongest_features
from streamlr.reading.spelling import find_label

LONGEST_TEXT = 1 << 18  # bytes
_SEARCH_TOKENS = 4_000_000  # scored in each of the two stages of looking for a flip
_GREEDY_CANDIDATES = 24


def strongest(model: Model, count: int) -> dict[str, list[dict[str, Any]]]:
    """For each label, the features that add most to its score."""
    parts = model.parts
    spelled = np.isin(parts.keys, np.fromiter(parts.spellings, np.uint32))
    sides = strongest_features(parts, count, spelled)
    names = parts.labels or ["lower", "higher"]
    return {
        name: [
            {
                "feature": parts.spellings[int(parts.keys[feature])],
                "weight": abs(float(parts.weights[feature, min(side, len(parts.bias) - 1)] * parts.scales[feature]))
                / parts.temperature,
            }
            for feature in features
        ]
        for side, (name, features) in enumerate(zip(names, sides[-len(names) :], strict=True))
    }


@cache
def _token_bytes(character: str) -> int:
    return sum(map(len, Tokenizer().split(character.encode("utf-8", "surrogatepass"))))


def _spans(text: str, tokens: list[bytes]) -> list[tuple[int, int]]:
    """Where each token stands in the text as it was written."""
    written, edges = np.cumsum(list(map(_token_bytes, text))), np.cumsum([0, *map(len, tokens)])
    starts, ends = np.searchsorted(written, edges[:-1], "right"), np.searchsorted(written, edges[1:]) + 1
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


class Explanation:
    """One label's score for a text, taken apart: the bias and the shares add up to it."""

    def __init__(self, model: Model, text: str, label: str | None = None) -> None:
        data, parts = text.encode("utf-8", "surrogatepass"), model.parts
        if len(data) > LONGEST_TEXT:
            raise DataError(f"explain takes a text of up to {LONGEST_TEXT >> 10} KiB")
        self._model, self._text, self._trace = model, text, Trace.of(parts.recipe, data)
        scores = model.scores(Column.of([data]))
        probabilities, best = model.probabilities(scores)
        number = int(best[0]) if label is None else find_label(parts.labels, label)
        if number is None:
            raise OptionError(f"the model has no label {quoted(label or '')}")
        self._best, self._output = int(best[0]), min(number, len(parts.bias) - 1)
        self._factor = (-1 if len(parts.labels) == 2 > len(parts.bias) and number == 0 else 1) / parts.temperature
        self.label = parts.labels[number] if parts.labels else None
        self.probability = float(probabilities[0, number]) if parts.labels else None
        self.score, self.bias = (self._factor * float(values[self._output]) for values in (scores[0], parts.bias))

        self.token_shares = np.zeros(len(self._trace.tokens))
        self.shares: dict[tuple[str, str], float] = defaultdict(float)  # by kind and words
        for kind, first, count, share in (*self._ngram_shares(), *self._vector_shares()):
            self.token_shares[first : first + count] += share / count
            self.shares[kind, composed(b" ".join(self._trace.tokens[first : first + count]).decode())] += share

    def _ngram_shares(self) -> Iterator[tuple[str, int, int, float]]:
        parts, keys, places = self._model.parts, self._trace.keys.tolist(), self._trace.places.tolist()
        repeats = Counter(keys)
        features = np.flatnonzero(np.isin(parts.keys, self._trace.keys))
        counts = np.array([repeats[key] for key in parts.keys[features].tolist()], float)
        values = {"presence": 1, "count": counts, "log": 1 + np.log(counts)}[parts.recipe.term_value] * parts.scales[
            features
        ].astype(float)
        values /= (np.linalg.norm(values) or 1) if parts.recipe.normalize else 1
        each = self._factor * values * parts.weights[features, self._output] / counts
        shares = dict(zip(parts.keys[features].tolist(), each.tolist(), strict=True))
        for key, (first, count, _start, characters) in zip(keys, places, strict=True):
            if key in shares:
                yield "spelling" if characters else "word" if count == 1 else "n-gram", first, count, shares[key]

    def _vector_shares(self) -> Iterator[tuple[str, int, int, float]]:
        dense, vectors = self._model.parts.dense, self._model.unfolded_vectors
        hashes = hash_words(Column.of(self._trace.tokens))[0]
        if dense.folded_hashes is not None and dense.folded_scores is not None:
            rows = np.flatnonzero(np.isin(dense.folded_hashes, hashes))
            known = dict(zip(dense.folded_hashes[rows], dense.folded_scores[rows], strict=True))
        else:
            found = {h: row for h in hashes if vectors and (row := vectors.token_table.find(h)) is not None}
            known = (
                dict(zip(found, word_scores(dense, vectors.matrix[list(found.values())]), strict=True))
                if vectors
                else {}
            )
        tokens = [token for token, digest in enumerate(hashes) if digest in known]
        for token in tokens:
            yield "vector", token, 1, self._factor * float(known[hashes[token]][self._output]) / len(tokens)

    def spans(self) -> list[tuple[int, int]]:
        return _spans(self._text, self._trace.tokens)

    def _margins(self, removals: list[tuple[bytes, ...]]) -> tuple[np.ndarray, np.ndarray]:
        """How far the label still leads without each set of words, and the label that is then best."""
        texts = [b" ".join([token for token in self._trace.tokens if token not in gone]) for gone in map(set, removals)]
        scores = self._model.scores(Column.of(texts))
        best = self._model.probabilities(scores)[1]
        if scores.shape[1] == 1:
            return scores[:, 0] * (2 * self._best - 1), best
        return scores[:, self._best] - np.delete(scores, self._best, axis=1).max(axis=1), best

    def flip(self) -> dict[str, Any] | None:
        """The fewest words whose removal, everywhere in the text, changes the label; None if none were found.

        Small sets are all tried. Past those the search is greedy, and "fewest" says if the result is proven.
        """
        tokens = self._trace.tokens
        pulls: dict[bytes, float] = defaultdict(float)
        for token, share in zip(
            tokens, self.token_shares * (1 if self.label == self._model.parts.labels[self._best] else -1), strict=True
        ):
            pulls[token] += share
        words, affordable, size = sorted(pulls, key=lambda word: -pulls[word]), _SEARCH_TOKENS // (len(tokens) + 20), 0

        def best_of(removals: list[tuple[bytes, ...]]) -> tuple[tuple[bytes, ...], int]:
            margins, labels = self._margins(removals)
            choice = np.lexsort((margins, labels == self._best))[0]
            return removals[choice], labels[choice]

        removed: tuple[bytes, ...] = ()
        label, budget = self._best, affordable
        while label == self._best and size < len(words) and (budget := budget - math.comb(len(words), size + 1)) >= 0:
            size += 1
            removed, label = best_of(list(combinations(words, size)))
        for _ in range(affordable // _GREEDY_CANDIDATES):
            if label != self._best or len(removed) == len(words):
                break
            removed, label = best_of(
                [(*removed, word) for word in [w for w in words if w not in removed][:_GREEDY_CANDIDATES]]
            )
        if label == self._best:
            return None
        spelled = [composed(word.decode()) for word in removed]
        return {"remove": spelled, "label": self._model.parts.labels[label], "fewest": len(removed) <= size + 1}

    def as_dict(self) -> dict[str, Any]:
        shares = sorted(self.shares.items(), key=lambda item: -abs(item[1]))
        return {
            "label": self.label,
            "probability": self.probability,
            "score": self.score,
            "bias": self.bias,
            "shares": [{"feature": words, "kind": kind, "share": share} for (kind, words), share in shares],
            "flip": self.flip() if self._model.task == "classes" else None,
        }
