#include "engine/request.h"

#include "memory/key_check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    RELIABLE = 1 << IBV_QPT_RC | 1 << IBV_QPT_XRC_SEND,
    CONNECTED = RELIABLE | 1 << IBV_QPT_UC,
    ANY = CONNECTED | 1 << IBV_QPT_UD
};

const struct operation operations_by_opcode[OPERATION_COUNT] = {
    [IBV_WR_SEND] = {"SEND", IBV_WC_SEND, ANY, .takes_receive = true},
    [IBV_WR_SEND_WITH_IMM] = {"SEND_WITH_IMM", IBV_WC_SEND, ANY, 0, SLOT_IMMEDIATE,
                              .takes_receive = true},
    [IBV_WR_SEND_WITH_INV] = {"SEND_WITH_INV", IBV_WC_SEND, CONNECTED, 0, SLOT_INVALIDATED,
                              .takes_receive = true},
    [IBV_WR_RDMA_WRITE] = {"RDMA_WRITE", IBV_WC_RDMA_WRITE, CONNECTED,
                           .required_access = IBV_ACCESS_REMOTE_WRITE},
    [IBV_WR_RDMA_WRITE_WITH_IMM] = {"RDMA_WRITE_WITH_IMM", IBV_WC_RDMA_WRITE, CONNECTED,
                                    IBV_ACCESS_REMOTE_WRITE, SLOT_IMMEDIATE | SLOT_WRITE,
                                    .takes_receive = true},
    [IBV_WR_RDMA_READ] = {"RDMA_READ", IBV_WC_RDMA_READ, RELIABLE, IBV_ACCESS_REMOTE_READ,
                          .is_rd_atomic = true},
    [IBV_WR_ATOMIC_CMP_AND_SWP] = {"ATOMIC_CMP_AND_SWP", IBV_WC_COMP_SWAP, RELIABLE,
                                   IBV_ACCESS_REMOTE_ATOMIC, .is_rd_atomic = true},
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = {"ATOMIC_FETCH_AND_ADD", IBV_WC_FETCH_ADD, RELIABLE,
                                     IBV_ACCESS_REMOTE_ATOMIC, .is_rd_atomic = true},
    [IBV_WR_LOCAL_INV] = {"LOCAL_INV", IBV_WC_LOCAL_INV, CONNECTED, .is_local = true},
    [IBV_WR_BIND_MW] = {"BIND_MW", IBV_WC_BIND_MW, CONNECTED, .is_local = true},
};

enum verdict request_verdict(struct request *request, enum verdict verdict,
                             enum ibv_wc_status status, const char *format, ...)
{
    request->status = status;
    if (model_explaining()) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(request->reason, sizeof(request->reason), format, arguments);
        va_end(arguments);
    }
    return verdict;
}

void request_explain(const struct request *request, const char *outcome, ...)
{
    if (!model_explaining())
        return;
    char text[160];
    va_list arguments;
    va_start(arguments, outcome);
    vsnprintf(text, sizeof(text), outcome, arguments);
    va_end(arguments);
    model_explain("QP %#x %s (wr_id %#" PRIx64 ") %s: %s", request->qp->ibv.qp_num,
                  request->operation->name, request->wr->wr_id, text, request->reason);
}

static inline uint64_t total_length(const struct ibv_send_wr *wr)
{
    uint64_t length = 0;
    for (int i = 0; i < wr->num_sge; i++)
        length += wr->sg_list[i].length;
    return length;
}

void request_init(struct request *request, struct qp *qp, const struct ibv_send_wr *wr)
{
    request->qp = qp;
    request->wr = wr;
    request->operation = &operations_by_opcode[wr->opcode];
    request->length = request->operation->is_local ? 0 : min_u64(total_length(wr), UINT32_MAX);
    request->status = IBV_WC_SUCCESS;
    request->destination = qp_destination(qp, wr);
    request->response = NULL;
    request->inbound = NULL;
    request->has_ends_placed = request->predates_fault = false;
}

#define REPORT(request, cause, format, ...)                                                  \
    HOLE_REPORT(cause, "ibv_post_send: %s (wr_id %#" PRIx64 ") on QP %#x: " format,          \
                (request)->operation->name, (request)->wr->wr_id, (request)->qp->ibv.qp_num, \
                __VA_ARGS__)

