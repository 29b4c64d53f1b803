from libc.stdint cimport int8_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "simd.h" nogil:
    ctypedef void avx2_void
    ctypedef void portable_void
    # Declared as scalars so that Cython lets + and * through to the C compiler.
    ctypedef float float8
    ctypedef float float2
    ctypedef uint32_t lanes8
    ctypedef uint64_t wide4

    float8 load8(const float* source)
    void store8(float* target, float8 value)
    void load_signed_bytes(float8* out, const int8_t* source, bint avx2)
    float8 splat8(float value)
    float sum8(float8 value)
    float2 load_pair(const float* source)
    float2 zero_pair()
    float lane(float2 pair, int index)

    lanes8 load_lanes(const uint32_t* source)
    void store_lanes(uint32_t* target, lanes8 value)
    lanes8 splat_lanes(uint32_t value)
    lanes8 high_halves(const uint64_t* source)
    lanes8 lane_numbers()
    lanes8 equal_lanes(lanes8 a, lanes8 b)
    lanes8 lower_lanes(lanes8 a, lanes8 b)
    float8 lanes_as_floats(lanes8 bits)
    lanes8 floats_as_lanes(float8 values)
    lanes8 lower_floats(float8 a, float8 b)

    const uint8_t* ONES_THEN_ZEROS  # 16 bytes of each

    bint unlikely(bint condition)
    bint is_ascii64(const uint8_t* text)
    uint64_t top_bits(const uint8_t* bytes, bint avx2)
    bint cpu_has_avx2()
    uint64_t fold_multiply(uint64_t a, uint64_t b)

    # Only for code that runs when use_avx2 is set.
    uint32_t zero_lanes(const lanes8* lanes)
    void store_reordered(uint32_t* out, const lanes8* lanes, const uint32_t* order)
    void gather_lanes(lanes8* out, const void* table, size_t size, const uint32_t* indices, uint32_t mask)
    void gather_triples(lanes8* out, const uint32_t* table, const uint32_t* indices)
    void scale_lanes(lanes8* lanes, uint32_t factor)
    void load_cut(wide4* low, wide4* high, const uint8_t* text, const uint32_t* starts)
    void fold_multiply4(uint64_t* out, const wide4* a, const wide4* b)

    void prefetch "__builtin_prefetch" (const void* address)
    int lowest_bit "__builtin_ctzll" (uint64_t bits)
    int count_bits "__builtin_popcountll" (uint64_t bits)


cdef bint use_avx2
cdef uint32_t[256 * 8] SET_BITS  # for each byte, the positions of its set bits
cdef uint8_t[256] BIT_COUNTS


cdef inline size_t store_chosen(uint32_t* out, const lanes8* lanes, uint32_t chosen) noexcept nogil:
    """Write the lanes whose bits are set, then up to 8 more. Returns how many were chosen. Needs AVX2."""
    store_reordered(out, lanes, &SET_BITS[8 * chosen])
    return count_bits(chosen)


cdef inline uint32_t first_lanes(size_t count) noexcept nogil:
    return (1 << min(count, <size_t>8)) - 1


cdef inline uint64_t load64(const void* source) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, source, 8)
    return value
