"""Stand-ins for the old rows, where the new ones alone would teach a model to give their labels to everything.

Each has random features, as frequent as they were in the old rows.
"""

from collections.abc import Callable, Iterator

import numpy as np

from streamlr.reading.records import rows_that_fit
from streamlr.system.spill import Spill
from streamlr.training.continuing.start import Continuation, Features
from streamlr.training.packing.blocks import Block, PackedRows, in_order, shuffled
from streamlr.training.packing.packer import Packer
from streamlr.training.recipe import Recipe
from streamlr.training.seeds import Use, seed_for

_FEWEST_ROWS, _ROWS_PER_NEW_ROW, _MOST_ROWS = 3000, 10, 50_000
_LONGEST_ROW = 2000
_MOST_MIXED_BLOCKS = 16  # more would gain nothing, since blocks are visited in random order
_VECTOR_SPREAD = 2  # real vectors vary mostly along a few directions, and further there than even noise does

type Teacher = Callable[[np.ndarray, np.ndarray], np.ndarray | None]  # the targets for these keys and vectors


def sigmoid(scores: np.ndarray) -> np.ndarray:
    """The soft targets at which outputs with these scores feel no pull, if each is judged alone."""
    return np.exp(-np.logaddexp(0, -scores))


def _rows(
    start: Continuation, features: Features, packer: Packer, recipe: Recipe, count: int, teacher: Teacher
) -> Iterator[PackedRows]:
    chance = np.random.default_rng(seed_for(recipe.seed, Use.STAND_INS))
    cumulative = np.cumsum(features.frequencies / start.steps)
    length = min(_LONGEST_ROW, round(cumulative[-1]) if len(cumulative) else 0)
    spread = recipe.vector_weight / max(1, len(packer.centre)) ** 0.5 / packer.scale
    field_spreads = packer.features.fields.spreads() if packer.features.fields else np.empty(0)
    centre = np.append(packer.centre, np.zeros(len(field_spreads)))  # other columns are given as they are once scaled
    spreads = np.append(np.full(len(packer.centre), spread), field_spreads)
    if not recipe.tree:  # whose squared loss would diverge on longer rows
        spreads *= _VECTOR_SPREAD
    outputs = 0 if recipe.tree else packer.head.outputs
    while rows := min(count, rows_that_fit(length + packer.dense_width + outputs)):
        keys = features.keys[np.searchsorted(cumulative, chance.random((rows, length)) * cumulative[-1:])]
        vectors = chance.normal(centre, spreads, (rows, len(centre))).astype(np.float32)
        yield packer.pack_stand_ins(keys, vectors, teacher(keys, vectors)), np.arange(rows)
        count -= rows


def with_stand_ins(
    blocks: list[Block],
    start: Continuation,
    features: Features,
    packer: Packer,
    recipe: Recipe,
    teacher: Teacher,
    spill: Spill,
) -> list[Block]:
    count = _FEWEST_ROWS + _ROWS_PER_NEW_ROW * sum(block.rows for block in blocks)
    count = min(count, _MOST_ROWS, max(1, round(start.steps)))
    stand_ins = in_order(_rows(start, features, packer, recipe, count, teacher), spill)
    mixed = shuffled([*blocks[:_MOST_MIXED_BLOCKS], *stand_ins], seed_for(recipe.seed, Use.STAND_INS), spill)
    return [*mixed, *blocks[_MOST_MIXED_BLOCKS:]]
