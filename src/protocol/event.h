/* What all events of a connection have in common. */
#pragma once

#include "protocol/conn.h"

#include <verbena/context.h>

enum {
    VBI_EVENTS_PER_TURN = 32 /* from one connection, before the next has its turn */
};

static inline void vbi_event_begin(vb_event *event, const struct vbi_conn *conn, uint32_t kind)
{
    event->kind = kind;
    event->status = 0;
    event->ep = conn->events.ep;
    event->ep_user = conn->events.user;
    /* Compilers clear the whole struct in a loop. */
    memset(&event->user, 0, sizeof *event - offsetof(vb_event, user));
}
