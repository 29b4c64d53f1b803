"""From scores to probabilities."""

cimport cython
from libc.math cimport exp, fabs
from libc.stdint cimport int32_t

from .losses cimport sigmoid

import numpy as np


@cython.final
cdef class Calibration:
    """An output's logit is its score times its slope, plus its offset.

    Each way of making probabilities also gives every row's best label.
    """

    def __init__(self, slopes, offsets):
        self._slopes = self.slopes = np.array(slopes, np.float64)
        self._offsets = self.offsets = np.array(offsets, np.float64)
        is_finite = np.isfinite(self.slopes).all() and np.isfinite(self.offsets).all()
        if not (len(self.slopes) == len(self.offsets) > 0 and is_finite and self.slopes.min() > 0):
            raise ValueError("its calibration is malformed")

    def __reduce__(self):
        return Calibration, (self.slopes, self.offsets)

    cdef size_t best_class(self, const float* scores) noexcept nogil:
        """Among exclusive labels, of which two share one score."""
        cdef size_t k, best = 0
        if self._slopes.shape[0] == 1:
            return self.logit(scores, 0) >= 0
        for k in range(1, <size_t>self._slopes.shape[0]):
            if self.logit(scores, k) > self.logit(scores, best):
                best = k
        return best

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
                p[row, 1 - best[row]] = sigmoid(-fabs(self.logit(&scores[row, 0], 0)))
                p[row, best[row]] = 1 - p[row, 1 - best[row]]
        return matrix, labels

    def softmax(self, const float[:, ::1] scores):
        self._expect_fit(scores)
        cdef Py_ssize_t row, k, outputs = scores.shape[1]
        cdef double top, total
        matrix, labels = np.empty((scores.shape[0], outputs)), np.empty(scores.shape[0], np.int32)
        cdef double[:, ::1] p = matrix
        cdef int32_t[::1] best = labels
        with nogil:
            for row in range(scores.shape[0]):
                best[row] = self.best_class(&scores[row, 0]) if outputs > 1 else 0
                top, total = self.logit(&scores[row, 0], best[row]), 0
                for k in range(outputs):
                    p[row, k] = exp(self.logit(&scores[row, 0], k) - top)
                    total += p[row, k]
                for k in range(outputs):
                    p[row, k] /= total
        return matrix, labels

    def sigmoids(self, const float[:, ::1] scores):
        self._expect_fit(scores)
        cdef Py_ssize_t row, k, outputs = scores.shape[1]
        matrix, labels = np.empty((scores.shape[0], outputs)), np.empty(scores.shape[0], np.int32)
        cdef double[:, ::1] p = matrix
        cdef int32_t[::1] best = labels
        with nogil:
            for row in range(scores.shape[0]):
                best[row] = self.best_class(&scores[row, 0]) if outputs > 1 else 0
                for k in range(outputs):
                    p[row, k] = sigmoid(self.logit(&scores[row, 0], k))
        return matrix, labels
