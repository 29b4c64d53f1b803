"""Memory for arrays: the kernels' scratch, handed over without a copy, and tables."""

from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdlib cimport free

import mmap
from contextlib import suppress

import numpy as np

cdef extern from *:
    """
    #ifdef __GLIBC__
    #include <malloc.h>
    #else
    #define malloc_trim(pad) 0
    #define mallopt(name, value) 0
    #define M_ARENA_MAX 0
    #define M_MMAP_THRESHOLD 0
    #define M_TRIM_THRESHOLD 0
    #endif
    """
    int M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD
    int malloc_trim(size_t pad)
    int mallopt(int name, int value)


cdef class Memory:
    """Owns a Buffer, which must not grow once an array has been made of it."""

    def __dealloc__(self):
        free(self.buffer.data)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.buffer.data, self.buffer.size, False, flags)

    cdef array(self, Py_ssize_t count, dtype):
        reserve(&self.buffer, 0)
        return np.frombuffer(self, dtype, count)


def empty_bytes(Py_ssize_t size):
    """Like numpy.empty. Taking arrays of many sizes from that, again and again, would fragment the heap."""
    cdef Memory memory = Memory()
    reserve(&memory.buffer, size)
    return memory.array(size, np.uint8)


def trim_heaps():
    """glibc keeps what threads have freed in heaps of their own, which the next threads may not get."""
    malloc_trim(0)


def share_one_heap():
    """Then what one thread frees, any other can use, without asking the system for fresh pages.

    It holds for the whole process, so a library must not ask.
    """
    mallopt(M_ARENA_MAX, 1)
    mallopt(M_MMAP_THRESHOLD, 8 << 20)
    mallopt(M_TRIM_THRESHOLD, 32 << 20)


def lookup_memory(Py_ssize_t floats):
    """Zeros for random access. Many lie on whole huge pages if the system has such, and go back to it when freed."""
    if floats < 1 << 17:
        return np.zeros(floats, np.float32)
    try:
        pages = mmap.mmap(-1, 4 * floats + (4 << 20), mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    with suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    memory = np.frombuffer(pages, np.float32)
    return memory[-memory.ctypes.data % (1 << 21) // 4:][:floats]
