# The arithmetic of a linear model, shared by training and scoring.
#
# A feature with value v in a row, scale s and weight w adds x*w to the score, where x = v*s / |row|. So
#     score = sum(v * s*w) / sqrt(sum(v*v * s*s)),
# and with (s*s, s*w[0], s*w[1], ...) stored for each feature, one pass gives both the length and the scores.
# An SGD step w -= step * x is then s*w -= step * v * s*s / |row|, so neither s nor w is ever needed alone.
#
# Tables and score arrays have 8 floats of slack, because outputs are handled 8 at a time. A row's offsets have
# AHEAD of slack, whose values do not matter.

from libc.math cimport sqrtf
from libc.stdint cimport uint32_t

from ..base.simd cimport float2, float8, lane, load8, load_pair, prefetch, splat8, store8, sum8, zero_pair


cdef enum:
    AHEAD = 16  # features that are being fetched while one is added
    MOST_VECTORS = 5  # of eight sums each, which stay in registers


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


cdef inline void _prefetch_vectors(const float* first, size_t vectors) noexcept nogil:
    cdef size_t k
    for k in range(0, vectors, 2):
        prefetch(first + 8 * k)
    if vectors > 1:
        prefetch(first + 8 * vectors - 1)


cdef inline float _sum_vectors(
    const float* table, SparseRow row, size_t done, size_t vectors, float* scores
) noexcept nogil:
    """Write eight scores for each vector, after the first `done`. The first call returns the squared length."""
    cdef float8[MOST_VECTORS] sums
    cdef const float* weights = table + 1 + done
    cdef float value, length = 0, one = 1
    cdef const float* values = row.values if row.values != NULL else <const float*>&one
    cdef size_t i, k, has_values = -<size_t>(row.values != NULL)  # a mask, which spares each feature a branch
    for k in range(vectors):
        sums[k] = splat8(0)
    for i in range(min(row.count, <size_t>AHEAD)):
        _prefetch_vectors(weights + row.offsets[i], vectors)
    for i in range(row.count):
        _prefetch_vectors(weights + row.offsets[i + AHEAD], vectors)
        value = values[i & has_values]
        if done == 0:
            length += table[row.offsets[i]] * value * value
        for k in range(vectors):
            sums[k] += load8(weights + row.offsets[i] + 8 * k) * splat8(value)
    for k in range(vectors):
        store8(scores + done + 8 * k, sums[k])
    return length


cdef inline float sum_weights(const float* table, SparseRow row, size_t outputs, float* scores) noexcept nogil:
    """Write the row's scores before normalization, and return its squared length."""
    if outputs == 1 and row.values == NULL:
        return _sum_pairs(table, row, scores)
    cdef float length = 0
    cdef size_t done
    for done in range(0, outputs, 40):
        # A constant count lets the compiler unroll each case.
        if outputs - done <= 8:
            length += _sum_vectors(table, row, done, 1, scores)
        elif outputs - done <= 16:
            length += _sum_vectors(table, row, done, 2, scores)
        elif outputs - done <= 24:
            length += _sum_vectors(table, row, done, 3, scores)
        elif outputs - done <= 32:
            length += _sum_vectors(table, row, done, 4, scores)
        else:
            length += _sum_vectors(table, row, done, MOST_VECTORS, scores)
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
