#include "group/operands.h"

static const struct type {
    const char *name;
    size_t size;
} types[] = {
    {"an unknown type", 0},
    [VB_INT8] = {"VB_INT8", 1},
    [VB_INT16] = {"VB_INT16", 2},
    [VB_INT32] = {"VB_INT32", 4},
    [VB_INT64] = {"VB_INT64", 8},
    [VB_UINT8] = {"VB_UINT8", 1},
    [VB_UINT16] = {"VB_UINT16", 2},
    [VB_UINT32] = {"VB_UINT32", 4},
    [VB_UINT64] = {"VB_UINT64", 8},
    [VB_FLOAT16] = {"VB_FLOAT16", 2},
    [VB_BFLOAT16] = {"VB_BFLOAT16", 2},
    [VB_FLOAT32] = {"VB_FLOAT32", 4},
    [VB_FLOAT64] = {"VB_FLOAT64", 8},
};

static const struct type *type_of(int type)
{
    return &types[(unsigned)type < VBI_COUNT(types) ? type : 0];
}

size_t vbi_type_size(int type)
{
    return type_of(type)->size;
}

bool vbi_type_is_float(int type)
{
    return type >= VB_FLOAT16 && type <= VB_FLOAT64;
}

const char *vbi_type_name(int type)
{
    return type_of(type)->name;
}

const char *vbi_reduction_name(int reduction)
{
    static const char *const names[] = {"VB_SUM",     "VB_PRODUCT", "VB_MIN",    "VB_MAX",
                                        "VB_BIT_AND", "VB_BIT_OR",  "VB_BIT_XOR"};
    unsigned index = (unsigned)reduction - VB_SUM;
    return index < VBI_COUNT(names) ? names[index] : "an unknown reduction";
}
