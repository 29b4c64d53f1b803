"""The format versions are frozen. The files in stored/ must never be made again: later releases have to read them."""

import json
import re

import numpy as np
import pytest

import streamlr
from streamlr._kernels.base.columns import Column
from streamlr.heads import HEADS, fasttext
from streamlr.model.explaining import strongest
from streamlr.model.scorers import SCORERS
from streamlr.model.weights import STORES
from tests import encoders
from tests.fuzz import fuzz
from tests.support import ROOT, ROWS, TEST_ROWS, accuracy, cli, index_of, model_bytes, resealed, write

STORED = ROOT / "tests/stored"
EXPECTED = json.loads((STORED / "v1.expected.json").read_text())
PREDICTED = json.loads((STORED / "v1.predicted.json").read_text())
VERSION_2 = json.loads((STORED / "v2.expected.json").read_text())
VERSION_3 = json.loads((STORED / "v3.expected.json").read_text())


def with_evidence(model, texts):
    """The places of the texts that have a known feature. The others get the labels' shares, and not what is stored."""
    known = np.flatnonzero(~model.scorer.scores_and_blanks(Column.of(texts))[1])
    assert len(known) >= len(texts) - 3 or (len(known) and model.data.recipe.max_size)
    return known


@pytest.mark.parametrize("name", VERSION_3["models"])
def test_a_version_3_model_gives_its_answers(each_path, monkeypatch, name):
    encoders.stand_in(monkeypatch)
    model, expected = streamlr.load(STORED / name), VERSION_3["models"][name]
    answers = model.predict(VERSION_3["rows"])
    assert answers == (expected["answers"] if model.labels else pytest.approx(expected["answers"]))
    assert list(map(type, answers)) == list(map(type, expected["answers"]))
    if model.labels:
        np.testing.assert_allclose(model.predict_proba(VERSION_3["rows"]), expected["probabilities"], atol=2e-6)


@pytest.mark.parametrize("name", ["v3.columns.model", "v3.columns-tree.model", "v3.encoder.model", "v3.retired.model"])
def test_a_version_3_model_is_explained_and_continued(monkeypatch, name):
    encoders.stand_in(monkeypatch)
    old, rows = streamlr.load(STORED / name), VERSION_3["rows"][-3:]
    assert any(strongest(old, 1).values())
    labelled = [row | {"label": label} for row, label in zip(rows, old.predict(rows), strict=True)]
    vectors = STORED / "v3.idx" if old.describe()["vectors"] else None
    assert streamlr.train(labelled, init=old, vectors=vectors).predict(rows) == old.predict(rows)


def test_a_continued_tree_keeps_its_rule_for_paths():
    """Its calibration and thresholds rest on that."""
    old = streamlr.load(STORED / "v2.tree.model", STORED / "v2.idx")
    rows = list(zip(old.predict(VERSION_2["texts"]), VERSION_2["texts"], strict=True))
    continued = streamlr.train(rows, init=old, vectors=STORED / "v2.idx" if old.describe()["vectors"] else None)
    assert continued.scorer.rule == old.scorer.rule != streamlr.train(rows, tree=True).scorer.rule


def test_a_version_3_index_gives_its_vectors(each_path):
    (vectors := streamlr.Vectors(STORED / "v3.idx")).verify()
    np.testing.assert_allclose(vectors.mean([row["text"] for row in VERSION_3["rows"]]), VERSION_3["means"], atol=1e-6)


@pytest.mark.parametrize("name", [name for name in VERSION_2["models"] if not re.search("fasttext|dense", name)])
def test_a_version_2_model_gives_an_empty_text_the_labels_shares(name):
    model = streamlr.load(STORED / name, STORED / "v2.idx")
    training = model.data.training
    if model.labels:
        _, chance = model.top("", 1)[0]
        assert chance == pytest.approx(max(training.label_totals) / training.weight, rel=0.01)
    else:
        assert model.predict("") == training.mean_rating


