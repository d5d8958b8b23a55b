/*
 * Stand-ins for a GPU's memory. The software fabric takes a memfd for it. Calls are given addresses
 * that are mapped PROT_NONE, so any touch by the processor crashes the test.
 */
#ifndef TESTS_DEVICE_GPU_H
#define TESTS_DEVICE_GPU_H

#include "support/support.h"

struct memory {
    vb_mem *mem;   /* NULL if it is not registered */
    uint8_t *at;   /* for the library */
    uint8_t *view; /* the same bytes, for the test */
    const void *key;
    size_t len;
    bool is_mapped; /* `at`, by the test */
};

/* A memfd of @len bytes, and a mapping of it. */
int dmabuf_create(size_t len);
uint8_t *dmabuf_map(int fd, size_t len, int protection);

/* With VB_MEM_DEVICE among the @flags it is registered by pointer, and else as a dma-buf. */
struct memory gpu_alloc_at(vb_ctx *ctx, size_t len, uint32_t flags, const char *pci_address);
struct memory gpu_alloc(vb_ctx *ctx, size_t len, uint32_t flags);

/* The host's, in the same form. With no @ctx it is not registered. */
struct memory host_alloc(vb_ctx *ctx, size_t len, uint32_t flags);

void memory_free(struct memory *memory);

/* The last failure is a refusal of device memory, and says @words. */
#define REFUSED(call, words)                                             \
    (FAILS(call, VB_ENOTSUP), CHECK_STR(vb_error_id(), "device-memory"), \
     CHECK_CONTAINS(vb_error(), words))

#define QUIETLY VB_OP(.flags = VB_ASYNC | VB_QUIET)

#endif
