"""From scores to probabilities."""

cimport cython
from libc.math cimport exp, fabs, log1p, pow
from libc.stdint cimport int32_t

from ..base.buffers cimport Memory, reserve
from .losses cimport sigmoid

import numpy as np


@cython.final
cdef class Calibration:
    """An output's logit is its score times its slope, plus its offset.

    Scores that lie far apart overstate the evidence. So a row's slopes are divided by the spread of its scores, to
    the power of `damping`. Labels that are not exclusive are often left off rows that deserve them, so their logits
    rise more slowly past 0, by the share `bend`; but most rows have some label, so the best one's gains `lead`.
    """

    def __init__(self, slopes, offsets, double damping=0, double bend=0, double lead=0):
        self.damping, self.bend, self.lead = damping, bend, lead
        self._slopes = self.slopes = np.array(slopes, np.float64)
        self._offsets = self.offsets = np.array(offsets, np.float64)
        is_finite = (np.abs(np.append(self.slopes, self.offsets)) < 1e30).all()
        has_shape = 0 <= damping < 1 and 0 <= bend < 1 and 0 <= lead < 100
        if not (len(self.slopes) == len(self.offsets) > 0 and is_finite and has_shape and self.slopes.min() > 0):
            raise ValueError("its calibration is malformed")

    @property
    def shape(self):
        return {"damping": self.damping, "bend": self.bend, "lead": self.lead}

    def __reduce__(self):
        return Calibration, (self.slopes, self.offsets, self.damping, self.bend, self.lead)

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
        self._expect_fit(scores.shape[1])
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

    cdef size_t _best_label(self, Link link, const float* scores) noexcept nogil:
        if link == TWO_CLASSES:
            return self.logit(scores, 0, 1) >= 0
        return self._best(scores, self._row_factor(scores))

    def changed(self, factors=1.0, shifts=0.0, **shape):
        """With the slopes times the factors, and the offsets plus the shifts."""
        return Calibration(self.slopes * factors, self.offsets + shifts, **self.shape | shape)

    cdef _expect_fit(self, Py_ssize_t outputs):
        if outputs != self._slopes.shape[0]:
            raise ValueError("the scores do not fit the calibration")

    cdef size_t _write_row(self, Link link, const float* scores, double* p) noexcept nogil:
        """Write one row's probabilities, and return its best label."""
        cdef size_t k, best, outputs = self._slopes.shape[0]
        cdef double top, logit, total = 0, factor = self._row_factor(scores)
        if link == TWO_CLASSES:
            best = self._best_label(link, scores)
            p[1 - best] = sigmoid(-fabs(self.logit(scores, 0, 1)))
            p[best] = 1 - p[1 - best]
            return best
        best = self._best(scores, factor)
        if link == SOFTMAX:
            top = self.logit(scores, best, factor)
            for k in range(outputs):
                p[k] = exp(self.logit(scores, k, factor) - top)
                total += p[k]
            for k in range(outputs):
                p[k] /= total
        elif link == SIGMOIDS:
            for k in range(outputs):
                logit = self.logit(scores, k, 1)
                if self.bend:
                    logit -= self.bend * (max(logit, 0) + log1p(exp(-fabs(logit))))
                p[k] = sigmoid(logit + self.lead if k == best else logit)
        else:
            for k in range(outputs):
                p[k] = scores[k]
        return best

    def probabilities(self, Link link, const float[:, ::1] scores):
        """With every row's best label."""
        self._expect_fit(scores.shape[1])
        cdef Py_ssize_t row, rows = scores.shape[0]
        matrix, labels = np.empty((rows, 2 if link == TWO_CLASSES else scores.shape[1])), np.empty(rows, np.int32)
        cdef double[:, ::1] p = matrix
        cdef int32_t[::1] best = labels
        with nogil:
            for row in range(rows):
                best[row] = self._write_row(link, &scores[row, 0], &p[row, 0])
        return matrix, labels

    # For one text, making an array would take longer than the scoring. So its scores come as bytes.

    def best_of_one(self, Link link, bytes scores):
        self._expect_fit(len(scores) // 4)
        return self._best_label(link, <const float*><const char*>scores)

    def top_of_one(self, Link link, bytes scores, Py_ssize_t count, labels):
        """A few of the labels with their probabilities, in the order of Answers.top."""
        self._expect_fit(len(scores) // 4)
        cdef Py_ssize_t k, size = 2 if link == TWO_CLASSES else len(scores) // 4
        cdef Memory memory = Memory.__new__(Memory)
        cdef double* p = <double*>reserve(&memory.buffer, 8 * size)
        cdef Py_ssize_t best = self._write_row(link, <const float*><const char*>scores, p)
        cdef double highest
        found = []
        for _ in range(min(count, size)):
            found.append((labels[best], p[best]))
            p[best] = highest = -1
            for k in range(size):
                if p[k] > highest:
                    best, highest = k, p[k]
        return found
