cimport cython
from libc.stdint cimport uint32_t, uint64_t

from ..base.buffers cimport Buffer


@cython.final
cdef class WordTable:
    cdef readonly object hashes, slots, vectors
    cdef const uint64_t[::1] _hashes
    cdef const uint32_t[::1] _slots
    cdef const void* values
    cdef bint doubles
    cdef Py_ssize_t dimension

    cdef Py_ssize_t _find_known(self, const uint64_t* wanted, size_t count, uint32_t* rows) noexcept nogil
    cdef Py_ssize_t add_vectors(
        self, const uint64_t* hashes, size_t count, double* total, Buffer* memory, Buffer* scratch
    ) except -1 nogil
