"""Probabilities and held-out figures on rows that are not balanced, unique and unweighted."""

import random

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import streamlr
from streamlr.training import defaults, holding_out
from tests.support import accuracy, cli, cli_json, model_bytes, scoring_bytes, topic_rows, write

WORDS = {"char_ngrams": 0}


def texts_of(rows):
    return [text for _, text in rows]


def with_rare_class(count, seed, share):
    chance = random.Random(seed)
    rows = topic_rows(2 * count, 2, seed, signal=0.08)
    return [row for row in rows if row[0] == "c0" or chance.random() < share]


def log_loss(model, rows):
    chances = model.predict_proba(texts_of(rows))
    return -np.log(chances[range(len(rows)), [model.labels.index(label) for label, _ in rows]]).mean()


def test_a_rare_class_gets_probabilities_that_add_up_and_balancing_keeps_their_order():
    rows, test = with_rare_class(10_000, 0, 0.015), with_rare_class(20_000, 1, 0.015)
    truth = [label == "c1" for label, _ in test]
    plain, balanced = (
        streamlr.train(rows, class_weight=weight, **WORDS).predict_proba(texts_of(test))[:, 1]
        for weight in (None, "balanced")
    )
    assert plain.sum() == pytest.approx(sum(truth), rel=0.2) and balanced.sum() > 5 * plain.sum()
    assert average_precision_score(truth, balanced) == pytest.approx(average_precision_score(truth, plain), abs=0.02)


def test_class_and_row_weights_move_the_probabilities():
    rows = [("rare" if number % 10 == 0 else "usual", "same") for number in range(400)]

    def chance_of_rare(source=rows, **options):
        steps = {"calibrate": False, "learning_rate": 0.01, "epochs": 100, "bias_rate": 1, "dropout": 0}
        return streamlr.train(source, **steps, **options).predict_proba("same")[0]

    weighted = [(label, text, 27 if label == "rare" else 1) for label, text in rows]
    assert chance_of_rare() == pytest.approx(0.1, abs=0.02)
    assert chance_of_rare(class_weight="balanced") == pytest.approx(0.5, abs=0.02)
    assert chance_of_rare(class_weight={"rare": 27}) == pytest.approx(0.75, abs=0.02)
    assert chance_of_rare(weighted, weight_column="weight") == pytest.approx(0.75, abs=0.02)


def test_one_stray_label_does_not_upset_balancing():
    rows, test = (topic_rows(2000, 2, seed, signal=0.1) for seed in (0, 1))
    clean, stray = (streamlr.train(rows + more, class_weight="balanced", **WORDS) for more in ([], [("c11", "w1 w2")]))
    assert accuracy(stray, test) > accuracy(clean, test) - 0.01


def test_rows_of_weight_0_are_as_if_deleted():
    rows = [(label, text, 1) for label, text in topic_rows(600)]
    others = [("other", text, 0) for _, text in topic_rows(600, seed=1)]
    mixed = [row for pair in zip(rows, others, strict=True) for row in pair]
    assert model_bytes(streamlr.train(mixed, weight_column="weight")) == model_bytes(
        streamlr.train(rows, weight_column="weight")
    )


@pytest.mark.parametrize("offset", [0, 1e8])
def test_ratings_survive_heavy_rows_and_an_offset(offset):
    rows, test = ([(offset + int(label[1]), text) for label, text in topic_rows(3000, 5, seed)] for seed in (0, 1))
    heavy = [(*row, 100 if number % 100 == 0 else 1) for number, row in enumerate(rows)]

    def rmse(model):
        return np.sqrt(np.mean(np.subtract(model.predict(texts_of(test)), [value for value, _ in test]) ** 2))

    plain = rmse(streamlr.train(rows, loss="squared", **WORDS))
    assert plain < 0.7 and rmse(streamlr.train(heavy, loss="squared", weight_column="weight", **WORDS)) < 1.25 * plain


