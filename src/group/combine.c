/*
 * Each operation is written once, for one element and with no branches, and the compiler vectorises
 * the loops around it for each instruction set. The set is chosen by a plain test, since the
 * resolver of an ifunc would run before a sanitizer is ready.
 */
#include "group/combine.h"

#include <math.h>
#include <verbena/reduce.h>
#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>
#else
#include <fenv.h>
#endif

#define BIT_CAST(to, from, value) \
    ((union {                     \
         from given;              \
         to wanted;               \
     }){value}                    \
         .wanted)
#define FLOAT_OF(bits) BIT_CAST(float, uint32_t, bits)
#define BITS_OF(number) BIT_CAST(uint32_t, float, number)

/* gcc turns ?: into a branch if one side comes from floating-point arithmetic. */
static VBI_ALWAYS_INLINE uint32_t choose(bool condition, uint32_t yes, uint32_t no)
{
    return no ^ ((yes ^ no) & -(uint32_t)condition);
}

/* Drop the @dropped low bits, rounding to nearest with ties to even. */
static VBI_ALWAYS_INLINE uint32_t round_off(uint32_t bits, unsigned dropped)
{
    return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

/*
 * Each format has FORMAT_value() and FORMAT_bits(). Processors differ in which NaN an operation
 * gives, so FORMAT_bits() has only one. The 16-bit formats compute in float, which has over twice
 * their precision, so that rounding twice gives what rounding once would.
 */
enum {
    FLOAT16_SHIFT = 13,                /* between its fraction and a float's */
    FLOAT16_REBIAS = (127 - 15) << 23, /* and between the exponents */
};

static VBI_ALWAYS_INLINE float float16_value(uint32_t bits)
{
    int32_t magnitude = bits & 0x7fff;
    uint32_t normal = (magnitude << FLOAT16_SHIFT) + FLOAT16_REBIAS;
    normal |= choose(magnitude >= 0x7c00, 0x7f800000, 0);
    uint32_t subnormal = BITS_OF((float)magnitude * 0x1p-24f);
    return FLOAT_OF(choose(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16);
}

static VBI_ALWAYS_INLINE uint16_t float16_bits(float value)
{
    int32_t magnitude = BITS_OF(value) & INT32_MAX;
    uint32_t normal = round_off(magnitude - FLOAT16_REBIAS, FLOAT16_SHIFT);
    /* The last place of 0.5f is that of a subnormal, so the addition does the rounding. */
    uint32_t subnormal = BITS_OF(FLOAT_OF(magnitude) + 0.5f) - BITS_OF(0.5f);
    uint32_t bits =
        choose(magnitude < (int32_t)BITS_OF(0x1p-14f), subnormal, VBI_MIN(normal, 0x7c00));
    return choose(value != value, 0x7e00, bits | (BITS_OF(value) >> 16 & 0x8000));
}

static VBI_ALWAYS_INLINE float bfloat16_value(uint32_t bits)
{
    return FLOAT_OF(bits << 16);
}

static VBI_ALWAYS_INLINE uint16_t bfloat16_bits(float value)
{
    return choose(value != value, 0x7fc0, round_off(BITS_OF(value), 16));
}

static VBI_ALWAYS_INLINE float float32_value(uint32_t bits)
{
    return FLOAT_OF(bits);
}

static VBI_ALWAYS_INLINE uint32_t float32_bits(float value)
{
    return value != value ? 0x7fc00000 : BITS_OF(value);
}

static VBI_ALWAYS_INLINE double float64_value(uint64_t bits)
{
    return BIT_CAST(double, uint64_t, bits);
}

static VBI_ALWAYS_INLINE uint64_t float64_bits(double value)
{
    return BIT_CAST(uint64_t, double, value != value ? __builtin_nan("") : value);
}

/*
 * Floats compare as their bits do as signed integers, with -0 below +0, except that the order of
 * two negative numbers is reversed.
 */
#define IS_LESS(x, y) (((x) < (y)) != (((x) & (y)) < 0))
#define UNLESS_NAN(format, width, result)                      \
    (VBI_MAX((x & INT##width##_MAX), (y & INT##width##_MAX)) > \
             (int##width##_t)format##_bits(INFINITY)           \
         ? (int##width##_t)format##_bits(NAN)                  \
         : (result))

/* Round to nearest, keep subnormals and trap nothing, whatever the thread has chosen. */
#ifdef __x86_64__
typedef unsigned float_settings; /* fesetenv() would load the x87's too, which is slow */

static inline void use_default_settings(float_settings *callers)
{
    *callers = _mm_getcsr();
    if ((*callers & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
        _mm_setcsr(_MM_MASK_MASK | (*callers & _MM_EXCEPT_MASK));
    __asm__ volatile("" ::: "memory"); /* no operand is loaded earlier */
}

static inline void restore_settings(const float_settings *callers)
{
    __asm__ volatile("" ::: "memory"); /* and no result is stored later */
    _mm_setcsr(*callers);
}
#else
typedef fenv_t float_settings;

static inline void use_default_settings(float_settings *callers)
{
    fegetenv(callers);
    fesetenv(FE_DFL_ENV);
}

static inline void restore_settings(const float_settings *callers)
{
    fesetenv(callers);
}
#endif

/* clang-format off */

/* @result is an expression of the elements x and y. */
#define KERNEL(set, name, element, rounds, result)                                             \
    static TARGET_##set void name##_##set(void *out, const void *a, const void *b, size_t len) \
    {                                                                                          \
        typedef element unaligned __attribute__((aligned(1), may_alias));                      \
        float_settings callers;                                                                \
        if (rounds)                                                                            \
            use_default_settings(&callers);                                                    \
        _Pragma("omp simd")                                                                    \
        for (size_t i = 0; i < len / sizeof(element); i++) {                                   \
            element x = ((const unaligned *)a)[i], y = ((const unaligned *)b)[i];              \
            ((unaligned *)out)[i] = (element)(result);                                         \
        }                                                                                      \
        if (rounds)                                                                            \
            restore_settings(&callers);                                                        \
    }

/* Unsigned sums and products serve both signs. 1u keeps a narrow product from becoming an int. */
#define INTEGER_KERNELS(set, width)                                     \
    KERNEL(set, sum##width, uint##width##_t, false, x + y)              \
    KERNEL(set, product##width, uint##width##_t, false, 1u * x * y)     \
    KERNEL(set, min_int##width, int##width##_t, false, VBI_MIN(x, y))   \
    KERNEL(set, max_int##width, int##width##_t, false, VBI_MAX(x, y))   \
    KERNEL(set, min_uint##width, uint##width##_t, false, VBI_MIN(x, y)) \
    KERNEL(set, max_uint##width, uint##width##_t, false, VBI_MAX(x, y))

#define ROUNDING_KERNELS(set, format, width)                     \
    KERNEL(set, sum_##format, uint##width##_t, true,             \
           format##_bits(format##_value(x) + format##_value(y))) \
    KERNEL(set, product_##format, uint##width##_t, true,         \
           format##_bits(format##_value(x) * format##_value(y)))

#define COMPARING_KERNELS(set, format, width)                \
    KERNEL(set, min_##format, int##width##_t, false,         \
           UNLESS_NAN(format, width, IS_LESS(x, y) ? x : y)) \
    KERNEL(set, max_##format, int##width##_t, false,         \
           UNLESS_NAN(format, width, IS_LESS(x, y) ? y : x))

#define INTEGER_ROW(set, sign, width)                                       \
    {sum##width##_##set, product##width##_##set, min_##sign##width##_##set, \
     max_##sign##width##_##set, bit_and_##set, bit_or_##set, bit_xor_##set}

#define FLOAT_ROW(set, format) \
    {sum_##format##_##set, product_##format##_##set, min_##format##_##set, max_##format##_##set}

/* The sum and the product of float16 must be defined before it. */
#define KERNEL_TABLE(set)                                                                 \
    KERNEL(set, bit_and, uint8_t, false, (x & y))                                         \
    KERNEL(set, bit_or, uint8_t, false, x | y)                                            \
    KERNEL(set, bit_xor, uint8_t, false, x ^ y)                                           \
    INTEGER_KERNELS(set, 8) INTEGER_KERNELS(set, 16)                                      \
    INTEGER_KERNELS(set, 32) INTEGER_KERNELS(set, 64)                                     \
    COMPARING_KERNELS(set, float16, 16)                                                   \
    COMPARING_KERNELS(set, bfloat16, 16) ROUNDING_KERNELS(set, bfloat16, 16)              \
    COMPARING_KERNELS(set, float32, 32) ROUNDING_KERNELS(set, float32, 32)                \
    COMPARING_KERNELS(set, float64, 64) ROUNDING_KERNELS(set, float64, 64)                \
    static vbi_kernel *const set[][VB_BIT_XOR - VB_SUM + 1] = {                           \
        [VB_INT8] = INTEGER_ROW(set, int, 8), [VB_UINT8] = INTEGER_ROW(set, uint, 8),     \
        [VB_INT16] = INTEGER_ROW(set, int, 16), [VB_UINT16] = INTEGER_ROW(set, uint, 16), \
        [VB_INT32] = INTEGER_ROW(set, int, 32), [VB_UINT32] = INTEGER_ROW(set, uint, 32), \
        [VB_INT64] = INTEGER_ROW(set, int, 64), [VB_UINT64] = INTEGER_ROW(set, uint, 64), \
        [VB_FLOAT16] = FLOAT_ROW(set, float16), [VB_BFLOAT16] = FLOAT_ROW(set, bfloat16), \
        [VB_FLOAT32] = FLOAT_ROW(set, float32), [VB_FLOAT64] = FLOAT_ROW(set, float64),   \
    }

/* clang-format on */

#define TARGET_baseline
ROUNDING_KERNELS(baseline, float16, 16)
KERNEL_TABLE(baseline);

#ifdef __x86_64__
#define TARGET_avx2 __attribute__((target("avx2")))
#define TARGET_avx512 __attribute__((target("avx512bw,avx512dq,avx512vl")))

/* Compilers do not vectorise the conversion instructions, which are several times as fast. */
__attribute__((target("avx2,f16c"))) static void
round_float16_by_f16c(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t len, int reduction)
{
    float_settings callers;
    size_t at = 0;
    use_default_settings(&callers);
    for (; len - at >= sizeof(__m128i); at += sizeof(__m128i)) {
        __m256 x = _mm256_cvtph_ps(_mm_loadu_si128((const void *)(a + at)));
        __m256 y = _mm256_cvtph_ps(_mm_loadu_si128((const void *)(b + at)));
        __m256 result = reduction == VB_SUM ? x + y : x * y;
        __m256 is_nan = _mm256_cmp_ps(result, result, _CMP_UNORD_Q);
        result = _mm256_blendv_ps(result, _mm256_set1_ps(NAN), is_nan);
        _mm_storeu_si128((void *)(out + at), _mm256_cvtps_ph(result, _MM_FROUND_TO_NEAREST_INT));
    }
    restore_settings(&callers);
    baseline[VB_FLOAT16][reduction - VB_SUM](out + at, a + at, b + at, len - at);
}

static void sum_float16_avx2(void *out, const void *a, const void *b, size_t len)
{
    round_float16_by_f16c(out, a, b, len, VB_SUM);
}

static void product_float16_avx2(void *out, const void *a, const void *b, size_t len)
{
    round_float16_by_f16c(out, a, b, len, VB_PRODUCT);
}

#define sum_float16_avx512 sum_float16_avx2
#define product_float16_avx512 product_float16_avx2

KERNEL_TABLE(avx2);
KERNEL_TABLE(avx512);

/* Clang's __builtin_cpu_supports() does not know it, and CPUID is slow in a virtual machine. */
static bool has_f16c(void)
{
    static atomic_uint features;
    unsigned eax, ebx, ecx, edx;
    if (!features && __get_cpuid(1, &eax, &ebx, &ecx, &edx))
        features = ecx;
    return features & bit_F16C;
}
#endif

enum vbi_instruction_set vbi_best_instruction_set(void)
{
#ifdef __x86_64__
    bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
    if (__builtin_cpu_supports("avx2") && has_f16c())
        return has_avx512 ? VBI_AVX512 : VBI_AVX2;
#endif
    return VBI_BASELINE;
}

vbi_kernel *vbi_kernel_for(enum vbi_instruction_set set, int type, int reduction)
{
#ifdef __x86_64__
    if (set != VBI_BASELINE)
        return (set == VBI_AVX512 ? avx512 : avx2)[type][reduction - VB_SUM];
#endif
    (void)set;
    return baseline[type][reduction - VB_SUM];
}
