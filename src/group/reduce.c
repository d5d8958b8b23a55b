/* The public reductions, and the checks of their arguments. */
#include "group/arguments.h"
#include "group/operands.h"
#include "group/reduce_choice.h"

#include <verbena/reduce.h>

enum {
    WIDE_KERNEL_MIN = 256, /* fewer bytes are not worth waking the wide vector units for */
};

static int check_operands(const char *name, int type, int reduction)
{
    if (!vbi_type_size(type))
        return vbi_fail(VB_EINVAL, "argument",
                        "%s was given type %d; give one such as VB_INT32 or VB_FLOAT64, and then "
                        "the reduction",
                        name, type);
    if (reduction < VB_SUM || reduction > VB_BIT_XOR)
        return vbi_fail(VB_EINVAL, "argument",
                        "%s was given reduction %d; give one such as VB_SUM or VB_MAX", name,
                        reduction);
    if (reduction >= VB_BIT_AND && vbi_type_is_float(type))
        return vbi_fail(VB_EINVAL, "argument",
                        "%s cannot apply %s to %s; give an integer type of that width", name,
                        vbi_reduction_name(reduction), vbi_type_name(type));
    return 0;
}

/* The output is @out_len bytes, and may be the start of the input or its piece at @own_offset. */
static int check_overlap(const char *name, const struct vbi_reduction *call, size_t out_len,
                         size_t own_offset)
{
    uintptr_t ahead = (uintptr_t)call->out - (uintptr_t)call->in;
    if (ahead == 0 || ahead == own_offset || (ahead >= call->len && -ahead >= out_len))
        return 0;
    return vbi_fail(VB_EINVAL, "argument",
                    "the input and output of %s overlap in part; give it the same address for "
                    "both, or separate buffers",
                    name);
}

static VBI_ALWAYS_INLINE int run(vb_group *group, enum vbi_call_kind kind, const void *in,
                                 void *out, size_t count, int type, int reduction, int root,
                                 const vb_op *op)
{
    const char *name = vbi_call_name(kind);
    VBI_ENTER(group ? group->ctx : NULL, name);
    VBI_TRY(check_operands(name, type, reduction));
    size_t unit = vbi_type_size(type), blocks = kind == VBI_CALL_REDUCE_SCATTER ? group->size : 1;
    size_t len = count * unit;
    if (count > VB_MESSAGE_MAX || len * blocks > VB_MESSAGE_MAX)
        return vbi_fail(VB_ELIMIT, "message-size", "%s takes a count of at most %zu %s, not %zu",
                        name, (size_t)(VB_MESSAGE_MAX / (unit * blocks)), vbi_type_name(type),
                        count);

    enum vbi_instruction_set set =
        len < WIDE_KERNEL_MIN ? VBI_BASELINE : vbi_best_instruction_set();
    bool has_out = kind != VBI_CALL_REDUCE || group->rank == root;
    struct vbi_reduction call = {.kernel = vbi_kernel_for(set, type, reduction),
                                 .unit = unit,
                                 .in = vbi_bytes_of(in),
                                 .len = blocks * len,
                                 .out = has_out ? vbi_bytes_of(out) : NULL,
                                 .rounds = vbi_type_is_float(type) && reduction <= VB_PRODUCT,
                                 .root = root,
                                 .place = group->rank};
    if (has_out && in && out) {
        VBI_TRY(check_overlap(name, &call, len, blocks > 1 ? group->rank * len : 0));
        VBI_TRY(vbi_coll_check_output(group, op, out, len, false));
    }
    VBI_TRY(vbi_coll_check_host(group, kind, in, call.len, false));
    VBI_TRY(vbi_coll_check_host(group, kind, call.out, len, false));
    VBI_TRY(vbi_coll_open(group, kind, vbi_operands(type, reduction - VB_SUM), len, root,
                          in && (out || !has_out), op, &call.coll));
    call.has_mem = op && op->mem;
    vbi_coll_hold(call.coll, in, call.len);
    vbi_coll_hold(call.coll, call.out, len);
    if (group->size == 1)
        vbi_coll_copy(call.coll, call.out, call.in, len);
    else if (kind == VBI_CALL_ALL_REDUCE)
        vbi_all_reduce(&call);
    else if (kind == VBI_CALL_REDUCE)
        vbi_reduce(&call);
    else
        vbi_reduce_scatter(&call);
    return vbi_coll_end(call.coll);
}

int vb_all_reduce(vb_group *group, const void *in, void *out, size_t count, int type, int reduction,
                  const vb_op *op)
{
    return run(group, VBI_CALL_ALL_REDUCE, in, out, count, type, reduction, 0, op);
}

int vb_reduce(vb_group *group, const void *in, void *out, size_t count, int type, int reduction,
              int root, const vb_op *op)
{
    return run(group, VBI_CALL_REDUCE, in, out, count, type, reduction, root, op);
}

int vb_reduce_scatter(vb_group *group, const void *in, void *out, size_t count, int type,
                      int reduction, const vb_op *op)
{
    return run(group, VBI_CALL_REDUCE_SCATTER, in, out, count, type, reduction, 0, op);
}
