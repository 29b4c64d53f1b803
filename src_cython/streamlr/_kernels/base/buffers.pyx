"""Handing scratch memory to Python without a copy."""

from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdlib cimport free

import numpy as np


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
