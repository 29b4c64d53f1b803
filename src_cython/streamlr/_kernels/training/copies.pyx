"""Finding near copies by MinHash (Broder 1997). A shingle is a pair of neighbouring words."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ..base.buffers cimport Buffer, reserve
from ..base.columns cimport Column
from ..base.simd cimport (
    avx2_void, first_lanes, gather_lanes, high_halves, lanes8, load_lanes, lower_lanes, portable_void, prefetch,
    splat_lanes, store_chosen, store_lanes, use_avx2, zero_lanes,
)
from ..text.normalize cimport TokenTable
from ..text.tokens cimport Tokenizer, Tokens
from .random cimport random_bits

import numpy as np

cpdef enum:
    SIGNATURE_SIZE = 16
    BUCKET_BITS = 18  # of a shingle, by which it is counted

cdef enum:
    BANDS = 8  # of two values each
    FEWEST_MATCHES = 9
    SLACK = 17
    NUMBER = 1  # stands for every token that starts with a digit

cdef uint32_t[SIGNATURE_SIZE] MULTIPLIERS = [<uint32_t>random_bits(0, i) | 1 for i in range(SIGNATURE_SIZE)]
cdef uint8_t[256] STARTS_WORD = [byte >= 0x80 or chr(byte).isalnum() for byte in range(256)]
cdef uint8_t[256] STARTS_NUMBER = [chr(byte) in "0123456789" for byte in range(256)]


cdef inline size_t _bucket(uint32_t shingle) noexcept nogil:
    return shingle >> 32 - <int>BUCKET_BITS


cdef inline lanes8 _are_within(lanes8 values, uint32_t first, uint32_t last) noexcept nogil:
    return lower_lanes(splat_lanes(first - 1), values) & lower_lanes(values, splat_lanes(last + 1))


cdef inline size_t _write_words(const Tokens* tokens, uint32_t* out, bint avx2) noexcept nogil:
    """The hashes of the tokens that are no signs. Returns how many they are."""
    cdef const uint8_t* text = tokens.text
    cdef const uint32_t* starts = tokens.starts
    cdef const uint64_t* hashes = tokens.hashes
    cdef size_t i, block, words = 0, count = tokens.count
    cdef uint8_t first
    cdef lanes8 firsts, is_number, is_sign, values
    if not avx2:
        for i in range(count):  # written in any case, since a branch would be mispredicted
            first = text[starts[i]]
            out[words] = <uint32_t>(hashes[i] >> 32) & (STARTS_NUMBER[first] - 1U) | <uint32_t>NUMBER
            words += STARTS_WORD[first]
        return words
    for block in range((count + 7) // 8):
        i = 8 * block
        gather_lanes(&firsts, text, 1, starts + i, 0xFFFFFFFFU)
        firsts &= 0xFFU
        is_number = _are_within(firsts, c"0", c"9")
        is_sign = ~(is_number | _are_within(firsts, c"a", c"z") | _are_within(firsts, 0x80, 0xFF))
        values = high_halves(hashes + i) & ~is_number | <uint32_t>NUMBER
        words += store_chosen(out + words, &values, zero_lanes(&is_sign) & first_lanes(count - i))
    return words


cdef inline size_t _write_shingles(
    const Tokens* tokens, const uint8_t* is_common, uint32_t* last_word, uint32_t* out, bint avx2
) noexcept nogil:
    """Those of common buckets are passed over. Returns how many are left. `out` needs SLACK more than the tokens."""
    cdef uint32_t* words = out + 8  # after the last word of the window before
    cdef size_t i, k, block, kept = 0, count = _write_words(tokens, words + 1, avx2)
    cdef uint32_t[8] stored
    cdef lanes8 following, shingles, marks
    words[0] = last_word[0]
    last_word[0] = words[count]
    for block in range((count + 7) // 8):
        i = 8 * block
        following = load_lanes(words + i + 1)
        shingles = (load_lanes(words + i) * 0x9E3779B1U + (following << 13 | following >> 19)) * 0x85EBCA6BU
        if avx2:
            store_lanes(stored, shingles >> 32 - <int>BUCKET_BITS)
            gather_lanes(&marks, is_common, 1, stored, 0xFFFFFFFFU)
            marks &= 0xFFU
            kept += store_chosen(out + kept, &shingles, zero_lanes(&marks) & first_lanes(count - i))
        else:
            store_lanes(stored, shingles)
            for k in range(min(<size_t>8, count - i)):
                out[kept] = stored[k]
                kept += 1 - is_common[_bucket(stored[k])]
    return kept


cdef avx2_void _write_shingles_avx2(
    const Tokens* tokens, const uint8_t* is_common, uint32_t* last_word, uint32_t* out, Py_ssize_t* count
) noexcept nogil:
    count[0] += _write_shingles(tokens, is_common, last_word, out + count[0], True)


cdef portable_void _write_shingles_portable(
    const Tokens* tokens, const uint8_t* is_common, uint32_t* last_word, uint32_t* out, Py_ssize_t* count
) noexcept nogil:
    count[0] += _write_shingles(tokens, is_common, last_word, out + count[0], False)


cdef inline void _take_minima(const uint32_t* shingles, size_t count, uint16_t* signature) noexcept nogil:
    cdef uint32_t[SIGNATURE_SIZE] least, multipliers
    cdef uint32_t value
    cdef size_t i
    cdef int k
    for k in range(SIGNATURE_SIZE):
        least[k], multipliers[k] = 0xFFFFFFFFU, MULTIPLIERS[k]
    for i in range(count):
        for k in range(SIGNATURE_SIZE):
            value = shingles[i] * multipliers[k]
            least[k] = value if value < least[k] else least[k]
    for k in range(SIGNATURE_SIZE):
        signature[k] = least[k] * 0x9E3779B1U >> 16


cdef avx2_void _take_minima_avx2(const uint32_t* shingles, size_t count, uint16_t* signature) noexcept nogil:
    _take_minima(shingles, count, signature)


cdef portable_void _take_minima_portable(const uint32_t* shingles, size_t count, uint16_t* signature) noexcept nogil:
    _take_minima(shingles, count, signature)


@cython.final
cdef class Shingler:
    """One worker's."""

    cdef Tokenizer _tokenizer
    cdef const uint8_t[::1] _is_common  # with slack, since four bytes are read at a time
    cdef Buffer _shingles

    def __init__(self, TokenTable table, is_common):
        self._tokenizer, self._is_common = Tokenizer(table), np.append(is_common, np.zeros(3, np.uint8))

    def __dealloc__(self):
        free(self._shingles.data)

    cdef Py_ssize_t _read(self, const uint8_t* text, Py_ssize_t size) except -1 nogil:
        cdef Tokens* tokens = &self._tokenizer.tokens
        cdef uint32_t* shingles = <uint32_t*>reserve(&self._shingles, 4)
        cdef uint32_t last_word = 0
        cdef Py_ssize_t window, count = 0
        while size:
            window = self._tokenizer.window(text, size)
            self._tokenizer.read(text, window)
            text, size = text + window, size - window
            shingles = <uint32_t*>reserve(&self._shingles, 4 * (count + tokens.count + SLACK))
            if use_avx2:
                _write_shingles_avx2(tokens, &self._is_common[0], &last_word, shingles, &count)
            else:
                _write_shingles_portable(tokens, &self._is_common[0], &last_word, shingles, &count)
        return count

    cdef int _hash_tokens(self, const uint8_t* text, Py_ssize_t size) except -1 nogil:
        """Make all the text's tokens its one shingle."""
        cdef Tokens* tokens = &self._tokenizer.tokens
        cdef uint64_t state = 0
        cdef Py_ssize_t i, window
        while size:
            window = self._tokenizer.window(text, size)
            self._tokenizer.read(text, window)
            text, size = text + window, size - window
            for i in range(tokens.count):
                state = random_bits(state, tokens.hashes[i])
        (<uint32_t*>self._shingles.data)[0] = state >> 32
        return 0

    def count(self, chunks, uint32_t[::1] counts):
        """Count in each bucket the texts of these chunks that have a shingle there."""
        cdef uint32_t[::1] last_text = np.zeros(1 << <int>BUCKET_BITS, np.uint32)
        cdef uint32_t number = 0
        cdef Py_ssize_t row, i, bucket, shingles
        cdef Column texts
        for texts in chunks:
            with nogil:
                for row in range(texts.count):
                    number += 1
                    shingles = self._read(texts.cell(row), texts.size(row))
                    for i in range(shingles):
                        bucket = _bucket((<uint32_t*>self._shingles.data)[i])
                        counts[bucket] += last_text[bucket] != number
                        last_text[bucket] = number

    def signatures(self, Column texts):
        """Two texts have about as large a share of their values in common as of their shingles."""
        signatures = np.empty((texts.count, SIGNATURE_SIZE), np.uint16)
        cdef uint16_t[:, ::1] out = signatures
        cdef Py_ssize_t row, count
        with nogil:
            for row in range(texts.count):
                count = self._read(texts.cell(row), texts.size(row))
                if count == 0:
                    self._hash_tokens(texts.cell(row), texts.size(row))
                    count = 1
                if use_avx2:
                    _take_minima_avx2(<uint32_t*>self._shingles.data, count, &out[row, 0])
                else:
                    _take_minima_portable(<uint32_t*>self._shingles.data, count, &out[row, 0])
        return signatures


