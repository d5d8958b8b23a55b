/*
 * XRC: one send queue pair for each remote host and rail, whatever the number of peers there.
 *
 * Its receive queue pair lives on that host, held open by every process that relies on it. Links
 * that are set up at the same time never wait for each other, which could deadlock. Instead each
 * peer makes a receive queue pair, the sender chooses the first that it hears of, and the others
 * open that one in place of their own. So a link's address ends with, 4 bytes each:
 *
 *   our send queue pair  its PSN  the receive queue pair that it has chosen, or 0
 *   the receive queue pair that we hold for the other direction, or 0
 */
#pragma once

#include "transport/verbs/link.h"
#include "transport/verbs/recv_queue.h"

#include <limits.h>

/* The file by which the processes of a job share a domain on one host. */
struct vbi_xrc_file {
    int fd;      /* -1 outside a job: the domain is then private */
    uint64_t id; /* the same in all processes that share the domain */
    char path[PATH_MAX];
};

int vbi_xrc_file_open(struct vbi_verbs_iface *iface);
void vbi_xrc_file_close(struct vbi_verbs_iface *iface);

/* While a link is built, under the set-up lock. */
int vbi_xrc_open_domain(struct vbi_card *card);
int vbi_xrc_attach(struct vbi_verbs_link *link, uint64_t destination);

/* In the handshake. VB_EAGAIN means that the chosen queue pair has gone: start again. */
void vbi_xrc_describe(const struct vbi_verbs_link *link, struct vbi_wire *out);
int vbi_xrc_advance(struct vbi_verbs_link *link, struct vbi_wire *in, bool is_last);

/* When a link is destroyed. The last user is left with the send queue in its first lane. */
void vbi_xrc_detach(struct vbi_verbs_link *link);
