"""The cache of a fastText model's recent words."""

cimport cython
from libc.stdint cimport uint8_t

from .words cimport word_bytes

import numpy as np

from streamlr._kernels.base.buffers import lookup_memory


@cython.final
cdef class WordCache:
    """Its words take at most `size` bytes, and no memory until they come."""

    def __init__(self, size_t width, size_t size):
        cdef Cache* c = &self.cache
        c.capacity = min(max(size // word_bytes(width), <size_t>2), <size_t>1 << NUMBER_BITS - 1)
        c.slot_mask = (2 << int(c.capacity - 1).bit_length()) - 1
        cdef float[::1] words = lookup_memory(c.capacity * word_bytes(width) // sizeof(float))
        cdef uint32_t[::1] slots = lookup_memory(c.slot_mask + 1).view(np.uint32)
        cdef uint8_t[::1] counter = np.zeros(128, np.uint8)
        self._arrays = words, slots, counter
        c.words, c.slots, c.used = <Word*>&words[0], &slots[0], <size_t*>&counter[64]
        c.used[0] = 1

    cdef bint is_full(self):
        return fetch_add(self.cache.used, 0, RELAXED) >= self.cache.capacity
