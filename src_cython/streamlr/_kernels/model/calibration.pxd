cimport cython


cpdef enum Link:
    # How logits become probabilities.
    TWO_CLASSES  # the one score is the log odds of the second label
    SOFTMAX
    SIGMOIDS
    IDENTITY  # the scores are probabilities already


@cython.final
cdef class Calibration:
    cdef readonly object slopes, offsets
    cdef readonly double damping, bend, lead
    cdef const double[::1] _slopes, _offsets

    cdef inline double logit(self, const float* scores, size_t output, double factor) noexcept nogil:
        return factor * self._slopes[output] * scores[output] + self._offsets[output]

    cdef double _row_factor(self, const float* scores) noexcept nogil
    cdef size_t _best(self, const float* scores, double factor) noexcept nogil
    cdef size_t _best_label(self, Link link, const float* scores) noexcept nogil
    cdef size_t _write_row(self, Link link, const float* scores, double* p) noexcept nogil
    cdef _expect_fit(self, Py_ssize_t outputs)