def test_repeated_rows_do_not_flatter_held_out_figures():
    chance = random.Random(0)
    path = write("rows.tsv", [(chance.choice("ab"), text) for _, text in topic_rows(1000)] * 2)
    assert cli_json("cv", path, "--char-ngrams", 0)["accuracy_mean"] < 0.55
    assert cli_json("tune", path, "-o", "m", "--time", 0)["default"] < 0.58
    for options in ({}, {"valid_share": 0.3}):
        assert streamlr.train(path, **options, **WORDS).data.training.accuracy < 0.56


def test_a_rare_label_is_always_trained_on(monkeypatch):
    monkeypatch.setattr(holding_out, "_MANY_ROWS", 100)
    monkeypatch.setattr(holding_out, "_MANY_TEXTS", 100)
    rows = topic_rows(1000) + [(f"rare{number}", f"only{number}") for number in range(60)]
    for options in ({}, {"valid_share": 0.5}):
        training = streamlr.train(rows, epochs=1, **options, **WORDS).data.training
        assert training.rows < len(rows) and min(training.label_rows) == 1


def test_corrections_and_small_updates_keep_the_calibration():
    rows, stream, test = (topic_rows(4000, 3, seed, signal=0.1) for seed in range(3))
    start = model = streamlr.train(rows, **WORDS)
    wrong = [row for row, answer in zip(stream, start.predict(texts_of(stream)), strict=True) if answer != row[0]]
    assert log_loss(streamlr.train(wrong[:143], init=start), test) < 1.05 * log_loss(start, test)
    for first in range(0, 3000, 300):
        model = streamlr.train(stream[first : first + 300], init=model)
    assert log_loss(model, test) < 1.05 * log_loss(start, test)


def test_a_full_model_keeps_the_label_that_it_learned_last_night(monkeypatch):
    monkeypatch.setattr(defaults, "_FEATURES", 1500)
    with_new, test = (topic_rows(1200, 4, seed) for seed in (1, 2))
    model = streamlr.train(with_new, init=streamlr.train(topic_rows(3000, vocabulary=5000), **WORDS))
    model = streamlr.train(topic_rows(1000, seed=3, vocabulary=50_000), init=model)
    assert len(model.scorer.store) <= 3000 and accuracy(model, [row for row in test if row[0] == "c3"]) > 0.85


def test_soft_labels_are_learned_as_probabilities():
    chances = {"c0": 0.1, "c1": 0.6, "c2": 0.85}
    rows, test = (topic_rows(3000, 3, seed, signal=0.5) for seed in (0, 1))
    model = streamlr.train([(chances[label], text) for label, text in rows], soft_labels=True, **WORDS)
    errors = model.predict_proba(texts_of(test))[:, 1] - [chances[label] for label, _ in test]
    assert model.labels == ["0", "1"] and np.abs(errors).mean() < 0.06


def test_the_expected_value_of_classes_that_are_numbers(model_path):
    rows, test = (
        [(10 * int(label[1]), text) for label, text in topic_rows(900, 3, seed, signal=0.1)] for seed in (0, 1)
    )
    (model := streamlr.train(rows, **WORDS)).save("m")
    expected, path = model.predict_proba(texts_of(test)) @ [0, 10, 20], write("test.tsv", test)
    assert model.expected_value(texts_of(test)) == pytest.approx(expected)
    assert list(map(float, cli("predict", "m", path, "--expected-value").out.split())) == pytest.approx(
        expected, abs=1e-6
    )
    rmse = np.sqrt(np.mean((expected - [value for value, _ in test]) ** 2))
    assert cli_json("evaluate", "m", path)["expected_value"]["rmse"] == pytest.approx(rmse)
    assert "numbers" in cli("predict", model_path, path, "--expected-value", status=2).err


def test_the_chosen_recipe_trains_the_same_weights_again():
    rows = topic_rows(1500, signal=0.1)
    chosen = streamlr.train(rows)
    assert scoring_bytes(streamlr.train(rows, **chosen.data.recipe.changed())) == scoring_bytes(chosen)
