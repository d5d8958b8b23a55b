/* Regions in memory that the processor cannot touch: dma-bufs and device pointers. */
#include "child.h"
#include "explained.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FILE_BYTES = 2 << 20, /* more than memlock allows */
    OFFSET = (64 << 10) + 24,
    LENGTH = FILE_BYTES - OFFSET - 3,
    WITHOUT_DMABUF = 1,
    WITHOUT_POINTERS = 2,
    SCATTERING = 3
};

enum kind {
    DMABUF,
    DMABUF_AT_ZERO, /* its iova is only its offset in the page */
    POINTER,
    KINDS
};

struct memory {
    int fd;
    uint8_t *contents; /* from OFFSET on, for the test's own checks */
    uint8_t *pointer;  /* the same bytes, mapped PROT_NONE */
};

static struct memory memory_create(void)
{
    int fd = memfd_create("device", MFD_CLOEXEC);
    CHECK(fd >= 0 && ftruncate(fd, FILE_BYTES) == 0);
    uint8_t *contents = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    uint8_t *pointer = mmap(NULL, FILE_BYTES, PROT_NONE, MAP_SHARED, fd, 0);
    CHECK(contents != MAP_FAILED && pointer != MAP_FAILED);
    return (struct memory){fd, contents + OFFSET, pointer + OFFSET};
}

static struct ibv_mr *try_dmabuf(unsigned card, int fd, uint64_t offset, size_t length, int access)
{
    return ibv_reg_dmabuf_mr(device_open(card)->pd, offset, length, offset, fd, access);
}

/* Make @memory the buffer of the end's requests and receives. */
static struct end *end_in(const struct memory *memory, enum kind kind, enum ibv_qp_type type)
{
    struct end *end = end_create((struct end_options){.type = type});
    struct ibv_pd *pd = end->device->pd;
    uintptr_t iova = kind == DMABUF_AT_ZERO ? OFFSET % 4096 : (uintptr_t)memory->pointer;
    end->buffer = (uint8_t *)iova;
    end->mr = fixture_keep(
        OBJECT_MR, kind == POINTER
                       ? ibv_reg_mr(pd, memory->pointer, LENGTH, ALL_ACCESS)
                       : ibv_reg_dmabuf_mr(pd, OFFSET, LENGTH, iova, memory->fd, ALL_ACCESS));
    return end;
}

static void connect_ends(struct end *a, struct end *b)
{
    end_connect(a, end_info(b));
    end_connect(b, end_info(a));
}

static void run(struct end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
    CHECK_EQ(post_and_poll(end, work_for(end, opcode, length)), IBV_WC_SUCCESS);
}

static const uint32_t lengths[] = {1, 8, 41, 5000, 300001, LENGTH};

TEST(every_operation_works_between_two_device_memories)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct memory ours = memory_create(), theirs = memory_create();
        struct end *a = end_in(&ours, kind, 0), *b = end_in(&theirs, kind, 0);
        close(ours.fd);
        close(theirs.fd);
        connect_ends(a, b);
        for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++) {
            uint32_t length = lengths[i];
            fill(ours.contents, length, 1);
            receive(b, 0, length);
            run(a, IBV_WR_SEND, length);
            CHECK_EQ(expect(b, IBV_WC_SUCCESS).byte_len, length);
            CHECK(is_filled(theirs.contents, length, 1));

            fill(ours.contents, length, 2);
            run(a, IBV_WR_RDMA_WRITE, length);
            CHECK(is_filled(theirs.contents, length, 2));

            memset(ours.contents, 0, length);
            run(a, IBV_WR_RDMA_READ, length);
            CHECK(is_filled(ours.contents, length, 2));
            CHECK(!theirs.contents[-1] && !theirs.contents[length] && !ours.contents[length]);
        }
        *(uint64_t *)theirs.contents = 41;
        run(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
        CHECK_EQ(*(uint64_t *)ours.contents, 41);
        CHECK_EQ(*(uint64_t *)theirs.contents, 42);
        fixture_clear();
    }
}

