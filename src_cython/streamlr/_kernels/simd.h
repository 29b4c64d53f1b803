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

/* A feature's squared scale and its one weight, side by side. */
typedef float float2 __attribute__((vector_size(8), aligned(4), may_alias));
#define pair_from_bits(bits) ((float2)(uint64_t)(bits))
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
#define cpu_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))

/* One bit for each of 32 bytes in an ASCII set. Bit h of set[l] stands for byte 16h + l. */
static inline __attribute__((AVX2_TARGET)) uint32_t ascii_set_mask32(const uint8_t *text, const uint8_t *set) {
    __m256i bytes = _mm256_loadu_si256((const __m256i *)text);
    __m256i column = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set)), bytes);
    __m256i high = _mm256_and_si256(_mm256_srli_epi16(bytes, 4), _mm256_set1_epi8(15));
    __m256i bit = _mm256_shuffle_epi8(_mm256_set1_epi64x((long long)0x8040201008040201ULL), high);
    return _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(column, bit), bit));
}

static inline __attribute__((AVX2_TARGET)) uint32_t non_ascii_mask32(const uint8_t *text) {
    return _mm256_movemask_epi8(_mm256_loadu_si256((const __m256i *)text));
}
#else
#define avx2_void portable_void
#define cpu_has_avx2() 0
#define ascii_set_mask32(text, set) 0
#define non_ascii_mask32(text) 0
#endif
#endif
