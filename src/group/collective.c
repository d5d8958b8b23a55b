/* The public collective calls: their arguments. A call that is refused here never happened. */
#include "base/settings.h"
#include "group/algorithms.h"
#include "group/group.h"

#include <verbena/collective.h>
#include <verbena/transfer.h>

/* Stands in for a buffer of no bytes, which may be NULL, so that pointers into it are defined. */
static uint8_t nothing[1];

static uint8_t *bytes_of(const void *buf)
{
    return buf ? (uint8_t *)buf : nothing;
}

static int fail_null(enum vbi_call_kind kind)
{
    return vbi_fail(VB_EINVAL, "argument", "%s was given a NULL argument", vbi_call_name(kind));
}

static int fail_length(enum vbi_call_kind kind, size_t len)
{
    return vbi_fail(VB_ELIMIT, "message-size", "%s takes at most %" PRIu64 " bytes a rank, not %zu",
                    vbi_call_name(kind), VB_MESSAGE_MAX, len);
}

static inline int begin(vb_group *group, enum vbi_call_kind kind, size_t len, int root,
                        bool has_buffers, const vb_op *op, struct vbi_coll **coll)
{
    if (!group || (len && !has_buffers))
        return fail_null(kind);
    if (root < 0 || root >= group->size)
        return vbi_fail(VB_EINVAL, "job-rank", "%s was given root %d, but the ranks are 0 to %d",
                        vbi_call_name(kind), root, group->size - 1);
    if (len > VB_MESSAGE_MAX)
        return fail_length(kind, len);
    return vbi_coll_begin(group, (struct vbi_signature){0, kind, root, len}, op, coll);
}

static bool is_root(const vb_group *group, int root)
{
    return group && group->rank == root;
}

/* The call writes to @len bytes at @buf, or to so many for each rank. */
static int check_output(const vb_group *group, const vb_op *op, const void *buf, size_t len,
                        bool is_for_each)
{
    vb_op ours = {0};
    if (!op || !group)
        return 0;
    VBI_TRY(VBI_READ_OPTIONS(&ours, op, 0, vb_op));
    return vbi_mem_check_writable(ours.mem, buf, is_for_each ? len * group->size : len);
}

int vb_barrier(vb_group *group, const vb_op *op)
{
    struct vbi_coll *coll;
    VBI_TRY(begin(group, VBI_CALL_BARRIER, 0, 0, true, op, &coll));
    vbi_all_gather(coll, nothing, nothing, 0);
    return vbi_coll_end(coll);
}

int vb_broadcast(vb_group *group, void *buf, size_t len, int root, const vb_op *op)
{
    struct vbi_coll *coll;
    VBI_TRY(is_root(group, root) ? 0 : check_output(group, op, buf, len, false));
    VBI_TRY(begin(group, VBI_CALL_BROADCAST, len, root, buf, op, &coll));
    vbi_broadcast(coll, bytes_of(buf), len, root);
    return vbi_coll_end(coll);
}

int vb_scatter(vb_group *group, const void *all, void *mine, size_t len, int root, const vb_op *op)
{
    struct vbi_coll *coll;
    bool is_in_place =
        is_root(group, root) && (uintptr_t)mine == (uintptr_t)all + (size_t)root * len;
    VBI_TRY(is_in_place ? 0 : check_output(group, op, mine, len, false));
    VBI_TRY(begin(group, VBI_CALL_SCATTER, len, root, mine && (all || !is_root(group, root)), op,
                  &coll));
    vbi_scatter(coll, bytes_of(all), bytes_of(mine), len, root);
    return vbi_coll_end(coll);
}

int vb_gather(vb_group *group, const void *mine, void *all, size_t len, int root, const vb_op *op)
{
    struct vbi_coll *coll;
    VBI_TRY(is_root(group, root) ? check_output(group, op, all, len, true) : 0);
    VBI_TRY(begin(group, VBI_CALL_GATHER, len, root, mine && (all || !is_root(group, root)), op,
                  &coll));
    vbi_gather(coll, bytes_of(mine), bytes_of(all), len, root);
    return vbi_coll_end(coll);
}

int vb_all_gather(vb_group *group, const void *mine, void *all, size_t len, const vb_op *op)
{
    struct vbi_coll *coll;
    VBI_TRY(check_output(group, op, all, len, true));
    VBI_TRY(begin(group, VBI_CALL_ALL_GATHER, len, 0, mine && all, op, &coll));
    vbi_all_gather(coll, bytes_of(mine), bytes_of(all), len);
    return vbi_coll_end(coll);
}

int vb_all_to_all(vb_group *group, const void *out, void *in, size_t len, const vb_op *op)
{
    if (len && out && out == in)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_all_to_all() cannot work in place; give it two buffers");
    struct vbi_coll *coll;
    VBI_TRY(check_output(group, op, in, len, true));
    VBI_TRY(begin(group, VBI_CALL_ALL_TO_ALL, len, 0, out && in, op, &coll));
    vbi_all_to_all(coll, bytes_of(out), bytes_of(in), len);
    return vbi_coll_end(coll);
}

static int check_pieces(const vb_group *group, const struct iovec *pieces)
{
    if (!group || !pieces)
        return fail_null(VBI_CALL_VARYING);
    for (const struct iovec *piece = pieces; piece < pieces + group->size; piece++) {
        if (piece->iov_len && !piece->iov_base)
            return fail_null(VBI_CALL_VARYING);
        if (piece->iov_len > VB_MESSAGE_MAX)
            return fail_length(VBI_CALL_VARYING, piece->iov_len);
    }
    return 0;
}

int vb_all_to_all_varying(vb_group *group, const struct iovec *out, const struct iovec *in,
                          const vb_op *op)
{
    VBI_TRY(check_pieces(group, out));
    VBI_TRY(check_pieces(group, in));
    if (out[group->rank].iov_len != in[group->rank].iov_len)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_all_to_all_varying(): rank %d sends itself %zu bytes, and expects %zu",
                        group->rank, out[group->rank].iov_len, in[group->rank].iov_len);
    for (int rank = 0; op && rank < group->size; rank++)
        VBI_TRY(check_output(group, op, in[rank].iov_base, in[rank].iov_len, false));
    struct vbi_coll *coll;
    VBI_TRY(begin(group, VBI_CALL_VARYING, 0, 0, true, op, &coll));
    vbi_all_to_all_varying(coll, out, in);
    return vbi_coll_end(coll);
}
