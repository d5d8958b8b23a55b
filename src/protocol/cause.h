/*
 * The cause of a failure, on its way to vb_event_error(). It has the form of a message, so that its
 * event can lend it like one.
 */
#pragma once

#include "protocol/message.h"

#include <verbena/context.h>

/* This thread's last failure, which is one of @conn's, for free(). NULL if there is no memory. */
struct vbi_msg *vbi_cause_create(struct vbi_conn *conn);

/* Give @event its @cause, which may be NULL, until this thread polls again. */
void vbi_cause_lend(struct vbi_msg *cause, vb_event *event);
