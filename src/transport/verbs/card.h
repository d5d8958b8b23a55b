/*
 * One context's verbs iface, and what it has on each card: completion queues and shared queues.
 *
 * The private thread builds links while the data path runs. So the fields that are marked as
 * set-up, and the calls here that create something, need `setup_lock`.
 */
#pragma once

#include "transport/region.h"
#include "transport/verbs/device.h"
#include "transport/verbs/ring.h"

enum {
    VBI_CQS_MAX = 256,
    VBI_LINKS_MAX = 1 << 18,
    VBI_POLL_BATCH = 16,
    VBI_SEND_DRAIN_BATCH = 128, /* Each put has a completion, so thousands may wait. */
    VBI_STAGED_MAX = 32,
    VBI_SCRATCH_BYTES = 64,
};

struct vbi_cq;

/* What is known of a queue pair, an SRQ or a CQ. Any thread may note its events here. */
struct vbi_health {
    struct vbi_card *card; /* NULL for those of the control channel */
    atomic_bool has_failed, has_reached_last_wqe;
    bool has_generation; /* see struct vbi_card */
    unsigned generation;
};

/* A negative @count means that completions may be lost. */
typedef void vbi_cq_handler(struct vbi_cq *cq, const struct ibv_wc *wcs, int count);

struct vbi_cq {
    struct ibv_cq *cq;
    vbi_cq_handler *handle;
    struct vbi_card *card;
    uint32_t free_entries, users; /* set-up: not yet promised to any queue; and the promises */
    bool is_armed, has_reported_loss;
    atomic_bool is_open;
    struct vbi_health health;
};

/* Its count only grows, and only the data path closes one. So that needs no lock to read it. */
struct vbi_cq_set {
    atomic_uint count;
    struct vbi_cq at[VBI_CQS_MAX];
};

struct vbi_card {
    struct vbi_verbs_iface *iface;
    struct vbi_verbs_device *device;
    struct ibv_comp_channel *channel;
    struct vbi_wakeup wakeup;
    struct vbi_region scratch; /* bytes of no meaning, which peers read to confirm delivery */
    struct vbi_list shared;    /* set-up: vbi_rq, oldest first */
    struct ibv_xrcd *xrcd;
    struct vbi_list xrc_senders; /* set-up: vbi_sq */
    struct vbi_list spare_windows;
    bool refuses_binds; /* a bind has failed, so no more are tried */

    /*
     * A receive CQ has room for one set of SRQs, and their buffers are lost with it. So when one of
     * them fails, later links get a new generation of them all.
     */
    atomic_uint next_generation;
    unsigned generation; /* set-up: it follows between the making of two links */

    atomic_bool raises_last_wqe; /* it has done so once */
    bool omits_last_wqe;         /* a wait for that event has been in vain */
};

struct vbi_verbs_iface {
    struct vbi_iface base;
    struct vbi_domain *domain;
    struct vbi_queues queues;
    bool queues_are_default;
    struct vbi_xrc_file *xrc_file;

    /* Owned by send_queue.c. */
    int32_t signal_all_below; /* of the iface's room */
    uint32_t signalled;
    uint32_t early_signals, next_idle_link; /* see vbi_confirm_idle_queues() */
    struct vbi_staging {
        struct vbi_sq *sq; /* NULL unless requests wait for the doorbell */
        unsigned count;
        struct ibv_send_wr inline_wr, signalled_wr, wrs[VBI_STAGED_MAX], *refused;
        struct ibv_sge inline_sge, sges[VBI_STAGED_MAX][2];
    } staging;
    struct ibv_send_wr write_wr; /* of `write_inline` */
    struct ibv_sge write_sge;

