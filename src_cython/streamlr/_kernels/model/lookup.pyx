"""A perfect hash table over a fixed set of feature keys: one probe, no branch.

Keys fall into small buckets by their low bits, and each bucket gets a multiplier that sends its keys
to free slots. The buckets of the most frequent keys choose first, and put those keys close together,
where they share cache lines. Then large buckets go before small ones, while there is still room.
"""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t

from ..text.sieve cimport bits_of

import numpy as np


cdef enum:
    FREQUENT_KEYS = 8192  # about what the second cache can keep


cdef struct Buckets:
    const uint32_t* keys  # grouped by bucket, each in its given order
    const uint32_t* edges
    uint16_t* multipliers  # 0 until chosen
    uint8_t* taken
    uint32_t slots


def lookup_memory(Py_ssize_t floats):
    """Zeros for random access: on whole huge pages, if they are many and the system has such pages."""
    if floats < 1 << 17:
        return np.zeros(floats, np.float32)
    memory = np.zeros(floats + (1 << 20), np.float32)  # from 4 MiB up, NumPy asks for huge pages
    return memory[-memory.ctypes.data % (1 << 21) // 4:][:floats]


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
    for i in range(size - 1, -1, -1):
        edges[keys[i] & mask] -= 1
        grouped[edges[keys[i] & mask]] = keys[i]
    for i in range(frequent):
        _place(buckets, keys[i] & mask, frequent * 8 // 5)
    for i in range(order.shape[0]):
        if not _place(buckets, order[i], slots + 1):
            return None
    return np.asarray(multipliers)


@cython.final
cdef class FeatureTable:
    """cells[places[i]] is keys[i] and then `payload` 32-bit cells for the owner to fill. Frequent keys come first."""

    def __init__(self, const uint32_t[::1] keys, Py_ssize_t payload):
        cdef Py_ssize_t i, size = keys.shape[0]
        cdef uint32_t count = 0, mask = (1 << int(max(size - 1, 0) // 4).bit_length()) - 1
        for room in (1.25, 1.5, 2, 4):
            count = int(size * room) + 16
            if (chosen := _choose_multipliers(keys, mask, count)) is not None:
                break
        else:
            raise ValueError("the feature keys are not all different")
        cell_count = (count + 1) * (payload + 1)
        if cell_count >= 1 << 32:
            raise MemoryError("a feature table holds at most 16 GiB")

        memory = lookup_memory(cell_count + 8 + mask // 2 + 2).view(np.uint32)  # with slack for wide loads
        self.cells = memory[:cell_count].reshape(count + 1, payload + 1)
        self._multipliers = memory[cell_count + 8:].view(np.uint16)[:mask + 1]
        self._multipliers[:] = chosen | 1
        self.places = np.empty(size, np.uint32)
        cdef uint32_t[:, ::1] cells = self.cells
        cdef uint32_t[::1] place = self.places
        cdef uint16_t[::1] multipliers = self._multipliers
        cells[1, 0] = <uint32_t>1 << 31  # key 0 always looks here, and must not match an empty slot
        for i in range(size):
            place[i] = slot_of(keys[i], multipliers[keys[i] & mask], count)
            cells[place[i], 0] = keys[i]
        self.slots = Slots(&multipliers[0], mask, count, &cells[0, 0], payload + 1)
        self._fill_sieve(np.compress(np.asarray(keys) >> 31, keys))

    cdef _fill_sieve(self, const uint32_t[::1] grams):
        cdef Py_ssize_t i
        cdef uint32_t[::1] cells = np.zeros(1 << min(21, int(grams.shape[0] // 4).bit_length()), np.uint32)
        self._sieve_cells, self.sieve = cells, Sieve(&cells[0], cells.shape[0] - 1)
        for i in range(grams.shape[0]):
            cells[grams[i] & self.sieve.mask] |= bits_of(grams[i])
