/* What Cython cannot spell: intrinsics, vector types and per-function targets. */
#ifndef STREAMLR_SIMD_H
#define STREAMLR_SIMD_H
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || !defined(__SIZEOF_INT128__)
#error "streamlr needs a little-endian 64-bit platform"
#endif

/* Eight floats on any CPU. Sums are written lane by lane, so all CPUs round alike. */
typedef float float8 __attribute__((vector_size(32), aligned(4), may_alias));
#define load8(p) (*(const float8 *)(p))
#define store8(p, v) (*(float8 *)(p) = (v))
#define splat8(x) ((float8){(x), (x), (x), (x), (x), (x), (x), (x)})
#define sum8(v) ((((v)[0] + (v)[4]) + ((v)[2] + (v)[6])) + (((v)[1] + (v)[5]) + ((v)[3] + (v)[7])))

/* Eight 32-bit integers. Eight plain loads beat the gather instruction. */
typedef uint32_t lanes8 __attribute__((vector_size(32), aligned(4), may_alias));
#define load_lanes(p) (*(const lanes8 *)(p))
#define store_lanes(p, v) (*(lanes8 *)(p) = (v))
#define lane_numbers() ((lanes8){0, 1, 2, 3, 4, 5, 6, 7})
#define equal_lanes(a, b) ((lanes8)((a) == (b)))
#define lower_lanes(a, b) ((lanes8)((a) < (b)))
#define lanes_as_floats(v) ((float8)(v))
#define gather_lanes(table, at) gather_masked(table, at, ~0u)
#define gather_masked(t, i, m) ((lanes8){(t)[(i)[0] & (m)], (t)[(i)[1] & (m)], (t)[(i)[2] & (m)], (t)[(i)[3] & (m)], \
                                         (t)[(i)[4] & (m)], (t)[(i)[5] & (m)], (t)[(i)[6] & (m)], (t)[(i)[7] & (m)]})

/* A feature's squared scale and its one weight, side by side. */
typedef float float2 __attribute__((vector_size(8), aligned(4), may_alias));
#define load_pair(p) (*(const float2 *)(p))
#define zero_pair() ((float2){0, 0})
#define lane(v, i) ((v)[i])

static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
#define ONES_THEN_ZEROS ((const uint8_t *)ones_then_zeros)

#define unlikely(x) __builtin_expect(!!(x), 0)

static inline uint64_t fold_multiply(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* A function with one of these return types compiles all that it calls into itself. */
#define portable_void __attribute__((flatten, noinline)) void

#ifdef __x86_64__
#include <immintrin.h>
#define AVX2_TARGET target("avx2,bmi,bmi2,popcnt")
#define avx2_void __attribute__((AVX2_TARGET, flatten, noinline)) void
#define AVX2_INLINE static inline __attribute__((AVX2_TARGET))
#define cpu_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))

AVX2_INLINE uint64_t top_bits_avx2(const uint8_t *bytes) {
    uint32_t low = _mm256_movemask_epi8(_mm256_loadu_si256((const __m256i *)bytes));
    return low | (uint64_t)_mm256_movemask_epi8(_mm256_loadu_si256((const __m256i *)bytes + 1)) << 32;
}

/* One bit for each of eight lanes that is zero. */
AVX2_INLINE uint32_t zero_lanes(const lanes8 *lanes) {
    return _mm256_movemask_ps((__m256)_mm256_cmpeq_epi32((__m256i)*lanes, _mm256_setzero_si256()));
}

/* out[i] = lanes[order[i]] */
AVX2_INLINE void store_reordered(uint32_t *out, const lanes8 *lanes, const uint8_t *order) {
    __m256i wide_order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)order));
    store_lanes(out, (lanes8)_mm256_permutevar8x32_epi32((__m256i)*lanes, wide_order));
}

/* lanes[i] = lanes[i] * factor >> 32 */
AVX2_INLINE void scale_lanes(lanes8 *lanes, uint32_t factor) {
    __m256i wide = _mm256_set1_epi32(factor), even = _mm256_mul_epu32((__m256i)*lanes, wide);
    __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64((__m256i)*lanes, 32), wide);
    *lanes = (lanes8)_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA);
}

/* out[j][i] = table[at[i] + j], for j up to 2. One more word is read. */
AVX2_INLINE void gather_triples(lanes8 *out, const uint32_t *table, const uint32_t *at) {
    __m256 rows[4];
    for (int i = 0; i < 4; i++) rows[i] = _mm256_loadu2_m128((const float *)table + at[i + 4], (const float *)table + at[i]);
    __m256 front = _mm256_unpacklo_ps(rows[0], rows[1]), back = _mm256_unpacklo_ps(rows[2], rows[3]);
    out[0] = (lanes8)_mm256_shuffle_ps(front, back, 0x44);
    out[1] = (lanes8)_mm256_shuffle_ps(front, back, 0xEE);
    out[2] = (lanes8)_mm256_shuffle_ps(_mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3]), 0x44);
}

static inline int is_ascii64(const uint8_t *text) {
    const __m128i *at = (const __m128i *)text;
    return !_mm_movemask_epi8(_mm_loadu_si128(at) | _mm_loadu_si128(at + 1) | _mm_loadu_si128(at + 2) | _mm_loadu_si128(at + 3));
}
#else
static inline int is_ascii64(const uint8_t *text) {
    uint8_t all = 0;
    for (int i = 0; i < 64; i++) all |= text[i];
    return all < 0x80;
}

#define scale_lanes(lanes, factor) ((void)0)
#define gather_triples(out, table, at) ((void)0)
#define zero_lanes(lanes) 0
#define store_reordered(out, lanes, order) ((void)0)
#define avx2_void portable_void
#define cpu_has_avx2() 0
#define top_bits_avx2(bytes) 0
#endif

/* The top bit of each of 64 bytes. */
static inline uint64_t top_bits(const uint8_t *bytes, int avx2) {
    if (avx2) return top_bits_avx2(bytes);
    uint64_t bits = 0, eight;
    for (int i = 0; i < 64; i += 8) {
        __builtin_memcpy(&eight, bytes + i, 8);
        bits |= (eight & 0x8080808080808080ULL) * 0x0002040810204081ULL >> 56 << i;
    }
    return bits;
}
#endif
