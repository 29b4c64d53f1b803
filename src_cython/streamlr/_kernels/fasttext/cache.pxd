# The words that were met lately, so that each is hashed, and its character n-grams are summed, only once.
#
# All threads share one cache, with no lock: a word is written once, to a place of its own, before a slot names it.
# Of two threads that write to one slot, one loses, and its word is merely looked up again.

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from ..base.simd cimport fold_multiply
from .words cimport Key, Word, key_of, word_at, word_bytes


cdef extern from * nogil:
    const int RELAXED "__ATOMIC_RELAXED"
    const int ACQUIRE "__ATOMIC_ACQUIRE"
    const int RELEASE "__ATOMIC_RELEASE"
    uint32_t load_slot "__atomic_load_n" (const uint32_t* slot, int order)
    void store_slot "__atomic_store_n" (uint32_t* slot, uint32_t value, int order)
    size_t fetch_add "__atomic_fetch_add" (size_t* number, size_t amount, int order)


cdef enum:
    NUMBER_BITS = 21
    NUMBER_MASK = (1 << NUMBER_BITS) - 1


cdef struct Cache:
    Word* words  # the first stays zeros, and stands for a word that is not here
    uint32_t* slots  # the top bits of a word's hash, above its number; or 0
    size_t slot_mask, capacity
    size_t* used  # may pass the capacity. It lies apart, so that writing it does not slow those who read the rest.


@cython.final
cdef class WordCache:
    cdef Cache cache
    cdef object _arrays

    cdef bint is_full(self)


cdef inline uint32_t hash_key(Key key) noexcept nogil:
    return fold_multiply(key.low ^ 0xA0761D64F8BD64FFULL, (key.high + key.tail) ^ 0xE7037ED1FEB428DBULL) >> 32


cdef inline uint32_t _find(const Cache* c, uint32_t hash, size_t* place) noexcept nogil:
    """The value of the slot that seems to have the word, or else of a free one."""
    cdef uint32_t slot
    place[0] = hash & c.slot_mask
    while True:
        slot = load_slot(c.slots + place[0], ACQUIRE)
        if (slot ^ hash) >> NUMBER_BITS == 0 or slot == 0:
            return slot
        place[0] = (place[0] + 1) & c.slot_mask


cdef inline Word* likely_word(const Cache* c, uint32_t hash, size_t width) noexcept nogil:
    """The caller must compare its key."""
    cdef size_t place
    return word_at(c.words, _find(c, hash, &place) & NUMBER_MASK, width)


cdef inline void remember(const Cache* c, Word* words, size_t count, size_t width) noexcept nogil:
    """Those that have a key, while there is room."""
    cdef size_t i, place, number, keyed = 0
    cdef uint32_t hash
    cdef Word* word
    for i in range(count):
        keyed += word_at(words, i, width).low != 0
    if keyed == 0:
        return
    number = fetch_add(c.used, keyed, RELAXED)
    for i in range(count):
        word = word_at(words, i, width)
        if word.low != 0 and number < c.capacity:
            hash = hash_key(key_of(word))
            memcpy(word_at(c.words, number, width), word, word_bytes(width))
            _find(c, hash, &place)
            store_slot(c.slots + place, hash & ~NUMBER_MASK | number, RELEASE)
            number += 1
