# The arithmetic of a linear model, shared by training and scoring.
#
# A feature with value v in a row, scale s and weight w adds x*w to the score, where x = v*s / |row|. So
#     score = sum(v * s*w) / sqrt(sum(v*v * s*s)),
# and with (s*s, s*w[0], s*w[1], ...) stored for each feature, one pass gives both the length and the scores.
# An SGD step w -= step * x is then s*w -= step * v * s*s / |row|, so neither s nor w is ever needed alone.
#
# Tables and score arrays have 8 floats of slack, because outputs are handled 8 at a time.

from libc.math cimport sqrtf
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from ..base.simd cimport float2, float8, lane, load8, load_pair, prefetch, splat8, store8, sum8, unlikely, zero_pair


cdef enum:
    TILE = 16  # features added at a time, few enough to stay in the first cache while the next are fetched
    COPIED = 24  # entries at a time
    GATHERED = 512


cdef struct SparseRow:
    const uint32_t* offsets  # where each feature starts in its table
    const float* values  # NULL if all are 1
    size_t count


cdef struct CodedWeights:
    # A slot's payload is its first entry's number << 8 | the code of s*s. Its entries end where the next slot's start.
    # An entry is the code of s*w, then its output. The output after the last stands for all of them.
    const uint8_t* entries  # with 48 bytes of slack
    size_t entry_bytes  # 2 or 3
    const float* weight_levels
    const float* scale_levels  # the first is 0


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


cdef inline void _add_long_entries(
    const CodedWeights* coded, const uint32_t* payloads, SparseRow row, float* scores
) noexcept nogil:
    """For entries of 3 bytes."""
    cdef size_t i
    cdef uint32_t entry, number
    cdef float value
    for i in range(row.count):
        value = 1 if row.values == NULL else row.values[i]
        for number in range(payloads[row.offsets[i]] >> 8, payloads[row.offsets[i] + 2] >> 8):
            memcpy(&entry, coded.entries + 3 * number, 4)
            scores[entry >> 8 & 0xFFFF] += coded.weight_levels[entry & 0xFF] * value


cdef inline void _add_gathered(
    const CodedWeights* coded, const uint8_t* entries, const float* values, size_t count, float* scores
) noexcept nogil:
    cdef size_t i
    cdef const float* levels = coded.weight_levels
    if values == NULL:
        for i in range(count):
            scores[entries[2 * i + 1]] += levels[entries[2 * i]]
    else:
        for i in range(count):
            scores[entries[2 * i + 1]] += levels[entries[2 * i]] * values[i]


cdef inline void _add_short_entries(
    const CodedWeights* coded, const uint32_t* payloads, SparseRow row, float* scores
) noexcept nogil:
    """For entries of 2 bytes. A loop over each feature's few would end unpredictably, so they are first copied
    together, a fixed number at a time, and then added in one long loop."""
    cdef uint8_t[2 * (GATHERED + COPIED)] entries
    cdef float[GATHERED + COPIED] value_room
    cdef float* values = NULL if row.values == NULL else &value_room[0]
    cdef size_t i, k, first, stop, count = 0
    for i in range(row.count):
        first, stop = payloads[row.offsets[i]] >> 8, payloads[row.offsets[i] + 2] >> 8
        while True:
            memcpy(&entries[2 * count], coded.entries + 2 * first, 2 * COPIED)
            if values != NULL:
                for k in range(0, <size_t>COPIED, 8):
                    store8(values + count + k, splat8(row.values[i]))
            count += min(stop - first, <size_t>COPIED)
            if unlikely(count >= GATHERED):
                _add_gathered(coded, entries, values, count, scores)
                count = 0
            first += COPIED
            if first >= stop:
                break
    _add_gathered(coded, entries, values, count, scores)


cdef inline float sum_coded_weights(
    const CodedWeights* coded, const uint32_t* payloads, SparseRow row, size_t outputs, float* scores
) noexcept nogil:
    """sum_weights for sparse 8-bit weights. `scores` needs room for any output that an entry could name."""
    cdef size_t i, k
    cdef uint32_t payload
    cdef float value, length = 0
    memset(scores, 0, 4 * (outputs + 1))
    for i in range(row.count):
        payload, value = payloads[row.offsets[i]], 1 if row.values == NULL else row.values[i]
        prefetch(coded.entries + (payload >> 8) * coded.entry_bytes)
        length += coded.scale_levels[payload & 0xFF] * value * value
    if coded.entry_bytes == 2:
        _add_short_entries(coded, payloads, row, scores)
    else:
        _add_long_entries(coded, payloads, row, scores)
    for k in range(outputs):
        scores[k] += scores[outputs]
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
