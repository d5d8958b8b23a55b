#include "reference.h"

#include <endian.h>
#include <math.h>
#include <string.h>

const struct type types[TYPES] = {
    {VB_INT8, 1, true, 0},     {VB_INT16, 2, true, 0},    {VB_INT32, 4, true, 0},
    {VB_INT64, 8, true, 0},    {VB_UINT8, 1, false, 0},   {VB_UINT16, 2, false, 0},
    {VB_UINT32, 4, false, 0},  {VB_UINT64, 8, false, 0},  {VB_FLOAT16, 2, true, 11},
    {VB_BFLOAT16, 2, true, 8}, {VB_FLOAT32, 4, true, 24}, {VB_FLOAT64, 8, true, 53},
};

const struct type *type_of(int id)
{
    const struct type *type = types;
    while (type->id != id)
        type++;
    return type;
}

int last_reduction(const struct type *type)
{
    return type->precision ? VB_MAX : VB_BIT_XOR;
}

/* Where an element lies within a uint64_t. */
static size_t low_bytes(const struct type *type)
{
    return BYTE_ORDER == LITTLE_ENDIAN ? 0 : sizeof(uint64_t) - type->size;
}

uint64_t element_at(const struct type *type, const void *vector, size_t index)
{
    uint64_t bits = 0;
    memcpy((char *)&bits + low_bytes(type), (const char *)vector + index * type->size, type->size);
    return bits;
}

void set_element(const struct type *type, void *vector, size_t index, uint64_t bits)
{
    memcpy((char *)vector + index * type->size, (char *)&bits + low_bytes(type), type->size);
}

static uint64_t sign_bit(const struct type *type)
{
    return (uint64_t)1 << (8 * type->size - 1);
}

static uint64_t truncated(const struct type *type, uint64_t bits)
{
    return bits & (2 * sign_bit(type) - 1);
}

static uint64_t hidden_bit(const struct type *type)
{
    return (uint64_t)1 << (type->precision - 1);
}

static uint64_t infinity_of(const struct type *type)
{
    return sign_bit(type) - hidden_bit(type);
}

/* The exponent of the least subnormal. */
static int least_exponent(const struct type *type)
{
    return 3 - (1 << (8 * type->size - type->precision - 1)) - type->precision;
}

double value_of(const struct type *type, uint64_t bits)
{
    uint64_t magnitude = bits & ~sign_bit(type), hidden = hidden_bit(type);
    int scale = magnitude < hidden ? 0 : (int)(magnitude / hidden) - 1;
    double value = ldexp((double)(magnitude - scale * hidden), scale + least_exponent(type));
    if (magnitude >= infinity_of(type))
        value = magnitude == infinity_of(type) ? INFINITY : NAN;
    return bits & sign_bit(type) ? -value : value;
}

uint64_t nearest_to(const struct type *type, double value)
{
    uint64_t sign = signbit(value) ? sign_bit(type) : 0, infinity = infinity_of(type);
    if (isnan(value))
        return infinity | hidden_bit(type) / 2;
    if (value == 0 || isinf(value))
        return sign | (value == 0 ? 0 : infinity);
    int scale = ilogb(value) - (type->precision - 1) - least_exponent(type);
    scale = scale < 0 ? 0 : scale;
    uint64_t magnitude = scale * hidden_bit(type) +
                         (uint64_t)rint(ldexp(fabs(value), -scale - least_exponent(type)));
    return sign | (magnitude < infinity ? magnitude : infinity);
}

static double combine_floats(int reduction, double a, double b)
{
    if (reduction == VB_SUM || isnan(a) || isnan(b))
        return a + b;
    if (reduction == VB_PRODUCT)
        return a * b;
    bool is_less = a < b || (a == b && signbit(a));
    return is_less == (reduction == VB_MIN) ? a : b;
}

static uint64_t combine_integers(const struct type *type, int reduction, uint64_t a, uint64_t b)
{
    uint64_t bias = type->is_signed ? sign_bit(type) : 0;
    switch (reduction) {
    case VB_SUM:
        return a + b;
    case VB_PRODUCT:
        return a * b;
    case VB_BIT_AND:
        return a & b;
    case VB_BIT_OR:
        return a | b;
    case VB_BIT_XOR:
        return a ^ b;
    default:
        return ((a ^ bias) < (b ^ bias)) == (reduction == VB_MIN) ? a : b;
    }
}

uint64_t reference_combine(const struct type *type, int reduction, uint64_t a, uint64_t b)
{
    if (type->precision)
        return nearest_to(type, combine_floats(reduction, value_of(type, a), value_of(type, b)));
    return truncated(type, combine_integers(type, reduction, a, b));
}

uint64_t seeded_bits(uint64_t seed, int rank, size_t index)
{
    uint64_t bits = seed << 44 ^ (uint64_t)rank << 32 ^ index;
    for (int round = 0; round < 2; round++) {
        bits = (bits + 1) * 0x9e3779b97f4a7c15;
        bits ^= bits >> 29;
    }
    return bits;
}

uint64_t seeded_element(const struct type *type, uint64_t seed, int rank, size_t index)
{
    uint64_t bits = truncated(type, seeded_bits(seed, rank, index));
    if (!type->precision)
        return bits;
    uint64_t half = sign_bit(type) / 2 - 2 * hidden_bit(type);
    return half | (bits & (sign_bit(type) | (2 * hidden_bit(type) - 1)));
}
