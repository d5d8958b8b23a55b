/* The owner's side of a CQ. Reading the ring also copies small payloads to their buffers. */
#include "queues/cq.h"

#include "memory/access_wait.h"
#include "memory/holes.h"
#include "model/faults.h"
#include "queues/record.h"
#include "shared/heap.h"
#include "shared/service.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    TURNS_FOR_A_SENDER = 128, /* a few microseconds: enough for a running sender to publish */
    SMALLEST_RING = 16,
    SMALLEST_BOUNCE_LINES = (32 << 10) / CACHE_LINE,
    LARGEST_BOUNCE_LINES = (256 << 10) / CACHE_LINE
};

_Thread_local uint32_t slots_taken;

/* Read from @position of @ring, which may be NULL, from now on. */
static void use_ring(struct cq *cq, struct ring *ring, uint32_t position)
{
    static struct slot never_published;
    cq->ring = ring;
    cq->bounce_head = 0;
    RELEASE(cq->position, position);
    RELEASE(cq->next_slot, ring ? ring_slot(ring, position) : &never_published);
    RELEASE(cq->gap, ring ? &ring->gap : &cq->position);
}

/* is_empty() may call these two on a ring that has just been freed; it then ignores the result. */
RACES_HARMLESSLY static inline bool head_is_published(struct cq *cq)
{
    return ACQUIRE(cq->next_slot)->stamp == ACQUIRE(cq->position) + 1;
}

RACES_HARMLESSLY static inline bool head_may_be_stuck(struct cq *cq)
{
    return is_after(*ACQUIRE(cq->gap), ACQUIRE(cq->position));
}

/*
 * A registration cache may unmap buffers by a raw system call before it stops their QP, which is
 * safe on a card. So outside ibv_poll_cq() let the kernel copy, which fails instead of crashing.
 */
static void store_payload(const struct cq *cq, char *to, const char *from, size_t length)
{
    if (UNLIKELY(cq->is_draining)) {
        struct iovec source = {(char *)from, length}, target = {to, length};
        TELL_VALGRIND(MAKE_MEM_DEFINED, from, length); /* Another process wrote them. */
        if (syscall(SYS_process_vm_writev, gettid(), &source, 1UL, &target, 1UL, 0UL) >= 0 ||
            errno == EFAULT) {
            TELL_VALGRIND(MAKE_MEM_DEFINED_IF_ADDRESSABLE, to, length);
            return;
        }
    }
    memcpy(to, from, length);
}

/* The sender has checked the buffers, and deregistering them drains the rings first. */
static __attribute__((noinline)) void scatter(struct cq *cq, const struct slot *slot,
                                              struct ibv_wc *wc)
{
    const char *payload = slot_payload(cq->ring, slot);
    const struct ibv_sge *buffer =
        rq_buffers((struct shared_rq *)(arena + slot->rq), slot->receive);
    uint32_t skip = slot_skipped_bytes(slot);
    for (uint32_t left = slot->length; left; buffer++) {
        uint32_t bytes = min_u64(left, buffer->length), skipped = min_u64(skip, bytes);
        if (UNLIKELY(READ_ONCE(regions_with_holes)) && holes_drop_payload(buffer, bytes, wc))
            cq->has_dropped_payloads = true;
        else if (bytes > skipped)
            store_payload(cq, (char *)buffer->addr + skipped, payload, bytes - skipped);
        payload += bytes - skipped;
        left -= bytes;
        skip -= skipped;
    }
}

static inline void describe(const struct slot *slot, uint64_t wr_id, struct ibv_wc *wc)
{
    unsigned flags = slot->flags;
    *wc = (struct ibv_wc){
        .wr_id = wr_id,
        .opcode = flags & SLOT_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
        .byte_len = slot->length,
        .imm_data = slot->immediate,
        .qp_num = slot->qpn_and_status,
        .wc_flags = flags & SLOT_WC_FLAGS,
    };
    if (UNLIKELY(flags & SLOT_DATAGRAM)) {
        wc->src_qp = slot->source.qpn;
        wc->slid = slot->source.lid;
        wc->sl = slot->source.service_level;
        wc->dlid_path_bits = slot->source.path_bits;
    }
    if (UNLIKELY(slot->qpn_and_status > MASK_24))
        *wc = (struct ibv_wc){.wr_id = wr_id,
                              .status = slot->qpn_and_status >> 24,
                              .qp_num = slot->qpn_and_status & MASK_24};
}

