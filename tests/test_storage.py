"""Where training keeps its rows: in the input itself, and in shuffled blocks."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamlr
from streamlr.reading import streams
from streamlr.system.spill import Spill
from streamlr.training import blocks, corpus
from streamlr.training.preparing import prepare
from streamlr.training.train import train_prepared
from tests.support import ROWS, cli, model_bytes, tsv, write

OPTIONS = {"epochs": 1, "char_ngrams": 0, "skip_bad_rows": True}
FILES = {
    "plain.tsv": tsv(ROWS),
    "windows.tsv": "\ufeff" + tsv([("label", "text"), *ROWS[:99], ("broken",), (), *ROWS[99:]]).replace("\n", "\r\n"),
    "fast.txt": "".join(f"__label__{label} {text}\n" for label, text in ROWS).rstrip(),
    "quoted.tsv": "".join(f'"{label}"\t"""so"" {text}"\n' for label, text in ROWS),
    "old-mac.tsv": tsv(ROWS).replace("\n", "\r"),
}


@pytest.fixture
def keep_files(monkeypatch, chunk_bytes):
    chunk_bytes(20_000)
    return lambda: monkeypatch.setattr(streams, "_KEPT_FILE_BYTES", 0)


def spilled_bytes_and_model(source, meanwhile=lambda: None):
    with prepare(source, OPTIONS) as prepared:
        meanwhile()
        return prepared.job.corpus._spill.size, model_bytes(train_prepared(prepared))


@pytest.mark.parametrize("name", FILES)
def test_a_kept_file_gives_the_same_model_as_a_copy(keep_files, name):
    copied_bytes, copied = spilled_bytes_and_model(write(name, FILES[name]))
    keep_files()
    kept_bytes, kept = spilled_bytes_and_model(name)
    assert kept == copied
    assert kept_bytes == copied_bytes if name in ("quoted.tsv", "old-mac.tsv") else kept_bytes < copied_bytes / 2


def test_only_so_many_files_are_kept_open(keep_files, monkeypatch):
    paths = [write(f"{number}.tsv", ROWS[number::20]) for number in range(20)]
    expected, before, during = spilled_bytes_and_model(paths)[1], len(os.listdir("/dev/fd")), []
    keep_files()
    monkeypatch.setattr(corpus, "_MOST_KEPT_FILES", 3)
    assert spilled_bytes_and_model(paths, lambda: during.append(len(os.listdir("/dev/fd"))))[1] == expected
    assert during[0] <= before + 6


@pytest.mark.parametrize("change", ["append", "replace", "delete"])
def test_a_kept_file_may_grow_or_go(keep_files, change):
    def meanwhile():
        if change == "append":
            with open(path, "a") as file:
                file.write("new\trow\n")
        elif change == "replace":
            os.replace(write("next.tsv", ROWS[::-1]), path)
        else:
            os.unlink(path)

    keep_files()
    expected = spilled_bytes_and_model(path := write("rows.tsv", ROWS))
    assert spilled_bytes_and_model(path, meanwhile) == expected


@pytest.mark.parametrize("contents", [tsv(ROWS[::-1]), tsv(ROWS[:-1]), ""], ids=["same size", "shorter", "empty"])
def test_overwriting_a_kept_file_is_an_error(keep_files, contents):
    keep_files()
    os.utime(path := write("rows.tsv", ROWS), (0, 0))
    with pytest.raises(streamlr.DataError, match=r"rows\.tsv was overwritten"):
        spilled_bytes_and_model(path, lambda: write(path, contents))


def test_a_piped_matrix_is_copied_to_the_temp_dir(glove):
    cli("featurize", write("rows.tsv", ROWS), "--vectors", glove, "-o", "means.npy")
    streamlr.train("means.npy", epochs=1).save("m")
    matrix = Path("means.npy").read_bytes()
    assert cli("predict", "m", "-", stdin=matrix).out == cli("predict", "m", "means.npy").out
    assert "missing" in cli("predict", "m", "-", "--temp-dir", "missing", stdin=matrix, status=1).err


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([0.01, 1, 3]), st.integers(0, 99))
def test_blocks_hold_each_row_once_however_the_rows_arrive(monkeypatch, count, chunk, misjudged, seed):
    for name, value in (("BLOCK_BYTES", 1000), ("_RUN_BYTES", 2000), ("_WIDEST_GROUP", 8)):
        monkeypatch.setattr(blocks, name, value)
    rows = np.column_stack([np.full(count, 5), np.arange(count), np.zeros((count, 3))]).astype(np.uint32)

    def dealt(step):
        stream = ((part.reshape(-1), len(part)) for part in np.split(rows, range(step, count, step)))
        found = blocks.shuffled(stream, count, misjudged * rows.nbytes, seed, lambda: Spill("."))
        return [words[starts + 1].tolist() for words, starts in (block.read() for block in found)]

    numbers = dealt(chunk)
    assert sorted(number for block in numbers for number in block) == list(range(count))
    assert max(map(len, numbers)) <= 75 and numbers == dealt(count)


def test_every_block_draws_on_the_whole_input(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 8000)
    monkeypatch.setattr(blocks, "_WIDEST_GROUP", 32)
    rows = np.column_stack([np.full(10**5, 2), np.arange(10**5)]).astype(np.uint32)
    for block in blocks.shuffled([(rows.reshape(-1), len(rows))], len(rows), rows.nbytes, 0, lambda: Spill(".")):
        words, starts = block.read()
        assert np.bincount(words[starts + 1] // 25_000, minlength=4).min() > 0.1 * block.rows
