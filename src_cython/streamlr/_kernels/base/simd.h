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

/* Eight 32-bit integers. */
typedef uint32_t lanes8 __attribute__((vector_size(32), aligned(4), may_alias));
#define load_lanes(p) (*(const lanes8 *)(p))
#define store_lanes(p, v) (*(lanes8 *)(p) = (v))
#define splat_lanes(x) ((lanes8){0} + (uint32_t)(x))
#define lane_numbers() ((lanes8){0, 1, 2, 3, 4, 5, 6, 7})
#define equal_lanes(a, b) ((lanes8)((a) == (b)))
#define lower_lanes(a, b) ((lanes8)((a) < (b)))
#define lanes_as_floats(v) ((float8)(v))
#define floats_as_lanes(v) ((lanes8)(v))
#define lower_floats(a, b) ((lanes8)((a) < (b)))
#ifdef __clang__
#define high_halves(p) __builtin_shufflevector(load_lanes(p), load_lanes((p) + 4), 1, 3, 5, 7, 9, 11, 13, 15)
#else
#define high_halves(p) __builtin_shuffle(load_lanes(p), load_lanes((p) + 4), (lanes8){1, 3, 5, 7, 9, 11, 13, 15})
#endif

/* Four 64-bit integers. */
typedef uint64_t wide4 __attribute__((vector_size(32), aligned(8), may_alias));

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

AVX2_INLINE void load_signed_bytes_avx2(float8 *out, const int8_t *bytes) {
    *out = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)bytes)));
}

/* out[i] = lanes[order[i]] */
AVX2_INLINE void store_reordered(uint32_t *out, const lanes8 *lanes, const uint32_t *order) {
    store_lanes(out, (lanes8)_mm256_permutevar8x32_epi32((__m256i)*lanes, (__m256i)load_lanes(order)));
}

/* out[i] = the four bytes at table + size * (at[i] & mask). Eight plain loads beat the gather instruction. */
AVX2_INLINE void gather_lanes(lanes8 *out, const void *table, size_t size, const uint32_t *at, uint32_t mask) {
    __m256 one[8];
    for (int i = 0; i < 8; i++) one[i] = _mm256_broadcast_ss((const float *)((const char *)table + size * (at[i] & mask)));
    __m256 low = _mm256_blend_ps(_mm256_blend_ps(one[0], one[1], 0x02), _mm256_blend_ps(one[2], one[3], 0x08), 0x0C);
    __m256 high = _mm256_blend_ps(_mm256_blend_ps(one[4], one[5], 0x20), _mm256_blend_ps(one[6], one[7], 0x80), 0xC0);
    *out = (lanes8)_mm256_blend_ps(low, high, 0xF0);
}

/* lanes[i] = lanes[i] * factor >> 32 */
AVX2_INLINE void scale_lanes(lanes8 *lanes, uint32_t factor) {
    __m256i wide = _mm256_set1_epi32(factor), even = _mm256_mul_epu32((__m256i)*lanes, wide);
    __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64((__m256i)*lanes, 32), wide);
    *lanes = (lanes8)_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA);
}

/* Sixteen bytes from each of two places. GCC 9 lacks _mm256_loadu2_m128i. */
AVX2_INLINE __m256i load_halves(const void *low, const void *high) {
    __m256i lower = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)low));
    return _mm256_inserti128_si256(lower, _mm_loadu_si128((const __m128i *)high), 1);
}

/* out[j][i] = table[at[i] + j], for j up to 2. One more word is read. */
AVX2_INLINE void gather_triples(lanes8 *out, const uint32_t *table, const uint32_t *at) {
    __m256 rows[4];
    for (int i = 0; i < 4; i++) rows[i] = (__m256)load_halves(table + at[i], table + at[i + 4]);
    __m256 front = _mm256_unpacklo_ps(rows[0], rows[1]), back = _mm256_unpacklo_ps(rows[2], rows[3]);
    out[0] = (lanes8)_mm256_shuffle_ps(front, back, 0x44);
    out[1] = (lanes8)_mm256_shuffle_ps(front, back, 0xEE);
    out[2] = (lanes8)_mm256_shuffle_ps(_mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3]), 0x44);
}

/* The 16 bytes at each of four starts, as two halves, with zeros from the next start on. */
AVX2_INLINE void load_cut(wide4 *low, wide4 *high, const uint8_t *text, const uint32_t *starts) {
    __m256i even = load_halves(text + starts[0], text + starts[2]);
    __m256i odd = load_halves(text + starts[1], text + starts[3]);
    __m128i sizes = _mm_sub_epi32(_mm_loadu_si128((const __m128i *)(starts + 1)), _mm_loadu_si128((const __m128i *)starts));
    __m256i bits = _mm256_cvtepu32_epi64(sizes) << 3, ones = _mm256_set1_epi8(-1);
    *low = (wide4)(_mm256_unpacklo_epi64(even, odd) & ~_mm256_sllv_epi64(ones, bits));
    *high = (wide4)(_mm256_unpackhi_epi64(even, odd) & _mm256_srlv_epi64(ones, 128 - bits));
}

/* out[i] = fold_multiply(a[i], b[i]), from products of halves. */
AVX2_INLINE void fold_multiply4(uint64_t *out, const wide4 *a, const wide4 *b) {
#define PRODUCT(x, y) ((wide4)_mm256_mul_epu32((__m256i)(x), (__m256i)(y)))
    wide4 low = PRODUCT(*a, *b), middle = PRODUCT(*a >> 32, *b) + (low >> 32);
    wide4 cross = PRODUCT(*a, *b >> 32) + (middle & UINT32_MAX);
    wide4 high = PRODUCT(*a >> 32, *b >> 32) + (middle >> 32) + (cross >> 32);
    *(wide4 *)out = (wide4)_mm256_blend_epi32((__m256i)low, (__m256i)(cross << 32), 0xAA) ^ high;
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
#define load_cut(low, high, text, starts) ((void)0)
#define fold_multiply4(out, a, b) ((void)0)
#define gather_lanes(out, table, size, at, mask) ((void)0)
#define zero_lanes(lanes) 0
#define store_reordered(out, lanes, order) ((void)0)
#define avx2_void portable_void
#define cpu_has_avx2() 0
#define top_bits_avx2(bytes) 0
#define load_signed_bytes_avx2(out, bytes) ((void)0)
#endif

static inline void load_signed_bytes(float8 *out, const int8_t *bytes, int avx2) {
    if (avx2) load_signed_bytes_avx2(out, bytes);
    else for (int i = 0; i < 8; i++) ((float *)out)[i] = bytes[i];
}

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
