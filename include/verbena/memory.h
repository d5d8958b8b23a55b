/* Verbena: registered memory and keys. Include <verbena.h>. */
#ifndef VERBENA_MEMORY_H
#define VERBENA_MEMORY_H

#include <verbena/base.h>

/* What peers that hold a region's key may do. By default, nothing. */
#define VB_MEM_GET 0x100u
#define VB_MEM_PUT 0x200u
#define VB_MEM_ATOMIC 0x400u

/* vb_mem_register(): the base is a device pointer, as of a GPU. Since 1.1. */
#define VB_MEM_DEVICE 0x800u

/* Since 1.1. The bytes of vb_mem_alloc() outlast the region. */
#define VB_MEM_KEEP 0x1000u

/* No key is longer than this. */
#define VB_KEY_MAX 256

/* Options of vb_mem_alloc(), vb_mem_register() and vb_mem_register_dmabuf(). */
typedef struct vb_mem_options {
    uint32_t size;
    uint32_t flags; /* VB_MEM_GET, VB_MEM_PUT, VB_MEM_ATOMIC; VB_MEM_KEEP or VB_MEM_DEVICE */
    /*
     * Since 1.1. For device memory: the device's PCI address, as in "0000:3b:00.0". Transfers then
     * prefer the cards that are nearest to it.
     */
    const char *device;
} vb_mem_options;
#define VB_MEM_OPTIONS(...) VB_MAKE_(vb_mem_options, __VA_ARGS__)

/**
 * Allocate @len bytes of zeroed, page-aligned, registered memory: the fastest kind.
 *
 * It is registered with each working card of the context, and with one that was down at vb_open()
 * once a connection needs that. Each registration counts against the memlock limit. A region may be
 * larger than a card's max_region_bytes. It is not mapped in a forked child.
 *
 * With VB_MEM_KEEP, since 1.1, vb_mem_free() and vb_close() end all access by peers, but leave the
 * bytes mapped and unchanged. You then call madvise() with MADV_REMOVE, and munmap(), on the @len
 * bytes. Without the first, the pages may stay in use until the context closes.
 */
VB_API int vb_mem_alloc(vb_ctx *ctx, size_t len, const vb_mem_options *options, vb_mem **mem);

/**
 * Register @len bytes of your own memory. Until vb_mem_free(), keep them mapped, and writable if
 * they were.
 *
 * If any of them cannot be pinned for writing, as in a PROT_READ mapping, the region is read-only.
 * It serves for sends, puts and VB_MEM_GET. VB_MEM_PUT and VB_MEM_ATOMIC then give VB_EINVAL, and a
 * call that names the region and would write to it gives VB_EACCESS, having done nothing.
 *
 * With VB_MEM_DEVICE it is device memory, as for vb_mem_register_dmabuf(). The card's driver must
 * take device pointers, as with nvidia-peermem; VB_ENOTSUP means that it does not.
 */
VB_API int vb_mem_register(vb_ctx *ctx, void *base, size_t len, const vb_mem_options *options,
                           vb_mem **mem);

/**
 * Register device memory, as of a GPU: the @len bytes at @offset of the dma-buf @fd.
 *
 * Calls name its bytes by address, from @address on, which is usually the device pointer. That must
 * lie as far into a page as @offset does. With NULL the library reserves addresses, which
 * vb_mem_base() gives. You may close @fd afterwards.
 *
 * The processor never touches these bytes, whether or not a call names the region. Sends, receives,
 * puts, gets and lists work on them over RDMA, and new connections prefer that to shm. All buffers
 * of one call must lie in one region. Collective calls, multicast and the result of an atomic give
 * VB_ENOTSUP, having done nothing.
 *
 * While the region lasts, connections leave out any card that takes no dma-buf.
 *
 * Returns 0; or VB_ENOTSUP if no card takes it, or a connection has used one that does not.
 * Since 1.1.
 */
VB_API int vb_mem_register_dmabuf(vb_ctx *ctx, int fd, uint64_t offset, size_t len, void *address,
                                  const vb_mem_options *options, vb_mem **mem);

/**
 * Return the names of the cards nearest to a region's device, as in "mlx5_0,mlx5_1".
 *
 * The text belongs to @mem. It is NULL unless the region's options named a device. Since 1.1.
 */
VB_API const char *vb_mem_cards(const vb_mem *mem);

/**
 * Deregister a region, and free its memory if vb_mem_alloc() made it without VB_MEM_KEEP.
 * NULL does nothing.
 *
 * Its key stops working: a peer that uses it fails its endpoint.
 *
 * Returns 0; or VB_EBUSY, having done nothing, while one of your own operations has a buffer in the
 * region, whether or not it names the region.
 */
VB_API int vb_mem_free(vb_mem *mem);

/**
 * Return the address of a region's first byte.
 */
VB_API void *vb_mem_base(const vb_mem *mem);

/**
 * Return the key with which peers access a region, and store its length in @len.
 *
 * The bytes belong to @mem. Send them like any other data; there is nothing to unpack or free.
 * A key guards against mistakes, not against a hostile peer of the same context.
 */
VB_API const void *vb_mem_key(const vb_mem *mem, size_t *len);

/**
 * Check that the @len bytes at @key, as a peer sent them, are one whole key.
 *
 * Stores the length of its region in @region_len, unless that is NULL.
 */
VB_API int vb_key_check(const void *key, size_t len, uint64_t *region_len);

#endif
