# The arithmetic of a linear model, shared by training and scoring.
#
# A feature with scale s and weights w is stored as the cells (s*s, s*w[0], s*w[1], ...). Adding up the
# cells of a row's features then gives both its squared length and its scores. Tables and score arrays
# have 8 floats of slack, because outputs are handled 8 at a time.

from libc.math cimport sqrtf
from libc.stdint cimport uint32_t

from .simd cimport float2, float8, lane, load8, load64, pair_from_bits, prefetch, splat8, store8, sum8


cdef struct Sparse:
    const uint32_t* places  # where each feature's cells start
    const float* values  # NULL if all are 1
    size_t count


cdef inline float2 _pair(const float* cells, const uint32_t* places, const uint32_t* keys, size_t i) noexcept nogil:
    if keys == NULL:
        return pair_from_bits(load64(cells + places[i]))
    return pair_from_bits(load64(cells + places[i]) & -<size_t>((<const uint32_t*>cells - 1)[places[i]] == keys[i]))


cdef inline float sum_pairs(const float* cells, Sparse row, const uint32_t* keys, float* score) noexcept nogil:
    """sum_cells for one output and no values. With `keys`, a feature counts only if its cells follow its key."""
    cdef float2 even = pair_from_bits(0), odd = pair_from_bits(0)
    cdef size_t i
    for i in range(row.count // 2):
        even += _pair(cells, row.places, keys, 2 * i)
        odd += _pair(cells, row.places, keys, 2 * i + 1)
    if row.count % 2:
        even += _pair(cells, row.places, keys, row.count - 1)
    even += odd
    score[0] = lane(even, 1)
    return lane(even, 0)


cdef inline float sum_cells(const float* cells, Sparse row, size_t outputs, float* scores) noexcept nogil:
    """Write the row's scores before normalization, and return its squared length."""
    if outputs == 1 and row.values == NULL:
        return sum_pairs(cells, row, NULL, scores)
    cdef size_t i, k
    cdef float value, length = 0
    cdef float8 low, high
    cdef const float* feature
    for i in range(row.count):
        feature, value = cells + row.places[i], 1 if row.values == NULL else row.values[i]
        prefetch(feature + outputs)
        length += feature[0] * value * value
    for k in range(0, outputs, 16):
        low = high = splat8(0)
        for i in range(row.count):
            feature, value = cells + row.places[i] + 1 + k, 1 if row.values == NULL else row.values[i]
            low += load8(feature) * splat8(value)
            if k + 8 < outputs:
                high += load8(feature + 8) * splat8(value)
        store8(scores + k, low)
        store8(scores + k + 8, high)
    return length


cdef inline float row_factor(float squared_length, bint normalize) noexcept nogil:
    return 1 / sqrtf(squared_length) if normalize and squared_length > 0 else 1


cdef inline float dot(const float* a, const float* b, size_t size) noexcept nogil:
    cdef float8 s0 = splat8(0), s1 = splat8(0), s2 = splat8(0), s3 = splat8(0)
    cdef float rest = 0
    cdef size_t i = 0
    while i + 32 <= size:
        s0 += load8(a + i) * load8(b + i)
        s1 += load8(a + i + 8) * load8(b + i + 8)
        s2 += load8(a + i + 16) * load8(b + i + 16)
        s3 += load8(a + i + 24) * load8(b + i + 24)
        i += 32
    while i + 8 <= size:
        s0 += load8(a + i) * load8(b + i)
        i += 8
    while i < size:
        rest += a[i] * b[i]
        i += 1
    s0 = (s0 + s1) + (s2 + s3)
    return sum8(s0) + rest


cdef inline void standardize(float* row, const float* centre, float scale, size_t size) noexcept nogil:
    """Centre and scale a mean vector in place. All zeros stands for no known word, and stays."""
    cdef size_t i = 0
    while i < size and row[i] == 0:
        i += 1
    for i in range(size if i < size else 0):
        row[i] = (row[i] - centre[i]) * scale
