#include "transport/device_memory.h"

#include "base/fork.h"
#include "base/log.h"
#include "discover/pci.h"

#include <fcntl.h>
#include <sys/mman.h>

int vbi_device_memory_locate(struct vbi_device_memory *memory, const struct vbi_domain *domain,
                             const char *pci_address)
{
    struct vbi_pci_place place;
    unsigned nearness[VBI_DEVICES_MAX], best = 0;
    VBI_TRY(vbi_pci_find(pci_address, &place));
    for (unsigned i = 0; i < domain->device_count; i++) {
        nearness[i] = vbi_pci_nearness(&place, domain->devices[i]->name);
        if (!domain->devices[i]->is_standby) /* It may never come up. */
            best = VBI_MAX(best, nearness[i]);
    }
    uint32_t near_cards = 0;
    for (unsigned i = 0; i < domain->device_count; i++) {
        memory->far_cards |= (uint32_t)(nearness[i] < best) << i;
        near_cards |= (uint32_t)(nearness[i] >= best && !domain->devices[i]->is_standby) << i;
    }
    char names[VBI_CARD_NAMES_MAX];
    vbi_domain_name_cards(domain, near_cards, names);
    vbi_log("the cards nearest to %s: %s", place.path, names);
    memory->nearest_cards = strdup(names);
    return memory->nearest_cards ? 0 : vbi_no_memory();
}

/* No other buffer of the program's can then have these addresses. */
static int reserve_addresses(struct vbi_device_memory *memory, size_t len)
{
    size_t skip = memory->offset % (size_t)getpagesize();
    void *at = mmap(NULL, skip + len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at == MAP_FAILED)
        return vbi_fail_errno(errno, "cannot reserve addresses for %zu bytes", len);
    memory->reserved = at;
    memory->reserved_len = skip + len;
    memory->base = (uint8_t *)at + skip;
    return 0;
}

static int keep_dmabuf(struct vbi_device_memory *memory, const struct vbi_device_range *range)
{
    size_t page = (size_t)getpagesize();
    if (range->address && (uintptr_t)range->address % page != range->offset % page)
        return vbi_fail(VB_EINVAL, "alignment",
                        "the address %p and the offset %" PRIu64
                        " must lie equally far into a page of %zu bytes; give as the offset the "
                        "address less that of the dma-buf's first byte",
                        range->address, range->offset, page);
    memory->fd = VBI_FD_OPEN(fcntl(range->fd, F_DUPFD_CLOEXEC, 0));
    if (memory->fd < 0 && errno == EBADF)
        return vbi_fail(VB_EINVAL, "argument", "the dma-buf's descriptor, %d, is not open",
                        range->fd);
    if (memory->fd < 0)
        return vbi_fail_errno(errno, "cannot keep the descriptor of a dma-buf");
    return range->address ? 0 : reserve_addresses(memory, range->len);
}

int vbi_device_memory_open(const struct vbi_domain *domain, const struct vbi_device_range *range,
                           struct vbi_device_memory **out)
{
    if (!domain->device_count)
        return vbi_fail(VB_ENOTSUP, "device-memory",
                        "only an RDMA card can reach device memory, and this context has none "
                        "(see `verbena info` and VERBENA_TRANSPORTS); copy the bytes to host "
                        "memory");
    if (range->len > UINTPTR_MAX - (uintptr_t)range->address ||
        range->len > UINT64_MAX - range->offset)
        return vbi_fail(VB_EINVAL, "argument",
                        "%zu bytes at %p, and at offset %" PRIu64 ", pass the end of all addresses",
                        range->len, range->address, range->offset);
    struct vbi_device_memory *memory = *out = malloc(sizeof *memory);
    if (!memory)
        return vbi_no_memory();
    *memory = (struct vbi_device_memory){.base = range->address, .fd = -1, .offset = range->offset};
    return range->fd < 0 ? 0 : keep_dmabuf(memory, range);
}

void vbi_device_memory_close(struct vbi_device_memory *memory)
{
    if (!memory)
        return;
    if (memory->reserved)
        munmap(memory->reserved, memory->reserved_len);
    vbi_fd_close(memory->fd);
    free(memory->nearest_cards);
    free(memory);
}

int vbi_device_memory_register(const struct vbi_device_memory *memory, struct vbi_device *card,
                               uint8_t *bytes, size_t len, unsigned access,
                               struct vbi_registration *registration)
{
    if (memory->fd < 0)
        return card->transport->register_memory(card, bytes, len, access, registration);
    return card->transport->register_dmabuf(card, memory->fd,
                                            memory->offset + (uint64_t)(bytes - memory->base),
                                            bytes, len, access, registration);
}

int vbi_device_memory_fail(const struct vbi_device_memory *memory, const struct vbi_device *card,
                           size_t len, int err)
{
    bool is_dmabuf = memory->fd >= 0;
    if (!is_dmabuf && err == EFAULT)
        return vbi_fail(VB_ENOTSUP, "device-memory",
                        "the driver of %s knows no device memory of %zu bytes at %p; check those, "
                        "and load the vendor's peer-memory module, such as nvidia-peermem, or "
                        "register a dma-buf instead",
                        card->name, len, (void *)memory->base);
    /* A kernel that lacks the call gives the second, and one without the ioctl the last two. */
    if (is_dmabuf &&
        (err == EOPNOTSUPP || err == EPROTONOSUPPORT || err == ENOTTY || err == ENOSYS))
        return vbi_fail(VB_ENOTSUP, "device-memory",
                        "%s cannot register a dma-buf, which takes Linux 5.12 and a driver that "
                        "has it, such as mlx5; use another card, register the device pointer "
                        "instead, or copy the bytes to host memory",
                        card->name);
    if (is_dmabuf && (err == EINVAL || err == EBADF))
        return vbi_fail(VB_EINVAL, "argument",
                        "%s refuses %zu bytes at offset %" PRIu64
                        " of the descriptor; it must be a dma-buf that holds them all",
                        card->name, len, memory->offset);
    return vbi_fail(err == ENOMEM ? VB_ELIMIT : VB_ESYSTEM, "device-memory",
                    "cannot register %zu bytes of device memory on %s: %s. The device's PCI window "
                    "(BAR) may be full, or this card may not reach it; see the kernel's log, and "
                    "choose cards with VERBENA_PORTS",
                    len, card->name, VBI_STRERROR(err));
}
