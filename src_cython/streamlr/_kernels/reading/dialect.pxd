# How the fields of a table are written, and the searches that cutting and splitting share.

from libc.stdint cimport uint8_t
from libc.string cimport memchr


cdef struct Dialect:
    uint8_t delimiter
    bint quotes  # a quote that opens a field always quotes it
    bint needed_quotes  # or else only where the field holds a delimiter or a doubled quote, on one line
    int escape  # -1 for none
    int padding  # may stand around a quoted field; -1 for none


cdef inline Dialect dialect_of(described):
    """From the delimiter, the quotes (True, False, or None for needed ones) and the escape character or None."""
    delimiter, quotes, escape = described
    padding = ord(" ") if quotes and delimiter != " " else -1
    return Dialect(ord(delimiter), quotes is True, quotes is None, ord(escape) if escape else -1, padding)


cdef inline const uint8_t* find(const uint8_t* start, const uint8_t* end, uint8_t byte) noexcept nogil:
    """The first such byte, or `end`."""
    cdef const uint8_t* found = <const uint8_t*>memchr(start, byte, end - start)
    return found if found != NULL else end


cdef inline const uint8_t* skip_run(const uint8_t* p, const uint8_t* end, int byte) noexcept nogil:
    while p < end and p[0] == byte:
        p += 1
    return p


cdef inline bint is_escaped(const uint8_t* start, const uint8_t* p, int escape) noexcept nogil:
    """Whether an odd number of escape characters stands before p."""
    cdef const uint8_t* first = p
    while first > start and (first - 1)[0] == escape:
        first -= 1
    return (p - first) % 2 == 1


cdef inline const uint8_t* closing_quote(const uint8_t* start, const uint8_t* end, int escape) noexcept nogil:
    """The quote that ends the field whose contents begin at `start`, or `end`."""
    cdef const uint8_t* p = find(start, end, c'"')
    while p < end:
        if is_escaped(start, p, escape):
            p = find(p + 1, end, c'"')
        elif p + 1 < end and p[1] == c'"':
            p = find(p + 2, end, c'"')
        else:
            break
    return p
