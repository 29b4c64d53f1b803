"""Leaving each of a row's keys once, exactly.

In each round every key writes its position to a small table. The last writer to a slot stays, and its
copies go. Other keys that met in that slot are displaced to the next round, which hashes them anew.
Unlike a hash set, this has no branch to mispredict and nothing to clear.
"""

from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t
from libc.string cimport memcpy

from ..base.buffers cimport Buffer, reserve
from ..base.simd cimport (
    avx2_void, first_lanes, gather_lanes, lane_numbers, lanes8, load_lanes, store_chosen, store_lanes, unlikely,
    use_avx2, zero_lanes,
)


cdef enum:
    SMALL_BITS = 13  # a table of this many bits fits the first cache


cdef struct Round:
    uint32_t* keys
    float* counts
    size_t count, kept, left
    uint32_t salt
    int bits
    uint32_t* table
    uint32_t* displaced
    uint32_t* spare  # two arrays like `keys`


cdef inline size_t _padded(size_t count) noexcept nogil:
    return count // 8 * 8 + 8


cdef inline void _round(Round* r, bint counting) noexcept nogil:
    cdef size_t i, last, count = r.count, kept = 0, left = 0
    cdef uint32_t key, salt = r.salt, shift = 32 - r.bits
    cdef uint32_t* keys = r.keys
    cdef uint32_t* table = r.table
    cdef float* counts = r.counts
    for i in range(count):
        table[keys[i] * salt >> shift] = i
    for i in range(count):
        key = keys[i]
        last = table[key * salt >> shift]
        if unlikely(keys[last] != key):
            if counting:
                (<float*>r.spare)[left] = counts[i]
            r.displaced[left] = key
            left += 1
        elif counting and last != i:
            counts[last] += counts[i]
        keys[kept] = key
        if counting:
            counts[kept] = counts[i]
        kept += last == i
    if counting:
        memcpy(counts + kept, r.spare, 4 * left)
    r.kept, r.left = kept, left


cdef inline void _move_counts_avx2(
    Round* r, const uint8_t* stays, const uint8_t* moves, const uint32_t* last_writers, uint32_t* spare
) noexcept nogil:
    """Add the counts of copies to those that stay, and put them where their keys will be."""
    cdef size_t i, block, blocks = (r.count + 7) // 8, copies = 0, kept = 0, left = 0
    cdef float* counts = r.counts
    cdef lanes8 own, positions = lane_numbers()
    for block in range(blocks):
        copies += store_chosen(
            spare + copies, &positions, ~(stays[block] | moves[block]) & first_lanes(r.count - 8 * block)
        )
        positions += 8
    for i in range(copies):
        counts[last_writers[spare[i]]] += counts[spare[i]]
    for block in range(blocks):
        own = load_lanes(<uint32_t*>counts + 8 * block)
        kept += store_chosen(<uint32_t*>counts + kept, &own, stays[block])
        left += store_chosen(spare + left, &own, moves[block])
    memcpy(counts + kept, spare, 4 * left)


cdef avx2_void _small_round_avx2(Round* r) noexcept nogil:
    """The same result, eight keys at a time. An entry holds the rest of the hash beside the position."""
    cdef size_t i, block, count = r.count, blocks = (count + 7) // 8, kept = 0, left = 0
    cdef uint8_t[1 << SMALL_BITS >> 3] stays, moves  # a bit for each key
    cdef uint32_t salt = r.salt, bits = r.bits
    cdef uint32_t* keys = r.keys
    cdef uint32_t* table = r.table
    cdef uint32_t* displaced = r.displaced
    cdef uint32_t* slots = r.spare
    cdef uint32_t* entries = r.spare + _padded(count)
    cdef lanes8 hashes, difference, own, positions = lane_numbers()
    for block in range(blocks):
        hashes = load_lanes(keys + 8 * block) * salt
        store_lanes(slots + 8 * block, hashes >> (32U - bits))
        store_lanes(entries + 8 * block, hashes << bits | positions)
        positions += 8
    for i in range(count):
        table[slots[i]] = entries[i]
    for block in range(blocks):
        gather_lanes(&difference, table, 4, slots + 8 * block, UINT32_MAX)
        store_lanes(slots + 8 * block, difference & (1U << bits) - 1U)  # from here on, the last writers
        difference ^= load_lanes(entries + 8 * block)
        stays[block] = zero_lanes(&difference)
        difference >>= bits
        moves[block] = ~zero_lanes(&difference)
    stays[blocks - 1] &= first_lanes(count + 8 - 8 * blocks)
    moves[blocks - 1] &= first_lanes(count + 8 - 8 * blocks)
    if r.counts != NULL:
        _move_counts_avx2(r, stays, moves, slots, entries)
    for block in range(blocks):
        own = load_lanes(keys + 8 * block)
        kept += store_chosen(keys + kept, &own, stays[block])
        left += store_chosen(displaced + left, &own, moves[block])
    r.kept, r.left = kept, left


cdef Py_ssize_t remove_repeats(uint32_t* keys, float* counts, size_t count, Buffer* scratch) except -1 nogil:
    """Works in place, adding up `counts` unless that is NULL, and returns the new count. Both need 8 of slack."""
    cdef Round r
    r.keys, r.counts, r.count, r.salt, r.bits = keys, counts, count, 0x85EBCA6BU, 9
    while <size_t>1 << r.bits < (4 * count if r.bits < SMALL_BITS else count):
        r.bits += 1
    cdef bint is_small = r.bits <= SMALL_BITS
    cdef size_t spare = 2 * _padded(count) if is_small else count if counts != NULL else 0
    r.table = <uint32_t*>reserve(scratch, 4 * ((<size_t>1 << r.bits) + _padded(count) + spare))
    r.displaced = r.table + (<size_t>1 << r.bits)
    r.spare = r.displaced + _padded(count)
    while r.count:
        if is_small and use_avx2:
            _small_round_avx2(&r)
        elif counts != NULL:
            _round(&r, True)
        else:
            _round(&r, False)
        if counts != NULL:
            r.counts += r.kept
        r.keys += r.kept
        memcpy(r.keys, r.displaced, 4 * r.left)
        r.count, r.salt = r.left, r.salt * 0xC2B2AE35U
    return r.keys - keys
