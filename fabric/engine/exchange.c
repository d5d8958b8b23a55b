#include "engine/exchange.h"

#include "memory/key_check.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A request with a wrong address must not reach the capture of whoever has that QP number. */
static model_id find_peer(const struct request *request)
{
    const struct qp *qp = request->qp;
    uint64_t status;
    struct qp_record *record = record_find(
        qp->ibv.qp_type == IBV_QPT_UD ? request->dest_qpn : qp->settings.dest_qpn, &status);
    if (!record || !model_is_captured(record->owner))
        return 0;
    if (qp->port->link == MODEL_IWARP)
        return record->owner;
    struct model_arrival arrival;
    model_route(qp->port, exchange_address(request), &arrival);
    return arrival.port && arrival.port->device == record->device ? record->owner : 0;
}

/* As request_gather(), but it reports nothing. */
static bool find_buffers(const struct request *request, struct iovec *buffers)
{
    const struct ibv_send_wr *wr = request->wr;
    for (int i = 0; i < wr->num_sge; i++) {
        const struct ibv_sge *buffer = &wr->sg_list[i];
        struct place place = {.address = buffer->addr};
        if (!(wr->send_flags & IBV_SEND_INLINE) && buffer->length &&
            !key_find(&request->qp->scope, buffer, ACCESS_LOCAL, &place))
            return false;
        buffers[i] = (struct iovec){(void *)place.address, buffer->length};
    }
    return true;
}

static bool can_send(const struct request *request)
{
    const struct model_port *port = request->qp->port;
    const struct ibv_ah_attr *address = exchange_address(request);
    if (address->is_global && !model_port_gid(port, address->grh.sgid_index))
        return false;
    if (request->operation->required_access == IBV_ACCESS_REMOTE_ATOMIC &&
        request->length != sizeof(uint64_t))
        return false;
    return request->predates_fault || model_reach(port, port) == MODEL_REACHED;
}

bool exchange_start(struct exchange *exchange, const struct request *request, uint32_t psn)
{
    model_id peer = find_peer(request);
    if (!capture_wants(peer) || !can_send(request))
        return false;
    *exchange = (struct exchange){.request = request, .psn = psn, .batch.peer = peer};
    exchange->has_buffers = find_buffers(request, exchange->buffers);
    return true;
}

/* The kernel does the copy if it may, so that memory which has been unmapped causes no crash. */
void exchange_read(struct cursor *source, uint8_t *payload, size_t size)
{
    int saved = errno;
    memset(payload, 0, size);
    for (size_t done = 0; source && done < size;) {
        struct iovec from = cursor_next(source, size - done), to = {payload + done, from.iov_len};
        if (syscall(SYS_process_vm_readv, gettid(), &to, 1UL, &from, 1UL, 0UL) < 0 &&
            errno != EFAULT)
            memcpy(to.iov_base, from.iov_base, from.iov_len);
        done += from.iov_len;
    }
    errno = saved;
}

struct captured_counts *exchange_counts(struct qp *qp)
{
    if (qp->captured.generation != status_generation(qp->status))
        qp->captured = (struct captured_counts){.generation = status_generation(qp->status)};
    return &qp->captured;
}