TEST(a_datagram_goes_between_two_dmabufs)
{
    struct memory ours = memory_create(), theirs = memory_create();
    struct end *a = end_in(&ours, DMABUF, IBV_QPT_UD), *b = end_in(&theirs, DMABUF, IBV_QPT_UD);
    connect_ends(a, b);
    fill(ours.contents, 9, 1);
    receive(b, 0, GRH + 9);
    run(a, IBV_WR_SEND, 9);
    expect(b, IBV_WC_SUCCESS);
    CHECK(is_filled(theirs.contents + GRH, 9, 1));
}

TEST(a_card_that_scatters_to_cqes_cannot_receive_a_short_message_into_it)
{
    struct memory memory = memory_create();
    struct end *a = end_create((struct end_options){0});
    struct end *b = end_create((struct end_options){.device = device_open(SCATTERING)});
    connect_ends(a, b);
    exchange(a, b, 64);
    b->buffer = memory.pointer;
    b->mr = register_mr(b->device, memory.pointer, LENGTH, ALL_ACCESS);
    receive(b, 0, 100);
    run(a, IBV_WR_SEND, 65);
    expect(b, IBV_WC_SUCCESS);
    receive(b, 0, 100);
    CHECK_EQ(post_and_poll(a, work_for(a, IBV_WR_SEND, 64)), IBV_WC_REM_OP_ERR);
    expect(b, IBV_WC_LOC_PROT_ERR);
    EXPLAINS("its receive is not in host memory");
}

TEST(reads_in_flight_into_two_dmabufs_with_one_iova_do_not_conflict)
{
    struct memory first = memory_create(), second = memory_create();
    struct end *ends[] = {end_in(&first, DMABUF_AT_ZERO, 0), end_in(&second, DMABUF_AT_ZERO, 0)};
    for (unsigned i = 0; i < 2; i++) {
        struct end *source = end_create((struct end_options){0});
        connect_ends(ends[i], source);
        fill(source->buffer, 100, i);
    }
    post(ends[0], IBV_WR_RDMA_READ, 100);
    post(ends[1], IBV_WR_RDMA_READ, 100);
    expect(ends[0], IBV_WC_SUCCESS);
    expect(ends[1], IBV_WC_SUCCESS);
    CHECK(is_filled(first.contents, 100, 0) && is_filled(second.contents, 100, 1));
    CHECK(!is_explained("reads other bytes"));
}

static struct memory inherited;

static void use_the_parents_memory(int socket)
{
    struct end *end = end_create((struct end_options){0});
    connect_over(socket, end);
    CHECK(ftruncate(inherited.fd, 0) == -1 && errno == EINVAL);
    run(end, IBV_WR_RDMA_READ, 50001);
    CHECK(is_filled(end->buffer, 50001, 1));
    fill(end->buffer, 50001, 2);
    run(end, IBV_WR_RDMA_WRITE, 50001);
    fill(end->buffer, 3, 3);
    run(end, IBV_WR_SEND, 3);
    struct work add = work_for(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    add.wr.wr.atomic.remote_addr += 60000;
    CHECK_EQ(post_and_poll(end, add), IBV_WC_SUCCESS);
    socket_barrier(socket);
}

TEST(another_process_reaches_it_and_cannot_shrink_it)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        inherited = memory_create();
        fill(inherited.contents, 50001, 1);
        struct child child = child_start(use_the_parents_memory);
        struct end *end = end_in(&inherited, kind, 0);
        close(inherited.fd);
        connect_over(child.socket, end);
        receive(end, 70000, 3);
        expect(end, IBV_WC_SUCCESS);
        socket_barrier(child.socket);
        child_join(child);
        CHECK(is_filled(inherited.contents, 50001, 2));
        CHECK(is_filled(inherited.contents + 70000, 3, 3));
        CHECK_EQ(*(uint64_t *)(inherited.contents + 60000), 1);
        fixture_clear();
    }
}

