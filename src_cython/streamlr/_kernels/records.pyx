"""Cutting bytes into records, and records into fields."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp, memmove

from .columns cimport Column
from .utf8 cimport ascii_prefix, decode, is_continuation

import numpy as np


cdef inline const uint8_t* _find(const uint8_t* start, const uint8_t* end, uint8_t byte) noexcept nogil:
    cdef const uint8_t* found = <const uint8_t*>memchr(start, byte, end - start)
    return found if found != NULL else end


cdef inline const uint8_t* _closing_quote(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while True:
        p = _find(p, end, c'"')
        if p + 1 >= end or p[1] != c'"':
            return p
        p += 2


cdef inline bint _opens_field(const uint8_t* start, const uint8_t* quote, uint8_t delimiter) noexcept nogil:
    while quote > start and (quote - 1)[0] == c" ":
        quote -= 1
    return quote == start or (quote - 1)[0] == delimiter


cdef inline const uint8_t* _skip_spaces(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end and p[0] == c" ":
        p += 1
    return p


cdef inline const uint8_t* _quoted_record_end(
    const uint8_t* start, const uint8_t* end, uint8_t delimiter, bint final
) noexcept nogil:
    """The line feed that ends a CSV record, or `end`."""
    cdef const uint8_t* line_end = _find(start, end, c"\n")
    cdef const uint8_t* quote = _find(start, line_end, c'"')
    cdef const uint8_t* after
    while quote < line_end:
        if _opens_field(start, quote, delimiter):
            quote = _closing_quote(quote + 1, end)
            if quote > line_end:
                after = _skip_spaces(min(quote + 1, end), end)
                if after == end and not final:
                    return end
                # A quote that never closes properly spoils its own line and swallows no other.
                if quote == end or (after < end and after[0] != delimiter and after[0] not in b"\r\n"):
                    return line_end
                line_end = _find(quote, end, c"\n")
            elif quote == end:
                return end
        quote = _find(quote + 1, line_end, c'"')
    return line_end


def find_records(data, Py_ssize_t size, int quoted_delimiter, bint final, Py_ssize_t most):
    """Find up to `most` whole records in data[:size]; `quoted_delimiter` is 0 where quotes mean nothing.

    Returns the records without their line endings, and the bytes and the lines that precede each.
    Those two arrays have one more entry, for what follows the last record.
    """
    cdef const uint8_t[::1] view = data
    cdef const uint8_t* base = &view[0] if size else NULL
    cdef const uint8_t* start = base
    cdef const uint8_t* end = base + size
    cdef const uint8_t* stop
    cdef Py_ssize_t count = 0
    most = min(most, size)
    table = np.empty((3, most + 1), np.int64)
    cdef int64_t[::1] offset = table[0], record_end = table[1], line = table[2]
    offset[0] = line[0] = 0
    with nogil:
        while start < end and count < most:
            if quoted_delimiter:
                stop = _quoted_record_end(start, end, quoted_delimiter, final)
            else:
                stop = _find(start, end, c"\n")
            if stop == end and not final:
                break
            record_end[count] = stop - base - (stop > start and (stop - 1)[0] == c"\r")
            count += 1
            line[count] = line[count - 1] + 1
            while quoted_delimiter and (start := _find(start, stop, c"\n") + 1) <= stop:
                line[count] += 1
            start = min(stop + 1, end)
            offset[count] = start - base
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


cdef inline uint8_t* _undouble_quotes(uint8_t* start, uint8_t* end) noexcept nogil:
    """Turn each "" into " in place. Returns the new end."""
    cdef uint8_t* out = <uint8_t*>_find(start, end, c'"')
    cdef uint8_t* p = out
    cdef Py_ssize_t size
    while p < end:
        size = _find(p + 2, end, c'"') - (p + 1)
        memmove(out, p + 1, size)
        out, p = out + size, p + 1 + size
    return out


def split_fields(
    Column records, uint8_t[::1] status, uint8_t delimiter, bint quoted, const int32_t[::1] outputs,
    Py_ssize_t required, bint last_takes_rest,
):
    """Split the FINE records, and note in `status` those that break the rules.

    Field i goes to the returned column outputs[i], unless that is -1. Fields past `required` may be
    absent, and fields past len(outputs) must be empty. Quoted fields are unescaped in place.
    """
    cdef Py_ssize_t row, field, width = outputs.shape[0], wanted = np.max(outputs, initial=-1) + 1
    spans = np.zeros((wanted, 2, records.count), np.int64)
    cdef int64_t[:, :, ::1] span = spans
    cdef const uint8_t* p
    cdef const uint8_t* end
    cdef const uint8_t* start
    cdef const uint8_t* stop
    with nogil:
        for row in range(records.count):
            p = records.cell(row)
            end, field = p + records.size(row), 0
            while status[row] == FINE and p <= end:
                start = _skip_spaces(p, end) if quoted else end
                if start < end and start[0] == c'"':
                    start += 1
                    stop = _closing_quote(start, end)
                    if stop == end:
                        status[row] = OPEN_QUOTE
                        break
                    p = _skip_spaces(stop + 1, end)
                    if p < end and p[0] != delimiter:
                        status[row] = TEXT_AFTER_QUOTE
                    if field < width and outputs[field] >= 0:
                        stop = _undouble_quotes(<uint8_t*>start, <uint8_t*>stop)
                else:
                    start = p
                    p = stop = end if last_takes_rest and field == width - 1 else _find(p, end, delimiter)
                if field >= width:
                    if _skip_spaces(start, stop) < stop:
                        status[row] = TOO_MANY_FIELDS
                elif outputs[field] >= 0:
                    span[outputs[field], 0, row] = start - records.base
                    span[outputs[field], 1, row] = stop - records.base
                p, field = p + 1, field + 1
            if status[row] == FINE and field < required:
                status[row] = TOO_FEW_FIELDS
    return [Column(records.data, starts, ends) for starts, ends in spans]


cdef inline bint _is_gap(uint8_t byte) noexcept nogil:
    return byte == c" " or byte == c"\t"


cdef inline bint _is_no_break_space(const uint8_t* p, const uint8_t* end) noexcept nogil:
    return p[0] == 0xC2 and p + 1 < end and p[1] == 0xA0


cdef inline bint _is_label(const uint8_t* p, const uint8_t* end) noexcept nogil:
    return end - p >= 9 and memcmp(p, b"__label__", 9) == 0


def split_fasttext(Column records):
    """Part each line into its run of __label__ words, at the start or else at the end, and its text."""
    spans = np.empty((4, records.count), np.int64)
    cdef int64_t[:, ::1] span = spans
    cdef Py_ssize_t row, size, cut, p
    cdef const uint8_t* line
    with nogil:
        for row in range(records.count):
            line, size, cut, p = records.cell(row), records.size(row), 0, 0
            while True:
                while p < size and _is_gap(line[p]):
                    p += 1
                if not _is_label(line + p, line + size):
                    break
                while p < size and not (_is_gap(line[p]) or _is_no_break_space(line + p, line + size)):
                    p += 1
                cut = p
            if cut:
                span[0, row], span[1, row], span[2, row], span[3, row] = 0, cut, p, size
                continue
            p = cut = size
            while p:
                while p and _is_gap(line[p - 1]):
                    p -= 1
                while p and not _is_gap(line[p - 1]):
                    p -= 1
                if not _is_label(line + p, line + size):
                    break
                cut = p
            span[0, row], span[1, row], span[2, row], span[3, row] = cut, size, 0, cut
    spans += records.starts
    return Column(records.data, spans[0], spans[1]), Column(records.data, spans[2], spans[3])
