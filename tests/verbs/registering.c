/* The cost of ibv_reg_mr() with many regions, mappings and files, on new and old kernels. */
#include "child.h"

#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    READ_WRITE = PROT_READ | PROT_WRITE,
    ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
    MAPPINGS = 10000,
    REGIONS = 500,
    FILES = 200,
    MAX_HELD_FILES = 64
};

static size_t page;

static uint8_t *map(size_t bytes, int protection, int flags, int fd, off_t offset)
{
    void *memory = mmap(NULL, bytes, protection, flags, fd, offset);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static unsigned count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory);
    unsigned count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* Reading /proc/self/maps is the slow part of registering. Bytes can be counted exactly. */
static uint64_t count_bytes_read(void)
{
    char line[64];
    FILE *io = fopen("/proc/thread-self/io", "re");
    CHECK(io && fgets(line, sizeof(line), io) && !strncmp(line, "rchar: ", 7));
    fclose(io);
    return strtoull(line + 7, NULL, 10);
}

/* Before Linux 6.11, /proc/self/maps has no ioctl. */
static void act_as_an_old_kernel(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOTTY),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(steps), steps}) ==
          0);
}

static void (*child_body)(int socket);

static void run_on_an_old_kernel(int socket)
{
    act_as_an_old_kernel();
    child_body(socket);
}

static void on_both_kernels(void (*body)(int socket))
{
    child_body = body;
    child_join(child_start(body));
    child_join(child_start(run_on_an_old_kernel));
}

static void register_above_many_mappings(int socket)
{
    (void)socket;
    struct device *device = device_open(0);
    uint8_t *memory = map((MAPPINGS + 1) * page, READ_WRITE, ANONYMOUS, -1, 0);
    for (size_t i = 1; i < MAPPINGS; i += 2)
        CHECK(mprotect(memory + i * page, page, PROT_NONE) == 0);
    uint64_t before = count_bytes_read();
    register_mr(device, memory + MAPPINGS * page, page, ALL_ACCESS);
    CHECK_RANGE(count_bytes_read() - before, 0, 1024);
}

SETUP(find_page_size)
{
    page = getpagesize();
}

TEST(registering_does_not_read_about_other_mappings)
{
    on_both_kernels(register_above_many_mappings);
}

static void register_bad_memory(int socket)
{
    (void)socket;
    struct device *device = device_open(0);
    uint8_t *memory = map(3 * page, READ_WRITE, ANONYMOUS, -1, 0);
    CHECK(mprotect(memory + page, page, PROT_READ) == 0);
    register_mr(device, memory + 1, 3 * page - 1, IBV_ACCESS_REMOTE_READ);
    CHECK(!ibv_reg_mr(device->pd, memory, 3 * page, ALL_ACCESS) && errno == EFAULT);
    CHECK(mprotect(memory + page, page, PROT_NONE) == 0);
    CHECK(!ibv_reg_mr(device->pd, memory, 3 * page, 0) && errno == EFAULT);
    CHECK(munmap(memory + page, page) == 0);
    CHECK(!ibv_reg_mr(device->pd, memory + 1, page, 0) && errno == EFAULT);
    register_mr(device, memory, page, ALL_ACCESS);
}

TEST(every_page_must_be_mapped_with_the_regions_rights)
{
    on_both_kernels(register_bad_memory);
}

static bool grows_one_file;

static void write_to_each_region(int socket)
{
    struct end *end = end_create((struct end_options){0});
    connect_over(socket, end);
    fill(end->buffer, 100, 1);
    for (socket_recv(socket, &end->peer, sizeof(end->peer)); end->peer.rkey;
         socket_recv(socket, &end->peer, sizeof(end->peer))) {
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 100)), IBV_WC_SUCCESS);
        socket_barrier(socket);
    }
}

static void expect_write(int socket, struct ibv_mr *mr)
{
    memset(mr->addr, 0, 100);
    struct peer_info info = {.rkey = mr->rkey, .buffer = (uintptr_t)mr->addr};
    socket_send(socket, &info, sizeof(info));
    socket_barrier(socket);
    CHECK(is_filled(mr->addr, 100, 1));
}

