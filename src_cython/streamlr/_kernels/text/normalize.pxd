from libc.stdint cimport uint8_t

from ..base.buffers cimport Buffer


cdef enum:
    PADDING = 192  # bytes past a normalized text that may be read and written

cdef Py_ssize_t normalize(const uint8_t* text, Py_ssize_t size, bint verbatim, Buffer* out) except -1 nogil
cdef bint breaks_word(const uint8_t* text, Py_ssize_t size) noexcept nogil
