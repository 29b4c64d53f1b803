"""The entries of the dictionary in a fastText file: a word, a zero byte, a count of 8 bytes and a type of 1."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcpy

import numpy as np


cdef enum:
    AFTER_WORD = 9  # bytes


def read_entries(bytes data, Py_ssize_t most):
    """The whole entries that start the data: the words, each with its zero; counts; types; and the bytes read."""
    cdef const char* source = data
    cdef const char* zero
    cdef Py_ssize_t size, entries = 0, position = 0, written = 0, end = len(data)
    most = min(most, end // (AFTER_WORD + 1))
    words, counts, types = np.empty(end, np.uint8), np.empty(most, np.int64), np.empty(most, np.uint8)
    cdef uint8_t[::1] word_bytes = words, entry_types = types
    cdef int64_t[::1] entry_counts = counts
    while entries < most and end - position > AFTER_WORD:
        zero = <const char*>memchr(source + position, 0, end - position - AFTER_WORD)
        if zero == NULL:
            break
        size = zero + 1 - (source + position)
        memcpy(&word_bytes[written], source + position, size)
        memcpy(&entry_counts[entries], zero + 1, 8)
        entry_types[entries] = zero[AFTER_WORD]
        written += size
        position += size + AFTER_WORD
        entries += 1
    return words[:written], counts[:entries], types[:entries], position
