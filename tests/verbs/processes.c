/* Each access path to another process's memory, and peers that fork, exec, stop and die. */
#include "child.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    LARGE = 1 << 20,
    ADDITIONS = 1500,
    RACES = 500
};

enum access_path {
    BY_SHARED_FILE,
    BY_KERNEL,
    BY_SERVICE_THREAD
};

static enum access_path access_path;
static const uint32_t sizes[] = {1, 40, 41, 1000, 16384, 16385, 16500, 300001, LARGE};

static struct end *reachable_end(void)
{
    if (access_path == BY_SERVICE_THREAD)
        prctl(PR_SET_DUMPABLE, 0);
    return end_create(
        (struct end_options){.in_file = access_path == BY_SHARED_FILE, .bytes = LARGE});
}

static void run_target(int socket)
{
    struct end *end = reachable_end();
    connect_over(socket, end);
    for (size_t i = 0; i < 3 * COUNT(sizes); i++) {
        receive(end, 0, LARGE);
        CHECK_EQ(expect(end, IBV_WC_SUCCESS).byte_len, sizes[i / 3]);
        CHECK(is_filled(end->buffer, sizes[i / 3], i));
        socket_barrier(socket);
    }
    socket_barrier(socket);
}

static void move_every_size(enum access_path chosen)
{
    access_path = chosen;
    struct child child = child_start(run_target);
    struct end *end = end_create((struct end_options){.bytes = LARGE});
    connect_over(child.socket, end);
    struct iovec here = {end->buffer, 1}, there = {(void *)end->peer.buffer, 1};
    if (access_path == BY_SERVICE_THREAD)
        CHECK_EQ(process_vm_readv(child.pid, &here, 1, &there, 1, 0), -1);

    for (size_t i = 0; i < 3 * COUNT(sizes); i++) {
        fill(end->buffer, sizes[i / 3], i);
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, sizes[i / 3])), IBV_WC_SUCCESS);
        socket_barrier(child.socket);
    }
    if (access_path == BY_SHARED_FILE)
        child_suspend(child); /* One-sided operations need no code to run in the target. */
    for (size_t i = 0; i < COUNT(sizes); i++) {
        fill(end->buffer, sizes[i], i);
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, sizes[i])), IBV_WC_SUCCESS);
        memset(end->buffer, 0, sizes[i]);
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_READ, sizes[i])), IBV_WC_SUCCESS);
        CHECK(is_filled(end->buffer, sizes[i], i));
    }
    child_resume(child);
    socket_barrier(child.socket);
    child_join(child);
}

SETUP(drop_privileges)
{
    drop_capabilities();
}

TEST(every_size_reaches_a_shared_file)
{
    move_every_size(BY_SHARED_FILE);
}

TEST(every_size_reaches_ordinary_memory)
{
    move_every_size(BY_KERNEL);
}

TEST(every_size_reaches_an_undumpable_process)
{
    move_every_size(BY_SERVICE_THREAD);
}

static void add_to_the_word(int socket)
{
    struct end *end = end_create((struct end_options){0});
    connect_over(socket, end);
    socket_recv(socket, &end->peer, sizeof(end->peer));
    for (int i = 0; i < ADDITIONS; i++)
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)), IBV_WC_SUCCESS);
}

static void hold_the_word(int socket)
{
    (void)socket;
    struct child adders[3];
    for (size_t i = 0; i < COUNT(adders); i++)
        adders[i] = child_start(add_to_the_word);
    struct end *word = reachable_end();
    struct peer_info info = end_info(word);
    for (size_t i = 0; i < COUNT(adders); i++)
        connect_over(adders[i].socket, end_create((struct end_options){0}));
    for (size_t i = 0; i < COUNT(adders); i++)
        socket_send(adders[i].socket, &info, sizeof(info));
    for (size_t i = 0; i < COUNT(adders); i++)
        child_join(adders[i]);
    CHECK_EQ(*(_Atomic uint64_t *)word->buffer, COUNT(adders) * ADDITIONS);
}

TEST(no_addition_is_lost_on_any_access_path)
{
    for (access_path = BY_SHARED_FILE; access_path <= BY_SERVICE_THREAD; access_path++)
        child_join(child_start(hold_the_word));
}

