#include "engine/wire_receiver.h"

#include "engine/qp_state.h"
#include "engine/requester.h"
#include "engine/segment.h"
#include "engine/wire_requester.h"
#include "engine/wire_responder.h"
#include "model/explain.h"

enum {
    INDEX_MASK = (1 << QP_INDEX_BITS) - 1
};

static struct receiver {
    struct lock lock;
    _Atomic uint32_t callers; /* that wait for it in wire_receiver_lock_first() */
    struct qp *qp;            /* locked; a run of packets is usually for one */
    bool had_responses;
    unsigned one_sided;
    struct node *owing; /* the queue pairs that may owe an ACK */
} receiver;

static struct qp *qps[1 << QP_INDEX_BITS];
static void (*_Atomic on_management)(const struct packet *, const struct udp_route *);

void wire_on_management(void (*receive)(const struct packet *, const struct udp_route *from))
{
    on_management = receive;
}

void wire_receiver_lock(void)
{
    for (unsigned turn = 0; UNLIKELY(READ_ONCE(receiver.callers));)
        back_off(turn++);
    lock_take(&receiver.lock);
}

void wire_receiver_lock_first(void)
{
    receiver.callers++;
    lock_take(&receiver.lock);
    receiver.callers--;
}

bool wire_receiver_try_lock(void)
{
    return !READ_ONCE(receiver.callers) && lock_try(&receiver.lock);
}

void wire_receiver_unlock(void)
{
    lock_release(&receiver.lock);
}

void wire_attach(struct qp *qp)
{
    if (qp->ibv.qp_type == IBV_QPT_UD) /* Its receives start with the IP header. */
        udp_report_routes();
    wire_receiver_lock_first();
    qps[qp->ibv.qp_num & INDEX_MASK] = qp;
    wire_receiver_unlock();
}

void wire_detach(struct qp *qp)
{
    wire_receiver_lock_first();
    qps[qp->ibv.qp_num & INDEX_MASK] = NULL;
    list_remove(&qp->wire->owing);
    wire_receiver_unlock();
}

void wire_receiver_after_fork(void)
{
    receiver = (struct receiver){0};
}

/* After a fork the table still has the parent's. */
static struct qp *find_qp(uint32_t number)
{
    struct qp *qp = qps[number & INDEX_MASK];
    return qp && qp->ibv.qp_num == number && !object_is_inherited(&qp->object) ? qp : NULL;
}

/* Why the queue pair does not take the packet, or NULL if it does. */
static const char *obstacle_to(const struct qp *qp, const struct packet *packet,
                               const struct udp_route *from)
{
    if (!state_receives(qp_state(qp)))
        return "the QP is not in RTR or RTS";
    struct packet own = segment_start(qp, packet->operation, 0);
    if (packet->service != own.service)
        return "the QP is of another type";
    if (qp->ibv.qp_type != IBV_QPT_UD &&
        !(qp->crosses_wire && model_ip_equal(from->address, qp->wire->route.address)))
        return "the QP is connected to another address";
    if (!((packet->pkey ^ own.pkey) & ~MODEL_FULL_MEMBER))
        return NULL;
    shared->ports[qp->port->index].bad_pkeys++;
    return "its P_Key does not match";
}

static void release_qp(void)
{
    struct qp *qp = receiver.qp;
    if (!qp)
        return;
    if (receiver.had_responses)
        requester_resume(qp);
    wire_flush(qp);
    if (qp->wire->responder.owes_ack && !qp->wire->owing.link)
        list_add(&receiver.owing, &qp->wire->owing);
    qp_unlock(qp);
    receiver.qp = NULL;
    receiver.had_responses = false;
}

static void handle(const struct packet *packet, const struct udp_route *from)
{
    struct qp *qp = find_qp(packet->dest_qpn);
    if (qp != receiver.qp) {
        release_qp();
        if (qp)
            lock_take(&qp->lock);
        receiver.qp = qp;
    }
    if (packet->dest_qpn == MANAGEMENT_QPN) {
        if (on_management)
            on_management(packet, from);
        return;
    }
    if (qp && UNLIKELY(ACQUIRE(qp->record->status) != qp->status))
        qp_catch_up(qp);
    const char *obstacle = qp ? obstacle_to(qp, packet, from) : "there is no such QP";
    if (UNLIKELY(obstacle)) {
        model_explain("a packet from %s to QP %#x is dropped: %s", MODEL_IP_TEXT(from->address),
                      packet->dest_qpn, obstacle);
    } else if (packet_traits(packet) & PACKET_RESPONSE) {
        wire_requester_receive(qp, packet);
        receiver.had_responses = true;
    } else {
        wire_responder_receive(qp, packet, from);
        receiver.one_sided += !(packet_traits(packet) & (PACKET_SEND | PACKET_HAS_IMMEDIATE));
    }
}

unsigned wire_receive(void)
{
    unsigned count = udp_receive(handle);
    release_qp();
    return count;
}

unsigned wire_count_one_sided(void)
{
    return receiver.one_sided;
}

bool wire_send_acks(void)
{
    bool has_sent = false;
    while (receiver.owing) {
        struct qp *qp = CONTAINER_OF(receiver.owing, struct wire_qp, owing)->qp;
        list_remove(receiver.owing);
        qp_lock(qp);
        has_sent |= qp->wire->responder.owes_ack;
        wire_send_ack(qp);
        qp_unlock(qp);
    }
    return has_sent;
}
