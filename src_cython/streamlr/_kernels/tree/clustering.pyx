"""What each label's rows are about, in fixed memory, and how alike labels are."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from ..base.buffers cimport Memory, reserve
from ..training.rows cimport Packed, targets_of, unpack_offsets

import numpy as np


cdef enum:
    DIMENSION = 1 << 17  # rarer features share the places of others, so that two centroids fit the cache


cdef struct Term:
    uint32_t feature
    float weight


@cython.final
cdef class LabelSketches:
    """Each label's strongest features, in `width` places. Features that hash to one place fight for it."""

    cdef object _terms
    cdef Term[:, ::1] terms
    cdef int64_t[::1] sizes

    def __init__(self, Py_ssize_t labels, Py_ssize_t width):
        self.terms = self._terms = np.zeros((labels, width), [("feature", np.uint32), ("weight", np.float32)])
        self.sizes = np.zeros(labels, np.int64)

    def add(self, const uint32_t[::1] packed, const int64_t[::1] starts, const float[::1] strengths):
        """A feature of strength 0 is left out."""
        cdef Memory memory = Memory()
        cdef const Packed* row
        cdef uint32_t* features
        cdef Py_ssize_t index, i, target, count, kept
        with nogil:
            for index in range(starts.shape[0]):
                row = <const Packed*>&packed[starts[index]]
                features = <uint32_t*>reserve(&memory.buffer, 4 * (row.rare_count + row.common_count))
                count, kept = unpack_offsets(row, 1, features), 0
                for i in range(count):
                    features[kept] = features[i]
                    kept += strengths[features[i]] > 0
                for target in range(row.target_count):
                    for i in range(kept):
                        self._add_term(targets_of(row)[target], features[i], strengths[features[i]])

    cdef inline void _add_term(self, uint32_t label, uint32_t feature, float strength) noexcept nogil:
        """As in the majority vote of Boyer and Moore, a feature that keeps coming keeps its place."""
        cdef Term* term = &self.terms[label, <uint64_t><uint32_t>(feature * 0x9E3779B1U) * self.terms.shape[1] >> 32]
        if term.feature == feature:
            term.weight += strength
        elif strength > term.weight:
            term.feature, term.weight = feature, strength
        else:
            term.weight -= strength / 4

    def finish(self):
        """Give each sketch the length 1, with its terms at the front."""
        cdef Py_ssize_t label, i, size
        cdef Term term
        cdef float squares
        with nogil:
            for label in range(self.terms.shape[0]):
                size, squares = 0, 0
                for i in range(self.terms.shape[1]):
                    term = self.terms[label, i]
                    if term.weight > 0:
                        self.terms[label, size] = Term(term.feature % DIMENSION, term.weight)
                        size, squares = size + 1, squares + term.weight * term.weight
                self.sizes[label] = size
                for i in range(size):
                    self.terms[label, i].weight /= squares ** 0.5

    def dots(self, const int64_t[::1] labels, const int64_t[::1] edges, const uint8_t[::1] sides):
        """labels[edges[g]:edges[g + 1]] are a group, and each label is on side 0 or 1 of it.

        Returns the dot product of each label with the sums of the two sides of its group.
        """
        products = np.zeros((labels.shape[0], 2), np.float32)
        cdef float[:, ::1] product = products, sums = np.zeros((DIMENSION, 2), np.float32)
        cdef const Term* terms
        cdef Py_ssize_t group, i, j
        cdef float left, right
        with nogil:
            for group in range(edges.shape[0] - 1):
                for i in range(edges[group], edges[group + 1]):
                    terms = &self.terms[labels[i], 0]
                    for j in range(self.sizes[labels[i]]):
                        sums[terms[j].feature, sides[i]] += terms[j].weight
                for i in range(edges[group], edges[group + 1]):
                    terms, left, right = &self.terms[labels[i], 0], 0, 0
                    for j in range(self.sizes[labels[i]]):
                        left += terms[j].weight * sums[terms[j].feature, 0]
                        right += terms[j].weight * sums[terms[j].feature, 1]
                    product[i, 0], product[i, 1] = left, right
                if group + 2 < edges.shape[0]:
                    for i in range(edges[group], edges[group + 1]):
                        terms = &self.terms[labels[i], 0]
                        for j in range(self.sizes[labels[i]]):
                            sums[terms[j].feature, 0] = sums[terms[j].feature, 1] = 0
        return products
