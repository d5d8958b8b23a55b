/*
 * The seam between the protocol and what carries it.
 *
 * A transport registers memory with its devices, connects links, and moves bytes on their lanes.
 * It knows nothing of messages, credits or recovery. The protocol calls down through
 * struct vbi_transport, and hears of completions through struct vbi_iface_events.
 *
 *   device   one card, or for shm and tcp the host; the contexts of a domain share it
 *   iface    what one context has of one transport
 *   link     joins one of our ports to one of a peer's
 *   lane     an ordered channel of a link, with one size of receive buffer
 *
 * A link goes:  create, connect ... start ... stop, release ... the `closed` event.
 * The first two run in the private thread, and all that follows in the data path.
 */
#pragma once

#include "transport/offer.h"

#include <stdatomic.h>
#include <sys/uio.h>

enum {
    VBI_FRAME_HEAD = 8,   /* bytes that a buffer holds besides its size */
    VBI_INLINE_MAX = 216, /* the most that any lane takes inline */
    VBI_RESERVE_ONCE = 3, /* buffers for frames that are sent at most once on a link */
    VBI_OWN_SLOTS = 2,    /* requests that a send queue may have out when the iface has no room */
    VBI_BATCH_MAX = 208,
    VBI_QUEUE_ID_SHIFT = 40, /* the ids of two send queues' requests differ above this bit */
};

/* Memory */

enum {
    VBI_ACCESS_READ = 1, /* by peers, like the next two */
    VBI_ACCESS_WRITE = 2,
    VBI_ACCESS_ATOMIC = 4,
    VBI_ACCESS_WINDOWS = 8,    /* windows may be bound to it */
    VBI_ACCESS_READ_SINK = 16, /* our own reads land in it */
    VBI_ACCESS_READ_ONLY = 32, /* not even our own device writes to it */
    VBI_ACCESS_RELAXED = 64,   /* writes to it may land in any order, until a completion */
};

struct vbi_device {
    const struct vbi_transport *transport;
    char name[64];
    uint64_t guid;
    uint32_t capabilities; /* VB_CAN_... */
    int event_fd;
    uint8_t index; /* in its domain */
    bool iwarp;
    bool opens_read_sinks; /* peers can write to memory that has VBI_ACCESS_READ_SINK */
    bool races_processors; /* it does atomics, but not atomically with the processors' */
    atomic_bool has_failed;
    atomic_bool is_standby; /* no link has used it, and it was down or refused device memory */
    atomic_bool was_needed; /* by a link */
};

/* The host reaches all of its memory, so it registers nothing. */
static inline bool vbi_device_is_host(const struct vbi_device *device)
{
    return device->index == VBI_HOST_DEVICE;
}

struct vbi_registration {
    void *handle; /* NULL if there is none */
    uint32_t lkey, rkey;
};

/* Opens part of a registration to the peer of one link, from its bind to its invalidation. */
struct vbi_memory_window {
    uint32_t rkey; /* once its bind is posted */
};

/* Sending */

enum vbi_opcode {
    VBI_SEND,
    VBI_WRITE,
    VBI_READ,
    VBI_FETCH_ADD,
    VBI_COMPARE_SWAP,
    VBI_BIND_FOR_READS,
    VBI_BIND_FOR_WRITES,
    VBI_INVALIDATE,
    VBI_FENCE, /* completes once the earlier writes of its lane are in the peer's memory */
};

enum {
    VBI_SIGNAL = 1,  /* report its completion at once, and not only with a later one */
    VBI_PLACE = 2,   /* a write that, if it is signalled, completes only once it is in memory */
    VBI_MORE = 4,    /* more will follow, so it may wait for `ring` */
    VBI_AWAITED = 8, /* a bind whose caller polls until the peer has the bytes */
    /* With VBI_MORE: a read or write that a signalled request, or `confirm`, is about to follow. */
    VBI_BATCHED = 16,
};

struct vbi_piece {
    uint8_t *bytes;
    uint64_t len;
    const struct vbi_registration *registration; /* NULL for bytes that go inline */
};

/* The bytes must last until it completes. A frame may have a second piece, if none is inline. */
struct vbi_request {
    uint8_t opcode, flags;
    uint32_t rkey;
    uint64_t secret; /* of a region, for shm and tcp; 0 if `rkey` names a window */
    uint64_t address;
    struct vbi_piece pieces[2];
    uint64_t operand, desired;
    struct vbi_memory_window *window;
};

