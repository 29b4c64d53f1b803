# What a word adds to a text: the sum of its own row and those of its character n-grams.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from ..base.simd cimport load8, prefetch, store8
from .characters cimport MOST_CHARACTERS, Characters, append_edge, append_text, keep_last, next_ngrams
from .dictionary cimport END_OF_LINE, KNOWN, LABEL, Lookup, find_word, first_slot, hash_word, is_end_of_line
from .output cimport padded


cdef enum:
    ROWS_AHEAD = 12  # that are fetched from memory while one is added
    PIECE_BYTES = MOST_CHARACTERS // 2  # of a long word


cdef struct Matrix:
    const float* numbers  # eight may be loaded from anywhere in them
    size_t width


cdef struct Spelling:
    const uint8_t* text
    size_t size


cdef struct Key:  # a word, padded with zeros, which no word has
    uint64_t low, high
    uint32_t tail


cdef struct Word:
    uint64_t low, high  # with `tail`, its Key; nesting one would add padding
    uint32_t tail
    uint32_t hash
    uint32_t rows_and_token  # the number of its rows times 4, plus its Token
    float[1] sum  # as long as a row, and padded unless that is 1


cdef inline Key key_of(const Word* word) noexcept nogil:
    return Key(word.low, word.high, word.tail)


cdef inline size_t summed_floats(size_t width) noexcept nogil:
    return 1 if width == 1 else padded(width)


cdef inline size_t word_bytes(size_t width) noexcept nogil:
    return (sizeof(Word) + sizeof(float) * (summed_floats(width) - 1) + 31) // 32 * 32


cdef inline Word* word_at(Word* words, size_t number, size_t width) noexcept nogil:
    return <Word*>(<uint8_t*>words + number * word_bytes(width))


cdef inline void add_floats(float* total, const float* row, size_t width) noexcept nogil:
    cdef size_t k
    if width == 1:
        total[0] += row[0]
        return
    for k in range((width + 7) // 8):
        store8(total + 8 * k, load8(total + 8 * k) + load8(row + 8 * k))


cdef inline void prefetch_floats(const float* row, size_t width) noexcept nogil:
    cdef size_t k
    for k in range((width + 15) // 16):
        prefetch(row + 16 * k)


cdef inline void _add_ngrams(const Lookup* d, Matrix m, Characters* c, size_t starts, Word* words) noexcept nogil:
    cdef size_t i, length, count
    cdef Word* word
    for length in range(1, <size_t>d.most_characters + 1):
        count = next_ngrams(d, c, starts, length)
        for i in range(min(count, <size_t>ROWS_AHEAD)):
            prefetch_floats(m.numbers + c.rows[i] * m.width, m.width)
        for i in range(count):
            if i + ROWS_AHEAD < count:
                prefetch_floats(m.numbers + c.rows[i + ROWS_AHEAD] * m.width, m.width)
            word = word_at(words, c.row_words[i], m.width)
            add_floats(word.sum, m.numbers + c.rows[i] * m.width, m.width)
            word.rows_and_token += 4
    keep_last(c, c.count - starts)


cdef inline void _spell(
    const Lookup* d, Matrix m, Characters* c, Spelling spelling, uint32_t number, Word* words
) noexcept nogil:
    """A long word is cut at the same places whatever came before it, so that its rows are added in the same order."""
    cdef size_t piece, unfinished = d.most_characters
    if c.count + spelling.size + 2 > MOST_CHARACTERS:
        _add_ngrams(d, m, c, c.count, words)
    append_edge(c, b"<", number)
    while c.count + spelling.size + 1 > MOST_CHARACTERS:
        piece = PIECE_BYTES
        while piece > PIECE_BYTES - 3 and spelling.text[piece] & 0xC0 == 0x80:
            piece -= 1
        append_text(c, spelling.text, piece, number)
        spelling.text += piece
        spelling.size -= piece
        _add_ngrams(d, m, c, c.count - min(c.count, unfinished), words)
    append_text(c, spelling.text, spelling.size, number)
    append_edge(c, b">", number)


cdef inline void look_up_words(
    const Lookup* d, Matrix m, Characters* c, const Spelling* spellings, size_t count, Word* words
) noexcept nogil:
    """Fill in each of the words, all but its key."""
    cdef size_t i
    cdef uint32_t token, row = 0
    cdef Word* word
    for i in range(count):
        word = word_at(words, i, m.width)
        word.hash = hash_word(spellings[i].text, spellings[i].size)
        prefetch(d.slots + first_slot(word.hash, d.slot_mask))
    c.count = 0
    for i in range(count):
        word = word_at(words, i, m.width)
        word.rows_and_token = token = find_word(d, spellings[i].text, spellings[i].size, word.hash, &row)
        memset(word.sum, 0, sizeof(float) * summed_floats(m.width))
        if token == KNOWN:
            add_floats(word.sum, m.numbers + row * m.width, m.width)
            word.rows_and_token += 4
        if is_end_of_line(spellings[i].text, spellings[i].size):
            word.rows_and_token |= END_OF_LINE
        elif d.most_characters and token != LABEL:
            _spell(d, m, c, spellings[i], i, words)
    if c.count:
        _add_ngrams(d, m, c, c.count, words)