    struct vbi_verbs_link *_Atomic *links; /* by the low bits of their ids */
    atomic_uint links_end;                 /* no later place has been used */
    struct vbi_list released;              /* vbi_verbs_link: waits for the card to let go */
    struct vbi_list datagram_queues;       /* vbi_ud */
    struct vbi_cq_set receiving, sending;
    uint64_t cards_with_events;   /* a bit for each whose channel has been readable */
    atomic_bool has_new_failures; /* that the data path has yet to act on */
    bool has_had_failures;        /* so there may be queues to destroy */

    pthread_mutex_t setup_lock;
    struct vbi_card *cards[VBI_DEVICES_MAX];
    struct vbi_list all_links;
    uint32_t last_link_id, link_count;
    uint64_t last_queue;
    struct vbi_rings rings;
    size_t growth_left; /* bytes that shared queues may still pin to grow */

    /* Owned by send_queue.c: the work requests of `post_batch`, which stay linked between calls. */
    struct vbi_chain {
        unsigned alike; /* so many have the first one's opcode, keys and SRQ */
        struct ibv_send_wr wrs[VBI_BATCH_MAX];
        struct ibv_sge sges[VBI_BATCH_MAX];
    } chain;
};

static inline struct vbi_verbs_iface *vbi_verbs_iface(const struct vbi_iface *iface)
{
    return VBI_OWNER(iface, struct vbi_verbs_iface, base);
}

/* Create the card's resources on first use. After a partial failure, the next call continues. */
int vbi_card_get(struct vbi_verbs_iface *iface, struct vbi_device *device, struct vbi_card **card);
void vbi_card_close(struct vbi_card *card);

/* From any thread: note a failure, and wake the data path to act on it. */
void vbi_health_fail(struct vbi_health *health);

/* Whether no further link may use it. This needs the set-up lock. */
bool vbi_health_is_stale(const struct vbi_health *health);

/*
 * Promise @entries of a completion queue that @handle serves. If none has that many free, a new one
 * is made, with @least entries or more, and @shared more that are promised to nobody. One that is
 * stale lasts until each promise is released, and the others as long as the iface.
 */
int vbi_cq_reserve(struct vbi_card *card, struct vbi_cq_set *set, vbi_cq_handler *handle,
                   uint32_t entries, uint32_t least, uint32_t shared, struct vbi_cq **cq);

static inline void vbi_cq_release(struct vbi_cq *cq, uint32_t entries)
{
    cq->free_entries += entries;
    cq->users--;
}

/* Destroy those that are stale and unused. This needs the set-up lock. */
void vbi_cqs_reap(struct vbi_cq_set *set);

/* Completions may be lost, so give it up, and tell its handler once. */
void vbi_cq_report_loss(struct vbi_cq *cq);

static inline bool vbi_cq_is_open(const struct vbi_cq *cq)
{
    return atomic_load_explicit(&cq->is_open, memory_order_acquire);
}

static inline int vbi_cq_poll_into(struct vbi_cq *cq, struct ibv_wc *wcs, int most)
{
    int count = vbi_cq_is_open(cq) ? ibv_poll_cq(cq->cq, most, wcs) : 0;
    if (count > 0)
        cq->handle(cq, wcs, count);
    else if (VBI_UNLIKELY(count < 0))
        vbi_cq_report_loss(cq);
    return VBI_MAX(count, 0);
}

static inline int vbi_cq_poll(struct vbi_cq *cq)
{
    struct ibv_wc wcs[VBI_POLL_BATCH];
    return vbi_cq_poll_into(cq, wcs, VBI_POLL_BATCH);
}

/* Handle every completion that had been written when the call began. Each returns how many. */
int vbi_cq_drain(struct vbi_cq *cq);
int vbi_cqs_drain(struct vbi_verbs_iface *iface, bool only_sends);

/* Read the events that have ended a sleep, so that their queues can be armed again. */
void vbi_cards_take_events(struct vbi_verbs_iface *iface);

/* Arm the completion queues. Returns when to poll those that could not be armed. */
int64_t vbi_cqs_arm(struct vbi_cq_set *set);
