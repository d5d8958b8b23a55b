/* Protection domains, memory regions and memory windows. */
#include "base/raw.h"
#include "control/region.h"
#include "engine/requester.h"
#include "memory/backing.h"
#include "memory/dmabuf.h"
#include "memory/key_check.h"
#include "memory/windows.h"
#include "verbs/entry.h"
#include "verbs/ops.h"

#include <inttypes.h>
#include <unistd.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

enum {
    KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE | IBV_ACCESS_MW_BIND |
                   IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB,
    DMABUF_ACCESS = IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE | IBV_ACCESS_RELAXED_ORDERING
};

/* What a registration covers. */
struct span {
    struct ibv_pd *pd;
    void *address; /* in a dma-buf, the offset */
    size_t length;
    uint64_t iova;
    unsigned access;
    const int *dmabuf_fd; /* NULL for the program's own memory */
};

MODEL_EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    if (ENTER_TO_CREATE(ibv_alloc_pd, context, KIND_PD))
        return NULL;
    struct pd *pd = calloc(1, sizeof(*pd));
    if (!pd)
        return verb_leave_with(NULL, ENOMEM);
    pd->id = shared_serial();
    pd->ibv = (struct ibv_pd){context, pd->id};
    object_add(&pd->object, KIND_PD, context_of(context));
    return verb_leave_with(pd, 0);
}

MODEL_EXPORT int ibv_dealloc_pd(struct ibv_pd *ibv)
{
    struct pd *pd = (struct pd *)ibv;
    int result;
    if (!verb_enter_to_destroy("ibv_dealloc_pd", &pd->object, &result))
        return result;
    object_remove(&pd->object);
    free(pd);
    return verb_leave(0);
}

static int check_span(const char *call, const struct span *span)
{
    unsigned access = span->access & ~IBV_ACCESS_OPTIONAL_RANGE;
    unsigned writing = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
    if (access & IBV_ACCESS_ON_DEMAND)
        return model_refuse(EOPNOTSUPP, "%s: the device has no on-demand paging", call);
    if (access & ~KNOWN_ACCESS)
        return model_refuse(EINVAL, "%s: unknown access flags %#x", call, access & ~KNOWN_ACCESS);
    if (writing && !(access & IBV_ACCESS_LOCAL_WRITE))
        return model_refuse(EINVAL, "%s: %s needs IBV_ACCESS_LOCAL_WRITE too", call,
                            access_flag_name(writing));
    if (!span->length || span->length > UINTPTR_MAX - (uintptr_t)span->address)
        return model_refuse(EINVAL, "%s: cannot register %zu bytes at %p", call, span->length,
                            span->address);
    const struct model_device *device = context_of(span->pd->context)->device;
    if (span->length > device->max_mr_size)
        return model_refuse(EINVAL,
                            "%s: %zu bytes exceed the max_mr_size of %s, which is %" PRIu64
                            "; register them in parts",
                            call, span->length, device->name, device->max_mr_size);
    return 0;
}

static int check_dmabuf_span(const char *call, const struct span *span)
{
    uint64_t offset = (uintptr_t)span->address;
    int error = check_feature(call, span->pd->context, MODEL_DMABUF);
    if (error)
        return error;
    if ((offset ^ span->iova) % getpagesize())
        return model_refuse(
            EINVAL, "%s: iova %#" PRIx64 " and offset %#" PRIx64 " must be equally far into a page",
            call, span->iova, offset);
    if (span->access & ~DMABUF_ACCESS)
        return model_refuse(EINVAL,
                            "%s: a dma-buf cannot have access flags %#x; it takes only local "
                            "write, remote read, write and atomic, and relaxed ordering",
                            call, span->access & ~DMABUF_ACCESS);
    return 0;
}

/* As with a peer memory client in the kernel, the range is device memory if a driver claims it. */
static int open_peer_memory(const struct span *span, uint64_t *offset)
{
    if (context_of(span->pd->context)->device->without & MODEL_PEER_MEMORY)
        return -1;
    return backing_open_device_memory((uintptr_t)span->address, span->length, offset);
}

