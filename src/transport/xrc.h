/*
 * XRC: one send queue pair for each remote host and rail, whatever the number of peers there.
 *
 * Its receive queue pair lives on that host, held open by every process that relies on it. Links
 * that are set up at the same time never wait for each other, which could deadlock. Instead each
 * peer makes a receive queue pair, the sender chooses the first that it hears of, and the others
 * open that one in place of their own:
 *
 *   send_qpn -->                 <-- held_qpn                 chosen_qpn -->
 */
#ifndef VBI_XRC_H
#define VBI_XRC_H

#include "transport/link.h"

struct vbi_xrc_offer {
    uint32_t send_qpn, psn;
    uint32_t chosen_qpn; /* the receive queue pair that send_qpn is connected to, or 0 */
    uint32_t held_qpn;   /* the one held for the other direction, or 0 */
};

/* The file by which the processes of a job share a domain on one host. */
int vbi_xrc_file_open(struct vbi_engine *engine);
void vbi_xrc_file_close(struct vbi_engine *engine);

/* The same in all processes that share the domain; 0 if the context does not use XRC. */
uint64_t vbi_xrc_domain_id(const struct vbi_engine *engine);

/* While a link is built, under the set-up lock. */
int vbi_xrc_open_domain(struct vbi_station *station);
int vbi_xrc_attach(struct vbi_link *link, uint64_t destination);

/* The receive queue pair that @link sends to; 0 for an RC link. */
uint32_t vbi_xrc_target(const struct vbi_link *link);

/* In the handshake. VB_EAGAIN means that the chosen queue pair has gone: start again. */
void vbi_xrc_describe(struct vbi_link *link, struct vbi_xrc_offer *own);
int vbi_xrc_advance(struct vbi_link *link, const struct vbi_xrc_offer *peer);

/* Offer @link's send queue pair to no further link. Does nothing for RC, like the next. */
void vbi_xrc_forget(struct vbi_link *link);

/* When a link stops: take its works out of the shared queue, or else stop that for everyone. */
void vbi_xrc_leave(struct vbi_link *link);

/* Stop the peer's access to our regions. Whoever shares its receive queue pair has to recover. */
void vbi_xrc_shut_out(const struct vbi_link *link);

/* The same for each link made for @session, adopted or not. The private thread must be at rest. */
void vbi_xrc_shut_out_session(struct vbi_engine *engine, const void *session);

/* Stop a shared queue, and offer it to no further link. */
void vbi_xrc_retire(struct vbi_sq *sq);

/* When it is destroyed. The last user is left with the send queue in its first lane. */
void vbi_xrc_detach(struct vbi_link *link);

#endif
