/*
 * The requester. A request has three stages. They follow each other at once, unless it must be
 * retried or a schedule (schedule.h) delays them:
 *
 *     posted --the responder acts--> executed --the ACK arrives--> completed
 *
 * Requests execute in order and complete in order. requester_resume() and requester_drain() need
 * the queue pair's lock; the other functions take it.
 */
#ifndef FABRIC_ENGINE_REQUESTER_H
#define FABRIC_ENGINE_REQUESTER_H

#include "queues/qp.h"

/* As ibv_post_send(). */
int requester_post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);

/* The same, but if one request would be refused, none is posted. */
int requester_post_all(struct qp *qp, struct ibv_send_wr *wr);

/* Execute and complete the WQEs that are due, and set the timer for the rest. */
void requester_resume(struct qp *qp);
void requester_on_timer(struct timer *timer);

/* Before an unreliable queue pair is destroyed, wait until its scheduled WQEs have been sent. */
void requester_drain(struct qp *qp);

/* ibv_poll_cq() and ibv_req_notify_cq() under a schedule. */
int requester_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
int requester_arm_cq(struct ibv_cq *cq, int solicited_only);

#endif