static COLD void tell_observer(struct cq *cq, const struct slot *slot, const struct ibv_wc *wc)
{
    struct iovec payload = {0};
    if (slot->flags & (SLOT_INLINE | SLOT_BOUNCED))
        payload =
            (struct iovec){slot_payload(cq->ring, slot), slot->length - slot_skipped_bytes(slot)};
    receive_observer->completes((struct shared_rq *)(arena + slot->rq), slot->receive, wc, payload);
}

static inline struct receive *read_slot(struct cq *cq, const struct slot *slot, struct ibv_wc *wc,
                                        bool is_draining)
{
    struct receive *receive = &((struct shared_rq *)(arena + slot->rq))->receives[slot->receive];
    unsigned flags = slot->flags;
    uint32_t length = slot->length;
    bool is_simple = !is_draining && (flags & (SLOT_INLINE | SLOT_DATAGRAM)) == SLOT_INLINE &&
                     length <= receive->length && !READ_ONCE(regions_with_holes);
    char *address = receive->address;
    describe(slot, receive->wr_id, wc);
    if (UNLIKELY(receive_observer))
        tell_observer(cq, slot, wc);
    if (LIKELY(is_simple))
        copy_small(address, slot->payload, length);
    else if (flags & (SLOT_INLINE | SLOT_BOUNCED))
        scatter(cq, slot, wc);
    else if (flags & SLOT_WANTED_BOUNCE)
        cq->wants_bounce = true;
    else
        __builtin_prefetch(address); /* The program is about to read what the sender wrote. */
    return receive;
}

static inline void pass_slot(struct cq *cq)
{
    struct ring *ring = cq->ring;
    uint32_t position = READ_ONCE(cq->position) + 1;
    uint64_t head = (uint64_t)cq->bounce_head << 32 | position;
    RELEASE(cq->next_slot, ring_slot(ring, position));
    RELEASE(cq->position, position);
    RELEASE(ring->head, head);
}

/* Consume the published slot at the head. Returns its receive, or NULL if it is void. */
static inline struct receive *take_slot(struct cq *cq, struct ibv_wc *wc, bool is_draining)
{
    const struct slot *slot = READ_ONCE(cq->next_slot);
    checker_acquire(shared);
    unsigned flags = slot->flags;
    struct receive *receive =
        UNLIKELY(flags & SLOT_VOID) ? NULL : read_slot(cq, slot, wc, is_draining);
    if (flags & SLOT_BOUNCED)
        cq->bounce_head = slot->bounce_end;
    checker_release(shared);
    pass_slot(cq);
    slots_taken++;
    if (UNLIKELY(!receive))
        cq->ring->voids--;
    return receive;
}

static inline void append(struct cq *cq, const struct cqe *cqe)
{
    uint32_t waiting = READ_ONCE(cq->waiting), index = cq->first + waiting;
    if (UNLIKELY(waiting == cq->capacity)) {
        cq_overrun(cq->shared);
        return;
    }
    cq->queue[index < cq->capacity ? index : index - cq->capacity] = *cqe;
    RELEASE(cq->waiting, waiting + 1);
}

static __attribute__((noinline)) void drain_slot(struct cq *cq)
{
    struct cqe cqe = {.released = RECEIVE_FREE};
    struct receive *receive = take_slot(cq, &cqe.wc, cq->is_draining);
    if (!receive)
        return;
    cqe.release = &receive->state;
    RELEASE(receive->state, RECEIVE_COMPLETED);
    append(cq, &cqe);
}

/* drain_slot() for a published slot that a sender may have borrowed (engine/pending_sends.h). */
static COLD void reclaim_slot(struct cq *cq)
{
    struct slot *slot = cq->next_slot;
    uint32_t published = cq->position + 1;
    if (slot->stamp == published - STAMP_BORROWED)
        accessors_await_all();
    if (atomic_exchange(&slot->stamp, published) == published - STAMP_COPIED) {
        if (slot->flags & SLOT_BOUNCED)
            cq->bounce_head = slot->bounce_end;
        slot->flags &= ~(SLOT_INLINE | SLOT_BOUNCED);
    }
    drain_slot(cq);
}

