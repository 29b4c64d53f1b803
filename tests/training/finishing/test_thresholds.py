"""Stored thresholds, and the commands that go by them."""

import random
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import streamlr
from streamlr._kernels.base.columns import Column
from streamlr.evaluation.resampling import GroupSums
from streamlr.reading.labels import Batch
from tests.support import as_csv, cli, cli_json, topic_rows, write

WORDS = {"char_ngrams": 0}


def with_rare_class(count, seed):
    chance = random.Random(f"noise {seed}")
    rows = topic_rows(2 * count, 2, seed, signal=0.25, vocabulary=40)
    noisy = [(label, text.replace("w1", f"t{chance.randrange(2)}x", 1)) for label, text in rows]
    return [
        ("abuse" if label == "c1" else "ok", text) for label, text in noisy if label == "c0" or chance.random() < 0.05
    ]


RARE, NEW_RARE = with_rare_class(10_000, 0), with_rare_class(20_000, 1)
NEW_TEXTS, IS_ABUSE = [text for _, text in NEW_RARE], np.array([label == "abuse" for label, _ in NEW_RARE])


@pytest.fixture(scope="module")
def flagger(tmp_path_factory):
    streamlr.train(RARE, path := tmp_path_factory.mktemp("models") / "m", precision=0.9, **WORDS)
    return streamlr.load(path)


def column(output, number):
    return [line.split("\t")[number] for line in output.splitlines()]


def test_a_stored_threshold_holds_and_every_command_uses_it(flagger):
    chances, threshold = flagger.predict_proba(NEW_TEXTS)[:, 0], flagger.thresholds["abuse"]
    flagged, path = chances >= threshold, write("new.tsv", NEW_RARE)
    assert IS_ABUSE[flagged].mean() >= 0.9 and flagged[IS_ABUSE].mean() > 0.1
    expected = np.where(flagged, "abuse", "ok").tolist()
    assert (
        flagger.predict(NEW_TEXTS)
        == list(map(flagger.predict, NEW_TEXTS))
        == column(cli("predict", flagger.path, path).out, 0)
        == expected
    )
    assert len(cli("predict", flagger.path, path, "--filter", "abuse").out.splitlines()) == flagged.sum()
    assert len(cli("predict", flagger.path, path, "--filter", "ok").out.splitlines()) == (~flagged).sum()
    metrics = flagger.evaluate(path)
    assert metrics["positive"] == "abuse" and metrics["classes"]["abuse"]["precision"] == IS_ABUSE[flagged].mean()
    assert metrics["average_precision"] == pytest.approx(average_precision_score(IS_ABUSE, chances))
    for option in ("0.1", "abuse=0.1"):
        assert (
            column(cli("predict", flagger.path, path, "--threshold", option).out, 0)
            == np.where(chances >= 0.1, "abuse", "ok").tolist()
        )
        assert (
            cli_json("evaluate", flagger.path, path, "--threshold", option)["classes"]["abuse"]["recall"]
            == (chances >= 0.1)[IS_ABUSE].mean()
        )
    assert streamlr.train(RARE[:50], init=flagger).thresholds == flagger.thresholds


def test_a_threshold_for_recall_holds_and_too_few_rows_are_refused():
    model = streamlr.train(RARE, recall=0.8, **WORDS)
    assert 0.8 <= model.evaluate(NEW_RARE)["classes"]["abuse"]["recall"] < 0.92
    assert "too few" in cli("train", write("few.tsv", RARE[:300]), "--precision", 0.95, "-o", "m", status=3).err
    assert not Path("m").exists()


def test_the_summary_and_the_gates_are_about_the_rare_class(flagger):
    text = cli("info", flagger.path).out
    assert "always guessing ok" in text and "For abuse: average precision" in text
    train = "train", write("rows.tsv", RARE), "--valid-share", 0.3, "--char-ngrams", 0, "-o", "m"
    assert "average precision" in cli(*train, "--min-average-precision", 0.99, status=3).err
    cli(*train, "--min-average-precision", 0.99, "--positive", "ok")
    assert "--valid" in cli("train", "rows.tsv", "--min-roc-auc", 0.5, "-o", "m", status=2).err


def test_compare_and_tune_go_by_a_metric_that_sees_the_rare_class(flagger):
    weak = streamlr.train(RARE[:300], **WORDS)
    result = streamlr.compare({"good": flagger, "weak": weak}, NEW_RARE)
    assert result["metric"] == "average-precision" and result["pairs"][0]["better"] == "good"
    assert result["models"][1]["value"] == weak.evaluate(NEW_RARE)["average_precision"]
    assert streamlr.compare([weak, weak], NEW_RARE)["pairs"][0]["better"] is None
    assert streamlr.compare([weak, flagger], NEW_RARE, metric="log-loss")["pairs"][0]["better"] == flagger.path
    assert streamlr.tune(RARE, time=0, **WORDS)["metric"] == "average_precision"
    with pytest.raises(streamlr.OptionError, match=r"^metric rmse"):
        streamlr.compare([weak, flagger], NEW_RARE, metric="rmse")


