/* Verbena: a context and its event queue. Include <verbena.h>. */
#ifndef VERBENA_CONTEXT_H
#define VERBENA_CONTEXT_H

#include <verbena/base.h>

/* Options of a context. The variable named beside a field supplies its default. */
typedef struct vb_options {
    uint32_t size;
    uint32_t flags;           /* VB_PAUSED */
    const char *ports;        /* VERBENA_PORTS: a list of DEV, DEV:PORT, GUID, interface, subnet */
    const char *methods;      /* VERBENA_METHODS: "udcm,oob" by preference, or "^rdmacm" */
    const char *queues;       /* VERBENA_QUEUES: receive queues, as in "P,256,64:S,32768,64" */
    vb_ctx *share;            /* use that context's devices, so that one vb_mem serves both */
    uint64_t intake_bytes;    /* the most of a peer's unread bytes to buffer; 64 MiB */
    uint32_t timeout_ms;      /* VERBENA_TIMEOUT_MS: connect, close and keep-alive; 10,000 */
    uint32_t spin_us;         /* VERBENA_SPIN_US: how long a wait may poll before it sleeps */
    uint32_t zero_copy_bytes; /* VERBENA_ZERO_COPY_BYTES: the smallest zero-copy message */
    uint32_t stripe_bytes;    /* VERBENA_STRIPE_BYTES: the most that one rail carries at a time */
    /* Since 1.1. These take a plain number, or VB_GIVEN(number), which can also be 0. */
    uint32_t traffic_class;    /* VERBENA_TRAFFIC_CLASS: 4 x DSCP + ECN bits; rdma_cm's default */
    uint32_t service_level;    /* VERBENA_SERVICE_LEVEL: 0 to 15; the path record's */
    uint32_t pkey;             /* VERBENA_PKEY: the partition; one that both ends share */
    uint32_t ack_timeout;      /* VERBENA_ACK_TIMEOUT: n for 4.096 us x 2^n; follows timeout_ms */
    uint32_t mtu;              /* VERBENA_MTU: the most bytes in a packet; the ports' */
    uint32_t rails;            /* VERBENA_RAILS: the most that an endpoint uses; all */
    uint32_t relaxed_ordering; /* VERBENA_RELAXED_ORDERING: 1 on, VB_GIVEN(0) off; automatic */
    uint32_t reserved;         /* must be 0 */
    const char *transports;    /* VERBENA_TRANSPORTS: some of "shm,rdma,tcp", or "^tcp"; all */
    const char *tcp_ports;     /* VERBENA_TCP_PORTS: where ranks listen, as "7500-7599"; any */
} vb_options;
#define VB_OPTIONS(...) VB_MAKE_(vb_options, __VA_ARGS__)

/* A zero field means "not given", so write VB_GIVEN(0) for traffic class 0, level 0 or off. */
#define VB_GIVEN(number) (0x80000000u | (uint32_t)(number))

/* Kinds of event, with the fields that each fills besides ep and ep_user. */
#define VB_EV_DONE 1      /* an async operation ended: status, user; a receive's len, tag, rank */
#define VB_EV_MESSAGE 2   /* a message, lent as vb_poll() says: data, len */
#define VB_EV_LARGE 3     /* a large message waits for vb_recv(): len */
#define VB_EV_NOTIFY 4    /* the data of the peer's put has arrived: value */
#define VB_EV_REQUEST 5   /* answer with vb_accept() or vb_reject(): listener, value, data, len */
#define VB_EV_CONNECTED 6 /* an async connect or accept ended: status, user */
#define VB_EV_WRITABLE 7  /* after VB_EAGAIN, there is room again */
#define VB_EV_ENDED 8     /* after the last untagged message: VB_ECLOSED or the failure */

/* The sender of a multicast message: see multicast.h. */
typedef struct vb_source vb_source;

/* An event of vb_poll(). The size of this struct never changes. */
typedef struct vb_event {
    uint32_t kind;
    int32_t status;          /* 0 or a VB_E code; vb_event_error() has the cause */
    vb_ep *ep;               /* NULL for a request, and once the endpoint has been closed */
    void *ep_user;           /* the endpoint's user pointer; for a request, the listener's */
    void *user;              /* the operation's user pointer */
    void *data;              /* valid until this thread's next vb_poll() */
    uint64_t len;            /* of data or the message; what a cancelled put list wrote */
    uint64_t value;          /* a notification's value, or the number of a request */
    vb_listener *listener;   /* where a request arrived */
    const vb_source *source; /* a multicast message's sender; valid as long as data */
    uint64_t tag;            /* of the message that a tagged receive matched; since 1.1 */
    int32_t rank;            /* of that message's sender, or -1; since 1.1 */
    uint32_t reserved[3];
} vb_event;

