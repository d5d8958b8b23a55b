#include "cm/arrivals.h"

#include "cm/connection.h"
#include "cm/dispatch.h"
#include "cm/encode.h"
#include "cm/ids.h"
#include "cm/remote.h"
#include "engine/wire.h"

#include <sys/param.h>

enum {
    SERVICE_TIME = 24 /* 69 s: what our MRA asks for, and the most that a peer's gets */
};

struct arrival {
    struct mad mad;
    struct model_ip sender;
    struct cm_remote *remote;
    struct cm_id *id;    /* NULL if it has been destroyed */
    enum cm_state state; /* and then CM_CLOSED */
    void (*deliver)(const struct cm_message *);
};

static void deliver_as(const struct arrival *arrival, const struct mad *mad)
{
    struct cm_message message;
    if (!arrival->id)
        return;
    cm_decode(mad, &message);
    message.to = arrival->id->local;
    message.from.port_index = arrival->id->peer.port_index;
    message.qp_type = arrival->id->qp_type;
    arrival->deliver(&message);
}

static void deliver(const struct arrival *arrival)
{
    deliver_as(arrival, &arrival->mad);
}

static bool last_sent(const struct cm_remote *remote, enum mad_type type)
{
    return remote->has_sent && remote->last.type == type;
}

static bool awaits_answer_to(const struct cm_remote *remote, enum mad_type type)
{
    return remote->awaits_answer && remote->last.type == type;
}

static void answer(const struct arrival *arrival, enum mad_type type)
{
    struct mad mad = cm_answer_to(&arrival->mad, type);
    mad.local_id = arrival->remote->local_id;
    mad.service_time = SERVICE_TIME;
    cm_send_mad(&arrival->remote->route, &mad);
}

/* Until its DREQ is answered, a destroyed id's connection lives on. */
static bool has_ended(const struct arrival *arrival)
{
    return arrival->state >= CM_TIMEWAIT && !awaits_answer_to(arrival->remote, MAD_DREQ);
}

/* The peer still believes in a connection that has ended here. */
static void answer_too_late(const struct arrival *arrival)
{
    if (last_sent(arrival->remote, MAD_REJ) || last_sent(arrival->remote, MAD_SIDR_REP))
        cm_send_last(arrival->remote);
    else
        cm_answer_stray(arrival->sender, &arrival->mad);
}

/*
 * A peer that offers a QP again has lost its old connection without telling us, as after a restart.
 * The kernel ends both connections. Only the old one is stale, so the new one is kept here.
 */
static void end_stale_connection(const struct arrival *arrival, struct cm_remote *fresh)
{
    struct arrival stale = *arrival;
    if (!arrival->mad.qpn) /* a program that uses no QP */
        return;
    stale.remote = cm_note_remote_qpn(fresh, arrival->mad.qpn);
    stale.id = stale.remote ? cm_id_with_token(stale.remote->token) : NULL;
    if (!stale.id || stale.id->state > CM_ESTABLISHED)
        return;
    model_explain("rdma_cm: %s offers QP %#x again, so its old connection is stale",
                  MODEL_IP_TEXT(arrival->sender), fresh->qpn);
    if (stale.id->state == CM_ESTABLISHED)
        cm_send(stale.id, CM_DISCONNECT, 0, NULL);
    deliver_as(&stale, &(struct mad){.type = MAD_REJ, .reason = MAD_STALE});
}

static void on_new_request(const struct arrival *arrival)
{
    struct cm_message request;
    if (!cm_admit_request(arrival->sender, &arrival->mad, &request))
        return;
    struct cm_remote *remote = cm_admit_remote(&request);
    if (!remote)
        return;
    arrival->deliver(&request);
    if (remote->token && arrival->mad.type == MAD_REQ)
        end_stale_connection(arrival, remote);
    else if (!remote->token && !remote->forget_ms)
        cm_retire_remote(remote);
}

static void on_repeated_request(const struct arrival *arrival)
{
    if (arrival->state == CM_REQUEST_RECEIVED && arrival->mad.type == MAD_REQ)
        answer(arrival, MAD_MRA);
    else if (arrival->state == CM_REPLY_SENT)
        cm_send_last(arrival->remote);
    else if (has_ended(arrival))
        answer_too_late(arrival);
}

