/*
 * The patterns of `verbena bench`, written for UCX.
 *
 * usage: bench_ucx CPUS WINDOW PATTERN[,PATTERN...] TIME_MS SIZE [STYLE]
 *
 * STYLE is tags (the default) or am, for eager active messages; or tags-events or am-events, where
 * each send and each receive ends in a callback.
 *
 * A stream keeps up to WINDOW sends outstanding, and as many receives posted ahead, and asks UCX to
 * favour bandwidth. Requests are the program's own, which saves UCX allocating them.
 */
#include "pair.h"

#include <stdlib.h>
#include <string.h>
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
static bool uses_am, has_events;
static uint64_t arrived, consumed; /* active messages */

static void must(ucs_status_t status)
{
    if (status != UCS_OK)
        harness_fail("ucx", ucs_status_string(status));
}

static void progress(void)
{
    ucp_worker_progress(worker);
}

static void on_sent(void *request, ucs_status_t status, void *slot)
{
    (void)request;
    must(status);
    ((struct slot *)slot)->is_pending = false;
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *slot)
{
    (void)info;
    on_sent(request, status, slot);
}

static ucs_status_t on_active_message(void *user, const void *header, size_t header_len, void *data,
                                      size_t len, const ucp_am_recv_param_t *param)
{
    (void)user, (void)header, (void)header_len, (void)param;
    memcpy(in, data, len);
    arrived++;
    return UCS_OK;
}

/* A callback may run before the call returns. */
static inline ucp_request_param_t *prepare(struct slot *slot, uint32_t flags)
{
    const uint32_t event =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    slot->param.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST | flags | (has_events ? event : 0);
    slot->is_pending = true;
    return &slot->param;
}

static inline void note(struct slot *slot, ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_ERR(result))
        must(UCS_PTR_STATUS(result));
    if (!result)
        slot->is_pending = false;
}

static inline void post_send(struct slot *slot, size_t size, uint32_t flags)
{
    slot->param.cb.send = on_sent;
    note(slot, uses_am ? ucp_am_send_nbx(ep, 0, NULL, 0, out, size,
                                         prepare(slot, flags | UCP_OP_ATTR_FIELD_FLAGS))
                       : ucp_tag_send_nbx(ep, out, size, 1, prepare(slot, flags)));
}

static inline void post_receive(struct slot *slot, size_t size)
{
    slot->param.cb.recv = on_received;
    note(slot, ucp_tag_recv_nbx(worker, in, size, 1, UINT64_MAX, prepare(slot, 0)));
}

static inline void finish(struct slot *slot)
{
    while (has_events && slot->is_pending)
        progress();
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

static inline void await_active_messages(uint64_t count)
{
    for (consumed += count; arrived < consumed;)
        progress();
}

static void am_pingpong(size_t size, uint64_t iters)
{
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t i = 0; i < iters; i++) {
        await_active_messages(pair_rank || i);
        post_send(slots, size, 0);
        if (!pair_rank && i)
            mark_ns = histogram_lap(&harness_latencies, mark_ns);
        finish(slots);
    }
    await_active_messages(!pair_rank);
    histogram_lap(&harness_latencies, mark_ns);
}

static void stream(size_t size, uint64_t iters)
{
    if (uses_am && pair_rank) {
        await_active_messages(iters);
        return;
    }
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
            (struct slot){.param = {.flags = UCP_AM_SEND_FLAG_EAGER,
                                    .user_data = &slots[i],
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

static void receive_active_messages(void)
{
    const ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                          UCP_AM_HANDLER_PARAM_FIELD_CB,
                                            .cb = on_active_message};
    must(ucp_worker_set_am_recv_handler(worker, &handler));
}

int main(int argc, char **argv)
{
    const char *style = argc == 7 ? argv[6] : "tags";
    uses_am = strncmp(style, "am", 2) == 0;
    has_events = strstr(style, "-events");
    const struct harness patterns[] = {
        {"pingpong", .loop = uses_am ? am_pingpong : pingpong}, {"stream", .loop = stream}, {0}};
    window = argc == 6 || argc == 7 ? strtoull(argv[2], NULL, 10) : 0;
    if (window < 2)
        harness_fail("usage", "CPUS WINDOW PATTERN[,PATTERN...] TIME_MS SIZE [STYLE]");
    pair_start(argv[1]);

    ucp_context_h context;
    must(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES,
                                  .features = uses_am ? UCP_FEATURE_AM : UCP_FEATURE_TAG},
                  NULL, &context));
    make_slots(context);
    connect_pair(context);
    if (uses_am)
        receive_active_messages();
    size_t size = strtoull(argv[5], NULL, 10);
    out = harness_memory(size);
    in = harness_memory(size);
    pair_measure(patterns, argv[3], size, strtoull(argv[4], NULL, 10));
    return 0;
}
