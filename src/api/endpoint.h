/* An endpoint: a connection of the data path, and the session that supplies its links. */
#pragma once

#include "api/context.h"

/* For an endpoint that is no connection. Its messages still go into the connection's queue. */
struct vbi_ep_kind {
    /* In place of vbi_conn_submit(). @op is as yet unknown to the connection. */
    void (*submit)(vb_ep *ep, struct vbi_op *op);
    void (*close)(vb_ep *ep); /* must lead to vbi_conn_end() */
    void (*ended)(vb_ep *ep); /* after that, outside any completion handler */
};

/* What one thread was last told of an endpoint, and may still be reading. */
struct vbi_ep_answers {
    struct vbi_ep_answers *next;
    struct vbi_thread *thread;
    struct vbi_ep_report *report;
    struct vb_multicast_info *membership;
    char *error;
};

struct vb_ep {
    struct vbi_conn conn;
    vb_ctx *ctx;
    uint64_t id;
    const struct vbi_ep_kind *kind; /* NULL for a connection */
    struct vbi_session *session;

    vb_group *group;
    vb_ep *sender, *receiver; /* a rank's endpoint to itself receives, and a hidden one sends */
    bool has_dialled, was_connected;

    vb_listener *listener; /* while it waits to be accepted */
    /* Events that lend this endpoint name these too, so it has a reference to each. */
    vb_listener *held_listener;
    vb_ep *held_receiver;
    uint64_t request;
    struct vbi_node node, unreported_node;

    bool is_aborted, has_ended;
    bool has_received_bye; /* so its peer was alive when it ended */
    bool is_closed;        /* by the program, whose vb_ep_close() may still be waiting */
    bool is_released;      /* the program's reference has gone */
    struct vbi_op *connect_notice, *close_notice;
    struct vbi_ep_answers *answers;
    struct vbi_qp_exchange *qp_exchange; /* of a vb_connect_qp() that was interrupted */
    /* These four are the main link's, and outlast it. Under shm and tcp the card may be NULL. */
    enum vbi_transport_id transport;
    const struct vbi_device *last_device;
    struct vbi_path last_path;
    struct vbi_queues last_queues;
};

static inline vb_ep *vbi_ep_of(struct vbi_conn *conn)
{
    return VBI_OWNER(conn, vb_ep, conn);
}

/* @size is sizeof(vb_ep), or that of a struct which begins with one. Events are off until shown. */
int vbi_ep_create(vb_ctx *ctx, size_t size, vb_ep **ep);
void vbi_ep_show(vb_ep *ep);
void vbi_ep_free(vb_ep *ep);

/* This thread's. NULL if there is no memory. */
struct vbi_ep_answers *vbi_ep_answers(vb_ep *ep);

/* Attach @ep to @session. The caller holds the context's lock. */
void vbi_ep_attach(vb_ep *ep, struct vbi_session *session);

static inline void vbi_ep_leave(vb_ep *const *ep)
{
    struct vbi_worker *worker = (*ep)->conn.worker;
    vbi_conn_drop(&(*ep)->conn);
    vbi_worker_leave(worker);
}

/* Take the lock, and a reference that lets another thread close @ep meanwhile. */
static inline int vbi_ep_enter(vb_ep *ep, const char *call)
{
    if (!ep)
        return vbi_negative(vbi_ctx_refuse(NULL, call));
    if (VBI_UNLIKELY(!vbi_worker_enter_favoured(ep->conn.worker)))
        VBI_TRY(vbi_ctx_acquire(ep->ctx, call));
    if (VBI_LIKELY(!ep->is_closed)) {
        ep->conn.refs++;
        return 0;
    }
    vbi_worker_leave(ep->conn.worker);
    return vbi_fail(VB_ECANCELED, "closed", "%s was called on an endpoint that has been closed",
                    call);
}

/* As VBI_ENTER(), for a call on an endpoint. It returns too if that has been closed. */
#define VBI_ENTER_EP(ep, call)           \
    vb_ep *const asked_ = (ep);          \
    VBI_TRY(vbi_ep_enter(asked_, call)); \
    __attribute__((cleanup(vbi_ep_leave), unused)) vb_ep *const entered_ = asked_

/* Start connecting a group's endpoint, unless that has begun. */
void vbi_ep_use(vb_ep *ep);

/* Wait until @ep is connected, or return the reason why it failed. */
int vbi_ep_await_connection(vb_ep *ep, const char *call);

/* An operation that is only an event. It finishes with vbi_op_finish(). */
int vbi_ep_make_notice(vb_ep *ep, unsigned event, uint32_t flags, void *user,
                       struct vbi_op **notice);

/* The three steps of closing an endpoint. The last drops the program's reference. */
void vbi_ep_begin_closing(vb_ep *ep, int64_t deadline);
int vbi_ep_close_result(vb_ep *ep);
void vbi_ep_release(vb_ep *ep);

/* End and release @ep at once, and tell the peer why. */
void vbi_ep_abort(vb_ep *ep, enum vbi_reason reason, const char *text);

/* After @ep's connection has ended: send BYE, and stop the handshakes that are under way. */
void vbi_ep_finish_session(vb_ep *ep, enum vbi_reason reason, const char *text);

/* End at once the peer's access to our memory, through any link that was made for it. */
void vbi_ep_revoke(vb_ep *ep);
