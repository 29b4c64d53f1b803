"""Label trees."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamlr
from streamlr._kernels.base.columns import Column
from streamlr.model.label_tree import MOST_CHILDREN, LabelTree
from streamlr.model.weights import tree as tree_weights
from streamlr.training import problem
from streamlr.training.packing import blocks, dealing
from streamlr.training.tree import nodes
from tests import twins
from tests.support import TEXTS, accuracy, cli, cli_json, model_bytes, topic_rows, write

LABELS = 1100  # for three levels
ROWS, NEW_ROWS = (topic_rows(count, LABELS, seed, signal=0.35) for count, seed in ((12_000, 0), (1500, 1)))
NEW_TEXTS = [text for _, text in NEW_ROWS]
WORDS = {"char_ngrams": 0}


def tagged(rows):
    return [(f"{a[0]},{b[0]}", f"{a[1]} {b[1]}") for a, b in zip(rows[::2], rows[1::2], strict=True)]


@pytest.fixture(scope="module")
def tree():
    return streamlr.train(ROWS, **WORDS)


@pytest.fixture(scope="module")
def tagger():
    return streamlr.train(tagged(ROWS), multi_label=True, **WORDS)


@given(st.integers(1, 5000), st.integers(0, 1500))
def test_every_label_has_one_path_in_a_tree_and_in_two_joined(count, more):
    old = LabelTree.balanced(np.arange(count))
    assert np.diff(old.edges).max() <= MOST_CHILDREN
    joined, numbers = old.joined(LabelTree.balanced(count + np.arange(more)))
    joined.expect_sound(count + more)
    ancestors = joined.ancestors(count + more)
    for label in (0, count - 1):
        assert joined.path(label) == numbers[old.path(label)].tolist() == [n for n in ancestors[:, label] if n]


def test_many_labels_get_a_tree_that_is_accurate_and_calibrated(tree):
    assert tree.describe()["scorer"] == "tree" and tree.describe()["depth"] == 3 and accuracy(tree, NEW_ROWS) > 0.9
    chances = tree.predict_proba(NEW_TEXTS)
    assert chances.sum(axis=1) == pytest.approx(1) and chances.max(axis=1).mean() == pytest.approx(
        accuracy(tree, NEW_ROWS), abs=0.03
    )
    for row, pairs in zip(chances[:50], tree.top(NEW_TEXTS[:50], 3), strict=True):
        assert (
            [chance for _, chance in pairs]
            == sorted(row)[:-4:-1]
            == [row[tree.labels.index(label)] for label, _ in pairs]
        )
    assert tree.top(NEW_TEXTS[0], 1)[0][0] == tree.predict(NEW_TEXTS[0])


@pytest.mark.parametrize("with_vectors", [False, True])
def test_a_full_beam_gives_the_exact_product(glove, with_vectors):
    rows = [(label, f"{text} {TEXTS[number % 100]}") for number, (label, text) in enumerate(ROWS[:4000])]
    model = streamlr.train(
        rows, vectors=glove if with_vectors else None, calibrate=False, epochs=2, max_features=3000, **WORDS
    )
    scorer, texts = model.scorer, ["", "unknown", *(text for _, text in rows[:8])]
    margins = twins.design_matrix(model, texts, with_vectors and streamlr.Vectors(glove)) @ twins.all_weights(model)
    powers = np.where(scorer.tree.labels < 0, scorer.rule.inner_weight, 1)
    logs = -np.logaddexp(0, -scorer.rule.sharpness * (margins + scorer.bias)) * powers
    exact = np.column_stack([logs[:, scorer.tree.path(label)].sum(axis=1) for label in range(len(model.labels))])
    for beam, count in ((scorer.tree.size, len(model.labels)), (2, 20)):  # a narrow beam finds its weights by bisection
        found = scorer.kernel.search(Column.of(texts), count, beam)[0]
        np.testing.assert_allclose(found["score"], np.take_along_axis(exact, found["label"], 1), atol=1e-4)
        assert (np.diff(found["score"]) <= 0).all() and (np.diff(np.sort(found["label"])) > 0).all()


def test_each_node_learns_what_the_twin_does(monkeypatch):
    """The twin steps through the rows that reach a node's parent, in the order in which they are stored."""
    monkeypatch.setattr(nodes, "shuffle", lambda *_: None)
    monkeypatch.setattr(problem, "pack_shuffled", lambda *given: [dealing.pack_in_order(*given[:2], *given[3:5])])
    monkeypatch.setattr(nodes, "LEAST_WEIGHT", 0.02)
    monkeypatch.setattr(nodes, "_RATE_FACTORS", (1, 1, 1, 1))
    rows = topic_rows(400, 50, vocabulary=100)
    steps = {"epochs": 2, "learning_rate": 0.3, "decay": "constant", "bias_rate": 1, "calibrate": False}
    model = streamlr.train(rows, tree=True, ngrams=1, **steps)
    tree, matrix = model.scorer.tree, twins.design_matrix(model, [text for _, text in rows])
    paths = [[0, *tree.path(model.labels.index(label))] for label, _ in rows]
    assert max(map(len, paths)) == 3
    for parent in np.flatnonzero(tree.labels < 0).tolist():
        children = tree.children(parent)
        reaching = [row for row, path in enumerate(paths) if parent in path] * 2
        targets = [{node - children[0] for node in paths[row] if node in children} for row in reaching]
        start = np.zeros((matrix.shape[1], len(children))), np.zeros(len(children))
        ones = np.ones(len(reaching))
        weights, bias = twins.sgd(matrix[reaching], targets, ones, *start, 0.3 * ones, "squared-hinge")
        np.testing.assert_allclose(model.scorer.bias[children], bias, atol=1e-4)
        np.testing.assert_allclose(twins.all_weights(model)[:, children], weights, atol=0.021, rtol=0.03)


