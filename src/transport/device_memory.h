/*
 * Memory of a GPU or another device. Cards reach it, and the processor must not: to the library its
 * addresses are only names.
 */
#pragma once

#include "transport/domain.h"

/* As the program gives it. */
struct vbi_device_range {
    void *address; /* NULL to have one made up */
    size_t len;
    int fd; /* of a dma-buf; -1 if the driver takes the address */
    uint64_t offset;
    const char *pci_address; /* may be NULL */
};

struct vbi_device_memory {
    uint8_t *base;
    int fd;              /* our own, for cards and transfers that register it later; or -1 */
    uint64_t offset;     /* of `base` in the dma-buf */
    uint32_t far_cards;  /* a bit for each card of the domain that is not among the nearest */
    char *nearest_cards; /* their names; NULL if the program named no device */
    void *reserved;      /* the addresses that were made up, if any */
    size_t reserved_len;
};

/* After a failure too, a *@memory that is set must be closed. NULL has nothing to close. */
int vbi_device_memory_open(const struct vbi_domain *domain, const struct vbi_device_range *range,
                           struct vbi_device_memory **memory);
void vbi_device_memory_close(struct vbi_device_memory *memory);

/* Find the cards nearest to the device, once it is known which cards take the memory. */
int vbi_device_memory_locate(struct vbi_device_memory *memory, const struct vbi_domain *domain,
                             const char *pci_address);

/* Register @len of its bytes, as the transport's `register_memory` does. */
int vbi_device_memory_register(const struct vbi_device_memory *memory, struct vbi_device *card,
                               uint8_t *bytes, size_t len, unsigned access,
                               struct vbi_registration *registration);

/* Explain the errno value @err of that call. */
int vbi_device_memory_fail(const struct vbi_device_memory *memory, const struct vbi_device *card,
                           size_t len, int err);
