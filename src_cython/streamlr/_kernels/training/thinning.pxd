# Keeping some of a row's features, by a hash of their offsets.
from libc.stdint cimport uint32_t

from ..base.simd cimport (
    first_lanes, fold_multiply, lanes8, load_lanes, lower_lanes, splat_lanes, store_chosen, zero_lanes,
)
from ..model.linear cimport SparseRow

cdef enum:
    RUN = 128  # neighbouring features in one half; with fewer, two threads would fight over the cache lines between


cdef struct Choice:
    # A feature stays if (offset ^ salt) * factor + shift >= least.
    uint32_t salt, factor, shift, least


cdef struct Room:
    # For a row's features, and 8 more.
    uint32_t* offsets
    float* values


cdef inline Choice dropping(uint32_t chance, uint32_t seed) noexcept nogil:
    """A random share of the features; the chance is in 2^32."""
    return Choice(seed ^ 0x85EBCA6BU, <uint32_t>fold_multiply(seed + 1ULL, 0x9E3779B97F4A7C15ULL) | 1, 0, chance)


cdef inline Choice half(uint32_t number, size_t outputs) noexcept nogil:
    """Half 0 or 1 of the features. The hash's top bit flips after each run."""
    return Choice(0, 0x80000000U // (<size_t>RUN * (outputs + 1)) + 1, number << 31, 0x80000000U)


cdef inline size_t _thin_avx2(SparseRow row, Choice choice, Room room) noexcept nogil:
    cdef size_t block, kept = 0
    cdef lanes8 lanes, goes
    cdef uint32_t stays
    for block in range((row.count + 7) // 8):
        lanes = load_lanes(row.offsets + 8 * block)
        goes = lower_lanes((lanes ^ choice.salt) * choice.factor + choice.shift, splat_lanes(choice.least))
        stays = zero_lanes(&goes) & first_lanes(row.count - 8 * block)
        if row.values != NULL:
            goes = load_lanes(<const uint32_t*>row.values + 8 * block)
            store_chosen(<uint32_t*>room.values + kept, &goes, stays)
        kept += store_chosen(room.offsets + kept, &lanes, stays)
    return kept


cdef inline size_t _thin(SparseRow row, Choice choice, Room room) noexcept nogil:
    cdef size_t i, kept = 0
    cdef uint32_t offset
    for i in range(row.count):  # written in any case, since a branch would be mispredicted
        room.offsets[kept] = offset = row.offsets[i]
        if row.values != NULL:
            room.values[kept] = row.values[i]
        kept += (offset ^ choice.salt) * choice.factor + choice.shift >= choice.least
    return kept


cdef inline SparseRow thinned(SparseRow row, Choice choice, Room room, bint avx2) noexcept nogil:
    """The chosen features, in the room, which may be where the row lies. The row's arrays need 8 of slack."""
    row.count, row.offsets = _thin_avx2(row, choice, room) if avx2 else _thin(row, choice, room), room.offsets
    if row.values != NULL:
        row.values = room.values
    return row
