from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "simd.h" nogil:
    ctypedef void avx2_void
    ctypedef void portable_void
    # Declared as scalars so that Cython lets + and * through to the C compiler.
    ctypedef float float8
    ctypedef float float2

    float8 load8(const float* source)
    void store8(float* target, float8 value)
    float8 splat8(float value)
    float sum8(float8 value)
    float2 pair_from_bits(uint64_t bits)
    float lane(float2 pair, int index)

    const uint8_t* ONES_THEN_ZEROS  # 16 bytes of each

    bint unlikely(bint condition)
    bint cpu_has_avx2()
    uint64_t fold_multiply(uint64_t a, uint64_t b)
    uint32_t ascii_set_mask32(const uint8_t* text, const uint8_t* members)
    uint32_t non_ascii_mask32(const uint8_t* text)

    void prefetch "__builtin_prefetch" (const void* address)
    int trailing_zeros "__builtin_ctzll" (uint64_t bits)
    int count_bits "__builtin_popcountll" (uint64_t bits)


cdef bint use_avx2


cdef inline uint64_t load64(const void* source) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, source, 8)
    return value
