"""The fastText scorer: from texts to the mean of their input rows, and on to scores.

A text is read a window at a time, so the memory does not depend on its length. Each stage is a loop of its own over
the window's words, which lets their reads from memory overlap.
"""

cimport cython
from libc.stdint cimport UINT64_MAX, int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from ..base.buffers cimport Memory, reserve
from ..base.columns cimport Column
from ..base.simd cimport (
    avx2_void, count_bits, load64, lowest_bit, portable_void, prefetch, top_bits, unlikely, use_avx2,
)
from .cache cimport Cache, WordCache, hash_key, likely_word, remember
from .characters cimport Characters
from .dictionary cimport (
    END_OF_LINE, LABEL, LONGEST_NGRAM, UNKNOWN, Dictionary, Lookup, buckets_to_rows, word_ngram_bucket,
)
from .output cimport Layer, OutputLayer, apply_layer, padded, work_bytes
from .words cimport Key, Matrix, Spelling, Word, add_floats, look_up_words, prefetch_floats, word_at, word_bytes

import numpy as np


cdef enum:
    WINDOW = 2048  # bytes
    MOST_WORDS = WINDOW // 2 + 2  # that end in a window, with the end of the line
    KEY_BYTES = 20  # longer words are not cached
    SLACK = 64  # bytes past a text that are loaded and ignored


cdef struct Scratch:
    Cache cache
    float* total
    float* work
    # Of the text so far.
    size_t row_count, words, unknown_words
    size_t earlier_hashes  # of words before the window, which start n-grams that end in it
    bint has_ended
    # Of the window's words.
    uint32_t[2 * MOST_WORDS + 16] edges  # each one's start and end
    Key[MOST_WORDS] keys
    uint32_t[MOST_WORDS] key_hashes
    (Word*)[MOST_WORDS] places
    uint32_t[LONGEST_NGRAM + MOST_WORDS] hashes
    uint32_t[MOST_WORDS] rows
    # Of those that the cache lacks.
    uint32_t[MOST_WORDS] missing
    Spelling[MOST_WORDS] spellings
    Word* new_words
    Characters characters


cdef struct Model:
    Lookup lookup
    Layer layer
    const float* matrix


cdef Key[KEY_BYTES + 2] KEY_MASKS  # by a word's size. The last, for longer words, leaves a key that no word has.
cdef int _size
for _size in range(KEY_BYTES + 1):
    memset(&KEY_MASKS[_size], 0xFF, _size)


cdef inline size_t _find_edges(
    const uint8_t* text, size_t start, size_t size, uint32_t* edges, size_t count, bint avx2
) noexcept nogil:
    """Add where words start and end in the window at `start`. An odd count means that a word is open."""
    cdef size_t i, j, found, stop = min(start + WINDOW, size + 1)
    cdef uint8_t[64] is_letter
    cdef uint8_t byte
    cdef uint64_t letters, changes
    while start < stop:
        for i in range(64):
            byte = text[start + i]
            is_letter[i] = 0 if (byte == 32) | (byte == 0) | (<uint8_t>(byte - 9) < 5) else 0xFF
        letters = top_bits(is_letter, avx2)
        if size - start < 64:
            letters &= ~(UINT64_MAX << (size - start))
        changes = letters ^ (letters << 1 | count & 1)
        found, i = count_bits(changes), 0
        while i < found:  # sixteen at a time, so that the number of turns is easy to predict
            for j in range(16):
                edges[count + i + j] = start + lowest_bit(changes | 1ULL << 63)
                changes &= changes - 1
            i += 16
        count += found
        start += 64
    return count


