#include "api/context.h"

#include <verbena/transfer.h>

int vbi_ctx_refuse(const vb_ctx *ctx, const char *call)
{
    if (!ctx)
        return vbi_fail(VB_EINVAL, "argument", "%s was given a NULL argument", call);
    return vbi_fail(VB_EINVAL, "fork",
                    "%s was called in a child on a context from before fork(); that stays the "
                    "parent's, so open another",
                    call);
}

int vbi_ctx_acquire(vb_ctx *ctx, const char *call)
{
    VBI_TRY(vbi_ctx_check(ctx, call));
    VBI_TRY(vbi_thread_know());
    if (atomic_load_explicit(&ctx->worker.lock.holder, memory_order_relaxed) == vbi_self)
        return vbi_fail(VB_EBUSY, "signal-handler",
                        "%s was called from a signal handler, in the middle of another call; use "
                        "vb_interrupt() there, and make this call once that has returned",
                        call);
    vbi_worker_acquire(&ctx->worker);
    return 0;
}

void vbi_ctx_step_out(vb_ctx *ctx)
{
    ctx->worker.waits.away++;
    vbi_worker_leave(&ctx->worker);
}

void vbi_ctx_step_in(vb_ctx *ctx)
{
    vbi_worker_enter(&ctx->worker);
    ctx->worker.waits.away--;
}

int vbi_ctx_check_open(const vb_ctx *ctx, const char *call)
{
    if (!ctx->is_closing)
        return 0;
    return vbi_fail(VB_ECANCELED, "closed", "%s ended because another thread closed the context",
                    call);
}

int vbi_ctx_terms(vb_ctx *ctx, const vb_ep_options *options, struct vbi_terms *terms)
{
    if (options->data_len > VB_DATA_MAX || (options->data_len && !options->data))
        return vbi_fail(
            VB_EINVAL, "argument",
            "private data can be at most %d bytes, at a pointer that is not NULL; %u were given",
            VB_DATA_MAX, options->data_len);
    *terms = (struct vbi_terms){
        .methods = ctx->agent.methods,
        .ports = options->ports && *options->ports ? (char *)options->ports : NULL,
        .max_message = options->max_message ? options->max_message : VB_MESSAGE_MAX,
        .data_len = options->data_len,
        .locality = vbi_locality_here()};
    if (options->data_len)
        memcpy(terms->data, options->data, options->data_len);
    bool has_xrc = vbi_agent_xrc_domain(&ctx->agent);
    VBI_TRY(vbi_methods_narrow(
        &terms->methods, options->methods && *options->methods ? options->methods : NULL, has_xrc));
    if (terms->methods.wants_xrc && !has_xrc && ctx->agent.iface)
        return vbi_fail(VB_EINVAL, "methods",
                        "xoob needs X queues, which are the context's; name it in vb_options");
    if (!(ctx->agent.transports & (VBI_HAS_RDMA | VBI_NO_CARD))) /* rdma was left out */
        terms->ports = NULL;
    if (!terms->ports)
        return 0;
    vbi_ctx_lock(ctx);
    int rc = vbi_selector_check(terms->ports, ctx->agent.host);
    vbi_ctx_unlock(ctx);
    if (!ctx->agent.iface)
        terms->ports = NULL;
    return rc;
}