/* Move the published completions at the ring's head to the private queue. */
static void drain_published(struct cq *cq)
{
    while (head_is_published(cq))
        drain_slot(cq);
}

/* Move the senders to a new ring, and drain the old one. Returns false if out of memory. */
static bool replace_ring(struct cq *cq, uint32_t slot_count, uint32_t bounce_lines)
{
    /* Skip positions, so that no sender mistakes a new slot for the one that it last claimed. */
    struct ring *old = cq->ring;
    uint32_t position = old ? cq->position + 2 * old->slot_count : 0;
    struct ring *ring = ring_create(slot_count, bounce_lines, position);
    if (!ring)
        return false;
    cq->shared->is_moving = true;
    cq->shared->ring = arena_offset(ring);
    uint32_t end = old ? atomic_fetch_or(&old->tail, RING_CLOSED) : 0;
    while (old && cq->position != end) {
        if (ring_revoke_slot(old, cq->position))
            pass_slot(cq);
        else
            reclaim_slot(cq);
    }
    use_ring(cq, ring, position);
    cq->shared->is_moving = false;
    ring_retire(old);
    return true;
}

/* Drain the ring up to @end, which senders have claimed, whether or not they ever finish. */
static COLD bool drain_until(struct cq *cq, uint32_t end)
{
    for (unsigned turn = 0; is_after(end, cq->position);) {
        if (head_is_published(cq)) {
            drain_slot(cq);
        } else if (stamp_is_borrowed(cq->next_slot->stamp, cq->position + 1)) {
            reclaim_slot(cq);
        } else if (turn++ < TURNS_FOR_A_SENDER) {
            cpu_relax();
        } else {
            /* If the sender has died, the receive that it claimed is an orphan. */
            service_request(model_self, TASK_ORPHANS);
            return replace_ring(cq, cq->ring->slot_count, cq->ring->bounce_lines);
        }
    }
    return true;
}

static COLD void close_gap(struct cq *cq)
{
    uint32_t gap = cq->ring->gap;
    if (is_after(gap, cq->ring->tail))
        cas32(&cq->ring->gap, gap, cq->position); /* The gap is so old that it has wrapped. */
    else
        drain_until(cq, gap);
}

bool cq_drain_ring(struct cq *cq)
{
    lock_take(&cq->lock);
    cq->is_draining = true;
    bool drained = !cq->ring || drain_until(cq, cq->ring->tail);
    cq->is_draining = false;
    lock_release(&cq->lock);
    return drained;
}

static COLD void grow_bounce(struct cq *cq)
{
    uint32_t lines = cq->ring->bounce_lines;
    if (lines < LARGEST_BOUNCE_LINES)
        replace_ring(cq, cq->ring->slot_count, lines ? 2 * lines : SMALLEST_BOUNCE_LINES);
    cq->wants_bounce = false;
}

static inline int take_waiting(struct cq *cq, int count, struct ibv_wc *wc)
{
    /* The ring's completions count against the queue's size too. */
    if (cq->ring && READ_ONCE(cq->waiting) + cq->ring->slot_count > cq->capacity &&
        head_is_published(cq))
        drain_published(cq);
    uint32_t waiting = READ_ONCE(cq->waiting), taken = min_u64(waiting, count);
    for (uint32_t i = 0; i < taken; i++) {
        const struct cqe *cqe = &cq->queue[cq->first];
        wc[i] = cqe->wc;
        RELEASE(*cqe->release, cqe->released);
        cq->first = cq->first + 1 == cq->capacity ? 0 : cq->first + 1;
    }
    if (taken == waiting)
        cq->first = 0; /* This keeps a lightly used queue within its first page. */
    RELEASE(cq->waiting, waiting - taken);
    return taken;
}

