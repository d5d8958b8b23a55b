/* Verbena: listening, connecting and closing. Include <verbena.h>. */
#ifndef VERBENA_ENDPOINT_H
#define VERBENA_ENDPOINT_H

#include <verbena/base.h>

/* The port number of an address or target that names none. */
#define VB_DEFAULT_PORT 7471

/* The most private data that a connect or an accept carries, and the longest reason to reject. */
#define VB_DATA_MAX 256

/* Options of vb_connect(), and of vb_listen() for every endpoint that it accepts. */
typedef struct vb_ep_options {
    uint32_t size;
    uint32_t flags;       /* connect: VB_ASYNC, VB_AWAIT_SERVER; listen: VB_ASK, VB_SHARE_PORT */
    void *user;           /* comes back as ep_user in events */
    const char *ports;    /* narrow the context's ports */
    const char *methods;  /* narrow or reorder the context's methods */
    const void *data;     /* private data for the peer */
    uint32_t data_len;    /* its length, at most VB_DATA_MAX */
    uint32_t timeout_ms;  /* connect: the deadline, by default the context's */
    uint64_t max_message; /* the largest message to receive; a larger send fails */
    uint64_t peer_guid;   /* connect: use only the peer's port with this GUID */
    uint32_t depth;       /* outstanding async operations before VB_EAGAIN; 1,024 */
    uint32_t backlog;     /* listen: connections that may wait for vb_accept(); 4,096 */
} vb_ep_options;
#define VB_EP_OPTIONS(...) VB_MAKE_(vb_ep_options, __VA_ARGS__)

/*
 * A rail: one pair of ports, local and remote, that an endpoint uses. GIDs are in network byte
 * order.
 */
typedef struct vb_rail {
    const struct vb_rail *next;
    const char *device;
    uint32_t port;
    uint32_t gid_index;
    uint32_t mtu;      /* in bytes: the lower of the two ports', or less if so set */
    uint32_t peer_mtu; /* of the peer's port */
    uint32_t service_level;
    uint64_t guid, peer_guid;
    uint8_t gid[16], peer_gid[16];
    uint64_t bytes; /* what this end has sent, put or fetched on it since it came up */
    /* Since 1.1. Like the MTU and the service level, these are what this end sends with. */
    uint32_t traffic_class;
    uint32_t pkey;        /* with its membership bit */
    uint32_t ack_timeout; /* n, for 4.096 us x 2^n; 0 on iWARP, where TCP sends packets again */
} vb_rail;

/*
 * What an endpoint is connected to, and how. Over shm and tcp, its method has the transport's name.
 * It then has no rails, or if the context has a card, one that carries nothing. The peer's fields
 * in that are 0 unless the peer has a port that RDMA could use.
 */
typedef struct vb_ep_info {
    const char *peer;     /* as errors name it: "node-b:7471" or "rank 3 (node-b)" */
    const char *method;   /* "udcm", "rdmacm", "oob" or "xoob"; "" until connected */
    const char *queues;   /* this end's receive queues, in the notation of vb_options */
    const char *notes;    /* why this transport, and what was skipped; one line each */
    const vb_rail *rails; /* those that are up, or else the last; the first carries messages */
    const void *data;     /* the peer's private data */
    uint32_t data_len;
    int32_t rank;               /* in its group, or -1 */
    const uint64_t *peer_guids; /* the ports that the peer offered, ending with 0 */
    uint64_t recoveries;        /* times that the connection was rebuilt after a path failed */

    /* Since 1.1. */
    const char *transport; /* "shm", "rdma" or "tcp"; "" until connected */
    /*
     * "unused" (a rank that has not been dialled), "connecting", "unaccepted", "connected",
     * "recovering", "closing", "closed" or "failed".
     */
    const char *state;
    const char *failure; /* why it has failed, or NULL */
    uint64_t id;         /* counts the endpoints of its context, from 1 */

    /*
     * The program's payload: its sends and puts, and its gets and the messages that have arrived.
     * An operation counts once it has succeeded, and a large message once it has been fetched. A
     * put list that is stopped counts what it has written. The peer's puts and gets do not count,
     * since a card does not report them.
     */
    uint64_t bytes_sent, bytes_received;
    /* The same for collective operations, with their headers. */
    uint64_t collective_bytes_sent, collective_bytes_received;

    uint64_t credits, credits_max;           /* the peer's receive buffers that may be filled now */
    uint64_t window_bytes, window_bytes_max; /* may be sent before the peer's program receives */
    uint64_t open_operations;                /* unfinished, other than receives */
    uint64_t open_receives;
    uint64_t waiting_messages; /* and notifications, that the program has yet to take */
    uint64_t retries;          /* requests that were posted again after a path failed */
    uint64_t connect_retries;  /* attempts to connect, reconnect or add a rail that failed */
    /*
     * What this end has sent, put or fetched on all its links, on any transport. It grows while a
     * long transfer moves, and includes headers and what was sent again.
     */
    uint64_t bytes_carried;
} vb_ep_info;

