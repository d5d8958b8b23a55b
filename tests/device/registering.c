/* Registering device memory, and the mistakes that can be made in that. */
#include "gpu.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

TEST(part_of_a_dmabuf_is_named_by_the_address_that_is_given_or_made_up)
{
    struct pair pair;
    pair_connect(&pair);
    size_t len = MIB, offset = 70001, part = 300 * KIB;
    int fd = dmabuf_create(len);
    uint8_t *view = dmabuf_map(fd, len, PROT_READ), *pointer = dmabuf_map(fd, len, PROT_NONE);
    struct memory source = host_alloc(NULL, part, 0);
    for (int is_given = 0; is_given < 2; is_given++) {
        vb_mem *mem;
        OK(vb_mem_register_dmabuf(pair.server.ctx, fd, offset, part + 5,
                                  is_given ? pointer + offset : NULL, NULL, &mem));
        CHECK_EQ(vb_mem_base(mem) == pointer + offset, is_given);
        CHECK(!vb_mem_cards(mem));
        fill(source.view, part, is_given);
        OK(vb_send(pair.client.ep, source.at, part, QUIETLY));
        OK(vb_recv(pair.server.ep, (uint8_t *)vb_mem_base(mem) + 5, part, NULL, NULL));
        OK(vb_flush(pair.client.ep, NULL));
        CHECK_MEM(view + offset + 5, source.view, part);
        OK(vb_mem_free(mem));
    }
    pair_close(&pair);
}

TEST(a_buffer_is_found_among_regions_that_overlap)
{
    enum {
        REGIONS = 20
    };
    struct pair pair;
    pair_connect(&pair);
    int fd = dmabuf_create(4 * KIB);
    uint8_t *view = dmabuf_map(fd, 4 * KIB, PROT_READ | PROT_WRITE),
            *at = dmabuf_map(fd, 4 * KIB, PROT_NONE);
    vb_mem *whole, *parts[REGIONS];
    for (size_t i = 0; i < REGIONS; i++) {
        size_t offset = i * 7 % REGIONS * 100;
        OK(vb_mem_register_dmabuf(pair.client.ctx, fd, offset, 60, at + offset, NULL, &parts[i]));
    }
    OK(vb_mem_register_dmabuf(pair.client.ctx, fd, 10, 3000, at + 10, NULL, &whole));
    fill(view + 1950, 100, 1);
    OK(vb_send(pair.client.ep, at + 1950, 100, NULL));
    recv_tagged(pair.server.ep, 100, 1);
    OK(vb_mem_free(whole));
    FAILS(vb_send(pair.client.ep, at + 1950, 100, NULL), VB_ERANGE);
    for (size_t i = 0; i < REGIONS; i++) {
        fill(view + i * 7 % REGIONS * 100, 60, i);
        OK(vb_send(pair.client.ep, vb_mem_base(parts[i]), 60, NULL));
        recv_tagged(pair.server.ep, 60, i);
        OK(vb_mem_free(parts[i]));
    }
    pair_close(&pair);
}

TEST(device_memory_does_not_count_against_memlock)
{
    vb_ctx *ctx;
    struct rlimit limit;
    OK(getrlimit(RLIMIT_MEMLOCK, &limit));
    limit.rlim_cur = limit.rlim_max < 8 * MIB ? limit.rlim_max : 8 * MIB;
    OK(setrlimit(RLIMIT_MEMLOCK, &limit));
    OK(vb_open(NULL, &ctx));
    struct memory memory = gpu_alloc(ctx, 16 * MIB, VB_MEM_GET);
    region_alloc(ctx, MIB, 0);
    memory_free(&memory);
    OK(vb_close(ctx));
}

#define INVALID(call, id, words)                                                              \
    (FAILS(call, VB_EINVAL), CHECK_STR(vb_error_id(), id), CHECK_CONTAINS(vb_error(), words), \
     CHECK(!mem))

TEST(mistakes_are_explained_and_leave_nothing_behind)
{
    vb_ctx *ctx;
    vb_mem *mem;
    int fd = dmabuf_create(8 * KIB), ends[2];
    uint8_t *at = dmabuf_map(fd, 8 * KIB, PROT_NONE);
    OK(pipe(ends));
    OK(vb_open(NULL, &ctx));
    int next_fd = OK(dup(0));
    close(next_fd);
    INVALID(vb_mem_register_dmabuf(ctx, -1, 0, 8, NULL, NULL, &mem), "argument", "not open");
    INVALID(vb_mem_register_dmabuf(ctx, 999, 0, 8, NULL, NULL, &mem), "argument", "not open");
    INVALID(vb_mem_register_dmabuf(ctx, ends[0], 0, 8, NULL, NULL, &mem), "argument",
            "must be a dma-buf");
    INVALID(vb_mem_register_dmabuf(ctx, fd, 1, 8 * KIB, NULL, NULL, &mem), "argument",
            "holds them all");
    INVALID(vb_mem_register_dmabuf(ctx, fd, UINT64_MAX, 8, NULL, NULL, &mem), "argument",
            "pass the end");
    INVALID(vb_mem_register_dmabuf(ctx, fd, 0, 0, NULL, NULL, &mem), "argument", "0 bytes");
    INVALID(vb_mem_register_dmabuf(ctx, fd, 0, 8, at + 1, NULL, &mem), "alignment", "into a page");
    INVALID(vb_mem_alloc(ctx, 8, VB_MEM_OPTIONS(.flags = VB_MEM_DEVICE), &mem), "options", "0x800");
    INVALID(vb_mem_alloc(ctx, 8, VB_MEM_OPTIONS(.device = "3b:00.0"), &mem), "options",
            "VB_MEM_DEVICE");
    static const char *const malformed[] = {"cuda:0",   "0",       "3b:00",      "3b:00.8",
                                            "3b:00.0x", "-1:00.0", "0:0:3b:00.0"};
    for (size_t i = 0; i < COUNT(malformed); i++)
        INVALID(vb_mem_register_dmabuf(ctx, fd, 0, 8, NULL, VB_MEM_OPTIONS(.device = malformed[i]),
                                       &mem),
                "pci-address", "not a PCI address");
    INVALID(vb_mem_register_dmabuf(ctx, fd, 0, 8, NULL, VB_MEM_OPTIONS(.device = "FE:1f.7"), &mem),
            "pci-address", "0000:fe:1f.7");
    fault("fail-call ibv_reg_dmabuf_mr 1");
    CHECK(vb_mem_register_dmabuf(ctx, fd, 0, 8, NULL, NULL, &mem) < 0);
    CHECK_EQ(dup(0), next_fd);

    struct memory memory = gpu_alloc(ctx, 8, 0);
    INVALID(vb_mem_register(ctx, memory.at, 8, NULL, &mem), "argument", "as device memory too");
    memory_free(&memory);
    OK(vb_close(ctx));
}

TEST(a_context_without_a_card_has_no_device_memory)
{
    vb_ctx *ctx;
    vb_mem *mem;
    OK(vb_open(VB_OPTIONS(.transports = "shm,tcp"), &ctx));
    REFUSED(vb_mem_register_dmabuf(ctx, dmabuf_create(8), 0, 8, NULL, NULL, &mem),
            "only an RDMA card");
    OK(vb_close(ctx));
}
