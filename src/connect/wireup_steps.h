/* Running a wireup's handshake: what each step of handshake.c's table does, and what feeds it. */
#pragma once

#include "connect/wireup.h"

/* Start a handshake along @route, allowing @step_ns for each step. An event gives the result. */
int vbi_wireup_dial(struct vbi_session *session, const struct vbi_method *method,
                    const struct vbi_route *route, int64_t step_ns);

/* The outcome of a method's `dial`, or of a later part of it. */
void vbi_wireup_dialled(struct vbi_wireup *wireup, int rc);

/* A wireup for a peer that dials us from @source (see quota.h). VB_EAGAIN if too many do. */
int vbi_wireup_await(struct vbi_agent *agent, uint64_t name, const struct vbi_method *method,
                     const uint8_t source[16], struct vbi_wireup **wireup);

void vbi_wireup_feed(struct vbi_wireup *wireup, enum vbi_input input);

/* Feed VBI_IN_DEADLINE or VBI_IN_ACCEPT to all attempts of @session that are under way. */
void vbi_wireups_feed_pending(struct vbi_session *session, enum vbi_input input);

void vbi_wireup_dispatch(struct vbi_wireup *wireup, const struct vbi_message *message);

/* Extend the deadline of the current step by @span_ns. */
void vbi_wireup_postpone(struct vbi_wireup *wireup, int64_t span_ns);