static void register_in_files(int unused)
{
    (void)unused;
    struct child writer = child_start(write_to_each_region);
    struct end *end = end_create((struct end_options){0});
    connect_over(writer.socket, end);
    struct ibv_mr *regions[REGIONS];
    unsigned before = count_descriptors(), count = grows_one_file ? REGIONS : FILES;
    int fd = -1;
    for (unsigned i = 0; i < count; i++) {
        off_t offset = grows_one_file ? i * page : 0;
        if (!offset) {
            close(fd);
            fd = memfd_create("regions", MFD_CLOEXEC);
        }
        CHECK(ftruncate(fd, offset + page) == 0);
        regions[i] = ibv_reg_mr(end->device->pd, map(page, READ_WRITE, MAP_SHARED, fd, offset),
                                page, ALL_ACCESS);
        CHECK(regions[i]);
        expect_write(writer.socket, regions[i]);
    }
    close(fd);
    CHECK_EQ(count_descriptors() - before, grows_one_file ? 1 : MAX_HELD_FILES);
    for (unsigned i = 0; i < count; i++) {
        expect_write(writer.socket, regions[i]);
        CHECK_EQ(ibv_dereg_mr(regions[i]), 0);
    }
    CHECK_EQ(count_descriptors(), before);
    socket_send(writer.socket, &(struct peer_info){0}, sizeof(struct peer_info));
    child_join(writer);
}

TEST(regions_in_a_growing_file_share_one_descriptor)
{
    grows_one_file = true;
    on_both_kernels(register_in_files);
}

TEST(only_so_many_files_are_held_open_and_the_rest_still_work)
{
    grows_one_file = false;
    on_both_kernels(register_in_files);
}

TEST(a_region_is_busy_only_while_a_window_is_bound_to_it)
{
    struct end *end = pair_connect((struct end_options){0}).a;
    struct ibv_mw *window = ibv_alloc_mw(end->device->pd, IBV_MW_TYPE_1);
    struct ibv_mr *regions[2];
    for (size_t i = 0; i < COUNT(regions); i++) {
        regions[i] = ibv_reg_mr(end->device->pd, end->buffer, 8, IBV_ACCESS_MW_BIND);
        struct ibv_mw_bind bind = {
            0, IBV_SEND_SIGNALED, {regions[i], (uintptr_t)end->buffer, 8, IBV_ACCESS_REMOTE_READ}};
        CHECK_EQ(ibv_bind_mw(end->qp, window, &bind), 0);
        expect(end, IBV_WC_SUCCESS);
        CHECK_EQ(ibv_dereg_mr(regions[i]), EBUSY);
    }
    CHECK_EQ(ibv_dereg_mr(regions[0]), 0);
    CHECK_EQ(ibv_dealloc_mw(window), 0);
    CHECK_EQ(ibv_dereg_mr(regions[1]), 0);
}

/* The bind waits behind a send that finds no receive. The next key takes the window's record. */
static void free_window_under_its_bind(bool reuses_record)
{
    struct pair pair = pair_create((struct end_options){0});
    struct end *end = pair.a;
    end->attr.rnr_retry = 7;
    pair_start(pair);
    struct ibv_pd *pd = end->device->pd;
    struct ibv_mr *region = ibv_reg_mr(pd, end->buffer, 8, IBV_ACCESS_MW_BIND);
    struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
    struct ibv_mw_bind bind = {0,
                               IBV_SEND_SIGNALED | IBV_SEND_FENCE,
                               {region, (uintptr_t)end->buffer, 8, IBV_ACCESS_REMOTE_READ}};
    post(end, IBV_WR_SEND, 8);
    CHECK_EQ(ibv_bind_mw(end->qp, window, &bind), 0);
    CHECK_EQ(ibv_dealloc_mw(window), 0);
    if (reuses_record)
        fixture_keep(OBJECT_MW, ibv_alloc_mw(pd, IBV_MW_TYPE_1));
    receive(pair.b, 0, 8);
    expect(end, IBV_WC_SUCCESS);
    expect(end, IBV_WC_MW_BIND_ERR);
    register_mr(end->device, end->buffer, 8, 0);
    CHECK_EQ(ibv_dereg_mr(region), 0);
}

TEST(a_bind_fails_if_its_window_is_freed_while_it_waits)
{
    free_window_under_its_bind(false);
    free_window_under_its_bind(true);
}
