#include "queues/rq.h"

#include "model/explain.h"
#include "shared/heap.h"
#include "shared/service.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    ORDER_PER_LINE = CACHE_LINE / sizeof(uint32_t),
    BUFFERS_AHEAD = 4
};

const struct receive_observer *receive_observer;

static struct node *queues;

static size_t shared_bytes(uint32_t buffers_offset, uint32_t depth, uint32_t max_sge)
{
    return buffers_offset + (size_t)depth * max_sge * sizeof(struct ibv_sge);
}

int rq_create(struct rq *rq, uint32_t depth, uint32_t max_sge, uint64_t pd)
{
    /* Spare entries keep the owner off the cache line that senders read in a full queue. */
    uint32_t order_count = power_of_two_from(depth + 2 * ORDER_PER_LINE);
    uint32_t buffers_offset =
        round_up(sizeof(struct shared_rq) + order_count * sizeof(uint32_t), CACHE_LINE);
    *rq = (struct rq){.depth = depth, .scope = {.owner = model_self, .pd = pd}};
    rq->receives =
        calloc(depth + 1, sizeof(*rq->receives) + (receive_observer ? sizeof(uint64_t) : 0));
    rq->shared = rq->receives ? heap_alloc(shared_bytes(buffers_offset, depth, max_sge)) : NULL;
    if (!rq->shared) {
        free(rq->receives);
        return ENOMEM;
    }
    rq->shared->receives = rq->receives;
    rq->shared->is_observed = receive_observer;
    rq->shared->post_times = (uint64_t *)&rq->receives[depth];
    rq->shared->depth = depth;
    rq->shared->order_mask = order_count - 1;
    rq->shared->max_sge = max_sge;
    rq->shared->buffers_offset = buffers_offset;
    rq->shared->lowest = UINT64_MAX;
    list_add(&queues, &rq->node);
    return 0;
}

void rq_destroy(struct rq *rq)
{
    list_remove(&rq->node);
    if (receive_observer)
        receive_observer->emptied(rq->shared);
    heap_retire(rq->shared,
                shared_bytes(rq->shared->buffers_offset, rq->depth, rq->shared->max_sge));
    free(rq->receives);
}

static COLD void check_limit(struct shared_rq *rq, model_id owner, uint32_t taken)
{
    if (!rq->limit_reached && rq->posted - taken < rq->limit) {
        rq->limit_reached = true;
        service_request(owner, TASK_SRQ_LIMIT);
    }
}

bool rq_peek(struct shared_rq *rq, struct taken_receive *next)
{
    uint32_t position = ACQUIRE(rq->taken), posted = ACQUIRE(rq->known_posted);
    if (UNLIKELY(!is_after(posted, position))) {
        posted = ACQUIRE(rq->posted);
        if (!is_after(posted, position))
            return false;
        RELEASE(rq->known_posted, posted);
    }
    uint32_t entry = READ_ONCE(rq->order[position & rq->order_mask]);
    *next = (struct taken_receive){position, posted - position - 1, entry, entry >> 16,
                                   rq_buffers(rq, (uint16_t)entry)};
    return true;
}

/* Another sender may claim the receive, and the owner post it again, while we look. */
RACES_HARMLESSLY struct ibv_sge rq_peek_buffer(const struct ibv_sge *buffers)
{
    return buffers[0];
}

void rq_prefetch(struct shared_rq *rq, const struct taken_receive *taken)
{
    if (taken->left <= 2 * ORDER_PER_LINE)
        return; /* The owner may still be writing them. */
    __builtin_prefetch(&rq->order[(taken->position + ORDER_PER_LINE) & rq->order_mask]);
    __builtin_prefetch(rq_buffers_at(rq, taken->position + BUFFERS_AHEAD));
}

bool rq_claim(struct shared_rq *rq, model_id owner, const struct taken_receive *next)
{
    uint32_t position = next->position;
    if (UNLIKELY(!cas32(&rq->taken, position, position + 1)))
        return false;
    checker_acquire(shared);
    if (UNLIKELY(next->left < READ_ONCE(rq->limit)))
        check_limit(rq, owner, position + 1);
    return true;
}

bool rq_take(struct shared_rq *rq, model_id owner, struct taken_receive *taken)
{
    while (rq_peek(rq, taken)) {
        rq_prefetch(rq, taken);
        if (LIKELY(rq_claim(rq, owner, taken)))
            return true;
    }
    return false;
}

