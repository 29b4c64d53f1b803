"""The flat linear scorer: from texts or dense rows to scores."""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from ..base.buffers cimport Buffer, Memory, reserve
from ..base.columns cimport Column
from ..base.simd cimport (
    avx2_void, equal_lanes, float8, gather_triples, lane_numbers, lanes8, lanes_as_floats, load_lanes, lower_lanes,
    portable_void, splat8, splat_lanes, sum8, use_avx2,
)
from ..text.features cimport Featurizer, Row
from ..text.fields cimport Fields
from .coded cimport CodedWeights, EntryRange, sum_coded_weights
from .linear cimport SparseRow, dot, row_factor, standardize, sum_weights
from .lookup cimport FeatureTable, Slots, count_unknown, locate, probe

import numpy as np


cdef struct Weights:
    Slots slots
    CodedWeights coded  # its entries are NULL where the slots hold the weights
    size_t outputs, dimension  # the dimension is 0 unless there are dense weights to apply
    size_t field_dimension, score_room
    bint normalize, folded
    const float* bias
    const float* dense
    const float* field_dense
    const float* centre
    float scale


cdef struct Scratch:
    uint32_t* offsets
    float* scores
    float* field_scores
    float* vector
    EntryRange* ranges
    bint is_blank  # the row has no feature that the model knows


cdef inline void _add_dense(const Weights* w, float* vector, float* scores) noexcept nogil:
    cdef size_t k
    standardize(vector, w.centre, w.scale, w.dimension)
    for k in range(w.outputs):
        scores[k] += dot(w.dense + k * w.dimension, vector, w.dimension)


