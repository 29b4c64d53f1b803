cimport cython
from libc.stdint cimport uint32_t, uint64_t


@cython.final
cdef class WordTable:
    cdef readonly object hashes, slots, vectors
    cdef const uint64_t[::1] _hashes
    cdef const uint32_t[::1] _slots
    cdef const void* values
    cdef bint doubles
    cdef Py_ssize_t dimension

    cdef Py_ssize_t find_known(self, const uint64_t* hashes, Py_ssize_t count, uint32_t* rows) noexcept nogil
    cdef void add_rows(self, const uint32_t* rows, Py_ssize_t count, double* total) noexcept nogil
