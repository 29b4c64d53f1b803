# The exponential of eight floats at once, where the C library's would take most of a row's time.

from .simd cimport float8, floats_as_lanes, lanes_as_floats, splat8


cdef inline float8 exp8(float8 x) noexcept nogil:
    """For x from -80 to 0. exp(x) = 2^n exp(r), with n whole and r small."""
    cdef float8 shifted = x * splat8(1.44269504) + splat8(12582912)  # adding 1.5 * 2^23 leaves n in the low bits
    cdef float8 n = shifted - splat8(12582912)
    cdef float8 r = x - n * splat8(0.693359375) + n * splat8(2.12194440e-4)  # ln 2 in two parts
    cdef float8 series = splat8(1 / 24.0) + r * (splat8(1 / 120.0) + r * splat8(1 / 720.0))
    series = splat8(1) + r * (splat8(1) + r * (splat8(0.5) + r * (splat8(1 / 6.0) + r * series)))
    return lanes_as_floats(floats_as_lanes(series) + (floats_as_lanes(shifted) << 23))