cdef inline float _sum_triples(Slots slots, const uint32_t* keys, size_t size, Scratch scratch) noexcept nogil:
    """locate and sum_weights in one pass of AVX2, for one output and no values: the default binary model."""
    cdef size_t i, block
    cdef lanes8[3] triples
    cdef lanes8 found, positions = lane_numbers(), count = splat_lanes(size)
    cdef float8 length = splat8(0), score = splat8(0)
    probe(slots, keys, size, scratch.offsets, True)
    for block in range((size + 7) // 8):
        i = 8 * block
        gather_triples(triples, slots.data, scratch.offsets + i)
        found = equal_lanes(triples[0], load_lanes(keys + i)) & lower_lanes(positions, count)
        length += lanes_as_floats(triples[1] & found)
        score += lanes_as_floats(triples[2] & found)
        positions += 8
    scratch.scores[0] = sum8(score)
    return sum8(length)


cdef inline float _sum(
    const Weights* w, const uint32_t* keys, const float* values, size_t count, Scratch* scratch, bint avx2
) noexcept nogil:
    """Write these features' scores before normalization, and return their squared length."""
    cdef SparseRow sparse = SparseRow(scratch.offsets, values, count)
    cdef const uint32_t* payloads = w.slots.data + 1
    if avx2 and w.outputs == 1 and values == NULL and w.coded.entries == NULL:
        return _sum_triples(w.slots, keys, count, scratch[0])
    locate(w.slots, keys, count, scratch.offsets, avx2)
    if w.coded.entries != NULL:
        return sum_coded_weights(&w.coded, payloads, sparse, w.outputs, scratch.ranges, scratch.scores, avx2)
    return sum_weights(<const float*>payloads, sparse, w.outputs, scratch.scores)


cdef inline bint _score_fields(const Weights* w, const Fields* fields, Scratch* scratch, bint avx2) noexcept nogil:
    """Returns whether the model knows any of their features."""
    cdef float length = _sum(w, fields.keys, NULL, fields.count, scratch, avx2)
    cdef size_t k
    for k in range(w.outputs):
        scratch.field_scores[k] = scratch.scores[k]
        scratch.field_scores[k] += dot(w.field_dense + k * w.field_dimension, fields.vector, w.field_dimension)
    return length > 0 or fields.has_vector


cdef inline void _score(const Weights* w, const Row* row, Scratch* scratch, bint avx2) noexcept nogil:
    cdef bint has_fields = row.fields.count or w.field_dimension
    cdef bint knows_fields = has_fields and _score_fields(w, &row.fields, scratch, avx2)
    cdef float length = _sum(w, row.keys, row.values, row.count, scratch, avx2)
    cdef size_t i
    scratch.is_blank = length == 0 and row.known_tokens == 0 and not knows_fields
    cdef float factor = row_factor(length, w.normalize)
    for i in range(w.outputs):
        scratch.scores[i] = scratch.scores[i] * factor + w.bias[i]
        if w.folded:
            scratch.scores[i] += <float>row.mean[i]
        if has_fields:
            scratch.scores[i] += scratch.field_scores[i]
    if w.dimension:
        _add_dense(w, scratch.vector, scratch.scores)


cdef avx2_void _score_avx2(const Weights* w, const Row* row, Scratch* scratch) noexcept nogil:
    _score(w, row, scratch, True)


cdef portable_void _score_portable(const Weights* w, const Row* row, Scratch* scratch) noexcept nogil:
    _score(w, row, scratch, False)


@cython.final
cdef class LinearKernel:
    """Scores rows with fixed weights. Any number of threads may share one.

    `coded` is None, or the entries, weight levels, scale levels and row size of sparse weights. The mean vector that
    `new_featurizer`'s results make goes through `dense`; or if that is None, it is added to the scores as it is.
    """

    cdef Weights weights
    cdef object _new_featurizer, _arrays, _field_dense
    cdef FeatureTable _table
    cdef Featurizer _spare
    cdef Memory _spare_memory

    def __init__(
        self, new_featurizer, FeatureTable table, coded, bint normalize, const float[::1] bias,
        const float[:, ::1] dense, const float[::1] centre, float scale, const float[:, ::1] field_dense=None,
    ):
        cdef const uint8_t[:, ::1] entries
        cdef const float[::1] weight_levels, scale_levels
        cdef Weights* w = &self.weights
        self._new_featurizer, self._table, self._arrays = new_featurizer, table, (coded, bias, dense, centre)
        self._field_dense = field_dense
        w.slots, w.outputs, w.score_room, w.bias = table.layout, bias.shape[0], bias.shape[0] + 16, &bias[0]
        w.normalize, w.folded, w.scale = normalize, dense is None, scale
        if coded is not None:
            entries, weight_levels, scale_levels, row_entries = coded
            w.coded = CodedWeights(
                <const uint8_t*>&weight_levels[0], entries.shape[1], row_entries, &weight_levels[0], &scale_levels[0]
            )
            w.score_room = max(w.score_room, <size_t>1 << 8 * (entries.shape[1] - 1))
            if entries.shape[0]:  # or else any memory will do
                w.coded.entries = &entries[0, 0]
        if dense is not None and dense.shape[1]:
            w.dimension, w.dense, w.centre = dense.shape[1], &dense[0, 0], &centre[0]
        if field_dense is not None and field_dense.shape[1]:
            w.field_dimension, w.field_dense = field_dense.shape[1], &field_dense[0, 0]
        self._spare, self._spare_memory = self._featurizer(), Memory()
        cdef size_t made = self._spare.dimension
        if (w.folded and made != w.outputs) or (not w.folded and made not in (0, w.dimension)):
            raise ValueError("its vectors do not fit its dense weights")
        if <size_t>self._spare.field_dimension != w.field_dimension:
            raise ValueError("its vector columns do not fit their weights")

    cdef Featurizer _featurizer(self):
        cdef Featurizer featurizer = self._new_featurizer()
        featurizer.bloom = self._table.bloom
        return featurizer

    cdef int _score_row(self, const Row* row, const float* vector, Buffer* memory, Scratch* scratch) except -1 nogil:
        cdef size_t i, score_room = self.weights.score_room, dimension = self.weights.dimension
        cdef size_t count = max(row.count, row.fields.count) + 16, outputs = self.weights.outputs
        cdef size_t range_bytes = sizeof(EntryRange) * count if self.weights.coded.entries != NULL else 0
        scratch.offsets = <uint32_t*>reserve(memory, 4 * (count + score_room + outputs + dimension) + range_bytes)
        scratch.scores = <float*>scratch.offsets + count
        scratch.field_scores = scratch.scores + score_room
        scratch.vector = scratch.field_scores + outputs
        scratch.ranges = <EntryRange*>(scratch.vector + dimension)
        if vector != NULL:
            memcpy(scratch.vector, vector, 4 * dimension)
        else:
            for i in range(dimension):
                scratch.vector[i] = <float>row.mean[i]
        if use_avx2:
            _score_avx2(&self.weights, row, scratch)
        else:
            _score_portable(&self.weights, row, scratch)
        return 0

    def score_texts(self, Column texts, int32_t[:, ::1] word_counts=None):
        """The raw scores, and marks for the texts that have no known feature.

        word_counts[row] gets the row's words, and how many of them the model does not know.
        """
        cdef Featurizer featurizer = self._featurizer()
        cdef Row* row = &featurizer.row
        cdef Memory memory = Memory()
        cdef Scratch scratch
        cdef Py_ssize_t i
        cdef bint counting = word_counts is not None
        if self.weights.dimension and not featurizer.dimension:
            raise ValueError("there are no vectors for the dense weights")
        scores, blanks = np.empty((texts.count, self.weights.outputs), np.float32), np.empty(texts.count, bool)
        cdef uint8_t[::1] is_blank = blanks.view(np.uint8)
        cdef float[:, ::1] out = scores
        with nogil:
            for i in range(texts.count):
                featurizer.read(texts.cell(i), texts.size(i))
                self._score_row(row, NULL, &memory.buffer, &scratch)
                memcpy(&out[i, 0], scratch.scores, 4 * self.weights.outputs)
                is_blank[i] = scratch.is_blank
                if counting and featurizer.ngrams:
                    count_unknown(self.weights.slots, row.keys, row.count, scratch.offsets, &word_counts[i, 0])
                elif counting:
                    word_counts[i, 0] = row.tokens
                    word_counts[i, 1] = row.tokens - row.known_tokens if featurizer.dimension else 0
        return scores, blanks

    def score_dense(self, const float[:, ::1] vectors, const uint32_t[:, ::1] keys=None):
        """The raw scores of dense rows, which may come with feature keys. A row ends with its vector columns."""
        cdef Featurizer featurizer = self._featurizer()
        cdef bint has_keys = keys is not None and keys.shape[1]
        cdef Memory memory = Memory()
        cdef Scratch scratch
        cdef const float* vector
        cdef Py_ssize_t i
        if self.weights.folded or <size_t>vectors.shape[1] != self.weights.dimension + self.weights.field_dimension:
            raise ValueError("the rows do not fit the dense weights")
        scores = np.empty((vectors.shape[0], self.weights.outputs), np.float32)
        cdef float[:, ::1] out = scores
        with nogil:
            for i in range(vectors.shape[0]):
                vector = &vectors[i, 0] if vectors.shape[1] else NULL
                if has_keys:
                    featurizer.adopt(&keys[i, 0], keys.shape[1], vector + self.weights.dimension)
                elif self.weights.field_dimension:
                    featurizer.adopt(NULL, 0, vector + self.weights.dimension)
                self._score_row(&featurizer.row, vector, &memory.buffer, &scratch)
                memcpy(&out[i, 0], scratch.scores, 4 * self.weights.outputs)
        return scores

    def score_one(self, bytes text):
        """The bytes of one short text's scores; None if it has no known feature.

        It keeps the GIL, which guards the spare.
        """
        cdef Scratch scratch
        self._spare.read(<const uint8_t*>text, len(text))
        self._score_row(&self._spare.row, NULL, &self._spare_memory.buffer, &scratch)
        return None if scratch.is_blank else (<const char*>scratch.scores)[:4 * self.weights.outputs]
