#include "control/region.h"

#include "memory/access_wait.h"
#include "queues/cq.h"

void mr_grant(struct mr *mr)
{
    const struct grant *grant = &mr->grant;
    key_grant(mr->ibv.lkey, grant);
    uint64_t start = mr->has_address ? (uintptr_t)mr->ibv.addr : grant->place.address;
    mr->watch = (struct watch){.range = {.start = start, .end = start + grant->length},
                               .key = mr->ibv.lkey,
                               .place = grant->place,
                               .is_writable = grant->access & IBV_ACCESS_LOCAL_WRITE,
                               .is_shared = mr->is_shared};
    watch_start(&mr->watch);
}

void mr_revoke(struct mr *mr, bool keeps_holes)
{
    key_revoke(mr->ibv.lkey);
    if (key_record(mr->ibv.lkey)->access & ACCESS_TOOK_MESSAGES) {
        /* Small SENDs do not record their key in the accessor, and may be waiting in any ring. */
        accessors_await_all();
        OBJECTS_EACH (struct cq, cq, KIND_CQ)
            cq_drain_ring_or_wait(cq);
    }
    watch_stop(&mr->watch); /* Only now, because draining the rings checks for holes. */
    if (!keeps_holes)
        holes_remove(key_record(mr->ibv.lkey), 0, UINT64_MAX, HOLES_ALL);
}

void mr_pass_holes(const struct mr *mr, struct grant *next)
{
    next->first_hole = key_record(mr->ibv.lkey)->first_hole;
    if (next->first_hole)
        next->access |= ACCESS_HAS_HOLES;
}
