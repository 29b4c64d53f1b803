"""Splitting records into fields."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memmove, memset

from ..base.columns cimport Column
from .dialect cimport Dialect, closing_quote, dialect_of, find, skip_run
from .records cimport FINE, OPEN_QUOTE, TEXT_AFTER_QUOTE, TOO_FEW_FIELDS, TOO_MANY_FIELDS

import numpy as np


cdef struct Field:
    const uint8_t* start  # inside the quotes, if there are any
    const uint8_t* stop
    const uint8_t* after  # the delimiter that follows, or the end of the record
    bint is_quoted
    bint has_open_quote  # which is text, or the start of a field of several lines
    int status


cdef inline bint _needs_its_quotes(const Dialect* dialect, const Field* field) noexcept nogil:
    if field.start == field.stop or find(field.start, field.stop, c'"') < field.stop:
        return True
    return find(field.start, field.stop, dialect.delimiter) < field.stop


cdef inline Field _read_field(
    const Dialect* dialect, const uint8_t* p, const uint8_t* end, bint takes_rest
) noexcept nogil:
    cdef const uint8_t* first = skip_run(p, end, dialect.padding)
    cdef Field field = Field(p, end, end, False, False, FINE)
    cdef bint is_whole
    if first < end and first[0] == c'"' and (dialect.quotes or dialect.needed_quotes):
        field.start, field.stop = first + 1, closing_quote(first + 1, end, dialect.escape)
        if field.stop == end:
            field.status = OPEN_QUOTE
        else:
            field.after = skip_run(field.stop + 1, end, dialect.padding)
            if field.after < end and field.after[0] != dialect.delimiter:
                field.status = TEXT_AFTER_QUOTE
        is_whole = field.status == FINE and (field.after == end or not takes_rest)
        if dialect.quotes or (is_whole and _needs_its_quotes(dialect, &field)):
            field.is_quoted = True
            return field
        field.has_open_quote, field.status = field.status == OPEN_QUOTE, FINE
    field.start = p
    field.stop = field.after = end if takes_rest else find(p, end, dialect.delimiter)
    return field


cdef inline uint8_t* _undouble_quotes(uint8_t* start, uint8_t* end) noexcept nogil:
    cdef uint8_t* out = <uint8_t*>find(start, end, c'"')
    cdef uint8_t* p = out
    cdef Py_ssize_t size
    while p < end:
        size = find(p + 2, end, c'"') - (p + 1)
        memmove(out, p + 1, size)
        out, p = out + size, p + 1 + size
    return out


cdef inline uint8_t* _remove_escapes(uint8_t* p, uint8_t* end, int escape, bint is_quoted) noexcept nogil:
    """As in Spark, the character escapes only a quote or itself."""
    cdef uint8_t* out = p
    while p < end:
        if p + 1 < end and p[0] == escape and (p[1] == c'"' or p[1] == escape):
            p += 1
        elif p + 1 < end and is_quoted and p[0] == p[1] == c'"':
            p += 1
        out[0] = p[0]
        out, p = out + 1, p + 1
    return out


cdef inline bint _unescape(const Dialect* dialect, Field* field) noexcept nogil:
    """Works in place. Returns whether any byte changed."""
    cdef const uint8_t* stop = field.stop
    if dialect.escape >= 0:
        field.stop = _remove_escapes(<uint8_t*>field.start, <uint8_t*>stop, dialect.escape, field.is_quoted)
    elif field.is_quoted:
        field.stop = _undouble_quotes(<uint8_t*>field.start, <uint8_t*>stop)
    return field.stop != stop


def split_record(bytes record, described, Py_ssize_t most):
    """A record's first fields, the numbers of those that are quoted, and its Status."""
    cdef Dialect dialect = dialect_of(described)
    cdef bytearray copy = bytearray(record)
    cdef const uint8_t* p = <const uint8_t*><char*>copy
    cdef const uint8_t* end = p + len(record)
    cdef Field field = Field(p, p, p, False, False, FINE)
    fields, quoted = [], []
    while p <= end and field.status == FINE and len(fields) < most:
        field = _read_field(&dialect, p, end, False)
        _unescape(&dialect, &field)
        if field.is_quoted:
            quoted.append(len(fields))
        fields.append(field.start[:field.stop - field.start])
        p = field.after + 1
    return fields, quoted, field.status