static void post_receives_and_wait(int socket)
{
    struct end *end = end_create((struct end_options){0});
    connect_over(socket, end);
    for (size_t i = 0; i < 4; i++)
        receive(end, 1000 + i * 100, 100);
    socket_barrier(socket);
    socket_barrier(socket);
    for (size_t i = 0; i < 3; i++) {
        expect(end, IBV_WC_SUCCESS);
        CHECK(is_filled(end->buffer + 1000 + i * 100, 10 + i * 40, i));
    }
    expect(end, IBV_WC_LOC_LEN_ERR);
}

TEST(a_suspended_peer_answers_as_its_card_would)
{
    struct child child = child_start(post_receives_and_wait);
    struct end *end = end_create((struct end_options){0});
    connect_over(child.socket, end);
    socket_barrier(child.socket);
    child_suspend(child);
    for (size_t i = 0; i < 3; i++) {
        fill(end->buffer, 100, i);
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 10 + i * 40)), IBV_WC_SUCCESS);
    }
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 100)), IBV_WC_SUCCESS);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)), IBV_WC_SUCCESS);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 101)), IBV_WC_REM_INV_REQ_ERR);
    child_resume(child);
    socket_barrier(child.socket);
    child_join(child);
}

static const uint32_t unpolled_sizes[] = {16, 40, 1000, 16384, 24};

/* The first large message only makes the receiver ask for a bounce area. */
static void find_sends_overwritten(int socket)
{
    struct end *end = reachable_end();
    connect_over(socket, end);
    receive(end, 0, LARGE);
    expect(end, IBV_WC_SUCCESS);
    for (size_t i = 0; i < 20 * COUNT(unpolled_sizes); i++) {
        uint32_t size = unpolled_sizes[i % COUNT(unpolled_sizes)];
        receive(end, 0, LARGE);
        socket_barrier(socket);
        socket_barrier(socket);
        CHECK_EQ(expect(end, IBV_WC_SUCCESS).byte_len, size);
        CHECK_EQ(*(uint64_t *)end->buffer, i + 1);
        memcpy(end->buffer, end->buffer + size, 8);
        CHECK(is_filled(end->buffer, size, i));
    }
}

TEST(one_sided_operations_see_a_send_that_a_suspended_peer_has_not_polled)
{
    for (access_path = BY_SHARED_FILE; access_path <= BY_KERNEL; access_path++) {
        struct child child = child_start(find_sends_overwritten);
        struct end *end = end_create((struct end_options){0});
        connect_over(child.socket, end);
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 1000)), IBV_WC_SUCCESS);
        for (uint64_t i = 0; i < 20 * COUNT(unpolled_sizes); i++) {
            uint32_t size = unpolled_sizes[i % COUNT(unpolled_sizes)];
            socket_barrier(child.socket);
            child_suspend(child);
            fill(end->buffer, size, i);
            CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, size)), IBV_WC_SUCCESS);
            memset(end->buffer, 0, size);
            CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_READ, size)), IBV_WC_SUCCESS);
            CHECK(is_filled(end->buffer, size, i));

            struct work save_first_word = work_for(end, IBV_WR_RDMA_WRITE, 8);
            save_first_word.wr.wr.rdma.remote_addr += size;
            CHECK_EQ(post_and_poll(end, save_first_word), IBV_WC_SUCCESS);
            memcpy(end->buffer, &i, sizeof(i));
            CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
            CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)),
                     IBV_WC_SUCCESS);
            child_resume(child);
            socket_barrier(child.socket);
        }
        child_join(child);
    }
}

static void poll_while_overwritten(int socket)
{
    struct end *end = reachable_end();
    connect_over(socket, end);
    for (uint64_t i = 0; i < RACES; i++) {
        receive(end, 0, 8);
        receive(end, 8, 8);
        expect(end, IBV_WC_SUCCESS);
        expect(end, IBV_WC_SUCCESS);
        CHECK_EQ(*(uint64_t *)end->buffer, i + 1);
    }
}

TEST(an_atomic_follows_a_send_whichever_end_copies_it)
{
    for (access_path = BY_SHARED_FILE; access_path <= BY_SERVICE_THREAD; access_path++) {
        struct child child = child_start(poll_while_overwritten);
        struct end *end = end_create((struct end_options){0});
        connect_over(child.socket, end);
        for (uint64_t i = 0; i < RACES; i++) {
            memcpy(end->buffer, &i, sizeof(i));
            CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
            CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)),
                     IBV_WC_SUCCESS);
            CHECK_EQ(*(uint64_t *)end->buffer, i);
            CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
        }
        child_join(child);
    }
}

