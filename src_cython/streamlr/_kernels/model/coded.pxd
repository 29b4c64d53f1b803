# The sums of linear.pxd, for sparse 8-bit weights.
#
# A slot's payload is its first entry's number << 8 | the code of s*s. Its entries end where the next slot's start.
# An entry is the code of s*w, then its output. The output after the last stands for all of them.
#
# The frequent features have most of the entries that a text meets. So one that would have many has a full row in
# their place, which is added eight outputs at a time: a float, and for each output a signed byte to multiply it by.
from libc.stdint cimport int8_t, uint8_t, uint32_t
from libc.string cimport memcpy

from ..base.simd cimport float8, load8, load_signed_bytes, prefetch, splat8, store8, unlikely
from .linear cimport SparseRow

cdef enum:
    COPIED = 8  # entries at a time
    GATHERED = 512


cdef struct CodedWeights:
    const uint8_t* entries  # with 32 bytes of slack
    size_t entry_bytes  # 2 or 3
    uint32_t row_entries  # the room of a full row, which no list of entries fills
    const float* weight_levels
    const float* scale_levels  # the first is 0


cdef struct EntryRange:
    # The entries of one feature of a text.
    uint32_t first, stop
    float value


cdef inline void _add_rows(
    const CodedWeights* coded, const EntryRange* ranges, size_t count, size_t done, size_t outputs, float* scores,
    bint avx2,
) noexcept nogil:
    """Write the scores after the first `done`: so many, but at most 40, whose sums fit the registers."""
    cdef float8[5] sums
    cdef float8 multiples
    cdef const uint8_t* row
    cdef float unit
    cdef size_t i, k
    for k in range(5):
        sums[k] = splat8(0)
    for i in range(count):
        row = coded.entries + ranges[i].first * coded.entry_bytes
        memcpy(&unit, row, 4)
        unit *= ranges[i].value
        for k in range(5):
            if 8 * k < outputs:
                load_signed_bytes(&multiples, <const int8_t*>row + 4 + done + 8 * k, avx2)
                sums[k] += multiples * splat8(unit)
    for k in range(5):
        if 8 * k < outputs:
            store8(scores + done + 8 * k, sums[k])


cdef inline void _add_long_entries(
    const CodedWeights* coded, const EntryRange* ranges, size_t count, float* scores
) noexcept nogil:
    """For entries of 3 bytes."""
    cdef size_t i
    cdef uint32_t entry, number
    for i in range(count):
        for number in range(ranges[i].first, ranges[i].stop):
            memcpy(&entry, coded.entries + 3 * number, 4)
            scores[entry >> 8 & 0xFFFF] += coded.weight_levels[entry & 0xFF] * ranges[i].value


cdef inline void _add_gathered(
    const CodedWeights* coded, const uint8_t* entries, const float* values, size_t count, float* scores
) noexcept nogil:
    cdef size_t i
    cdef const float* levels = coded.weight_levels
    for i in range(count):
        scores[entries[2 * i + 1]] += levels[entries[2 * i]] * values[i]


cdef inline void _add_short_entries(
    const CodedWeights* coded, const EntryRange* ranges, size_t count, float* scores
) noexcept nogil:
    """For entries of 2 bytes. A loop over each feature's few would end unpredictably, so they are first copied
    together, a fixed number at a time, and then added in one long loop."""
    cdef uint8_t[2 * (GATHERED + COPIED)] entries
    cdef float[GATHERED + COPIED] values
    cdef size_t i, first, gathered = 0
    for i in range(count):
        first = ranges[i].first
        while first < ranges[i].stop:
            memcpy(&entries[2 * gathered], coded.entries + 2 * first, 2 * COPIED)
            store8(&values[gathered], splat8(ranges[i].value))
            gathered += min(ranges[i].stop - first, <size_t>COPIED)
            if unlikely(gathered >= GATHERED):
                _add_gathered(coded, entries, values, gathered, scores)
                gathered = 0
            first += COPIED
    _add_gathered(coded, entries, values, gathered, scores)


cdef inline float sum_coded_weights(
    const CodedWeights* coded, const uint32_t* payloads, SparseRow row, size_t outputs, EntryRange* ranges,
    float* scores, bint avx2,
) noexcept nogil:
    """Like sum_weights. `ranges` needs room for one more than the row's features, and `scores` for any output that
    an entry could name."""
    cdef size_t i, k, entry_bytes = coded.entry_bytes
    cdef uint32_t payload, row_entries = coded.row_entries
    cdef const uint8_t* entries = coded.entries
    cdef const float* scale_levels = coded.scale_levels
    cdef float length = 0
    cdef EntryRange own
    cdef EntryRange* full = ranges  # full rows go to the front, and lists of entries to the back
    cdef EntryRange* listed = ranges + row.count
    for i in range(row.count):  # written to both and counted in one, since a branch would be mispredicted
        payload, own.value = payloads[row.offsets[i]], 1 if row.values == NULL else row.values[i]
        own.first, own.stop = payload >> 8, payloads[row.offsets[i] + 2] >> 8
        prefetch(entries + own.first * entry_bytes)
        prefetch(entries + own.stop * entry_bytes - 1)
        length += scale_levels[payload & 0xFF] * own.value * own.value
        full[0] = listed[0] = own
        full += own.stop - own.first == row_entries
        listed -= own.stop - own.first - 1 < row_entries - 1
    for k in range(0, outputs, 40):
        _add_rows(coded, ranges, full - ranges, k, outputs - k, scores, avx2)
    scores[outputs] = 0
    if entry_bytes == 2:
        _add_short_entries(coded, listed + 1, ranges + row.count - listed, scores)
    else:
        _add_long_entries(coded, listed + 1, ranges + row.count - listed, scores)
    for k in range(outputs):
        scores[k] += scores[outputs]
    return length
