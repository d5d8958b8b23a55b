/* The public calls that register memory with a context's cards, and free it. */
#include "api/context.h"
#include "base/settings.h"
#include "protocol/outcome.h"
#include "transport/memlock.h"

#include <verbena/transfer.h>

enum {
    RIGHTS = VB_MEM_GET | VB_MEM_PUT | VB_MEM_ATOMIC
};

static int check_call(const char *call, vb_ctx *ctx, size_t len, const vb_mem_options *given,
                      uint32_t known_flags, vb_mem_options *options, vb_mem **mem)
{
    if (mem)
        *mem = NULL;
    VBI_TRY(vbi_ctx_check(mem ? ctx : NULL, call));
    VBI_TRY(VBI_READ_OPTIONS(options, given, known_flags, vb_mem_options));
    if (!len || len > PTRDIFF_MAX)
        return vbi_fail(VB_EINVAL, "argument", "%s cannot make a region of %zu bytes", call, len);
    if (options->device && !options->device[0])
        options->device = NULL;
    return 0;
}

static int create_on_host(vb_ctx *ctx, void *base, size_t len, const vb_mem_options *options,
                          vb_mem **mem)
{
    struct vbi_worker *worker = &ctx->worker;
    if (options->device)
        return vbi_fail(VB_EINVAL, "options",
                        "only device memory has a device; register it with VB_MEM_DEVICE or as a "
                        "dma-buf, or name no device");
    if (base && vbi_device_index_overlaps(&worker->domain->device_index, base, len))
        return vbi_fail(VB_EINVAL, "argument",
                        "the %zu bytes at %p overlap a region of device memory; register them as "
                        "device memory too",
                        len, base);
    int rc = vbi_mem_create(worker->domain, base, len, options->flags, mem);
    if (rc != VB_ELIMIT || !vbi_memlock_reclaim(vbi_now() + worker->tuning.timeout_ms * VBI_MS))
        return rc;
    rc = vbi_mem_create(worker->domain, base, len, options->flags, mem);
    vbi_memlock_lend_again();
    return rc;
}

/* When this returns, any call that had looked a region up has also counted as its user. */
static void review_checks(struct vbi_domain *domain)
{
    pthread_mutex_lock(&domain->workers_lock);
    VBI_EACH (worker, &domain->workers, struct vbi_worker, domain_node) {
        vbi_worker_enter(worker);
        VBI_EACH (conn, &worker->conns, struct vbi_conn, node)
            vbi_conn_review_checks(conn);
        vbi_worker_leave(worker);
    }
    pthread_mutex_unlock(&domain->workers_lock);
}

static int create_on_device(vb_ctx *ctx, struct vbi_device_range range,
                            const vb_mem_options *options, vb_mem **mem)
{
    range.pci_address = options->device;
    VBI_TRY(vbi_thread_know());
    VBI_TRY(vbi_mem_create_on_device(ctx->worker.domain, &range, options->flags & RIGHTS, mem));
    review_checks(ctx->worker.domain);
    return 0;
}

int vb_mem_alloc(vb_ctx *ctx, size_t len, const vb_mem_options *given, vb_mem **mem)
{
    vb_mem_options options = {0};
    VBI_TRY(check_call("vb_mem_alloc()", ctx, len, given, RIGHTS | VB_MEM_KEEP, &options, mem));
    return create_on_host(ctx, NULL, len, &options, mem);
}

int vb_mem_register(vb_ctx *ctx, void *base, size_t len, const vb_mem_options *given, vb_mem **mem)
{
    vb_mem_options options = {0};
    VBI_TRY(check_call("vb_mem_register()", base ? ctx : NULL, len, given, RIGHTS | VB_MEM_DEVICE,
                       &options, mem));
    if (!(options.flags & VB_MEM_DEVICE))
        return create_on_host(ctx, base, len, &options, mem);
    return create_on_device(ctx, (struct vbi_device_range){.address = base, .len = len, .fd = -1},
                            &options, mem);
}

int vb_mem_register_dmabuf(vb_ctx *ctx, int fd, uint64_t offset, size_t len, void *address,
                           const vb_mem_options *given, vb_mem **mem)
{
    vb_mem_options options = {0};
    VBI_TRY(check_call("vb_mem_register_dmabuf()", ctx, len, given, RIGHTS | VB_MEM_DEVICE,
                       &options, mem));
    if (fd < 0)
        return vbi_fail(VB_EINVAL, "argument", "the dma-buf's descriptor, %d, is not open", fd);
    struct vbi_device_range range = {.address = address, .len = len, .fd = fd, .offset = offset};
    return create_on_device(ctx, range, &options, mem);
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
    bool is_on_device = mem->device_memory;
    if (is_on_device) { /* A call that names no region may be about to choose this one. */
        vbi_device_index_mark(&domain->device_index, mem, true);
        review_checks(domain);
    }
    unsigned users = count_users(mem);
    if (users && is_on_device)
        vbi_device_index_mark(&domain->device_index, mem, false);
    if (users)
        return vbi_fail(VB_EBUSY, "memory-in-use",
                        "%u operation%s using the region; wait for events, or for vb_flush()",
                        users, users == 1 ? " is" : "s are");

    pthread_mutex_lock(&domain->lock);
    vbi_unlist(&mem->node);
    pthread_mutex_unlock(&domain->lock);
    vbi_mem_destroy(mem);
    if (is_on_device && !vbi_domain_has_device_memory(domain))
        review_checks(domain);
    return 0;
}
