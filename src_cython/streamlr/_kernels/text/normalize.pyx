"""Rewriting non-ASCII characters so that one rule on bytes can find every token.

Letters are case-folded and decomposed, white space becomes a space, and a character that is a token
by itself gets a space on each side. build_unicode_table.py describes the table that says which is which.
"""

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memmove, memset

from ..base.buffers cimport Buffer, reserve
from ..base.simd cimport unlikely
from ..base.utf8 cimport ascii_prefix, decode, encode, is_continuation

import os
import zlib


cdef enum:
    WORD, SOLO, MARK, SPACE, GAP, IGNORED

cdef enum:
    PAGE_COUNT = 0x1100
    LONGEST_MARK_RUN = 30  # as in Unicode's stream-safe text format

cdef bytes _stored
with open(os.path.join(os.path.dirname(__file__), "unicode.bin"), "rb") as _file:
    _stored = zlib.decompress(_file.read())
cdef const uint32_t* TABLE = <const uint32_t*><const char*>_stored
cdef Py_ssize_t _last_page = max(memoryview(_stored).cast("I")[:PAGE_COUNT])
cdef const uint32_t* REPLACEMENTS = TABLE + _last_page + 256


cdef inline uint32_t _entry(uint32_t code) noexcept nogil:
    return TABLE[TABLE[code >> 8] + (code & 0xFF)]


cdef inline uint32_t _combining_class(uint32_t code) noexcept nogil:
    return _entry(code) >> 6 & 0xFF


cdef uint8_t[1 << 16] PLAIN_PAIRS  # two bytes that may stand side by side in text that needs no change
cdef uint32_t _code, _byte
for _code in range(0x80, 0x800):
    PLAIN_PAIRS[0xC0 | _code >> 6 | (0x80 | _code & 0x3F) << 8] = _entry(_code) == WORD
for _byte in range(256):
    memset(&PLAIN_PAIRS[_byte << 8], not is_continuation(_byte), 0xC0)


cdef inline Py_ssize_t _plain_prefix(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """The length of a run of ASCII and unchanged two-byte letters, such as most Russian or Greek. It may stop early."""
    cdef Py_ssize_t i = 0
    while i + 1 < size and PLAIN_PAIRS[(<const uint16_t*>(text + i))[0]]:
        i += 1
    return i - is_continuation(text[i])


cdef Py_ssize_t _insert_mark(uint32_t code, uint8_t* out, Py_ssize_t size) noexcept nogil:
    """Append a combining mark in canonical order. Returns the new size."""
    cdef uint8_t[4] mark
    cdef uint32_t other, order = _combining_class(code)
    cdef Py_ssize_t _, before, place = size, length = encode(code, mark)
    for _ in range(LONGEST_MARK_RUN if order else 0):
        before = place - 1
        while before > 0 and is_continuation(out[before]):
            before -= 1
        if before < 0 or not decode(out + before, place - before, &other) or _combining_class(other) <= order:
            break
        place = before
    memmove(out + place + length, out + place, size - place)
    memcpy(out + place, mark, length)
    return size + length


cdef inline Py_ssize_t _append(
    uint32_t code, uint32_t kind, uint8_t* out, Py_ssize_t size, Py_ssize_t* solo_end
) noexcept nogil:
    if kind == WORD or code < 0x80:
        return size + encode(code, out + size)
    if kind == IGNORED:
        return size
    if kind == MARK:
        if size != solo_end[0]:
            return _insert_mark(code, out, size)
        size = _insert_mark(code, out, size - 1)
        solo_end[0] = size + 1
    elif kind == SOLO:
        out[size] = c" "
        size += size != solo_end[0]
        size += encode(code, out + size)
        solo_end[0] = size + 1
    out[size] = c" "
    return size + 1


cdef Py_ssize_t normalize(const uint8_t* text, Py_ssize_t size, bint verbatim, Buffer* buffer) except -1 nogil:
    """Write the text into `buffer` and return its new size. `verbatim` changes only white space."""
    cdef uint8_t* out = <uint8_t*>reserve(buffer, size + PADDING)
    cdef Py_ssize_t length, i = 0, written = 0, solo_end = -1
    cdef uint32_t code, entry, part
    while i < size:
        if text[i] < 0x80:
            if i + 1 < size and text[i + 1] >= 0x80:
                out[written], length = text[i], 1
            else:
                length = ascii_prefix(text + i, size - i, out + written)
            i, written = i + length, written + length
            continue
        if text[i] >> 5 == 6 and (length := _plain_prefix(text + i, min(size - i, 512))):
            memcpy(out + written, text + i, length)
            i, written = i + length, written + length
            continue
        length = decode(text + i, size - i, &code)
        if unlikely(length == 0):
            entry, length, code = GAP, 1, 0xFFFD
        else:
            entry = _entry(code)
        out = <uint8_t*>reserve(buffer, written + size - i + 2 * PADDING)
        if unlikely(verbatim and entry & 7 != SPACE):
            memcpy(out + written, text + i, length)
            written += length
        elif entry >> 3 & 7 == 0:
            written = _append(code, entry & 7, out, written, &solo_end)
        else:
            for part in range(entry >> 3 & 7):
                code = REPLACEMENTS[(entry >> 14) + part]
                written = _append(code, _entry(code) & 7, out, written, &solo_end)
        i += length
    return written


cdef bint breaks_word(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Whether the non-ASCII character here starts a new token, whatever comes before it."""
    cdef uint32_t code
    return decode(text, size, &code) and _entry(code) & 7 in (SOLO, SPACE) and _entry(code) >> 3 & 7 == 0
