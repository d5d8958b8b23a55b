/*
 * The state of the tcp transport: a reliable connection in software, over one socket for each link.
 *
 * Either the program's thread or the service thread moves the bytes, under the iface's one lock.
 * What the protocol has to hear of waits on the lists `advanced` and `news`. Only the program's
 * thread raises those events, and it does so without the lock.
 *
 *   CREATED --last connect--> OPEN --+--------------------------------------+--> ENDED
 *                                    +--we refuse a request--> REFUSING ----+
 *                                    +--a write fails--------> DRAINING ----'
 */
#pragma once

#include "transport/domain.h"
#include "transport/tcp/pool.h"
#include "transport/tcp/record.h"

#include <sys/uio.h>

/* The service thread takes over once the program has not polled for between half and all of it. */
#define VBI_TCP_AWAY_NS (500 * VBI_US)

enum {
    VBI_TCP_SCRATCH_BYTES = 64 * 1024,
    VBI_TCP_LONG_BYTES = 16 * 1024, /* a payload that is worth a system call to save its copy */
};

enum vbi_tcp_state {
    VBI_TCP_CREATED,
    VBI_TCP_OPEN,
    VBI_TCP_REFUSING, /* input is dropped until the peer has read our NAK and closed, or times out
                       */
    VBI_TCP_DRAINING, /* what has arrived is still read */
    VBI_TCP_ENDED,
};

enum vbi_tcp_source {
    VBI_TCP_FROM_PIECES,
    VBI_TCP_FROM_INLINE, /* short pieces, in the library's own memory */
    VBI_TCP_FROM_REGION, /* this and the next are checked again before each use */
    VBI_TCP_FROM_WINDOW,
    VBI_TCP_FROM_ZEROS, /* the rest of a response whose memory has been closed */
};

/* A record to be written, or a request that waits for its acknowledgement, or both. */
struct vbi_tcp_record {
    struct vbi_tcp_record *next, *next_open;
    enum vbi_tcp_stage {
        VBI_TCP_NO_REQUEST,
        VBI_TCP_UNWRITTEN,
        VBI_TCP_AWAITS_RESPONSE,
        VBI_TCP_AWAITS_ACK,
        VBI_TCP_LOCAL, /* it only has to complete in its turn */
    } stage;
    uint8_t source, head_len;
    bool has_response;
    bool is_direct; /* only the kernel may write to its sink */
    uint8_t head[VBI_TCP_HEAD_MAX];
    uint32_t ack;
    uint64_t key;           /* of the region or window */
    struct iovec pieces[2]; /* the payload */
    struct iovec sink;      /* for the response */
};

/* Owned by output.c. */
struct vbi_tcp_output {
    struct vbi_tcp_record *first, *last;
    uint64_t written;              /* of the first */
    uint32_t queued_ack, sent_ack; /* the latest in a record, and in one that the peer may have */
    bool is_blocked;               /* it waits for room in the socket */
};

/* Owned by input.c. */
struct vbi_tcp_input {
    uint8_t partial[VBI_TCP_HEAD_MAX], partial_len;
    bool was_long; /* the last payload */
    bool must_ack;
    struct vbi_tcp_head head;
    uint32_t left;            /* of its payload */
    struct vbi_frame *frame;  /* that is being filled */
    uint32_t executed, acked; /* running totals of the peer's requests, and of ours */
    uint64_t unacked_bytes;
    const struct vbi_expected_frame *expected; /* during `receive`, until it has come */
    int64_t expected_len;                      /* of its body, then */
};

/* Owned by send_queue.c. */
struct vbi_tcp_gathering {
    uint64_t burst;       /* the iface's, when `posts` began to count */
    uint32_t posts, lone; /* the first `lone` posts of a burst leave at once */
    uint32_t records;     /* that are held back */
    uint64_t bytes;
    int64_t since;
    struct vbi_node node;
};

struct vbi_tcp_link {
    struct vbi_link base;
    struct vbi_send_queue queue; /* like `base`, it is not the service thread's to touch */
    struct vbi_tcp_iface *iface;
    enum vbi_tcp_state state;
    int fd;
    bool is_released;

    struct vbi_tcp_record *oldest, *newest; /* open requests */
    uint64_t completed;                     /* as in `queue`, which follows at the next poll */
    uint64_t asked;        /* an acknowledgement is on its way for the requests before this id */
    uint32_t direct_reads; /* among the open requests */
    struct vbi_tcp_output out;
    struct vbi_tcp_input in;
    struct vbi_tcp_gathering gathering;
    struct vbi_map windows; /* by key */
    int64_t owes_since;
    int64_t refuses_until;

    struct vbi_frame *arrived, **arrived_end;
    uint32_t arrived_count, arrived_bytes;
    enum vbi_failure failure; /* VBI_WORKING if it has merely been closed */
    const char *failure_text;
    struct vbi_node node, owing_node, advanced_node, news_node;
};

