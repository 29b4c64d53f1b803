# From words and n-grams to the numbers of their input rows, exactly as fastText finds them.

cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp

from ..base.simd cimport prefetch


cdef extern from *:
    ctypedef unsigned long long uint128 "__uint128_t"
    const uint32_t FNV_START "2166136261U"
    const uint32_t FNV_PRIME "16777619U"


cdef enum Token:
    KNOWN  # a word that has a row of its own
    UNKNOWN
    LABEL  # which is no part of the text
    END_OF_LINE  # </s>, after which fastText reads no more


cdef enum:
    LONGEST_NGRAM = 255  # in words or characters


cdef struct KeptBucket:
    uint32_t bucket, row


cdef struct Lookup:
    # Entry i is bytes[starts[i]:starts[i + 1] - 1]. The words come first, then the labels.
    const uint8_t* bytes
    const uint32_t* starts
    const uint32_t* slots  # an entry + 1, or 0
    uint32_t slot_mask, words
    uint32_t word_ngrams, fewest_characters, most_characters
    uint64_t buckets, reciprocal
    # Of a pruned model, or else NULL. A bucket whose low bits have no mark was dropped, as most were.
    const KeptBucket* kept
    const uint8_t* marks
    uint32_t kept_mask, mark_mask


@cython.final
cdef class Dictionary:
    cdef Lookup lookup
    cdef readonly Py_ssize_t rows
    cdef object _arrays

    cdef _index_entries(self, const uint8_t[::1] entries)
    cdef _index_kept_buckets(self, const uint32_t[:, ::1] pairs)


cdef inline uint32_t hash_word(const uint8_t* word, size_t size) noexcept nogil:
    """FNV-1a, but for the sign that fastText gives each byte."""
    cdef uint32_t state = FNV_START
    cdef size_t i
    for i in range(size):
        state = (state ^ <uint32_t><int8_t>word[i]) * FNV_PRIME
    return state


cdef inline uint32_t first_slot(uint32_t key, uint32_t mask) noexcept nogil:
    return (key * 0x9E3779B97F4A7C15ULL) >> 32 & mask


cdef inline uint32_t find_slot(const Lookup* d, const uint8_t* word, size_t size, uint32_t hash) noexcept nogil:
    """The slot that has the word, or else the free one where it would go."""
    cdef uint32_t entry, slot = first_slot(hash, d.slot_mask)
    while d.slots[slot]:
        entry = d.slots[slot] - 1
        if d.starts[entry + 1] - d.starts[entry] == size + 1 and memcmp(d.bytes + d.starts[entry], word, size) == 0:
            break
        slot = (slot + 1) & d.slot_mask
    return slot


cdef inline Token find_word(
    const Lookup* d, const uint8_t* word, size_t size, uint32_t hash, uint32_t* row
) noexcept nogil:
    """A model does not store its label prefix, so among unknown words only the usual one marks a label."""
    cdef uint32_t found = d.slots[find_slot(d, word, size, hash)]
    if found:
        row[0] = found - 1
        return KNOWN if found <= d.words else LABEL
    return LABEL if size >= 9 and memcmp(word, b"__label__", 9) == 0 else UNKNOWN


cdef inline bint is_end_of_line(const uint8_t* word, size_t size) noexcept nogil:
    return size == 4 and memcmp(word, b"</s>", 4) == 0


cdef inline uint32_t bucket_of(const Lookup* d, uint64_t hash) noexcept nogil:
    """hash % buckets, without a division. The quotient is right, or one too small."""
    cdef uint64_t rest = hash - <uint64_t>(<uint128>hash * d.reciprocal >> 64) * d.buckets
    return min(rest, rest - d.buckets)


cdef inline uint32_t find_kept(const Lookup* d, uint32_t bucket) noexcept nogil:
    """The slot that has the bucket, or else a free one. A slot's `bucket` is one more, so that 0 can mean free."""
    cdef uint32_t slot = first_slot(bucket, d.kept_mask)
    while d.kept[slot].bucket != bucket + 1 and d.kept[slot].bucket != 0:
        slot = (slot + 1) & d.kept_mask
    return slot


cdef inline size_t buckets_to_rows(const Lookup* d, uint32_t* numbers, uint32_t* tags, size_t count) noexcept nogil:
    """In place. Returns how many are left, which is fewer in a pruned model. Any tags move with their numbers."""
    cdef size_t i, marked = 0, found = 0
    cdef uint32_t low_bits, mark_mask = d.mark_mask, words = d.words
    cdef const uint8_t* marks = d.marks
    cdef KeptBucket kept
    if d.kept == NULL:
        for i in range(count):
            numbers[i] += words
        return count
    for i in range(count):
        prefetch(marks + ((numbers[i] & mark_mask) >> 3))
    for i in range(count):  # it counts in place of branching, since the marks cannot be predicted
        low_bits = numbers[i] & mark_mask
        numbers[marked] = numbers[i]
        if tags != NULL:
            tags[marked] = tags[i]
        marked += marks[low_bits >> 3] >> (low_bits & 7) & 1
    for i in range(marked):
        prefetch(d.kept + first_slot(numbers[i], d.kept_mask))
    for i in range(marked):
        kept = d.kept[find_kept(d, numbers[i])]
        if kept.bucket:
            numbers[found] = kept.row
            if tags != NULL:
                tags[found] = tags[i]
            found += 1
    return found


cdef inline uint32_t word_ngram_bucket(const Lookup* d, const uint32_t* hashes, size_t length) noexcept nogil:
    """fastText widens each word's hash with its sign."""
    cdef uint64_t state = <int64_t><int32_t>hashes[0]
    cdef size_t i
    for i in range(1, length):
        state = state * 116049371 + <uint64_t><int64_t><int32_t>hashes[i]
    return bucket_of(d, state)
