# The arithmetic of a linear model, shared by training and scoring.
#
# A feature with value v in a row, scale s and weight w adds x*w to the score, where x = v*s / |row|. So
#     score = sum(v * s*w) / sqrt(sum(v*v * s*s)),
# and with (s*s, s*w[0], s*w[1], ...) stored for each feature, one pass gives both the length and the scores.
# An SGD step w -= step * x is then s*w -= step * v * s*s / |row|, so neither s nor w is ever needed alone.
#
# Tables and score arrays have 8 floats of slack, because outputs are handled 8 at a time.

from libc.math cimport sqrtf
from libc.stdint cimport uint32_t

from ..base.simd cimport float2, float8, lane, load8, load_pair, prefetch, splat8, store8, sum8, zero_pair


cdef enum:
    TILE = 16  # features added at a time, few enough to stay in the first cache while the next are fetched


cdef struct SparseRow:
    const uint32_t* offsets  # where each feature starts in its table
    const float* values  # NULL if all are 1
    size_t count


cdef inline float _sum_pairs(const float* table, SparseRow row, float* score) noexcept nogil:
    """sum_weights for one output and no values. It adds in the order of eight lanes, as the scorer's AVX2 loop does."""
    cdef float2[8] sums
    cdef size_t block, i, whole = row.count - row.count % 8
    for i in range(8):
        sums[i] = zero_pair()
    for block in range(row.count // 8):
        for i in range(8):
            sums[i] += load_pair(table + row.offsets[8 * block + i])
    for i in range(8):
        if whole + i < row.count:
            sums[i] += load_pair(table + row.offsets[whole + i])
    cdef float2 total = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
    score[0] = lane(total, 1)
    return lane(total, 0)


cdef inline void _prefetch_feature(const float* feature, size_t outputs) noexcept nogil:
    prefetch(feature)
    prefetch(feature + min(outputs, <size_t>16))
    prefetch(feature + min(outputs + 7, <size_t>32))


cdef inline float sum_weights(const float* table, SparseRow row, size_t outputs, float* scores) noexcept nogil:
    """Write the row's scores before normalization, and return its squared length."""
    if outputs == 1 and row.values == NULL:
        return _sum_pairs(table, row, scores)
    cdef size_t i, k, first, stop = 0
    cdef float value, length = 0
    cdef float8 low, high
    cdef const float* feature
    for k in range(0, outputs, 16):
        store8(scores + k, splat8(0))
        store8(scores + k + 8, splat8(0))
    for i in range(min(row.count, <size_t>TILE)):
        _prefetch_feature(table + row.offsets[i], outputs)
    while stop < row.count:
        first, stop = stop, min(stop + TILE, row.count)
        for i in range(first, stop):
            if i + TILE < row.count:
                _prefetch_feature(table + row.offsets[i + TILE], outputs)
            value = 1 if row.values == NULL else row.values[i]
            length += table[row.offsets[i]] * value * value
        for k in range(0, outputs, 16):
            low = load8(scores + k)
            high = load8(scores + k + 8)
            for i in range(first, stop):
                feature, value = table + row.offsets[i] + 1 + k, 1 if row.values == NULL else row.values[i]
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
    if i < size:
        for i in range(size):
            row[i] = (row[i] - centre[i]) * scale
