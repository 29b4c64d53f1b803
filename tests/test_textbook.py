import sys
from pathlib import Path

import numpy as np
import pytest

import streamlr
from tests import twins
from tests.support import cli, write

FEATURE, LR = ([sys.executable, "-m", f"streamlr.{name}"] for name in ("feature", "lr"))


def features_of(rows, vectors):
    path = write("rows.tsv", rows)
    cli(path, path, path, write("glove.txt", vectors), "a", "b", "c", program=FEATURE)
    return Path("c").read_text()


def test_the_worked_example():
    vectors = [("hot", 0.1, 0.2, 0.3), ("not", -0.1, 0.2, -0.3), ("sandwich", 0, -0.2, 0.4), ("square", 0.2, -0.1, 0.5)]
    rows = [(1, "a hot dog is not a sandwich because it is not square"), (0, "Hot square.")]
    assert (
        features_of(rows, vectors) == "1.000000\t0.020000\t0.060000\t0.120000\n0.000000\t0.000000\t0.000000\t0.000000\n"
    )


def test_features_have_six_right_decimals_at_any_size():
    values = np.random.default_rng(0).normal(0, 1000, (50, 20))
    line = features_of([(1, " ".join(f"W{n}" for n in range(50)))], [(f"W{n}", *row) for n, row in enumerate(values)])
    np.testing.assert_allclose(np.array(line.split()[1:], float), values.mean(axis=0), atol=1e-6, rtol=0)


def test_lr_is_plain_sgd_and_the_documented_train_command_equals_it():
    chance = np.random.default_rng(0)
    rows = chance.normal(size=(90, 6)).round(6)
    labels = (rows[:, 0] + chance.normal(size=90) > 0).astype(int)
    np.savetxt("f.tsv", np.column_stack([labels, rows]), "%.6f", "\t")
    cli(
        *["f.tsv"] * 3,
        "train",
        "test",
        "metrics",
        20,
        0.1,
        "--curves",
        "c.tsv",
        "--plot",
        "c.png",
        "--compare-rate",
        0.01,
        program=LR,
    )
    steps = np.tile(rows, (20, 1)), np.tile(labels, 20), np.ones(1800)
    weights, bias = twins.sgd(*steps, np.zeros((6, 1)), np.zeros(1), [0.1] * 1800, "logistic")
    scores = (rows @ weights + bias)[:, 0]
    error = np.mean((scores >= 0) != labels)
    assert Path("test").read_text() == "".join(f"{int(score >= 0)}\n" for score in scores)
    assert Path("metrics").read_text() == f"error(train): {error:.6f}\nerror(test): {error:.6f}\n"
    curves = np.loadtxt("c.tsv", skiprows=1)
    assert curves[[0, 20], 2] == pytest.approx([np.log(2), np.logaddexp(0, (1 - 2 * labels) * scores).mean()], abs=2e-6)
    assert len(curves) == 42 and Path("c.png").read_bytes().startswith(b"\x89PNG")

    options = (
        "--epochs 20 --learning-rate 0.1 --decay constant --bias-rate 1 --no-shuffle --no-standardize --no-calibrate"
    )
    cli("train", "f.tsv", "-o", "m", *options.split())
    np.testing.assert_allclose(streamlr.load("m").scorer.dense.weights.T, weights, atol=1e-5)


def test_lr_predicts_1_at_even_odds_and_refuses_other_labels():
    path = write("f.tsv", "0.000000\t1.000000\n")
    cli(path, path, path, "a", "b", "c", 0, 0.1, program=LR)
    assert Path("a").read_text() == "1\n"
    assert "g.tsv:1" in cli(path, path, write("g.tsv", "2\t1\n"), "a", "b", "c", 1, 0.1, program=LR, status=1).err
