"""The tokenizer: words and signs are found by 64-byte bit masks, then hashed in a second loop."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .buffers cimport reserve
from .columns cimport Column
from .normalize cimport PADDING, breaks_word, normalize
from .simd cimport (
    BIT_COUNTS, SET_BITS, avx2_void, lane_numbers, lanes8, load_lanes, portable_void, store_lanes, top_bits, unlikely,
    use_avx2,
)

import numpy as np


cdef enum:
    WINDOW = 1 << 15  # a long text is read in pieces of about this many bytes


# Written without branches or tables, so that the compiler can test many bytes at once.
cdef inline bint _is_word_byte(uint8_t byte, bint verbatim) noexcept nogil:
    if verbatim:
        return (<uint8_t>(byte - 9) > 4) & (<uint8_t>(byte - 28) > 4)  # all but str.split's white space
    return (<uint8_t>((byte | 0x20) - c"a") < 26) | (<uint8_t>(byte - c"0") < 10) | (byte == c"_") | (byte >= 0x80)


cdef inline bint _is_visible(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c"!") < 94


cdef inline void _classify(uint8_t* block, uint64_t* words, uint64_t* signs, bint verbatim, bint avx2) noexcept nogil:
    """Mark the word bytes and the signs among 64 bytes, and lower their case."""
    cdef uint8_t[64] word, visible
    cdef int i
    for i in range(64):
        word[i] = -_is_word_byte(block[i], verbatim)
        visible[i] = -_is_visible(block[i])
        block[i] |= 0 if verbatim else 0x20 & -(<uint8_t>(block[i] - c"A") < 26)
    words[0] = top_bits(word, avx2)
    signs[0] = top_bits(visible, avx2) & ~words[0]


cdef inline uint32_t* _list_bits(
    uint32_t* out, uint64_t bits, uint32_t offset, const uint32_t* set_bits, const uint8_t* bit_counts, bint avx2
) noexcept nogil:
    # Writing eight places for each byte, needed or not, is cheaper than a loop that guesses its end.
    cdef lanes8 base = (lane_numbers() & 0) + offset
    cdef uint32_t[8] places
    cdef uint32_t byte, i, j
    for i in range(8):
        byte = bits >> 8 * i & 0xFF
        if avx2:
            store_lanes(out, load_lanes(set_bits + 8 * byte) + base)
            base += 8
        else:
            memcpy(places, set_bits + 8 * byte, 32)
            for j in range(8):
                out[j] = places[j] + offset + 8 * i
        out += bit_counts[byte]
    return out


cdef portable_void _hash_long(const uint8_t* text, size_t size, uint64_t* out) noexcept nogil:
    out[0] = hash_bytes(text, size)  # never inlined, which keeps the common loop short


cdef inline void _scan(Tokens* tokens, size_t size, bint verbatim, bint avx2) noexcept nogil:
    cdef uint8_t* text = tokens.text
    cdef uint32_t* starts = tokens.starts
    cdef uint32_t* ends = tokens.ends
    cdef uint64_t* hashes = tokens.hashes
    cdef uint64_t words = 0, signs = 0, after_word, after_sign
    cdef const uint32_t* set_bits = SET_BITS
    cdef const uint8_t* bit_counts = BIT_COUNTS
    cdef size_t i
    memset(text + size, c" ", 64)
    for i in range(size // 64 + 1):
        after_word, after_sign = words >> 63, signs >> 63
        _classify(text + 64 * i, &words, &signs, verbatim, avx2)
        after_word |= words << 1
        after_sign |= signs << 1
        starts = _list_bits(starts, words & ~after_word | signs, 64 * i, set_bits, bit_counts, avx2)
        ends = _list_bits(ends, after_word & ~words | after_sign, 64 * i, set_bits, bit_counts, avx2)
    tokens.count = starts - tokens.starts
    starts, ends = tokens.starts, tokens.ends
    for i in range(<size_t>tokens.count):
        size = ends[i] - starts[i]
        if unlikely(size > 16):
            _hash_long(text + starts[i], size, hashes + i)
        else:
            hashes[i] = hash_short(text + starts[i], size)


cdef avx2_void _scan_avx2(Tokens* tokens, size_t size) noexcept nogil:
    _scan(tokens, size, False, True)


cdef portable_void _scan_portable(Tokens* tokens, size_t size) noexcept nogil:
    _scan(tokens, size, False, False)


cdef portable_void _scan_verbatim(Tokens* tokens, size_t size) noexcept nogil:
    _scan(tokens, size, True, False)


@cython.final
cdef class Tokenizer:
    """One worker's tokenizer. A verbatim one splits at white space and changes nothing."""

    def __cinit__(self, bint verbatim=False):
        self.verbatim = verbatim

    def __dealloc__(self):
        free(self._text.data)
        free(self._starts.data)
        free(self._ends.data)
        free(self._hashes.data)

    cdef Py_ssize_t window(self, const uint8_t* text, Py_ssize_t size) noexcept nogil:
        """How many bytes to read next, so that no token is cut."""
        cdef Py_ssize_t end = WINDOW
        while end < size and _is_word_byte(text[end], self.verbatim):
            if text[end] >= 0xC0 and not self.verbatim and breaks_word(text + end, size - end):
                break
            end += 1
        return min(end, size)

    cdef int read(self, const uint8_t* text, Py_ssize_t size) except -1 nogil:
        size = normalize(text, size, self.verbatim, &self._text)
        self.tokens.text = <uint8_t*>self._text.data
        self.tokens.starts = <uint32_t*>reserve(&self._starts, 4 * (size + 64))
        self.tokens.ends = <uint32_t*>reserve(&self._ends, 4 * (size + 64))
        self.tokens.hashes = <uint64_t*>reserve(&self._hashes, 8 * size)
        if self.verbatim:
            _scan_verbatim(&self.tokens, size)
        elif use_avx2:
            _scan_avx2(&self.tokens, size)
        else:
            _scan_portable(&self.tokens, size)
        return 0

    def split(self, bytes text):
        """The normalized tokens."""
        cdef Py_ssize_t i
        self.read(text, len(text))
        return [self.tokens.text[self.tokens.starts[i]:self.tokens.ends[i]] for i in range(self.tokens.count)]


cdef inline size_t _trailing_zeros(const uint8_t* word, size_t size) noexcept nogil:
    """The hash cannot see zero bytes at the end. No token has any, but a vector file's word may."""
    cdef size_t count = 0
    while count < size and word[size - 1 - count] == 0:
        count += 1
    return count


def hash_words(Column words):
    """Two hashes for each word: of its exact bytes, and of its token (0 unless it is just one token)."""
    cdef Tokenizer tokenizer = Tokenizer()
    cdef Tokens* tokens = &tokenizer.tokens
    cdef Py_ssize_t row, i, size
    cdef uint8_t* padded
    cdef bint whole
    hashes = np.zeros((2, words.count), np.uint64)
    cdef uint64_t[:, ::1] out = hashes
    with nogil:
        for row in range(words.count):
            size = words.size(row)
            padded = <uint8_t*>reserve(&tokenizer._text, size + PADDING)
            memcpy(padded, words.cell(row), size)
            out[0, row] = hash_bytes(padded, size) + _trailing_zeros(padded, size)
            whole = size <= WINDOW
            for i in range(size):
                whole &= _is_visible(padded[i]) or padded[i] >= 0x80
            if whole:
                tokenizer.read(words.cell(row), size)
                out[1, row] = tokens.hashes[0] if tokens.count == 1 else 0
    return hashes[0], hashes[1]