/* Find the memory for @mr. Only the host's is added to its pinned bytes. */
static int find_memory(const char *call, const struct span *span, struct mr *mr)
{
    uintptr_t address = (uintptr_t)span->address;
    struct place *place = &mr->grant.place;
    if (span->dmabuf_fd)
        return dmabuf_attach(
            call, &(struct dmabuf_range){*span->dmabuf_fd, address, span->length, span->iova},
            &mr->dmabuf, place);

    bool writable = span->access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    const char *problem = backing_find(address, span->length, writable, place, &mr->is_shared);
    struct dmabuf_range range = {.length = span->length, .iova = address};
    if (problem && (range.fd = open_peer_memory(span, &range.offset)) >= 0) {
        int error = dmabuf_attach(call, &range, &mr->dmabuf, place);
        raw_close(range.fd);
        mr->is_shared = true;
        return error;
    }
    int error = object_pin(&mr->object, call, address, span->length);
    if (!error && !problem)
        return 0;
    backing_release(place);
    object_unpin(&mr->object);
    return error ? error
                 : model_refuse(EFAULT, "%s: some of the %zu bytes at %p %s", call, span->length,
                                span->address, problem);
}

/* Fill in the grant of @mr, and what it says about the memory. */
static int prepare_region(const char *call, const struct span *span, struct mr *mr)
{
    int error = span->dmabuf_fd ? check_dmabuf_span(call, span) : 0;
    if (error || (error = check_span(call, span)))
        return error;
    mr->grant = (struct grant){.pd = ((struct pd *)span->pd)->id,
                               .iova = span->access & IBV_ACCESS_ZERO_BASED ? 0 : span->iova,
                               .length = span->length,
                               .access = (span->access & KNOWN_ACCESS) | ACCESS_LOCAL};
    mr->has_address = !span->dmabuf_fd;
    return find_memory(call, span, mr);
}

static void start_region(struct mr *mr, const struct span *span, uint32_t key)
{
    mr->ibv =
        (struct ibv_mr){span->pd->context, span->pd, span->address, span->length, key, key, key};
    ((struct pd *)span->pd)->object.users++;
    if (span->access & IBV_ACCESS_LOCAL_WRITE && !mr->dmabuf)
        TELL_VALGRIND(MAKE_MEM_DEFINED_IF_ADDRESSABLE, span->address, span->length);
    mr_grant(mr);
}

static void end_region(struct mr *mr, bool keeps_holes)
{
    mr_revoke(mr, keeps_holes);
    backing_release(&mr->grant.place);
    if (mr->dmabuf)
        dmabuf_detach(mr->dmabuf);
    object_unpin(&mr->object);
    ((struct pd *)mr->ibv.pd)->object.users--;
}

static int register_region(const char *call, struct mr *mr, const struct span *span)
{
    uint32_t key = mr ? key_create() : 0;
    if (!key)
        return refuse_no_memory(call);
    int error = prepare_region(call, span, mr);
    if (error) {
        key_destroy(key);
        return error;
    }
    object_add(&mr->object, KIND_MR, context_of(span->pd->context));
    bindings_start(key);
    start_region(mr, span, key);
    return 0;
}

MODEL_EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length,
                                             uint64_t iova, unsigned access)
{
    if (ENTER_TO_CREATE(ibv_reg_mr, pd->context, KIND_MR))
        return NULL;
    struct span span = {pd, address, length, iova, access, NULL};
    struct mr *mr = calloc(1, sizeof(*mr));
    return verb_leave_with(mr, register_region("ibv_reg_mr", mr, &span));
}

MODEL_EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                              uint64_t iova, int fd, int access)
{
    if (ENTER_TO_CREATE(ibv_reg_dmabuf_mr, pd->context, KIND_MR))
        return NULL;
    struct span span = {pd, (void *)offset, length, iova, access, &fd};
    struct mr *mr = calloc(1, sizeof(*mr));
    return verb_leave_with(mr, register_region("ibv_reg_dmabuf_mr", mr, &span));
}

MODEL_EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length,
                                            uint64_t iova, int access)
{
    return ibv_reg_mr_iova2(pd, address, length, iova, access);
}

MODEL_EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, address, length, (uintptr_t)address, access);
}

static int check_no_windows(const char *call, const struct mr *mr)
{
    if (!bindings_exist(mr->ibv.lkey))
        return 0;
    return model_refuse(EBUSY, "%s: a memory window is still bound to region %#x", call,
                        mr->ibv.lkey);
}

