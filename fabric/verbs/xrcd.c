/* XRC domains. A shared one is named by a device and a file, and exists while it is open. */
#include "base/raw.h"
#include "model/explain.h"
#include "model/faults.h"
#include "shared/references.h"
#include "verbs/entry.h"
#include "verbs/ops.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static const char opening[] = "ibv_open_xrcd";

/* The top bit sets it apart from the serial number of a private domain. */
static uint64_t id_of(struct reference_name name)
{
    uint64_t id = 0;
    for (size_t i = 0; i < COUNT_OF(name.words); i++) {
        uint64_t stream = id ^ name.words[i];
        id = model_random(&stream);
    }
    return id | 1ULL << 63;
}

static int open_shared(struct xrcd *xrcd, const struct ibv_xrcd_init_attr *attr)
{
    struct stat file;
    if (fstat(attr->fd, &file))
        return model_refuse(EBADF, "%s: descriptor %d is not open", opening, attr->fd);
    struct reference_name name = {
        {context_of(xrcd->ibv.context)->device->index, file.st_dev, file.st_ino}};
    bool exists = reference_find(REFERENCE_TO_XRCD, name);
    if (!exists && !(attr->oflags & O_CREAT))
        return model_refuse(EAGAIN, "%s: that file has no domain, and oflags lacks O_CREAT",
                            opening);
    if (exists && (attr->oflags & O_EXCL))
        return model_refuse(EINVAL, "%s: that file has a domain, and oflags has O_EXCL", opening);
    xrcd->reference = reference_add(TABLE_REFERENCES, REFERENCE_TO_XRCD, name);
    if (!xrcd->reference)
        return refuse_no_memory(opening);
    xrcd->id = id_of(name);

    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", attr->fd);
    xrcd->fd = raw_open(path, O_PATH);
    return 0;
}

static int open_domain(struct xrcd *xrcd, struct ibv_context *context,
                       const struct ibv_xrcd_init_attr *attr)
{
    if (check_feature(opening, context, MODEL_XRC))
        return EOPNOTSUPP;
    if (attr->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS))
        return model_refuse(EINVAL, "%s: comp_mask must be IBV_XRCD_INIT_ATTR_FD | _OFLAGS",
                            opening);
    *xrcd = (struct xrcd){.ibv.context = context, .id = shared_serial(), .fd = -1};
    int error = attr->fd == -1 ? 0 : open_shared(xrcd, attr);
    if (!error)
        object_add(&xrcd->object, KIND_XRCD, context_of(context));
    return error;
}

struct ibv_xrcd *op_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
    if (ENTER(ibv_open_xrcd, context))
        return NULL;
    struct xrcd *xrcd = malloc(sizeof(*xrcd));
    return verb_leave_with(xrcd, xrcd ? open_domain(xrcd, context, attr) : ENOMEM);
}

int op_close_xrcd(struct ibv_xrcd *ibv)
{
    struct xrcd *xrcd = (struct xrcd *)ibv;
    int result;
    if (!verb_enter_to_destroy("ibv_close_xrcd", &xrcd->object, &result))
        return result;
    if (xrcd->reference)
        reference_drop(TABLE_REFERENCES, xrcd->reference);
    if (xrcd->fd >= 0)
        raw_close(xrcd->fd);
    object_remove(&xrcd->object);
    free(xrcd);
    return verb_leave(0);
}
