from libc.stdint cimport uint32_t

from ..base.buffers cimport Buffer


cdef Py_ssize_t remove_repeats(uint32_t* keys, float* counts, size_t count, Buffer* scratch) except -1 nogil
