"""The tokenizer and its hash, against their twins."""

import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamlr._kernels.base.columns import Column
from streamlr._kernels.base.simd import choose_path
from streamlr._kernels.text.normalize import NEWEST_TABLE, token_table
from streamlr._kernels.text.tokens import Tokenizer, hash_words
from streamlr._kernels.training.copies import BUCKET_BITS, Shingler
from streamlr.model.features import TextFeatures
from streamlr.options import FeatureOptions
from tests import twins

TABLE = token_table(NEWEST_TABLE)
texts = st.text("abcXYZ019_ \t\n.,!'-\u2019\u00a0éÜßΣσЖж中文😀\x00", max_size=300)


def split(text):
    return [token.decode() for token in Tokenizer(TABLE).split(text.encode())]


def sparse_row(text, options):
    _, keys, values = TextFeatures(options, TABLE).featurizer().sparse(Column.of([text]))
    assert len(set(keys.tolist())) == len(keys)
    return dict(zip(keys.tolist(), [1] * len(keys) if values is None else values.tolist(), strict=True))


@given(texts)
def test_tokens_equal_the_twin(each_path, text):
    assert split(text) == twins.tokens(text)


COMMON_BUCKETS = (np.random.default_rng(0).random(1 << BUCKET_BITS) < 0.3).view(np.uint8)


@given(st.lists(texts, min_size=1, max_size=3), st.sampled_from([1, 300]))
def test_both_paths_give_the_same_signatures(some, times):
    """Some of the texts are longer than a window."""
    column = Column.of([text * times for text in some])
    assert choose_path(True) == "portable"
    portable = Shingler(TABLE, COMMON_BUCKETS).signatures(column)
    choose_path(False)
    np.testing.assert_array_equal(Shingler(TABLE, COMMON_BUCKETS).signatures(column), portable)


@given(st.one_of(st.binary(max_size=400), st.text(max_size=200).map(str.encode)), st.integers(1, NEWEST_TABLE))
def test_both_paths_give_the_same_tokens(data, number):
    assert choose_path(True) == "portable"
    portable = Tokenizer(token_table(number)).split(data)
    choose_path(False)
    assert Tokenizer(token_table(number)).split(data) == portable


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("aZ.é \t\x1c\x85\u00a0\u2003"), max_size=200))
def test_verbatim_tokens_are_those_of_str_split(each_path, text):
    words = [word.rstrip("\0") for word in text.split()]  # the hash cannot see zeros at the end
    assert [token.decode() for token in Tokenizer(TABLE, True).split(text.encode())] == words


def test_the_first_token_table_stays_as_it_was():
    tokens = Tokenizer(token_table(1)).split("İyi \u06a9\u0640\u06cc 🇹🇷".encode())
    assert [token.decode() for token in tokens] == ["i\u0307yi", "\u06a9\u0640\u06cc", "🇹", "🇷"]


@given(st.text("aeoưêếệẹñÅåḉṩ한글がパ\u0301\u0323\u0308\u0328 йё", max_size=20))
def test_composed_and_decomposed_text_give_the_same_tokens(text):
    assert split(unicodedata.normalize("NFC", text)) == split(unicodedata.normalize("NFD", text)) == split(text)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don\u2019t\u00a0STOP\u2026", "don ' t stop . . ."),
        ("a I x", "a i x"),
        ("Straße ＡＢＣ ﬁn", "strasse abc fin"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("很好吃ok", "很 好 吃 ok"),
        ("ดีมาก", "ดี ม า ก"),
        ("good👍❤️!", "good 👍 ❤ !"),
        ("İyi iyi", "iyi iyi"),
        ("\u062c\u0645\u0640\u0640\u064a\u0644", "\u062c\u0645\u064a\u0644"),  # tatweel
        ("\u06a9\u06cc \u0643\u064a", "\u0643\u064a \u0643\u064a"),  # Persian and Arabic kaf and yeh
        ("🇹🇷🇩🇪ok", "🇹🇷 🇩🇪 ok"),
        ("a👨\u200d👩\u200d👧👍", "a 👨\u200d👩\u200d👧 👍"),
        ("co\u00adop zero\u200bwidth", "coop zero width"),
    ],
)
def test_known_tokens(text, tokens):
    assert split(text) == tokens.split()


@given(
    st.lists(st.tuples(st.text("ab1ж", min_size=1, max_size=40), st.sampled_from([" ", ",", " " * 17])), max_size=30)
)
def test_tokens_and_gaps_of_any_length_hash_as_the_twin(each_path, words):
    text = "".join(word + gap for word, gap in words)
    assert sparse_row(text, FeatureOptions(2, "0")) == twins.features(text)


@given(st.binary(max_size=70))
def test_the_hash_equals_the_twin(word):
    assert hash_words(Column.of([word]), TABLE)[0][0] == twins.token_hash(word) + len(word) - len(word.rstrip(b"\0"))