def word_digests(Column texts, TokenTable table):
    """Equal for texts that have the same words in the same order, whatever their signs and numbers."""
    digests = np.zeros(texts.count, np.uint64)
    cdef uint64_t[::1] out = digests
    cdef Tokenizer tokenizer = Tokenizer(table)
    cdef Tokens* tokens = &tokenizer.tokens
    cdef Py_ssize_t row, i, window, done
    cdef uint8_t first
    with nogil:
        for row in range(texts.count):
            done = 0
            while done < texts.size(row):
                window = tokenizer.window(texts.cell(row) + done, texts.size(row) - done)
                tokenizer.read(texts.cell(row) + done, window)
                done += window
                for i in range(tokens.count):
                    first = tokens.text[tokens.starts[i]]
                    if STARTS_WORD[first] and not STARTS_NUMBER[first]:
                        out[row] = random_bits(out[row], tokens.hashes[i])
    return digests


cdef inline int _matches(const uint16_t* one, const uint16_t* other) noexcept nogil:
    cdef int k, matches = 0
    for k in range(SIGNATURE_SIZE):
        matches += one[k] == other[k]
    return matches


@cython.final
cdef class Anchors:
    """Signatures among which any number of threads may look for the one most like another.

    `leaders` has the first anchor of each one's group. An anchor joins the group of the most alike before it.
    """

    cdef const uint16_t[:, ::1] _signatures
    cdef uint32_t[::1] _slots  # an anchor's number + 1, by the hash of one of its bands
    cdef readonly object leaders

    def __init__(self, signatures):
        self._signatures = signatures
        self._slots = np.zeros(2 * <int>BANDS * len(signatures) + 1, np.uint32)
        self.leaders = np.arange(len(signatures))
        cdef int64_t[::1] leader = self.leaders
        cdef Py_ssize_t number, nearest, band
        cdef uint32_t* slot
        with nogil:
            for number in range(leader.shape[0]):
                self._prefetch(&self._signatures[min(number + 4, leader.shape[0] - 1), 0])
                nearest = self._nearest(&self._signatures[number, 0])
                if nearest >= 0:
                    leader[number] = leader[nearest]
                for band in range(BANDS):
                    slot = self._slot(&self._signatures[number, 0], band)
                    slot[0] = slot[0] or number + 1

    def __reduce__(self):
        return Anchors, (np.asarray(self._signatures),)

    cdef inline uint32_t* _slot(self, const uint16_t* signature, size_t band) noexcept nogil:
        cdef uint32_t values
        memcpy(&values, signature + 2 * band, 4)
        values = (values + <uint32_t>band) * MULTIPLIERS[band]
        return &self._slots[<uint64_t>values * self._slots.shape[0] >> 32]

    cdef inline void _prefetch(self, const uint16_t* signature) noexcept nogil:
        cdef int band
        for band in range(BANDS):
            prefetch(self._slot(signature, band))

    cdef inline Py_ssize_t _nearest(self, const uint16_t* signature) noexcept nogil:
        cdef Py_ssize_t band, anchor, nearest = -1
        cdef int matches, most = FEWEST_MATCHES - 1
        for band in range(BANDS):
            anchor = <Py_ssize_t>self._slot(signature, band)[0] - 1
            matches = _matches(signature, &self._signatures[max(anchor, 0), 0]) if anchor >= 0 else 0
            if matches > most:
                nearest, most = anchor, matches
            if most == SIGNATURE_SIZE:
                break
        return nearest

    def nearest(self, const uint16_t[:, ::1] signatures):
        """The anchor most like each signature, or -1 if none is a near copy."""
        found = np.empty(signatures.shape[0], np.int64)
        cdef int64_t[::1] out = found
        cdef Py_ssize_t row
        with nogil:
            for row in range(out.shape[0]):
                self._prefetch(&signatures[min(row + 4, out.shape[0] - 1), 0])
                out[row] = self._nearest(&signatures[row, 0])
        return found
