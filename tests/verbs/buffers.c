/* The buffer verbs of recent rdma-core, which the system's headers may lack. */
#include "fixture.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

/* struct ibv_mr_init_attr, as far as it is used here. */
struct registration {
    size_t length;
    int access;
    uint64_t comp_mask, iova;
    void *address;
    int fd;
    uint64_t fd_offset;
};

enum {
    HAS_IOVA = 1 << 0,
    HAS_ADDRESS = 1 << 1,
    HAS_FD = 1 << 2,
    HAS_FD_OFFSET = 1 << 3,
    HAS_DMA_HANDLE = 1 << 4,
    BYTES = 5000
};

static void *(*alloc_buf)(struct ibv_pd *, size_t, void **);
static void (*free_buf)(void *);
static int (*export_buf)(void *);
static struct ibv_mr *(*reg_buf_mr)(struct ibv_pd *, void *, void *, size_t, int);
static struct ibv_mr *(*reg_mr_ex)(struct ibv_pd *, struct registration *);

static void write_to(struct end *from, uint64_t address, const struct ibv_mr *mr)
{
    struct work work = work_for(from, IBV_WR_RDMA_WRITE, 100);
    fill(from->buffer, 100, 7);
    work.wr.wr.rdma.remote_addr = address;
    work.wr.wr.rdma.rkey = mr->rkey;
    CHECK_EQ(post_and_poll(from, work), IBV_WC_SUCCESS);
}

SETUP(find_the_verbs)
{
    alloc_buf = dlvsym(RTLD_DEFAULT, "ibv_alloc_buf", "IBVERBS_1.17");
    free_buf = dlvsym(RTLD_DEFAULT, "ibv_free_buf", "IBVERBS_1.17");
    reg_buf_mr = dlvsym(RTLD_DEFAULT, "ibv_reg_buf_mr", "IBVERBS_1.17");
    export_buf = dlvsym(RTLD_DEFAULT, "ibv_export_buf_dmabuf_fd", "IBVERBS_1.18");
    reg_mr_ex = dlvsym(RTLD_DEFAULT, "ibv_reg_mr_ex", "IBVERBS_1.15");
}

TEST(part_of_a_buffer_is_registered_and_written)
{
    struct pair p = pair_connect((struct end_options){0});
    struct ibv_pd *pd = p.b->device->pd,
                  *other = fixture_keep(OBJECT_PD, ibv_alloc_pd(pd->context));
    void *handle;
    uint8_t *bytes = alloc_buf(pd, BYTES, &handle);
    CHECK(bytes && (uintptr_t)bytes % getpagesize() == 0);
    CHECK(!reg_buf_mr(pd, handle, bytes + 1, BYTES, 0) && errno == EINVAL);
    CHECK(!reg_buf_mr(pd, handle, p.b->buffer, 8, 0) && errno == EINVAL);
    CHECK(!reg_buf_mr(other, handle, bytes, BYTES, 0) && errno == EINVAL);
    CHECK(export_buf(handle) == -1 && errno == ENODATA);

    struct ibv_mr *mr = reg_buf_mr(pd, handle, bytes + 8, BYTES - 8, ALL_ACCESS);
    CHECK(mr);
    write_to(p.a, (uintptr_t)bytes + 8, mr);
    CHECK(is_filled(bytes + 8, 100, 7));
    CHECK_EQ(ibv_dereg_mr(mr), 0);
    free_buf(handle);
}

TEST(the_extended_registration_takes_an_address_and_an_iova)
{
    struct pair p = pair_connect((struct end_options){0});
    struct ibv_pd *pd = p.b->device->pd;
    struct registration attr = {BYTES, ALL_ACCESS, HAS_ADDRESS | HAS_IOVA, 1 << 20, p.b->buffer,
                                -1,    0};
    write_to(p.a, attr.iova + 8, fixture_keep(OBJECT_MR, reg_mr_ex(pd, &attr)));
    CHECK(is_filled(p.b->buffer + 8, 100, 7));

    attr.comp_mask = HAS_IOVA;
    CHECK(!reg_mr_ex(pd, &attr) && errno == EINVAL);
    attr.comp_mask = HAS_IOVA | HAS_FD | HAS_FD_OFFSET;
    attr.fd = memfd_create("device", MFD_CLOEXEC);
    attr.fd_offset = attr.iova = 8;
    CHECK_EQ(ftruncate(attr.fd, attr.fd_offset + attr.length), 0);
    struct ibv_mr *mr = fixture_keep(OBJECT_MR, reg_mr_ex(pd, &attr));
    CHECK(mr->addr == (void *)8);
    attr.comp_mask = HAS_ADDRESS | HAS_DMA_HANDLE;
    CHECK(!reg_mr_ex(pd, &attr) && errno == EOPNOTSUPP);
}
