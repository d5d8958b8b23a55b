/* The public calls that register memory with a context's cards, and free it. */
#include "api/context.h"
#include "base/settings.h"
#include "protocol/outcome.h"
#include "transport/memlock.h"

#include <verbena/transfer.h>

static int create(const char *call, vb_ctx *ctx, void *base, size_t len,
                  const vb_mem_options *given, vb_mem **mem)
{
    vb_mem_options options = {0};
    if (mem)
        *mem = NULL;
    VBI_TRY(vbi_ctx_check(mem ? ctx : NULL, call));
    uint32_t known_flags = VB_MEM_GET | VB_MEM_PUT | VB_MEM_ATOMIC | (base ? 0 : VB_MEM_KEEP);
    VBI_TRY(VBI_READ_OPTIONS(&options, given, known_flags, vb_mem_options));
    if (!len || len > PTRDIFF_MAX)
        return vbi_fail(VB_EINVAL, "argument", "%s cannot make a region of %zu bytes", call, len);
    struct vbi_worker *worker = &ctx->worker;
    int rc = vbi_mem_create(worker->domain, base, len, options.flags, mem);
    if (rc != VB_ELIMIT || !vbi_memlock_reclaim(vbi_now() + worker->tuning.timeout_ms * VBI_MS))
        return rc;
    rc = vbi_mem_create(worker->domain, base, len, options.flags, mem);
    vbi_memlock_lend_again();
    return rc;
}

int vb_mem_alloc(vb_ctx *ctx, size_t len, const vb_mem_options *options, vb_mem **mem)
{
    return create("vb_mem_alloc()", ctx, NULL, len, options, mem);
}

int vb_mem_register(vb_ctx *ctx, void *base, size_t len, const vb_mem_options *options,
                    vb_mem **mem)
{
    return create("vb_mem_register()", base ? ctx : NULL, base, len, options, mem);
}

/* In every context that shares the domain. */
static unsigned count_users(const vb_mem *mem)
{
    struct vbi_domain *domain = mem->region.domain;
    unsigned count = 0;
    pthread_mutex_lock(&domain->workers_lock);
    VBI_EACH (worker, &domain->workers, struct vbi_worker, domain_node) {
        if (!worker->background.has_open_ops)
            continue;
        vbi_worker_enter(worker);
        count += vbi_ops_relying_on(worker, mem);
        vbi_worker_leave(worker);
    }
    pthread_mutex_unlock(&domain->workers_lock);
    return count + mem->users;
}

int vb_mem_free(vb_mem *mem)
{
    if (!mem)
        return 0;
    struct vbi_domain *domain = mem->region.domain;
    if (domain->forks != vbi_forks)
        return vbi_fail(VB_EINVAL, "fork",
                        "vb_mem_free() was called in a child on a region from before fork(); that "
                        "stays the parent's");
    VBI_TRY(vbi_thread_know());
    unsigned users = count_users(mem);
    if (users)
        return vbi_fail(VB_EBUSY, "memory-in-use",
                        "%u operation%s using the region; wait for events, or for vb_flush()",
                        users, users == 1 ? " is" : "s are");

    pthread_mutex_lock(&domain->lock);
    vbi_unlist(&mem->node);
    pthread_mutex_unlock(&domain->lock);
    vbi_mem_destroy(mem);
    return 0;
}
