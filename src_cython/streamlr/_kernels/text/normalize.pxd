cimport cython
from libc.stdint cimport uint8_t, uint32_t

from ..base.buffers cimport Buffer


cdef enum:
    PADDING = 192  # bytes past a normalized text that may be read and written


cdef struct Characters:
    const uint32_t* entries
    const uint32_t* replacements
    const uint8_t* plain_pairs  # two bytes that may stand side by side in text that needs no change


@cython.final
cdef class TokenTable:
    cdef Characters characters
    cdef readonly int number
    cdef bytes _stored
    cdef uint8_t[1 << 16] _plain_pairs


cdef Py_ssize_t normalize(
    const Characters* table, const uint8_t* text, Py_ssize_t size, bint verbatim, Buffer* out
) except -1 nogil
cdef bint breaks_word(const Characters* table, const uint8_t* text, Py_ssize_t size) noexcept nogil
