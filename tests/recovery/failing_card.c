#include "failing_card.h"

#include "harness/harness.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/eventfd.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum {
    OBJECTS_MAX = 512
};

static struct object {
    void *address;
    enum ibv_qp_type type; /* 0 unless it is a queue pair */
    pthread_t maker;
    bool has_failed, is_destroyed;
} objects[OBJECTS_MAX];
static unsigned object_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct verbs_context real;
static struct ibv_srq *_Atomic first_xrc_srq;
static struct ibv_cq *_Atomic first_xrc_cq;
static struct ibv_context *_Atomic raised_on; /* NULL once the event has been acknowledged */
static struct ibv_async_event raised;
static bool is_raised_unread, shuns;
static pthread_t shunned;
static _Thread_local bool holds_raised;

atomic_bool card_omits_last_wqe;

/* The newest at @address, or NULL. It needs the lock. */
static struct object *find(const void *address)
{
    for (unsigned i = object_count; i-- > 0;)
        if (objects[i].address == address)
            return &objects[i];
    return NULL;
}

static void *record(void *address, enum ibv_qp_type type, bool has_failed)
{
    pthread_mutex_lock(&lock);
    CHECK(object_count < OBJECTS_MAX);
    if (address)
        objects[object_count++] = (struct object){address, type, pthread_self(), has_failed, false};
    pthread_mutex_unlock(&lock);
    return address;
}

static bool has_failed(const void *address)
{
    pthread_mutex_lock(&lock);
    const struct object *object = find(address);
    bool answer = object && object->has_failed && !object->is_destroyed;
    pthread_mutex_unlock(&lock);
    return answer;
}

/* As on a card, this waits for an event of the object that has been read. */
static void note_destroyed(const void *address)
{
    for (bool is_held = true; is_held;) {
        pthread_mutex_lock(&lock);
        is_held = raised_on && raised.element.qp == address;
        for (unsigned i = 0; i < object_count && !is_held; i++)
            objects[i].is_destroyed |= objects[i].address == address;
        pthread_mutex_unlock(&lock);
    }
}

bool card_has_destroyed(const void *address)
{
    pthread_mutex_lock(&lock);
    bool answer = find(address)->is_destroyed;
    pthread_mutex_unlock(&lock);
    return answer;
}

unsigned card_qp_count(enum ibv_qp_type type)
{
    unsigned count = 0;
    while (card_qp(type, count))
        count++;
    return count;
}

struct ibv_qp *card_qp(enum ibv_qp_type type, unsigned index)
{
    struct ibv_qp *qp = NULL;
    pthread_mutex_lock(&lock);
    for (unsigned i = 0; i < object_count && !qp; i++)
        if (objects[i].type == type && !objects[i].is_destroyed && index-- == 0)
            qp = objects[i].address;
    pthread_mutex_unlock(&lock);
    return qp;
}

struct ibv_srq *card_first_xrc_srq(void)
{
    return first_xrc_srq;
}

struct ibv_cq *card_first_xrc_cq(void)
{
    return first_xrc_cq;
}

void card_shun_maker_of(const struct ibv_qp *qp)
{
    pthread_mutex_lock(&lock);
    shunned = find(qp)->maker;
    shuns = true;
    pthread_mutex_unlock(&lock);
}

void card_raise(struct ibv_context *context, struct ibv_async_event event)
{
    pthread_mutex_lock(&lock);
    raised = event;
    raised_on = context;
    is_raised_unread = true;
    eventfd_write(context->async_fd, 1);
    pthread_mutex_unlock(&lock);
    while (raised_on)
        sched_yield();
}

void card_fail_qp(struct ibv_qp *qp, enum ibv_event_type event)
{
    card_omits_last_wqe = true;
    CHECK_EQ(ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE), 0);
    card_raise(qp->context, (struct ibv_async_event){.element.qp = qp, .event_type = event});
    card_omits_last_wqe = false;
}

void card_silence_cq(struct ibv_cq *cq)
{
    record(cq, 0, true);
}

void card_fail_cq(struct ibv_cq *cq)
{
    card_silence_cq(cq);
    card_raise(cq->context,
               (struct ibv_async_event){.element.cq = cq, .event_type = IBV_EVENT_CQ_ERR});
}

void card_fail_srq(struct ibv_srq *srq)
{
    record(srq, 0, true);
    card_raise(srq->context,
               (struct ibv_async_event){.element.srq = srq, .event_type = IBV_EVENT_SRQ_ERR});
}

/* Gives 1 for the raised event, -1 if this thread must leave it, and 0 if there is none. */
static int take_raised(struct ibv_context *context, struct ibv_async_event *event)
{
    pthread_mutex_lock(&lock);
    int answer = is_raised_unread && raised_on == context;
    if (answer && shuns && pthread_equal(shunned, pthread_self()))
        answer = -1;
    if (answer > 0) {
        *event = raised;
        is_raised_unread = false;
        holds_raised = true;
    }
    pthread_mutex_unlock(&lock);
    return answer;
}

/* The fabric passes over a count of its descriptor that has no event. */
EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    for (;;) {
        int taken = take_raised(context, event);
        if (taken) {
            errno = EAGAIN;
            return taken > 0 ? 0 : -1;
        }
        if (REAL(ibv_get_async_event)(context, event)) {
            pthread_mutex_lock(&lock);
            if (is_raised_unread && raised_on == context) /* We may have used up its count. */
                eventfd_write(context->async_fd, 1);
            pthread_mutex_unlock(&lock);
            return -1;
        }
        if (event->event_type != IBV_EVENT_QP_LAST_WQE_REACHED || !card_omits_last_wqe)
            return 0;
        REAL(ibv_ack_async_event)(event);
    }
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
    if (holds_raised)
        raised_on = NULL;
    else
        REAL(ibv_ack_async_event)(event);
    holds_raised = false;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    CHECK(!has_failed(attr->send_cq) && !has_failed(attr->recv_cq) && !has_failed(attr->srq));
    return record(REAL(ibv_create_qp)(pd, attr), attr->qp_type, false);
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
    note_destroyed(qp);
    return REAL(ibv_destroy_qp)(qp);
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
    note_destroyed(cq);
    return REAL(ibv_destroy_cq)(cq);
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
    note_destroyed(srq);
    return REAL(ibv_destroy_srq)(srq);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    return record(real.create_qp_ex(context, attr), attr->qp_type, false);
}

/* rdma-core does not set srq_context here. */
static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
    CHECK(!has_failed(attr->cq));
    struct ibv_srq *srq = real.create_srq_ex(context, attr);
    if (srq)
        srq->srq_context = NULL;
    if (!first_xrc_srq) {
        first_xrc_srq = srq;
        first_xrc_cq = attr->cq;
    }
    return srq;
}

/* A card's failed CQ is silent, even if it fails during the poll. */
static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
    int count = has_failed(cq) ? 0 : real.context.ops.poll_cq(cq, most, wcs);
    return count && has_failed(cq) ? 0 : count;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    *bad = wr;
    return has_failed(srq) ? EIO : real.context.ops.post_srq_recv(srq, wr, bad);
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);
    if (!context)
        return NULL;
    struct verbs_context *extended = verbs_get_ctx(context);
    pthread_mutex_lock(&lock);
    if (!real.create_qp_ex)
        real = *extended;
    pthread_mutex_unlock(&lock);
    extended->create_qp_ex = create_qp_ex;
    extended->create_srq_ex = create_srq_ex;
    context->ops.poll_cq = poll_cq;
    context->ops.post_srq_recv = post_srq_recv;
    return context;
}
