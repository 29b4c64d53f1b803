cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from ..base.buffers cimport Buffer


cdef class WordVectors:
    cdef readonly Py_ssize_t dimension

    cdef Py_ssize_t find_rows(self, const uint64_t* wanted, size_t count, uint32_t* rows) noexcept nogil
    cdef Py_ssize_t add_vectors(
        self, const uint64_t* hashes, size_t count, double* total, Buffer* memory, Buffer* scratch
    ) except -1 nogil


@cython.final
cdef class WordTable(WordVectors):
    cdef readonly object hashes, slots, vectors
    cdef const uint64_t[::1] _hashes
    cdef const uint32_t[::1] _slots
    cdef const void* values
    cdef bint doubles


@cython.final
cdef class CodedWordTable(WordVectors):
    cdef readonly object bucket_edges, fingerprints, codes, levels
    cdef const uint32_t[::1] _edges, _fingerprints
    cdef const uint8_t[:, ::1] _codes
    cdef const float[::1] _levels