static void on_mra(const struct arrival *arrival)
{
    struct cm_remote *remote = arrival->remote;
    enum cm_state waiting = arrival->mad.subject == MAD_ABOUT_REQ ? CM_REQUEST_SENT : CM_REPLY_SENT;
    if (!arrival->id || arrival->state != waiting || remote->has_had_mra)
        return;
    uint64_t extra_ms = (UINT64_C(4096) << MIN(arrival->mad.service_time, SERVICE_TIME)) / 1000000;
    remote->has_had_mra = true;
    remote->give_up_ms += extra_ms;
    arrival->id->deadline_ms += extra_ms;
}

/* Ask again with the MTU that the rejection offers. Returns false if it offers none. */
static bool lower_mtu(const struct arrival *arrival)
{
    unsigned mtu = arrival->mad.info_bytes ? arrival->mad.info >> 60 : 0;
    if (arrival->mad.reason != MAD_BAD_MTU || mtu < IBV_MTU_256 || mtu > IBV_MTU_4096 ||
        !arrival->id || !awaits_answer_to(arrival->remote, MAD_REQ))
        return false;
    if (mtu < arrival->id->path.mtu) {
        arrival->remote->last.mtu = arrival->id->path.mtu = mtu;
        cm_send_last(arrival->remote);
    }
    return true;
}

/* Once there has been a REP, a REJ for the REQ can only be the answer to a duplicate. */
static void on_rej(const struct arrival *arrival)
{
    if ((arrival->mad.subject == MAD_ABOUT_REQ && arrival->state != CM_REQUEST_SENT) ||
        lower_mtu(arrival))
        return;
    cm_stop_repeating(arrival->remote);
    wire_drain();
    deliver(arrival);
}

static void on_rep(const struct arrival *arrival)
{
    if (arrival->state == CM_REQUEST_SENT) {
        arrival->remote->remote_id = arrival->mad.local_id;
        cm_stop_repeating(arrival->remote);
        end_stale_connection(arrival, arrival->remote);
        deliver(arrival);
    } else if (arrival->state == CM_REPLY_RECEIVED) {
        answer(arrival, MAD_MRA);
    } else if (has_ended(arrival)) {
        answer_too_late(arrival);
    } else if (last_sent(arrival->remote, MAD_RTU) || last_sent(arrival->remote, MAD_DREQ)) {
        answer(arrival, MAD_RTU);
    }
}

static void on_rtu(const struct arrival *arrival)
{
    if (awaits_answer_to(arrival->remote, MAD_REP)) {
        cm_stop_repeating(arrival->remote);
        deliver_as(arrival, &(struct mad){.type = MAD_RTU});
    } else if (has_ended(arrival)) {
        answer_too_late(arrival);
    }
}

/* Only a peer that has sent its RTU sends a DREQ, so the DREQ stands for a lost RTU as well. */
static void on_dreq(const struct arrival *arrival)
{
    struct cm_remote *remote = arrival->remote;
    if (!arrival->id || arrival->state >= CM_TIMEWAIT) {
        cm_stop_repeating(remote);
        answer(arrival, MAD_DREP);
        return;
    }
    if (arrival->mad.qpn != (arrival->id->local.qpn & CM_QPN_MASK) || remote->has_had_dreq ||
        arrival->state < CM_REPLY_SENT)
        return;
    remote->has_had_dreq = true;
    on_rtu(arrival);
    arrival->id->peer.transaction = arrival->mad.transaction;
    wire_drain();
    deliver(arrival);
}

static void on_drep(const struct arrival *arrival)
{
    if (!awaits_answer_to(arrival->remote, MAD_DREQ))
        return;
    cm_stop_repeating(arrival->remote);
    deliver(arrival);
}

static void on_sidr_rep(const struct arrival *arrival)
{
    if (awaits_answer_to(arrival->remote, MAD_SIDR_REQ))
        deliver(arrival);
}

static void reject_for_peer(const struct arrival *arrival)
{
    bool is_request = arrival->state == CM_REQUEST_SENT;
    cm_stop_repeating(arrival->remote);
    deliver_as(arrival, &(struct mad){.type = MAD_REJ,
                                      .reason = is_request ? MAD_NO_SUCH_SERVICE : MAD_STALE,
                                      .private_data = MAD_MADE_FROM_ICMP});
}

