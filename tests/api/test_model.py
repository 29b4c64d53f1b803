"""Python's sources and texts, and the Model."""

import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamlr
from streamlr.sklearn import MeanVectorizer
from streamlr.training.finishing import shrinking
from tests.support import ROOT, ROWS, TEXTS, cli, index_of, model_bytes, scoring_bytes, write

STORED = ROOT / "tests/stored"
LABELS, X = (list(column) for column in zip(*ROWS, strict=True))


def test_every_kind_of_source_equals_the_command_line():
    cli("train", path := write("rows.tsv", ROWS), "-o", "m", "--epochs", 3, "--no-supervised-weight")
    frame = pd.DataFrame({"review": X, "label": LABELS})
    for source in (path, Path(path), [path], ROWS, iter(ROWS), (LABELS, X), (frame["label"], frame["review"])):
        assert model_bytes(streamlr.train(source, epochs=3, supervised_weight=False)) == Path("m").read_bytes()


class DataSet:
    """What streamlr uses of a Hugging Face data set."""

    features = SimpleNamespace(to_dict=lambda: {"label": {"_type": "ClassLabel", "names": ["negative", "positive"]}})

    def with_format(self, kind):
        return self

    def iter(self, size):
        for start in range(0, len(X), size):
            yield {
                "review": X[start : start + size],
                "label": [int(y == "positive") for y in LABELS[start : start + size]],
            }


COLUMNS = {"id": list(range(len(X))), "review": X, "label": LABELS}
TABLES = {
    "pandas": lambda: pd.DataFrame(COLUMNS).astype({"label": "category"}),
    "polars": lambda: pl.DataFrame(COLUMNS).with_columns(pl.col("label").cast(pl.Categorical)),
    "arrow table": lambda: pa.concat_tables([pa.table(COLUMNS)[:7], pa.table(COLUMNS)[7:]]),
    "arrow batch": lambda: pa.record_batch(COLUMNS),
    "arrow reader": lambda: pa.table(COLUMNS).to_reader(100),
    "columns": lambda: COLUMNS,
    "dicts": lambda: pa.table(COLUMNS).to_pylist(),
    "generated dicts": lambda: iter(pa.table(COLUMNS).to_pylist()),
    "data set": DataSet,
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_gives_one_answer_a_row(model, chunk_bytes, kind):
    chunk_bytes(5000)
    assert scoring_bytes(streamlr.train(TABLES[kind]())) == scoring_bytes(model)
    assert model.predict(TABLES[kind]()) == model.predict(X)


@pytest.mark.parametrize("table", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_nested_fields_of_a_table_are_chosen_and_remembered(model, table):
    rows = [{"post": {"words": text}, "text": "decoy", "meta": {"mood": label}} for label, text in ROWS]
    nested = streamlr.train(table(rows), text_column="post.words", label_column="meta.mood")
    assert nested.predict(table(rows)) == model.predict(table(rows), text_column="post.words") == model.predict(X)


@pytest.mark.parametrize(
    "texts",
    [7, b"great", Path("new.txt"), [1, 2], ROWS[:2], [["great"]], pl.DataFrame(COLUMNS).lazy()],
    ids=range(7),
)
def test_what_is_neither_texts_nor_a_table_is_a_type_error(model, texts):
    with pytest.raises(TypeError):
        model.predict(texts)


def test_every_kind_of_texts(model):
    labels = model.predict(TEXTS)
    assert model.predict(iter(TEXTS)) == model.predict(pd.Series(TEXTS)) == list(map(model.predict, TEXTS)) == labels
    assert model.predict(pl.Series(TEXTS)) == model.predict(pa.chunked_array([TEXTS])) == labels
    assert (model.predict_proba(TEXTS[0]) == model.predict_proba(TEXTS)[0]).all()
    assert model.predict([]) == [] and model.predict_proba([]).shape == (0, 2)
    assert model.predict([None, float("nan"), pd.NA]) == [model.predict("")] * 3


def test_wrong_options_are_named():
    with pytest.raises(TypeError, match="epoch"):
        streamlr.train(ROWS, epoch=3)
    for options in ({"epochs": 0}, {"loss": "huber"}, {"l2": float("nan")}, {"memory": "lots"}, {"encoding": "nope"}):
        with pytest.raises(streamlr.OptionError, match=next(iter(options))):
            streamlr.train(ROWS, **options)


def test_a_model_serves_threads_and_processes(glove):
    model = streamlr.train(ROWS, vectors=glove)
    with ThreadPoolExecutor(4) as threads, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert list(threads.map(model.predict, TEXTS * 5)) == model.predict(TEXTS) * 5
        for pool in (threads, processes):
            assert all(
                (found == model.predict_proba(TEXTS)).all() for found in pool.map(model.predict_proba, [TEXTS] * 8)
            )


def test_a_model_that_refers_to_its_index_finds_it_or_says_why_not(monkeypatch, glove):
    monkeypatch.setattr(shrinking, "MOST_FOLDED_BYTES", 0)
    (model := streamlr.train(ROWS, vectors=write("v.idx", Path(glove).read_bytes()))).save("m")
    assert streamlr.load("m").predict(TEXTS) == model.predict(TEXTS)
    os.rename("v.idx", "moved.idx")
    with pytest.raises(streamlr.DataError, match="--vectors"):
        streamlr.load("m")
    with pytest.raises(streamlr.DataError, match="not the index"):
        streamlr.load("m", write("other.txt", "a 1 2\n"))
    assert streamlr.load("m", "moved.idx").predict(TEXTS) == model.predict(TEXTS)


def test_a_missing_extra_gives_the_command():
    without = "import sys; sys.modules['pyarrow'] = None; from streamlr.__main__ import main; main()"
    done = cli("train", write("rows.parquet", "PAR1"), "-o", "m", program=[sys.executable, "-c", without], status=1)
    assert "pip install 'pyarrow'" in done.err


def test_a_pickle_never_follows_a_replaced_index_and_a_folded_model_needs_none(glove):
    path = write("v.idx", Path(glove).read_bytes())
    model = streamlr.train(ROWS, vectors=path)
    pickled_vectorizer, pickled_model = pickle.dumps(MeanVectorizer(path).fit()), pickle.dumps(model)
    os.replace(index_of("great 1 2\n").path, path)
    with pytest.raises(streamlr.DataError, match="no longer the index"):
        pickle.loads(pickled_vectorizer)
    os.unlink(path)
    assert pickle.loads(pickled_model).predict(TEXTS) == model.predict(TEXTS)


@pytest.mark.parametrize("name", [path.name for path in sorted(STORED.glob("v2.*.model")) if "dense" not in path.name])
def test_one_text_gets_the_answers_that_it_gets_in_a_list(name):
    model = streamlr.load(STORED / name, STORED / "v2.idx")
    texts = ["", "unknown", "w1 t0x1 t0x1 w2", "t1x3 w5 t3x0 great", "\ud800 great", "great " * 1000]
    retires = len(model.labels) > 2
    for some in (model, *([model.relabel({model.labels[0]: None})] if retires else [])):
        assert list(map(some.predict, texts)) == some.predict(texts)
        if some.labels:
            assert [some.predict_proba(text).tolist() for text in texts] == some.predict_proba(texts).tolist()
            for count in (1, 3, 40):
                assert [some.top(text, count) for text in texts] == some.top(texts, count)
