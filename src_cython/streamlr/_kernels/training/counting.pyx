"""Counting feature keys in fixed memory, and what the counts say."""

cimport cython
from libc.math cimport log
from libc.stdint cimport int64_t, uint32_t, uint64_t

from ..base.simd cimport prefetch
from ..text.keys cimport word_bit

import numpy as np


cdef enum:
    LOOKAHEAD = 24
    FIRST_ROOM = 1 << 17


cdef inline bint _holds_another(const uint32_t* slot, uint32_t key) noexcept nogil:
    # One branch for the two tests: apart, each is often mispredicted, though together they are nearly always false.
    return min(slot[0] ^ key, slot[1]) != 0


@cython.final
cdef class KeyCounter:
    """Counts up to `capacity` different keys exactly. When it is full, the rarest half is forgotten."""

    cdef object _entries
    cdef uint32_t[:, ::1] _table  # key and count; a count of 0 is an empty slot
    cdef Py_ssize_t _size, _room, _capacity  # the room grows to the capacity, so that a small job touches little memory

    def __init__(self, Py_ssize_t capacity):
        self._capacity = capacity
        self._start_empty(FIRST_ROOM)

    cdef _start_empty(self, Py_ssize_t room):
        self._table = self._entries = None
        self._size, self._room = 0, min(room, self._capacity)
        self._table = self._entries = np.zeros((self._room + self._room // 2 + 1, 2), np.uint32)

    cdef _make_room(self):
        if self._room < self._capacity:
            used = np.flatnonzero(self._entries[:, 1] > 0)
            keys, counts = self._entries[:, 0][used], self._entries[:, 1][used]
        else:
            keys, counts = self.most_common(self._capacity // 2)
        self._start_empty(4 * self._room)
        self.add(keys, counts)

    cdef Py_ssize_t _add_until_full(self, const uint32_t* keys, const uint32_t* counts, Py_ssize_t size) noexcept nogil:
        cdef uint32_t* table = &self._table[0, 0]
        cdef uint64_t slot, slots = self._table.shape[0]
        cdef Py_ssize_t i
        for i in range(size):
            if self._size == self._room:
                return i
            prefetch(table + 2 * (<uint32_t>(keys[min(i + LOOKAHEAD, size - 1)] * 0x9E3779B1U) * slots >> 32))
            slot = <uint32_t>(keys[i] * 0x9E3779B1U) * slots >> 32
            while _holds_another(table + 2 * slot, keys[i]):
                slot = slot + 1 if slot + 1 < slots else 0
            self._size += table[2 * slot + 1] == 0
            table[2 * slot] = keys[i]
            table[2 * slot + 1] += counts[i] if counts != NULL else 1
        return size

    def add(self, const uint32_t[::1] keys, const uint32_t[::1] counts=None):
        """Count each key once, or counts[i] times. How the keys are cut into calls changes nothing."""
        cdef Py_ssize_t done = 0
        cdef const uint32_t* times = NULL
        while done < keys.shape[0]:
            if self._size == self._room:
                self._make_room()
            if counts is not None:
                times = &counts[done]
            with nogil:
                done += self._add_until_full(&keys[done], times, keys.shape[0] - done)

    def most_common(self, Py_ssize_t limit):
        """The keys and their counts, most common first. Ties go to words, then to word n-grams."""
        order = self._entries.view(np.uint64)[:, 0]
        # Most keys are rare, so leaving out those that cannot make the cut saves most of the sorting.
        floor = 1
        while floor < 4 and np.count_nonzero(self._entries[:, 1] > floor) >= limit:
            floor += 1
        order = order[self._entries[:, 1] >= floor]
        halves = order.view(np.uint32).reshape(-1, 2)
        _swap_kind_order(halves[:, 0])
        order.sort()
        best = halves[::-1][:limit]
        keys = best[:, 0].copy()
        _swap_kind_order(keys)
        return keys, best[:, 1].copy()


def _swap_kind_order(uint32_t[:] keys):
    """Exchange the kind bits 01 and 11, so that words sort above all else."""
    cdef Py_ssize_t i
    for i in range(keys.shape[0]):
        keys[i] ^= (keys[i] & word_bit()) << 1


def divergences(const uint32_t[:, ::1] by_class, const int64_t[::1] classes, const double[::1] units, double smoothing):
    """For each feature, how far its shares among these classes are from even ones, as Kullback-Leibler divergence.

    A class's share is proportional to its count over its unit, plus the smoothing. Most counts are 0, and need no log.
    """
    found = np.empty(by_class.shape[0])
    cdef double[::1] out = found
    cdef Py_ssize_t feature, k, count = classes.shape[0]
    cdef double amount, total, information, of_none = smoothing * log(smoothing)
    with nogil:
        for feature in range(by_class.shape[0]):
            total, information = count * smoothing, count * of_none
            for k in range(count):
                if by_class[feature, classes[k]]:
                    amount = by_class[feature, classes[k]] / units[k]
                    total += amount
                    information += (amount + smoothing) * log(amount + smoothing) - of_none
            out[feature] = information / total + log(count / total)
    return found
