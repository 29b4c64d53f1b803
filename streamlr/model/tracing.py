"""From feature keys back to words."""

from typing import NamedTuple

import numpy as np

from streamlr._kernels.text.features import Featurizer
from streamlr._kernels.text.tokens import Tokenizer
from streamlr.model.parts import Parts
from streamlr.model.scorers import featurizer_arguments
from streamlr.options import FeatureOptions

_PIECE_BYTES = 1 << 16


class Trace(NamedTuple):
    """A text's tokens, and every occurrence of a feature in it."""

    tokens: list[bytes]
    keys: np.ndarray
    places: np.ndarray  # see Featurizer.trace

    @classmethod
    def of(cls, options: FeatureOptions, text: bytes) -> "Trace":
        return cls(Tokenizer().split(text), *Featurizer(*featurizer_arguments(options)).trace(text))

    def spelling(self, occurrence: int) -> str:
        """The words; or the characters, with a hyphen where the word goes on."""
        first, count, start, size = self.places[occurrence]
        words = b" ".join(self.tokens[first : first + count]).decode()
        if size:
            piece = f" {words} "[start : start + size]
            words = ("" if piece[0] == " " else "-") + piece.strip() + ("" if piece[-1] == " " else "-")
        return composed(words)


def composed(text: str) -> str:
    import unicodedata

    return unicodedata.normalize("NFC", text)


def spell(options: FeatureOptions, text: bytes, keys: set[int]) -> dict[int, str]:
    """The spellings of these features, which occur in the text."""
    found: dict[int, str] = {}
    for start in range(0, len(text), _PIECE_BYTES):  # overlapping pieces, so that a huge text needs little memory
        trace = Trace.of(options, text[start : start + 2 * _PIECE_BYTES])
        found |= {key: trace.spelling(place) for key in keys for place in np.flatnonzero(trace.keys == key)[:1]}
        if len(found) == len(keys):
            break
    return found


def strongest_features(parts: Parts, count: int, allowed: np.ndarray) -> list[np.ndarray]:
    """The features that add most to each score, strongest first. One score gives two lists: down, then up."""
    if parts.recipe.ngrams:
        allowed = allowed & (parts.keys >> 30 != 0)  # whole words say more than pieces of them
    sides = max(2, len(parts.bias))
    best, strengths = np.zeros((sides, 0), np.int64), np.zeros((sides, 0), np.float32)
    for run in parts.weight_runs():
        pulls = parts.weights[run].T * (parts.scales[run] * allowed[run])
        pulls = np.vstack([-pulls, pulls]) if len(pulls) == 1 else pulls
        weakest = strengths.min(axis=1, keepdims=True) if strengths.shape[1] == count else 0
        contenders = np.flatnonzero((pulls > weakest).any(axis=0))
        features, strengths = contenders + run.start, np.hstack([strengths, pulls[:, contenders]])
        best = np.hstack([best, np.broadcast_to(features, (sides, len(features)))])
        if strengths.shape[1] > count:
            top = np.argpartition(-strengths, count, axis=1)[:, :count]
            best, strengths = np.take_along_axis(best, top, 1), np.take_along_axis(strengths, top, 1)
    orders = np.lexsort((best, -strengths))
    return [side[order][strength[order] > 0] for side, strength, order in zip(best, strengths, orders, strict=True)]