cdef inline void _place_words(
    const Model* m, Scratch* s, const uint8_t* text, size_t count, size_t width
) noexcept nogil:
    """Point s.places at each word, in the cache or else in s.new_words."""
    cdef size_t i, j, missing = 0
    cdef const uint8_t* start
    cdef const Key* mask
    cdef Cache cache = s.cache
    cdef Key key
    cdef Word* word
    for i in range(count):
        start = text + s.edges[2 * i]
        mask = &KEY_MASKS[min(s.edges[2 * i + 1] - s.edges[2 * i], <uint32_t>KEY_BYTES + 1)]
        key = Key(load64(start) & mask.low, load64(start + 8) & mask.high, load64(start + 16) & mask.tail)
        s.keys[i], s.key_hashes[i] = key, hash_key(key)
        prefetch(cache.slots + (s.key_hashes[i] & cache.slot_mask))
    for i in range(count):
        s.places[i] = likely_word(&cache, s.key_hashes[i], width)
        prefetch_floats(<const float*>s.places[i], word_bytes(width) // sizeof(float))
    for i in range(count):
        word, key = s.places[i], s.keys[i]
        s.missing[missing] = i
        missing += ((word.low ^ key.low) | (word.high ^ key.high) | (word.tail ^ key.tail) | (key.low == 0)) != 0
    for j in range(missing):
        i = s.missing[j]
        s.spellings[j] = Spelling(text + s.edges[2 * i], s.edges[2 * i + 1] - s.edges[2 * i])
        s.places[i] = word = word_at(s.new_words, j, width)
        word.low, word.high, word.tail = s.keys[i].low, s.keys[i].high, s.keys[i].tail
    look_up_words(&m.lookup, Matrix(m.matrix, width), &s.characters, s.spellings, missing, s.new_words)
    remember(&cache, s.new_words, missing, width)


cdef inline void _add_words(
    const Model* m, Scratch* s, const uint8_t* text, size_t count, size_t width
) noexcept nogil:
    """Add the rows of the words that s.edges marks, and of the word n-grams that end in them."""
    cdef size_t i, rows = 0, unknown = 0, hashes = s.earlier_hashes
    cdef uint32_t token
    cdef const Word* word
    cdef float single = 0  # in a register, where a row is one number
    _place_words(m, s, text, count, width)
    for i in range(count):
        word = s.places[i]
        token = word.rows_and_token & 3
        if unlikely(token == LABEL):
            continue
        if width == 1:
            single += word.sum[0]
        else:
            add_floats(s.total, word.sum, width)
        rows += word.rows_and_token >> 2
        unknown += token == UNKNOWN
        s.hashes[hashes] = word.hash
        hashes += 1
        if unlikely(token == END_OF_LINE):
            s.has_ended = True
            break
    s.total[0] += single
    s.row_count += rows
    s.words += hashes - s.earlier_hashes - s.has_ended
    s.unknown_words += unknown
    _add_word_ngrams(m, s, hashes, width)


cdef inline void _add_runs(
    const Model* m, Scratch* s, const uint32_t* hashes, size_t count, size_t length, size_t width
) noexcept nogil:
    """Add the rows of `count` runs of `length` words."""
    cdef size_t i
    cdef float single = 0
    if width == 1 and m.lookup.kept == NULL:  # in one loop, the hashing fills the wait for each number
        for i in range(count):
            single += m.matrix[m.lookup.words + word_ngram_bucket(&m.lookup, hashes + i, length)]
        s.total[0] += single
    else:
        for i in range(count):
            s.rows[i] = word_ngram_bucket(&m.lookup, hashes + i, length)
        count = buckets_to_rows(&m.lookup, s.rows, NULL, count)
        for i in range(count):
            prefetch_floats(m.matrix + s.rows[i] * width, width)
        for i in range(count):
            add_floats(s.total, m.matrix + s.rows[i] * width, width)
    s.row_count += count


cdef inline void _add_word_ngrams(const Model* m, Scratch* s, size_t hashes, size_t width) noexcept nogil:
    cdef size_t length, first
    for length in range(2, min(hashes, <size_t>m.lookup.word_ngrams) + 1):
        first = s.earlier_hashes - min(s.earlier_hashes, length - 1)
        if length == 2:  # a constant lets the compiler drop the inner loop
            _add_runs(m, s, s.hashes + first, hashes - first - 1, 2, width)
        else:
            _add_runs(m, s, s.hashes + first, hashes - first - (length - 1), length, width)
    s.earlier_hashes = min(hashes, <size_t>m.lookup.word_ngrams - 1)
    memmove(s.hashes, s.hashes + hashes - s.earlier_hashes, sizeof(uint32_t) * s.earlier_hashes)


cdef uint8_t[4 + SLACK] LAST_WORD  # which fastText adds to every text
memcpy(LAST_WORD, b"</s>", 4)


cdef inline void _add_text(
    const Model* m, Scratch* s, const uint8_t* text, size_t size, size_t width, bint avx2
) noexcept nogil:
    cdef size_t edges = 0, start = 0
    while not s.has_ended:
        if start <= size:
            edges = _find_edges(text, start, size, s.edges, edges, avx2)
        else:
            text, s.edges[0], s.edges[1], edges = LAST_WORD, 0, 4, 2
        _add_words(m, s, text, edges // 2, width)
        if edges % 2:
            s.edges[0] = s.edges[edges - 1]
        edges %= 2
        start += WINDOW


cdef inline void _score(
    const Model* m, Scratch* s, const uint8_t* text, size_t size, float* scores, bint avx2
) noexcept nogil:
    cdef size_t i, width = m.layer.width
    s.row_count = s.words = s.unknown_words = s.earlier_hashes = s.has_ended = 0
    memset(s.total, 0, sizeof(float) * padded(width))
    if width == 1:  # as a constant, the width of two labels makes far better loops
        _add_text(m, s, text, size, 1, avx2)
    else:
        _add_text(m, s, text, size, width, avx2)
    cdef float factor = 1.0 / max(s.row_count, <size_t>1)
    for i in range(width):
        s.total[i] *= factor
    apply_layer(&m.layer, s.total, s.work, scores)


cdef avx2_void _score_avx2(const Model* m, Scratch* s, const uint8_t* text, size_t size, float* scores) noexcept nogil:
    _score(m, s, text, size, scores, True)


cdef portable_void _score_portable(
    const Model* m, Scratch* s, const uint8_t* text, size_t size, float* scores
) noexcept nogil:
    _score(m, s, text, size, scores, False)


cdef inline void _score_text(const Model* m, Scratch* s, const uint8_t* text, size_t size, float* out) noexcept nogil:
    if use_avx2:
        _score_avx2(m, s, text, size, out)
    else:
        _score_portable(m, s, text, size, out)


@cython.final
cdef class _Worker:
    """What one thread needs."""

    cdef Scratch scratch
    cdef object _arrays
    cdef Memory _text, scores

    def __init__(self, size_t width, size_t work):
        cdef float[::1] new_words = np.zeros(MOST_WORDS * word_bytes(width) // sizeof(float), np.float32)
        cdef float[::1] floats = np.zeros(padded(width) + work // sizeof(float), np.float32)
        self._arrays, self._text, self.scores = (new_words, floats), Memory(), Memory()
        self.scratch.new_words = <Word*>&new_words[0]
        self.scratch.total, self.scratch.work = &floats[0], &floats[padded(width)]

    cdef const uint8_t* with_slack(self, const uint8_t* text, size_t size) except NULL nogil:
        return <const uint8_t*>memcpy(reserve(&self._text.buffer, size + SLACK), text, size)


@cython.final
cdef class FastTextKernel:
    """Any number of threads may share one. The 32 bytes after `matrix` must be readable.

    A word's sum is the same whether it is cached or not, so the scores are too.
    """

    cdef Model model
    cdef object _parts
    cdef list _idle_workers
    cdef WordCache _cache
    cdef size_t _cache_bytes

    def __init__(self, Dictionary dictionary, const float[:, ::1] matrix, OutputLayer layer, size_t cache_bytes):
        if matrix.shape[0] != dictionary.rows or <size_t>matrix.shape[1] != layer.layer.width or not dictionary.rows:
            raise ValueError("its input rows do not fit its dictionary")
        self._parts, self._idle_workers, self._cache_bytes = (dictionary, matrix, layer), [], cache_bytes
        self.model.lookup, self.model.layer, self.model.matrix = dictionary.lookup, layer.layer, &matrix[0, 0]

    cdef _Worker _take_worker(self):
        try:
            return self._idle_workers.pop()
        except IndexError:
            return _Worker(self.model.layer.width, work_bytes(&self.model.layer))

    cdef WordCache _cache_with_room(self):
        if self._cache is None or self._cache.is_full():  # a new one follows a change of language
            self._cache = WordCache(self.model.layer.width, self._cache_bytes)
        return self._cache

    def score_texts(self, Column texts, int32_t[:, ::1] word_counts=None):
        """word_counts[row] gets the row's words, and how many of them the dictionary lacks."""
        cdef _Worker worker = self._take_worker()
        cdef Scratch* s = &worker.scratch
        cdef WordCache cache = self._cache_with_room()  # kept alive while this call uses it
        s.cache = cache.cache
        cdef const uint8_t* text
        cdef const uint8_t* end = texts.base + texts._data.shape[0]
        cdef Py_ssize_t i
        cdef size_t size
        cdef bint counting = word_counts is not None
        scores = np.empty((texts.count, self.model.layer.scores), np.float32)
        cdef float[:, ::1] out = scores
        with nogil:
            for i in range(texts.count):
                text, size = texts.cell(i), texts.size(i)
                if size >> 31:
                    with gil:
                        raise ValueError("a text has 2 GiB or more")
                if <size_t>(end - text) < size + SLACK:
                    text = worker.with_slack(text, size)
                _score_text(&self.model, s, text, size, &out[i, 0])
                if counting:
                    word_counts[i, 0], word_counts[i, 1] = s.words, s.unknown_words
        self._idle_workers.append(worker)
        return scores

    def score_one(self, bytes text):
        """The bytes of one short text's scores; None unless all are finite."""
        cdef _Worker worker = self._take_worker()
        cdef WordCache cache = self._cache_with_room()
        cdef size_t k, count = self.model.layer.scores
        cdef float* scores = <float*>reserve(&worker.scores.buffer, 4 * count)
        cdef bint is_finite = True
        worker.scratch.cache = cache.cache
        _score_text(&self.model, &worker.scratch, worker.with_slack(text, len(text)), len(text), scores)
        for k in range(count):
            is_finite &= scores[k] - scores[k] == 0
        found = (<const char*>scores)[:4 * count] if is_finite else None
        self._idle_workers.append(worker)
        return found

    def word_sum(self, bytes word):
        """The sum of a word's rows, and their number. None for a label."""
        cdef _Worker worker = self._take_worker()
        cdef Word* found = worker.scratch.new_words
        cdef Matrix matrix = Matrix(self.model.matrix, self.model.layer.width)
        cdef Spelling spelling = Spelling(word, len(word))
        look_up_words(&self.model.lookup, matrix, &worker.scratch.characters, &spelling, 1, found)
        result = np.array(<float[:matrix.width]>found.sum, float), found.rows_and_token >> 2
        is_label = found.rows_and_token & 3 == LABEL
        self._idle_workers.append(worker)
        return None if is_label else result