/* Reads or writes that differ only in their bytes, which all lie in one registration. */
struct vbi_batch {
    const struct iovec *parts;
    const uint64_t *offsets; /* of each part at the peer, from the request's address */
    uint32_t count;          /* 1 to VBI_BATCH_MAX */
    uint32_t len;            /* of all parts together */
};

enum vbi_failure {
    VBI_WORKING,
    VBI_PATH_FAILED,     /* another link may do better */
    VBI_ACCESS_REFUSED,  /* by the peer's device */
    VBI_REQUEST_REFUSED, /* by our own */
    VBI_PEER_VIOLATED    /* the transport's protocol; the text says what "it" did */
};

/*
 * Requests have consecutive ids, and complete in order. Completion means that the peer has the
 * bytes. Lanes that share a send queue keep order with each other, even those of different links.
 */
struct vbi_send_queue {
    uint64_t posted, completed; /* the next id, and the first that has not completed */
    uint32_t limit;             /* on requests in flight; 0 while it takes none */
    bool is_shared;             /* by several links, so it outlasts the `stop` of one */
    bool is_stopped;
    enum vbi_failure failure;
    uint64_t failed_id;
    const char *failure_text;
    struct vbi_work *oldest, **end; /* the protocol's record of what is in flight */
};

/* Receiving */

/* A receive buffer. It is followed by the `frame_room` that the protocol asked for. */
struct vbi_frame {
    struct vbi_frame *next;
    struct vbi_buffers *buffers; /* to which it goes back */
    uint8_t *bytes;
    uint64_t len;
};

struct vbi_buffers {
    struct vbi_frame *idle; /* wait to be reposted together */
    uint32_t idle_count, batch;
    uint32_t held, held_max; /* by the protocol, which copies frames out beyond the maximum */
    void (*repost)(struct vbi_buffers *buffers);
};

static inline void vbi_frame_return(struct vbi_frame *frame)
{
    struct vbi_buffers *buffers = frame->buffers;
    buffers->held--;
    frame->next = buffers->idle;
    buffers->idle = frame;
    if (VBI_UNLIKELY(++buffers->idle_count >= buffers->batch))
        buffers->repost(buffers);
}

/* Links */

/* The way from one of our ports to one of a peer's, or to a multicast group. */
struct vbi_path {
    uint8_t gid[16], peer_gid[16];
    uint64_t guid, peer_guid;
    uint32_t mtu, peer_mtu; /* bytes */
    uint32_t speed_mbps, flow_label;
    uint16_t pkey, pkey_index, peer_lid;
    uint8_t port, gid_index, service_level, traffic_class, hop_limit, path_bits, static_rate;
    uint8_t ack_timeout;
    bool is_global; /* its packets have a GRH */
};

struct vbi_lane {
    struct vbi_link *link;
    struct vbi_send_queue *queue;
    struct vbi_buffers *buffers; /* NULL if nothing is received here */
    void *owner;
    uint32_t max_inline;
    bool is_busy; /* with requests that a frame must follow, so `reserve` gives NULL */
    uint32_t address, peer_address; /* the transport's */
};

struct vbi_link {
    struct vbi_lane lanes[VBI_QUEUES_MAX];
    unsigned lane_count;
    const struct vbi_transport *transport;
    struct vbi_iface *iface;
    struct vbi_device *device;
    void *owner; /* NULL before `start` */
    struct vbi_link_offer own, peer;
    struct vbi_path path;
    struct vbi_queues queues;

    /* What it costs and can do. */
    uint32_t latency_ns, speed_mbps;
    uint32_t max_eager; /* as in the peer's queues */
    uint32_t data_max;  /* unless 0, a rendezvous that is copied goes in frames no longer */
    /* Unless 0, a buffer so long needs no registration to be used in place. */
    uint32_t in_place_bytes;
    bool is_main;            /* it carries frames */
    bool only_reads_windows; /* so a receiver opens none */
    bool has_windows;
    bool places_late;         /* a write may complete before another device can see it */
    bool receives_after_stop; /* and confirms those frames to their sender */
    uint32_t origin;          /* by which the peer's transport knows our frames; see `start` */

    bool has_failed;       /* in a way that none of its send queues shows */
    bool may_block_others; /* set before `release`: its peer may never take what it has sent */

