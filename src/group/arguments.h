/* The checks that collective calls share. A call that is refused here never happened. */
#pragma once

#include "api/device_buffers.h"
#include "group/call.h"
#include "group/group.h"

#include <verbena/transfer.h>

/* @buf, or a stand-in if it is NULL and so has no bytes, so that pointers into it are defined. */
static inline uint8_t *vbi_bytes_of(const void *buf)
{
    static uint8_t nothing[1];
    return buf ? (uint8_t *)buf : nothing;
}

static inline bool vbi_is_root(const vb_group *group, int root)
{
    return group && group->rank == root;
}

int vbi_coll_fail_null(enum vbi_call_kind kind);
int vbi_coll_fail_length(enum vbi_call_kind kind, size_t len);
int vbi_coll_check_writable(const vb_op *op, const void *buf, size_t len);

/* The call writes to @len bytes at @buf, or to so many for each rank. */
static inline int vbi_coll_check_output(const vb_group *group, const vb_op *op, const void *buf,
                                        size_t len, bool is_for_each)
{
    return op && group ? vbi_coll_check_writable(op, buf, is_for_each ? len * group->size : len)
                       : 0;
}

/* The call uses @len bytes at @buf, or so many for each rank. The processor copies some of them. */
static inline int vbi_coll_check_host(const vb_group *group, enum vbi_call_kind kind,
                                      const void *buf, size_t len, bool is_for_each)
{
    struct vbi_domain *domain = group->ctx->worker.domain;
    if (!vbi_domain_has_device_memory(domain))
        return 0;
    return vbi_check_not_on_device(domain, buf, is_for_each ? len * group->size : len,
                                   vbi_call_name(kind));
}

/* Check @group, @len, @root and @op, and begin the call. vbi_coll_end() must follow a success. */
static inline int vbi_coll_open(vb_group *group, enum vbi_call_kind kind, uint8_t operands,
                                size_t len, int root, bool has_buffers, const vb_op *op,
                                struct vbi_coll **coll)
{
    if (!group || (len && !has_buffers))
        return vbi_negative(vbi_coll_fail_null(kind));
    if (root < 0 || root >= group->size)
        return vbi_fail(VB_EINVAL, "job-rank", "%s was given root %d, but the ranks are 0 to %d",
                        vbi_call_name(kind), root, group->size - 1);
    if (len > VB_MESSAGE_MAX)
        return vbi_negative(vbi_coll_fail_length(kind, len));
    return vbi_coll_begin(group, (struct vbi_signature){0, kind, operands, root, len}, op, coll);
}
