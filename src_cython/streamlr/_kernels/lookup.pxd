cimport cython
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from .simd cimport equal_lanes, gather_lanes, gather_masked, lanes8, load_lanes, scale_lanes, store_lanes


cdef struct Slots:
    const uint16_t* multipliers
    uint32_t mask
    uint32_t count
    const uint32_t* cells  # `width` for each slot: a key, then its payload. Slot 0 is all zeros.
    uint32_t width


@cython.final
cdef class FeatureTable:
    cdef Slots slots
    cdef readonly object cells, places
    cdef object _multipliers


cdef inline uint32_t slot_of(uint32_t key, uint32_t multiplier, uint32_t count) noexcept nogil:
    return 1 + <uint32_t>(<uint64_t><uint32_t>(key * (multiplier * 0x9E3779B1U)) * count >> 32)


cdef inline void probe(Slots slots, const uint32_t* keys, size_t count, uint32_t* places, bint avx2) noexcept nogil:
    """slot_of, eight keys at a time, as the place of each slot's first cell. Both arrays need 8 of slack."""
    cdef size_t i, block
    cdef lanes8 hashes
    for block in range((count + 7) // 8):
        i = 8 * block
        hashes = load_lanes(keys + i) * 0x9E3779B1U * gather_masked(slots.multipliers, keys + i, slots.mask)
        scale_lanes(&hashes, slots.count, avx2)
        store_lanes(places + i, (hashes + 1U) * slots.width)


cdef inline void locate(Slots slots, const uint32_t* keys, size_t count, uint32_t* places, bint avx2) noexcept nogil:
    """Where each key's cells start, or 0 if it is not in the table."""
    cdef size_t i, block
    cdef lanes8 matches
    probe(slots, keys, count, places, avx2)
    for block in range((count + 7) // 8):  # so short a loop keeps many cache misses in flight at once
        i = 8 * block
        matches = equal_lanes(gather_lanes(slots.cells, places + i), load_lanes(keys + i))
        store_lanes(places + i, load_lanes(places + i) & matches)
