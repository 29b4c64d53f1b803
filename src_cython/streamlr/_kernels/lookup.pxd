cimport cython
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from .simd cimport prefetch


cdef struct Slots:
    const uint16_t* multipliers
    uint32_t mask
    uint64_t count
    const uint32_t* cells  # `width` for each slot: a key, then its payload. Slot 0 is all zeros.
    size_t width


@cython.final
cdef class FeatureTable:
    cdef Slots slots
    cdef readonly object cells, places
    cdef object _multipliers


cdef inline uint32_t slot_of(uint32_t key, uint32_t multiplier, uint64_t count) noexcept nogil:
    return 1 + (<uint32_t>(key * (multiplier * 0x9E3779B1U)) * count >> 32)


cdef inline void locate(Slots slots, const uint32_t* keys, size_t count, uint32_t* places) noexcept nogil:
    """Write where each key's cells start, if it is in the table, and begin to fetch them."""
    cdef size_t i
    for i in range(count):
        places[i] = slot_of(keys[i], slots.multipliers[keys[i] & slots.mask], slots.count) * slots.width
        prefetch(slots.cells + places[i])
