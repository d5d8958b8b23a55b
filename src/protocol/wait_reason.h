/* Why a blocked call has not returned, as `verbena status` tells it. */
#pragma once

#include "protocol/conn.h"
#include "protocol/waiters.h"

struct vbi_wait_reason {
    const char *word; /* stable; docs/status.md lists them */
    const char *text;
};

/* @conn is the one that the call waits for, or NULL. */
struct vbi_wait_reason vbi_wait_reason(const struct vbi_wait *wait, const struct vbi_conn *conn);
