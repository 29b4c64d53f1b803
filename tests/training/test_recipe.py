"""What the rows and --memory decide."""

import pytest

import streamlr
from streamlr.training import recipe
from tests.support import (
    accuracy,
    topic_rows,
)


def test_repeated_rows_do_not_hide_how_many_words_are_rare(monkeypatch):
    monkeypatch.setattr(recipe, "_SMALL_TEXT_BYTES", 0)
    for vocabulary, expected in ((100, "0"), (100_000, "3-5")):
        model = streamlr.train(topic_rows(300, vocabulary=vocabulary) * 8, calibrate=False, epochs=1)
        assert model.describe()["options"]["char_ngrams"] == expected


def test_memory_bounds_the_weights():
    model = streamlr.train(topic_rows(4000, 100), memory="2M", char_ngrams=0, epochs=4)
    assert 400 * len(model.scorer.store) < 1 << 20 and accuracy(model, topic_rows(500, 100, seed=1)) > 0.8


def test_longer_steps_stand_in_for_epochs_unless_a_rate_is_given():
    rows = topic_rows(3000, 20, words=40)
    quick, given = (streamlr.train(rows, char_ngrams=0, learning_rate=rate).data.training for rate in (None, 1.4))
    assert (len(quick.history), len(given.history)) == (8, 30)
    assert quick.learning_rate > 2 * given.learning_rate
    assert quick.accuracy == pytest.approx(given.accuracy, abs=0.01)
