/*
 * UCX's cheapest tagged message: sent at once, and received into a request posted beforehand. The
 * async style has a callback for each send and each receive.
 */
#include "count.h"
#include "harness.h"

#include <ucp/api/ucp.h>

static ucp_worker_h workers[2];
static ucp_ep_h eps[2];
static uint64_t out, in;
static long events_due;
static ucp_request_param_t own_request = {.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST};

static void must(ucs_status_t status)
{
    if (status != UCS_OK)
        harness_fail("ucx", ucs_status_string(status));
}

void count_connect(void)
{
    ucp_context_h context;
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    must(ucp_init(
        &(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}, NULL,
        &context));
    must(ucp_context_query(context, &attributes));
    own_request.request = (char *)harness_memory(attributes.request_size) + attributes.request_size;
    for (int end = 0; end < 2; end++)
        must(ucp_worker_create(context, &(ucp_worker_params_t){0}, &workers[end]));
    for (int end = 0; end < 2; end++) {
        ucp_address_t *address;
        size_t len;
        must(ucp_worker_get_address(workers[!end], &address, &len));
        must(ucp_ep_create(
            workers[end],
            &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address},
            &eps[end]));
        ucp_worker_release_address(workers[!end], address);
    }
}

/* A send returns a request only during connection setup, or when the send queue is full. */
static void await(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_ERR(request))
        must(UCS_PTR_STATUS(request));
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        count_progress();
    must(ucp_request_check_status(request));
    ucp_request_free(request);
}

static void send_and_receive(int from)
{
    static const ucp_request_param_t plain;
    ucp_tag_recv_nbx(workers[!from], &in, sizeof in, 1, UINT64_MAX, &own_request);
    ucs_status_ptr_t sending = ucp_tag_send_nbx(eps[from], &out, sizeof out, 1, &plain);
    if (sending)
        await(sending);
    ucp_worker_progress(workers[!from]);
    ucs_status_t status;
    while ((status = ucp_request_check_status(own_request.request)) == UCS_INPROGRESS)
        count_progress();
    must(status);
}

static void blocking(int from, int count)
{
    while (count--)
        send_and_receive(from);
}

static void on_sent(void *request, ucs_status_t status, void *user)
{
    (void)user;
    must(status);
    ucp_request_free(request);
    events_due--;
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *user)
{
    (void)info;
    on_sent(request, status, user);
}

static void accepted(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_ERR(request))
        must(UCS_PTR_STATUS(request));
}

static void async(int from, int count)
{
    enum {
        WITH_EVENT = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FLAG_NO_IMM_CMPL
    };
    static const ucp_request_param_t sending = {.op_attr_mask = WITH_EVENT, .cb.send = on_sent};
    static const ucp_request_param_t receiving = {.op_attr_mask = WITH_EVENT,
                                                  .cb.recv = on_received};
    events_due += 2L * count;
    for (int i = 0; i < count; i++)
        accepted(ucp_tag_recv_nbx(workers[!from], &in, sizeof in, 1, UINT64_MAX, &receiving));
    for (int i = 0; i < count; i++)
        accepted(ucp_tag_send_nbx(eps[from], &out, sizeof out, 1, &sending));
    ucp_worker_progress(workers[!from]);
    while (events_due)
        count_progress();
}

const struct count_style count_styles[] = {
    {"blocking", blocking, 1}, {"async", async, 1}, {"async-window", async, COUNT_WINDOW}, {0}};

void count_progress(void)
{
    ucp_worker_progress(workers[0]);
    ucp_worker_progress(workers[1]);
}
