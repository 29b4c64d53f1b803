"""Folds that share one packing of the rows."""

import numpy as np
import pytest

from streamlr.training.packing import blocks
from streamlr.training.preparing import prepare
from streamlr.training.problem import problems_of
from streamlr.training.rows.splitting import all_rows
from tests.support import topic_rows


def by_key(problem, values):
    return {key: value for key, value in zip(problem.packer.keys.tolist(), values.tolist(), strict=True) if value}


@pytest.mark.parametrize("block_bytes", [blocks.BLOCK_BYTES, 3000])
def test_a_fold_has_the_rows_and_scales_that_it_would_have_alone(monkeypatch, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    rows = [(*row, 1 + number % 3) for number, row in enumerate(topic_rows(600))]
    with prepare(rows, {"weight_column": "weight", "char_ngrams": 0}) as prepared:
        job, recipe = prepared.job, prepared.recipe()
        whole = all_rows(job.corpus, job.census, 0)
        rests = [whole.hold_out(0.2, turn)[0] for turn in range(3)]
        for make, subset in zip(problems_of(job, recipe, whole, rests), [*rests, whole], strict=True):
            shared, alone = make(), problems_of(job, recipe, subset, [])[0]()
            assert sum(block.rows for block in shared.blocks) == alone.totals.rows
            assert by_key(shared, shared.frequencies) == by_key(alone, alone.frequencies)
            assert by_key(shared, shared.scales) == pytest.approx(by_key(alone, alone.scales))
            assert np.array_equal(shared.totals.label_weights, alone.totals.label_weights)
