"""Packing rows for training, and counting what they hold."""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

from .buffers cimport Buffer, Memory, reserve
from .columns cimport Column
from .features cimport Featurizer, Row, is_word_key
from .linear cimport standardize
from .lookup cimport FeatureTable, Slots, locate, probe
from .simd cimport (
    avx2_void, first_lanes, gather_triples, lanes8, load_lanes, portable_void, store_chosen, store_lanes,
    unlikely, use_avx2, zero_lanes,
)

import numpy as np


cdef inline void _keep_known(Slots slots, Row* row, Packed* packed, uint32_t* places, bint avx2) noexcept nogil:
    """Replace the row's keys by their payloads, leaving out those that are not in the table."""
    cdef size_t i, block, kept = 0, count = row.count
    cdef float* values = row.values
    cdef uint32_t place
    cdef lanes8[3] cells
    if avx2 and values == NULL:
        probe(slots, row.keys, count, places, avx2)
        for block in range((count + 7) // 8):
            i = 8 * block
            gather_triples(cells, slots.cells, places + i)
            store_lanes(row.keys + i, cells[0] ^ load_lanes(row.keys + i))
            store_lanes(places + i, cells[1])
        # Kept apart from the loop above, so that no store waits on one of its cache misses.
        for block in range((count + 7) // 8):
            i = 8 * block
            cells[0] = load_lanes(row.keys + i)
            cells[1] = load_lanes(places + i)
            kept += store_chosen(places + kept, &cells[1], zero_lanes(&cells[0]) & first_lanes(count - i))
    else:
        locate(slots, row.keys, count, places, avx2)
        for i in range(count):
            place = places[i]
            places[kept] = slots.cells[place + 1]
            if values != NULL:
                values[kept] = values[i]
            kept += place != 0
    if values != NULL:
        memcpy(places + kept, values, 4 * kept)
    packed.feature_count = kept
    packed.size += kept if values == NULL else 2 * kept


cdef avx2_void _keep_known_avx2(Slots slots, Row* row, Packed* packed, uint32_t* places) noexcept nogil:
    _keep_known(slots, row, packed, places, True)


cdef portable_void _keep_known_portable(Slots slots, Row* row, Packed* packed, uint32_t* places) noexcept nogil:
    _keep_known(slots, row, packed, places, False)


def pack_rows(
    Featurizer featurizer, Column texts, const float[:, ::1] dense, FeatureTable table, const float[::1] centre,
    float scale, const int64_t[::1] target_edges, const uint32_t[::1] targets, const float[::1] weights,
):
    """Pack texts, or else dense rows. Each key's payload in `table` says where its weights will be.

    Also returns the number of words met (each once a row), of tokens, and of tokens with a vector.
    """
    cdef Py_ssize_t index, i, size = 0, dimension = centre.shape[0], words = 0, tokens = 0, known_tokens = 0
    cdef Memory memory = Memory()
    cdef Buffer* out = &memory.buffer
    cdef Row* row = &featurizer.row
    cdef Packed* packed
    cdef uint32_t target_count
    cdef float* vector
    cdef bint from_text = texts is not None
    cdef size_t expected_bytes = (texts.ends - texts.starts).sum() * 5 // 4 if from_text else 0
    with nogil:
        reserve(out, 4 * weights.shape[0] * (dimension + 8) + expected_bytes)
        for index in range(weights.shape[0]):
            if from_text:
                featurizer.read(texts.cell(index), texts.size(index))
            target_count = target_edges[index + 1] - target_edges[index]
            reserve(out, 4 * (size + HEADER_WORDS + target_count + dimension + 2 * row.count + 8))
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
    return memory.array(size, np.uint32), (words, tokens, known_tokens)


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
                if unlikely(column[places[i]] == 0):
                    examples[places[i] // counts.shape[1]] = row_numbers[index]
                column[places[i]] += 1
