#include "queues/srq.h"

#include "queues/events.h"

#include <errno.h>
#include <stdlib.h>

struct cq_use {
    struct node node;
    struct cq *cq;
    unsigned count;
};

static struct cq_use *find_use(struct srq *srq, struct cq *cq)
{
    LIST_EACH (struct cq_use, use, srq->cqs, node)
        if (use->cq == cq)
            return use;
    return NULL;
}

int srq_join_cq(struct srq *srq, struct cq *cq)
{
    struct cq_use *use = find_use(srq, cq);
    if (!use) {
        use = calloc(1, sizeof(*use));
        if (!use || cq_add_receives(cq, srq->rq.depth)) {
            free(use);
            return ENOMEM;
        }
        use->cq = cq;
        list_add(&srq->cqs, &use->node);
    }
    use->count++;
    return 0;
}

void srq_leave_cq(struct srq *srq, struct cq *cq)
{
    struct cq_use *use = find_use(srq, cq);
    if (!use || --use->count)
        return;
    cq_remove_receives(cq, srq->rq.depth);
    list_remove(&use->node);
    free(use);
}

void srqs_review_limits(void)
{
    OBJECTS_EACH (struct srq, srq, KIND_SRQ) {
        struct shared_rq *rq = srq->rq.shared;
        if (!rq->limit_reached)
            continue;
        bool was_armed = atomic_exchange(&rq->limit, 0);
        rq->limit_reached = false;
        if (was_armed)
            event_raise(&srq->object,
                        (struct ibv_async_event){.element.srq = &srq->ibv,
                                                 .event_type = IBV_EVENT_SRQ_LIMIT_REACHED});
    }
}
