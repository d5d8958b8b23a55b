/*
 * The private state of the shm transport. layout.h has what is shared.
 *
 *   send.c       frames, through a ring of slots and a ring of bytes; and receive.c
 *   requester.c  puts, gets and atomics: by direct.c where issue.c can, and else through cells
 *   responder.c  the answers to those cells, from the program's polls or from thread.c
 *   window.c     the bytes of large messages, which their receiver reads
 *   doorbell.c   telling a peer that does not poll this link
 *   polling.c    which links are polled
 *
 * A field belongs to the data path unless its comment names the iface's lock.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "transport/domain.h"
#include "transport/shm/layout.h"
#include "transport/shm/trial.h"

#include <linux/futex.h>

enum {
    VBI_SHM_RESERVE = 8,
    VBI_SHM_CREDITS = VBI_SHM_SLOTS - VBI_SHM_RESERVE - VBI_RESERVE_ONCE, /* so slots never lack */
    VBI_SHM_REQUESTS_MAX = 1024,
};

/* The links that ring one bell, by their bit. */
struct vbi_shm_ringers {
    struct vbi_shm_ringer {
        struct vbi_shm_ringer *next;
    } * by_bit[VBI_SHM_BELL_BITS];
};

/*
 * Owned by send.c and receive.c. Positions in a bulk ring are running totals. While the lane is
 * busy, only the requester sends.
 */
struct vbi_shm_frames {
    uint32_t sent, received; /* in slots */
    uint32_t arrivals;       /* in the mailbox too */
    bool has_turn;           /* at the mailbox */
    uint64_t mailbox_flag;   /* of our frames there */
    struct vbi_shm_slot *mailbox;
    uint64_t bulk_end, bulk_freed; /* of the peer's ring; the second as it was last seen */
    uint64_t bulk_lap;             /* the position at which this pass through the ring began */
    uint32_t stalled_at;           /* the count of a frame that was not received in parts */
    uint32_t arrivals_before;      /* when a long frame was last sent */
    bool followed_arrival;         /* that frame */
    uint64_t reserved_head;
    uint32_t reserved_len; /* of the long frame that is being built */
    uint64_t room_awaited; /* 0, or what `bulk_freed` must reach */
};

/* Owned by issue.c. The ids from `done` to `posted` are pending. */
struct vbi_shm_requester {
    struct vbi_request *pending; /* from the id `first` on; NULL until one has been */
    uint64_t first, posted;
    uint64_t done, next;       /* the second is the first that is not wholly issued */
    uint64_t issued, finished; /* bytes of the requests `next` and `done` */
    uint32_t asked, answered;  /* cells */
    enum vbi_failure failure;
    const char *failure_text;
    struct vbi_shm_trial window_reads; /* by itself, or else through cells */
    int64_t read_began;                /* 0 unless the request `done` is being timed */
};

/* Owned by peer_memory.c. */
struct vbi_shm_peer_memory {
    pid_t pid;
    int read_error; /* 0 if process_vm_readv() works */
    bool may_map;
    uint32_t arena_fd;
    uint64_t arena_inode;
    uint64_t mapped_bytes, pruned_bytes; /* now, and after freed regions were last unmapped */
    struct vbi_map mappings;             /* by offset in the arena, plus one */
};

struct vbi_shm_link {
    struct vbi_link base;
    struct vbi_shm_iface *iface;
    struct vbi_shm_segment *own, *peer;
    struct vbi_shm_doorbells *doorbells; /* the peer's */
    struct vbi_shm_frames frames;
    struct vbi_send_queue queue;
    uint32_t state;               /* as in own->state */
    _Atomic uint32_t woken_sleep; /* the peer's last that we ended, so that each costs one call */
    bool is_connected, is_adopted, is_released;
    int segment_fd, wake_fd; /* ours until it is connected; the peer's */

    /* Owned by polling.c. */
    struct vbi_node polled_node, released_node;
    struct vbi_shm_ringer news_ringer;
    uint32_t period, activity_before; /* as that period began */
    int64_t recheck_at;               /* until then, the peer may act on an earlier `state` */

