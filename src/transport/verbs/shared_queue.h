/*
 * Shared receive queues: which one a link gets, and with how many credits.
 *
 * What becomes of a frame that finds no buffer decides how a credit is backed:
 *
 *   RC       its sender retries, and only that link waits. Credits are not backed. With
 *            memlock to spare, the default queue grows a little, as those of XRC do.
 *   iWARP    the connection ends. Each credit has a buffer, and the queue grows as peers come.
 *   XRC      its sender retries, and its links to all processes of this host wait. Each credit has
 *            a place in an SRQ, but beyond the first peers no buffer yet. When few are left, the
 *            card's limit event has the private thread pin more, whatever the program is doing.
 *
 * So XRC pins what has really arrived at once, and not what thousands of peers could send. Only
 * when the memlock allows no more must senders wait until the program next polls.
 *
 * All calls need the set-up lock, but for the last three.
 */
#pragma once

#include "transport/verbs/recv_queue.h"

/* What one lane has of a shared queue. */
struct vbi_srq_share {
    struct vbi_rq *rq;
    uint32_t credits, promised;
};

/* Promise @entries of a receive completion queue that also has room for the SRQs of RC. */
int vbi_receives_reserve_cq(struct vbi_card *card, vbi_cq_handler *handle, uint32_t entries,
                            struct vbi_cq **cq);

/* Create the card's shared queues, unless they exist. @xrc_handler is NULL for those of RC. */
int vbi_srqs_prepare(struct vbi_card *card, vbi_cq_handler *xrc_handler);

/* Whether the XRC queues have promised more buffers than they have. */
bool vbi_srqs_are_crowded(const struct vbi_card *card);

/* Admit a lane to the prepared queue of @index. It needs @reserve buffers besides its credits. */
int vbi_srq_join(struct vbi_card *card, bool xrc, unsigned index, uint32_t reserve,
                 struct vbi_srq_share *share);

/*
 * For a link that receives no frames. Under XRC its peer's reads and writes must name an SRQ. Under
 * RC it saves the page that a receive queue of its own would pin.
 */
int vbi_srq_join_empty(struct vbi_card *card, bool xrc, struct vbi_rq **rq);

void vbi_srq_leave(struct vbi_rq *rq, uint32_t promised);

/* From any thread, with IBV_EVENT_SRQ_LIMIT_REACHED. */
void vbi_srq_on_limit(struct vbi_rq *rq);

/* Destroy the SRQs and CQs that have been replaced, and that no link uses any more. */
void vbi_stale_queues_reap(struct vbi_verbs_iface *iface);

void vbi_srqs_close(struct vbi_card *card);
