"""Turning packed rows into the small problem of one node, and its weights into entries."""

cimport cython
from libc.math cimport fabsf, log2f, sqrtf
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from ..base.buffers cimport Memory, reserve
from ..model.losses cimport are_soft
from ..training.rows cimport (
    Packed, after_features, dense_of, fields_of, rare_of, targets_of, unpack_offsets, values_of,
)
from .entries cimport CODE_BITS, LOWEST_EXPONENT, SIGN_BIT, STEPS_PER_DOUBLING

import numpy as np


def weight_levels():
    """The weight that each code stands for."""
    sizes = np.exp2(np.arange(SIGN_BIT) / <double>STEPS_PER_DOUBLING + LOWEST_EXPONENT)
    return np.concatenate([sizes, -sizes]).astype(np.float32)


def route_rows(
    const uint32_t[::1] packed, const int64_t[::1] starts, const int32_t[::1] ancestors, int32_t first, int32_t count
):
    """Copy each row once for each of these nodes that one of its labels lies under, as `ancestors` says.

    Returns the copies sorted by node, and each node's units and rows.
    """
    totals = np.zeros((2, count), np.int64)
    cdef int64_t[:, ::1] total = totals
    cdef int64_t[::1] cursor, last_row
    cdef Memory out = Memory()
    cdef const Packed* row
    cdef Py_ssize_t index, target, child
    cdef bint copying
    for copying in (False, True):
        cursor, last_row = np.cumsum(totals[0]) - totals[0], np.full(count, -1)
        reserve(&out.buffer, 4 * totals[0].sum())
        with nogil:
            for index in range(starts.shape[0]):
                row = <const Packed*>&packed[starts[index]]
                for target in range(row.target_count):
                    child = ancestors[targets_of(row)[target]] - first
                    if not 0 <= child < count or last_row[child] == index:
                        continue
                    last_row[child] = index
                    if copying:
                        memcpy(<uint32_t*>out.buffer.data + cursor[child], row, 4 * row.size)
                        cursor[child] += row.size
                    else:
                        total[0, child] += row.size
                        total[1, child] += 1
    return out.array(totals[0].sum(), np.uint32), totals[0], totals[1]


@cython.final
cdef class Renumbering:
    """Numbers the features that reach a node from 0, as they are met. One worker uses it for node after node."""

    cdef uint32_t[::1] _numbers  # + 1, or 0 for a feature not met
    cdef uint32_t[::1] _features
    cdef uint32_t _count

    def __init__(self, Py_ssize_t features):
        self._numbers, self._features = np.zeros((2, features + 1), np.uint32)

    def features(self):
        return np.array(self._features[:self._count])

    def clear(self):
        np.asarray(self._numbers)[self.features()] = 0
        self._count = 0

    cdef inline void _renumber(self, uint32_t* features, size_t count) noexcept nogil:
        cdef size_t i
        cdef uint32_t number, met = self._count
        for i in range(count):  # written in any case, since a branch would be mispredicted
            number = self._numbers[features[i]]
            self._features[met] = features[i]
            met += number == 0
            number = number if number else met
            self._numbers[features[i]], features[i] = number, number - 1
        self._count = met

    def rows(
        self, const uint32_t[::1] packed, const int64_t[::1] starts, const int32_t[::1] ancestors, int32_t first,
        int32_t count,
    ):
        """The rows and their starts, with these nodes, counted from 0, in place of the labels under them."""
        new_starts = np.empty(starts.shape[0], np.int64)
        cdef int64_t[::1] start = new_starts
        cdef Memory out = Memory()
        cdef const Packed* row
        cdef Packed* copy
        cdef Py_ssize_t index, target, child, size = 0
        with nogil:
            reserve(&out.buffer, 8 * packed.shape[0] + 64)  # a feature's number grows from 16 bits to 32 at most
            for index in range(starts.shape[0]):
                row, copy = <const Packed*>&packed[starts[index]], <Packed*>(<uint32_t*>out.buffer.data + size)
                copy[0] = row[0]
                copy.rare_count, copy.common_count, copy.target_count = row.rare_count + row.common_count, 0, 0
                if are_soft(targets_of(row), row.target_count):  # a stand-in's, which are for these nodes already
                    memcpy(targets_of(copy), targets_of(row), 4 * row.target_count)
                    copy.target_count = row.target_count
                else:
                    for target in range(row.target_count):
                        child = ancestors[targets_of(row)[target]] - first
                        if 0 <= child < count:
                            targets_of(copy)[copy.target_count] = child
                            copy.target_count += 1
                memcpy(dense_of(copy), dense_of(row), 4 * (row.dense_units + row.field_count))
                self._renumber(fields_of(copy), row.field_count + unpack_offsets(row, 1, rare_of(copy)))
                copy.size = after_features(copy) - <uint32_t*>copy
                if values_of(row) != NULL:
                    memcpy(after_features(copy), values_of(row), 4 * copy.rare_count)
                    copy.size += copy.rare_count
                start[index], size = size, size + copy.size
        return out.array(size, np.uint32), new_starts


def strong_weights(const float[:, ::1] table, const uint32_t[::1] features, uint32_t first, float least):
    """A pair of feature and entry for each weight above `least`, from a training table whose outputs are nodes."""
    cdef Memory out = Memory()
    cdef uint32_t* pair
    cdef const float* scaled
    cdef Py_ssize_t i, k, count = 0, outputs = table.shape[1] - 1
    cdef float scale, bound, steps
    with nogil:
        for i in range(table.shape[0]):
            scale, scaled = sqrtf(table[i, 0]), &table[i, 1]
            bound = least * scale
            pair = <uint32_t*>reserve(&out.buffer, 8 * (count + outputs)) + 2 * count
            for k in range(outputs):
                if fabsf(scaled[k]) > bound:
                    steps = (log2f(fabsf(scaled[k]) / scale) - LOWEST_EXPONENT) * STEPS_PER_DOUBLING + 0.5
                    pair[0], pair[1] = features[i], (first + k) << <int>CODE_BITS
                    pair[1] |= <uint32_t>SIGN_BIT if scaled[k] < 0 else 0
                    pair[1] |= <uint32_t>max(0, min(steps, SIGN_BIT - 1))
                    pair, count = pair + 2, count + 1
    return out.array(2 * count, np.uint32).reshape(-1, 2)


def place_entries(const uint32_t[:, ::1] pairs, uint32_t[::1] cursors, uint32_t[::1] entries=None):
    """Write each entry where its feature's cursor is, and move that on. Without `entries`, this only counts."""
    cdef Py_ssize_t i
    cdef bint writing = entries is not None
    with nogil:
        for i in range(pairs.shape[0]):
            if writing:
                entries[cursors[pairs[i, 0]]] = pairs[i, 1]
            cursors[pairs[i, 0]] += 1
