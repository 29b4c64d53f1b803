"""Nearest words, analogies, and where words fall between two others."""

from collections.abc import Sequence

import numpy as np

from streamlr.errors import DataError, quoted
from streamlr.vectors.index import Vectors


def _rows(vectors: Vectors, words: Sequence[str]) -> list[int]:
    rows = [vectors.row(word, fold=True) for word in words]
    if None in rows:
        raise DataError(f"{quoted(words[rows.index(None)])} has no vector")
    return rows  # type: ignore[return-value]


def _unit(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=-1, keepdims=True), 1e-30)


def _direction(vectors: Vectors, plus: Sequence[str], minus: Sequence[str]) -> np.ndarray:
    added, subtracted = (_unit(vectors.matrix[_rows(vectors, words)]).sum(axis=0) for words in (plus, minus))
    return _unit(added - subtracted)


def nearest(vectors: Vectors, plus: Sequence[str], minus: Sequence[str], count: int) -> list[tuple[str, float]]:
    """The other words with the highest cosine to the sum of the unit vectors of `plus`, less those of `minus`."""
    direction = _direction(vectors, plus, minus)
    asked = _rows(vectors, [*plus, *minus])
    best_rows, best = np.empty(0, np.int64), np.empty(0, np.float32)
    for start, block in vectors.scan():
        rows = np.append(best_rows, np.arange(start, start + len(block)))
        lengths = np.sqrt(np.einsum("ij,ij->i", block, block))
        cosines = np.append(best, block @ direction / np.maximum(lengths, 1e-30))
        order = np.argsort(-cosines, kind="stable")[: count + len(asked)]
        best_rows, best = rows[order], cosines[order]
    found = zip(best_rows.tolist(), best.tolist(), strict=True)
    return [(vectors.word(row), cosine) for row, cosine in found if row not in asked][:count]


def along_axis(vectors: Vectors, words: Sequence[str], towards: str, away: str) -> list[tuple[str, float]]:
    """Each word's cosine to the difference of two words, highest first."""
    cosines = _unit(vectors.matrix[_rows(vectors, words)]) @ _direction(vectors, [towards], [away])
    vectors.expect_unchanged()
    return sorted(zip(words, cosines.tolist(), strict=True), key=lambda pair: -pair[1])