COLD void rq_give_back(struct shared_rq *rq, model_id owner, uint32_t position)
{
    if (cas32(&rq->taken, position + 1, position))
        return;
    member_of(owner)->has_orphans = true;
    service_request(owner, TASK_ORPHANS);
}

static inline void list_receive(struct rq *rq, uint32_t index, uint32_t sge_count)
{
    uint32_t position = rq->posted, entry = sge_count << 16 | index;
    _Atomic uint32_t *place = &rq->shared->order[position & rq->shared->order_mask];
    if (READ_ONCE(*place) != entry)
        WRITE_ONCE(*place, entry);
    rq->receives[index].position = position;
    rq->posted = position + 1;
}

static inline void describe_buffers(struct shared_rq *rq, uint32_t index,
                                    const struct ibv_recv_wr *wr)
{
    struct ibv_sge *buffers = rq_buffers(rq, index);
    for (int i = 0; i < wr->num_sge; i++) {
        const struct ibv_sge *buffer = &wr->sg_list[i];
        if (buffers[i].addr == buffer->addr && buffers[i].length == buffer->length &&
            buffers[i].lkey == buffer->lkey)
            continue;
        buffers[i] = *buffer;
        if (buffer->addr < READ_ONCE(rq->lowest))
            WRITE_ONCE(rq->lowest, buffer->addr);
        if (buffer->addr + buffer->length > READ_ONCE(rq->highest))
            WRITE_ONCE(rq->highest, buffer->addr + buffer->length);
    }
}

static inline struct receive *find_free(struct rq *rq)
{
    for (uint32_t tries = rq->depth; tries; tries--) {
        struct receive *receive = &rq->receives[rq->next];
        rq->next = rq->next + 1 == rq->depth ? 0 : rq->next + 1;
        if (LIKELY(ACQUIRE(receive->state) == RECEIVE_FREE))
            return receive;
    }
    return NULL;
}

static inline int post_one(struct rq *rq, const struct ibv_recv_wr *wr, const char *name)
{
    if (UNLIKELY((unsigned)wr->num_sge > rq->shared->max_sge))
        return model_refuse(EINVAL, "%s %#x: num_sge is %d, but it was created for %u", name,
                            rq->scope.number, wr->num_sge, rq->shared->max_sge);
    struct receive *receive = find_free(rq);
    if (UNLIKELY(!receive))
        return model_refuse(ENOMEM,
                            "%s %#x: the receive queue is full: it holds %u receives, and a place "
                            "comes back only when its completion is polled",
                            name, rq->scope.number, rq->depth);
    uint32_t index = receive - rq->receives, count = wr->num_sge;
    struct ibv_sge first = count ? wr->sg_list[0] : (struct ibv_sge){0};
    uint64_t wr_id = wr->wr_id;
    describe_buffers(rq->shared, index, wr);
    list_receive(rq, index, count);
    receive->wr_id = wr_id;
    receive->address = (char *)first.addr;
    receive->length = first.length;
    receive->sge_count = count;
    WRITE_ONCE(receive->state, RECEIVE_POSTED);
    if (UNLIKELY(receive_observer))
        receive_observer->posted(rq->shared, index, rq->scope.number);
    return 0;
}

int rq_post(struct rq *rq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad, const char *name)
{
    int error = 0;
    lock_take(&rq->lock);
    for (; wr; wr = wr->next) {
        error = post_one(rq, wr, name);
        if (UNLIKELY(error)) {
            *bad = wr;
            break;
        }
    }
    checker_release(shared);
    RELEASE(rq->shared->posted, rq->posted);
    lock_release(&rq->lock);
    return error;
}

static void relist_orphans(struct rq *rq)
{
    lock_take(&rq->lock);
    /* A receive that was claimed and then given back is still listed, and is not an orphan. */
    uint32_t taken = rq->shared->taken;
    uint32_t before = is_after(taken, rq->orphans_before) ? rq->orphans_before : taken;
    for (uint32_t index = 0; index < rq->depth; index++)
        if (rq->receives[index].state == RECEIVE_POSTED &&
            is_after(before, rq->receives[index].position))
            list_receive(rq, index, rq->receives[index].sge_count);
    rq->shared->posted = rq->posted;
    lock_release(&rq->lock);
}

void rqs_note_claims(void)
{
    LIST_EACH (struct rq, rq, queues, node)
        rq->orphans_before = rq->shared->taken;
}

void rqs_repost_orphans(void)
{
    LIST_EACH (struct rq, rq, queues, node)
        relist_orphans(rq);
}

void rqs_after_fork(void)
{
    queues = NULL;
}
