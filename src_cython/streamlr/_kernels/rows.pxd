# Training rows, packed one after another into 32-bit words.
#
# Features are numbered by frequency, so most of those in a row fit 16 bits. That nearly halves the spill,
# and sets apart the rare ones, whose weights are worth fetching ahead.

from libc.stdint cimport uint16_t, uint32_t

from .simd cimport prefetch


cdef struct Packed:
    uint32_t size  # in words, with this header
    uint16_t target_count, common_count
    uint32_t rare_count
    float weight
    # Then the targets, the dense values, the rare features' numbers, the common ones' in 16 bits and,
    # unless all are 1, the features' values.


cdef enum:
    HEADER_WORDS = 4


cdef inline uint32_t* targets_of(const Packed* row) noexcept nogil:
    return <uint32_t*>row + HEADER_WORDS


cdef inline float* dense_of(const Packed* row) noexcept nogil:
    return <float*>(targets_of(row) + row.target_count)


cdef inline uint32_t* rare_of(const Packed* row, size_t dimension) noexcept nogil:
    return <uint32_t*>(dense_of(row) + dimension)


cdef inline uint16_t* common_of(const Packed* row, size_t dimension) noexcept nogil:
    return <uint16_t*>(rare_of(row, dimension) + row.rare_count)


cdef inline uint32_t* after_features(const Packed* row, size_t dimension) noexcept nogil:
    return <uint32_t*>common_of(row, dimension) + (row.common_count + 1) // 2


cdef inline float* values_of(const Packed* row, size_t dimension) noexcept nogil:
    cdef uint32_t* after = after_features(row, dimension)
    return <float*>after if after < <uint32_t*>row + row.size else NULL


cdef inline size_t unpack_places(const Packed* row, size_t dimension, uint32_t width, uint32_t* out) noexcept nogil:
    """Where each feature starts in a table with `width` cells for each. Returns their count."""
    cdef const uint32_t* rare = rare_of(row, dimension)
    cdef const uint16_t* common = common_of(row, dimension)
    cdef size_t i, rare_count = row.rare_count, common_count = row.common_count
    for i in range(rare_count):
        out[i] = rare[i] * width
    for i in range(common_count):
        out[rare_count + i] = common[i] * width
    return rare_count + common_count


cdef inline void prefetch_rare(const Packed* row, size_t dimension, size_t width, const void* table) noexcept nogil:
    cdef const uint32_t* rare = rare_of(row, dimension)
    cdef size_t i
    for i in range(row.rare_count):
        prefetch(<const uint32_t*>table + rare[i] * width)
