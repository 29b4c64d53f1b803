"""Seeded orders that depend on nothing but the seed and a row's number or text."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..base.columns cimport Column
from ..base.simd cimport fold_multiply, load64
from ..text.tokens cimport first_state, hash_salt
from .random cimport random_bits
from .rows cimport Packed

import numpy as np


cdef inline uint64_t _hash_bytes(const uint8_t* text, size_t size) noexcept nogil:
    """Each 16 bytes are mixed with their place and added, so that no step waits for the one before it."""
    cdef uint64_t[2] tail = [0, 0]
    cdef uint64_t total = size, salt = hash_salt()
    while size >= 16:
        total += fold_multiply(load64(text) ^ salt, load64(text + 8) ^ first_state())
        text, size, salt = text + 16, size - 16, salt + <uint64_t>0x9E3779B97F4A7C15ULL
    memcpy(tail, text, size)
    return random_bits(0, total + fold_multiply(tail[0] ^ salt, tail[1] ^ first_state()))


def derive_seed(uint64_t seed, *path):
    """An independent seed for each path of small integers."""
    for step in path:
        seed = random_bits(seed, step)
    return seed


def uniform(const uint64_t[:] items, uint64_t seed):
    """A random number from 0 to 1 for each item; equal items get the same."""
    numbers = np.empty(items.shape[0])
    cdef double[::1] number = numbers
    cdef Py_ssize_t i
    with nogil:
        for i in range(items.shape[0]):
            number[i] = <int64_t>(random_bits(seed, items[i]) >> 11) / <double>(1ULL << 53)
    return numbers


def hash_cells(Column cells):
    hashes = np.empty(cells.count, np.uint64)
    cdef uint64_t[::1] digest = hashes
    cdef Py_ssize_t row
    with nogil:
        for row in range(cells.count):
            digest[row] = _hash_bytes(cells.cell(row), cells.size(row))
    return hashes


def scrambled(const uint64_t[:] items):
    """A hash of each item."""
    hashes = np.empty(items.shape[0], np.uint64)
    cdef uint64_t[::1] digest = hashes
    cdef Py_ssize_t i
    with nogil:
        for i in range(items.shape[0]):
            digest[i] = random_bits(0, items[i])
    return hashes


def shuffle(int64_t[::1] items, uint64_t seed):
    cdef Py_ssize_t i, other
    with nogil:
        for i in range(items.shape[0] - 1, 0, -1):
            other = (random_bits(seed, i) >> 32) * (i + 1) >> 32
            items[i], items[other] = items[other], items[i]


def row_starts(const uint32_t[::1] packed, const int64_t[:] piece_sizes, const int64_t[:] piece_rows):
    """Where each packed row starts. Each step waits on memory, so several pieces are walked side by side."""
    cdef int64_t[::1] position = np.cumsum(piece_sizes) - piece_sizes, end = np.cumsum(piece_rows)
    cdef int64_t[::1] row = np.subtract(end, piece_rows)
    starts = np.empty(np.sum(piece_rows), np.int64)
    cdef int64_t[::1] start = starts
    cdef Py_ssize_t group, piece
    cdef bint moved
    with nogil:
        for group in range(0, end.shape[0], 16):
            moved = True
            while moved:
                moved = False
                for piece in range(group, min(group + 16, end.shape[0])):
                    if row[piece] < end[piece]:
                        start[row[piece]], moved = position[piece], True
                        position[piece] += (<const Packed*>&packed[position[piece]]).size
                        row[piece] += 1
    return starts


def deal_rows(
    const uint32_t[::1] packed, const int64_t[::1] numbers, const uint8_t[::1] row_parts, uint64_t seed, plan,
    uint32_t[::1] out,
):
    """Copy packed rows to `out`, sorted by a random bucket each. Returns the size and the rows in each bucket.

    The plan has `groups` of `width` blocks. Each `stretch` of row numbers goes to one group, and they take turns.
    A block has a bucket for each of its `parts`, and each row says which part is its own.
    """
    cdef uint64_t groups, width, stretch, parts, turn, group
    cdef Py_ssize_t row, size, position = 0
    groups, width, stretch, parts = plan
    totals = np.zeros((2, groups * width * parts), np.int64)
    cdef int64_t[:, ::1] total = totals
    cdef int64_t[::1] cursor, bucket = np.empty(numbers.shape[0], np.int64)
    with nogil:
        for row in range(numbers.shape[0]):
            turn = numbers[row] // stretch
            group = (turn + (random_bits(~seed, turn // groups) >> 32)) % groups
            bucket[row] = group * width + ((random_bits(seed, numbers[row]) >> 32) * width >> 32)
            bucket[row] = bucket[row] * parts + row_parts[row]
            size = (<const Packed*>&packed[position]).size
            total[0, bucket[row]] += size
            total[1, bucket[row]] += 1
            position += size
    cursor, position = np.cumsum(totals[0]) - totals[0], 0
    with nogil:
        for row in range(numbers.shape[0]):
            size = (<const Packed*>&packed[position]).size
            memcpy(&out[cursor[bucket[row]]], &packed[position], 4 * size)
            cursor[bucket[row]] += size
            position += size
    return totals
