#include "memory/region.h"

#include "memory/bindings.h"
#include "memory/visit.h"
#include "queues/cq.h"

void mr_grant(struct mr *mr, bool is_shared)
{
    const struct grant *grant = &mr->grant;
    key_grant(mr->ibv.lkey, grant);
    mr->watch = (struct watch){
        .range = {.start = grant->place.address, .end = grant->place.address + grant->length},
        .key = mr->ibv.lkey,
        .place = grant->place,
        .is_writable = grant->access & IBV_ACCESS_LOCAL_WRITE,
        .is_shared = is_shared};
    watch_start(&mr->watch);
}

void mr_revoke(struct mr *mr, bool keeps_holes)
{
    key_revoke(mr->ibv.lkey);
    if (key_record(mr->ibv.lkey)->access & ACCESS_TOOK_MESSAGES) {
        /* Senders of small messages do not announce the key, and payloads may wait in any ring. */
        visitors_await_all();
        OBJECTS_EACH (struct cq, cq, KIND_CQ)
            cq_settle_surely(cq);
    }
    watch_stop(&mr->watch); /* Those payloads needed its holes. */
    if (!keeps_holes)
        holes_remove(key_record(mr->ibv.lkey), 0, UINT64_MAX, HOLES_ALL);
}

void mr_pass_holes(const struct mr *mr, struct grant *next)
{
    next->first_hole = key_record(mr->ibv.lkey)->first_hole;
    if (next->first_hole)
        next->access |= ACCESS_HAS_HOLES;
}

static const char *check_window(const struct scope *scope, const struct ibv_mw *mw, uint32_t key)
{
    if (((struct pd *)mw->pd)->id != scope->pd)
        return "the window belongs to another protection domain than the QP";
    if (key_record(key)->owner != model_self)
        return "the window has been deallocated";
    if (mw->type == IBV_MW_TYPE_2 && key_record(key)->key)
        return "a type 2 window must be invalidated before it is bound again";
    return NULL;
}

const char *window_bind(const struct scope *scope, const struct ibv_send_wr *wr)
{
    const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;
    bool is_type_2 = wr->bind_mw.mw->type == IBV_MW_TYPE_2;
    /* The caller chooses only the low byte. */
    uint32_t key = (wr->bind_mw.mw->handle & ~KEY_TAG_MASK) | (wr->bind_mw.rkey & KEY_TAG_MASK);
    const char *problem = check_window(scope, wr->bind_mw.mw, key);
    if (problem)
        return problem;
    if (!info->length) {
        key_revoke(key);
        return is_type_2 ? "a type 2 window cannot be empty" : NULL;
    }

    unsigned access = info->mw_access_flags, needed = ACCESS_LOCAL | IBV_ACCESS_MW_BIND;
    if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
        needed |= IBV_ACCESS_LOCAL_WRITE;
    if ((access & IBV_ACCESS_ZERO_BASED) && !is_type_2)
        return "only a type 2 window can be zero-based";
    struct grant grant = {.pd = scope->pd,
                          .iova = access & IBV_ACCESS_ZERO_BASED ? 0 : info->addr,
                          .length = info->length,
                          .access = access & ACCESS_REMOTE,
                          .region = info->mr ? info->mr->lkey : 0,
                          .only_qp = is_type_2 ? scope->number : 0};
    if (!key_find(scope, &(struct ibv_sge){info->addr, 0, grant.region}, needed, &grant.place))
        return "the window must start in a region of the QP's protection domain that has "
               "IBV_ACCESS_MW_BIND, and IBV_ACCESS_LOCAL_WRITE if the window is writable";
    struct key_record *region = key_record(grant.region);
    if (info->length > region->length - (info->addr - region->iova))
        return "the window runs past the end of its region";
    key_revoke(key);
    bindings_grant(key, &grant);
    return NULL;
}

bool window_can_be_invalidated(const struct scope *scope, uint32_t key)
{
    struct key_record *record = key_record(key);
    return key_is_valid(key) && record->owner == scope->owner && record->pd == scope->pd &&
           record->only_qp == scope->number;
}

const char *window_invalidate(const struct scope *scope, uint32_t key)
{
    if (!window_can_be_invalidated(scope, key))
        return "the key is not that of a type 2 window that was bound through this QP";
    key_revoke(key);
    return NULL;
}
