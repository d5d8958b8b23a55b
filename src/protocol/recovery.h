/*
 * Links joining a connection, and what follows when one fails.
 *
 * On the next main link the two ends tell each other which frame they expect, and only then send
 * again what is missing:
 *
 *   HALTED -->   <-- HALTED        each has stopped all of its earlier links
 *   RESUME -->   <-- RESUME        each has counted what those delivered
 *
 * A sender forgets a frame once the card confirms it, and an XRC receive queue pair goes on
 * confirming after its link has stopped. That is why an end counts only after the peer's HALTED.
 */
#pragma once

#include "protocol/message.h"

/* Take over a connected link from the private thread. */
void vbi_conn_adopt(struct vbi_conn *conn, struct vbi_link *link);

/* Take a first link whose handshake failed so late that the peer may have sent on it. */
void vbi_conn_keep_unproven(struct vbi_conn *conn, struct vbi_link *link);

/* Two handlers for struct vbi_iface_events. */
void vbi_on_failed(void *worker, struct vbi_link *link);
void vbi_on_poll_failed(struct vbi_link *link, bool of_sends);

/* Before its rails stop: fail @conn if a card has refused one of its requests. */
void vbi_conn_blame_requests(struct vbi_conn *conn);

int vbi_on_halted(struct vbi_conn *conn, const struct vbi_msg *frame);
int vbi_on_resume(struct vbi_conn *conn, const struct vbi_msg *frame);

/* Recover the worker's `failed` and `halted` connections. This polls, so a handler cannot. */
void vbi_recovery_run(struct vbi_worker *worker);