def test_threads_and_chunks_change_no_byte_of_a_tree_that_streams(monkeypatch, chunk_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    path = write("rows.tsv", tagged(ROWS[:6000]))
    alone = streamlr.train(path, multi_label=True, threads=1, memory="8M", **WORDS)
    chunk_bytes(30_000)
    assert model_bytes(streamlr.train(path, multi_label=True, threads=4, memory="8M", **WORDS)) == model_bytes(alone)


def test_evaluate_works_from_shortlists_and_stays_short(tagger):
    tagger.save("m")
    rows = tagged(NEW_ROWS)
    metrics, best = cli_json("evaluate", "m", path := write("test.tsv", rows)), tagger.top([t for _, t in rows], 5)
    for k in (1, 3, 5):
        hits = sum(
            label in true.split(",") for (true, _), pairs in zip(rows, best, strict=True) for label, _ in pairs[:k]
        )
        assert metrics[f"precision_at_{k}"] == pytest.approx(hits / k / len(rows))
        assert metrics[f"recall_at_{k}"] == pytest.approx(hits / sum(len(set(true.split(","))) for true, _ in rows))
    assert metrics["precision_at_1"] > 0.85 and metrics["calibration"]["error"] < 0.05 and metrics["roc_auc"] is None
    printed = cli("evaluate", "m", path, "--report", "report.html").out
    assert len(printed.splitlines()) < 80 and "left out" in printed
    assert "does not apply" in cli("evaluate", "m", path, "--min-roc-auc", 0.5, status=2).err
    lines = cli("predict", "m", path, "--top-k", 5).out.splitlines()
    assert [line.split("\t")[0].split(",") for line in lines] == [[label for label, _ in pairs] for pairs in best]
    assert "100 likeliest" in cli("predict", "m", path, "--top-k", 101, status=2).err


def test_a_tree_is_explained(tree):
    tree.save("m")
    found = cli_json("explain", "m", "w1 t7x1 t7x2 w2")
    assert found["label"] == "c7" and found["shares"][0]["feature"].startswith("t7x") and found["flip"]
    assert found["bias"] + sum(entry["share"] for entry in found["shares"]) == pytest.approx(found["score"], abs=1e-4)
    assert found["score"] == pytest.approx(tree.scorer.scores(Column.of(["w1 t7x1 t7x2 w2"]))["score"][0, 0], abs=1e-4)
    commonest = tree.labels[np.argmax(tree.data.training.label_rows)]
    assert cli_json("explain", "m", "--label", commonest)[commonest][0]["feature"].startswith(f"t{commonest[1:]}x")


@pytest.mark.parametrize("new_labels", [0, 1, 50])
def test_a_tree_is_continued_with_new_labels_and_keeps_the_old(tree, new_labels):
    def renamed(count, seed):
        rows = topic_rows(count * new_labels, max(1, new_labels), seed, signal=0.35)
        return [(f"b{label}", text.replace("t", "u")) for label, text in rows]

    model = streamlr.train(renamed(20, 2) or topic_rows(500, LABELS, 5, signal=0.35), init=tree)
    assert (
        len(model.labels) == len(tree.labels) + new_labels
        and accuracy(model, NEW_ROWS) > accuracy(tree, NEW_ROWS) - 0.02
    )
    assert not new_labels or accuracy(model, renamed(30, 3)) > 0.85


@pytest.mark.parametrize("old_rows", [0, 1, 20])
def test_rows_of_mostly_new_labels_leave_the_old_nodes_as_they_are(old_rows):
    """They would teach those nodes only to turn down the words that old and new texts share."""
    old = streamlr.train(topic_rows(1500, 4), tree=True, **WORDS)
    rows = [("new", f"{text} fresh") for _, text in topic_rows(500, 2, 1)] + topic_rows(old_rows, 4, 3)
    model = streamlr.train(rows, init=old)
    old_nodes = slice(1, old.scorer.tree.size)
    np.testing.assert_array_equal(model.scorer.bias[old_nodes], old.scorer.bias[old_nodes])
    assert accuracy(model, topic_rows(500, 4, 2)) > 0.9


@pytest.mark.parametrize("with_vectors", [False, True])
def test_many_rows_of_one_old_label_teach_it_but_do_not_give_it_to_every_text(glove, with_vectors):
    options = {"vectors": glove} if with_vectors else {}
    rows, test = (topic_rows(4000, 8, seed, signal=0.15, vocabulary=100) for seed in (0, 1))
    own = [row for row in rows if row[0] == "c0"]
    others = [row for row in rows if row[0] != "c0"]
    old = streamlr.train(own[:3] + others[:1500], tree=True, multi_label=True, **WORDS, **options)
    given = streamlr.train(own[3:], init=old, **options).predict([text for _, text in test])
    is_given, is_own = np.array(["c0" in labels for labels in given]), np.array([row[0] == "c0" for row in test])
    assert is_given[is_own].mean() > 0.7 and is_given[~is_own].mean() < 0.05


def test_a_common_word_without_a_weight_is_not_taken_for_new():
    """Or each row of one label would make it a sure sign of that label."""
    rows, test = ([(label, f"the {text}") for label, text in topic_rows(2000, 2, seed, signal=0.1)] for seed in (0, 1))
    model = first = streamlr.train(rows, tree=True, **WORDS)
    for row in [row for row in test if row[0] == "c1"][:10]:
        model = streamlr.train([row], init=model)
    others = [row for row in test if row[0] == "c0"]
    assert accuracy(model, others) > accuracy(first, others) - 0.02


def test_an_uncalibrated_tree_gives_a_row_about_as_many_labels_as_it_has():
    model = streamlr.train(tagged(ROWS), multi_label=True, calibrate=False, **WORDS)
    chances = model.predict_proba([text for _, text in tagged(NEW_ROWS)])
    assert 1 < chances.sum(axis=1).mean() < 4


def test_cv_tune_validation_and_a_size_work_with_a_tree():
    path = write("rows.tsv", topic_rows(1500, 40))
    options = "--tree", "--char-ngrams", 0
    assert cli_json("cv", path, "--folds", 2, *options)["accuracy_mean"] > 0.9
    assert len(cli_json("tune", path, "-o", "m", "--time", 3, *options)["trials"]) > 1
    cli(
        "train",
        path,
        "--valid",
        write("valid.tsv", topic_rows(300, 41, 1)),
        "--min-accuracy",
        0.85,
        "-o",
        "m",
        *options,
    )
    small = streamlr.train(path, tree=True, max_size="80K", max_features=3000, **WORDS)
    assert len(model_bytes(small)) <= 80 << 10 and accuracy(small, topic_rows(300, 40, 1)) > 0.9


@pytest.mark.parametrize("options", ["--loss hinge", "--class-weight balanced", "--checkpoint state", "--l1 1e-5"])
def test_what_a_tree_cannot_do_is_refused_before_reading(options):
    message = cli("train", write("rows.tsv", "unreadable"), "--tree", "-o", "m", *options.split(), status=2).err
    assert options.split()[0] in message and "tree" in message


def test_a_flat_model_is_never_starved_of_features():
    chance = random.Random(0)
    path = write("rows.tsv", [(f"c{number % 4000}", f"w{chance.random()}") for number in range(12_000)])
    assert "--memory" in cli("train", path, "--no-tree", "-o", "m", status=2).err
    assert streamlr.train(ROWS[:1000], loss="hinge", epochs=1, calibrate=False, **WORDS).describe()["scorer"] == "flat"


def test_the_strongest_features_do_not_depend_on_the_size_of_a_run(monkeypatch):
    store = streamlr.train(topic_rows(600, 40), tree=True).scorer.store
    slots, wanted = store.slots(), np.array([30, 7, 12])
    pulls = store.of_nodes(slots, wanted).scaled
    monkeypatch.setattr(tree_weights, "_RUN_ENTRIES", 50)
    found = [[pull for _, pull in side] for side in store.strongest(slots, wanted, 5)]
    np.testing.assert_array_equal(found, -np.sort(-pulls, axis=0)[:5].T)