    uint64_t open_windows[VBI_SHM_WINDOWS / 64];
    uint32_t windows_opened;

    /* Owned by requester.c. The first two are the requester's as the data path last saw them. */
    uint64_t done;
    uint32_t answered;
    int64_t waits_since;  /* the first of the polls that have found no answer, or 0 */
    uint64_t ordered_end; /* the id after the last request that no frame may pass */
    bool has_pending;

    /* Under the lock while `has_pending`. */
    struct vbi_shm_requester requester;
    struct vbi_shm_peer_memory memory;
    struct vbi_map grants; /* by secret */
    struct vbi_shm_trial fills;
    uint32_t kicked_responder; /* as woken_sleep */

    /* Under the lock. */
    struct vbi_node node, granted_node, backlog_node;
    struct vbi_shm_ringer request_ringer;
    bool is_served, has_ended;
    _Atomic uint32_t served; /* cells that succeeded */
    uint32_t epoch;
    struct vbi_shm_trial answer_fills;
    struct vbi_map windows; /* by rkey */
};

struct vbi_shm_iface {
    struct vbi_iface base;
    struct vbi_shm_doorbells *doorbells; /* NULL until the first link */
    struct vbi_list polled, released;
    unsigned adopted_count, busy_count;
    uint32_t sleeps, full_polls;
    uint32_t period;        /* counts the sleeps and the sweeps */
    bool is_about_to_sleep; /* It was armed, and has yet to poll once more. */
    int64_t sweep_at;
    struct vbi_domain *domain;
    struct vbi_wakeup wakeup;
    unsigned window_count;

    /* Owned by receive.c. */
    struct vbi_buffers buffers, in_place;
    struct vbi_shm_buffer *every_buffer;
    struct vbi_frame *in_place_frame;

    pthread_mutex_t lock;
    atomic_bool is_wanted; /* A thread waits for the lock, which the responder takes in a loop. */
    atomic_uint program_turns; /* counts its calls that did work which the thread could do */
    atomic_bool has_backlog, must_stop;
    struct vbi_list links, granted, backlog;
    uint32_t last_id;
    int doorbells_fd, wake_fd;
    bool has_thread;
    pthread_t thread;
    struct vbi_key_watch watch;
    struct robust_list_head robust_head;
    struct robust_list robust_entry;
    struct vbi_shm_ringers *ringers; /* for each bell; those of VBI_SHM_NEWS are the data path's */
};

static inline struct vbi_shm_link *vbi_shm_link(const struct vbi_link *link)
{
    return VBI_OWNER(link, struct vbi_shm_link, base);
}

static inline struct vbi_shm_iface *vbi_shm_iface(const struct vbi_iface *iface)
{
    return VBI_OWNER(iface, struct vbi_shm_iface, base);
}

static inline bool vbi_shm_peer_has_died(const struct vbi_shm_link *link)
{
    return VBI_SHM_LOAD(link->doorbells->life) & FUTEX_OWNER_DIED;
}

/* So nothing that is sent now would be read. */
static inline bool vbi_shm_peer_has_left(const struct vbi_shm_link *link)
{
    return VBI_SHM_LOAD(link->peer->state) & VBI_SHM_STOPPED || vbi_shm_peer_has_died(link);
}

const char *vbi_shm_why_peer_left(const struct vbi_shm_link *link);

/* Have the next poll look at @link. */
static inline void vbi_shm_attend(struct vbi_shm_link *link)
{
    vbi_append_once(&link->iface->polled, &link->polled_node);
}

void vbi_shm_set_state(struct vbi_shm_link *link, uint32_t state);

void vbi_shm_lock(struct vbi_shm_iface *iface);
void vbi_shm_unlock(struct vbi_shm_iface *iface);

/* Fail the send queue at its oldest pending request, unless it has failed or stopped. */
VBI_COLD void vbi_shm_fail(struct vbi_shm_link *link, enum vbi_failure failure, const char *text);
VBI_COLD void vbi_shm_fail_for_leaving(struct vbi_shm_link *link);
