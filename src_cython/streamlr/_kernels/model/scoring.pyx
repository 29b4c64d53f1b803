"""The one scorer: from texts or dense rows to scores, and from scores to probabilities."""

cimport cython
from libc.math cimport exp
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from ..base.buffers cimport Buffer, Memory, reserve
from ..base.columns cimport Column
from ..text.features cimport Featurizer, Row, is_word_key
from .linear cimport Sparse, dot, row_factor, standardize, sum_cells
from .lookup cimport FeatureTable, Slots, locate, probe
from .losses cimport argmax, sigmoid
from ..base.simd cimport (
    avx2_void, equal_lanes, float8, gather_triples, lane_numbers, lanes8, lanes_as_floats, load_lanes, lower_lanes,
    portable_void, splat8, splat_lanes, sum8, use_avx2,
)

import numpy as np


cdef struct Weights:
    Slots slots
    size_t outputs, dimension  # the dimension is 0 unless there are dense weights to apply
    bint normalize, folded
    const float* bias
    const float* dense
    const float* centre
    float scale


cdef struct Scratch:
    uint32_t* places
    float* scores
    float* vector


cdef inline void _add_dense(const Weights* w, float* vector, float* scores) noexcept nogil:
    cdef size_t k
    standardize(vector, w.centre, w.scale, w.dimension)
    for k in range(w.outputs):
        scores[k] += dot(w.dense + k * w.dimension, vector, w.dimension)


