# UTF-8 as RFC 3629 defines it: no overlong forms, no surrogates, nothing past U+10FFFF.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .simd cimport is_ascii64, load64, lowest_bit, prefetch, top_bits


cdef inline Py_ssize_t ascii_prefix(const uint8_t* text, Py_ssize_t size, uint8_t* copy) noexcept nogil:
    """The length of the run of ASCII. Unless `copy` is NULL, it gets the run, and perhaps more of the text."""
    cdef Py_ssize_t i = 0
    cdef uint64_t high
    while size >= 64:
        if copy != NULL:
            memcpy(copy + i, text + i, 64)
        if not is_ascii64(text + i):
            return i + lowest_bit(top_bits(text + i, False))
        if i + 64 == size:
            return size
        prefetch(text + i + 2048)
        i = min(i + 64, size - 64)
    if copy != NULL:
        memcpy(copy, text, size)
    while i + 8 <= size:
        if high := load64(text + i) & <uint64_t>0x8080808080808080ULL:
            return i + lowest_bit(high) // 8
        i += 8
    while i < size and text[i] < 0x80:
        i += 1
    return i


cdef inline int decode(const uint8_t* text, Py_ssize_t size, uint32_t* code) noexcept nogil:
    """Read one character that is not ASCII. Returns its length, or 0 if it is not valid."""
    cdef uint32_t lead = text[0]
    if lead < 0xC2 or size < 2 or text[1] & 0xC0 != 0x80:
        return 0
    if lead < 0xE0:
        code[0] = (lead & 0x1F) << 6 | text[1] & 0x3F
        return 2
    if size < 3 or text[2] & 0xC0 != 0x80:
        return 0
    if lead < 0xF0:
        code[0] = (lead & 0x0F) << 12 | (text[1] & 0x3F) << 6 | text[2] & 0x3F
        return 3 if code[0] >= 0x800 and code[0] >> 11 != 0x1B else 0
    if lead > 0xF4 or size < 4 or text[3] & 0xC0 != 0x80:
        return 0
    code[0] = (lead & 0x07) << 18 | (text[1] & 0x3F) << 12 | (text[2] & 0x3F) << 6 | text[3] & 0x3F
    return 4 if 0x10000 <= code[0] <= 0x10FFFF else 0


cdef inline int encode(uint32_t code, uint8_t* out) noexcept nogil:
    if code < 0x80:
        out[0] = code
        return 1
    if code < 0x800:
        out[0], out[1] = 0xC0 | code >> 6, 0x80 | code & 0x3F
        return 2
    if code < 0x10000:
        out[0], out[1], out[2] = 0xE0 | code >> 12, 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
        return 3
    out[0], out[1] = 0xF0 | code >> 18, 0x80 | code >> 12 & 0x3F
    out[2], out[3] = 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
    return 4


cdef inline bint is_continuation(uint8_t byte) noexcept nogil:
    return byte & 0xC0 == 0x80