/* Timeouts of vb_poll(), besides a number of milliseconds. */
#define VB_FOREVER (-1)
#define VB_ARM (-2)

/**
 * Open a context, with shared memory, this host's RDMA ports and TCP as its transports.
 *
 * A host with no card has the other two. A card that is present but unusable is an error, unless
 * the transports leave rdma out, in which case no card is opened.
 *
 * Any thread may use a context and what belongs to it, and one that blocks holds up no other.
 * Threads of the library's make progress on transfers and answer peers while the program makes no
 * call, and run none of your code. A forked child has none of the context's descriptors, allocated
 * regions or received message buffers, and must open its own context.
 *
 * With VB_PAUSED, since 1.1, every endpoint starts paused, so vb_poll() never takes a message or a
 * notification from a later receive. Until you call vb_ep_pause(), a blocked call still buffers
 * incoming messages, as vb_send() describes.
 *
 * Returns 0, or VB_ENODEV if there is no port to use, though this host has a card, or the options
 * ask for a port or for rdma alone.
 */
VB_API int vb_open(const vb_options *options, vb_ctx **ctx);

/**
 * Get the options that are in force, with the variables and the defaults filled in.
 *
 * A field that is still 0 or NULL is chosen automatically, and vb_ep_query() shows the choice for
 * each rail. One that was set to 0 or off reads VB_GIVEN(0); all other numbers are plain. The pkey
 * has no membership bit, share is NULL, and transports lacks rdma on a host with no card. *@options
 * lasts as long as @ctx. Since 1.1.
 */
VB_API int vb_ctx_query(vb_ctx *ctx, const vb_options **options);

/**
 * Deliver what was sent, under one deadline, then free @ctx and all that belongs to it.
 *
 * Whatever the result, @ctx is gone. NULL does nothing. Calls that other threads have blocked in it
 * return first, and no call may begin once this has.
 *
 * Returns 0, or a negative code if any endpoint left something undelivered and vb_ep_close() has
 * not already reported that. It does so even if other calls or events have reported the failure.
 */
VB_API int vb_close(vb_ctx *ctx);

/**
 * Make progress on all transfers, and store up to @max events in @out.
 *
 * Waits up to @timeout_ms for the first event: 0 does not wait, and VB_FOREVER has no limit. VB_ARM
 * does not wait either, but if it returns 0, vb_fd() will signal the next event. Events are taken
 * round-robin from the endpoints, and from the kinds of event. Each goes to one thread. The data
 * of the VB_EV_MESSAGE events of this thread's previous call becomes invalid, unless vb_keep()
 * holds it.
 *
 * Returns the number of events, which is 0 after a timeout or vb_wake(), or a negative code.
 */
VB_API int vb_poll(vb_ctx *ctx, vb_event *out, int max, int timeout_ms);

/**
 * Describe why the status of @event is negative, as vb_error() does for a blocking call.
 *
 * It is that operation's own cause, whatever else has failed since, and even if the event names no
 * endpoint. Returns NULL if the status is 0. The text lasts as long as an event's data: until the
 * thread that polled @event polls again. Since 1.1.
 */
VB_API const char *vb_event_error(const vb_event *event);

/**
 * Name what vb_event_error() describes, as vb_error_id() does, or return NULL. Since 1.1.
 */
VB_API const char *vb_event_error_id(const vb_event *event);

/**
 * Get the one descriptor to watch for reading in poll() or epoll. It belongs to @ctx.
 *
 * Before each sleep, call vb_poll() with VB_ARM until it returns 0.
 *
 * Returns the descriptor, or a negative code.
 */
VB_API int vb_fd(vb_ctx *ctx);

/**
 * Interrupt one vb_poll() that is waiting, or else the next one. Calls that come before
 * that has returned count as one.
 *
 * Safe from any thread, and in a signal handler. It interrupts no other blocking call.
 */
VB_API int vb_wake(vb_ctx *ctx);

/**
 * Keep a message of a thread's last vb_poll() valid until vb_release(). @data is the event's data.
 *
 * The message outlives its endpoint, though not its context. Until released it counts against its
 * sender's credits, as an unread message does, so keeping many slows that sender and no other.
 */
VB_API int vb_keep(vb_ctx *ctx, const void *data);

/**
 * Release a message that vb_keep() holds.
 */
VB_API int vb_release(vb_ctx *ctx, const void *data);

#endif