TEST(the_file_can_shrink_again_when_its_last_region_is_gone)
{
    struct memory memory = memory_create();
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", memory.fd);
    struct ibv_mr *first = try_dmabuf(0, memory.fd, 0, 8, 0);
    struct ibv_mr *second = try_dmabuf(0, memory.fd, 8, 8, 0);
    CHECK(first && second && ibv_dereg_mr(first) == 0);
    CHECK(ftruncate(memory.fd, 4096) == -1 && errno == EINVAL);
    CHECK(truncate(path, 4096) == -1 && errno == EINVAL);
    CHECK_EQ(ibv_dereg_mr(second), 0);
    CHECK_EQ(ftruncate(memory.fd, 4096), 0);
}

static void write_to_missing_pages(int socket)
{
    struct end *end = end_create((struct end_options){0});
    CHECK(freopen("/dev/null", "w", stderr));
    connect_over(socket, end);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 100)), IBV_WC_REM_OP_ERR);
}

TEST(mistake_of_truncating_by_a_raw_system_call_does_not_kill_a_peer)
{
    struct memory memory = memory_create();
    struct child child = child_start(write_to_missing_pages);
    struct end *end = end_in(&memory, DMABUF, 0);
    CHECK_EQ(syscall(SYS_ftruncate, memory.fd, 0), 0);
    connect_over(child.socket, end);
    child_join(child);
}

static void exit_cleanly(int signal)
{
    (void)signal;
    _exit(0);
}

static void send_inline_from_an_unmapped_iova(int socket)
{
    struct end *peer = end_create((struct end_options){0});
    struct end *end = end_create((struct end_options){0});
    struct memory memory = memory_create();
    connect_ends(end, peer);
    receive(peer, 0, 8);
    /* This leaves the gap where the kernel would put the next mapping of that size. */
    munmap(memory.pointer - OFFSET, FILE_BYTES);
    end->buffer = memory.pointer;
    end->mr =
        ibv_reg_dmabuf_mr(end->device->pd, OFFSET, LENGTH, (uintptr_t)end->buffer, memory.fd, 0);
    CHECK(end->mr);
    struct work work = work_for(end, IBV_WR_SEND, 8);
    work.wr.send_flags |= IBV_SEND_INLINE;
    socket_barrier(socket);
    signal(SIGSEGV, exit_cleanly);
    try_post(end, work);
    FAIL("the processor read device memory");
}

TEST(an_inline_send_from_it_faults)
{
    struct child child = child_start(send_inline_from_an_unmapped_iova);
    socket_barrier(child.socket);
    child_join(child);
}

TEST(a_dmabuf_is_checked_as_the_kernel_checks_it)
{
    struct memory memory = memory_create();
    struct ibv_pd *pd = device_open(0)->pd;
    static const int refused[] = {IBV_ACCESS_MW_BIND,      IBV_ACCESS_ZERO_BASED,
                                  IBV_ACCESS_ON_DEMAND,    IBV_ACCESS_HUGETLB,
                                  IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_RELAXED_ORDERING << 1};
    for (size_t i = 0; i < sizeof(refused) / sizeof(*refused); i++)
        CHECK(!try_dmabuf(0, memory.fd, 0, 8, refused[i]) && errno == EINVAL);
    CHECK(!ibv_reg_dmabuf_mr(pd, 8, 8, 4096, memory.fd, 0) && errno == EINVAL);
    EXPLAINS("equally far into a page");
    CHECK(!try_dmabuf(0, memory.fd, 1, FILE_BYTES, 0) && errno == EINVAL);
    EXPLAINS("run past the end of the buffer");
    CHECK(!try_dmabuf(0, memory.fd, UINT64_MAX - 3, 8, 0) && errno == EINVAL);
    CHECK(!try_dmabuf(0, memory.fd, 0, 0, 0) && errno == EINVAL);

    /* UCX and NCCL tell a card that has dma-buf from one that has not in this way. */
    CHECK(!try_dmabuf(0, -1, 0, 4096, 0) && errno == EBADF);
    CHECK(!try_dmabuf(WITHOUT_DMABUF, -1, 0, 4096, 0) && errno == EOPNOTSUPP);
    EXPLAINS("no-dma-buf has no dma-buf");
    CHECK(!try_dmabuf(0, open("/proc/self/exe", O_RDONLY), 0, 8, 0) && errno == EINVAL);
    EXPLAINS("is no memfd");

    int sealed = memfd_create("sealed", MFD_ALLOW_SEALING);
    CHECK(ftruncate(sealed, 16 << 20) == 0 && fcntl(sealed, F_ADD_SEALS, F_SEAL_WRITE) == 0);
    CHECK(!try_dmabuf(0, sealed, 0, 8, 0) && errno == EINVAL);
    EXPLAINS("sealed against writing");
    CHECK(!try_dmabuf(0, sealed, 0, 16 << 20, 0) && errno == EINVAL);
    EXPLAINS("max_mr_size");

    struct ibv_mr *mr = fixture_keep(
        OBJECT_MR, try_dmabuf(WITHOUT_POINTERS, memory.fd, 8, 8, IBV_ACCESS_RELAXED_ORDERING));
    CHECK(mr->addr == (void *)8 && mr->length == 8);
    CHECK_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ALL_ACCESS),
             IBV_REREG_MR_ERR_INPUT);
    CHECK_EQ(errno, EINVAL);
}

