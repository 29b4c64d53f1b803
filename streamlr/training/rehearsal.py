"""Stand-ins for old labels that the rows of a continued run lack.

Rows of one new label alone would teach the model to give that label to everything. So rows of random
features, each as frequent as it was in the old rows, are mixed in under the old model's own answers.
"""

from collections.abc import Iterator

import numpy as np

from streamlr._kernels.scoring import probabilities
from streamlr._kernels.shuffling import derive_seed
from streamlr.model.parts import Parts, output_count
from streamlr.options import Recipe
from streamlr.reading.records import rows_that_fit
from streamlr.training.blocks import Rows
from streamlr.training.defaults import dense_length

_MOST_ROWS, _MOST_PER_NEW_ROW, _LONGEST_ROW = 50_000, 3, 2000
_ROW_WEIGHT = np.float32(0.5)
_VECTOR_SPREAD = 2  # real vectors vary mostly along a few directions, and further there than even noise does


def _lacks_old_labels(start: Parts, old_numbers: np.ndarray, label_rows: np.ndarray) -> bool:
    """Whether labels that were a quarter of the old rows now have under a tenth of their share."""
    shares = np.array(start.training["label_rows"]) / start.training["rows"]
    return shares[label_rows[old_numbers] < shares * label_rows.sum() / 10].sum() > 0.25


def _answers(start: Parts, features: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    scales = start.scales[features]
    scores = np.einsum("rf,rfk->rk", scales, start.weights[features])
    scores /= np.maximum(np.linalg.norm(scales, axis=1, keepdims=True), 1e-9) if start.recipe.normalize else 1
    scores += np.einsum("rd,kd->rk", vectors, start.dense.weights) + start.bias
    return probabilities(scores, 1, False)[1]


def rehearsal(
    start: Parts, inherited: int, labels: list[str], label_rows: np.ndarray, recipe: Recipe
) -> Iterator[Rows]:
    """Packed rows, laid out as rows.pxd says; none if no label is lacking."""
    old_numbers = np.array([labels.index(label) for label in start.labels], np.uint32)
    if recipe.task != "classes" or not _lacks_old_labels(start, old_numbers, label_rows):
        return
    chance, old_rows = np.random.default_rng(derive_seed(recipe.seed, 4)), start.training["rows"]
    cumulative = np.cumsum(start.frequencies[:inherited] / old_rows)
    length, dimension = min(_LONGEST_ROW, round(cumulative[-1]) if inherited else 0), len(start.dense.centre)
    spread = _VECTOR_SPREAD * dense_length(inherited > 0) / max(1, dimension) ** 0.5
    remaining = min(_MOST_ROWS, _MOST_PER_NEW_ROW * label_rows.sum(), old_rows)
    while count := min(remaining, rows_that_fit(length * len(start.bias) + dimension)):
        features = np.searchsorted(cumulative, chance.random((count, length)) * cumulative[-1:])
        vectors = chance.normal(0, spread, (count, dimension)).astype(np.float32)
        places = features * (output_count(recipe.task, len(labels)) + 1)
        values = np.ones((count, length * (recipe.term_value != "presence")), np.float32)
        body = [
            old_numbers[_answers(start, features, vectors), None],
            vectors.view(np.uint32),
            places,
            values.view(np.uint32),
        ]
        header = [4 + sum(part.shape[1] for part in body), 1, length, int(_ROW_WEIGHT.view(np.uint32))]
        yield np.hstack([np.tile(header, (count, 1)), *body]).astype(np.uint32).reshape(-1), count
        remaining -= count
