"""Stand-ins for old labels that the rows of a continued run lack.

Rows of one new label alone would teach the model to give that label to everything. So rows of random
features, each as frequent as it was in the old rows, are mixed in under the old model's own answers.
"""

from collections.abc import Iterator

import numpy as np

from streamlr._kernels.model.scoring import probabilities
from streamlr._kernels.training.shuffling import derive_seed
from streamlr.model.parts import Parts
from streamlr.model.scorers import unfolded_scorer
from streamlr.reading.records import rows_that_fit
from streamlr.training.blocks import Rows
from streamlr.training.defaults import dense_length
from streamlr.training.packing import Packer

_MOST_ROWS, _MOST_PER_NEW_ROW, _LONGEST_ROW = 50_000, 3, 2000
_ROW_WEIGHT = 0.5
_VECTOR_SPREAD = 2  # real vectors vary mostly along a few directions, and further there than even noise does


def _lacks_old_labels(start: Parts, old_numbers: np.ndarray, label_rows: np.ndarray) -> bool:
    """Whether labels that were a quarter of the old rows now have under a tenth of their share."""
    shares = np.array(start.training["label_rows"]) / start.training["rows"]
    return shares[label_rows[old_numbers] < shares * label_rows.sum() / 10].sum() > 0.25


def rehearsal(
    start: Parts, inherited: int, labels: list[str], label_rows: np.ndarray, packer: Packer
) -> Iterator[Rows]:
    """No rows if no label is lacking."""
    old_numbers = np.array([labels.index(label) for label in start.labels], np.uint32)
    if packer.recipe.task != "classes" or not _lacks_old_labels(start, old_numbers, label_rows):
        return
    chance, old_rows = np.random.default_rng(derive_seed(packer.recipe.seed, 4)), start.training["rows"]
    cumulative = np.cumsum(start.frequencies[:inherited] / old_rows)
    length, centre = min(_LONGEST_ROW, round(cumulative[-1]) if inherited else 0), start.dense.centre
    spread = _VECTOR_SPREAD * dense_length(inherited > 0) / max(1, len(centre)) ** 0.5 / start.dense.scale
    remaining, old_model = min(_MOST_ROWS, _MOST_PER_NEW_ROW * label_rows.sum(), old_rows), unfolded_scorer(start)
    while count := min(remaining, rows_that_fit(length + len(centre) + len(start.bias))):
        keys = start.keys[np.searchsorted(cumulative, chance.random((count, length)) * cumulative[-1:])]
        vectors = chance.normal(centre, spread, (count, len(centre))).astype(np.float32)
        answers = probabilities(old_model.score_dense(vectors, keys), 1, False)[1]
        yield packer.stand_ins(keys, vectors, old_numbers[answers], _ROW_WEIGHT)
        remaining -= count
