/*
 * The patterns of `verbena bench`, written for UCX's tagged messages.
 *
 * usage: bench_ucx CPUS WINDOW PATTERN[,PATTERN...] TIME_MS SIZE
 *
 * A stream keeps up to WINDOW sends outstanding, and as many receives posted ahead, and asks UCX to
 * favour bandwidth. Requests are the program's own, which saves UCX allocating them.
 */
#include "pair.h"

#include <stdlib.h>
#include <ucp/api/ucp.h>

enum {
    REQUEST_ALIGNMENT = 64
};

struct slot {
    ucp_request_param_t param;
    bool is_pending;
};

static ucp_worker_h worker;
static ucp_ep_h ep;
static struct slot *slots;
static size_t window;
static char *out, *in;

static void must(ucs_status_t status)
{
    if (status != UCS_OK)
        harness_fail("ucx", ucs_status_string(status));
}

static void progress(void)
{
    ucp_worker_progress(worker);
}

static inline void note(struct slot *slot, ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_ERR(result))
        must(UCS_PTR_STATUS(result));
    slot->is_pending = result != NULL;
}

static inline void post_send(struct slot *slot, size_t size, uint32_t flags)
{
    slot->param.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST | flags;
    note(slot, ucp_tag_send_nbx(ep, out, size, 1, &slot->param));
}

static inline void post_receive(struct slot *slot, size_t size)
{
    note(slot, ucp_tag_recv_nbx(worker, in, size, 1, UINT64_MAX, &slot->param));
}

static inline void finish(struct slot *slot)
{
    if (!slot->is_pending)
        return;
    ucs_status_t status;
    while ((status = ucp_request_check_status(slot->param.request)) == UCS_INPROGRESS)
        progress();
    must(status);
    slot->is_pending = false;
}

/* Each receive is posted while the last message is in flight, where that adds no latency. */
static void pingpong(size_t size, uint64_t iters)
{
    struct slot *sending = &slots[0], *receiving = &slots[1];
    uint64_t mark_ns = meter_now_ns();
    if (pair_rank)
        post_receive(receiving, size);
    for (uint64_t i = 0; i < iters; i++) {
        finish(receiving);
        post_send(sending, size, 0);
        if (!pair_rank || i + 1 < iters)
            post_receive(receiving, size);
        if (!pair_rank && i)
            mark_ns = histogram_lap(&harness_latencies, mark_ns);
        finish(sending);
    }
    finish(receiving);
    histogram_lap(&harness_latencies, mark_ns);
}

static void stream(size_t size, uint64_t iters)
{
    for (size_t next = 0; iters--; next = next + 1 < window ? next + 1 : 0) {
        finish(&slots[next]);
        if (pair_rank)
            post_receive(&slots[next], size);
        else
            post_send(&slots[next], size, UCP_OP_ATTR_FLAG_MULTI_SEND);
    }
    for (size_t i = 0; i < window; i++)
        finish(&slots[i]);
}

static void make_slots(ucp_context_h context)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    must(ucp_context_query(context, &attributes));
    size_t stride = (attributes.request_size / REQUEST_ALIGNMENT + 1) * REQUEST_ALIGNMENT;
    char *requests = harness_memory(stride * window);
    slots = harness_memory(window * sizeof *slots);
    for (size_t i = 0; i < window; i++)
        slots[i] =
            (struct slot){.param = {.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST,
                                    .request = requests + i * stride + attributes.request_size}};
}

static void connect_pair(ucp_context_h context)
{
    ucp_address_t *own;
    size_t own_len, peer_len;
    must(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    must(ucp_worker_get_address(worker, &own, &own_len));
    pair_swap(&own_len, sizeof own_len, &peer_len, sizeof peer_len);
    void *peer = harness_memory(peer_len);
    pair_swap(own, own_len, peer, peer_len);
    must(ucp_ep_create(
        worker,
        &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = peer}, &ep));
    ucp_worker_release_address(worker, own);
    pair_progress = progress;
}

int main(int argc, char **argv)
{
    static const struct harness patterns[] = {
        {"pingpong", .loop = pingpong}, {"stream", .loop = stream}, {0}};
    window = argc == 6 ? strtoull(argv[2], NULL, 10) : 0;
    if (window < 2)
        harness_fail("usage", "CPUS WINDOW PATTERN[,PATTERN...] TIME_MS SIZE");
    pair_start(argv[1]);

    ucp_context_h context;
    must(ucp_init(
        &(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}, NULL,
        &context));
    make_slots(context);
    connect_pair(context);
    size_t size = strtoull(argv[5], NULL, 10);
    out = harness_memory(size);
    in = harness_memory(size);
    pair_measure(patterns, argv[3], size, strtoull(argv[4], NULL, 10));
    return 0;
}