static inline int take_completions(struct cq *cq, int count, struct ibv_wc *wc)
{
    int taken = 0;
    while (taken < count) {
        if (READ_ONCE(cq->waiting)) {
            taken += take_waiting(cq, count - taken, wc + taken);
        } else if (head_is_published(cq)) {
            struct receive *receive = take_slot(cq, &wc[taken], false);
            if (UNLIKELY(!receive))
                continue;
            RELEASE(receive->state, RECEIVE_FREE);
            taken++;
        } else {
            if (LIKELY(!head_may_be_stuck(cq)))
                break;
            close_gap(cq);
            if (!READ_ONCE(cq->waiting) && !head_is_published(cq) && head_may_be_stuck(cq))
                break; /* out of memory */
        }
    }
    return taken;
}

static NOINLINE_FLAT int poll_locked(struct cq *cq, int count, struct ibv_wc *wc)
{
    if (UNLIKELY(object_is_inherited(&cq->object)))
        return -refuse_inherited("ibv_poll_cq");
    lock_take(&cq->lock);
    int taken = take_completions(cq, count, wc);
    if (UNLIKELY(cq->wants_bounce))
        grow_bounce(cq);
    if (UNLIKELY(cq->has_dropped_payloads))
        holes_report_dropped_payloads(wc, taken);
    lock_release(&cq->lock);
    return taken;
}

/* Takes no lock. Returns false if another thread holds the lock or takes it meanwhile. */
__attribute__((always_inline)) static inline bool is_empty(struct cq *cq)
{
    uint32_t unlocked = ACQUIRE(cq->lock.count) & ~1U;
    return !head_is_published(cq) && !head_may_be_stuck(cq) && !ACQUIRE(cq->waiting) &&
           cq->lock.count == unlocked;
}

bool cq_is_empty(struct cq *cq)
{
    return is_empty(cq);
}

int cq_poll(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
    struct cq *cq = (struct cq *)ibv;
    if (UNLIKELY(model_call_fails(MODEL_CALL_ibv_poll_cq)))
        return -EIO;
    return is_empty(cq) ? 0 : poll_locked(cq, count, wc);
}

void cq_add(struct cq *cq, const struct cqe *cqe)
{
    if (UNLIKELY(READ_ONCE(cq->shared->overrun)))
        return;
    drain_published(cq);
    append(cq, cqe);
}

void cq_complete(struct cq *cq, const struct cqe *cqe)
{
    /* The lock orders this with arming: a poll after a later arming sees it held or changed. */
    lock_take(&cq->lock);
    cq_add(cq, cqe);
    lock_release(&cq->lock);
    cq_notify(cq->shared, cqe->wc.status != IBV_WC_SUCCESS);
}

int cq_create(struct cq *cq, uint32_t capacity)
{
    cq->queue = malloc(capacity * sizeof(*cq->queue));
    cq->shared = cq->queue ? heap_alloc(sizeof(*cq->shared)) : NULL;
    if (!cq->shared) {
        free(cq->queue);
        return ENOMEM;
    }
    cq->shared->capacity = cq->ibv.cqe = cq->capacity = capacity;
    cq->ibv.handle = cq->shared->name = shared_serial();
    cq->in_channel.shared = cq->shared;
    cq->shared->owner = model_self;
    cq->shared->lock_address = (uintptr_t)&cq->lock.count;
    use_ring(cq, NULL, 0);
    return 0;
}

void cq_destroy(struct cq *cq)
{
    ring_retire(cq->ring);
    heap_retire(cq->shared, sizeof(*cq->shared));
    free(cq->queue);
}

/* The ring needs no more slots than there are receives, however large the CQ is. */
static int fit_ring(struct cq *cq, uint32_t capacity, uint64_t receives)
{
    uint32_t slots = power_of_two_from(min_u64(capacity, receives));
    if (slots < SMALLEST_RING)
        slots = SMALLEST_RING;
    if (cq->ring && cq->ring->slot_count >= slots)
        return 0;
    uint32_t first_lines = receive_observer ? SMALLEST_BOUNCE_LINES : 0;
    return replace_ring(cq, slots, cq->ring ? cq->ring->bounce_lines : first_lines) ? 0 : ENOMEM;
}

