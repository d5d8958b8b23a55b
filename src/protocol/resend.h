/*
 * What becomes of the works that stopped links give back.
 *
 * A frame is sent again unless the peer has it. A read or a write of a rendezvous starts
 * again, as a get does. An atomic is in doubt.
 *
 * A put is repeated only if its card had not acknowledged it and nothing later can have told the
 * peer of it, for the peer may have overwritten it since. Every put is signalled, so the first is
 * known. Only a message or a notification can tell: atomics wait for earlier puts to be
 * acknowledged, and a get has no effect until it completes, which acknowledges them too. A list is
 * judged in the same way, a batch at a time.
 */
#pragma once

#include "protocol/conn.h"

/* What fails on this many links in a row is itself the cause. */
enum {
    VBI_ATTEMPTS_MAX = 16
};
int vbi_fail_path(const struct vbi_conn *conn);

/* The peer expects frame @expected next: settle what is not to be sent again. */
int vbi_conn_resume(struct vbi_conn *conn, uint32_t expected);

/* Post the rest. VB_EAGAIN if some must wait. */
int vbi_resend_step(struct vbi_conn *conn);