struct vbi_tcp_iface {
    struct vbi_iface base;
    struct vbi_domain *domain;
    int64_t timeout_ns;
    atomic_uint link_count;
    _Atomic int64_t polled_at; /* VBI_NEVER while a poll serves the sockets */
    atomic_bool is_wanted;     /* the program waits for the lock */

    struct vbi_node exit_node; /* owned by exit.c */

    /* The program's thread alone uses these. */
    struct vbi_buffers buffers;
    struct vbi_wakeup wakeup;
    int64_t active_at, rests_until;

    pthread_mutex_t lock; /* guards the rest, and the links */
    struct vbi_list links;
    struct vbi_list gathering; /* holds records back */
    struct vbi_list owing;     /* an acknowledgement, oldest first */
    struct vbi_list advanced;  /* has completions */
    struct vbi_list news;      /* has frames, has ended or was released */
    unsigned socket_count, blocked_count;
    struct vbi_tcp_link *hot; /* the last on which something arrived */
    unsigned hot_streak;
    bool is_hot_unwatched; /* its socket is not in `epoll_fd` */
    uint64_t burst;        /* counts the runs of posts that no poll or pause has broken */
    int64_t posted_at, looked_at, timer_at;
    int64_t refusal_due_at; /* no later than any refusing link's `refuses_until` */
    bool is_armed, has_thread, must_stop;
    bool is_watched; /* by the worker's descriptor */
    uint32_t last_id;
    int epoll_fd, timer_fd;
    pthread_t thread;

    struct vbi_tcp_pool pool;
    struct vbi_tcp_record *spare_records;
    unsigned spare_record_count;
    uint32_t random[64];
    unsigned random_left;
    uint8_t *scratch; /* for one system call's bytes, in either direction */
};

static inline struct vbi_tcp_link *vbi_tcp_link(struct vbi_link *link)
{
    return VBI_OWNER(link, struct vbi_tcp_link, base);
}

static inline struct vbi_tcp_iface *vbi_tcp_iface(struct vbi_iface *iface)
{
    return VBI_OWNER(iface, struct vbi_tcp_iface, base);
}

/* For any thread but the service thread, which then stands back. */
static inline void vbi_tcp_lock(struct vbi_tcp_iface *iface)
{
    if (VBI_LIKELY(pthread_mutex_trylock(&iface->lock) == 0))
        return;
    iface->is_wanted = true;
    pthread_mutex_lock(&iface->lock);
    iface->is_wanted = false;
}

static inline void vbi_tcp_unlock(struct vbi_tcp_iface *iface)
{
    pthread_mutex_unlock(&iface->lock);
}

static inline bool vbi_tcp_has_socket(const struct vbi_tcp_link *link)
{
    return link->state != VBI_TCP_CREATED && link->state != VBI_TCP_ENDED;
}

static inline void vbi_tcp_announce(struct vbi_tcp_link *link)
{
    vbi_append_once(&link->iface->news, &link->news_node);
}

static inline bool vbi_tcp_is_expected(const struct vbi_expected_frame *expected,
                                       const uint8_t *frame, uint64_t len)
{
    return vbi_load64(frame) == expected->head && len - VBI_FRAME_HEAD <= expected->capacity;
}

/* A record with no stage and no payload. Without memory, it ends @link and gives NULL. */
struct vbi_tcp_record *vbi_tcp_record_take(struct vbi_tcp_link *link);
void vbi_tcp_record_give(struct vbi_tcp_iface *iface, struct vbi_tcp_record *record);

/* Complete the oldest open request, and the local ones behind it. */
void vbi_tcp_complete(struct vbi_tcp_link *link);

/* Forget the records that wait to be written, but for the first if @keeps_first. */
void vbi_tcp_drop_output(struct vbi_tcp_link *link, bool keeps_first);

/*
 * Watching a socket slows every packet that arrives on it. So a link that the program reads in each
 * poll leaves epoll, and must be cooled before anything relies on epoll to find it.
 */
void vbi_tcp_unwatch_hot(struct vbi_tcp_iface *iface);
void vbi_tcp_cool(struct vbi_tcp_iface *iface);

/* Start or stop waiting for room in the socket. */
void vbi_tcp_set_blocked(struct vbi_tcp_link *link, bool is_blocked);

/*
 * Close the socket, and let go of all memory but the frames that have arrived. With VBI_WORKING
 * the link fails only if it has requests open, as a queue pair does whose peer has stopped.
 */
void vbi_tcp_end(struct vbi_tcp_link *link, enum vbi_failure failure, const char *text);

/* The same after a system call on the socket has failed with @err, or 0 for the stream's end. */
void vbi_tcp_end_by_errno(struct vbi_tcp_link *link, int err);

/* Wake the service thread at @at, and no sooner. */
void vbi_tcp_set_timer(struct vbi_tcp_iface *iface, int64_t at);
