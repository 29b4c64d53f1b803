# The character n-grams of many words at once. A word at a time, most of the time would go to waiting for memory.

from libc.stdint cimport int8_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memmove

from .dictionary cimport FNV_PRIME, FNV_START, LONGEST_NGRAM, Lookup, buckets_to_rows


cdef enum:
    MOST_CHARACTERS = 1024
    EDGE = 0x100  # tells the < and > that fastText puts around a word from those within it
    NO_WORD = 0xFFFF


cdef struct Characters:
    size_t count
    uint32_t[MOST_CHARACTERS + LONGEST_NGRAM + 1] codes  # each one's UTF-8, with the first byte lowest
    uint32_t[MOST_CHARACTERS + LONGEST_NGRAM + 1] words  # the number of the word that it is in
    uint32_t[MOST_CHARACTERS] hashes, buckets  # of the n-gram that starts at each, so far
    # What next_ngrams finds.
    uint32_t[MOST_CHARACTERS] rows, row_words


cdef inline void append_edge(Characters* c, uint8_t sign, uint32_t word) noexcept nogil:
    c.codes[c.count], c.words[c.count] = sign | EDGE, word
    c.count += 1


cdef inline void append_text(Characters* c, const uint8_t* text, size_t size, uint32_t word) noexcept nogil:
    """Whole characters, after an edge or more of the same word. Only valid UTF-8 is cut as fastText cuts it."""
    cdef size_t i, last = c.count - 1
    cdef uint32_t code = 0, shift = 0, continues
    for i in range(size):  # masks in place of branches, which mixed scripts would defeat
        continues = -<uint32_t>(text[i] & 0xC0 == 0x80)
        shift = (shift + 8) & continues & 31
        code = code & continues | <uint32_t>text[i] << shift
        last += 1 + <int8_t>continues
        c.codes[last], c.words[last] = code, word
    c.count = last + 1


cdef inline void keep_last(Characters* c, size_t count) noexcept nogil:
    memmove(c.codes, c.codes + c.count - count, sizeof(uint32_t) * count)
    memmove(c.words, c.words + c.count - count, sizeof(uint32_t) * count)
    c.count = count


cdef inline uint32_t _hash_character(uint32_t state, uint32_t code) noexcept nogil:
    cdef uint32_t _, has_byte
    state = (state ^ <uint32_t><int8_t>code) * FNV_PRIME
    for _ in range(3):
        code >>= 8
        has_byte = -(code >> 7 & 1)
        state = (state ^ (code | 0xFFFFFF00U)) * FNV_PRIME & has_byte | state & ~has_byte
    return state


cdef inline size_t next_ngrams(const Lookup* d, Characters* c, size_t starts, size_t length) noexcept nogil:
    """Find the rows of the n-grams at the first `starts` characters. Call it with the lengths 1, 2, ... in turn."""
    cdef size_t i, found = 0, vectors = (starts + 7) // 8 * 8
    cdef uint32_t rest, buckets = d.buckets, reciprocal = d.reciprocal >> 32
    cdef const uint32_t* last_codes = c.codes + length - 1
    cdef const uint32_t* last_words = c.words + length - 1
    if length == 1:
        for i in range(vectors):
            c.hashes[i] = FNV_START
    c.words[c.count + length - 1] = NO_WORD
    for i in range(vectors):  # the compiler makes vector code of this
        c.hashes[i] = _hash_character(c.hashes[i], last_codes[i])
        rest = c.hashes[i] - <uint32_t>(<uint64_t>c.hashes[i] * reciprocal >> 32) * buckets
        c.buckets[i] = min(rest, rest - buckets)  # as in bucket_of
    if length < d.fewest_characters:
        return 0
    for i in range(starts):
        c.rows[found], c.row_words[found] = c.buckets[i], c.words[i]
        if length == 1:
            found += c.codes[i] >> 8 != EDGE >> 8
        else:
            found += c.words[i] == last_words[i]
    return buckets_to_rows(d, c.rows, c.row_words, found)
