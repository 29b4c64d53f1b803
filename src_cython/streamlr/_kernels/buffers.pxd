# Scratch memory that grows without the GIL.

from libc.stdlib cimport realloc

from .simd cimport unlikely


cdef struct Buffer:
    void* data
    size_t size


cdef inline void* reserve(Buffer* buffer, size_t size) except NULL nogil:
    """Return room for `size` bytes. The contents are kept, but may move."""
    cdef void* grown
    if unlikely(size >= buffer.size):
        size += size // 4 + 256
        grown = realloc(buffer.data, size)
        if grown == NULL:
            with gil:
                raise MemoryError
        buffer.data, buffer.size = grown, size
    return buffer.data