def split_fields(
    Column records, uint8_t[::1] status, described, const int32_t[::1] outputs, Py_ssize_t required,
    bint last_takes_rest,
):
    """Split the FINE records, and note in `status` those that break the rules.

    Field i goes to the returned column outputs[i], unless that is -1. Fields past `required` may be absent, and
    fields past len(outputs) must be empty. Fields are unescaped in place; the second result says if any was.
    """
    cdef Dialect dialect = dialect_of(described)
    cdef Py_ssize_t row, count, width = outputs.shape[0], wanted = np.max(outputs, initial=-1) + 1
    spans = np.zeros((wanted, 2, records.count), np.int64)
    cdef int64_t[:, :, ::1] span = spans
    cdef const uint8_t* p
    cdef const uint8_t* end
    cdef Field field
    cdef bint has_open_quote, has_changed = False
    with nogil:
        for row in range(records.count):
            p = records.cell(row)
            end, count, has_open_quote = p + records.size(row), 0, False
            while status[row] == FINE and p <= end:
                field = _read_field(&dialect, p, end, last_takes_rest and count == width - 1)
                status[row] = field.status
                has_open_quote |= field.has_open_quote
                if count >= width:
                    if status[row] == FINE and skip_run(field.start, field.stop, c" ") < field.stop:
                        status[row] = TOO_MANY_FIELDS
                elif outputs[count] >= 0:
                    has_changed |= _unescape(&dialect, &field)
                    span[outputs[count], 0, row] = field.start - records.base
                    span[outputs[count], 1, row] = field.stop - records.base
                p, count = field.after + 1, count + 1
            if status[row] == FINE and count < width and has_open_quote:
                status[row] = OPEN_QUOTE
            elif status[row] == FINE and count < required:
                status[row] = TOO_FEW_FIELDS
    return [Column(records.data, starts, ends) for starts, ends in spans], has_changed


cdef inline bint _is_gap(uint8_t byte) noexcept nogil:
    return byte == c" " or byte == c"\t"


cdef inline bint _is_no_break_space(const uint8_t* p, const uint8_t* end) noexcept nogil:
    return p[0] == 0xC2 and p + 1 < end and p[1] == 0xA0


cdef inline bint _is_label(const uint8_t* p, const uint8_t* end) noexcept nogil:
    return end - p >= 9 and memcmp(p, b"__label__", 9) == 0


cdef inline bint _holds_label(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while (p := find(p, end, c"_")) < end:
        if _is_label(p, end):
            return True
        p += 1
    return False


def split_fasttext(Column records):
    """Part each line into the __label__ words at its start and the rest. Also marks where the rest may have more."""
    spans, marks = np.empty((2, records.count), np.int64), np.empty(records.count, np.uint8)
    cdef int64_t[::1] labels_end = spans[0], text_start = spans[1]
    cdef uint8_t[::1] has_more = marks
    cdef Py_ssize_t row
    cdef const uint8_t* p
    cdef const uint8_t* end
    with nogil:
        for row in range(records.count):
            p = records.cell(row)
            end = p + records.size(row)
            while True:
                labels_end[row] = p - records.base
                while p < end and _is_gap(p[0]):
                    p += 1
                if not _is_label(p, end):
                    break
                while p < end and not (_is_gap(p[0]) or _is_no_break_space(p, end)):
                    p += 1
            text_start[row], has_more[row] = p - records.base, _holds_label(p, end)
    labels, texts = Column(records.data, records.starts, spans[0]), Column(records.data, spans[1], records.ends)
    return labels, texts, marks.view(bool)


def find_names(Column cells, list names):
    """The rows whose cell is one of these lower-case names, apart from letter case and spaces around it."""
    cdef Column wanted = Column.of(names)
    cdef Py_ssize_t row, name, i, size, longest = 0
    cdef uint8_t[256][16] may_be_name  # by its first byte and its size
    memset(may_be_name, 0, sizeof(may_be_name))
    cdef const uint8_t* cell
    marks = np.zeros(cells.count, np.uint8)
    cdef uint8_t[::1] is_name = marks
    for name in range(wanted.count):
        may_be_name[wanted.cell(name)[0] | 0x20][wanted.size(name) % 16] = True
        longest = max(longest, wanted.size(name))
    with nogil:
        for row in range(cells.count):
            if cells.size(row) > longest + 2:
                continue
            cell = skip_run(cells.cell(row), cells.cell(row) + cells.size(row), c" ")
            size = cells.cell(row) + cells.size(row) - cell
            while size and cell[size - 1] == c" ":
                size -= 1
            if size == 0 or not may_be_name[cell[0] | 0x20][size % 16]:
                continue
            for name in range(wanted.count):
                if wanted.size(name) == size:
                    i = 0
                    while i < size and cell[i] | 0x20 == wanted.cell(name)[i] | 0x20:
                        i += 1
                    is_name[row] |= i == size
    return np.flatnonzero(marks)