@pytest.mark.parametrize("name", VERSION_2["models"])
def test_a_version_2_model_gives_its_answers(each_path, name):
    model, expected = streamlr.load(STORED / name, STORED / "v2.idx"), VERSION_2["models"][name]
    rows = np.array(VERSION_2["dense"]) if "dense" in name else VERSION_2["texts"]
    known = range(len(rows)) if "dense" in name else with_evidence(model, rows)
    answers, wanted = ([some[row] for row in known] for some in (model.predict(rows), expected["answers"]))
    assert answers == (wanted if model.labels else pytest.approx(wanted))
    if model.labels:
        some = model.predict_proba(rows)[:, :: 1 + len(model.labels) // 5]
        np.testing.assert_allclose(some[known], np.array(expected["probabilities"])[known], atol=2e-6)


def test_every_kind_of_head_scorer_and_store_has_a_stored_model():
    models = [streamlr.load(STORED / name, STORED / "v2.idx") for name in VERSION_2["models"]]
    assert {type(model.head) for model in models} == {*HEADS, *fasttext.HEADS}
    assert {model.scorer.kind for model in models} == set(SCORERS)
    assert {model.describe().get("weights") for model in models} >= set(STORES)


@pytest.mark.parametrize("name", ["v2.two-classes.model", "v2.sparse.model", "v2.tree.model"])
def test_a_version_2_model_is_explained_and_continued(name):
    old = streamlr.load(STORED / name, STORED / "v2.idx")
    assert any(strongest(old, 1).values())
    new = streamlr.train([("c0", "fresh"), ("c1", "stale")] * 5, init=old, vectors=STORED / "v2.idx")
    assert new.labels == old.labels and new.predict(VERSION_2["texts"][-3:]) == old.predict(VERSION_2["texts"][-3:])


def test_a_version_2_index_gives_its_vectors(each_path):
    (vectors := streamlr.Vectors(STORED / "v2.idx")).verify()
    np.testing.assert_allclose(vectors.mean(VERSION_2["texts"]), VERSION_2["means"], atol=1e-6)


@pytest.mark.parametrize("name", ["v1.binary.model", "v1.sparse.model"])
def test_a_version_1_model_gives_its_scores(each_path, name):
    model = streamlr.load(STORED / name)
    known = with_evidence(model, EXPECTED["texts"])
    np.testing.assert_allclose(
        model.predict_proba(EXPECTED["texts"])[known], np.array(EXPECTED[name])[known], atol=1e-6
    )
    assert all(strongest(model, 1).values()) and model.history


def test_a_version_1_model_can_be_continued():
    model = streamlr.train(ROWS[:40], init=STORED / "v1.binary.model", vectors=STORED / "v1.idx")
    assert accuracy(model, TEST_ROWS) > accuracy(streamlr.load(STORED / "v1.binary.model"), TEST_ROWS) + 0.1


@pytest.mark.parametrize("name", PREDICTED["predict"])
def test_every_kind_of_version_1_model_predicts_as_it_did_and_can_be_continued(name):
    rows = "dense.txt" if "dense" in name else "texts.txt"
    vectors = STORED / "v1.idx" if "referring" in name else None
    options = [*(["--vectors", vectors] if vectors else []), *([] if "rating" in name else ["--all-probabilities"])]
    streamlr.load(STORED / name, vectors).save("saved")
    for path in (STORED / name, "saved"):
        assert cli("predict", path, write(rows, PREDICTED[rows]), *options).out == PREDICTED["predict"][name]
    more = rows if "dense" in name else [(number % 3, text) for number, (_, text) in enumerate(ROWS[:9])]
    assert streamlr.train(more, init=STORED / name, vectors=vectors).describe()["token_table"] == 1


def test_a_version_1_model_knows_its_vectors_in_a_new_index():
    old = streamlr.Vectors(STORED / "v1.idx")
    new = index_of("".join(f"{word} {' '.join(map(str, old[word]))}\n" for word in old))
    models = (streamlr.load(STORED / "v1.referring.model", vectors) for vectors in (old, new))
    assert new.token_table.number == 2
    assert np.array_equal(*(model.predict_proba(EXPECTED["texts"]) for model in models))


@pytest.mark.parametrize(
    "change",
    [
        lambda directory: directory["facts"].update(novelty=1),
        lambda directory: directory["facts"]["scorer"].update(kind="forest"),
        lambda directory: directory["facts"]["scorer"].update(token_table=99),
        lambda directory: directory["facts"]["head"].update(kind="ranking"),
        lambda directory: directory["facts"]["recipe"].update(novelty=1),
        lambda directory: directory["sections"]["centre"].update(shape=[1]),
    ],
)
def test_what_a_model_cannot_mean_is_refused(glove, change):
    with pytest.raises(streamlr.DataError, match="model"):
        streamlr.load(write("m", resealed(model_bytes(streamlr.train(ROWS[:20], vectors=glove)), change)))


def test_soft_labels_are_0_and_1():
    whole = (STORED / "v2.soft-labels.model").read_bytes()
    with pytest.raises(streamlr.DataError, match="wrong labels"):
        streamlr.load(
            write("m", resealed(whole, lambda directory: directory["facts"]["head"].update(labels=["0", "x"])))
        )


def test_a_mean_rating_that_is_no_number_is_refused_beside_labels_too():
    whole = model_bytes(streamlr.train([("a", "x"), ("b", "y")]))
    with pytest.raises(streamlr.DataError, match="damaged"):
        streamlr.load(
            write("m", resealed(whole, lambda directory: directory["facts"]["training"].update(mean_rating="x")))
        )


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
