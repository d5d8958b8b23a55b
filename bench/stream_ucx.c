/* Unregistered memory goes through UCX's registration cache. Requests are the program's own. */
#include "stream.h"

#include <ucp/api/ucp.h>

enum {
    REQUEST_ALIGNMENT = 64
};

static ucp_worker_h worker;
static ucp_ep_h ep;
static void *bytes;
static struct slot {
    ucp_request_param_t param;
    bool is_pending;
} slots[STREAM_WINDOW];

static void must(ucs_status_t status)
{
    if (status != UCS_OK)
        harness_fail("ucx", ucs_status_string(status));
}

static void progress(void)
{
    ucp_worker_progress(worker);
}

static void make_slots(ucp_context_h context, ucp_mem_h registration)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    must(ucp_context_query(context, &attributes));
    size_t stride = (attributes.request_size / REQUEST_ALIGNMENT + 1) * REQUEST_ALIGNMENT;
    char *requests = harness_memory(stride * STREAM_WINDOW);
    for (size_t i = 0; i < STREAM_WINDOW; i++)
        slots[i].param =
            (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST |
                                                  (pair_rank ? 0 : UCP_OP_ATTR_FLAG_MULTI_SEND) |
                                                  (registration ? UCP_OP_ATTR_FIELD_MEMH : 0),
                                  .request = requests + i * stride + attributes.request_size,
                                  .memh = registration};
}

void stream_connect(void *buffer, size_t len, bool is_registered)
{
    ucp_context_h context;
    ucp_mem_h registration = NULL;
    must(ucp_init(
        &(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}, NULL,
        &context));
    if (is_registered)
        must(ucp_mem_map(context,
                         &(ucp_mem_map_params_t){.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                               UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                                 .address = buffer,
                                                 .length = len},
                         &registration));
    make_slots(context, registration);
    bytes = buffer;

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

static void finish(struct slot *slot)
{
    if (!slot->is_pending)
        return;
    ucs_status_t status;
    while ((status = ucp_request_check_status(slot->param.request)) == UCS_INPROGRESS)
        progress();
    must(status);
    slot->is_pending = false;
}

void stream_messages(size_t size, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        struct slot *slot = &slots[i % STREAM_WINDOW];
        finish(slot);
        ucs_status_ptr_t result =
            pair_rank ? ucp_tag_recv_nbx(worker, bytes, size, 1, UINT64_MAX, &slot->param)
                      : ucp_tag_send_nbx(ep, bytes, size, 1, &slot->param);
        if (UCS_PTR_IS_ERR(result))
            must(UCS_PTR_STATUS(result));
        slot->is_pending = result != NULL;
    }
    for (size_t i = 0; i < STREAM_WINDOW; i++)
        finish(&slots[i]);
}
