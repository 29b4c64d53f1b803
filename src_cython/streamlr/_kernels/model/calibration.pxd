cimport cython


@cython.final
cdef class Calibration:
    cdef readonly object slopes, offsets
    cdef readonly double damping, bend
    cdef const double[::1] _slopes, _offsets

    cdef inline double logit(self, const float* scores, size_t output, double factor) noexcept nogil:
        return factor * self._slopes[output] * scores[output] + self._offsets[output]

    cdef double _row_factor(self, const float* scores) noexcept nogil
    cdef size_t _best(self, const float* scores, double factor) noexcept nogil
    cdef size_t best_class(self, const float* scores) noexcept nogil
    cdef _expect_fit(self, const float[:, ::1] scores)
