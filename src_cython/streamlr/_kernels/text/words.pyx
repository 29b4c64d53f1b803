"""Word vectors by token hash. The tables serve a mapped index and a model's folded vectors."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from ..base.buffers cimport Buffer, reserve
from .repeats cimport remove_repeats
from ..base.simd cimport avx2_void, prefetch, unlikely, use_avx2

import numpy as np


cdef enum:
    GROUP = 16  # rows added in float32 before the sum moves to float64
    STRIP = 1024  # dimensions at a time


cdef inline size_t _probe(
    const uint32_t* slots, size_t mask, const uint64_t* hashes, size_t rows, uint64_t digest
) noexcept nogil:
    """The slot that holds this hash, or the empty one where it belongs. A slot holds its row + 1."""
    cdef size_t slot = digest >> 32 & mask, tries = mask
    # The two limits matter only if a mapped file is damaged.
    while unlikely(<uint32_t>(slots[slot] - 1) < rows and hashes[slots[slot] - 1] != digest) and tries:
        slot, tries = (slot + 1) & mask, tries - 1
    return slot


def empty_slots(Py_ssize_t rows):
    return np.zeros(1 << int(2 * rows + 1).bit_length(), np.uint32)


def claim_slots(uint32_t[::1] slots, const uint64_t[::1] hashes, const int64_t[::1] rows):
    """Enter these rows in order. Returns which of them were the first with their hash."""
    firsts = np.zeros(rows.shape[0], np.uint8)
    cdef uint8_t[::1] first = firsts
    cdef Py_ssize_t i, slot
    with nogil:
        for i in range(rows.shape[0]):
            slot = _probe(&slots[0], slots.shape[0] - 1, &hashes[0], hashes.shape[0], hashes[rows[i]])
            if slots[slot] == 0:
                slots[slot], first[i] = rows[i] + 1, True
    return firsts.view(bool)


def are_claimed(const uint32_t[::1] slots, const uint64_t[::1] hashes, const uint64_t[::1] wanted):
    marks = np.zeros(wanted.shape[0], np.uint8)
    cdef uint8_t[::1] mark = marks
    cdef Py_ssize_t i
    if hashes.shape[0]:
        with nogil:
            for i in range(wanted.shape[0]):
                mark[i] = slots[_probe(&slots[0], slots.shape[0] - 1, &hashes[0], hashes.shape[0], wanted[i])] != 0
    return marks.view(bool)


def slots_for(hashes, rows=None):
    """The slots for these rows, or for all."""
    slots = empty_slots(len(hashes))
    claim_slots(slots, hashes, np.arange(len(hashes)) if rows is None else rows)
    return slots


cdef inline void _add_narrow(
    const float* values, size_t width, const uint32_t* rows, size_t count, double* total
) noexcept nogil:
    cdef double[4] sums
    cdef size_t block, i, j
    for j in range(width):
        sums[0] = sums[1] = sums[2] = sums[3] = 0
        for block in range(count // 4):
            for i in range(4):
                sums[i] += values[rows[4 * block + i] * width + j]
        for i in range(count - count % 4, count):
            sums[0] += values[rows[i] * width + j]
        total[j] += (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void _add_wide(
    const float* values, size_t width, const uint32_t* rows, const float* times, size_t count, double* total
) noexcept nogil:
    cdef float[STRIP] sums
    cdef const float* row
    cdef size_t i, j, size, first, stop, start = 0
    while start < width:
        size, stop = min(<size_t>STRIP, width - start), 0
        while stop < count:
            first, stop = stop, min(stop + GROUP, count)
            memset(sums, 0, 4 * size)
            for i in range(first, stop):
                row = values + rows[min(i + 2, count - 1)] * width + start
                for j in range((size + 15) // 16):
                    prefetch(row + 16 * j)
                row = values + rows[i] * width + start
                for j in range(size):
                    sums[j] += times[i] * row[j]
            for j in range(size):
                total[start + j] += sums[j]
        start += size


cdef avx2_void _add_wide_avx2(
    const float* values, size_t width, const uint32_t* rows, const float* times, size_t count, double* total
) noexcept nogil:
    _add_wide(values, width, rows, times, count, total)


cdef class WordVectors:
    """What the tables share."""

    cdef Py_ssize_t find_rows(self, const uint64_t* wanted, size_t count, uint32_t* rows) noexcept nogil:
        """Write the rows of the hashes that have one, and return how many do."""
        return 0

    cdef Py_ssize_t add_vectors(
        self, const uint64_t* hashes, size_t count, double* total, Buffer* memory, Buffer* scratch
    ) except -1 nogil:
        """Add the vector of each hash that has one. Returns how many do."""
        return 0

    def find(self, uint64_t digest):
        """The row of one hash, or None."""
        cdef uint32_t row
        return row if self.find_rows(&digest, 1, &row) else None


@cython.final
cdef class WordTable(WordVectors):
    """Row i of `vectors` (float32 or float64) belongs to hashes[i]; `slots` is from claim_slots."""

    def __init__(self, hashes, slots, vectors):
        cdef const uint8_t[::1] raw = vectors.reshape(-1).view(np.uint8)
        if len(hashes) != len(vectors) or len(slots) == 0 or len(slots) & (len(slots) - 1):
            raise ValueError("the parts of the word table do not fit together")
        self._hashes = self.hashes = hashes
        self._slots = self.slots = slots
        self.vectors = vectors
        self.values = &raw[0] if raw.shape[0] else NULL
        self.doubles = vectors.itemsize == 8
        self.dimension = vectors.shape[1]

    cdef Py_ssize_t find_rows(self, const uint64_t* wanted, size_t count, uint32_t* rows) noexcept nogil:
        cdef size_t i, row, known = 0, mask = self._slots.shape[0] - 1, size = self._hashes.shape[0]
        if size == 0:
            return 0
        cdef const uint32_t* slots = &self._slots[0]
        cdef const uint64_t* hashes = &self._hashes[0]
        for i in range(count):  # a loop with no branch, so that its cache misses overlap
            rows[i] = slots[wanted[i] >> 32 & mask] - 1
        for i in range(count):
            row = rows[i]
            if unlikely(row >= size or hashes[row] != wanted[i]):
                row = <uint32_t>(slots[_probe(slots, mask, hashes, size, wanted[i])] - 1)
                if row >= size:
                    continue
            rows[known] = row
            known += 1
        return known

    cdef Py_ssize_t add_vectors(
        self, const uint64_t* hashes, size_t count, double* total, Buffer* memory, Buffer* scratch
    ) except -1 nogil:
        cdef uint32_t* rows = <uint32_t*>reserve(memory, 8 * (count + 8))
        cdef float* times = <float*>rows + count + 8
        cdef Py_ssize_t i, j, distinct, known = self.find_rows(hashes, count, rows)
        cdef const float* values = <const float*>self.values
        if self.doubles:
            for i in range(known):
                for j in range(self.dimension):
                    total[j] += (<const double*>self.values)[rows[i] * self.dimension + j]
        elif self.dimension < 8:
            _add_narrow(values, self.dimension, rows, known, total)
        else:
            for i in range(known):
                times[i] = 1
            distinct = remove_repeats(rows, times, known, scratch) if self.dimension > 64 else known
            if use_avx2:
                _add_wide_avx2(values, self.dimension, rows, times, distinct, total)
            else:
                _add_wide(values, self.dimension, rows, times, distinct, total)
        return known


@cython.final
cdef class CodedWordTable(WordVectors):
    """Vectors of 8-bit codes, with 5 bytes more for each word.

    The words lie in buckets by the low bits of their hashes. Within its bucket, a word is known by the high 32.
    """

    def __init__(self, bucket_edges, fingerprints, codes, levels):
        buckets = len(bucket_edges) - 1
        has_buckets = buckets > 0 and buckets & (buckets - 1) == 0 and bucket_edges.max() <= len(fingerprints)
        if not (has_buckets and len(fingerprints) == len(codes) and len(levels) == 256):
            raise ValueError("the parts of the word table do not fit together")
        self._edges = self.bucket_edges = bucket_edges
        self._fingerprints = self.fingerprints = fingerprints
        self._codes = self.codes = codes
        self._levels = self.levels = levels
        self.dimension = codes.shape[1]

    @staticmethod
    def of(hashes, codes, levels):
        buckets = 1 << int(len(hashes) // 8).bit_length()
        bucket_of = (hashes & np.uint64(buckets - 1)).astype(np.uint32)
        edges = np.append(0, np.cumsum(np.bincount(bucket_of, minlength=buckets))).astype(np.uint32)
        order = np.argsort(bucket_of, kind="stable")  # frequent words come first in a file, and so in their bucket
        return CodedWordTable(edges, (hashes >> np.uint64(32)).astype(np.uint32)[order], codes[order], levels)

    cdef Py_ssize_t find_rows(self, const uint64_t* wanted, size_t count, uint32_t* rows) noexcept nogil:
        cdef size_t i, row, stop, known = 0, mask = self._edges.shape[0] - 2
        if self._fingerprints.shape[0] == 0:
            return 0
        cdef const uint32_t* edges = &self._edges[0]
        cdef const uint32_t* fingerprints = &self._fingerprints[0]
        for i in range(count):  # a loop with no branch, so that its cache misses overlap
            prefetch(fingerprints + edges[wanted[i] & mask])
        for i in range(count):
            row, stop = edges[wanted[i] & mask], edges[(wanted[i] & mask) + 1]
            while row < stop and fingerprints[row] != wanted[i] >> 32:
                row += 1
            if row < stop:
                prefetch(&self._codes[row, 0])
                rows[known] = row
                known += 1
        return known

    cdef Py_ssize_t add_vectors(
        self, const uint64_t* hashes, size_t count, double* total, Buffer* memory, Buffer* scratch
    ) except -1 nogil:
        cdef uint32_t* rows = <uint32_t*>reserve(memory, 4 * count)
        cdef Py_ssize_t i, j, known = self.find_rows(hashes, count, rows)
        cdef const float* levels = &self._levels[0]
        cdef const uint8_t* codes
        for i in range(known):
            codes = &self._codes[rows[i], 0]
            for j in range(self.dimension):
                total[j] += levels[codes[j]]
        return known
