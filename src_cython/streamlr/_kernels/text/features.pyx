"""From one text to its features: hashed word and character n-grams, and the mean word vector."""

cimport cython
from libc.math cimport log
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from ..base.buffers cimport Memory, reserve
from ..base.columns cimport Column
from .fields cimport FieldCoder, Fields, text_start
from .keys cimport character_bit, followed_by, word_bit, word_ngram_bit
from .normalize cimport TokenTable
from .repeats cimport remove_repeats
from .bloom cimport drop_absent
from ..base.simd cimport avx2_void, high_halves, lanes8, load_lanes, portable_void, store_lanes, use_avx2
from .tokens cimport Tokenizer, Tokens, hash_bytes, token_size
from ..base.utf8 cimport is_continuation
from .words cimport WordVectors

import numpy as np

ctypedef fused real:
    float
    double

cdef enum:
    SHORTEST_SPELLED_WORD = 2  # characters
    TEXT_START = 1  # stand where a word's key would
    TEXT_END = 2
    LONGEST_SPELLED_WORD = 64  # bytes; character n-grams of a longer one are noise
    LISTED_COUNTS = 64

cdef float[LISTED_COUNTS] LOG_COUNTS = [1 + log(max(count, 1)) for count in range(LISTED_COUNTS)]


cdef inline float _log_count(float count) noexcept nogil:
    return LOG_COUNTS[<int>count] if count < LISTED_COUNTS else 1 + log(count)


cdef struct Grams:
    const uint64_t* hashes
    uint32_t* words  # starts with the keys of the last `history` words before these tokens
    Py_ssize_t tokens, history
    int longest
    BloomFilter bloom
    uint32_t* out  # is moved past what is written


