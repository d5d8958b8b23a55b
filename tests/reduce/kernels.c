/* Every instruction set that this processor has gives the reference's bits. */
#include "group/combine.h"
#include "group/operands.h"
#include "harness/harness.h"
#include "reference.h"

#include <fenv.h>
#include <math.h>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

enum {
    EDGES = 32,
    PAIRS = 2 * EDGES * EDGES + 37, /* which leaves part of a vector over */
    EVERY_HALF = 1 << 16,
};

/* At odd addresses, and with room for a byte that must stay as it is. */
static uint8_t storage[4][2 * EVERY_HALF + 64] __attribute__((aligned(64)));
static uint8_t *const a = storage[0] + 1, *const b = storage[1] + 3, *const out = storage[2] + 5,
                      *const expected = storage[3];

/* Zero, subnormals, 1, the largest numbers, infinity and both kinds of NaN, with either sign. */
static uint64_t edge(const struct type *type, unsigned index)
{
    uint64_t sign = (uint64_t)1 << (8 * type->size - 1);
    uint64_t unit = type->precision ? (uint64_t)1 << (type->precision - 1) : 8;
    uint64_t infinity = sign - unit, one = sign / 2 - unit;
    const uint64_t magnitudes[EDGES / 2] = {0,
                                            1,
                                            3,
                                            unit - 1,
                                            unit,
                                            one - unit,
                                            one - 1,
                                            one,
                                            one + 1,
                                            one + unit / 2,
                                            infinity - unit,
                                            infinity - 1,
                                            infinity,
                                            infinity + 1,
                                            infinity + unit / 2 + 1,
                                            sign - 1};
    return magnitudes[index / 2] | index % 2 * sign;
}

/* Every pair of edges; then any bits, and numbers close enough to round. */
static void fill_operands(const struct type *type)
{
    for (unsigned i = 0; i < PAIRS; i++) {
        if (i < EDGES * EDGES) {
            set_element(type, a, i, edge(type, i / EDGES));
            set_element(type, b, i, edge(type, i % EDGES));
        } else {
            set_element(type, a, i, i % 2 ? seeded_element(type, 1, 0, i) : seeded_bits(1, 0, i));
            set_element(type, b, i, i % 2 ? seeded_element(type, 1, 1, i) : seeded_bits(1, 1, i));
        }
    }
}

static void expect(const struct type *type, int reduction, size_t count)
{
    for (size_t i = 0; i < count; i++)
        set_element(
            type, expected, i,
            reference_combine(type, reduction, element_at(type, a, i), element_at(type, b, i)));
}

static void check_output(int set, const struct type *type, int reduction, size_t count)
{
    CHECK_EQ(out[count * type->size], 0x5a);
    if (memcmp(out, expected, count * type->size) == 0)
        return;
    size_t i = 0;
    while (element_at(type, out, i) == element_at(type, expected, i))
        i++;
    FAIL("instruction set %d: %s of %s %#" PRIx64 " and %#" PRIx64 " is %#" PRIx64
         ", not %#" PRIx64,
         set, vbi_reduction_name(reduction), vbi_type_name(type->id), element_at(type, a, i),
         element_at(type, b, i), element_at(type, out, i), element_at(type, expected, i));
}

/* Apart, in place of either operand, and with the operands swapped. */
static void try_every_set(const struct type *type, int reduction, size_t count)
{
    size_t len = count * type->size;
    const uint8_t *const operands[][2] = {{a, b}, {b, a}, {out, b}, {b, out}};
    for (unsigned set = 0; set <= vbi_best_instruction_set(); set++) {
        for (size_t i = 0; i < COUNT(operands); i++) {
            memcpy(out, a, len);
            out[len] = 0x5a;
            vbi_kernel_for(set, type->id, reduction)(out, operands[i][0], operands[i][1], len);
            check_output(set, type, reduction, count);
        }
    }
}

TEST(the_reference_knows_the_formats)
{
    CHECK_EQ(nearest_to(type_of(VB_FLOAT16), 65519), 0x7bff);
    CHECK_EQ(nearest_to(type_of(VB_FLOAT16), 65520), 0x7c00);
    CHECK_EQ(nearest_to(type_of(VB_FLOAT16), -0x1p-24), 0x8001);
    CHECK_EQ(nearest_to(type_of(VB_BFLOAT16), 1), 0x3f80);
    CHECK_EQ(nearest_to(type_of(VB_FLOAT32), NAN), 0x7fc00000);
    CHECK_EQ(nearest_to(type_of(VB_FLOAT64), 0.1), 0x3fb999999999999a);
    CHECK(value_of(type_of(VB_FLOAT16), 0xc248) == -3.140625);
}

TEST(every_kernel_gives_the_bits_of_the_reference)
{
    for (const struct type *type = types; type < types + TYPES; type++) {
        fill_operands(type);
        for (int reduction = VB_SUM; reduction <= last_reduction(type); reduction++) {
            expect(type, reduction, PAIRS);
            try_every_set(type, reduction, PAIRS);
            for (size_t count = 0; count < 140; count += 1 + count / 8)
                try_every_set(type, reduction, count);
        }
    }
}

TEST(every_16_bit_float_is_rounded_rightly)
{
    for (int id = VB_FLOAT16; id <= VB_BFLOAT16; id++) {
        const struct type *type = type_of(id);
        for (size_t i = 0; i < EVERY_HALF; i++) {
            set_element(type, a, i, i);
            set_element(type, b, i, seeded_bits(2, 0, i));
        }
        for (int reduction = VB_SUM; reduction <= VB_PRODUCT; reduction++) {
            expect(type, reduction, EVERY_HALF);
            try_every_set(type, reduction, EVERY_HALF);
        }
    }
}

TEST(the_callers_floating_point_settings_neither_matter_nor_change)
{
    for (const struct type *type = type_of(VB_FLOAT16); type < types + TYPES; type++) {
        fill_operands(type);
        for (int reduction = VB_SUM; reduction <= VB_MAX; reduction++) {
            expect(type, reduction, PAIRS);
            fesetround(FE_UPWARD);
            feclearexcept(FE_ALL_EXCEPT);
            feenableexcept(FE_INVALID | FE_OVERFLOW);
#ifdef __x86_64__
            unsigned settings = _mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
            _mm_setcsr(settings);
#endif
            try_every_set(type, reduction, PAIRS);
#ifdef __x86_64__
            CHECK_EQ(_mm_getcsr(), settings);
#endif
            CHECK_EQ(fegetround(), FE_UPWARD);
            CHECK_EQ(fetestexcept(FE_ALL_EXCEPT), 0);
            fesetenv(FE_DFL_ENV);
        }
    }
}
