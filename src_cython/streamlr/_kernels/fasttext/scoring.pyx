"""The fastText scorer: from texts to the mean of their input rows, and on to scores.

A text is read a window at a time, so the memory does not depend on its length. Each stage is a loop of its own over
the window's words, which lets their reads from memory overlap.
"""

cimport cython
from libc.stdint cimport UINT64_MAX, int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from ..base.buffers cimport Buffer, Memory, reserve
from ..base.columns cimport Column
from ..base.simd cimport (
    avx2_void, count_bits, float8, fold_multiply, load8, load64, lowest_bit, portable_void, prefetch, splat8, store8,
    top_bits, unlikely, use_avx2,
)
from .dictionary cimport (
    KNOWN, LABEL, LONGEST_NGRAM, UNKNOWN, Dictionary, Lookup, character_ngram_rows, find_word, hash_word,
    is_end_of_line, word_ngram_rows,
)
from .output cimport Layer, OutputLayer, apply_layer, padded, work_bytes

import numpy as np

from streamlr._kernels.base.buffers import lookup_memory


cdef enum:
    WINDOW = 2048  # bytes
    MOST_WORDS = WINDOW // 2 + 2  # that end in a window, with the end of the line
    MOST_ROWS = 2048  # that are summed at once
    KEY_BYTES = 20  # longer words are not cached
    SLACK = 64  # bytes past a text that are loaded and ignored


cdef struct Key:  # a word, padded with zeros, which no word has
    uint64_t low, high
    uint32_t tail


cdef struct Word:
    uint64_t low, high  # its Key; nesting one would add padding
    uint32_t tail
    uint32_t hash
    uint16_t rows
    uint8_t token
    uint8_t is_last  # it is </s>, after which fastText reads no more
    float[1] sum  # of its rows; as long as they are


cdef struct Scratch:
    # The cache of recent words, which spares hashing them and summing their character n-grams again.
    uint8_t* cache
    size_t word_bytes, cache_mask
    Word* long_word
    Buffer* marked
    float* total
    float* work
    # Of the text so far.
    size_t row_count, words, unknown_words
    size_t earlier_hashes  # of words before the window, which start n-grams that end in it
    bint has_ended
    # Of the window.
    uint32_t[2 * MOST_WORDS + 16] edges  # each word's start and end
    Key[MOST_WORDS] keys
    (Word*)[MOST_WORDS] places
    uint32_t[LONGEST_NGRAM + MOST_WORDS] hashes
    uint32_t[MOST_ROWS] rows


cdef struct Model:
    Lookup lookup
    Layer layer
    const float* matrix  # eight floats may be loaded from anywhere in it


cdef Key[KEY_BYTES + 2] KEY_MASKS  # by a word's size. The last, for longer words, leaves a key that no word has.
cdef int _size
for _size in range(KEY_BYTES + 1):
    memset(&KEY_MASKS[_size], 0xFF, _size)


