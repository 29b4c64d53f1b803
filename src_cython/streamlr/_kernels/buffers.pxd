# Scratch memory that grows without the GIL.

from libc.stdlib cimport free
from libc.string cimport memcpy
from posix.stdlib cimport posix_memalign

from .simd cimport unlikely


cdef struct Buffer:
    void* data
    size_t size


cdef class Memory:
    cdef Buffer buffer

    cdef array(self, Py_ssize_t count, dtype)


cdef inline void* reserve(Buffer* buffer, size_t size) except NULL nogil:
    """Return room for `size` bytes, aligned to a cache line. The contents are kept, but may move."""
    cdef void* grown
    if unlikely(size >= buffer.size):
        size += size // 4 + 256
        if posix_memalign(&grown, 64, size):
            with gil:
                raise MemoryError
        if buffer.size:
            memcpy(grown, buffer.data, buffer.size)
        free(buffer.data)
        buffer.data, buffer.size = grown, size
    return buffer.data