cdef inline void _write_word_grams(Grams* grams, bint avx2) noexcept nogil:
    """All arrays need 8 of slack."""
    cdef Py_ssize_t block, first, count = grams.tokens, history = grams.history
    cdef const uint64_t* hashes = grams.hashes
    cdef uint32_t* words = grams.words
    cdef uint32_t* out = grams.out
    cdef const uint32_t* left
    cdef const uint32_t* right
    cdef lanes8 keys
    cdef int order, step
    for block in range((count + 7) // 8):
        keys = high_halves(hashes + 8 * block) >> 2 | word_bit()
        store_lanes(out + 8 * block, keys)
        store_lanes(words + history + 8 * block, keys)
    out += count
    for order in range(2, grams.longest + 1):
        first = max(0, history - order + 1)
        count = max(0, history + grams.tokens - order + 1 - first)
        left = words + first
        for step in range(1, order):
            right = words + first + step
            for block in range((count + 7) // 8):
                keys = load_lanes(right + 8 * block)
                keys = load_lanes(left + 8 * block) * 0x9E3779B1U + (keys << 13 | keys >> 19) | word_ngram_bit()
                store_lanes(out + 8 * block, keys)
            left = out
        out += drop_absent(grams.bloom, out, count, avx2)
    grams.out = out


cdef avx2_void _word_grams_avx2(Grams* grams) noexcept nogil:
    _write_word_grams(grams, True)


cdef portable_void _word_grams_portable(Grams* grams) noexcept nogil:
    _write_word_grams(grams, False)


@cython.final
cdef class Featurizer:
    """One worker's scratch space for turning texts into features. Not for sharing between threads."""

    def __init__(
        self, TokenTable table, int ngrams=0, int shortest_chars=0, int longest_chars=0, TermValue term_value=PRESENCE,
        WordVectors words=None, bint verbatim=False, bint text_edges=False, FieldCoder coder=None,
    ):
        self.ngrams, self.shortest_chars, self.longest_chars = ngrams, shortest_chars, longest_chars
        self.term_value, self.words, self.text_edges = term_value, words, text_edges
        self.dimension = 0 if words is None else words.dimension
        self.tokenizer = Tokenizer.__new__(Tokenizer, table, verbatim)
        self.row.mean = <double*>reserve(&self._mean, 8 * self.dimension)
        self.coder = coder
        if coder is not None:
            self.field_dimension, self._character_bit = coder.dimension, character_bit()
            self.row.fields.keys = <uint32_t*>reserve(&self._field_keys, 4 * (coder.most_keys + 8))
            reserve(&self._field_vector, 4 * coder.dimension)

    def __dealloc__(self):
        free(self._keys.data)
        free(self._counts.data)
        free(self._word_keys.data)
        free(self._scratch.data)
        free(self._rows.data)
        free(self._mean.data)
        free(self._field_keys.data)
        free(self._field_vector.data)

    cdef int _add_word_grams(self) except -1 nogil:
        cdef Tokens* tokens = &self.tokenizer.tokens
        cdef Py_ssize_t total = self._history + tokens.count
        cdef uint32_t* words = <uint32_t*>reserve(&self._word_keys, 4 * (total + 8))
        self.row.keys = <uint32_t*>reserve(&self._keys, 4 * (self.row.count + self.ngrams * tokens.count + 8))
        cdef Grams grams = Grams(
            tokens.hashes, words, tokens.count, self._history, self.ngrams, self.bloom, self.row.keys + self.row.count
        )
        if use_avx2:
            _word_grams_avx2(&grams)
        else:
            _word_grams_portable(&grams)
        self.row.count = grams.out - self.row.keys
        self._history = min(total, self.ngrams - 1)
        memmove(words, words + total - self._history, 4 * self._history)
        return 0

    cdef void _note_edges(self) noexcept nogil:
        """Call it for each window, before its tokens are counted."""
        cdef Tokens* tokens = &self.tokenizer.tokens
        cdef Py_ssize_t i
        for i in range(min(tokens.count, 2 - self.row.tokens)):
            self._opening[self.row.tokens + i] = tokens.hashes[i] >> 34 | word_bit()
        for i in range(max(0, tokens.count - 2), tokens.count):
            self._closing[1] = self._closing[0]
            self._closing[0] = tokens.hashes[i] >> 34 | word_bit()

    cdef int _add_edges(self) except -1 nogil:
        """The first and the last word, and the first and the last two, as n-grams with the text's edge."""
        cdef uint32_t start = TEXT_START, end = TEXT_END
        cdef Py_ssize_t i
        self.row.keys = <uint32_t*>reserve(&self._keys, 4 * (self.row.count + 4))
        for i in range(min(self.row.tokens, 2)):
            start, end = followed_by(start, self._opening[i]), followed_by(end, self._closing[i])
            self.row.keys[self.row.count], self.row.keys[self.row.count + 1] = start, end
            self.row.count += 2
        return 0

    cdef int _add_char_grams(self) except -1 nogil:
        """The n-grams of each word of two or more characters, with its start and end as characters too."""
        cdef Tokens* tokens = &self.tokenizer.tokens
        cdef uint8_t[LONGEST_SPELLED_WORD + 32] word
        cdef uint8_t[LONGEST_SPELLED_WORD + 4] edges
        cdef Py_ssize_t token, i, size, chars, n, count = self.row.count
        cdef uint32_t* keys = self.row.keys
        memset(word, 0, sizeof(word))
        for token in range(tokens.count):
            size, chars = token_size(tokens, token), 0
            if size > LONGEST_SPELLED_WORD:
                continue
            memcpy(&word[1], tokens.text + tokens.starts[token], size)
            word[0] = word[size + 1] = c" "
            for i in range(size + 2):
                edges[chars] = i
                chars += not is_continuation(word[i])
            edges[chars] = size + 2
            if chars < SHORTEST_SPELLED_WORD + 2:
                continue
            keys = <uint32_t*>reserve(&self._keys, 4 * (count + chars * self.longest_chars))
            for n in range(self.shortest_chars, self.longest_chars + 1):
                for i in range(chars - n + 1):
                    keys[count] = hash_bytes(&word[edges[i]], edges[i + n] - edges[i]) >> 34 | self._character_bit
                    count += 1
        self.row.keys, self.row.count = keys, count
        return 0

    cdef int _merge_repeats(self, Py_ssize_t counted) except -1 nogil:
        """Leave each key once. The first `counted` keys have their counts already."""
        cdef Py_ssize_t i
        if self.term_value != PRESENCE:
            self.row.values = <float*>reserve(&self._counts, 4 * (self.row.count + 8))
            for i in range(counted, self.row.count):
                self.row.values[i] = 1
        self.row.keys = <uint32_t*>reserve(&self._keys, 4 * (self.row.count + 8))
        self.row.count = remove_repeats(self.row.keys, self.row.values, self.row.count, &self._scratch)
        return 0

    cdef int read(self, const uint8_t* text, Py_ssize_t size) except -1 nogil:
        """Fill self.row. Memory follows the distinct features of a long text, not its length."""
        cdef Row* row = &self.row
        cdef Tokens* tokens = &self.tokenizer.tokens
        cdef Py_ssize_t i, window, merged = 0
        cdef bint is_worth_merging
        row.count = row.tokens = row.known_tokens = self._history = 0
        memset(row.mean, 0, 8 * self.dimension)
        if self.coder is not None:
            window = text_start(text, size)
            self.coder.code(text, window, self.tokenizer, <float*>self._field_vector.data, &row.fields)
            text, size = text + window, size - window
        while size:
            window = self.tokenizer.window(text, size)
            self.tokenizer.read(text, window)
            text, size = text + window, size - window
            if self.text_edges:
                self._note_edges()
            row.tokens += tokens.count
            if self.dimension:
                row.known_tokens += self.words.add_vectors(
                    tokens.hashes, tokens.count, row.mean, &self._rows, &self._scratch
                )
            if self.ngrams:
                self._add_word_grams()
            if self.longest_chars:
                self._add_char_grams()
            if self.text_edges and size == 0:
                self._add_edges()
            is_worth_merging = row.count > merged + merged // 2
            if is_worth_merging or (size == 0 and row.count > merged):
                self._merge_repeats(merged)
                merged = row.count
        cdef double share = 1.0 / max(1, row.known_tokens)
        for i in range(self.dimension):
            row.mean[i] *= share
        if self.term_value == LOG_COUNT:
            for i in range(row.count):
                row.values[i] = _log_count(row.values[i])
        return 0

    cdef int adopt(self, const uint32_t* keys, Py_ssize_t count, const float* field_vector) except -1 nogil:
        """Fill self.row with features that come from no cell."""
        cdef Row* row = &self.row
        cdef Py_ssize_t i
        row.keys, row.count = <uint32_t*>reserve(&self._keys, 4 * count), 0
        row.fields = Fields(<uint32_t*>reserve(&self._field_keys, 4 * (count + 8)), 0, field_vector, True)
        for i in range(count):
            if keys[i] < self._character_bit:
                row.fields.keys[row.fields.count] = keys[i]
                row.fields.count += 1
            else:
                row.keys[row.count] = keys[i]
                row.count += 1
        return self._merge_repeats(0)

    cdef int _join_fields(self) except -1 nogil:
        """Put the keys of the other columns after those of the text."""
        cdef Row* row = &self.row
        cdef Py_ssize_t i, count = row.count + row.fields.count
        row.keys = <uint32_t*>reserve(&self._keys, 4 * count)
        memcpy(row.keys + row.count, row.fields.keys, 4 * row.fields.count)
        if self.term_value != PRESENCE:
            row.values = <float*>reserve(&self._counts, 4 * count)
            for i in range(row.count, count):
                row.values[i] = 1
        row.count = count
        return 0

    def field_vectors(self, Column texts):
        """The vector columns of each cell, centred and scaled."""
        vectors = np.empty((texts.count, self.field_dimension), np.float32)
        cdef float[:, ::1] out = vectors
        cdef Py_ssize_t row
        if not self.field_dimension:
            return vectors
        for row in range(texts.count):
            self.read(texts.cell(row), texts.size(row))
            memcpy(&out[row, 0], self.row.fields.vector, 4 * self.field_dimension)
        return vectors

    def means(self, Column texts, real[:, ::1] out):
        """Write the mean vector of each text."""
        cdef Py_ssize_t row, i
        with nogil:
            for row in range(texts.count):
                self.read(texts.cell(row), texts.size(row))
                for i in range(self.dimension):
                    out[row, i] = <real>self.row.mean[i]

    def sparse(self, Column texts):
        """The texts' features as compressed sparse rows: offsets, keys, and values (None for presence)."""
        cdef Memory keys = Memory(), values = Memory()
        cdef Py_ssize_t row, size = 0, added
        offsets = np.zeros(texts.count + 1, np.int64)
        cdef int64_t[::1] offset = offsets
        with nogil:
            for row in range(texts.count):
                self.read(texts.cell(row), texts.size(row))
                self._join_fields()
                added = 4 * self.row.count
                if added:
                    memcpy(<char*>reserve(&keys.buffer, size + added) + size, self.row.keys, added)
                if added and self.term_value != PRESENCE:
                    memcpy(<char*>reserve(&values.buffer, size + added) + size, self.row.values, added)
                size += added
                offset[row + 1] = size // 4
        counts = None if self.term_value == PRESENCE else values.array(size // 4, np.float32)
        return offsets, keys.array(size // 4, np.uint32), counts

    def trace(self, bytes text):
        """For a text without its fields, every occurrence of an n-gram: its key, and its span.

        That is (first token, tokens, first character, characters).
        For a word n-gram the last two are 0 and 0, or at the text's start -1 and 0, or at its end 1 and 0.
        Characters are counted in the token with a space at each end.
        """
        cdef Tokens* tokens = &self.tokenizer.tokens
        cdef Py_ssize_t n, i, done = 0
        self.tokenizer.read(text, len(text))
        self.row.count = self.row.tokens = self._history = 0
        if self.ngrams:
            self._add_word_grams()
        if self.text_edges:
            self._note_edges()
            self.row.tokens = tokens.count
            self._add_edges()
        if self.longest_chars:
            self._add_char_grams()
        keys, spans = np.empty(self.row.count, np.uint32), np.zeros((self.row.count, 4), np.int64)
        cdef uint32_t[::1] key = keys
        cdef int64_t[:, ::1] span = spans
        for i in range(self.row.count):
            key[i] = self.row.keys[i]
        for n in range(1, self.ngrams + 1):
            for i in range(tokens.count - n + 1):
                span[done, 0], span[done, 1], done = i, n, done + 1
        if self.text_edges:
            for n in range(1, min(tokens.count, 2) + 1):
                spans[done:done + 2, :3] = (0, n, -1), (tokens.count - n, n, 1)
                done += 2
        if not self.longest_chars:
            return keys, spans
        for token in range(tokens.count):
            word = (tokens.text + tokens.starts[token])[:token_size(tokens, token)]
            chars = len(word.decode()) + 2
            if chars >= SHORTEST_SPELLED_WORD + 2 and len(word) <= LONGEST_SPELLED_WORD:
                for n in range(self.shortest_chars, self.longest_chars + 1):
                    for i in range(chars - n + 1):
                        span[done, 0], span[done, 1], span[done, 2], span[done, 3] = token, 1, i, n
                        done += 1
        return keys, spans