cdef inline void _add_rows(const Model* m, const uint32_t* rows, size_t count, float* total) noexcept nogil:
    cdef size_t i, j, k = 0, width = m.layer.width
    cdef float[4] parts = [0, 0, 0, 0]
    cdef float8[4] sums
    if width == 1:
        for i in range(count // 4):
            for j in range(4):
                parts[j] += m.matrix[rows[4 * i + j]]
        for i in range(count - count % 4, count):
            parts[0] += m.matrix[rows[i]]
        total[0] += (parts[0] + parts[1]) + (parts[2] + parts[3])
        return
    if width > 16:
        for i in range(count):
            for j in range((width + 15) // 16):
                prefetch(m.matrix + rows[i] * width + 16 * j)
    while k + 32 <= padded(width):
        for j in range(4):
            sums[j] = splat8(0)
        for i in range(count):
            for j in range(4):
                sums[j] += load8(m.matrix + rows[i] * width + k + 8 * j)
        for j in range(4):
            store8(total + k + 8 * j, load8(total + k + 8 * j) + sums[j])
        k += 32
    while k < width:
        sums[0] = splat8(0)
        for i in range(count):
            sums[0] += load8(m.matrix + rows[i] * width + k)
        store8(total + k, load8(total + k) + sums[0])
        k += 8


cdef inline size_t _summed_floats(size_t width) noexcept nogil:
    return 1 if width == 1 else padded(width)


cdef inline size_t _look_up(const Model* m, Scratch* s, const uint8_t* text, size_t size, Word* word) noexcept nogil:
    """Fill in all but the key, and return the number of rows. s.marked has room for the text."""
    cdef size_t count, stop, first = 0, rows = 0
    cdef uint8_t* marked = <uint8_t*>s.marked.data
    cdef uint32_t own = 0
    word.hash, word.is_last = hash_word(text, size), is_end_of_line(text, size)
    word.token = find_word(&m.lookup, text, size, word.hash, &own)
    memset(word.sum, 0, sizeof(float) * _summed_floats(m.layer.width))
    if m.lookup.most_characters and word.token != LABEL and not word.is_last:
        marked[0], marked[size + 1], marked[size + 2] = b"<", b">", 0
        memcpy(marked + 1, text, size)
        while first < size + 2:
            stop = min(size + 2, first + MOST_ROWS // m.lookup.most_characters)
            count = character_ngram_rows(&m.lookup, marked, size + 2, first, stop, s.rows)
            _add_rows(m, s.rows, count, word.sum)
            first, rows = stop, rows + count
    if word.token == KNOWN:
        _add_rows(m, &own, 1, word.sum)
        rows += 1
    word.rows = rows
    return rows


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


cdef inline void _add_words(
    const Model* m, Scratch* s, const uint8_t* text, size_t count, size_t floats
) noexcept nogil:
    """Add the rows of the words that s.edges marks, and of the word n-grams that end in them."""
    cdef size_t i, k, size, rows, row_count = 0, unknown = 0, hashes = s.earlier_hashes
    cdef const uint8_t* start
    cdef const Key* mask
    cdef Key key
    cdef Word* word
    cdef float single = 0
    cdef bint is_long
    for i in range(count):
        start, size = text + s.edges[2 * i], s.edges[2 * i + 1] - s.edges[2 * i]
        mask = &KEY_MASKS[min(size, <size_t>KEY_BYTES + 1)]
        key = Key(load64(start) & mask.low, load64(start + 8) & mask.high, load64(start + 16) & mask.tail)
        k = fold_multiply(key.low ^ 0xA0761D64F8BD64FFULL, (key.high + key.tail) ^ 0xE7037ED1FEB428DBULL)
        s.keys[i], s.places[i] = key, <Word*>(s.cache + (k & s.cache_mask) * s.word_bytes)
        prefetch(s.places[i])
    for i in range(count):
        word, key = s.places[i], s.keys[i]
        rows = word.rows
        is_long = key.low == 0
        if unlikely((word.low ^ key.low) | (word.high ^ key.high) | (word.tail ^ key.tail) | is_long):
            if is_long:
                word = s.long_word
            word.low, word.high, word.tail = key.low, key.high, key.tail
            rows = _look_up(m, s, text + s.edges[2 * i], s.edges[2 * i + 1] - s.edges[2 * i], word)
        if unlikely(word.token == LABEL):
            continue
        if floats == 1:
            single += word.sum[0]
        for k in range(floats // 8):
            store8(s.total + 8 * k, load8(s.total + 8 * k) + load8(&word.sum[0] + 8 * k))
        row_count += rows
        s.hashes[hashes] = word.hash
        hashes += 1
        if unlikely(word.is_last):
            s.has_ended = True
            break
        unknown += word.token == UNKNOWN
    s.total[0] += single
    s.row_count += row_count
    s.words += hashes - s.earlier_hashes
    s.unknown_words += unknown
    _add_word_ngrams(m, s, hashes)


cdef inline void _add_word_ngrams(const Model* m, Scratch* s, size_t hashes) noexcept nogil:
    cdef size_t length, first, count
    for length in range(2, <size_t>m.lookup.word_ngrams + 1):
        first = s.earlier_hashes - min(s.earlier_hashes, length - 1)
        if length == 2:  # a constant lets the compiler drop the inner loop
            count = word_ngram_rows(&m.lookup, s.hashes + first, hashes - first, 2, s.rows)
        else:
            count = word_ngram_rows(&m.lookup, s.hashes + first, hashes - first, length, s.rows)
        _add_rows(m, s.rows, count, s.total)
        s.row_count += count
    s.earlier_hashes = min(hashes, <size_t>m.lookup.word_ngrams - 1)
    memmove(s.hashes, s.hashes + hashes - s.earlier_hashes, sizeof(uint32_t) * s.earlier_hashes)


cdef uint8_t[4 + SLACK] END_OF_LINE
memcpy(END_OF_LINE, b"</s>", 4)


cdef inline void _score(
    const Model* m, Scratch* s, const uint8_t* text, size_t size, float* scores, bint avx2
) noexcept nogil:
    cdef size_t i, edges = 0, start = 0, floats = _summed_floats(m.layer.width)
    s.row_count = s.words = s.unknown_words = s.earlier_hashes = s.has_ended = 0
    memset(s.total, 0, sizeof(float) * padded(m.layer.width))
    while not s.has_ended:
        if start > size:
            text, s.edges[0], s.edges[1], edges = END_OF_LINE, 0, 4, 2
        else:
            edges = _find_edges(text, start, size, s.edges, edges, avx2)
        if floats == 1:  # as a constant, for the commonest model
            _add_words(m, s, text, edges // 2, 1)
        else:
            _add_words(m, s, text, edges // 2, floats)
        if text == END_OF_LINE:
            break
        if edges % 2:
            s.edges[0] = s.edges[edges - 1]
        edges %= 2
        start += WINDOW
    s.words -= s.has_ended
    cdef float factor = 1.0 / max(s.row_count, <size_t>1)
    for i in range(m.layer.width):
        s.total[i] *= factor
    apply_layer(&m.layer, s.total, s.work, scores)


cdef avx2_void _score_avx2(const Model* m, Scratch* s, const uint8_t* text, size_t size, float* scores) noexcept nogil:
    _score(m, s, text, size, scores, True)


cdef portable_void _score_portable(
    const Model* m, Scratch* s, const uint8_t* text, size_t size, float* scores
) noexcept nogil:
    _score(m, s, text, size, scores, False)


@cython.final
cdef class _Worker:
    """What one thread needs. A word's sum is the same whether it is cached or not, so the scores are too."""

    cdef Scratch scratch
    cdef object _arrays
    cdef Memory marked, padded_text

    def __init__(self, size_t width, size_t work, size_t cache_bytes):
        cdef Scratch* s = &self.scratch
        s.word_bytes = (sizeof(Word) + sizeof(float) * (_summed_floats(width) - 1) + 31) // 32 * 32
        s.cache_mask = (1 << (int(cache_bytes // s.word_bytes or 1).bit_length() - 1)) - 1
        cdef float[::1] cache = lookup_memory((s.cache_mask + 1) * s.word_bytes // sizeof(float))
        cdef uint8_t[::1] long_word = np.zeros(s.word_bytes, np.uint8)
        cdef float[::1] floats = np.zeros(padded(width) + work // sizeof(float), np.float32)
        self._arrays, self.marked, self.padded_text = (cache, long_word, floats), Memory(), Memory()
        s.cache, s.long_word, s.marked = <uint8_t*>&cache[0], <Word*>&long_word[0], &self.marked.buffer
        s.total, s.work = &floats[0], &floats[padded(width)]


@cython.final
cdef class FastTextKernel:
    """Any number of threads may share one. Each gets a cache of at most `cache_bytes`, which later calls reuse.

    The 32 bytes after `matrix` must be readable.
    """

    cdef Model model
    cdef object _parts
    cdef list _idle_workers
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
            return _Worker(self.model.layer.width, work_bytes(&self.model.layer), self._cache_bytes)

    def score_texts(self, Column texts, int32_t[:, ::1] word_counts=None):
        """word_counts[row] gets the row's words, and how many of them the dictionary lacks."""
        cdef _Worker worker = self._take_worker()
        cdef Scratch* s = &worker.scratch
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
                    text = <const uint8_t*>memcpy(reserve(&worker.padded_text.buffer, size + SLACK), text, size)
                reserve(s.marked, size + SLACK)
                if use_avx2:
                    _score_avx2(&self.model, s, text, size, &out[i, 0])
                else:
                    _score_portable(&self.model, s, text, size, &out[i, 0])
                if counting:
                    word_counts[i, 0], word_counts[i, 1] = s.words, s.unknown_words
        self._idle_workers.append(worker)
        return scores
