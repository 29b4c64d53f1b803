"""Beam search in a label tree: from texts to their likeliest labels."""

cimport cython
from libc.math cimport INFINITY, expf, fabsf, log1pf
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memset

from ..base.buffers cimport Buffer, Memory, reserve
from ..base.columns cimport Column
from ..base.simd cimport prefetch
from ..model.linear cimport SparseRow, dot, row_factor, standardize
from ..model.lookup cimport FeatureTable, count_unknown, locate
from ..text.features cimport Featurizer, Row
from .entries cimport CODE_BITS, node_of

import numpy as np

CANDIDATE = np.dtype([("label", np.int32), ("score", np.float32)])

cdef enum:
    SHORT_LIST = 48  # entries for each node of the beam. Adding them all costs less than finding those that count.


cdef struct Candidate:
    int32_t label  # or a node
    float score


cdef struct Best:
    Candidate* items  # in falling order
    size_t count, room


cdef struct Posting:
    const uint32_t* next  # a feature's entries, from the first that no level has passed
    const uint32_t* end
    float value


cdef inline float _worst(const Best* best) noexcept nogil:
    return best.items[best.count - 1].score if best.count == best.room else -INFINITY


cdef inline void _offer(Best* best, int32_t label, float score) noexcept nogil:
    if not score > _worst(best):
        return
    best.count = min(best.count + 1, best.room)
    cdef size_t place = best.count - 1
    while place and best.items[place - 1].score < score:
        best.items[place] = best.items[place - 1]
        place -= 1
    best.items[place] = Candidate(label, score)


cdef inline void _sort_by_node(Best* beam) noexcept nogil:
    cdef size_t i, place
    cdef Candidate item
    for i in range(1, beam.count):
        item, place = beam.items[i], i
        while place and beam.items[place - 1].label > item.label:
            beam.items[place] = beam.items[place - 1]
            place -= 1
        beam.items[place] = item


cdef inline const uint32_t* _first_from(const uint32_t* entries, const uint32_t* end, uint32_t node) noexcept nogil:
    """The first entry of this node or a later one."""
    cdef size_t half, count = end - entries
    cdef uint32_t bound = node << <int>CODE_BITS
    while count > 1:
        half = count // 2
        entries += half if entries[half - 1] < bound else 0
        count -= half
    return entries + 1 if count and entries[0] < bound else entries


