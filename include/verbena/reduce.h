/*
 * Verbena: reductions over a group. Include <verbena.h>.
 *
 * A reduction combines the ranks' vectors element by element. These are collective calls, so the
 * rules of collective.h apply, and all ranks give the same count, type and reduction. Buffers need
 * no alignment. Since 1.1.
 *
 * Every rank gets the same bits, and so does every run of the same call with as many ranks. Neither
 * timing, transport, processor nor a thread's floating-point settings affect them.
 *
 * Integers wrap. Each floating-point step rounds to the nearest value of the type, with ties to
 * even, and keeps subnormals. VB_MIN and VB_MAX take -0 as less than +0, and give NaN if any rank
 * has NaN. With two ranks or more, every NaN in a result is the positive quiet NaN with no payload.
 */
#ifndef VERBENA_REDUCE_H
#define VERBENA_REDUCE_H

#include <verbena/base.h>

/* Types of element. */
#define VB_INT8 1      /* int8_t */
#define VB_INT16 2     /* int16_t */
#define VB_INT32 3     /* int32_t */
#define VB_INT64 4     /* int64_t */
#define VB_UINT8 5     /* uint8_t */
#define VB_UINT16 6    /* uint16_t */
#define VB_UINT32 7    /* uint32_t */
#define VB_UINT64 8    /* uint64_t */
#define VB_FLOAT16 9   /* IEEE 754 binary16 */
#define VB_BFLOAT16 10 /* the upper 16 bits of a float */
#define VB_FLOAT32 11  /* float */
#define VB_FLOAT64 12  /* double */

/* Reductions. No type has the same number, so a call that swaps the two is refused. */
#define VB_SUM 33     /* a + b */
#define VB_PRODUCT 34 /* a * b */
#define VB_MIN 35     /* the lesser */
#define VB_MAX 36     /* the greater */
#define VB_BIT_AND 37 /* a & b, of integers */
#define VB_BIT_OR 38  /* a | b, of integers */
#define VB_BIT_XOR 39 /* a ^ b, of integers */

/**
 * Combine a vector from each rank, and give every rank the result.
 *
 * @in and @out each hold @count elements of @type. They may be the same buffer, but must not
 * otherwise overlap.
 */
VB_API int vb_all_reduce(vb_group *group, const void *in, void *out, size_t count, int type,
                         int reduction, const vb_op *op);

/**
 * Combine a vector from each rank, and give one rank the result.
 *
 * As vb_all_reduce(), but only rank @root writes @out. The others may pass NULL for it.
 */
VB_API int vb_reduce(vb_group *group, const void *in, void *out, size_t count, int type,
                     int reduction, int root, const vb_op *op);

/**
 * Combine a vector from each rank, and give each rank one piece of the result.
 *
 * @in holds @count elements for each rank in order, and rank i receives piece i of the result in
 * @out. @out may be the start of @in, or this rank's own piece of it, but must not otherwise
 * overlap it. Nothing but @out is written.
 */
VB_API int vb_reduce_scatter(vb_group *group, const void *in, void *out, size_t count, int type,
                             int reduction, const vb_op *op);

#endif
