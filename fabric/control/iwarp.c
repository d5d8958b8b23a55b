#include "control/iwarp.h"

#include "control/qp.h"
#include "engine/qp_state.h"
#include "queues/qp.h"

#include <errno.h>

enum {
    /* TCP's patience, in InfiniBand's terms: about four seconds in all. */
    TCP_TIMEOUT = 17,
    TCP_RETRIES = 7
};

static int start(struct qp *qp)
{
    qp->psn = 0;
    record_store(qp->record, &qp->settings);
    record_expect_psn(qp->record, qp->status, 0);
    qp->is_iwarp_connected = record_move(qp->record, qp->status, IBV_QPS_RTS);
    qp_catch_up(qp);
    return qp->is_iwarp_connected ? 0 : EINVAL;
}

int iwarp_connect(const struct model_port *local, uint32_t qpn, const struct model_port *peer,
                  uint32_t peer_qpn, bool initiator, uint8_t ord, uint8_t ird)
{
    int error = EINVAL;
    control_lock();
    struct qp *qp = qp_find(qpn);
    if (qp && qp->object.context->device->index == local->device) {
        qp_lock(qp);
        if (qp_state(qp) < IBV_QPS_RTS) {
            qp->port = local;
            qp->settings = (struct settings){
                .dest_qpn = peer_qpn,
                .iwarp_peer = peer->index,
                .iwarp_accepted = !initiator,
                .port = local->number,
                .access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                .mtu = min_u64(local->mtu, peer->mtu),
                .timeout = TCP_TIMEOUT,
                .retry_cnt = TCP_RETRIES,
                .max_rd_atomic = ord,
                .max_dest_rd_atomic = ird,
            };
            error = start(qp);
        }
        qp_unlock(qp);
    }
    control_unlock();
    return error;
}

void iwarp_close(const struct model_port *local, uint32_t qpn)
{
    uint64_t status;
    struct qp_record *record = shared ? record_find(qpn, &status) : NULL;
    if (record && record->device == local->device && status_state(status) != IBV_QPS_RESET)
        record_fail(record, status, 0);
}
