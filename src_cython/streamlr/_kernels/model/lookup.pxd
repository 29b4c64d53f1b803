cimport cython
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from ..text.sieve cimport Sieve
from ..base.simd cimport gather_lanes, lanes8, load_lanes, prefetch, scale_lanes, store_lanes


cdef struct Slots:
    const uint16_t* multipliers
    uint32_t mask
    uint32_t count
    const uint32_t* cells  # `width` for each slot: a key, then its payload. Slot 0 is all zeros.
    uint32_t width


@cython.final
cdef class FeatureTable:
    cdef Slots slots
    cdef Sieve sieve
    cdef readonly object cells, places
    cdef object _multipliers, _sieve_cells

    cdef _fill_sieve(self, const uint32_t[::1] grams)


cdef inline uint32_t slot_of(uint32_t key, uint32_t multiplier, uint32_t count) noexcept nogil:
    return 1 + <uint32_t>(<uint64_t><uint32_t>(key * (multiplier * 0x9E3779B1U)) * count >> 32)


cdef inline void probe(Slots slots, const uint32_t* keys, size_t count, uint32_t* places, bint avx2) noexcept nogil:
    """Where each key's cells would start. Both arrays need 8 of slack."""
    cdef size_t i, block
    cdef lanes8 hashes
    if not avx2:
        for i in range(count):
            places[i] = slot_of(keys[i], slots.multipliers[keys[i] & slots.mask], slots.count) * slots.width
        return
    for block in range((count + 7) // 8):
        i = 8 * block
        gather_lanes(&hashes, slots.multipliers, 2, keys + i, slots.mask)
        hashes = load_lanes(keys + i) * 0x9E3779B1U * (hashes & 0xFFFFU)
        scale_lanes(&hashes, slots.count)
        store_lanes(places + i, (hashes + 1U) * slots.width)


cdef inline void locate(Slots slots, const uint32_t* keys, size_t count, uint32_t* places, bint avx2) noexcept nogil:
    """Where each key's cells start, or 0 if it is not in the table."""
    cdef size_t i
    probe(slots, keys, count, places, avx2)
    for i in range(count):
        prefetch(slots.cells + places[i])
    for i in range(count):
        places[i] &= -<uint32_t>(slots.cells[places[i]] == keys[i])