/*
 * A kernel sends only about one such error a second. So this one ends every connection with that
 * address, except those that may be with a program that has started since.
 */
static void on_port_closed(const struct arrival *arrival)
{
    struct arrival other = *arrival;
    model_explain("rdma_cm: nothing has UDP port %d at %s: no RDMA program runs there, or a "
                  "firewall refuses the port",
                  ROCE_UDP_PORT, MODEL_IP_TEXT(arrival->sender));
    for (uint32_t handle = 0; handle < cm_handle_limit(); handle++) {
        other.id = cm_id_at(handle);
        other.remote = other.id && other.id != arrival->id ? cm_remote_of(other.id) : NULL;
        if (!other.remote || !model_ip_equal(other.remote->route.address, arrival->sender) ||
            other.remote->heard_ns >= arrival->remote->sent_ns)
            continue;
        other.state = other.id->state;
        reject_for_peer(&other);
    }
    reject_for_peer(arrival);
}

/* ICMP says that one of our MADs did not arrive. It counts only if it quotes the right one. */
static void on_undelivered(const struct arrival *arrival, int error)
{
    struct cm_remote *remote = arrival->remote;
    if ((!remote->awaits_answer && arrival->state != CM_ESTABLISHED) ||
        !last_sent(remote, arrival->mad.type) ||
        remote->last.transaction != arrival->mad.transaction)
        return;
    if (error == ECONNREFUSED)
        on_port_closed(arrival);
    else if (arrival->id && arrival->state == CM_REQUEST_SENT)
        arrival->deliver(&(struct cm_message){
            .type = CM_UNREACHABLE, .reason = error, .to = arrival->id->local});
}

/* Until the REP we do not know the peer's id. A datagram service has none. */
static bool is_from_peer(const struct arrival *arrival)
{
    const struct cm_remote *remote = arrival->remote;
    enum mad_type type = arrival->mad.type;
    if (!model_ip_equal(arrival->sender, remote->route.address))
        return false;
    if (last_sent(remote, MAD_SIDR_REQ))
        return type == MAD_SIDR_REP;
    if (arrival->state == CM_REQUEST_SENT)
        return type == MAD_REP || type == MAD_REJ || type == MAD_MRA;
    return arrival->mad.local_id == remote->remote_id;
}

void cm_receive_mad(const struct cm_message *carrier,
                    void (*deliver_message)(const struct cm_message *))
{
    static void (*const handlers[MAD_TYPE_COUNT])(const struct arrival *) = {
        [MAD_REQ] = on_repeated_request,
        [MAD_MRA] = on_mra,
        [MAD_REJ] = on_rej,
        [MAD_REP] = on_rep,
        [MAD_RTU] = on_rtu,
        [MAD_DREQ] = on_dreq,
        [MAD_DREP] = on_drep,
        [MAD_SIDR_REQ] = on_repeated_request,
        [MAD_SIDR_REP] = on_sidr_rep,
    };
    struct arrival arrival = {.sender = carrier->from.address.ip, .deliver = deliver_message};
    const struct mad *mad = &arrival.mad;
    int error = carrier->reason;
    if (!mad_parse_bytes(carrier->mad, &arrival.mad))
        return;
    uint32_t local_id = error ? mad->local_id : cm_addressee(arrival.sender, mad);
    arrival.remote = cm_find_remote(local_id);
    arrival.id = arrival.remote ? cm_id_with_token(arrival.remote->token) : NULL;
    arrival.state = arrival.id ? arrival.id->state : CM_CLOSED;
    if (error) {
        if (arrival.remote && model_ip_equal(arrival.sender, arrival.remote->route.address))
            on_undelivered(&arrival, error);
    } else if (!local_id && (mad->type == MAD_REQ || mad->type == MAD_SIDR_REQ)) {
        on_new_request(&arrival);
    } else if (arrival.remote && is_from_peer(&arrival)) {
        arrival.remote->heard_ns = monotonic_ns();
        handlers[mad->type](&arrival);
    } else {
        cm_answer_stray(arrival.sender, mad);
    }
}
