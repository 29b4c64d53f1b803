"""A fastText model's words, labels and n-gram buckets."""

cimport cython
from libc.stdint cimport UINT32_MAX, UINT64_MAX, uint8_t, uint32_t

from ..base.simd cimport prefetch

import numpy as np

MOST_NGRAM_LENGTH = LONGEST_NGRAM


def _power_of_two(least):
    return 1 << max(3, (least - 1).bit_length())


@cython.final
cdef class Dictionary:
    """`entries` has the words and then the labels, each ended by a zero byte.

    The input matrix has a row for each word, then one for each bucket. Or if the model is pruned, it has one for each
    of `kept_buckets`, which are pairs of a bucket and its place among those rows.
    """

    def __init__(self, entries, words, buckets, kept_buckets, word_ngrams, fewest_characters, most_characters):
        cdef Lookup* d = &self.lookup
        lengths = word_ngrams, fewest_characters, most_characters
        if not all([type(number) is int and 0 <= number < 1 << 31 for number in (words, buckets, *lengths)]):
            raise ValueError("its dictionary is malformed")
        if max(lengths) > LONGEST_NGRAM or word_ngrams == 0:
            raise ValueError("its n-grams have an impossible length")
        d.words, d.buckets, d.word_ngrams = words, buckets, 1
        if buckets:
            d.word_ngrams, d.fewest_characters, d.most_characters = lengths
            d.reciprocal = UINT64_MAX // d.buckets
        self._arrays = [entries]
        self._index_entries(entries)
        if kept_buckets is not None:
            self._index_kept_buckets(kept_buckets)
        self.rows = words + (buckets if kept_buckets is None else len(kept_buckets))

    cdef _index_entries(self, const uint8_t[::1] entries):
        cdef Lookup* d = &self.lookup
        cdef size_t i, size, entry = 0, count = entries.shape[0] - np.count_nonzero(entries)
        if count <= d.words or count >= 1 << 30 or entries.shape[0] >= UINT32_MAX:
            raise ValueError("its dictionary is malformed")
        cdef uint32_t[::1] starts = np.zeros(count + 1, np.uint32)
        cdef uint32_t[::1] slots = np.zeros(_power_of_two(count + count // 2), np.uint32)
        self._arrays += [starts, slots]
        d.bytes, d.starts, d.slots, d.slot_mask = &entries[0], &starts[0], &slots[0], slots.shape[0] - 1
        cdef uint32_t[::1] hashes = np.zeros(count + 1, np.uint32)
        for i in range(<size_t>entries.shape[0]):
            if entries[i] == 0 and entry < count:
                starts[entry + 1], hashes[entry] = i + 1, hash_word(d.bytes + starts[entry], i - starts[entry])
                entry += 1
        for i in range(entry):
            prefetch(d.slots + first_slot(hashes[min(i + 16, count)], d.slot_mask))
            size = starts[i + 1] - starts[i] - 1
            slots[find_slot(d, d.bytes + starts[i], size, hashes[i])] = i + 1

    cdef _index_kept_buckets(self, const uint32_t[:, ::1] pairs):
        cdef Lookup* d = &self.lookup
        cdef Py_ssize_t i, count = pairs.shape[0]
        cdef uint32_t bucket, slot
        cdef uint32_t[:, ::1] kept = np.zeros((_power_of_two(2 * count), 2), np.uint32)
        cdef uint8_t[::1] marks = np.zeros(_power_of_two(min(4 * count, <Py_ssize_t>d.buckets // 8 + 1)), np.uint8)
        self._arrays += [kept, marks]
        d.kept, d.kept_mask = <const KeptBucket*>&kept[0, 0], kept.shape[0] - 1
        d.marks, d.mark_mask = &marks[0], 8 * marks.shape[0] - 1
        for i in range(count):
            bucket = pairs[i, 0]
            if bucket >= d.buckets or pairs[i, 1] >= count:
                raise ValueError("its list of kept n-grams is malformed")
            slot = find_kept(d, bucket)
            kept[slot, 0], kept[slot, 1] = bucket + 1, d.words + pairs[i, 1]
            marks[(bucket & d.mark_mask) >> 3] |= 1 << (bucket & 7)

    def ngram_rows(self, list words):
        """The row of this run of words, in a list, if the model has one."""
        cdef uint32_t row
        cdef uint32_t[LONGEST_NGRAM] hashes
        cdef size_t i, length = len(words)
        if not 2 <= length <= self.lookup.word_ngrams:
            return []
        for i in range(length):
            hashes[i] = hash_word(<bytes>words[i], len(words[i]))
        row = word_ngram_bucket(&self.lookup, hashes, length)
        return [row] if buckets_to_rows(&self.lookup, &row, NULL, 1) else []
