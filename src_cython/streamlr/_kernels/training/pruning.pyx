"""Listing the weights that a small model keeps."""

from libc.stdint cimport int64_t, uint8_t, uint16_t

import numpy as np


cdef inline float _dropped_mean(
    const float* weights, const uint8_t* is_kept, const float* shares, size_t outputs
) noexcept nogil:
    cdef float share, total = 0, mass = 0
    cdef size_t k
    for k in range(outputs):
        share = shares[k] * (1 - is_kept[k])
        total += weights[k] * share
        mass += share
    return total / max(mass, <float>1e-30)


def kept_entries(
    const float[:, ::1] table, const uint8_t[:, ::1] is_kept, const float[::1] shares, size_t fewest_for_a_row,
    bint is_exclusive,
):
    """The counts, outputs and values of Entries.

    With more than two outputs, the dropped weights are replaced by their mean, which the kept ones then count from.
    A softmax does not change when the same is added to all its scores, so it needs no entry for the mean.
    """
    cdef size_t feature, k, count, size = 0, outputs = is_kept.shape[1]
    cdef size_t most = is_kept.shape[0] * (outputs + 1)
    counts, numbers, values = np.zeros(len(is_kept), np.int64), np.empty(most, np.uint16), np.empty(most, np.float32)
    cdef int64_t[::1] count_of = counts
    cdef uint16_t[::1] number = numbers
    cdef float[::1] value = values
    cdef const float* weights
    cdef float mean
    cdef bint keeps_mean, is_full
    with nogil:
        for feature in range(<size_t>is_kept.shape[0]):
            weights, count = &table[feature, 1], 0
            for k in range(outputs):
                count += is_kept[feature, k]
            if count == 0:
                continue
            mean = _dropped_mean(weights, &is_kept[feature, 0], &shares[0], outputs) if outputs > 2 else 0
            keeps_mean = mean != 0 and not is_exclusive
            is_full = count + keeps_mean >= fewest_for_a_row
            if is_full and keeps_mean:
                mean, keeps_mean = 0, False
            count = size
            for k in range(outputs):  # written in any case, since a branch would be mispredicted
                number[size], value[size] = k, weights[k] - mean
                size += is_full | is_kept[feature, k]
            number[size], value[size] = outputs, mean
            size += keeps_mean
            count_of[feature] = size - count
    return counts, numbers[:size].copy(), values[:size].copy()