COLD bool report_remapping(const struct request *request, const struct scope *scope,
                           const struct ibv_sge *range, unsigned access)
{
    struct hole hole;
    if (!key_find_hole(scope, range, access, &hole))
        return false;
    if (scope == &request->qp->scope)
        REPORT(request, hole.cause, "its %s", KEY_TEXT(scope, range, access));
    else
        REPORT(request, hole.cause, "%s QP %#x: the %s",
               access & ACCESS_LOCAL ? "the receive at" : "its target at",
               status_number(request->qp->path.status), KEY_TEXT(scope, range, access));
    return true;
}

/* The kernel's copy met a missing page, which the fabric had not recorded as a hole. */
static void report_page_fault(const struct request *request)
{
    const struct ibv_send_wr *wr = request->wr;
    unsigned access = request->operation->required_access;
    uint32_t lkey = wr->num_sge ? wr->sg_list[0].lkey : 0;
    if (!access)
        REPORT(request, HOLE_MUNMAP, "its buffer (lkey %#x), or that of the receive at QP %#x, %s",
               lkey, status_number(request->qp->path.status),
               "has been unmapped or made read-only");
    else
        REPORT(request, HOLE_MUNMAP, "its buffer (lkey %#x), or its target (rkey %#x), %s", lkey,
               access == IBV_ACCESS_REMOTE_ATOMIC ? wr->wr.atomic.rkey : wr->wr.rdma.rkey,
               "has been unmapped or made read-only");
}

COLD enum verdict responder_rejects(struct request *request)
{
    struct path *path = &request->qp->path;
    if (qp_is_reliable(request->qp))
        record_fail(path->responder, path->status,
                    request->status == IBV_WC_REM_ACCESS_ERR ? MARK_ACCESS_ERROR
                                                             : MARK_REQUEST_ERROR);
    return REJECTED;
}

COLD enum verdict copy_verdict(struct request *request, enum copy_result result)
{
    if (result == COPY_FAULT) {
        report_page_fault(request);
        return REJECT(IBV_WC_REM_OP_ERR, "registered memory has been unmapped or made read-only");
    }
    return request_verdict(request, BUSY, IBV_WC_SUCCESS,
                           "the peer's memory is out of reach for now");
}

static inline unsigned local_access(const struct request *request)
{
    if (!request->operation->is_rd_atomic)
        return ACCESS_LOCAL;
    /* On iWARP a read response is an RDMA write by the peer. */
    bool is_iwarp = request->qp->port->link == MODEL_IWARP;
    return ACCESS_LOCAL | IBV_ACCESS_LOCAL_WRITE | (is_iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
}

static COLD bool fail_buffer(struct request *request, const struct ibv_sge *buffer)
{
    report_remapping(request, &request->qp->scope, buffer, local_access(request));
    request_verdict(request, FAILED, IBV_WC_LOC_PROT_ERR, "its %s",
                    KEY_TEXT(&request->qp->scope, buffer, local_access(request)));
    return false;
}

enum verdict request_check_atomic(struct request *request)
{
    if (request->length == sizeof(uint64_t))
        return DONE;
    return request_verdict(request, FAILED, IBV_WC_LOC_LEN_ERR,
                           "an atomic needs a local buffer of 8 bytes, not %u", request->length);
}

bool request_gather(struct request *request)
{
    const struct ibv_send_wr *wr = request->wr;
    for (int i = 0; i < wr->num_sge; i++) {
        const struct ibv_sge *buffer = &wr->sg_list[i];
        struct place place = {.address = buffer->addr};
        if (!(wr->send_flags & IBV_SEND_INLINE) && buffer->length &&
            UNLIKELY(!key_find(&request->qp->scope, buffer, local_access(request), &place)))
            return fail_buffer(request, buffer);
        request->pieces[1 + i] = (struct iovec){(void *)place.address, buffer->length};
    }
    return true;
}

bool request_scatter(struct request *request, void *response)
{
    /* A remote access to this process itself keeps the buffers from being deregistered. */
    struct accessor *accessor = accessor_get();
    if (accessor)
        access_begin(accessor, model_self, 0, 0);
    bool found = request_gather(request);
    struct cursor local = request_payload(request);
    if (found)
        cursor_copy(&local, FROM_PEER, response, request->length);
    if (accessor)
        access_end(accessor);
    return found;
}
