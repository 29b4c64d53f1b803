"""Cutting bytes into records, and checking that they are text."""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcmp

from ..base.columns cimport Column
from ..base.utf8 cimport ascii_prefix, decode, is_continuation
from .dialect cimport Dialect, closing_quote, dialect_of, find, is_escaped, skip_run

import numpy as np


cdef inline bint _opens_field(const uint8_t* start, const uint8_t* quote, const Dialect* dialect) noexcept nogil:
    while quote > start and (quote - 1)[0] == dialect.padding:
        quote -= 1
    return quote == start or (quote - 1)[0] == dialect.delimiter


cdef inline const uint8_t* _quoted_record_end(
    const uint8_t* start, const uint8_t* end, const Dialect* dialect, bint final
) noexcept nogil:
    """The line feed that ends a CSV record, or `end`."""
    cdef const uint8_t* line_end = find(start, end, c"\n")
    cdef const uint8_t* quote = find(start, line_end, c'"')
    cdef const uint8_t* after
    while quote < line_end:
        if _opens_field(start, quote, dialect):
            quote = closing_quote(quote + 1, end, dialect.escape)
            if quote > line_end:
                after = skip_run(min(quote + 1, end), end, dialect.padding)
                if after == end and not final:
                    return end
                # A quote that never closes properly spoils its own line and swallows no other.
                if quote == end or (after < end and after[0] != dialect.delimiter and after[0] not in b"\r\n"):
                    return line_end
                line_end = find(quote, end, c"\n")
            elif quote == end:
                return end
        quote = find(quote + 1, line_end, c'"')
    return line_end


cdef inline Py_ssize_t _count_line_feeds(const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef Py_ssize_t count = 0
    while (p := find(p, end, c"\n")) < end:
        p, count = p + 1, count + 1
    return count


def find_records(data, bint final, Py_ssize_t most, described=("\t", False, None)):
    """Find up to `most` whole records: lines, or in a dialect with quotes, rows of CSV. `final` data has no more.

    Returns the records without their line endings, and the bytes and the lines that precede each.
    Those two arrays have one more entry, for what follows the last record.
    """
    cdef Dialect dialect = dialect_of(described)
    cdef const uint8_t[::1] view = data
    cdef const uint8_t* base = &view[0] if view.shape[0] else NULL
    cdef const uint8_t* start = base
    cdef const uint8_t* end = base + view.shape[0]
    cdef const uint8_t* stop
    cdef Py_ssize_t count = 0
    most = min(most, view.shape[0])
    table = np.empty((3, most + 1), np.int64)
    cdef int64_t[::1] offset = table[0], record_end = table[1], line = table[2]
    offset[0] = line[0] = 0
    with nogil:
        while start < end and count < most:
            if dialect.quotes:
                stop = _quoted_record_end(start, end, &dialect, final)
            else:
                stop = find(start, end, c"\n")
            if stop == end and not final:
                break
            record_end[count] = stop - base - (stop > start and (stop - 1)[0] == c"\r")
            count += 1
            line[count] = line[count - 1] + 1
            if dialect.quotes:
                line[count] += _count_line_feeds(start, stop)
            start = min(stop + 1, end)
            offset[count] = start - base
    return Column(data, table[0, :count], table[1, :count]), table[0, :count + 1], table[2, :count + 1]


cdef inline const uint8_t* _value_end(const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Where the JSON value at p ends, going by its brackets and quotes alone; NULL if it may go on past `end`."""
    cdef const uint8_t* string
    cdef Py_ssize_t depth = 0
    while p < end:
        if p[0] == c'"':
            string = p + 1
            p = find(string, end, c'"')
            while p < end and is_escaped(string, p, c"\\"):
                p = find(p + 1, end, c'"')
        elif p[0] in b"[{":
            depth += 1
        elif p[0] in b"]}":
            depth -= 1
            if depth <= 0:
                return p + 1 if depth == 0 else p
        elif p[0] == c"," and depth == 0:
            return p
        p += 1
    return NULL


def find_values(data, bint final, Py_ssize_t most):
    """Like find_records, for the elements of a JSON array after its opening bracket. The closing one is a record."""
    cdef const uint8_t[::1] view = data
    cdef const uint8_t* base = &view[0] if view.shape[0] else NULL
    cdef const uint8_t* done = base
    cdef const uint8_t* end = base + view.shape[0]
    cdef const uint8_t* start
    cdef const uint8_t* stop
    cdef Py_ssize_t count = 0
    most = min(most, view.shape[0])
    table = np.empty((3, most + 1), np.int64)
    cdef int64_t[::1] offset = table[0], record_end = table[1], line = table[2]
    offset[0] = line[0] = 0
    with nogil:
        while count < most:
            start = done
            while start < end and start[0] in b" \t\r\n,":
                start += 1
            stop = _value_end(start, end)
            if start == end or (stop == NULL and not final):
                break
            stop = end if stop == NULL else max(stop, start + 1)
            offset[count], record_end[count] = start - base, stop - base
            line[count] += _count_line_feeds(done, start)
            count += 1
            offset[count], line[count] = stop - base, line[count - 1] + _count_line_feeds(start, stop)
            done = stop
    return Column(data, table[0, :count], table[1, :count]), table[0, :count + 1], table[2, :count + 1]


cdef inline bint _has_only_short_characters(const uint8_t* text) noexcept nogil:
    """Whether 64 bytes, and the one after, are valid characters of one or two bytes. The compiler vectorizes this."""
    cdef uint8_t wrong = 0
    cdef int i
    for i in range(64):
        wrong |= (text[i] >= 0xE0) | (text[i] >> 1 == 0x60) | ((text[i] >= 0xC0) ^ is_continuation(text[i + 1]))
    return not wrong


cdef inline bint _is_utf8(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t length, retry_from = 0, i = ascii_prefix(text, size, NULL)
    cdef uint32_t code
    while i < size:
        if i >= retry_from and text[i] >> 5 == 6 and i + 64 < size:
            if _has_only_short_characters(text + i):
                i += 64 + is_continuation(text[i + 64])
            else:
                retry_from = i + 32
        elif text[i] >= 0x80:
            length = decode(text + i, size - i, &code)
            if length == 0:
                return False
            i += length
        elif i + 1 < size and text[i + 1] >= 0x80:
            i += 1
        else:
            i += ascii_prefix(text + i, size - i, NULL)
    return True


def screen(Column records, bytes filler, bytes header=b""):
    """A Status for each record. It is BLANK if it has only `filler` bytes, or repeats the header."""
    cdef uint8_t[256] is_filler = [byte in filler for byte in range(256)]
    cdef const char* names = header
    cdef Py_ssize_t row, i, size, header_size = len(header)
    cdef bint skips_blanks = len(filler) > 0
    cdef const uint8_t* record
    statuses = np.zeros(records.count, np.uint8)
    cdef uint8_t[::1] status = statuses
    with nogil:
        for row in range(records.count):
            record, size, i = records.cell(row), records.size(row), 0
            while i < size and is_filler[record[i]]:
                i += 1
            if skips_blanks and (i == size or (size == header_size and memcmp(record, names, size) == 0)):
                status[row] = BLANK
            elif not _is_utf8(record, size):
                status[row] = NOT_UTF8
    return statuses
