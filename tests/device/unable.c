/* These run on a card that takes no device memory, such as the kernel's rxe. */
#include "gpu.h"

#include <sys/mman.h>

TEST(a_card_without_device_memory_names_the_cure)
{
    vb_ctx *ctx;
    vb_mem *mem;
    int fd = dmabuf_create(8);
    OK(vb_open(NULL, &ctx));
    REFUSED(vb_mem_register_dmabuf(ctx, fd, 0, 8, NULL, NULL, &mem), "cannot register a dma-buf");
    REFUSED(vb_mem_register(ctx, dmabuf_map(fd, 8, PROT_NONE), 8,
                            VB_MEM_OPTIONS(.flags = VB_MEM_DEVICE), &mem),
            "nvidia-peermem");
    OK(vb_close(ctx));
}
