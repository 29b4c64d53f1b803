"""Rewriting non-ASCII characters so that one rule on bytes can find every token.

Letters are case-folded and decomposed, white space becomes a space, and a character that is a token
by itself gets a space on each side. build_token_tables.py describes the tables that say which is which.
"""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcmp, memcpy, memmove, memset

from ..base.buffers cimport Buffer, reserve
from ..base.simd cimport unlikely
from ..base.utf8 cimport ascii_prefix, decode, encode, is_continuation

import functools
import os
import zlib


cdef enum:
    WORD, SOLO, MARK, SPACE, GAP, IGNORED, EMOJI, CONTEXTUAL

cdef enum:
    PAGE_COUNT = 0x1100
    LONGEST_MARK_RUN = 30  # as in Unicode's stream-safe text format
    JOINER = 0x200D
    FIRST_FLAG_LETTER = 0x1F1E6
    LAST_FLAG_LETTER = 0x1F1FF

NEWEST_TABLE = 2


cdef struct Writing:
    uint8_t* out
    Py_ssize_t size
    # Where these last ended, with the space after them; -1 if nowhere.
    Py_ssize_t solo_end, emoji_end, joiner_end, half_flag_end


cdef inline uint32_t _entry(const Characters* table, uint32_t code) noexcept nogil:
    return table.entries[table.entries[code >> 8] + (code & 0xFF)]


cdef inline uint32_t _kind(uint32_t entry) noexcept nogil:
    return entry & 7


cdef inline uint32_t _replacement_length(uint32_t entry) noexcept nogil:
    return entry >> 3 & 7


cdef inline uint32_t _combining_class(const Characters* table, uint32_t code) noexcept nogil:
    return _entry(table, code) >> 6 & 0xFF


cdef inline bint _is_flag_letter(uint32_t code) noexcept nogil:
    return FIRST_FLAG_LETTER <= code <= LAST_FLAG_LETTER


@cython.final
cdef class TokenTable:
    """What each character is, and what it becomes. Get one from token_table."""

    def __init__(self, int number):
        cdef uint32_t code, byte
        with open(os.path.join(os.path.dirname(__file__), f"tokens{number}.bin"), "rb") as file:
            self._stored, self.number = zlib.decompress(file.read(), bufsize=1 << 19), number
        cdef const uint32_t* entries = <const uint32_t*><const char*>self._stored
        cdef uint32_t last_page = 0
        for code in range(<uint32_t>PAGE_COUNT):
            last_page = max(last_page, entries[code])
        self.characters = Characters(entries, entries + last_page + 256, &self._plain_pairs[0])
        for code in range(0x80, 0x800):
            self._plain_pairs[0xC0 | code >> 6 | (0x80 | code & 0x3F) << 8] = _entry(&self.characters, code) == WORD
        for byte in range(256):
            memset(&self._plain_pairs[byte << 8], not is_continuation(byte), 0xC0)

    def __reduce__(self):
        return token_table, (self.number,)


@functools.cache
def token_table(number):
    if type(number) is not int or not 1 <= number <= NEWEST_TABLE:
        raise ValueError(f"it needs token table {number!r}, which this streamlr lacks")
    return TokenTable(number)