static void send_and_exec(int socket)
{
    struct end *end = end_create((struct end_options){.in_file = true});
    connect_over(socket, end);
    socket_barrier(socket);
    fill(end->buffer, 30, 1);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 30)), IBV_WC_SUCCESS);
    execlp("sleep", "sleep", "600", NULL);
}

TEST(a_message_outlives_its_sender_and_exec_ends_a_qp)
{
    struct child child = child_start(send_and_exec);
    struct end *end = end_create((struct end_options){0});
    connect_over(child.socket, end);
    receive(end, 100, 30);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
    socket_barrier(child.socket);
    CHECK_EQ(read(child.socket, &(char){0}, 1), 0);
    expect(end, IBV_WC_SUCCESS);
    CHECK(is_filled(end->buffer + 100, 30, 1));
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 8)), IBV_WC_RETRY_EXC_ERR);
    child_kill(child);
}

static void only_connect(int socket)
{
    connect_over(socket, end_create((struct end_options){.in_file = true}));
    socket_barrier(socket);
}

TEST(a_killed_peer_gives_an_error_and_its_room_is_used_again)
{
    uint32_t highest_index = 0;
    for (int round = 0; round < 40; round++) {
        struct child child = child_start(only_connect);
        struct end *end = end_create((struct end_options){0});
        end->attr.timeout = 1;
        connect_over(child.socket, end);
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
        child_kill(child);
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 8)), IBV_WC_RETRY_EXC_ERR);
        if (highest_index < (end->peer.qpn & 0xffff))
            highest_index = end->peer.qpn & 0xffff;
        fixture_destroy(end->qp);
    }
    CHECK_RANGE(highest_index, 2, 35);
}

static struct pair inherited;
static struct device inherited_device;

static void use_the_parents_objects(int socket)
{
    (void)socket;
    CHECK_EQ(try_post(inherited.a, work_for(inherited.a, IBV_WR_SEND, 8)), EPERM);
    CHECK_EQ(try_receive(inherited.b, 0, 8), EPERM);
    CHECK(ibv_poll_cq(inherited.b->cq, 1, &(struct ibv_wc){0}) < 0);
    CHECK_EQ(end_move(inherited.a, IBV_QPS_RTS, 0), EPERM);
    CHECK_EQ(ibv_destroy_qp(inherited.a->qp), 0);
    CHECK_EQ(ibv_dereg_mr(inherited.a->mr), 0);

    struct pair own = pair_connect((struct end_options){.device = &inherited_device});
    exchange(own.a, own.b, 100);
}

TEST(a_forked_child_makes_its_own_objects_and_cannot_harm_its_parents)
{
    inherited = pair_connect((struct end_options){0});
    inherited_device = *device_open(0);
    receive(inherited.b, 0, 8);
    CHECK_EQ(post_and_poll(inherited.a, work_for(inherited.a, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
    child_join(child_start(use_the_parents_objects));
    expect(inherited.b, IBV_WC_SUCCESS);
    exchange(inherited.a, inherited.b, 100);
}

static void send_with_no_descriptor_to_spare(int socket)
{
    struct end *end = end_create((struct end_options){0});
    struct rlimit limit;
    connect_over(socket, end);
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

TEST(a_sender_that_cannot_open_the_channel_still_wakes_the_receiver)
{
    struct child child = child_start(send_with_no_descriptor_to_spare);
    struct end *end = end_create((struct end_options){.with_channel = true});
    CHECK(ibv_req_notify_cq(end->cq, 0) == 0);
    connect_over(child.socket, end);
    receive(end, 0, 8);
    child_join(child);
    CHECK(is_readable(end->channel->fd, 60000));
    expect(end, IBV_WC_SUCCESS);
}

static void unmap_a_region(int socket)
{
    struct end *end = end_create((struct end_options){0});
    end->buffer = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    end->mr = register_mr(end->device, end->buffer, 4096, ALL_ACCESS);
    CHECK(mprotect(end->buffer, 4096, PROT_NONE) == 0);
    connect_over(socket, end);
    socket_barrier(socket);
}

TEST(memory_taken_from_under_a_region_is_an_error_and_no_crash)
{
    struct child child = child_start(unmap_a_region);
    struct end *end = end_create((struct end_options){0});
    connect_over(child.socket, end);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 100)), IBV_WC_REM_OP_ERR);
    socket_barrier(child.socket);
    child_join(child);
}
