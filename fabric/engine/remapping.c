#include "engine/remapping.h"

#include "memory/holes.h"

#include <inttypes.h>

#define NAME(request, cause, format, ...)                                                  \
    HOLE_NAME(cause, "ibv_post_send: %s (wr_id %#" PRIx64 ") on QP %#x: " format,          \
              (request)->operation->name, (request)->wr->wr_id, (request)->qp->ibv.qp_num, \
              __VA_ARGS__)

COLD bool remapping_name(const struct request *request, const struct scope *scope,
                         const struct ibv_sge *range, unsigned access)
{
    struct hole hole;
    if (!key_find_hole(scope, range, access, &hole))
        return false;
    if (scope == &request->qp->scope)
        NAME(request, hole.cause, "its %s", KEY_TEXT(scope, range, access));
    else
        NAME(request, hole.cause, "%s QP %#x: the %s",
             access & ACCESS_LOCAL ? "the receive at" : "its target at",
             status_number(request->qp->link.status), KEY_TEXT(scope, range, access));
    return true;
}

COLD void remapping_name_fault(const struct request *request)
{
    const struct ibv_send_wr *wr = request->wr;
    unsigned access = request->operation->remote_access;
    uint32_t lkey = wr->num_sge ? wr->sg_list[0].lkey : 0;
    if (!access)
        NAME(request, HOLE_MUNMAP, "its buffer (lkey %#x), or that of the receive at QP %#x, %s",
             lkey, status_number(request->qp->link.status), "has been unmapped or made read-only");
    else
        NAME(request, HOLE_MUNMAP, "its buffer (lkey %#x), or its target (rkey %#x), %s", lkey,
             access == IBV_ACCESS_REMOTE_ATOMIC ? wr->wr.atomic.rkey : wr->wr.rdma.rkey,
             "has been unmapped or made read-only");
}
