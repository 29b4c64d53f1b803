"""Columns of byte strings: the form in which text crosses between Python and the kernels."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from .buffers cimport Memory, reserve

import numpy as np


@cython.final
cdef class Column:
    """Cell i is data[starts[i]:ends[i]]. Cells may overlap or leave gaps."""

    def __init__(self, data, starts, ends):
        self._data = self.data = data
        self._starts = self.starts = starts
        self._ends = self.ends = ends
        self.count = self._starts.shape[0]
        self.base = &self._data[0] if self._data.shape[0] else <const uint8_t*>b""

    @staticmethod
    def of(list cells):
        """Pack a list of str or bytes."""
        encoded = [
            (<str>cell).encode("utf-8", "surrogatepass") if isinstance(cell, str) else cell for cell in cells
        ]
        data = b"".join(encoded)
        edges = np.zeros(len(cells) + 1, np.int64)
        cdef int64_t[::1] edge = edges
        cdef Py_ssize_t row
        for row in range(len(encoded)):
            edge[row + 1] = edge[row] + len(encoded[row])
        return Column(data, edges[:len(cells)], edges[1:])

    def __len__(self):
        return self.count

    def __getitem__(self, Py_ssize_t row):
        if not 0 <= row < self.count:
            raise IndexError(row)
        return PyBytes_FromStringAndSize(<const char*>self.cell(row), self.size(row))

    def __reduce__(self):
        packed = join([self])
        return Column, (packed.data, packed.starts, packed.ends)

    def take(self, rows):
        """The cells that a slice, a mask or an array of row numbers picks. No text is copied."""
        return Column(self.data, np.ascontiguousarray(self.starts[rows]), np.ascontiguousarray(self.ends[rows]))


cdef void _add_sizes(Column column, int64_t* sizes) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(column.count):
        sizes[row] += column.size(row)


def join(list parts):
    """Concatenate the parts of each row into a gapless column. A bytes part is the same in every row."""
    cdef Py_ssize_t row, size, count = len(next(part for part in parts if isinstance(part, Column)))
    cdef Column column
    cdef const char* constant
    edges = np.zeros(count + 2, np.int64)
    cdef int64_t[::1] cursor = edges
    for part in parts:
        if isinstance(part, Column):
            if len(part) != count:
                raise ValueError("the columns differ in length")
            _add_sizes(part, &cursor[1])
        else:
            edges[1:] += len(part)
    edges = np.cumsum(edges[:count + 1])
    data = PyBytes_FromStringAndSize(NULL, edges[count])
    cdef char* out = PyBytes_AS_STRING(data)
    cursor = edges.copy()
    for part in parts:
        if isinstance(part, Column):
            column = part
            with nogil:
                for row in range(count):
                    memcpy(out + cursor[row], column.cell(row), column.size(row))
                    cursor[row] += column.size(row)
        else:
            constant, size = <bytes?>part, len(part)
            with nogil:
                for row in range(count):
                    if size == 1:
                        out[cursor[row]] = constant[0]
                    else:
                        memcpy(out + cursor[row], constant, size)
                    cursor[row] += size
    return Column(data, edges[:count], edges[1:])


def ranges(starts, counts):
    """starts[0], starts[0] + 1, ... for each count."""
    cdef const int64_t[:] start = starts.astype(np.int64, copy=False), count = counts.astype(np.int64, copy=False)
    numbers = np.empty(np.sum(count), np.int64)
    cdef int64_t[::1] number = numbers
    cdef Py_ssize_t i, step, done = 0
    with nogil:
        for i in range(count.shape[0]):
            for step in range(count[i]):
                number[done + step] = start[i] + step
            done += count[i]
    return numbers


def distinct(Column column):
    """The different cells in order of first appearance, and each row's number among them."""
    cdef Py_ssize_t row, i, other, size, found = 0
    cdef uint64_t digest
    cdef uint32_t slot, mask = (1 << int(2 * column.count + 1).bit_length()) - 1
    cdef const uint8_t* cell
    codes, first_rows = np.empty(column.count, np.int32), np.empty(column.count, np.int64)
    cdef int32_t[::1] code = codes, table = np.zeros(mask + 1, np.int32)
    cdef int64_t[::1] first = first_rows
    with nogil:
        for row in range(column.count):
            cell, size, digest = column.cell(row), column.size(row), 0
            for i in range(size):
                digest = (digest + cell[i] + 1) * <uint64_t>0x9E3779B97F4A7C15ULL
            slot = digest >> 32 & mask
            while table[slot]:
                other = first[table[slot] - 1]
                if column.size(other) == size and memcmp(column.cell(other), cell, size) == 0:
                    break
                slot = (slot + 1) & mask
            if not table[slot]:
                first[found] = row
                found += 1
                table[slot] = found
            code[row] = table[slot] - 1
    return column.take(first_rows[:found]), codes


