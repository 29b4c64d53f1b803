"""Packing rows for training, and counting what they hold."""

from libc.math cimport copysignf
from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memcpy

from ..base.buffers cimport Memory, reserve
from ..base.columns cimport Column
from ..text.features cimport Featurizer, Row
from ..text.keys cimport is_word
from ..model.linear cimport standardize
from ..model.losses cimport are_soft
from ..model.lookup cimport FeatureTable, Slots, locate, probe
from ..base.simd cimport (
    avx2_void, equal_lanes, first_lanes, gather_triples, lanes8, load_lanes, portable_void, store_chosen, store_lanes,
    unlikely, use_avx2, zero_lanes,
)

import numpy as np


# A payload is a feature's number + 1, or 0 for a key that is not in the table.
cdef inline bint _is_rare(uint32_t payload) noexcept nogil:
    return payload > 0xFFFF


cdef inline bint _is_common(uint32_t payload) noexcept nogil:
    return 0 < payload <= 0xFFFF


cdef inline void _look_up(
    Slots slots, const uint32_t* keys, size_t count, uint32_t* payloads, bint avx2
) noexcept nogil:
    """Each key's payload, or 0 if it is not in the table."""
    cdef size_t i, block
    cdef lanes8[3] triples
    if avx2:
        probe(slots, keys, count, payloads, avx2)
        for block in range((count + 7) // 8):
            i = 8 * block
            gather_triples(triples, slots.data, payloads + i)
            store_lanes(payloads + i, triples[1] & equal_lanes(triples[0], load_lanes(keys + i)))
    else:
        locate(slots, keys, count, payloads, avx2)
        for i in range(count):
            payloads[i] = slots.data[payloads[i] + 1]


cdef inline void _sort_by_size_avx2(
    const uint32_t* payloads, size_t count, Packed* packed, uint32_t* common
) noexcept nogil:
    cdef size_t block, rare_count = 0, common_count = 0
    cdef uint32_t* rare = rare_of(packed)
    cdef uint32_t live, small
    cdef lanes8 lanes, numbers, high
    for block in range((count + 7) // 8):
        lanes, live = load_lanes(payloads + 8 * block), first_lanes(count - 8 * block)
        numbers = lanes - 1U
        high = lanes >> 16
        small = zero_lanes(&high)
        rare_count += store_chosen(rare + rare_count, &numbers, ~small & live)
        common_count += store_chosen(common + common_count, &numbers, small & ~zero_lanes(&lanes) & live)
    packed.rare_count, packed.common_count = rare_count, common_count


cdef inline void _sort_by_size(const uint32_t* payloads, size_t count, Packed* packed, uint32_t* common) noexcept nogil:
    """Write the rare features' numbers to the row, and the common ones' to `common`."""
    cdef size_t i, rare_count = 0, common_count = 0
    cdef uint32_t* rare = rare_of(packed)
    cdef uint32_t payload
    for i in range(count):  # written to both and counted in one, since a branch would be mispredicted
        payload = payloads[i]
        rare[rare_count] = common[common_count] = payload - 1
        rare_count += _is_rare(payload)
        common_count += _is_common(payload)
    packed.rare_count, packed.common_count = rare_count, common_count


cdef inline void _write_features(const uint32_t* payloads, Row* row, Packed* packed, bint avx2) noexcept nogil:
    """The row's keys are overwritten."""
    cdef uint32_t* common = row.keys
    if avx2:
        _sort_by_size_avx2(payloads, row.count, packed, common)
    else:
        _sort_by_size(payloads, row.count, packed, common)
    cdef size_t i, count = row.count, common_count = packed.common_count
    cdef uint16_t* narrow = common_of(packed)
    for i in range(common_count):
        narrow[i] = common[i]
    narrow[common_count] = 0
    cdef float* values = <float*>after_features(packed)
    if row.values != NULL:
        for i in range(count):
            values[0] = row.values[i]
            values += _is_rare(payloads[i])
        for i in range(count):
            values[0] = row.values[i]
            values += _is_common(payloads[i])
    packed.size = <uint32_t*>values - <uint32_t*>packed


cdef inline void _write_fields(const uint32_t* payloads, size_t count, Packed* packed) noexcept nogil:
    cdef uint32_t* numbers = fields_of(packed)
    cdef size_t i, kept = 0
    for i in range(count):
        numbers[kept] = payloads[i] - 1
        kept += payloads[i] != 0
    packed.field_count = kept


cdef inline void _add_features(Slots slots, Row* row, Packed* packed, uint32_t* payloads, bint avx2) noexcept nogil:
    if row.fields.count:
        _look_up(slots, row.fields.keys, row.fields.count, payloads, avx2)
        _write_fields(payloads, row.fields.count, packed)
    _look_up(slots, row.keys, row.count, payloads, avx2)
    _write_features(payloads, row, packed, avx2)


cdef avx2_void _add_features_avx2(Slots slots, Row* row, Packed* packed, uint32_t* payloads) noexcept nogil:
    _add_features(slots, row, packed, payloads, True)


cdef portable_void _add_features_portable(Slots slots, Row* row, Packed* packed, uint32_t* payloads) noexcept nogil:
    _add_features(slots, row, packed, payloads, False)


cdef inline void _add_dense(const float* vector, size_t dimension, Packed* packed) noexcept nogil:
    if packed.dense_units == dimension:
        memcpy(dense_of(packed), vector, 4 * dimension)
        return
    cdef int32_t largest_bits = 0  # integers order as the floats do, and the compiler vectorizes their maximum
    cdef size_t i
    for i in range(dimension):
        largest_bits = max(largest_bits, (<const int32_t*>vector)[i] & 0x7FFFFFFF)
    cdef float unit = max((<float*>&largest_bits)[0] / 32767, 1e-30), half = 0.5, factor = 1 / unit
    cdef int16_t* multiples = <int16_t*>(dense_of(packed) + 1)
    dense_of(packed)[0], dense_of(packed)[packed.dense_units - 1] = unit, 0
    for i in range(dimension):
        multiples[i] = <int16_t>(vector[i] * factor + copysignf(half, vector[i]))


def pack_rows(
    Featurizer featurizer, Column texts, const float[:, ::1] dense, const uint32_t[:, ::1] keys, FeatureTable table,
    const float[::1] centre, float scale, bint rounded, const int64_t[::1] label_edges,
    const uint32_t[::1] labels, const float[::1] values, const float[::1] weights,
):
    """Pack texts, or else dense rows, which may come with keys. A row has labels, a value, or both.

    Dense values are `rounded` to 16 bits. Also returns the number of words met (each once a row),
    of tokens, of tokens with a vector, and of rows with no token.
    """
    cdef Py_ssize_t index, i, size = 0, dimension = centre.shape[0], words = 0, tokens = 0, known_tokens = 0
    cdef Py_ssize_t empty_rows = 0, width = dimension + featurizer.field_dimension, features
    cdef Memory out = Memory(), scratch = Memory()
    cdef Row* row = &featurizer.row
    cdef Packed* packed
    cdef uint32_t label_count, target_count
    cdef uint32_t dense_units = min(width, 1 + (width + 1) // 2) if rounded else width
    cdef uint32_t* payloads
    cdef float* vector
    cdef bint from_text = texts is not None, has_values = values is not None
    cdef bint has_keys = keys is not None and keys.shape[1]
    cdef size_t expected_bytes = (texts.ends - texts.starts).sum() * 3 // 4 if from_text else 0
    featurizer.bloom = table.bloom
    with nogil:
        reserve(&out.buffer, 4 * weights.shape[0] * (dense_units + 8) + expected_bytes)
        for index in range(weights.shape[0]):
            if from_text:
                featurizer.read(texts.cell(index), texts.size(index))
            elif has_keys:
                featurizer.adopt(&keys[index, 0], keys.shape[1], NULL)
            features = row.count + row.fields.count
            label_count = label_edges[index + 1] - label_edges[index]
            target_count = label_count + 1 if has_values else label_count
            reserve(&out.buffer, 4 * (size + HEADER_UNITS + target_count + dense_units + 2 * features + 8))
            packed = <Packed*>(<uint32_t*>out.buffer.data + size)
            packed[0] = Packed(0, dense_units, 0, 0, 0, target_count, weights[index])
            packed.size = HEADER_UNITS + target_count + dense_units
            for i in range(label_count):
                targets_of(packed)[i] = labels[label_edges[index] + i]
            if has_values:
                (<float*>targets_of(packed))[label_count] = values[index]
            if width:
                vector = <float*>reserve(&scratch.buffer, 4 * width)
                if from_text:
                    for i in range(dimension):
                        vector[i] = <float>row.mean[i]
                    memcpy(vector + dimension, row.fields.vector, 4 * (width - dimension))
                else:
                    memcpy(vector, &dense[index, 0], 4 * width)
                if dimension:
                    standardize(vector, &centre[0], scale, dimension)
                _add_dense(vector, width, packed)
            for i in range(row.count):
                words += is_word(row.keys[i])
            tokens, known_tokens = tokens + row.tokens, known_tokens + row.known_tokens
            empty_rows += row.tokens == 0
            payloads = <uint32_t*>reserve(&scratch.buffer, 4 * (features + 8))
            if features and use_avx2:
                _add_features_avx2(table.layout, row, packed, payloads)
            elif features:
                _add_features_portable(table.layout, row, packed, payloads)
            size += packed.size
    return out.array(size, np.uint32), (words, tokens, known_tokens, empty_rows)


def row_weights(const uint32_t[::1] packed, const int64_t[::1] starts):
    weights = np.empty(starts.shape[0])
    cdef double[::1] weight = weights
    cdef Py_ssize_t row
    for row in range(starts.shape[0]):
        weight[row] = (<const Packed*>&packed[starts[row]]).weight
    return weights


def count_features(
    const uint32_t[::1] packed, const int64_t[::1] row_numbers, const uint32_t[::1] amounts, bint by_class,
    uint32_t[:, ::1] counts, int64_t[::1] examples, bint is_late,
):
    """Add each row's amount to counts[feature, label] for its features, or to column 0 unless `by_class`.

    examples[feature] gets the lowest number of such a row. Rows are late if higher ones were counted before them.
    """
    cdef const Packed* row
    cdef const Packed* following
    cdef const uint32_t* rare
    cdef const uint16_t* common
    cdef uint32_t* column
    cdef uint32_t amount, untouched = 0xFFFFFFFFU if is_late else 0
    cdef int64_t number
    cdef Py_ssize_t index, start = 0
    cdef size_t i, width = counts.shape[1]
    with nogil:
        for index in range(row_numbers.shape[0]):
            row, number, amount = <const Packed*>&packed[start], row_numbers[index], amounts[index]
            start += row.size
            if index + 1 < row_numbers.shape[0]:
                following = <const Packed*>&packed[start]
                prefetch_rare(following, width, _column_of(following, by_class, &counts[0, 0]))
            column = _column_of(row, by_class, &counts[0, 0])
            common, rare = common_of(row), fields_of(row)  # the text's rare features follow those of the fields
            for i in range(row.common_count):
                _count(column + common[i] * width, amount, untouched, &examples[common[i]], number)
            for i in range(row.field_count + row.rare_count):
                _count(column + rare[i] * width, amount, untouched, &examples[rare[i]], number)


cdef inline uint32_t* _column_of(const Packed* row, bint by_class, uint32_t* counts) noexcept nogil:
    return counts + (targets_of(row)[are_soft(targets_of(row), row.target_count)] if by_class else 0)


cdef inline void _count(
    uint32_t* count, uint32_t amount, uint32_t untouched, int64_t* example, int64_t row_number
) noexcept nogil:
    if unlikely(count[0] <= untouched):
        example[0] = min(example[0], row_number)
    count[0] += amount