/* A card pins new pages only with CHANGE_TRANSLATION, so otherwise the holes stay. */
static int register_again(struct mr *mr, const struct span *span, int flags)
{
    struct mr next = {0};
    int error = check_no_windows("ibv_rereg_mr", mr);
    if (error || (error = prepare_region("ibv_rereg_mr", span, &next)))
        return error;
    end_region(mr, !(flags & IBV_REREG_MR_CHANGE_TRANSLATION));
    mr_pass_holes(mr, &next.grant);
    mr->grant = next.grant;
    mr->dmabuf = next.dmabuf;
    mr->is_shared = next.is_shared;
    mr->object.pinned_bytes = next.object.pinned_bytes;
    start_region(mr, span, mr->ibv.lkey);
    return 0;
}

MODEL_EXPORT int ibv_rereg_mr(struct ibv_mr *ibv, int flags, struct ibv_pd *pd, void *address,
                              size_t length, int access)
{
    struct mr *mr = (struct mr *)ibv;
    struct span span = {
        ibv->pd, ibv->addr, ibv->length, mr->grant.iova, mr->grant.access & KNOWN_ACCESS, NULL};
    if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
        span = (struct span){span.pd, address, length, (uintptr_t)address, span.access, NULL};
    if (flags & IBV_REREG_MR_CHANGE_PD)
        span.pd = pd;
    if (flags & IBV_REREG_MR_CHANGE_ACCESS)
        span.access = access;
    if (!mr->has_address) {
        model_refuse(EINVAL, "ibv_rereg_mr: region %#x is a dma-buf's; register it anew",
                     ibv->lkey);
        return IBV_REREG_MR_ERR_INPUT;
    }
    if (!flags || (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) || !span.pd ||
        span.pd->context != ibv->context || (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS))) {
        model_refuse(EINVAL, "ibv_rereg_mr: flags %#x do not fit the other arguments", flags);
        return IBV_REREG_MR_ERR_INPUT;
    }
    /* Whatever is wrong, the old region stays valid. */
    if (ENTER_OBJECT(ibv_rereg_mr, &mr->object) || verb_leave(register_again(mr, &span, flags)))
        return IBV_REREG_MR_ERR_INPUT;
    return 0;
}

MODEL_EXPORT int ibv_dereg_mr(struct ibv_mr *ibv)
{
    struct mr *mr = (struct mr *)ibv;
    int result;
    if (!verb_enter_to_destroy("ibv_dereg_mr", &mr->object, &result))
        return result;
    if (check_no_windows("ibv_dereg_mr", mr))
        return verb_leave(EBUSY);
    end_region(mr, false);
    bindings_end(ibv->lkey);
    key_destroy(ibv->lkey);
    object_remove(&mr->object);
    free(mr);
    return verb_leave(0);
}

struct ibv_mw *op_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    if (check_limit("ibv_alloc_mw", "the type", type, IBV_MW_TYPE_1, IBV_MW_TYPE_2) ||
        check_feature("ibv_alloc_mw", pd->context, MODEL_WINDOWS) ||
        ENTER_TO_CREATE(ibv_alloc_mw, pd->context, KIND_MW))
        return NULL;
    struct mw *mw = calloc(1, sizeof(*mw));
    uint32_t key = mw ? key_create() : 0;
    if (!key)
        return verb_leave_with(mw, refuse_no_memory("ibv_alloc_mw"));
    bindings_start(key);
    mw->ibv = (struct ibv_mw){pd->context, pd, key, key, type};
    ((struct pd *)pd)->object.users++;
    object_add(&mw->object, KIND_MW, context_of(pd->context));
    return verb_leave_with(mw, 0);
}

int op_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
    struct ibv_send_wr wr = {.wr_id = bind->wr_id,
                             .opcode = IBV_WR_BIND_MW,
                             .send_flags = bind->send_flags,
                             .bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info}};
    int error = requester_post_all((struct qp *)qp, &wr);
    if (!error)
        mw->rkey = wr.bind_mw.rkey;
    return error;
}

int op_dealloc_mw(struct ibv_mw *ibv)
{
    struct mw *mw = (struct mw *)ibv;
    int result;
    if (!verb_enter_to_destroy("ibv_dealloc_mw", &mw->object, &result))
        return result;
    bindings_end(ibv->handle); /* First, so that no bind can grant the key again. */
    key_revoke(ibv->handle);
    key_destroy(ibv->handle);
    ((struct pd *)ibv->pd)->object.users--;
    object_remove(&mw->object);
    free(mw);
    return verb_leave(0);
}

/* No page is pinned, so a fork needs no care. */

MODEL_EXPORT int ibv_fork_init(void)
{
    return 0;
}

MODEL_EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}