    /* Unless 0, the most bytes of messages that the peer may have sent and we have not taken. */
    _Atomic uint32_t unread_max;

    /* Owned by connect/. */
    const void *session;
    uint64_t name;
    uint8_t slot; /* in its connection's `heard`, for its completions; slot 0 is for frames */
    bool resumes; /* it follows a link that failed */
};

struct vbi_link_plan {
    struct vbi_device *device;
    struct vbi_path path;
    bool is_main, is_dialler;
    unsigned lanes_max;
    uint64_t xrc_domain; /* the peer's; 0 for RC */
};

/* Ifaces */

/* These are called from `poll`, but for `failed`, which any call of the data path may raise. */
struct vbi_iface_events {
    /* Give @frame back with vbi_frame_return(). */
    void (*received)(struct vbi_lane *lane, struct vbi_frame *frame);
    /* @queue has advanced or gained room. @link is NULL if the queue is shared, as in the next. */
    void (*completed)(void *owner, struct vbi_link *link, struct vbi_send_queue *queue);
    void (*failed)(void *owner, struct vbi_link *link);
    /* Completions of a started link may be lost. */
    void (*poll_failed)(struct vbi_link *link, bool of_sends);
    /* A released link is about to be freed. */
    void (*closed)(struct vbi_link *link);
};

/* What the protocol asks of every iface. */
struct vbi_iface_terms {
    const struct vbi_iface_events *events;
    void *owner;
    size_t frame_room;
    int wake_fd;  /* an eventfd, by which any thread has the data path poll fully */
    int epoll_fd; /* takes the iface's descriptors, each with a struct vbi_wakeup as its data */
    const atomic_bool *has_sleeper; /* a call sleeps on that, and polls fully when it wakes */
};

struct vbi_wakeup {
    /* Make the descriptor unreadable, at the latest in the next `arm`. */
    void (*clear)(struct vbi_wakeup *wakeup);
};

struct vbi_iface {
    const struct vbi_transport *transport;
    int32_t room; /* for requests, over all its send queues */
    struct vbi_iface_terms terms;
};

enum vbi_poll {
    VBI_POLL_QUICKLY,
    VBI_POLL_FULLY,  /* also what is needed only now and then */
    VBI_DRAIN_SENDS, /* every completion that had been written when the call began */
    VBI_DRAIN_ALL,
    VBI_POLL_LAST, /* the context closes, so free all released links now */
};

/* A frame that the fast path would take: its head, and where its body would go. */
struct vbi_expected_frame {
    uint64_t head;
    void *body;
    size_t capacity;
};

/* What `receive` gives in place of a length. */
enum {
    VBI_GOT_NOTHING = -1,
    VBI_GOT_NOTHING_HERE = -2, /* but `poll` may find something elsewhere */
    VBI_GOT_OTHER = -3,        /* which went to the events */
};

struct vbi_transport {
    enum vbi_transport_id id;

    /* Only a transport with cards has these six. */
    /* 0 or an errno value. ENODEV means that the device has gone. */
    int (*register_memory)(struct vbi_device *device, void *base, size_t len, unsigned access,
                           struct vbi_registration *registration);
    /* The same for the bytes at @offset of a dma-buf, which requests then name by @base. */
    int (*register_dmabuf)(struct vbi_device *device, int fd, uint64_t offset, void *base,
                           size_t len, unsigned access, struct vbi_registration *registration);
    void (*deregister)(struct vbi_registration *registration);
    void (*close_device)(struct vbi_device *device);
    /*
     * From any thread: have the card do an atomic on this process's own memory, and wait for it.
     * False if that failed.
     */
    bool (*local_atomic)(struct vbi_device *device, const struct vbi_request *request,
                         uint64_t *old);
    /* Likewise, have it copy to or from device memory. With no bytes, only see that it could. */
    int (*local_copy)(struct vbi_device *device, const struct vbi_piece *on_device,
                      uint8_t *on_host, bool is_to_device);
    /* NULL if there is none to be had. One that is not invalidated is revoked as it closes. */
    struct vbi_memory_window *(*open_window)(struct vbi_link *link);
    void (*close_window)(struct vbi_memory_window *window, bool is_invalidated);

