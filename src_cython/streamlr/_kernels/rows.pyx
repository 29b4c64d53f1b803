"""Packing rows for training, and counting what they hold."""

from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from .buffers cimport Buffer, reserve
from .columns cimport Column
from .features cimport Featurizer, Row, is_word_key
from .linear cimport standardize
from .lookup cimport FeatureTable, Slots, locate
from .simd cimport avx2_void, portable_void, prefetch, unlikely, use_avx2

import numpy as np


cdef inline void _keep_known(Slots slots, Row* row, Packed* packed, uint32_t* places) noexcept nogil:
    """Replace the row's keys by their payloads, leaving out those that are not in the table."""
    cdef size_t i, kept = 0, count = row.count
    cdef const uint32_t* keys = row.keys
    cdef const uint32_t* cells
    cdef float* values = row.values
    locate(slots, keys, count, places)
    if values != NULL:
        for i in range(count):
            values[kept] = values[i]
            kept += slots.cells[places[i]] == keys[i]
        kept = 0
    for i in range(count):
        cells = slots.cells + places[i]
        places[kept] = cells[1]
        kept += cells[0] == keys[i]
    if values != NULL:
        memcpy(places + kept, values, 4 * kept)
    packed.feature_count = kept
    packed.size += kept if values == NULL else 2 * kept


cdef avx2_void _keep_known_avx2(Slots slots, Row* row, Packed* packed, uint32_t* places) noexcept nogil:
    _keep_known(slots, row, packed, places)


cdef portable_void _keep_known_portable(Slots slots, Row* row, Packed* packed, uint32_t* places) noexcept nogil:
    _keep_known(slots, row, packed, places)


def pack_rows(
    Featurizer featurizer, Column texts, const float[:, ::1] dense, FeatureTable table, const float[::1] centre,
    float scale, const int64_t[::1] target_edges, const uint32_t[::1] targets, const float[::1] weights,
):
    """Pack texts, or else dense rows. Each key's payload in `table` says where its weights will be.

    Also returns the number of words met (each once a row), of tokens, and of tokens with a vector.
    """
    cdef Py_ssize_t index, i, size = 0, dimension = centre.shape[0], words = 0, tokens = 0, known_tokens = 0
    cdef Buffer out = Buffer(NULL, 0)
    cdef Row* row = &featurizer.row
    cdef Packed* packed
    cdef uint32_t target_count
    cdef float* vector
    cdef bint from_text = texts is not None
    try:
        with nogil:
            reserve(&out, 4 * weights.shape[0] * (dimension + 64))
            for index in range(weights.shape[0]):
                if from_text:
                    featurizer.read(texts.cell(index), texts.size(index))
                target_count = target_edges[index + 1] - target_edges[index]
                reserve(&out, 4 * (size + HEADER_WORDS + target_count + dimension + 2 * row.count))
                packed = <Packed*>(<uint32_t*>out.data + size)
                packed[0] = Packed(HEADER_WORDS + target_count + dimension, target_count, 0, weights[index])
                for i in range(target_count):
                    targets_of(packed)[i] = targets[target_edges[index] + i]
                if dimension:
                    vector = dense_of(packed)
                    if from_text:
                        for i in range(dimension):
                            vector[i] = <float>row.mean[i]
                    else:
                        memcpy(vector, &dense[index, 0], 4 * dimension)
                    standardize(vector, &centre[0], scale, dimension)
                for i in range(row.count):
                    words += is_word_key(row.keys[i])
                tokens, known_tokens = tokens + row.tokens, known_tokens + row.known_tokens
                if row.count and use_avx2:
                    _keep_known_avx2(table.slots, row, packed, places_of(packed, dimension))
                elif row.count:
                    _keep_known_portable(table.slots, row, packed, places_of(packed, dimension))
                size += packed.size
        return np.frombuffer((<char*>out.data)[:4 * size], np.uint32), (words, tokens, known_tokens)
    finally:
        free(out.data)


def count_features(
    const uint32_t[::1] words, const int64_t[::1] row_numbers, Py_ssize_t dimension, bint by_class,
    uint32_t[:, ::1] counts, int64_t[::1] examples,
):
    """Count the rows that have each feature in counts[feature, label], or in column 0 unless `by_class`.

    `counts` has the shape of the weight table. examples[feature] gets the number of one such row.
    """
    cdef const Packed* row
    cdef const uint32_t* places
    cdef uint32_t* column
    cdef Py_ssize_t index, start = 0
    cdef size_t i, count
    with nogil:
        for index in range(row_numbers.shape[0]):
            row = <const Packed*>&words[start]
            places, count, start = places_of(row, dimension), row.feature_count, start + row.size
            column = &counts[0, targets_of(row)[0] if by_class else 0]
            for i in range(count):
                prefetch(column + places[i])
            for i in range(count):
                if unlikely(column[places[i]] == 0):
                    examples[places[i] // counts.shape[1]] = row_numbers[index]
                column[places[i]] += 1
