"""The kinds of feature, for arrays of keys."""


def are_words(keys):
    return keys & (word_ngram_bit() | word_bit()) == word_bit()


def are_word_ngrams(keys):
    return keys >= word_ngram_bit()


def are_character_ngrams(keys):
    return keys < word_bit()
