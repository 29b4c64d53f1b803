"""From scores to probabilities."""

cimport cython
from libc.math cimport exp, fabs, log1p, pow
from libc.stdint cimport int32_t

from .losses cimport sigmoid

import numpy as np


@cython.final
cdef class Calibration:
    """An output's logit is its score times its slope, plus its offset.

    Scores that lie far apart overstate the evidence. So a row's slopes are divided by the spread of its scores, to
    the power of `damping`. Labels that are not exclusive are often left off rows that deserve them, so their logits
    rise more slowly past 0, by the share `bend`. Each way of making probabilities also gives every row's best label.
    """

    def __init__(self, slopes, offsets, double damping=0, double bend=0):
        self.damping, self.bend = damping, bend
        self._slopes = self.slopes = np.array(slopes, np.float64)
        self._offsets = self.offsets = np.array(offsets, np.float64)
        is_finite = (np.abs(np.append(self.slopes, self.offsets)) < 1e30).all() and 0 <= damping < 1 and 0 <= bend < 1
        if not (len(self.slopes) == len(self.offsets) > 0 and is_finite and self.slopes.min() > 0):
            raise ValueError("its calibration is malformed")

    def __reduce__(self):
        return Calibration, (self.slopes, self.offsets, self.damping, self.bend)

    cdef double _row_factor(self, const float* scores) noexcept nogil:
        cdef size_t k, outputs = self._slopes.shape[0]
        cdef double total = 0, squares = 0
        if self.damping == 0:
            return 1
        for k in range(outputs):
            total += scores[k]
            squares += <double>scores[k] * scores[k]
        cdef double variance = max(0, squares - total * total / outputs) / outputs
        return pow(variance + 0.1, -self.damping / 2)  # with a floor, for a row that has no known word

    def row_factors(self, const float[:, ::1] scores):
        self._expect_fit(scores)
        factors = np.empty(scores.shape[0])
        cdef double[::1] factor = factors
        cdef Py_ssize_t row
        for row in range(scores.shape[0]):
            factor[row] = self._row_factor(&scores[row, 0])
        return factors

    cdef size_t _best(self, const float* scores, double factor) noexcept nogil:
        cdef size_t k, best = 0
        cdef double logit, top = self.logit(scores, 0, factor)
        for k in range(1, <size_t>self._slopes.shape[0]):
            logit = self.logit(scores, k, factor)
            if logit > top:
                best, top = k, logit
        return best

    cdef size_t best_class(self, const float* scores) noexcept nogil:
        """Among exclusive labels, of which two share one score."""
        if self._slopes.shape[0] == 1:
            return self.logit(scores, 0, 1) >= 0
        return self._best(scores, self._row_factor(scores))

    def changed(self, factors=1.0, shifts=0.0, damping=None, bend=None):
        """With the slopes times the factors, and the offsets plus the shifts."""
        damping, bend = self.damping if damping is None else damping, self.bend if bend is None else bend
        return Calibration(self.slopes * factors, self.offsets + shifts, damping, bend)

    cdef _expect_fit(self, const float[:, ::1] scores):
        if scores.shape[1] != self._slopes.shape[0]:
            raise ValueError("the scores do not fit the calibration")

    def two_classes(self, const float[:, ::1] scores):
        """The one score is the log odds of the second label."""
        self._expect_fit(scores)
        cdef Py_ssize_t row
        matrix, labels = np.empty((scores.shape[0], 2)), np.empty(scores.shape[0], np.int32)
        cdef double[:, ::1] p = matrix
        cdef int32_t[::1] best = labels
        with nogil:
            for row in range(scores.shape[0]):
                best[row] = self.best_class(&scores[row, 0])
                p[row, 1 - best[row]] = sigmoid(-fabs(self.logit(&scores[row, 0], 0, 1)))
                p[row, best[row]] = 1 - p[row, 1 - best[row]]
        return matrix, labels

    def softmax(self, const float[:, ::1] scores):
        self._expect_fit(scores)
        cdef Py_ssize_t row, k, outputs = scores.shape[1]
        cdef double factor, top, total
        matrix, labels = np.empty((scores.shape[0], outputs)), np.empty(scores.shape[0], np.int32)
        cdef double[:, ::1] p = matrix
        cdef int32_t[::1] best = labels
        with nogil:
            for row in range(scores.shape[0]):
                factor = self._row_factor(&scores[row, 0])
                best[row] = self._best(&scores[row, 0], factor)
                top, total = self.logit(&scores[row, 0], best[row], factor), 0
                for k in range(outputs):
                    p[row, k] = exp(self.logit(&scores[row, 0], k, factor) - top)
                    total += p[row, k]
                for k in range(outputs):
                    p[row, k] /= total
        return matrix, labels

    def sigmoids(self, const float[:, ::1] scores):
        self._expect_fit(scores)
        cdef Py_ssize_t row, k, outputs = scores.shape[1]
        cdef double logit
        matrix, labels = np.empty((scores.shape[0], outputs)), np.empty(scores.shape[0], np.int32)
        cdef double[:, ::1] p = matrix
        cdef int32_t[::1] best = labels
        with nogil:
            for row in range(scores.shape[0]):
                best[row] = self._best(&scores[row, 0], 1)
                for k in range(outputs):
                    logit = self.logit(&scores[row, 0], k, 1)
                    if self.bend:
                        logit -= self.bend * (max(logit, 0) + log1p(exp(-fabs(logit))))
                    p[row, k] = sigmoid(logit)
        return matrix, labels