@cython.final
cdef class TreeKernel:
    """Any number of threads may share one. The arrays are those of LabelTree and TreeStore."""

    cdef object _new_featurizer
    cdef FeatureTable _table
    cdef const uint32_t[::1] _entries, _edges
    cdef const int32_t[::1] _labels
    cdef const float[::1] _levels, _bias, _centre
    cdef const float[:, ::1] _dense
    cdef float _scale, _sharpness, _inner_weight
    cdef int _depth

    def __init__(
        self, new_featurizer, FeatureTable table, entries, levels, edges, labels, int depth, bias, dense, centre,
        float scale, float sharpness, float inner_weight,
    ):
        self._new_featurizer, self._table, self._entries, self._levels = new_featurizer, table, entries, levels
        self._edges, self._labels, self._bias = edges, labels, bias
        self._sharpness, self._inner_weight = sharpness, inner_weight
        self._dense, self._centre, self._scale, self._depth = dense, centre, scale, depth

    cdef size_t _find_postings(
        self, SparseRow keys, bint normalize, uint32_t* offsets, Posting* postings
    ) noexcept nogil:
        """Those of the known features, with their values. `keys` has keys in place of offsets. Returns their count."""
        cdef size_t i, count = 0
        cdef const uint32_t* slot
        cdef const uint32_t* entries = &self._entries[0]
        cdef float value, squares = 0
        locate(self._table.layout, keys.offsets, keys.count, offsets, False)
        for i in range(keys.count):
            slot = self._table.layout.data + offsets[i]  # a key, a scale, a start, and then the next slot
            value = (<const float*>slot)[1] * (1 if keys.values == NULL else keys.values[i])
            squares += value * value
            postings[count] = Posting(entries + slot[2], entries + slot[5], value)
            prefetch(entries + slot[2])
            count += slot[5] > slot[2]
        value = row_factor(squares, normalize)
        for i in range(count):
            postings[i].value *= value
        return count

    cdef inline void _add(self, Posting* posting, uint32_t stop, float* sums) noexcept nogil:
        cdef const uint32_t* entry = posting.next
        cdef const float* levels = &self._levels[0]
        while entry < posting.end and node_of(entry[0]) < stop:
            sums[node_of(entry[0])] += levels[entry[0] & 0xFF] * posting.value
            entry += 1
        posting.next = entry

    cdef void _sum_children(self, const Best* beam, Posting* postings, size_t count, float* sums) noexcept nogil:
        """Other nodes' sums may change too, and mean nothing."""
        cdef size_t i, j
        cdef const uint32_t* edge
        cdef uint32_t stop = self._edges[beam.items[beam.count - 1].label + 1]
        for j in range(beam.count):
            edge = &self._edges[beam.items[j].label]
            memset(sums + edge[0], 0, 4 * (edge[1] - edge[0]))
        for i in range(count):
            if <size_t>(postings[i].end - postings[i].next) <= SHORT_LIST * beam.count:
                self._add(postings + i, stop, sums)
                continue
            for j in range(beam.count):
                edge = &self._edges[beam.items[j].label]
                postings[i].next = _first_from(postings[i].next, postings[i].end, edge[0])
                self._add(postings + i, edge[1], sums)

    cdef inline void _rank_children(
        self, Candidate parent, int levels_left, const float* sums, const float* vector, Best* beam, Best* found
    ) noexcept nogil:
        """A node's score is the sum of ln sigmoid(sharpness * margin) along its path, with the inner nodes weighted.

        A label above the last level counts its own term for each level that it skips, or short paths would win.
        """
        cdef uint32_t node
        cdef size_t dimension = self._dense.shape[1]
        cdef float logit, bound, weight, leaf_weight = 1 + (levels_left - 1) * self._inner_weight
        cdef Best* best
        cdef int32_t name
        for node in range(self._edges[parent.label], self._edges[parent.label + 1]):
            logit = sums[node] + self._bias[node]
            if dimension:
                logit += dot(&self._dense[node, 0], vector, dimension)
            logit *= self._sharpness
            if self._labels[node] < 0:
                best, name, weight = beam, node, self._inner_weight
            else:
                best, name, weight = found, self._labels[node], leaf_weight
            bound = min(logit, 0)
            if parent.score + weight * bound > _worst(best):
                _offer(best, name, parent.score + weight * (bound - log1pf(expf(-fabsf(logit)))))

    cdef int _search(self, const Row* row, size_t width, float* sums, Buffer* memory, Best* found) except -1 nogil:
        """Returns whether the row has no feature that the model knows."""
        cdef size_t i, words = self._centre.shape[0], dimension = self._dense.shape[1]
        cdef size_t features = row.count + row.fields.count
        cdef Posting* postings = <Posting*>reserve(
            memory, (sizeof(Posting) + 4) * (features + 8) + 2 * sizeof(Candidate) * width + 4 * dimension
        )
        cdef Best beam = Best(<Candidate*>(postings + features + 1), 1, width)
        cdef Best following = Best(beam.items + width, 0, width)
        cdef float* vector = <float*>(following.items + width)
        cdef uint32_t* offsets = <uint32_t*>vector + dimension
        cdef size_t count = self._find_postings(SparseRow(row.keys, row.values, row.count), True, offsets, postings)
        cdef SparseRow fields = SparseRow(row.fields.keys, NULL, row.fields.count)
        count += self._find_postings(fields, False, offsets, postings + count)
        if words:
            for i in range(words):
                vector[i] = <float>row.mean[i]
            standardize(vector, &self._centre[0], self._scale, words)
        for i in range(words, dimension):
            vector[i] = row.fields.vector[i - words]
        cdef int levels_left = self._depth
        beam.items[0] = Candidate(0, 0)
        while beam.count:
            _sort_by_node(&beam)
            self._sum_children(&beam, postings, count, sums)
            for i in range(beam.count):
                self._rank_children(beam.items[i], levels_left, sums, vector, &following, found)
            beam, following = following, Best(beam.items, 0, width)
            levels_left -= 1
        return count == 0 and row.known_tokens == 0 and not row.fields.has_vector

    def search(self, Column texts, Py_ssize_t count, size_t width, int32_t[:, ::1] word_counts=None):
        """Each text's `count` best labels, best first, with a beam of this width; and marks for the blank texts.

        word_counts[row] gets the row's words, and how many of them the model does not know.
        """
        cdef Featurizer featurizer = self._new_featurizer()
        featurizer.bloom = self._table.bloom
        if featurizer.dimension != self._centre.shape[0] or (
            featurizer.dimension + featurizer.field_dimension != self._dense.shape[1]
        ):
            raise ValueError("its vectors do not fit its dense weights")
        candidates = np.empty((texts.count, count), CANDIDATE)
        blanks = np.empty(texts.count, bool)
        cdef Candidate[:, ::1] out = candidates
        cdef uint8_t[::1] is_blank = blanks.view(np.uint8)
        cdef float[::1] sums = np.zeros(self._bias.shape[0], np.float32)
        cdef Memory memory = Memory()
        cdef Best found
        cdef Py_ssize_t row, i
        cdef bint counting = word_counts is not None
        with nogil:
            for row in range(texts.count):
                featurizer.read(texts.cell(row), texts.size(row))
                found = Best(&out[row, 0], 0, count)
                is_blank[row] = self._search(&featurizer.row, width, &sums[0], &memory.buffer, &found)
                for i in range(found.count, count):  # only a damaged tree leaves room
                    out[row, i] = Candidate(0, -1e4)
                if counting:
                    self._count_words(&featurizer.row, &memory.buffer, &word_counts[row, 0])
        return candidates, blanks

    cdef int _count_words(self, const Row* row, Buffer* memory, int32_t* counts) except -1 nogil:
        cdef uint32_t* offsets = <uint32_t*>reserve(memory, 4 * (row.count + 8))
        locate(self._table.layout, row.keys, row.count, offsets, False)
        count_unknown(self._table.layout, row.keys, row.count, offsets, counts)
        return 0