/**
 * Listen at @address: ":PORT" for every port of the host, or "HOST:PORT" for one address.
 *
 * Port 0 picks a free number, which vb_listener_port() returns. As with TCP, peers connect without
 * waiting for vb_accept(), unless @options has VB_ASK.
 */
VB_API int vb_listen(vb_ctx *ctx, const char *address, const vb_ep_options *options,
                     vb_listener **listener);

/**
 * Get the port number of @listener.
 *
 * Returns the port number, or a negative code.
 */
VB_API int vb_listener_port(const vb_listener *listener);

/**
 * Stop listening, and reject the connections that were not yet accepted. Accepted endpoints keep
 * working. A vb_accept() that is blocked in another thread returns VB_ECANCELED.
 */
VB_API int vb_listener_close(vb_listener *listener);

/**
 * Accept the oldest request, or the one whose VB_EV_REQUEST had the value in @op.
 *
 * Blocks until there is one. With VB_ASYNC it returns VB_EAGAIN if there is none; otherwise
 * VB_EV_CONNECTED follows. A user pointer in @op replaces the listener's as ep_user. Private data
 * in @op needs a VB_ASK listener. The endpoint is yours to close.
 */
VB_API int vb_accept(vb_listener *listener, const vb_op *op, vb_ep **ep);

/**
 * Reject the oldest request, or the one named by the value in @op, giving @reason.
 *
 * With a VB_ASK listener the peer's vb_connect() fails. With another, the peer is connected
 * already and its endpoint fails.
 *
 * Returns 0, or VB_EAGAIN if no request waits.
 */
VB_API int vb_reject(vb_listener *listener, const char *reason, const vb_op *op);

/**
 * Connect to @target: "host[:port]", "[v6]:port" or "guid:0002:c903:0001:2345[@port]".
 *
 * Takes shared memory if the peer is this user's on this host; else RDMA if both ends have it; else
 * TCP. It tries every address of the name, and each method and pair of ports in order of priority.
 * If all fail, vb_error() says why each did. With VB_ASYNC it returns at once, VB_EV_CONNECTED
 * follows, and operations posted meanwhile wait in the endpoint. The endpoint is yours to close,
 * even if that event reports a failure.
 *
 * With VB_AWAIT_SERVER it keeps trying while nobody listens there or the host does not answer, and
 * returns VB_ETIMEDOUT at the deadline. A rejection or an unknown name still ends it at once.
 */
VB_API int vb_connect(vb_ctx *ctx, const char *target, const vb_ep_options *options, vb_ep **ep);

/**
 * Deliver what was sent, under one deadline, and close @ep. NULL does nothing.
 *
 * The peer gets its queued messages, then VB_ECLOSED. VB_ABORT drops what is undelivered, and the
 * peer gets VB_EPEER. VB_ASYNC reports through VB_EV_DONE. Outstanding operations complete or fail
 * first.
 *
 * Unless the result is VB_EINVAL, as for a group's endpoint or a wrong flag, @ep is invalid when
 * the call returns. If an event of a thread's last vb_poll() refers to it, calls on it fail
 * harmlessly until that thread polls again. Calls that are blocked on it return.
 *
 * Returns 0, or a negative code if something was left undelivered.
 */
VB_API int vb_ep_close(vb_ep *ep, const vb_op *op);

/**
 * Stop or resume the delivery of @ep's messages by vb_poll(). It stops if @paused is not 0.
 *
 * The peer soon runs out of credits and waits. vb_recv() and vb_recv_notification() still work.
 */
VB_API int vb_ep_pause(vb_ep *ep, int paused);

/**
 * Set the pointer that @ep's events carry as ep_user.
 */
VB_API void vb_ep_set_user(vb_ep *ep, void *user);

/**
 * Describe the first failure of @ep, not the later errors that resulted from it.
 *
 * While @ep has not failed, and after its peer closed gracefully, this describes the last operation
 * that failed without failing the endpoint, or is NULL if none has. The text lasts until this
 * thread asks again, or @ep is closed.
 */
VB_API const char *vb_ep_error(const vb_ep *ep);

/**
 * Describe how @ep is connected. @info belongs to @ep, and is valid until this thread queries
 * @ep again, or @ep is closed.
 */
VB_API int vb_ep_query(vb_ep *ep, const vb_ep_info **info);

#endif
