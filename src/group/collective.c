/* The public collective calls that move bytes. */
#include "group/algorithms.h"
#include "group/arguments.h"

#include <verbena/collective.h>
#include <verbena/transfer.h>

int vb_barrier(vb_group *group, const vb_op *op)
{
    VBI_ENTER(group ? group->ctx : NULL, "vb_barrier()");
    struct vbi_coll *coll;
    VBI_TRY(vbi_coll_open(group, VBI_CALL_BARRIER, 0, 0, 0, true, op, &coll));
    vbi_all_gather(coll, vbi_bytes_of(NULL), vbi_bytes_of(NULL), 0);
    return vbi_coll_end(coll);
}

int vb_broadcast(vb_group *group, void *buf, size_t len, int root, const vb_op *op)
{
    VBI_ENTER(group ? group->ctx : NULL, "vb_broadcast()");
    struct vbi_coll *coll;
    VBI_TRY(vbi_is_root(group, root) ? 0 : vbi_coll_check_output(group, op, buf, len, false));
    VBI_TRY(vbi_coll_check_host(group, VBI_CALL_BROADCAST, buf, len, false));
    VBI_TRY(vbi_coll_open(group, VBI_CALL_BROADCAST, 0, len, root, buf, op, &coll));
    vbi_coll_hold(coll, buf, len);
    vbi_broadcast(coll, vbi_bytes_of(buf), len, root);
    return vbi_coll_end(coll);
}

int vb_scatter(vb_group *group, const void *all, void *mine, size_t len, int root, const vb_op *op)
{
    VBI_ENTER(group ? group->ctx : NULL, "vb_scatter()");
    struct vbi_coll *coll;
    bool is_in_place =
        vbi_is_root(group, root) && (uintptr_t)mine == (uintptr_t)all + (size_t)root * len;
    VBI_TRY(is_in_place ? 0 : vbi_coll_check_output(group, op, mine, len, false));
    VBI_TRY(vbi_is_root(group, root) ? vbi_coll_check_host(group, VBI_CALL_SCATTER, all, len, true)
                                     : 0);
    VBI_TRY(vbi_coll_check_host(group, VBI_CALL_SCATTER, mine, len, false));
    VBI_TRY(vbi_coll_open(group, VBI_CALL_SCATTER, 0, len, root,
                          mine && (all || !vbi_is_root(group, root)), op, &coll));
    vbi_coll_hold(coll, all, vbi_is_root(group, root) ? len * group->size : 0);
    vbi_coll_hold(coll, mine, len);
    vbi_scatter(coll, vbi_bytes_of(all), vbi_bytes_of(mine), len, root);
    return vbi_coll_end(coll);
}

int vb_gather(vb_group *group, const void *mine, void *all, size_t len, int root, const vb_op *op)
{
    VBI_ENTER(group ? group->ctx : NULL, "vb_gather()");
    struct vbi_coll *coll;
    VBI_TRY(vbi_is_root(group, root) ? vbi_coll_check_output(group, op, all, len, true) : 0);
    VBI_TRY(vbi_coll_check_host(group, VBI_CALL_GATHER, mine, len, false));
    VBI_TRY(vbi_is_root(group, root) ? vbi_coll_check_host(group, VBI_CALL_GATHER, all, len, true)
                                     : 0);
    VBI_TRY(vbi_coll_open(group, VBI_CALL_GATHER, 0, len, root,
                          mine && (all || !vbi_is_root(group, root)), op, &coll));
    vbi_coll_hold(coll, mine, len);
    vbi_coll_hold(coll, all, vbi_is_root(group, root) ? len * group->size : 0);
    vbi_gather(coll, vbi_bytes_of(mine), vbi_bytes_of(all), len, root);
    return vbi_coll_end(coll);
}

int vb_all_gather(vb_group *group, const void *mine, void *all, size_t len, const vb_op *op)
{
    VBI_ENTER(group ? group->ctx : NULL, "vb_all_gather()");
    struct vbi_coll *coll;
    VBI_TRY(vbi_coll_check_output(group, op, all, len, true));
    VBI_TRY(vbi_coll_check_host(group, VBI_CALL_ALL_GATHER, mine, len, false));
    VBI_TRY(vbi_coll_check_host(group, VBI_CALL_ALL_GATHER, all, len, true));
    VBI_TRY(vbi_coll_open(group, VBI_CALL_ALL_GATHER, 0, len, 0, mine && all, op, &coll));
    vbi_coll_hold(coll, mine, len);
    vbi_coll_hold(coll, all, len * group->size);
    vbi_all_gather(coll, vbi_bytes_of(mine), vbi_bytes_of(all), len);
    return vbi_coll_end(coll);
}

int vb_all_to_all(vb_group *group, const void *out, void *in, size_t len, const vb_op *op)
{
    VBI_ENTER(group ? group->ctx : NULL, "vb_all_to_all()");
    if (len && out && out == in)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_all_to_all() cannot work in place; give it two buffers");
    struct vbi_coll *coll;
    VBI_TRY(vbi_coll_check_output(group, op, in, len, true));
    VBI_TRY(vbi_coll_check_host(group, VBI_CALL_ALL_TO_ALL, out, len, true));
    VBI_TRY(vbi_coll_check_host(group, VBI_CALL_ALL_TO_ALL, in, len, true));
    VBI_TRY(vbi_coll_open(group, VBI_CALL_ALL_TO_ALL, 0, len, 0, out && in, op, &coll));
    vbi_coll_hold(coll, out, len * group->size);
    vbi_coll_hold(coll, in, len * group->size);
    vbi_all_to_all(coll, vbi_bytes_of(out), vbi_bytes_of(in), len);
    return vbi_coll_end(coll);
}

static int check_pieces(const vb_group *group, const struct iovec *pieces)
{
    if (!group || !pieces)
        return vbi_coll_fail_null(VBI_CALL_VARYING);
    for (const struct iovec *piece = pieces; piece < pieces + group->size; piece++) {
        if (piece->iov_len && !piece->iov_base)
            return vbi_coll_fail_null(VBI_CALL_VARYING);
        if (piece->iov_len > VB_MESSAGE_MAX)
            return vbi_coll_fail_length(VBI_CALL_VARYING, piece->iov_len);
        VBI_TRY(
            vbi_coll_check_host(group, VBI_CALL_VARYING, piece->iov_base, piece->iov_len, false));
    }
    return 0;
}

int vb_all_to_all_varying(vb_group *group, const struct iovec *out, const struct iovec *in,
                          const vb_op *op)
{
    VBI_ENTER(group ? group->ctx : NULL, "vb_all_to_all_varying()");
    VBI_TRY(check_pieces(group, out));
    VBI_TRY(check_pieces(group, in));
    if (out[group->rank].iov_len != in[group->rank].iov_len)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_all_to_all_varying(): rank %d sends itself %zu bytes, and expects %zu",
                        group->rank, out[group->rank].iov_len, in[group->rank].iov_len);
    for (int rank = 0; op && rank < group->size; rank++)
        VBI_TRY(vbi_coll_check_output(group, op, in[rank].iov_base, in[rank].iov_len, false));
    struct vbi_coll *coll;
    VBI_TRY(vbi_coll_open(group, VBI_CALL_VARYING, 0, 0, 0, true, op, &coll));
    for (int rank = 0; rank < group->size; rank++) {
        vbi_coll_hold(coll, out[rank].iov_base, out[rank].iov_len);
        vbi_coll_hold(coll, in[rank].iov_base, in[rank].iov_len);
    }
    vbi_all_to_all_varying(coll, out, in);
    return vbi_coll_end(coll);
}
