cimport cython
from libc.stdint cimport int64_t, uint8_t


@cython.final
cdef class Column:
    cdef readonly object data, starts, ends
    cdef const uint8_t[::1] _data
    cdef const int64_t[::1] _starts, _ends
    cdef const uint8_t* base
    cdef Py_ssize_t count

    cdef inline const uint8_t* cell(self, Py_ssize_t row) noexcept nogil:
        return self.base + self._starts[row]

    cdef inline Py_ssize_t size(self, Py_ssize_t row) noexcept nogil:
        return self._ends[row] - self._starts[row]
