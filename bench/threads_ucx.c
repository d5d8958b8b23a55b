/*
 * UCX's part of threads.c: one worker with UCS_THREAD_MODE_MULTI, and a tag for each thread.
 *
 * A thread keeps up to BENCH_WINDOW sends outstanding, and as many receives posted ahead. It yields
 * after BENCH_SPINS polls in a row that find nothing. Requests are the program's own.
 */
#include "pair.h"
#include "threads.h"

#include <sched.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

enum {
    REQUEST_ALIGNMENT = 64
};

struct slot {
    ucp_request_param_t param;
    uint64_t value;
    bool is_pending;
};

struct ring {
    struct slot *slots;
    uint64_t posted, finished;
};

static struct {
    _Alignas(128) ucp_ep_h ep;
    struct ring sends, receives;
} threads[THREADS];

static ucp_worker_h worker;
static uint64_t window, spins; /* The first is a power of two. */

static void must(ucs_status_t status)
{
    if (status != UCS_OK)
        harness_fail("ucx", ucs_status_string(status));
}

void threads_progress(void)
{
    ucp_worker_progress(worker);
}

static inline struct slot *slot_at(const struct ring *ring, uint64_t position)
{
    return &ring->slots[position & (window - 1)];
}

static inline void note(struct slot *slot, ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_ERR(result))
        must(UCS_PTR_STATUS(result));
    slot->is_pending = result != NULL;
}

static inline uint64_t finish_oldest(struct ring *ring)
{
    const struct slot *slot = slot_at(ring, ring->finished++);
    ucs_status_t status = UCS_OK;
    for (uint64_t idle = 0; slot->is_pending && (status = ucp_request_check_status(
                                                     slot->param.request)) == UCS_INPROGRESS;) {
        idle = ucp_worker_progress(worker) ? 0 : idle + 1;
        if (idle >= spins)
            sched_yield();
    }
    must(status);
    return slot->value;
}

void threads_send(int thread, uint64_t value)
{
    struct ring *ring = &threads[thread].sends;
    if (ring->posted - ring->finished == window)
        finish_oldest(ring);
    struct slot *slot = slot_at(ring, ring->posted++);
    slot->value = value;
    note(slot,
         ucp_tag_send_nbx(threads[thread].ep, &slot->value, sizeof value, thread, &slot->param));
}

uint64_t threads_receive(int thread, uint64_t still_to_come)
{
    struct ring *ring = &threads[thread].receives;
    while (ring->posted - ring->finished < (still_to_come < window ? still_to_come : window)) {
        struct slot *slot = slot_at(ring, ring->posted++);
        note(slot, ucp_tag_recv_nbx(worker, &slot->value, sizeof slot->value, thread, UINT64_MAX,
                                    &slot->param));
    }
    return finish_oldest(ring);
}

void threads_finish_sends(int thread)
{
    for (struct ring *ring = &threads[thread].sends; ring->finished < ring->posted;)
        finish_oldest(ring);
}

static struct slot *make_slots(ucp_context_h context)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    must(ucp_context_query(context, &attributes));
    size_t stride = (attributes.request_size / REQUEST_ALIGNMENT + 1) * REQUEST_ALIGNMENT;
    char *requests = harness_memory(stride * window);
    struct slot *slots = harness_memory(window * sizeof *slots);
    for (size_t i = 0; i < window; i++)
        slots[i] =
            (struct slot){.param = {.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST,
                                    .request = requests + i * stride + attributes.request_size}};
    return slots;
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static void make_worker(ucp_context_h context)
{
    must(ucp_worker_create(context,
                           &(ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                                  .thread_mode = UCS_THREAD_MODE_MULTI},
                           &worker));
    ucp_worker_attr_t attributes = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};
    must(ucp_worker_query(worker, &attributes));
    if (attributes.thread_mode != UCS_THREAD_MODE_MULTI)
        harness_fail("ucx", "it was built without --enable-mt");
}

void threads_connect(void)
{
    window = setting("BENCH_WINDOW", 64);
    spins = setting("BENCH_SPINS", 1);
    if (!window || window & (window - 1) || !spins)
        harness_fail("usage", "BENCH_WINDOW is a power of two, and BENCH_SPINS at least 1");
    ucp_context_h context;
    must(ucp_init(
        &(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}, NULL,
        &context));
    make_worker(context);
    ucp_address_t *own;
    size_t own_len, peer_len;
    must(ucp_worker_get_address(worker, &own, &own_len));
    pair_swap(&own_len, sizeof own_len, &peer_len, sizeof peer_len);
    void *peer = harness_memory(peer_len);
    pair_swap(own, own_len, peer, peer_len);
    ucp_worker_release_address(worker, own);
    for (int i = 0; i < THREADS; i++) {
        must(ucp_ep_create(
            worker,
            &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = peer},
            &threads[i].ep));
        threads[i].sends.slots = make_slots(context);
        threads[i].receives.slots = make_slots(context);
    }
}
