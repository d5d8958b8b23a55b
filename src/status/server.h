/*
 * Answering `verbena status`, on the private thread. To connect is to ask, and nothing is read.
 *
 *   accept some callers --inspect--> the data path writes a report --answer--> send it, and close
 *                       '--- no answer in time ---> `describe` writes what is known ---^
 *
 * Only a few callers are held at once, and one that stops reading is dropped. A pause follows each
 * round, so that callers get only a small share of either thread's time.
 */
#pragma once

#include "base/list.h"
#include "base/loop.h"
#include "status/report.h"

struct vbi_status_server;

/* Both are called with the loop's lock. */
struct vbi_status_events {
    void (*inspect)(struct vbi_status_server *server); /* should lead to vbi_status_answer() */
    void (*describe)(struct vbi_status_server *server, struct vbi_report *report);
};

struct vbi_status_server {
    struct vbi_loop *loop; /* NULL while it is closed */
    const struct vbi_status_events *events;
    struct vbi_watch watch;
    struct vbi_timer pause, patience;
    struct vbi_list callers;
    bool awaits_report;
    char settings[VBI_SETTINGS_TEXT_MAX]; /* as in vb_status */
};

/* For all three, hold the loop's lock. A server that is all zeros is closed. */
int vbi_status_server_open(struct vbi_status_server *server, struct vbi_loop *loop,
                           const struct vbi_status_events *events, uint32_t context);
void vbi_status_server_close(struct vbi_status_server *server);

/* Send a copy of @report to those who wait for one. It took @cost_ns to make. */
void vbi_status_answer(struct vbi_status_server *server, const struct vbi_report *report,
                       int64_t cost_ns);
