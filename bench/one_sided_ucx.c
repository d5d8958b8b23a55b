/* UCX has no lists, so it gets a call for each piece, with the region's handle and no callback. */
#include "one_sided.h"

#include <ucp/api/ucp.h>

enum {
    FLUSH_EVERY = 1000, /* single puts */
    /* Calls between polls, which keep room in the send queue. These cost UCX the least. */
    PIECES_PER_PROGRESS = 64,
    PUTS_PER_PROGRESS = 16
};

static ucp_worker_h worker;
static ucp_ep_h ep;
static ucp_rkey_h rkey;
static uint64_t remote;
static const ucp_request_param_t plain;
static ucp_request_param_t registered = {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH};

static void must(ucs_status_t status)
{
    if (status != UCS_OK)
        harness_fail("ucx", ucs_status_string(status));
}

static void progress(void)
{
    ucp_worker_progress(worker);
}

static void *swap(const void *own, size_t len)
{
    size_t peer_len;
    pair_swap(&len, sizeof len, &peer_len, sizeof peer_len);
    void *peer = harness_memory(peer_len);
    pair_swap(own, len, peer, peer_len);
    return peer;
}

static inline void forget(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_ERR(request))
        must(UCS_PTR_STATUS(request));
    if (request)
        ucp_request_free(request);
}

static inline void await(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        ucs_status_t status;
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            progress();
        must(status);
    }
    forget(request);
}

void one_sided_connect(void *region, size_t bytes)
{
    ucp_context_h context;
    ucp_address_t *address;
    void *packed;
    size_t len;
    must(ucp_init(
        &(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_RMA}, NULL,
        &context));
    must(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    must(ucp_worker_get_address(worker, &address, &len));
    must(ucp_ep_create(worker,
                       &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                          .address = swap(address, len)},
                       &ep));
    pair_progress = progress;
    must(ucp_mem_map(context,
                     &(ucp_mem_map_params_t){.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                             .address = region,
                                             .length = bytes},
                     &registered.memh));
    must(ucp_rkey_pack(context, registered.memh, &packed, &len));
    must(ucp_ep_rkey_unpack(ep, swap(packed, len), &rkey));
    pair_swap(&region, sizeof region, &remote, sizeof remote);
    await(ucp_ep_flush_nbx(ep, &plain));
}

static void put_pieces(const struct piece *pieces, size_t count)
{
    for (size_t done = 1; done <= count; done++, pieces++) {
        forget(ucp_put_nbx(ep, pieces->local, pieces->len, remote + pieces->offset, rkey,
                           &registered));
        while (done % PIECES_PER_PROGRESS == 0 && ucp_worker_progress(worker))
            continue;
    }
    await(ucp_ep_flush_nbx(ep, &plain));
}

static void get_pieces(const struct piece *pieces, size_t count)
{
    for (size_t done = 1; done <= count; done++, pieces++) {
        forget(ucp_get_nbx(ep, pieces->local, pieces->len, remote + pieces->offset, rkey,
                           &registered));
        while (done % PIECES_PER_PROGRESS == 0 && ucp_worker_progress(worker))
            continue;
    }
    await(ucp_ep_flush_nbx(ep, &plain));
}

static void put_blocking(const struct piece *pieces, size_t count)
{
    for (size_t done = 1; done <= count; done++, pieces++) {
        await(ucp_put_nbx(ep, pieces->local, pieces->len, remote + pieces->offset, rkey, &plain));
        if (done % PUTS_PER_PROGRESS == 0)
            progress();
        if (done % FLUSH_EVERY == 0 || done == count)
            await(ucp_ep_flush_nbx(ep, &plain));
    }
}

static void get_blocking(const struct piece *pieces, size_t count)
{
    for (; count--; pieces++)
        await(ucp_get_nbx(ep, pieces->local, pieces->len, remote + pieces->offset, rkey,
                          &registered));
}

const struct way ways[] = {{"put-pieces", false, put_pieces},
                           {"get-pieces", true, get_pieces},
                           {"put", false, put_blocking},
                           {"get", true, get_blocking},
                           {0}};