@pytest.mark.parametrize(
    "metric", ["average-precision", "roc-auc", "macro-f1", "micro-f1", "log-loss", "precision-at-1"]
)
def test_the_sums_of_groups_give_the_metric_and_its_spread(flagger, metric):
    answers, count = flagger.answers(Column.of(NEW_TEXTS)), len(NEW_TEXTS)
    batch = Batch(Column.of(NEW_TEXTS), np.arange(count + 1), np.uint32(~IS_ABUSE), None, np.ones(count))
    chances, flagged = answers.values[:, 0], answers.values[:, 0] >= flagger.thresholds["abuse"]
    expected = {
        "average-precision": average_precision_score(IS_ABUSE, chances),
        "roc-auc": roc_auc_score(IS_ABUSE, chances),
        "macro-f1": f1_score(IS_ABUSE, flagged, average="macro"),
        "micro-f1": f1_score(IS_ABUSE, flagged, average="micro"),
        "log-loss": -np.log(np.where(IS_ABUSE, chances, 1 - chances)).mean(),
        "precision-at-1": np.mean((chances > 0.5) == IS_ABUSE),
    }[metric]
    groups = GroupSums(metric, flagger.head, 0)
    groups.add(groups.terms(answers, batch), count)
    assert groups.values(groups.sums.sum(axis=0, keepdims=True))[0] == pytest.approx(expected, abs=2e-3)
    assert groups.beside(groups, 0)[1:] == (1, 1)


def test_multi_label_thresholds_raise_f1():
    rows, test = (topic_rows(3000, 20, seed, signal=0.07) for seed in (0, 1))
    model = streamlr.train(rows, multi_label=True, **WORDS)
    assert model.thresholds.keys() == set(model.labels) and max(model.thresholds.values()) < 0.5
    assert model.evaluate(test)["macro"]["f1"] > model.evaluate(test, threshold=0.9)["macro"]["f1"]
    chances, thresholds = model.predict_proba(test[0][1]), model.thresholds
    assert model.predict(test[0][1]) == [
        label for label, p in zip(model.labels, chances, strict=True) if p >= thresholds[label]
    ]


def test_routing_by_threshold():
    rows, test = (topic_rows(2000, 4, seed, signal=0.12) for seed in (0, 1))
    model, path = streamlr.train(rows, "m", **WORDS), write("test.tsv", test)
    chances = model.predict_proba([text for _, text in test])
    best, is_sure = np.array(model.labels)[chances.argmax(axis=1)], chances.max(axis=1) >= 0.8
    entry = next(entry for entry in model.evaluate(path)["coverage"] if entry["threshold"] == 0.8)
    assert (
        entry["rows"] == is_sure.sum() and entry["accuracy"] == (best == [label for label, _ in test])[is_sure].mean()
    )
    assert model.evaluate(path, threshold=0.8)["unanswered"] == (~is_sure).sum()
    output = cli("predict", "m", path, "--top-k", 2, "--threshold", 0.8).out
    assert (
        column(output, 0) == np.where(is_sure, best, "").tolist()
        and all(column(output, 2))
        and column(output, 4) == best.tolist()
    )
    output = cli("predict", "m", path, "--probability-of", "c1", "--threshold", 0.2).out
    assert column(output, 0) == np.where(chances[:, 1] >= 0.2, "c1", "").tolist()
    header, *lines = cli("predict", "m", write("test.csv", as_csv(test)), "--least-sure", 7).out.splitlines()
    assert header == "label,text" and lines == [
        ",".join(test[row]) for row in np.sort(np.argsort(np.diff(np.sort(chances))[:, -1])[:7])
    ]
    routed = streamlr.train(rows, precision=0.95, **WORDS)
    assert None in routed.predict([text for _, text in test]) and routed.evaluate(test)["micro"]["precision"] >= 0.95


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_tree_keeps_its_recall_for_a_hard_label_beside_easy_ones(multi_label):
    def rows(seed):
        hard = [row for row in topic_rows(4000, 4, seed, signal=0.05) if row[0] == "c0"]
        return hard + [row for row in topic_rows(4000, 4, seed) if row[0] != "c0"]

    model = streamlr.train(rows(0), tree=True, multi_label=multi_label, recall=0.7, **WORDS)
    chances = model.predict_proba([text for label, text in rows(1) if label == "c0"])
    assert (chances[:, 0] >= model.thresholds["c0"]).mean() >= 0.7


@pytest.mark.parametrize("texts", [1, 10])
def test_a_few_texts_that_recur_neither_block_a_precision_nor_make_the_model_too_sure(texts):
    rows, test = (topic_rows(2000, 4, seed, signal=0.12) for seed in (0, 1))
    plain = streamlr.train(rows, **WORDS)
    easiest = np.argsort(plain.predict_proba([text for _, text in rows]).max(axis=1))[-texts:]
    model = streamlr.train(rows + [rows[row] for row in easiest] * (2000 // texts), precision=0.95, **WORDS)
    assert model.evaluate(test)["micro"]["precision"] > 0.94
    assert model.evaluate(test)["log_loss"] < 1.2 * plain.evaluate(test)["log_loss"]


def test_a_class_that_comes_without_the_others_needs_the_promised_probability():
    rows = topic_rows(2500, 12, signal=0.2)
    old = streamlr.train([row for row in rows[:2000] if row[0] != "c0"], precision=0.95, **WORDS)
    alone = streamlr.train([row for row in rows if row[0] == "c0"], init=old).thresholds
    assert old.thresholds["c1"] < alone["c1"] < alone["c0"] == 0.95
    assert len(set(streamlr.train(rows[2000:], init=old).thresholds.values())) == 1


@pytest.mark.parametrize(("recall", "is_lost"), [(0.5, False), (0.95, True)])
def test_classes_that_lose_their_recall_to_likelier_ones_are_named(caplog, recall, is_lost):
    model = streamlr.train(topic_rows(4000, signal=0.1), recall=recall, **WORDS)
    test = topic_rows(3000, seed=1, signal=0.1)
    given = model.predict([text for label, text in test if label == "c0"])
    assert (given.count("c0") < recall * len(given)) == is_lost
    assert ("'c0'" in caplog.text) == is_lost
