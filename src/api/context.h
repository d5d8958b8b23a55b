/* A context: the data path and the private thread, and what joins them. */
#pragma once

#include "base/fork.h"
#include "connect/session.h"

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
    struct vbi_list unreported; /* vb_ep: a request whose event is due */
    struct vbi_list closed;     /* vb_ep: still named by the last batch of events */
    uint64_t last_request;
    bool did_requests_lead; /* requests came first in the last batch, and filled it */
    struct vbi_worker worker;
    struct vbi_agent agent;
};

/* Fail if @ctx is NULL or belongs to a parent process. @call is for the message. */
VBI_COLD int vbi_ctx_refuse(const vb_ctx *ctx, const char *call);
static inline int vbi_ctx_check(const vb_ctx *ctx, const char *call)
{
    return ctx && ctx->forks == vbi_forks ? 0 : vbi_negative(vbi_ctx_refuse(ctx, call));
}

/* The context's methods and ports, narrowed by @options. `ports` is borrowed from those. */
int vbi_ctx_terms(vb_ctx *ctx, const vb_ep_options *options, struct vbi_terms *terms);

static inline void vbi_ctx_lock(vb_ctx *ctx)
{
    vbi_loop_enter(&ctx->agent.loop);
}

static inline void vbi_ctx_unlock(vb_ctx *ctx)
{
    vbi_loop_leave(&ctx->agent.loop);
}
