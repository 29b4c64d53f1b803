"""Features, their counts and their table, against their twins."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import streamlr
from streamlr._kernels.base.columns import Column
from streamlr._kernels.model.lookup import FeatureTable
from streamlr._kernels.text.features import Featurizer
from streamlr._kernels.text.normalize import NEWEST_TABLE, token_table
from streamlr._kernels.text.tokens import Tokenizer
from streamlr._kernels.training.counting import KeyCounter
from streamlr._kernels.training.shuffling import hash_cells
from streamlr.model.features import TextFeatures
from streamlr.options import FeatureOptions
from streamlr.training.finishing import shrinking
from tests import twins
from tests.support import ROWS, TEXTS, index_of, topic_rows

TABLE = token_table(NEWEST_TABLE)
texts = st.text("abcXYZ019_ \t\n.,!'-\u2019\u00a0éÜßΣσЖж中文😀\x00", max_size=300)


def split(text):
    return [token.decode() for token in Tokenizer(TABLE).split(text.encode())]


def sparse_row(text, options):
    _, keys, values = TextFeatures(options, TABLE).featurizer().sparse(Column.of([text]))
    assert len(set(keys.tolist())) == len(keys)
    return dict(zip(keys.tolist(), [1] * len(keys) if values is None else values.tolist(), strict=True))


@given(
    texts,
    st.integers(0, 4),
    st.sampled_from(["0", "1-2", "3-5"]),
    st.sampled_from(["presence", "count", "log"]),
    st.booleans(),
)
def test_features_equal_the_twin(each_path, text, ngrams, chars, term_value, edges):
    options = FeatureOptions(ngrams, chars, term_value, edges)
    assert sparse_row(text, options) == pytest.approx(
        twins.features(text, ngrams, options.char_range, term_value, edges)
    )


@pytest.mark.parametrize("separator", [" ", "中", "."])
def test_a_text_of_many_windows_is_used_whole(separator):
    text = separator.join(word for _, row in topic_rows(3000, vocabulary=9000) for word in row.split())
    assert sparse_row(text, FeatureOptions(3, "0", "count", True)) == twins.features(text, 3, (0, 0), "count", True)


@given(st.lists(texts, max_size=8))
def test_a_row_does_not_depend_on_the_rows_before_it(rows):
    together = Featurizer(TABLE, 2).sparse(Column.of(rows))[1].tolist()
    assert together == [key for row in rows for key in Featurizer(TABLE, 2).sparse(Column.of([row]))[1].tolist()]


@given(st.integers(1, 40), st.lists(st.sampled_from(["a", "b", "C", "unknown"]), max_size=60))
def test_mean_vectors_equal_numpy(each_path, dimension, words):
    table = dict(zip("abc", np.random.default_rng(0).normal(size=(3, dimension)).round(5), strict=True))
    vectors = index_of("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in table.items()))
    known = [table[word.lower()] for word in words if word != "unknown"] or [np.zeros(dimension)]
    np.testing.assert_allclose(vectors.mean(" ".join(words)), np.mean(known, axis=0), atol=1e-6)


@given(st.lists(st.integers(0, 60), max_size=300), st.integers(1, 70))
def test_the_counter_is_exact_while_it_has_room(keys, limit):
    counter, expected = KeyCounter(64), Counter(keys)
    counter.add(np.array(keys, np.uint32))
    found, counts = (array.tolist() for array in counter.most_common(limit))
    assert counts == [expected[key] for key in found] == sorted(expected.values(), reverse=True)[:limit]


def test_a_full_counter_keeps_the_frequent_keys():
    counter, keys = KeyCounter(100), np.arange(1000, 21_000, dtype=np.uint32)
    keys[::4] = np.arange(5000) % 10
    counter.add(keys)
    assert sorted(counter.most_common(10)[0]) == list(range(10))


@given(
    st.one_of(st.sets(st.integers(0, 2**32 - 1), max_size=200), st.just(set(twins.features(TEXTS[0], chars=(1, 5)))))
)
@example({0, 1, 2, 3, 1021})
def test_each_key_has_a_slot_of_its_own(keys):
    table, slots = FeatureTable.build(listed := np.array(list(keys), np.uint32), 1)
    assert table.slots[slots, 0].tolist() == list(keys) and (table.find(listed) == slots).all()
    assert not table.find(np.array(list({0, 1, 2**31, 2**32 - 1} - keys), np.uint32)).any()


@given(st.lists(st.text("ab \0", max_size=40), max_size=30))
def test_only_equal_texts_have_equal_hashes(rows):
    hashes = hash_cells(Column.of(rows)).tolist()
    assert len(set(hashes)) == len(set(rows))


@given(
    st.sampled_from([2, 3, 11]),
    st.sampled_from(["presence", "count", "log"]),
    st.integers(0, 3),
    st.booleans(),
    st.lists(st.one_of(texts, st.sampled_from(TEXTS)), min_size=1, max_size=5),
)
def test_folded_scores_equal_unfolded_ones_and_the_twin(
    glove, monkeypatch, classes, term_value, ngrams, normalize, rows
):
    training = [(str(number % classes), text) for number, (_, text) in enumerate(ROWS[:44])]
    options = {"ngrams": ngrams, "normalize": normalize, "epochs": 2, "threads": 1}
    options["term_value"] = term_value if ngrams else None
    folded = streamlr.train(training, vectors=glove, **options)
    with monkeypatch.context() as patch:
        patch.setattr(shrinking, "MOST_FOLDED_BYTES", 0)
        unfolded = streamlr.train(training, vectors=glove, **options)
    assert folded.scorer.index() is None and unfolded.scorer.index() is not None
    expected = (
        twins.design_matrix(folded, rows, streamlr.Vectors(glove)) @ twins.all_weights(folded) + folded.scorer.bias
    )
    for model in (folded, unfolded):
        np.testing.assert_allclose(model.scorer.scores(Column.of(rows)), expected, atol=2e-5)


def test_counts_stay_exact_while_the_counter_grows():
    keys = np.random.default_rng(0).integers(1 << 19, size=1 << 20, dtype=np.uint32)
    (counter := KeyCounter(1 << 20)).add(keys)
    found, counts = counter.most_common(1 << 20)
    assert np.array_equal(np.bincount(found, counts), np.bincount(keys))


def test_mean_vectors_of_texts_of_every_length(each_path):
    """Under .ci/fuzz, this finds a loop that passes the end of its scratch space."""
    vectors = index_of("".join(f"w{number} {' '.join([str(number)] * 72)}\n" for number in range(50)))
    for length in range(1, 140):
        numbers = [number % 50 for number in range(length)]
        mean = vectors.mean([" ".join(f"w{number}" for number in numbers)])
        np.testing.assert_allclose(mean, np.full((1, 72), np.mean(numbers)), rtol=1e-6)
