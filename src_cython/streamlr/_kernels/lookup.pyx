"""A perfect hash table over a fixed set of feature keys: one probe, no branch.

Keys fall into small buckets by their low bits, and each bucket gets a multiplier that sends its keys
to free slots. Large buckets choose first, while the table is still empty.
"""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np


cdef bint _place_buckets(
    const uint32_t[::1] grouped, const uint32_t[::1] edges, const uint32_t[::1] order, uint16_t[::1] multipliers,
    uint8_t[::1] taken,
) noexcept nogil:
    cdef uint64_t count = taken.shape[0] - 1
    cdef uint32_t bucket, attempt, multiplier, i, j
    cdef uint8_t clash
    cdef Py_ssize_t turn
    for turn in range(order.shape[0]):
        bucket = order[turn]
        for attempt in range(1 << 15):
            multiplier, clash = 2 * attempt + 1, 0
            for i in range(edges[bucket], edges[bucket + 1]):
                clash |= taken[slot_of(grouped[i], multiplier, count)]
            if clash:
                continue
            i = edges[bucket]
            while i < edges[bucket + 1] and not taken[slot_of(grouped[i], multiplier, count)]:
                taken[slot_of(grouped[i], multiplier, count)] = True
                i += 1
            if i == edges[bucket + 1]:
                multipliers[bucket] = multiplier
                break
            for j in range(edges[bucket], i):
                taken[slot_of(grouped[j], multiplier, count)] = False
        else:
            return False
    return True


@cython.final
cdef class FeatureTable:
    """cells[places[i]] is keys[i] and then `payload` 32-bit cells for the owner to fill."""

    def __init__(self, const uint32_t[::1] keys, Py_ssize_t payload):
        cdef Py_ssize_t i, size = keys.shape[0]
        cdef uint32_t mask = (1 << int(max(size - 1, 0) // 4).bit_length()) - 1
        sizes = np.bincount(np.asarray(keys) & mask, minlength=mask + 1)
        cdef uint32_t[::1] edges = np.append(np.cumsum(sizes), size).astype(np.uint32)
        cdef uint32_t[::1] grouped = np.empty(size, np.uint32)
        for i in range(size):
            edges[keys[i] & mask] -= 1
            grouped[edges[keys[i] & mask]] = keys[i]
        order = np.argsort(-sizes.clip(0, 127).astype(np.int8), kind="stable").astype(np.uint32)
        cdef uint16_t[::1] multipliers = np.ones(mask + 1, np.uint16)
        for room in (1.2, 1.5, 2, 4):
            count = int(size * room) + 16
            if _place_buckets(grouped, edges, order, multipliers, np.zeros(count + 1, np.uint8)):
                break
        else:
            raise ValueError("the feature keys are not all different")
        if (count + 1) * (payload + 1) >= 1 << 32:
            raise MemoryError("a feature table holds at most 16 GiB")

        cdef uint32_t[::1] place = np.empty(size, np.uint32)
        # One array, aligned to a huge page where the system has them, with slack for 8-lane loads.
        memory = np.zeros((count + 1) * (payload + 1) + (1 << 20 if size > 50_000 else 8), np.uint32)
        start = -memory.ctypes.data % (1 << 21) // 4 if size > 50_000 else 0
        self.cells = memory[start:start + (count + 1) * (payload + 1)].reshape(count + 1, payload + 1)
        cdef uint32_t[:, ::1] cells = self.cells
        for i in range(size):
            place[i] = slot_of(keys[i], multipliers[keys[i] & mask], count)
            cells[place[i], 0] = keys[i]
        self.places, self._multipliers = np.asarray(place), multipliers
        self.slots = Slots(&multipliers[0], mask, count, &cells[0, 0], payload + 1)
