"""Word vectors by token hash. The same table serves a mapped index and a model's folded vectors."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from .simd cimport avx2_void, float8, load8, portable_void, prefetch, splat8, store8, unlikely, use_avx2

import numpy as np


cdef enum:
    GROUP = 16  # rows added in float32 before the sum moves to float64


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


def slots_for(hashes, rows=None):
    """The slots for these rows, or for all."""
    slots = empty_slots(len(hashes))
    claim_slots(slots, hashes, np.arange(len(hashes)) if rows is None else rows)
    return slots


cdef inline void _add_floats(
    const float* values, size_t width, const uint32_t* rows, size_t count, double* total
) noexcept nogil:
    cdef const float* group[GROUP]
    cdef float[16] lanes
    cdef float8 low, high
    cdef double rest
    cdef size_t i, j, k, size, ahead, done = 0
    while done < count and width >= 16:
        size = min(<size_t>GROUP, count - done)
        ahead = min(<size_t>GROUP, count - done - size)
        for i in range(size):
            group[i] = values + rows[done + i] * width
        done += size
        for j in range(0, width - 15, 16):
            low = high = splat8(0)
            for i in range(ahead):
                prefetch(values + rows[done + i] * width + j + 15)
            for i in range(size):
                low += load8(group[i] + j)
                high += load8(group[i] + j + 8)
            store8(lanes, low)
            store8(&lanes[8], high)
            for k in range(16):
                total[j + k] += lanes[k]
        for j in range(width - width % 16, width):
            lanes[0] = 0
            for i in range(size):
                lanes[0] += group[i][j]
            total[j] += lanes[0]
    for j in range(width if width < 16 else 0):
        rest = 0
        for i in range(count):
            rest += values[rows[i] * width + j]
        total[j] += rest


cdef avx2_void _add_avx2(const float* v, size_t w, const uint32_t* rows, size_t n, double* total) noexcept nogil:
    _add_floats(v, w, rows, n, total)


cdef portable_void _add_portable(
    const float* v, size_t w, const uint32_t* rows, size_t n, double* total
) noexcept nogil:
    _add_floats(v, w, rows, n, total)


@cython.final
cdef class WordTable:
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

    cdef Py_ssize_t find_known(self, const uint64_t* wanted, Py_ssize_t count, uint32_t* rows) noexcept nogil:
        """Write the rows of the hashes that have one, and return how many do."""
        cdef size_t mask = self._slots.shape[0] - 1, size = self._hashes.shape[0]
        if size == 0:
            return 0
        cdef const uint32_t* slots = &self._slots[0]
        cdef const uint64_t* hashes = &self._hashes[0]
        cdef Py_ssize_t i, known = 0
        for i in range(count):
            prefetch(slots + (wanted[i] >> 32 & mask))
        for i in range(count):
            rows[known] = slots[_probe(slots, mask, hashes, size, wanted[i])] - 1
            if not unlikely(rows[known] >= size):
                known += 1
        return known

    cdef void add_rows(self, const uint32_t* rows, Py_ssize_t count, double* total) noexcept nogil:
        cdef Py_ssize_t i, j
        if self.doubles:
            for i in range(count):
                for j in range(self.dimension):
                    total[j] += (<const double*>self.values)[rows[i] * self.dimension + j]
        elif use_avx2:
            _add_avx2(<const float*>self.values, self.dimension, rows, count, total)
        else:
            _add_portable(<const float*>self.values, self.dimension, rows, count, total)

    def find(self, uint64_t digest):
        """The row of one hash, or None."""
        cdef uint32_t row
        return row if self.find_known(&digest, 1, &row) else None