int cq_add_receives(struct cq *cq, uint32_t count)
{
    lock_take(&cq->lock);
    int error = fit_ring(cq, cq->capacity, cq->receives + count);
    if (!error)
        cq->receives += count;
    lock_release(&cq->lock);
    return error;
}

void cq_remove_receives(struct cq *cq, uint32_t count)
{
    cq->receives -= count;
}

static struct cqe *waiting_at(struct cq *cq, uint32_t index)
{
    return &cq->queue[(cq->first + index) % cq->capacity];
}

static int resize_locked(struct cq *cq, uint32_t capacity)
{
    if (cq->ring && fit_ring(cq, capacity, cq->receives))
        return ENOMEM;
    drain_published(cq);
    if (cq->waiting > capacity)
        return EINVAL;
    struct cqe *queue = malloc(capacity * sizeof(*queue));
    if (!queue)
        return ENOMEM;
    for (uint32_t i = 0; i < cq->waiting; i++)
        queue[i] = *waiting_at(cq, i);
    free(cq->queue);
    cq->queue = queue;
    cq->first = 0;
    cq->shared->capacity = cq->ibv.cqe = cq->capacity = capacity;
    return 0;
}

int cq_resize(struct cq *cq, uint32_t capacity)
{
    lock_take(&cq->lock);
    int error = resize_locked(cq, capacity);
    lock_release(&cq->lock);
    return error;
}

static bool is_of_queue(const struct cqe *cqe, const struct rq *rq)
{
    return (uintptr_t)cqe->release - (uintptr_t)rq->receives < rq->depth * sizeof(*rq->receives);
}

void cq_purge(struct cq *cq, uint32_t qpn, const struct rq *rq)
{
    lock_take(&cq->lock);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < cq->waiting; i++) {
        struct cqe *cqe = waiting_at(cq, i);
        if (rq ? is_of_queue(cqe, rq) : cqe->wc.qp_num == qpn)
            *cqe->release = cqe->released;
        else
            *waiting_at(cq, kept++) = *cqe;
    }
    cq->waiting = kept;
    lock_release(&cq->lock);
}

int cq_arm(struct ibv_cq *ibv, int solicited_only)
{
    struct cq *cq = (struct cq *)ibv;
    if (UNLIKELY(object_is_inherited(&cq->object)))
        return refuse_inherited("ibv_req_notify_cq");
    int error = model_call_fails(MODEL_CALL_ibv_req_notify_cq);
    if (error || !ibv->channel)
        return error;
    uint32_t wanted = solicited_only ? ARMED_FOR_SOLICITED : ARMED_FOR_ALL;
    uint32_t armed = READ_ONCE(cq->shared->armed);
    while (!atomic_compare_exchange_weak(&cq->shared->armed, &armed,
                                         (armed + ARMED_MASK + 1) | wanted))
        cpu_relax();
    return 0;
}

COLD void cq_send_event(struct shared_cq *cq, uint32_t armed)
{
    if (channel_send(cq, armed))
        return;
    cq->event_unsent = true;
    service_request(cq->owner, TASK_CQS);
}

COLD void cq_overrun(struct shared_cq *cq)
{
    if (!atomic_exchange(&cq->overrun, true))
        model_explain("CQ overrun: the queue's %u entries are all unpolled, which is fatal to it "
                      "and its QPs (IBV_EVENT_CQ_ERR); size it for every request of every QP",
                      cq->capacity);
    service_request(cq->owner, TASK_CQS);
}

void cq_drain_ring_or_wait(struct cq *cq)
{
    for (unsigned turn = 0; !cq_drain_ring(cq); turn++)
        back_off(turn);
}

bool cqs_drain_rings(void)
{
    bool drained = true;
    OBJECTS_EACH (struct cq, cq, KIND_CQ)
        drained &= cq_drain_ring(cq);
    return drained;
}

void cq_retry_event(struct cq *cq)
{
    uint32_t armed = cq->shared->armed;
    if (!(armed & ARMED_MASK) ||
        channel_send_here((struct channel *)cq->ibv.channel, &cq->in_channel, armed))
        return;
    cq->shared->event_unsent = true;
    service_request_later(TASK_CQS);
}