def flag_cells(Column column, bytes wanted, Py_ssize_t within):
    """Mark the cells that have one of these bytes among their first `within`."""
    cdef uint8_t[256] is_wanted = [byte in wanted for byte in range(256)]
    cdef Py_ssize_t row, i
    flags = np.zeros(column.count, np.uint8)
    cdef uint8_t[::1] flag = flags
    with nogil:
        for row in range(column.count):
            for i in range(min(within, column.size(row))):
                flag[row] |= is_wanted[column.cell(row)[i]]
    return flags.view(bool)


cdef inline void _respell(const uint8_t* cell, Py_ssize_t size, const uint64_t* spellings, uint8_t* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        memcpy(out, spellings + cell[i], 8)
        out += spellings[cell[i]] >> 56


def escape_cells(Column column, dict escapes, bytes quoted_for, bint always_quoted):
    """Replace bytes by their escapes, of 2 to 7 bytes. A cell with one of the bytes `quoted_for` goes in quotes."""
    cdef uint64_t[256] spellings  # the bytes, and last their count
    cdef uint64_t[256] costs  # the bytes added, and above them whether quotes are
    for byte in range(256):
        spelling = escapes.get(byte, bytes([byte]))
        spellings[byte] = int.from_bytes(spelling, "little") | len(spelling) << 56
        costs[byte] = len(spelling) - 1 | <uint64_t>(byte in quoted_for) << 32
    cdef Memory memory = Memory()
    cdef Py_ssize_t row, i, size, added
    cdef const uint8_t* cell
    cdef uint8_t* out
    cdef uint64_t cost
    cdef bint quoted
    edges = np.zeros(column.count + 1, np.int64)
    cdef int64_t[::1] edge = edges
    with nogil:
        for row in range(column.count):
            cell, size, cost = column.cell(row), column.size(row), 0
            for i in range(size):
                cost += costs[cell[i]]
            added, quoted = <uint32_t>cost, always_quoted or cost >> 32 != 0
            edge[row + 1] = edge[row] + size + added + (2 if quoted else 0)
            out = <uint8_t*>reserve(&memory.buffer, edge[row + 1] + 8) + edge[row]
            out[0] = c'"'
            if added:
                _respell(cell, size, spellings, out + quoted)
            else:
                memcpy(out + quoted, cell, size)
            out[quoted + size + added] = c'"'
    return Column(memory.array(edge[column.count], np.uint8), edges[:column.count], edges[1:])


def trimmed(Column column, bytes unwanted):
    """The cells without any of these bytes at their ends."""
    cdef uint8_t[::1] is_unwanted = np.isin(np.arange(256), list(unwanted)).view(np.uint8)
    ends = np.array(column.ends)
    cdef int64_t[::1] end = ends
    cdef Py_ssize_t row
    for row in range(column.count):
        while end[row] > column._starts[row] and is_unwanted[column.base[end[row] - 1]]:
            end[row] -= 1
    return Column(column.data, column.starts, ends)
