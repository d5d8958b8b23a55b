/*
 * The arithmetic of reductions. A result's bits depend only on the two operands, and not on their
 * order, the instruction set, or the floating-point settings of the thread.
 */
#pragma once

#include "base/util.h"

enum vbi_instruction_set {
    VBI_BASELINE, /* what the compiler assumes, such as SSE2 or NEON */
    VBI_AVX2,
    VBI_AVX512,
};

/* Combine the @len bytes at @a and @b, of any alignment. @out is one of them, or overlaps neither.
 */
typedef void vbi_kernel(void *out, const void *a, const void *b, size_t len);

/* This processor has that set and all before it. */
enum vbi_instruction_set vbi_best_instruction_set(void);

/* @reduction must suit @type. */
vbi_kernel *vbi_kernel_for(enum vbi_instruction_set set, int type, int reduction);