cdef inline float _sum_triples(Slots slots, const Row* row, Scratch scratch) noexcept nogil:
    """locate and sum_cells in one pass of AVX2, for one output and no values: the default binary model."""
    cdef size_t i, block
    cdef lanes8[3] cells
    cdef lanes8 found, positions = lane_numbers(), count = splat_lanes(row.count)
    cdef float8 length = splat8(0), score = splat8(0)
    probe(slots, row.keys, row.count, scratch.places, True)
    for block in range((<size_t>row.count + 7) // 8):
        i = 8 * block
        gather_triples(cells, slots.cells, scratch.places + i)
        found = equal_lanes(cells[0], load_lanes(row.keys + i)) & lower_lanes(positions, count)
        length += lanes_as_floats(cells[1] & found)
        score += lanes_as_floats(cells[2] & found)
        positions += 8
    scratch.scores[0] = sum8(score)
    return sum8(length)


cdef inline void _score(const Weights* w, const Row* row, Scratch scratch, bint avx2) noexcept nogil:
    cdef Sparse sparse = Sparse(scratch.places, row.values, row.count)
    cdef const float* cells = <const float*>w.slots.cells + 1
    cdef size_t i
    cdef float length
    if avx2 and w.outputs == 1 and row.values == NULL:
        length = _sum_triples(w.slots, row, scratch)
    else:
        locate(w.slots, row.keys, row.count, scratch.places, avx2)
        length = sum_cells(cells, sparse, w.outputs, scratch.scores)
    cdef float factor = row_factor(length, w.normalize)
    for i in range(w.outputs):
        scratch.scores[i] = scratch.scores[i] * factor + w.bias[i]
        if w.folded:
            scratch.scores[i] += <float>row.mean[i]
    if w.dimension:
        _add_dense(w, scratch.vector, scratch.scores)


cdef avx2_void _score_avx2(const Weights* w, const Row* row, Scratch scratch) noexcept nogil:
    _score(w, row, scratch, True)


cdef portable_void _score_portable(const Weights* w, const Row* row, Scratch scratch) noexcept nogil:
    _score(w, row, scratch, False)


cdef inline void _count_unknown(
    const uint32_t* cells, const Row* row, const uint32_t* places, int32_t* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t words = 0, unknown = 0
    for i in range(row.count):
        words += is_word_key(row.keys[i])
        unknown += is_word_key(row.keys[i]) & (cells[places[i]] != row.keys[i])
    out[0], out[1] = words, unknown


@cython.final
cdef class Scorer:
    """Scores rows with fixed weights. Any number of threads may share one.

    `featurizer_arguments` build a Featurizer. Its mean vector is added to the scores as it is if
    `folded`, and otherwise goes through `dense`, unless that has no columns.
    """

    cdef Weights weights
    cdef tuple _featurizer_arguments, _arrays
    cdef FeatureTable _table
    cdef Featurizer _spare

    def __init__(
        self, tuple featurizer_arguments, FeatureTable table, bint normalize, const float[::1] bias, bint folded,
        const float[:, ::1] dense, const float[::1] centre, float scale,
    ):
        self._featurizer_arguments, self._table, self._arrays = featurizer_arguments, table, (bias, dense, centre)
        self.weights = Weights(
            table.slots, bias.shape[0], dense.shape[1], normalize, folded, &bias[0], NULL, NULL, scale
        )
        if dense.shape[1]:
            self.weights.dense, self.weights.centre = &dense[0, 0], &centre[0]

    cdef Featurizer _featurizer(self):
        cdef Featurizer featurizer = Featurizer(*self._featurizer_arguments)
        featurizer.sieve = self._table.sieve
        return featurizer

    cdef int _score_row(self, const Row* row, const float* vector, Buffer* memory, Scratch* scratch) except -1 nogil:
        cdef size_t i, outputs = self.weights.outputs, dimension = self.weights.dimension
        scratch.places = <uint32_t*>reserve(memory, 4 * (row.count + 8 + outputs + 16 + dimension))
        scratch.scores = <float*>scratch.places + row.count + 8
        scratch.vector = scratch.scores + outputs + 16
        if vector != NULL:
            memcpy(scratch.vector, vector, 4 * dimension)
        else:
            for i in range(dimension):
                scratch.vector[i] = <float>row.mean[i]
        if use_avx2:
            _score_avx2(&self.weights, row, scratch[0])
        else:
            _score_portable(&self.weights, row, scratch[0])
        return 0

    def score_texts(self, Column texts, int32_t[:, ::1] word_counts=None):
        """The raw scores. word_counts[row] gets the row's words, and how many of them the model does not know."""
        cdef Featurizer featurizer = self._featurizer()
        cdef Row* row = &featurizer.row
        cdef Memory memory = Memory()
        cdef Scratch scratch
        cdef Py_ssize_t i
        cdef bint counting = word_counts is not None
        scores = np.empty((texts.count, self.weights.outputs), np.float32)
        cdef float[:, ::1] out = scores
        with nogil:
            for i in range(texts.count):
                featurizer.read(texts.cell(i), texts.size(i))
                self._score_row(row, NULL, &memory.buffer, &scratch)
                memcpy(&out[i, 0], scratch.scores, 4 * self.weights.outputs)
                if counting and featurizer.ngrams:
                    _count_unknown(self.weights.slots.cells, row, scratch.places, &word_counts[i, 0])
                elif counting:
                    word_counts[i, 0] = row.tokens
                    word_counts[i, 1] = row.tokens - row.known_tokens if featurizer.dimension else 0
        return scores

    def score_dense(self, const float[:, ::1] vectors, const uint32_t[:, ::1] keys=None):
        """The raw scores of dense rows, which may come with feature keys."""
        cdef Featurizer featurizer = Featurizer()
        cdef bint has_keys = keys is not None and keys.shape[1]
        cdef Memory memory = Memory()
        cdef Scratch scratch
        cdef const float* vector
        cdef Py_ssize_t i
        if self.weights.folded or <size_t>vectors.shape[1] != self.weights.dimension:
            raise ValueError("the rows do not fit the dense weights")
        scores = np.empty((vectors.shape[0], self.weights.outputs), np.float32)
        cdef float[:, ::1] out = scores
        with nogil:
            for i in range(vectors.shape[0]):
                if has_keys:
                    featurizer.adopt(&keys[i, 0], keys.shape[1])
                vector = &vectors[i, 0] if vectors.shape[1] else NULL
                self._score_row(&featurizer.row, vector, &memory.buffer, &scratch)
                memcpy(&out[i, 0], scratch.scores, 4 * self.weights.outputs)
        return scores

    def best_label(self, bytes text):
        """The number of one short text's label, with no array made. It keeps the GIL, which guards the spare."""
        cdef Memory memory = Memory()
        cdef Scratch scratch
        if self._spare is None:
            self._spare = self._featurizer()
        self._spare.read(<const uint8_t*>text, len(text))
        self._score_row(&self._spare.row, NULL, &memory.buffer, &scratch)
        return _best(scratch.scores, self.weights.outputs)


cdef inline size_t _best(const float* scores, size_t outputs) noexcept nogil:
    return scores[0] >= 0 if outputs == 1 else argmax(scores, outputs)


def probabilities(const float[:, ::1] scores, double temperature, bint independent):
    """Each label's probability, and each row's best label. One score for exclusive labels means two labels."""
    cdef Py_ssize_t row, k, outputs = scores.shape[1]
    cdef bint binary = outputs == 1 and not independent
    cdef double total, sharpness = 1 / temperature
    matrix, labels = np.empty((scores.shape[0], outputs + binary)), np.empty(scores.shape[0], np.int32)
    cdef double[:, ::1] p = matrix
    cdef int32_t[::1] best = labels
    with nogil:
        for row in range(scores.shape[0]):
            best[row] = argmax(&scores[row, 0], outputs) if independent else _best(&scores[row, 0], outputs)
            if binary:
                p[row, 1 - best[row]] = sigmoid(-abs(scores[row, 0]) * sharpness)
                p[row, best[row]] = 1 - p[row, 1 - best[row]]
            elif independent:
                for k in range(outputs):
                    p[row, k] = sigmoid(scores[row, k] * sharpness)
            else:
                total = 0
                for k in range(outputs):
                    p[row, k] = exp((<double>scores[row, k] - scores[row, best[row]]) * sharpness)
                    total += p[row, k]
                for k in range(outputs):
                    p[row, k] /= total
    return matrix, labels
