#include "gpu.h"

#include <sys/mman.h>
#include <unistd.h>

int dmabuf_create(size_t len)
{
    int fd = OK(memfd_create("gpu", MFD_CLOEXEC));
    OK(ftruncate(fd, (off_t)len));
    return fd;
}

uint8_t *dmabuf_map(int fd, size_t len, int protection)
{
    void *at = mmap(NULL, len, protection, MAP_SHARED, fd, 0);
    CHECK(at != MAP_FAILED);
    return at;
}

struct memory gpu_alloc_at(vb_ctx *ctx, size_t len, uint32_t flags, const char *pci_address)
{
    int fd = dmabuf_create(len);
    const vb_mem_options *options = VB_MEM_OPTIONS(.flags = flags, .device = pci_address);
    struct memory memory = {.view = dmabuf_map(fd, len, PROT_READ | PROT_WRITE),
                            .len = len,
                            .is_mapped = flags & VB_MEM_DEVICE};
    if (!has_fabric()) { /* A kernel's driver takes only host memory, but is used in the same way.
                          */
        OK(vb_mem_register(ctx, dmabuf_map(fd, len, PROT_READ | PROT_WRITE), len,
                           VB_MEM_OPTIONS(.flags = flags | VB_MEM_DEVICE), &memory.mem));
        memory.is_mapped = true;
    } else if (memory
                   .is_mapped) { /* The fabric knows such a pointer only while its memfd is open. */
        OK(vb_mem_register(ctx, dmabuf_map(fd, len, PROT_NONE), len, options, &memory.mem));
    } else {
        OK(vb_mem_register_dmabuf(ctx, fd, 0, len, NULL, options, &memory.mem));
        close(fd);
    }
    memory.at = vb_mem_base(memory.mem);
    memory.key = vb_mem_key(memory.mem, NULL);
    return memory;
}

struct memory gpu_alloc(vb_ctx *ctx, size_t len, uint32_t flags)
{
    return gpu_alloc_at(ctx, len, flags, NULL);
}

struct memory host_alloc(vb_ctx *ctx, size_t len, uint32_t flags)
{
    struct memory memory = {.len = len};
    memory.at = memory.view =
        mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory.at != MAP_FAILED);
    if (ctx)
        OK(vb_mem_register(ctx, memory.at, len, VB_MEM_OPTIONS(.flags = flags), &memory.mem));
    memory.key = vb_mem_key(memory.mem, NULL);
    return memory;
}

void memory_free(struct memory *memory)
{
    OK(vb_mem_free(memory->mem));
    OK(munmap(memory->view, memory->len));
    if (memory->is_mapped)
        OK(munmap(memory->at, memory->len));
}
