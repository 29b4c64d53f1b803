"""cv, tune, audit, and the gates of train."""

import csv
import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamlr
from streamlr.display.training import training_summary
from tests.support import (
    ROWS,
    TEST_ROWS,
    as_csv,
    cli,
    cli_json,
    topic_rows,
    write,
)


def test_shuffled_labels_give_chance_on_held_out_rows():
    chance = random.Random(0)
    path = write("rows.tsv", [(chance.choice("ab"), text) for _, text in topic_rows(3000, words=30)])
    assert streamlr.train(path, valid_share=0.3).data.training.accuracy == pytest.approx(0.5, abs=0.05)
    result = cli_json("cv", path, "--folds", 4, "--repeats", 2)
    assert result["accuracy_mean"] == pytest.approx(0.5, abs=0.03) and result["log_loss_mean"] < 0.7
    assert [fold["rows"] for fold in result["results"]] == [750] * 8
    assert result["accuracy_se"] == pytest.approx(
        np.std([fold["accuracy"] for fold in result["results"]], ddof=1) / 8**0.5
    )


def test_a_failed_gate_leaves_the_old_model(model_path):
    old = Path(model_path).read_bytes()
    train = ("train", write("rows.tsv", ROWS), "--valid", write("valid.tsv", TEST_ROWS), "-o", write("m", old))
    assert "--min-accuracy" in cli(*train, "--min-accuracy", 0.999, status=3).err
    assert Path("m").read_bytes() == old and len(os.listdir()) == 3
    cli(*train, "--min-accuracy", 0.8)
    assert streamlr.load("m").history[0].keys() == {"epoch", "train_loss", "valid_loss"}


def test_tune_prints_a_command_that_trains_the_same_model():
    triples = np.random.default_rng(0).integers(4, size=(600, 3))  # only 3-grams can tell the sum's parity
    path = write(
        "rows.tsv", [(a + b + c & 1, f"w{n % 23} a{a} b{b} c{c} w{n % 29}") for n, (a, b, c) in enumerate(triples)]
    )
    result = cli_json("tune", path, "-o", "m", "--time", 10, "--no-supervised-weight")
    tuned = Path("m").read_bytes()
    assert result["best"] > result["default"] + 0.2 and all(
        not t["options"]["supervised_weight"] for t in result["trials"]
    )
    os.unlink("m")
    cli(*result["command"].split()[1:])
    assert Path("m").read_bytes() == tuned


WORDS = {"char_ngrams": 0}


def test_repeated_rows_do_not_flatter_held_out_figures():
    chance = random.Random(1)
    path = write("rows.tsv", [(chance.choice("ab"), text) for _, text in topic_rows(1000)] * 2)
    assert cli_json("cv", path, "--char-ngrams", 0)["accuracy_mean"] < 0.55
    assert cli_json("tune", path, "-o", "m", "--time", 0)["default"] < 0.58
    for options in ({}, {"valid_share": 0.3}):
        assert streamlr.train(path, **options, **WORDS).data.training.accuracy < 0.56


def test_audit_finds_changed_labels_and_names_their_rows():
    rows = [[f"id{number}", *row] for number, row in enumerate(topic_rows(1500, 5, signal=0.4))]
    changed = range(7, 1500, 30)
    for number in changed:
        rows[number][1] = f"c{(int(rows[number][1][1]) + 1) % 5}"
    rows[3][1] = ""
    table = as_csv(rows, ("id", "label", "text"))
    cli(
        "audit",
        "-",
        "-o",
        "suspects.csv",
        "--top",
        50,
        "--keep",
        "id",
        "--skip-bad-rows",
        "--char-ngrams",
        0,
        stdin=table,
    )
    found = list(csv.DictReader(Path("suspects.csv").read_text().splitlines()))
    assert list(found[0]) == ["row", "label", "suggested", "probability", "id", "text"]
    assert all([one["id"], one["label"], one["text"]] == rows[int(one["row"]) - 1] for one in found)
    assert len({int(one["row"]) - 1 for one in found} & set(changed)) >= 47


def test_the_audit_of_a_frame_keeps_its_index_and_types():
    frame = pd.DataFrame([(int(label[1]), text) for label, text in topic_rows(600)], columns=["label", "text"])
    frame = frame.assign(day=pd.Timestamp("2020-01-01"), price=1.5).set_axis([f"row{n}" for n in range(600)])
    frame.loc["row7", "label"] = (frame.label["row7"] + 1) % 3
    found = streamlr.audit(frame, keep=["day", "price"], **WORDS).to_frame()
    assert "row7" in found.index[:3] and found.suggested.dtype == frame.label.dtype
    pd.testing.assert_frame_equal(found[["label", "day", "price"]], frame.loc[found.index, ["label", "day", "price"]])


def test_the_summary_says_where_its_accuracy_comes_from():
    assert "Cross-validated accuracy on" in training_summary(streamlr.train(ROWS).describe())
    assert "Accuracy on 200 held-out rows" in training_summary(streamlr.train(ROWS, valid=TEST_ROWS).describe())
