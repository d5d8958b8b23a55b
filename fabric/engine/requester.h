/*
 * The requester. A request has three moments, which follow each other at once unless something is
 * in the way or a schedule (schedule.h) keeps them apart:
 *
 *     posted --the responder acts--> executed --the ACK is back--> completed
 *
 * Requests execute in order and complete in order. All but send_post(), send_post_all() and
 * send_on_timer() need the queue pair's lock.
 */
#ifndef FABRIC_ENGINE_REQUESTER_H
#define FABRIC_ENGINE_REQUESTER_H

#include "model/ip.h"
#include "queues/qp.h"

enum {
    MAX_RD_ATOMIC = 16,
    FIRST_MULTICAST_LID = 0xc000,
    PERMISSIVE_LID = 0xffff
};

#define MAX_MESSAGE_BYTES (1U << 30)
#define QKEY_CONTROLLED (1U << 31)

static inline struct model_ip gid_as_ip(const union ibv_gid *gid)
{
    struct model_ip ip;
    __builtin_memcpy(ip.bytes, gid->raw, sizeof(ip.bytes));
    return ip;
}

#define GID_TEXT(gid) MODEL_IP_TEXT(gid_as_ip(gid))

static inline bool address_is_multicast(const struct model_port *port,
                                        const struct ibv_ah_attr *address)
{
    if (port->link == MODEL_IB)
        return address->dlid >= FIRST_MULTICAST_LID && address->dlid != PERMISSIVE_LID;
    return model_ip_is_multicast(gid_as_ip(&address->grh.dgid));
}

/* The name under which queue pairs are attached to a group. Off InfiniBand, LIDs do not count. */
static inline struct hold_name group_name(const struct model_port *port, const union ibv_gid *gid,
                                          uint16_t lid)
{
    struct hold_name name = {{0, 0, port->link == MODEL_IB ? lid : 0}};
    __builtin_memcpy(name.words, gid->raw, sizeof(gid->raw));
    return name;
}

/* As ibv_post_send(). */
int send_post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);

/* The same, but if one request would be refused, none is posted. */
int send_post_all(struct qp *qp, struct ibv_send_wr *wr);

/* Go on with the requests that wait. */
void send_resume(struct qp *qp);
void send_on_timer(struct timer *timer);

/* Complete those whose ACK or NAK is on its way, whatever the schedule says. */
void send_complete_executed(struct qp *qp);

/* Before an unreliable queue pair is destroyed, wait until a schedule has let its requests go. */
void send_drain(struct qp *qp);

/* Complete them all as flushed. */
void send_flush(struct qp *qp);

/* Drop them, and free every place in the queue. */
void send_discard(struct qp *qp);

/* Let go of the packet that is being reordered, if there is one. */
void send_release_held(struct qp *qp);

/* Keep a copy of a request whose pieces are known, to send after the next. May do nothing. */
struct request;
bool send_hold(struct request *request);

#endif
