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
    """Return room for `size` bytes. The contents are kept, but may move."""
    cdef void* grown
    cdef bint is_large
    if unlikely(size >= buffer.size):
        # Large blocks come in few sizes, so that the heap can reuse them. Small ones start on a cache line.
        is_large = size >= 1 << 18
        size = (max(size, buffer.size + buffer.size // 2) | ((1 << 21) - 1 if is_large else 255)) + 1
        if posix_memalign(&grown, 16 if is_large else 64, size):
            with gil:
                raise MemoryError
        if buffer.size:
            memcpy(grown, buffer.data, buffer.size)
        free(buffer.data)
        buffer.data, buffer.size = grown, size
    return buffer.data
