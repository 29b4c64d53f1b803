# Training rows, packed one after another into 32-bit words.

from libc.stdint cimport uint32_t


cdef struct Packed:
    uint32_t size  # in words, with this header
    uint32_t target_count
    uint32_t feature_count
    float weight
    # Then the targets, the dense values, the feature places and, unless all are 1, the feature values.


cdef enum:
    HEADER_WORDS = 4


cdef inline uint32_t* targets_of(const Packed* row) noexcept nogil:
    return <uint32_t*>row + HEADER_WORDS


cdef inline float* dense_of(const Packed* row) noexcept nogil:
    return <float*>(targets_of(row) + row.target_count)


cdef inline uint32_t* places_of(const Packed* row, size_t dimension) noexcept nogil:
    return <uint32_t*>(dense_of(row) + dimension)


cdef inline float* values_of(const Packed* row, size_t dimension) noexcept nogil:
    cdef uint32_t* after = places_of(row, dimension) + row.feature_count
    return <float*>after if after < <uint32_t*>row + row.size else NULL
