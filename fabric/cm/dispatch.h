/*
 * QP 1 of a wire fabric. A MAD reaches any one of its processes, even one that never uses rdma_cm.
 * That process checks it, and passes it to the owner of its communication id or to the listener
 * that it asks for. If there is none it answers, with at most one MAD, and keeps nothing.
 *
 * These functions need no lock.
 */
#ifndef FABRIC_CM_DISPATCH_H
#define FABRIC_CM_DISPATCH_H

#include "cm/messages.h"
#include "packet/mad.h"
#include "udp/port.h"

void cm_send_mad(const struct udp_route *to, const struct mad *mad);

/* The start of an answer to @mad: its transaction and ids. */
struct mad cm_answer_to(const struct mad *mad, enum mad_type type);

/* Answer a MAD that belongs to no connection, if it is one that expects an answer. */
void cm_answer_stray(struct model_ip sender, const struct mad *mad);

/* Our communication id that a MAD is for, or 0. */
uint32_t cm_addressee(struct model_ip sender, const struct mad *mad);

/* Whether to explain what became of a request. Strangers must not be able to flood the log. */
bool cm_may_explain_request(void);

/* Turn a REQ or SIDR_REQ into a message; or reject it and return false. */
bool cm_admit_request(struct model_ip sender, const struct mad *mad, struct cm_message *request);

#endif
