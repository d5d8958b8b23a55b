/*
 * The buffer verbs of recent rdma-core. A buffer is ordinary memory, as with every provider
 * that has no allocator of its own.
 *
 * Older headers lack these types and newer ones have them, so this file includes neither.
 */
#include "model/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

struct ibv_pd;
struct ibv_mr;

/* Opaque to programs. */
struct buffer {
    struct ibv_pd *pd;
    void *address;
    size_t size;
};

/* struct ibv_mr_init_attr. A caller's may be shorter, so a field is read only if its bit is set. */
struct registration {
    size_t length;
    int access;
    uint64_t comp_mask, iova;
    void *address;
    int fd;
    uint64_t fd_offset;
    void *dma_handle;
    struct buffer *buffer;
};

enum {
    HAS_IOVA = 1 << 0,
    HAS_ADDRESS = 1 << 1,
    HAS_FD = 1 << 2,
    HAS_FD_OFFSET = 1 << 3,
    HAS_BUFFER = 1 << 5,
    KNOWN_FIELDS = HAS_IOVA | HAS_ADDRESS | HAS_FD | HAS_FD_OFFSET | HAS_BUFFER
};

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                unsigned access);
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access);
EXPORT void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct buffer **out);
EXPORT void ibv_free_buf(struct buffer *buffer);
EXPORT int ibv_export_buf_dmabuf_fd(struct buffer *buffer);
EXPORT struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct registration *attr);
EXPORT struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct buffer *buffer, void *address,
                                     size_t length, int access);

void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct buffer **out)
{
    void *address;
    struct buffer *buffer = malloc(sizeof(*buffer));
    if (!buffer || posix_memalign(&address, getpagesize(), size)) {
        free(buffer);
        model_refuse(ENOMEM, "ibv_alloc_buf: no memory for %zu bytes", size);
        return NULL;
    }
    *buffer = (struct buffer){pd, address, size};
    *out = buffer;
    return address;
}

void ibv_free_buf(struct buffer *buffer)
{
    free(buffer->address);
    free(buffer);
}

int ibv_export_buf_dmabuf_fd(struct buffer *buffer)
{
    model_refuse(ENODATA, "ibv_export_buf_dmabuf_fd: the buffer at %p is ordinary memory",
                 buffer->address);
    return -1;
}

static int check_buffer(const char *call, struct ibv_pd *pd, const struct registration *attr)
{
    const struct buffer *buffer = attr->buffer;
    size_t offset = (uintptr_t)attr->address - (uintptr_t)buffer->address;
    if (buffer->pd != pd)
        return model_refuse(EINVAL, "%s: the buffer belongs to another protection domain", call);
    if (offset > buffer->size || attr->length > buffer->size - offset)
        return model_refuse(EINVAL, "%s: %zu bytes at %p are not within the buffer of %zu at %p",
                            call, attr->length, attr->address, buffer->size, buffer->address);
    return 0;
}

static int check_registration(const char *call, struct ibv_pd *pd, const struct registration *attr)
{
    uint64_t mask = attr->comp_mask;
    if (mask & ~KNOWN_FIELDS)
        return model_refuse(EOPNOTSUPP, "%s: the device has nothing for comp_mask bits %#" PRIx64,
                            call, mask & ~KNOWN_FIELDS);
    if (!(mask & HAS_ADDRESS) || (mask & (HAS_FD | HAS_FD_OFFSET)))
        return model_refuse(EINVAL,
                            "%s: comp_mask needs either IBV_REG_MR_MASK_ADDR, or _FD with "
                            "_FD_OFFSET and _IOVA",
                            call);
    return mask & HAS_BUFFER ? check_buffer(call, pd, attr) : 0;
}

static struct ibv_mr *register_memory(const char *call, struct ibv_pd *pd,
                                      const struct registration *attr)
{
    if (attr->comp_mask == (HAS_FD | HAS_FD_OFFSET | HAS_IOVA))
        return ibv_reg_dmabuf_mr(pd, attr->fd_offset, attr->length, attr->iova, attr->fd,
                                 attr->access);
    if (check_registration(call, pd, attr))
        return NULL;
    uint64_t iova = attr->comp_mask & HAS_IOVA ? attr->iova : (uintptr_t)attr->address;
    return ibv_reg_mr_iova2(pd, attr->address, attr->length, iova, attr->access);
}

struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct registration *attr)
{
    return register_memory("ibv_reg_mr_ex", pd, attr);
}

struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct buffer *buffer, void *address,
                              size_t length, int access)
{
    return register_memory("ibv_reg_buf_mr", pd,
                           &(struct registration){.length = length,
                                                  .access = access,
                                                  .comp_mask = HAS_ADDRESS | HAS_BUFFER,
                                                  .address = address,
                                                  .buffer = buffer});
}
