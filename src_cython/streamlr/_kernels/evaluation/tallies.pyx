"""The loops of evaluation: counting answers, and one exact sweep over sorted probabilities."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..base.simd cimport load64

import numpy as np


cdef enum:
    CURVE_POINTS = 200


def tally_confidence(const double[::1] confidence, const uint8_t[::1] came_true, Py_ssize_t bin_count):
    """For each of so many equal bins: its rows, their confidence, and how many came true."""
    sums = np.zeros((3, bin_count))
    cdef double[:, ::1] bins = sums
    cdef Py_ssize_t row, level
    with nogil:
        for row in range(confidence.shape[0]):
            level = <Py_ssize_t>(confidence[row] * bin_count) if confidence[row] < 1 else bin_count - 1
            bins[0, level] += 1
            bins[1, level] += confidence[row]
            bins[2, level] += came_true[row]
    return sums


def tally_classes(const int32_t[::1] best, const uint32_t[::1] truth, Py_ssize_t labels):
    """Each label's hits, predictions and rows. A true label that the model lacks has the number `labels`."""
    tallies = np.zeros((3, labels + 1), np.int64)
    cdef int64_t[:, ::1] counts = tallies
    cdef Py_ssize_t row
    with nogil:
        for row in range(best.shape[0]):
            counts[0, best[row]] += <uint32_t>best[row] == truth[row]
            counts[1, best[row]] += 1
            counts[2, truth[row]] += 1
    return tallies[:, :labels]


def find_true_classes(const double[:, ::1] probabilities, const int32_t[::1] best, const uint32_t[::1] truth):
    """The probability of each true label that the model has, and how many labels come before it."""
    cdef Py_ssize_t row, label, known = 0, labels = probabilities.shape[1]
    chances, places = np.empty(best.shape[0]), np.zeros(best.shape[0], np.int32)
    cdef double[::1] likelihoods = chances
    cdef int32_t[::1] ranks = places
    cdef const double* given
    with nogil:
        for row in range(best.shape[0]):
            if truth[row] >= labels:
                continue
            given = &probabilities[row, 0]
            likelihoods[known] = given[truth[row]]
            if truth[row] != <uint32_t>best[row]:
                for label in range(labels):
                    if label < truth[row] or label == best[row]:  # these win a tie
                        ranks[known] += given[label] >= likelihoods[known]
                    else:
                        ranks[known] += given[label] > likelihoods[known]
            known += 1
    return chances[:known], places[:known]


def write_keys(const double[:, :] probabilities, const uint8_t[:, :] truth, uint64_t[:, :] out):
    """out[label, row] sorts by falling probability, and has the truth in its last bit."""
    cdef Py_ssize_t row, label
    with nogil:
        for label in range(out.shape[0]):
            for row in range(out.shape[1]):
                # The bits of a positive double sort as its value does.
                out[label, row] = ~load64(&probabilities[row, label]) << 1 | truth[row, label]


@cython.final
cdef class Sweep:
    """Lowers the threshold for one label through its keys, which must come in rising order."""

    cdef int64_t _positives, _hits, _false_alarms, _hits_before, _false_alarms_before, _points
    cdef uint64_t _level
    cdef double _area, _precision_sum, _wanted_precision, _wanted_recall
    cdef double[3] _at_precision, _at_recall
    cdef double[CURVE_POINTS + 1][3] _curve

    def __init__(self, int64_t positives, double wanted_precision=NAN, double wanted_recall=NAN):
        self._positives, self._wanted_precision, self._wanted_recall = positives, wanted_precision, wanted_recall
        self._at_precision[0] = self._at_recall[0] = NAN

    cdef inline void _close_level(self) noexcept nogil:
        """Account for the rows that share the last probability."""
        cdef int64_t new_hits = self._hits - self._hits_before
        self._area += 0.5 * (self._false_alarms - self._false_alarms_before) * (self._hits + self._hits_before)
        self._hits_before, self._false_alarms_before = self._hits, self._false_alarms
        if new_hits == 0:
            return
        cdef uint64_t bits = ~self._level << 1 >> 1
        cdef double[3] point = [0, <double>self._hits / (self._hits + self._false_alarms), 0]
        memcpy(point, &bits, 8)
        point[2] = <double>self._hits / self._positives
        self._precision_sum += point[1] * new_hits
        if point[1] >= self._wanted_precision:
            memcpy(self._at_precision, point, sizeof(point))
        if point[2] >= self._wanted_recall and self._at_recall[0] != self._at_recall[0]:
            memcpy(self._at_recall, point, sizeof(point))
        if point[2] * CURVE_POINTS >= self._points and self._points <= CURVE_POINTS:
            memcpy(self._curve[self._points], point, sizeof(point))
            self._points += 1

    def feed(self, const uint64_t[::1] keys):
        cdef Py_ssize_t i
        with nogil:
            for i in range(keys.shape[0]):
                if keys[i] >> 1 != self._level:
                    self._close_level()
                    self._level = keys[i] >> 1
                self._hits += keys[i] & 1
                self._false_alarms += ~keys[i] & 1

    def finish(self):
        """AUC, average precision, and (threshold, precision, recall) at the two wanted values and along the curve."""
        self._close_level()
        return (
            self._area / self._hits / self._false_alarms if self._hits and self._false_alarms else None,
            self._precision_sum / self._hits if self._hits else None,
            None if np.isnan(self._at_precision[0]) else self._at_precision,
            None if np.isnan(self._at_recall[0]) else self._at_recall,
            [self._curve[i] for i in range(self._points)],
        )
