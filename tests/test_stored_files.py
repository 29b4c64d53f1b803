"""Format version 1 is frozen. The files in stored/ must never be made again: later releases have to read them."""

import json
from pathlib import Path

import numpy as np
import pytest

import streamlr
from streamlr.model.explaining import strongest
from tests.fuzz import fuzz
from tests.support import ROWS, model_bytes, write

STORED = Path(__file__).parent / "stored"
EXPECTED = json.loads((STORED / "v1.expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ["v1.binary.model", "v1.sparse.model"])
def test_a_version_1_model_gives_its_scores(each_path, name):
    model = streamlr.load(STORED / name)
    np.testing.assert_allclose(model.predict_proba(EXPECTED["texts"]), EXPECTED[name], atol=1e-6)
    assert all(strongest(model, 1).values()) and model.history


def test_a_version_1_model_can_be_continued():
    model = streamlr.train(ROWS[:40], init=STORED / "v1.binary.model", vectors=STORED / "v1.idx")
    assert model.predict("great food") == "positive"


def test_a_version_1_index_gives_its_vectors(each_path):
    (vectors := streamlr.Vectors(STORED / "v1.idx")).verify()
    np.testing.assert_allclose(vectors.mean(EXPECTED["texts"]), EXPECTED["v1.idx"], atol=1e-6)
    assert vectors["Straße"].tolist() == [1, 2, 3]


def test_every_flipped_byte_and_every_cut_is_noticed():
    whole = model_bytes(streamlr.train([("a", "x"), ("b", "y")]))
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            with pytest.raises(streamlr.DataError):
                streamlr.load(write("m", damaged))


def test_mutated_files_are_read_or_refused():
    assert min(fuzz(range(1500), seed=0)) > 100
