"""What each feature is worth."""

import math

import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.feature_extraction.text import CountVectorizer

import streamlr
from streamlr.training import problem
from streamlr.training.finishing import held_out
from streamlr.training.packing import scales
from tests import twins
from tests.support import (
    accuracy,
    topic_rows,
)

TOPICS, NEW_TOPICS = topic_rows(1500), topic_rows(1000, seed=1)


@pytest.mark.parametrize("is_large", [False, True])
def test_two_classes_drop_weak_ngrams_but_no_word(monkeypatch, is_large):
    if is_large:  # so that they are found in a sample
        monkeypatch.setattr(problem, "_LARGEST_PILOT", math.inf)
        monkeypatch.setattr(held_out, "_MANY_ROWS", 0)
        monkeypatch.setattr(held_out, "_MANY_TEXTS", 0)
    monkeypatch.setattr(scales, "_STRONG_GRAMS", 100)
    rows, test = (topic_rows(3000, 2, seed, signal=0.15) for seed in (0, 1))
    full, lean = (streamlr.train(rows, char_ngrams=0, max_features=limit) for limit in (10**6, None))
    dropped = np.setdiff1d(*(twins.ngram_weights(model)[0] for model in (full, lean)))
    assert len(dropped) > len(full.scorer.store) / 4 and (dropped >> 31).all()
    assert accuracy(lean, test) > accuracy(full, test) - 0.01


def test_plain_tf_idf_and_the_minimum_frequency():
    options = {"ngrams": 1, "term_value": "count", "idf": "plain", "supervised_weight": False, "min_df": 5}
    keys, found, _ = twins.ngram_weights(streamlr.train(TOPICS, **options))
    counter = CountVectorizer(min_df=5, binary=True)
    frequency = counter.fit_transform(text for _, text in TOPICS).sum(axis=0).A1
    expected = {twins.ngram_key([word]): np.log(len(TOPICS) / frequency[i]) for word, i in counter.vocabulary_.items()}
    assert dict(zip(keys.tolist(), found.tolist(), strict=True)) == pytest.approx(expected)


def test_many_classes_drop_the_ngrams_of_one_text_but_no_word():
    rows = topic_rows(4000, vocabulary=4000)
    full, lean, repeated = (
        twins.ngram_weights(streamlr.train(some, char_ngrams=0, exact_weights=True, max_features=limit))[0]
        for some, limit in ((rows, 10**6), (rows, None), (rows * 3, None))
    )
    dropped = np.setdiff1d(full, lean)
    assert len(dropped) > len(full) / 2
    assert (dropped >> 31).all()
    assert set(repeated.tolist()) == set(lean.tolist())


def test_the_supervised_weight_is_a_root_of_the_divergence():
    counts = np.random.default_rng(0).poisson(0.7, (50, 5)).astype(np.uint32)
    classes, sizes = np.array([0, 2, 3, 4]), np.array([1.0, 2, 3, 4])
    shares = counts[:, classes] / (2 * sizes / 10) + 1.5
    expected = np.maximum(entropy(shares, np.ones(4), axis=1), 1e-8) ** 0.5
    np.testing.assert_allclose(scales.supervised_weights(counts, 2, classes, sizes), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "rows",
    [topic_rows(4000, vocabulary=10**6), [*topic_rows(4000, 2), ("slip", "w1")]],
    ids=["words that do not recur", "two classes and a slip"],
)
def test_the_ngrams_of_one_text_stay_where_they_help(rows):
    usual, full = (streamlr.train(rows, exact_weights=True, max_features=limit) for limit in (None, 10**6))
    assert len(usual.scorer.store) == len(full.scorer.store)


def test_one_huge_weight_leaves_the_scales_finite():
    rows = [(*row, 1 if number else 1e12) for number, row in enumerate(TOPICS)]
    assert accuracy(streamlr.train(rows, weight_column="weight"), NEW_TOPICS) > 0.6
