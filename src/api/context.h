/* A context: the data path and the private thread, and what joins them. */
#pragma once

#include "base/fork.h"
#include "connect/session.h"
#include "protocol/waiters.h"
#include "status/server.h"

#include <verbena/context.h>

/* A listener, a group or a multicast membership: an object that closes with its context. */
struct vbi_member {
    struct vbi_node node;
    /* Make the endpoint for a session that a peer began. NULL if that failed. */
    vb_ep *(*claim)(struct vbi_member *member, struct vbi_session *session);
    int (*alerted)(struct vbi_member *member, vb_ep *ep, const uint8_t *alert); /* groups only */
    void (*on_signal)(struct vbi_member *member);     /* after vbi_worker_signal(); may be NULL */
    void (*begin_closing)(struct vbi_member *member); /* before the endpoints; may be NULL */
    void (*close)(struct vbi_member *member);         /* after them; may be NULL */
};

struct vb_ctx {
    unsigned forks;      /* vbi_forks when it was opened */
    vb_options *options; /* in force */
    bool is_closing;
    int64_t close_by;
    atomic_bool is_woken;
    struct vbi_list members;
    struct vbi_list shown_calls; /* vbi_wait; see VBI_SHOW_CALL() */
    struct vbi_list unreported;  /* vb_ep: a request whose event is due */
    uint64_t last_request, last_ep_id;
    uint32_t number;        /* among the contexts of this process */
    int poll_fd;            /* vb_fd(), or -1 until that is needed */
    bool did_requests_lead; /* requests came first in the last batch, and filled it */
    struct vbi_worker worker;
    struct vbi_agent agent;
    struct vbi_status_server status; /* the private thread's */
};

/* Fail if @ctx is NULL or belongs to a parent process. @call is for the message. */
VBI_COLD int vbi_ctx_refuse(const vb_ctx *ctx, const char *call);
static inline int vbi_ctx_check(const vb_ctx *ctx, const char *call)
{
    return ctx && ctx->forks == vbi_forks ? 0 : vbi_negative(vbi_ctx_refuse(ctx, call));
}

/* For a thread that is not favoured: vbi_ctx_check(), and then take the data path's lock. */
int vbi_ctx_acquire(vb_ctx *ctx, const char *call);

static inline int vbi_ctx_enter(vb_ctx *ctx, const char *call)
{
    if (!ctx)
        return vbi_negative(vbi_ctx_refuse(NULL, call));
    return VBI_LIKELY(vbi_worker_enter_favoured(&ctx->worker)) ? 0 : vbi_ctx_acquire(ctx, call);
}

static inline void vbi_ctx_leave(vb_ctx *const *ctx)
{
    vbi_worker_leave(&(*ctx)->worker);
}

/*
 * Begin a public call: return if @ctx may not be used, and else hold the data path's lock until the
 * end of the block. It does not nest.
 */
#define VBI_ENTER(ctx, call)              \
    vb_ctx *const asked_ = (ctx);         \
    VBI_TRY(vbi_ctx_enter(asked_, call)); \
    __attribute__((cleanup(vbi_ctx_leave), unused)) vb_ctx *const entered_ = asked_

/* Give up that lock to block on something else, and take it again. vb_close() waits for both. */
void vbi_ctx_step_out(vb_ctx *ctx);
void vbi_ctx_step_in(vb_ctx *ctx);

static inline void vbi_ctx_hide_call(struct vbi_wait *call)
{
    vbi_unlist(&call->node);
}

/* Have `verbena status` show a call that steps out, until the end of the block. */
#define VBI_SHOW_CALL(ctx, call)                                           \
    __attribute__((cleanup(vbi_ctx_hide_call))) struct vbi_wait shown_ = { \
        .name = (call), .started = vbi_now(), .thread = vbi_self};         \
    vbi_append(&(ctx)->shown_calls, &shown_.node)

/* Whether a vb_poll() may have something to return. */
static inline bool vbi_ctx_has_events(const vb_ctx *ctx)
{
    return !vbi_list_empty(&ctx->worker.ready) || !vbi_list_empty(&ctx->unreported) ||
           ctx->is_woken || ctx->is_closing || vbi_interrupt_is_in_force(&ctx->worker.interrupt);
}

/* Fail if another thread has begun vb_close(). */
int vbi_ctx_check_open(const vb_ctx *ctx, const char *call);

/* The context's methods and ports, narrowed by @options. `ports` is borrowed from those. */
int vbi_ctx_terms(vb_ctx *ctx, const vb_ep_options *options, struct vbi_terms *terms);

/* The private thread's lock, which is taken after the data path's. */
static inline void vbi_ctx_lock(vb_ctx *ctx)
{
    vbi_loop_enter(&ctx->agent.loop);
}

static inline void vbi_ctx_unlock(vb_ctx *ctx)
{
    vbi_loop_leave(&ctx->agent.loop);
}
