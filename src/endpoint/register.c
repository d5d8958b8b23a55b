/* The public calls that register memory with a context's cards. */
#include "base/settings.h"
#include "endpoint/context.h"

#include <verbena/transfer.h>

static int create(const char *call, vb_ctx *ctx, void *base, size_t len,
                  const vb_mem_options *given, vb_mem **mem)
{
    vb_mem_options options = {0};
    if (mem)
        *mem = NULL;
    int rc = vbi_ctx_check(mem ? ctx : NULL, call);
    if (rc == 0)
        rc = VBI_READ_OPTIONS(&options, given, VB_MEM_GET | VB_MEM_PUT | VB_MEM_ATOMIC,
                              vb_mem_options);
    if (rc < 0 || !ctx)
        return rc;
    if (!len || len > PTRDIFF_MAX)
        return vbi_fail(VB_EINVAL, "argument", "%s cannot make a region of %zu bytes", call, len);
    return vbi_mem_create(ctx->engine.domain, base, len, options.flags, mem);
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
