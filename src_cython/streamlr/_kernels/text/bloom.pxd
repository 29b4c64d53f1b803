# A Bloom filter over a model's word n-grams, with two bits for each in one 32-bit bucket.
#
# Many of a text's n-grams are not in the model. Dropping them here, in a table that stays in the cache,
# saves removing their repeats and looking them up.

from libc.stdint cimport uint8_t, uint32_t

from ..base.simd cimport first_lanes, gather_lanes, lanes8, load_lanes, splat_lanes, store_chosen, zero_lanes


cdef enum:
    STRIP = 128  # blocks of eight keys


cdef struct BloomFilter:
    const uint32_t* buckets  # NULL lets all keys through
    uint32_t mask


cdef inline uint32_t bits_of(uint32_t key) noexcept nogil:
    return 1U << (key >> 26 & 31) | 1U << (key >> 21 & 31)


cdef inline size_t _drop_absent_avx2(BloomFilter bloom, uint32_t* keys, size_t count) noexcept nogil:
    cdef size_t block, blocks, first = 0, kept = 0
    cdef lanes8 own, missing, ones = splat_lanes(1)
    cdef uint8_t[STRIP] passing
    while first < count:
        # Two loops, so that no store waits for a load from the filter.
        blocks = (min(count - first, <size_t>8 * STRIP) + 7) // 8
        for block in range(blocks):
            own = load_lanes(keys + first + 8 * block)
            gather_lanes(&missing, bloom.buckets, 4, keys + first + 8 * block, bloom.mask)
            missing = ~missing & (ones << (own >> 26 & 31U) | ones << (own >> 21 & 31U))
            passing[block] = zero_lanes(&missing)
        passing[blocks - 1] &= first_lanes(count - first - 8 * (blocks - 1))
        for block in range(blocks):
            own = load_lanes(keys + first + 8 * block)
            kept += store_chosen(keys + kept, &own, passing[block])
        first += 8 * STRIP
    return kept


cdef inline size_t drop_absent(BloomFilter bloom, uint32_t* keys, size_t count, bint avx2) noexcept nogil:
    """Keep the keys that may have been added, and return their count. `keys` needs 8 of slack."""
    cdef size_t i, kept = 0
    cdef uint32_t key
    if bloom.buckets == NULL:
        return count
    if avx2:
        return _drop_absent_avx2(bloom, keys, count)
    for i in range(count):  # with no branch, which would be mispredicted for every other key
        keys[kept] = key = keys[i]
        kept += bits_of(key) & ~bloom.buckets[key & bloom.mask] == 0
    return kept