cdef inline Py_ssize_t _plain_prefix(const Characters* table, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """The length of a run of ASCII and unchanged two-byte letters, such as most Russian or Greek. It may stop early."""
    cdef const uint8_t* plain_pairs = table.plain_pairs
    cdef Py_ssize_t i = 0
    while i + 1 < size and plain_pairs[(<const uint16_t*>(text + i))[0]]:
        i += 1
    return i - is_continuation(text[i])


cdef Py_ssize_t _insert_mark(const Characters* table, uint32_t code, uint8_t* out, Py_ssize_t size) noexcept nogil:
    """Append a combining mark in canonical order. Returns the new size."""
    cdef uint8_t[4] mark
    cdef uint32_t other, order = _combining_class(table, code)
    cdef Py_ssize_t before, passed = 0, position = size, length = encode(code, mark)
    while order and passed < LONGEST_MARK_RUN:
        before = position - 1
        while before > 0 and is_continuation(out[before]):
            before -= 1
        if before < 0 or not decode(out + before, position - before, &other) or _combining_class(table, other) <= order:
            break
        position, passed = before, passed + 1
    memmove(out + position + length, out + position, size - position)
    memcpy(out + position, mark, length)
    return size + length


cdef inline void _append_space(Writing* w) noexcept nogil:
    w.out[w.size] = c" "
    w.size += 1


cdef inline void _append_solo(uint32_t code, Writing* w) noexcept nogil:
    if w.size != w.solo_end:
        _append_space(w)
    w.size += encode(code, w.out + w.size)
    _append_space(w)
    w.solo_end = w.size


cdef inline void _append_mark(const Characters* table, uint32_t code, Writing* w) noexcept nogil:
    if w.size != w.solo_end:
        w.size = _insert_mark(table, code, w.out, w.size)
        return
    cdef bint follows_emoji = w.size == w.emoji_end
    w.size = _insert_mark(table, code, w.out, w.size - 1)
    _append_space(w)
    w.solo_end = w.size
    if follows_emoji:
        w.emoji_end = w.size


cdef inline void _append_emoji(uint32_t code, Writing* w) noexcept nogil:
    """It goes on with the token before it after a joiner, and as the second letter of a flag."""
    cdef bint ends_flag = _is_flag_letter(code) and w.size == w.half_flag_end
    if ends_flag or (w.size == w.joiner_end and not _is_flag_letter(code)):
        w.size -= 1
        if not ends_flag:
            w.size += encode(JOINER, w.out + w.size)
        w.solo_end = w.size
    _append_solo(code, w)
    w.emoji_end = w.size
    if _is_flag_letter(code) and not ends_flag:
        w.half_flag_end = w.size


cdef inline void _append(const Characters* table, uint32_t code, uint32_t kind, Writing* w) noexcept nogil:
    if kind == WORD or code < 0x80:
        w.size += encode(code, w.out + w.size)
    elif kind == SOLO:
        _append_solo(code, w)
    elif kind == MARK:
        _append_mark(table, code, w)
    elif kind == EMOJI:
        _append_emoji(code, w)
    elif kind == CONTEXTUAL and code == JOINER:
        if w.size == w.emoji_end:
            w.joiner_end = w.size
    elif kind == CONTEXTUAL:  # the dot above, which an i has already
        if w.size == 0 or w.out[w.size - 1] | 0x20 != c"i":
            _append_mark(table, code, w)
    elif kind != IGNORED:
        _append_space(w)


cdef Py_ssize_t normalize(
    const Characters* table, const uint8_t* text, Py_ssize_t size, bint verbatim, Buffer* buffer
) except -1 nogil:
    """Write the text into `buffer` and return its new size. `verbatim` changes only white space."""
    cdef Writing w = Writing(<uint8_t*>reserve(buffer, size + PADDING), 0, -1, -1, -1, -1)
    cdef Py_ssize_t length, i = 0
    cdef uint32_t code, entry, part
    while i < size:
        if text[i] < 0x80:
            if i + 1 < size and text[i + 1] >= 0x80:
                w.out[w.size], length = text[i], 1
            else:
                length = ascii_prefix(text + i, size - i, w.out + w.size)
            i, w.size = i + length, w.size + length
            continue
        if text[i] >> 5 == 6 and (length := _plain_prefix(table, text + i, min(size - i, 512))):
            memcpy(w.out + w.size, text + i, length)
            i, w.size = i + length, w.size + length
            continue
        length = decode(text + i, size - i, &code)
        if unlikely(length == 0):
            entry, length, code = GAP, 1, 0xFFFD
        else:
            entry = _entry(table, code)
        w.out = <uint8_t*>reserve(buffer, w.size + size - i + 2 * PADDING)
        if unlikely(verbatim and _kind(entry) != SPACE):
            memcpy(w.out + w.size, text + i, length)
            w.size += length
        elif _replacement_length(entry) == 0:
            _append(table, code, _kind(entry), &w)
        else:
            for part in range(_replacement_length(entry)):
                code = table.replacements[(entry >> 14) + part]
                _append(table, code, _kind(_entry(table, code)), &w)
        i += length
    return w.size


cdef bint breaks_word(const Characters* table, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Whether the non-ASCII character here starts a new token. The three bytes before it are looked at."""
    cdef uint32_t code, entry
    if not decode(text, size, &code) or _replacement_length(entry := _entry(table, code)):
        return False
    if _kind(entry) == EMOJI:
        return not _is_flag_letter(code) and memcmp(text - 3, b"\xe2\x80\x8d", 3) != 0  # the joiner
    return _kind(entry) in (SOLO, SPACE)