    /* Even after a failure, a *@link that is set must be stopped and released. */
    int (*create)(struct vbi_iface *iface, const struct vbi_link_plan *plan,
                  struct vbi_link **link);
    /*
     * Act on link->peer, and bring link->own up to date. Each message of the handshake that brings
     * an address calls it again. VB_EAGAIN means to start over with a new link.
     */
    int (*connect)(struct vbi_link *link, bool is_last);
    /* Optional, in the private thread: its handshake has failed, so close its descriptors now. */
    void (*abandon)(struct vbi_link *link);
    /* Begin to deliver frames. @peer_origin, unless 0, replaces the peer's last address. */
    void (*start)(struct vbi_link *link, uint32_t peer_origin);
    /* Stop the send queues, a shared one only if @even_shared. Received frames still arrive. */
    void (*stop)(struct vbi_link *link, bool even_shared);
    void (*release)(struct vbi_link *link);
    /* End at once all access to our memory through the links of @session. */
    void (*revoke)(struct vbi_iface *iface, const void *session);

    /* Each needs vbi_lane_has_room(), and takes the id queue->posted. */
    void (*post)(struct vbi_lane *lane, const struct vbi_request *request);
    int (*send_inline)(struct vbi_lane *lane, const void *frame, uint32_t len);  /* gives 0 */
    int (*stage_inline)(struct vbi_lane *lane, const void *frame, uint32_t len); /* as VBI_MORE */
    /* Optional: `post` an inline write with VBI_SIGNAL. It is not for iWARP. */
    void (*write_inline)(struct vbi_lane *lane, const void *bytes, size_t len, uint32_t rkey,
                         uint64_t address);
    /*
     * Optional: `post` @request for each of the parts, with one doorbell, and signal the last. It
     * stops before one that would exceed batch->len, which the first must not, and leaves in @batch
     * what it has posted. It needs room for them all, and gives the id of the last.
     */
    uint64_t (*post_batch)(struct vbi_lane *lane, const struct vbi_request *request,
                           struct vbi_batch *batch);
    /*
     * Optional, for a transport that can write to the peer's buffers: the body of a frame of
     * @len bytes in all is built in the room that `reserve` gives, and the peer has it after
     * `commit`. It takes no id, and is never sent again. NULL means to wait for an event of the
     * send queue, or if the lane is busy to `post` the frame. Such a transport needs neither of the
     * two calls above.
     */
    uint8_t *(*reserve)(struct vbi_lane *lane, uint64_t head, uint32_t len);
    void (*fill)(struct vbi_lane *lane, uint8_t *to, const void *from, size_t len); /* as memcpy */
    void (*commit)(struct vbi_lane *lane, uint32_t len);
    /* All three at once, for a body of 8 to 16 bytes. False means to try `reserve`. */
    bool (*write_short)(struct vbi_lane *lane, uint64_t head, const void *body, uint32_t body_len);
    /* See to it that a completion will come for all that @lane has posted. */
    void (*confirm)(struct vbi_lane *lane);
    /* Start the requests that VBI_MORE held back. */
    void (*ring)(struct vbi_iface *iface);

    /* Returns how many things happened. */
    int (*poll)(struct vbi_iface *iface, enum vbi_poll how);
    /* Poll once. If @expected is next on this first @lane, copy its body and return its length. */
    int64_t (*receive)(struct vbi_lane *lane, const struct vbi_expected_frame *expected);
    /* Have the next completion signal a descriptor. Returns when to poll fully in any case. */
    int64_t (*arm)(struct vbi_iface *iface);
    void (*close)(struct vbi_iface *iface);
};

static inline bool vbi_queue_has_room(const struct vbi_send_queue *queue,
                                      const struct vbi_link *link)
{
    uint32_t in_flight = (uint32_t)queue->posted - (uint32_t)queue->completed;
    return in_flight < queue->limit &&
           (VBI_LIKELY(link->iface->room > 0) || in_flight < VBI_OWN_SLOTS);
}

static inline bool vbi_lane_has_room(const struct vbi_lane *lane)
{
    return vbi_queue_has_room(lane->queue, lane->link);
}

/* The same for its first lane. */
static inline bool vbi_link_has_room(const struct vbi_link *link)
{
    return vbi_queue_has_room(link->lanes[0].queue, link);
}

/* Give up a link that was never started. */
static inline void vbi_link_discard(struct vbi_link *link)
{
    link->transport->stop(link, false);
    link->transport->release(link);
}
