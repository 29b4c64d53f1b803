cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from .buffers cimport Buffer
from .simd cimport ONES_THEN_ZEROS, fold_multiply, load64, unlikely


cdef struct Tokens:
    uint8_t* text  # normalized
    uint32_t* starts
    uint32_t* ends
    uint64_t* hashes
    Py_ssize_t count


@cython.final
cdef class Tokenizer:
    cdef Tokens tokens
    cdef bint verbatim
    cdef Buffer _text, _starts, _ends, _hashes

    cdef int read(self, const uint8_t* text, Py_ssize_t size) except -1 nogil
    cdef Py_ssize_t window(self, const uint8_t* text, Py_ssize_t size) noexcept nogil


cdef inline uint64_t _hash_tail(const uint8_t* text, size_t size, uint64_t state) noexcept nogil:
    # This constant and the first state have bytes that UTF-8 never has, so no token can zero a factor.
    cdef const uint8_t* mask = ONES_THEN_ZEROS + 16 - size
    return fold_multiply(
        load64(text) & load64(mask) ^ <uint64_t>0xA0761D64F8BD64FFULL, load64(text + 8) & load64(mask + 8) ^ state
    )


cdef inline uint64_t hash_short(const uint8_t* text, size_t size) noexcept nogil:
    """hash_bytes for up to 16 bytes."""
    return _hash_tail(text, size, 0xE7037ED1FEB428DBULL)


cdef inline uint64_t hash_bytes(const uint8_t* text, size_t size) noexcept nogil:
    """The hash of a token. It reads, and ignores, up to 16 bytes past the end."""
    cdef uint64_t state = 0xE7037ED1FEB428DBULL
    while unlikely(size > 16):
        state += _hash_tail(text, 16, state)
        text, size = text + 16, size - 16
    return _hash_tail(text, size, state)
