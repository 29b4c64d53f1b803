"""The tokenizer: words and signs are found by 64-byte bit masks, then hashed in a second loop."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .buffers cimport reserve
from .columns cimport Column
from .normalize cimport PADDING, breaks_word, normalize
from .simd cimport (
    BIT_COUNTS, SET_BITS, ascii_set_mask32, avx2_void, lane_numbers, lanes8, load_lanes, non_ascii_mask32,
    portable_void, store_lanes, unlikely, use_avx2,
)

import numpy as np


cdef enum:
    GAP, WORD, SIGN

cdef enum:
    WINDOW = 1 << 15  # a long text is read in pieces of about this many bytes

cdef Alphabet FOLDING, VERBATIM


cdef void _define(Alphabet* alphabet, words, signs, uint8_t case_bit):
    alphabet.case_bit = case_bit
    for byte in range(256):
        alphabet.role[byte] = WORD if byte >= 0x80 or byte in words else SIGN if byte in signs else GAP
        if byte < 0x80:
            alphabet.words[byte & 15] |= (alphabet.role[byte] == WORD) << (byte >> 4)
            alphabet.signs[byte & 15] |= (alphabet.role[byte] == SIGN) << (byte >> 4)


_define(&FOLDING, [b for b in range(128) if chr(b).isalnum() or b == ord("_")], range(33, 127), 0x20)
_define(&VERBATIM, [b for b in range(128) if not chr(b).isspace()], [], 0)


cdef inline uint64_t _set_mask(const uint8_t* block, const uint8_t* members) noexcept nogil:
    return ascii_set_mask32(block, members) | <uint64_t>ascii_set_mask32(block + 32, members) << 32


cdef inline uint64_t _gather_bits(uint64_t lanes) noexcept nogil:
    """The low bit of each of eight bytes, as one byte."""
    return (lanes & <uint64_t>0x0101010101010101ULL) * <uint64_t>0x0102040810204080ULL >> 56


cdef inline void _classify(
    uint8_t* block, const Alphabet* alphabet, uint64_t* words, uint64_t* signs, bint avx2
) noexcept nogil:
    """Mark the word bytes and the signs among 64 bytes, and lower their case."""
    cdef int i, j
    cdef uint64_t roles
    cdef uint8_t case_bit = alphabet.case_bit
    if avx2:
        words[0] = _set_mask(block, alphabet.words) | non_ascii_mask32(block)
        words[0] |= <uint64_t>non_ascii_mask32(block + 32) << 32
        signs[0] = _set_mask(block, alphabet.signs)
    else:
        words[0] = signs[0] = 0
        for i in range(0, 64, 8):
            roles = 0
            for j in range(8):
                roles |= <uint64_t>alphabet.role[block[i + j]] << 8 * j
            words[0] |= _gather_bits(roles) << i
            signs[0] |= _gather_bits(roles >> 1) << i
    for i in range(64):
        block[i] |= case_bit & -(<uint8_t>(block[i] - c"A") < 26)


cdef inline uint32_t* _list_bits(
    uint32_t* out, uint64_t bits, uint32_t offset, const uint32_t* set_bits, const uint8_t* bit_counts
) noexcept nogil:
    # Writing eight places for each byte, needed or not, is cheaper than a loop that guesses its end.
    cdef lanes8 base = (lane_numbers() & 0) + offset
    cdef size_t byte, i
    for i in range(8):
        byte = bits >> 8 * i & 0xFF
        store_lanes(out, load_lanes(set_bits + 8 * byte) + base)
        out += bit_counts[byte]
        base += 8
    return out


cdef portable_void _hash_long(const uint8_t* text, size_t size, uint64_t* out) noexcept nogil:
    out[0] = hash_bytes(text, size)  # never inlined, which keeps the common loop short


cdef inline void _scan(Tokens* tokens, size_t size, const Alphabet* alphabet, bint avx2) noexcept nogil:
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
        _classify(text + 64 * i, alphabet, &words, &signs, avx2)
        after_word |= words << 1
        after_sign |= signs << 1
        starts = _list_bits(starts, words & ~after_word | signs, 64 * i, set_bits, bit_counts)
        ends = _list_bits(ends, after_word & ~words | after_sign, 64 * i, set_bits, bit_counts)
    tokens.count = starts - tokens.starts
    starts, ends = tokens.starts, tokens.ends
    for i in range(<size_t>tokens.count):
        size = ends[i] - starts[i]
        if unlikely(size > 16):
            _hash_long(text + starts[i], size, hashes + i)
        else:
            hashes[i] = hash_short(text + starts[i], size)


cdef avx2_void _scan_avx2(Tokens* tokens, size_t size, const Alphabet* alphabet) noexcept nogil:
    _scan(tokens, size, alphabet, True)


cdef portable_void _scan_portable(Tokens* tokens, size_t size, const Alphabet* alphabet) noexcept nogil:
    _scan(tokens, size, alphabet, False)


@cython.final
cdef class Tokenizer:
    """One worker's tokenizer. A verbatim one splits at white space and changes nothing."""

    def __cinit__(self, bint verbatim=False):
        self.verbatim = verbatim
        self.alphabet = &VERBATIM if verbatim else &FOLDING

    def __dealloc__(self):
        free(self._text.data)
        free(self._starts.data)
        free(self._ends.data)
        free(self._hashes.data)

    cdef Py_ssize_t window(self, const uint8_t* text, Py_ssize_t size) noexcept nogil:
        """How many bytes to read next, so that no token is cut."""
        cdef Py_ssize_t end = WINDOW
        while end < size and self.alphabet.role[text[end]] == WORD:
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
        if use_avx2:
            _scan_avx2(&self.tokens, size, self.alphabet)
        else:
            _scan_portable(&self.tokens, size, self.alphabet)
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
                whole &= FOLDING.role[padded[i]] != GAP
            if whole:
                tokenizer.read(words.cell(row), size)
                out[1, row] = tokens.hashes[0] if tokens.count == 1 else 0
    return hashes[0], hashes[1]
