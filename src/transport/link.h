/*
 * A link: the queue pairs that join one of our ports to one of the peer's.
 *
 * A connection's main link has a lane for each receive queue and carries the frames; its other
 * links are rails for striped reads and writes. The private thread builds and connects a link, and
 * then hands it to the data path, which alone stops and frees it.
 */
#ifndef VBI_LINK_H
#define VBI_LINK_H

#include "base/wire.h"
#include "transport/qp.h"
#include "transport/recv_queue.h"
#include "transport/send_queue.h"

/* What one end tells the other, so that it can connect and send. */
struct vbi_link_offer {
    uint64_t domain_id, scratch, max_message;
    uint32_t id, psn, scratch_rkey, window;
    uint8_t card, card_count, reads_in, has_atomics;
    uint8_t credit_slots; /* VBI_CREDIT frames that it has buffers for, per lane */
    uint8_t lane_count;
    struct vbi_lane_offer {
        uint32_t address; /* a QP number, or under XRC an SRQ number */
        uint32_t size, credits;
    } lanes[VBI_QUEUES_MAX];
};

struct vbi_lane {
    struct vbi_link *link;

    struct vbi_sq *sq;
    uint32_t sent, allowed; /* frames, as running totals */
    uint32_t capacity, peer_address;

    struct vbi_rq *rq; /* NULL if nothing is received here */
    uint32_t qpn;
    uint32_t received, freed, granted; /* frames, as running totals */
    uint32_t credits, win, held, held_max;
    uint32_t promised; /* set-up: buffers of a shared queue */
};

struct vbi_link_plan {
    struct vbi_device *device;
    struct vbi_path path;
    bool is_main;
    uint64_t xrc_destination; /* names the peer's XRC domain and port; 0 for RC */
    unsigned lanes_max;
    uint64_t max_message;
};

struct vbi_link {
    struct vbi_conn *conn; /* NULL until adopted */
    uint32_t id, peer_tag; /* the peer's id, shifted as in a frame's head */
    bool is_main, is_stopped, is_released, is_destroyed;
    bool resumes;    /* both ends exchange VBI_RESUME before anything else */
    bool waits_open; /* the accepting end of an iWARP link */
    unsigned lane_count, lanes_made, pieces_open;
    uint64_t bytes;
    struct vbi_lane *lane_of[VBI_QUEUES_MAX]; /* by the index of its receive queue */
    struct vbi_lane lanes[VBI_QUEUES_MAX];

    struct vbi_station *station;
    struct vbi_device *device;
    struct vbi_path path;
    struct vbi_queues queues;
    struct vbi_link_offer own, peer;
    struct ibv_qp *xrc_receiver;
    struct vbi_cq *cq;
    uint32_t cq_entries;
    unsigned poll_failures; /* its station's, when it was made */

    uint64_t rail;           /* the connecting layer's name for it */
    const void *session;     /* and whom it was made for, to compare only */
    struct vbi_list early;   /* vbi_msg: frames that came before it was adopted */
    struct vbi_list windows; /* vbi_mw: bound to its first queue pair */
    struct vbi_node node;    /* once stopped */
    int64_t destroy_at;
};

/* The private thread's half. Even after a failure, a *@link that is set must be handed over. */
int vbi_link_create(struct vbi_engine *engine, const struct vbi_link_plan *plan,
                    struct vbi_link **link);

/* Check the peer's offer and connect the RC queue pairs, which on iWARP is rdma_cm's job. */
int vbi_link_connect(struct vbi_link *link, const struct vbi_link_offer *peer);

/* The dialling end of an iWARP link must send first on each queue pair. */
int vbi_link_send_open(struct vbi_link *link);

void vbi_link_offer_write(struct vbi_writer *out, const struct vbi_link_offer *offer);
void vbi_link_offer_read(struct vbi_reader *in, struct vbi_link_offer *offer);

/* The data path's half. A stopped link still delivers what had arrived, and is freed later. */
void vbi_link_stop(struct vbi_link *link);

/* The same in two steps, between which it goes on delivering and its `node` is the caller's. */
void vbi_link_halt(struct vbi_link *link);
void vbi_link_release(struct vbi_link *link);

void vbi_link_report_failure(struct vbi_link *link, enum ibv_wc_status status);

/* Destroy the stopped links that the card has let go of, or all. False if there were none. */
bool vbi_links_reap(struct vbi_engine *engine, bool all);

/* Free a destroyed link, unless a message still refers to it. */
void vbi_link_free_if_unused(struct vbi_link *link);

#endif
