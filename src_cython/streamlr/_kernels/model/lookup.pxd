cimport cython
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t

from ..base.simd cimport gather_lanes, lanes8, load_lanes, prefetch, scale_lanes, store_lanes
from ..text.bloom cimport BloomFilter
from ..text.keys cimport is_word


cdef struct Slots:
    const uint16_t* multipliers
    uint32_t mask
    uint32_t count  # of the slots that a key can land on: all but the first and the last
    const uint32_t* data  # `width` numbers for each slot: a key, then its payload. Slot 0 is all zeros.
    uint32_t width


@cython.final
cdef class FeatureTable:
    cdef Slots layout
    cdef BloomFilter bloom
    cdef readonly object slots, multipliers, bloom_buckets


cdef inline uint32_t slot_of(uint32_t key, uint32_t multiplier, uint32_t count) noexcept nogil:
    return 1 + <uint32_t>(<uint64_t><uint32_t>(key * (multiplier * 0x9E3779B1U)) * count >> 32)


cdef inline void probe(Slots slots, const uint32_t* keys, size_t count, uint32_t* offsets, bint avx2) noexcept nogil:
    """Where in `data` each key's slot would start. Both arrays need 8 of slack."""
    cdef size_t i, block
    cdef lanes8 hashes
    if not avx2:
        for i in range(count):
            offsets[i] = slot_of(keys[i], slots.multipliers[keys[i] & slots.mask], slots.count) * slots.width
        return
    for block in range((count + 7) // 8):
        i = 8 * block
        gather_lanes(&hashes, slots.multipliers, 2, keys + i, slots.mask)
        hashes = load_lanes(keys + i) * 0x9E3779B1U * (hashes & 0xFFFFU)
        scale_lanes(&hashes, slots.count)
        store_lanes(offsets + i, (hashes + 1U) * slots.width)


cdef inline void locate(Slots slots, const uint32_t* keys, size_t count, uint32_t* offsets, bint avx2) noexcept nogil:
    """Where each key's slot starts, or 0 if it is not in the table."""
    cdef size_t i
    probe(slots, keys, count, offsets, avx2)
    for i in range(count):
        prefetch(slots.data + offsets[i])
    for i in range(count):  # a mask, since a branch on each key would be mispredicted
        offsets[i] &= -<uint32_t>(slots.data[offsets[i]] == keys[i])


cdef inline void count_unknown(
    Slots slots, const uint32_t* keys, size_t count, const uint32_t* offsets, int32_t* out
) noexcept nogil:
    """Write how many of the keys are words, and how many of those are not where `offsets` looked for them."""
    cdef size_t i
    cdef int32_t words = 0, unknown = 0
    for i in range(count):
        words += is_word(keys[i])
        unknown += is_word(keys[i]) & (slots.data[offsets[i]] != keys[i])
    out[0], out[1] = words, unknown