TEST(a_request_past_the_end_of_the_region_is_refused)
{
    struct memory ours = memory_create(), theirs = memory_create();
    struct end *a = end_in(&ours, DMABUF, 0), *b = end_in(&theirs, DMABUF_AT_ZERO, 0);
    connect_ends(a, b);
    struct work work = work_for(a, IBV_WR_RDMA_WRITE, 2);
    work.wr.wr.rdma.remote_addr += LENGTH - 1;
    CHECK_EQ(post_and_poll(a, work), IBV_WC_REM_ACCESS_ERR);
    EXPLAINS("at 0x18, and the 2 bytes at 0x1efffc overrun that region by 1 bytes");
}

TEST(only_an_inaccessible_shared_mapping_of_a_memfd_is_a_device_pointer)
{
    struct memory memory = memory_create();
    struct ibv_pd *pd = device_open(0)->pd;
    void *others[] = {mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                      mmap(NULL, 4096, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
                      mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE, memory.fd, 0),
                      mmap(NULL, 4096, PROT_READ, MAP_SHARED, memory.fd, 0),
                      memory.pointer - OFFSET + FILE_BYTES - 7};
    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
        CHECK(!ibv_reg_mr(pd, others[i], 8, ALL_ACCESS) && errno == EFAULT);
    CHECK(!ibv_reg_mr(device_open(WITHOUT_POINTERS)->pd, memory.pointer, 8, 0) && errno == EFAULT);
    register_mr(device_open(WITHOUT_DMABUF), memory.pointer, LENGTH, ALL_ACCESS);
    CHECK(!ibv_reg_mr(pd, memory.contents, LENGTH, 0) && errno == ENOMEM);
}

TEST(mistake_of_unmapping_applies_to_a_device_pointer_and_not_to_a_dmabuf)
{
    struct memory ours = memory_create(), theirs = memory_create();
    struct end *a = end_in(&ours, DMABUF, 0), *b = end_in(&theirs, POINTER, 0);
    connect_ends(a, b);
    munmap(ours.pointer - OFFSET, FILE_BYTES);
    CHECK_EQ(mprotect(theirs.pointer - OFFSET, FILE_BYTES, PROT_NONE), 0);
    run(a, IBV_WR_RDMA_WRITE, 100);
    munmap(theirs.pointer - OFFSET, FILE_BYTES);
    CHECK_EQ(post_and_poll(a, work_for(a, IBV_WR_RDMA_WRITE, 100)), IBV_WC_REM_OP_ERR);
    char text[64];
    snprintf(text, sizeof(text), "at %p were unmapped by munmap", (void *)theirs.pointer);
    EXPLAINS(text);
}
