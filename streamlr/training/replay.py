"""Stand-ins for old labels that the rows of a continued run lack.

Rows of one new label alone would teach the model to give that label to everything. So rows of random
features, each as frequent as it was in the old rows, are mixed in under the old model's own answers.
"""

from collections.abc import Iterator

import numpy as np

from streamlr.model.data import Training
from streamlr.model.scorers.flat import FlatScorer
from streamlr.reading.records import rows_that_fit
from streamlr.training.blocks import PackedRows
from streamlr.training.continuing import Inheritance
from streamlr.training.packing import Packer
from streamlr.training.seeds import Use, seed_for

MOST_ROWS, _MOST_PER_NEW_ROW, _LONGEST_ROW = 50_000, 3, 2000
_ROW_WEIGHT = 0.5
_VECTOR_SPREAD = 2  # real vectors vary mostly along a few directions, and further there than even noise does


def _lacks_old_labels(before: Training, old_numbers: np.ndarray, label_rows: np.ndarray) -> bool:
    """Whether labels that were a quarter of the old rows now have under a tenth of their share."""
    shares = np.array(before.label_rows) / before.rows
    return shares[label_rows[old_numbers] < shares * label_rows.sum() / 10].sum() > 0.25


def random_rows(
    inheritance: Inheritance, count: int, packer: Packer, outputs: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The feature keys and mean vectors of so many rows, few enough at a time to be given so many scores."""
    (old, _, before), slots = inheritance.start, inheritance.slots
    chance = np.random.default_rng(seed_for(packer.recipe.seed, Use.REPLAY))
    cumulative = np.cumsum(old.store.frequencies_at(slots) / before.rows)
    length = min(_LONGEST_ROW, round(cumulative[-1]) if len(slots) else 0)
    centre = old.dense.centre
    spread = _VECTOR_SPREAD * (packer.recipe.vector_weight or 1) / max(1, len(centre)) ** 0.5 / old.dense.scale
    while rows := min(count, rows_that_fit(length + len(centre) + outputs)):
        keys = inheritance.keys[np.searchsorted(cumulative, chance.random((rows, length)) * cumulative[-1:])]
        yield keys, chance.normal(centre, spread, (rows, len(centre))).astype(np.float32)
        count -= rows


def replay(inheritance: Inheritance, label_rows: np.ndarray, packer: Packer) -> Iterator[PackedRows]:
    """For a flat model. No rows if no label is lacking."""
    old, old_head, before = inheritance.start
    old_numbers = inheritance.label_numbers(packer.head).astype(np.uint32)
    if not old_head.is_exclusive or not _lacks_old_labels(before, old_numbers, label_rows):
        return
    assert isinstance(old, FlatScorer)
    count = min(MOST_ROWS, _MOST_PER_NEW_ROW * label_rows.sum(), before.rows)
    for keys, vectors in random_rows(inheritance, count, packer, old_head.outputs):
        answers = old_head.answers(old.scores_of_keys(keys, vectors))
        yield packer.stand_ins(keys, vectors, old_numbers[answers.best], _ROW_WEIGHT)
