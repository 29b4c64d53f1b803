"""A perfect hash table over a fixed set of feature keys: one probe, no branch.

Keys fall into small buckets by their low bits, and each bucket gets a multiplier that sends its keys
to free slots. The buckets of the most frequent keys choose first, and put those keys close together,
where they share cache lines. Then large buckets go before small ones, while there is still room.
"""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t

from ..text.bloom cimport BloomFilter, bits_of
from ..text.keys cimport is_word_ngram, word_ngram_bit

import numpy as np

from streamlr._kernels.base.buffers import lookup_memory


cdef enum:
    FREQUENT_KEYS = 8192  # about what the second cache can keep


cdef struct Buckets:
    const uint32_t* keys  # grouped by bucket, each in its given order
    const uint32_t* edges
    uint16_t* multipliers  # 0 until chosen
    uint8_t* taken
    uint32_t slots


cdef bint _place(Buckets b, uint32_t bucket, uint32_t limit) noexcept nogil:
    """Find a multiplier for which the bucket's first key lands below `limit`, and all land on free slots."""
    cdef uint32_t multiplier, i, first = b.edges[bucket], end = b.edges[bucket + 1]
    cdef uint8_t clash
    if b.multipliers[bucket] or first == end:
        return True
    for multiplier in range(1, 1 << 16, 2):
        if slot_of(b.keys[first], multiplier, b.slots) >= limit:
            continue
        clash = 0
        for i in range(first, end):
            clash |= b.taken[slot_of(b.keys[i], multiplier, b.slots)]
        if clash:
            continue
        i = first
        while i < end and not b.taken[slot_of(b.keys[i], multiplier, b.slots)]:
            b.taken[slot_of(b.keys[i], multiplier, b.slots)] = True
            i += 1
        if i == end:
            b.multipliers[bucket] = multiplier
            return True
        for i in range(first, i):
            b.taken[slot_of(b.keys[i], multiplier, b.slots)] = False
    return False


def _choose_multipliers(const uint32_t[::1] keys, uint32_t mask, uint32_t slots):
    """None if some bucket fits nowhere."""
    cdef Py_ssize_t i, size = keys.shape[0], frequent = min(FREQUENT_KEYS, size // 16)
    sizes = np.bincount(np.asarray(keys) & mask, minlength=mask + 1)
    cdef uint32_t[::1] edges = np.append(np.cumsum(sizes), size).astype(np.uint32)
    cdef uint32_t[::1] order = np.argsort(-sizes.clip(0, 127).astype(np.int8), kind="stable").astype(np.uint32)
    cdef uint32_t[::1] grouped = np.empty(size + 1, np.uint32)
    cdef uint16_t[::1] multipliers = np.zeros(mask + 1, np.uint16)
    cdef uint8_t[::1] taken = np.zeros(slots + 1, np.uint8)
    cdef Buckets buckets = Buckets(&grouped[0], &edges[0], &multipliers[0], &taken[0], slots)
    cdef bint has_zero = not np.all(keys), fits = True
    with nogil:
        for i in range(size - 1, -1, -1):
            edges[keys[i] & mask] -= 1
            grouped[edges[keys[i] & mask]] = keys[i]
        if has_zero:  # no multiplier moves the key 0, so its slot must still be free
            _place(buckets, 0, slots + 1)
        for i in range(frequent):
            _place(buckets, keys[i] & mask, frequent * 8 // 5)
        for i in range(order.shape[0]):
            fits = fits and _place(buckets, order[i], slots + 1)
    return np.asarray(multipliers) if fits else None


def _bloom_buckets(const uint32_t[::1] keys):
    """With 8 to 16 bits for each word n-gram."""
    cdef Py_ssize_t i, count = 0
    for i in range(keys.shape[0]):
        count += is_word_ngram(keys[i])
    buckets = np.zeros(1 << min(21, int(count // 4).bit_length()), np.uint32)
    cdef uint32_t[::1] bucket = buckets
    for i in range(keys.shape[0]):
        if is_word_ngram(keys[i]):
            bucket[keys[i] & (bucket.shape[0] - 1)] |= bits_of(keys[i])
    return buckets


def _is_power_of_two(size):
    return size > 0 and size & (size - 1) == 0


@cython.final
cdef class FeatureTable:
    """Each row of `slots` is a key and then its owner's payload. All three arrays need 32 bytes of slack."""

    def __init__(self, slots, multipliers, bloom_buckets):
        cdef const uint32_t[:, ::1] data = slots
        cdef const uint16_t[::1] multiplier = multipliers
        cdef const uint32_t[::1] bucket = bloom_buckets
        has_sizes = _is_power_of_two(len(multipliers)) and _is_power_of_two(len(bloom_buckets))
        if not (has_sizes and data.shape[0] > 2 and data.shape[1] > 1 and slots.size < 1 << 32) or slots[0].any():
            raise ValueError("the parts of the feature table do not fit together")
        self.slots, self.multipliers, self.bloom_buckets = slots, multipliers, bloom_buckets
        self.layout = Slots(&multiplier[0], len(multipliers) - 1, data.shape[0] - 2, &data[0, 0], data.shape[1])
        self.bloom = BloomFilter(&bucket[0], bucket.shape[0] - 1)

    @staticmethod
    def build(const uint32_t[::1] keys, Py_ssize_t payload, double least_room=1.25):
        """A table with `payload` zeros after each key, and each key's slot. Frequent keys come first."""
        cdef Py_ssize_t i, size = keys.shape[0]
        cdef uint32_t count = 0, mask = (1 << int(max(size - 1, 0) // 4).bit_length()) - 1
        for room in (least_room, 1.5, 2, 4):
            count = int(size * room) + 16
            if (chosen := _choose_multipliers(keys, mask, count)) is not None:
                break
        else:
            raise ValueError("the feature keys are not all different")
        total = (<Py_ssize_t>count + 2) * (payload + 1)
        if total >= 1 << 32:
            raise MemoryError("a feature table holds at most 16 GiB")

        memory = lookup_memory(total + 8 + mask // 2 + 9).view(np.uint32)
        slots, multipliers = memory[:total].reshape(count + 2, -1), memory[total + 8:].view(np.uint16)[:mask + 1]
        multipliers[:] = chosen | 1
        numbers = np.empty(size, np.uint32)
        cdef uint32_t[:, ::1] slot = slots
        cdef uint32_t[::1] number = numbers
        cdef const uint16_t[::1] multiplier = multipliers
        slot[1, 0] = word_ngram_bit()  # key 0 always looks here, and must not match an empty slot
        for i in range(size):
            number[i] = slot_of(keys[i], multiplier[keys[i] & mask], count)
            slot[number[i], 0] = keys[i]
        return FeatureTable(slots, multipliers, _bloom_buckets(keys)), numbers

    def find(self, keys):
        """Each key's slot, or 0 if it is not in the table."""
        cdef const uint32_t[::1] padded = np.append(keys, np.zeros(8, np.uint32)).astype(np.uint32, copy=False)
        cdef uint32_t[::1] offsets = np.empty(padded.shape[0], np.uint32)
        with nogil:
            locate(self.layout, &padded[0], padded.shape[0] - 8, &offsets[0], False)
        return np.asarray(offsets)[:len(keys)] // self.layout.width
