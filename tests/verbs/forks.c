/* fork(), exec, and threads that come and go, each while other threads are inside verbs. */
#include "child.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ROUNDS = 100,
    DESCRIPTORS = 128,
    HANG_SECONDS = 100
};

static atomic_bool is_over;
static unsigned round_number;

static pthread_t start(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static void work_alone(int socket)
{
    (void)socket;
    alarm(HANG_SECONDS);
    struct pair p = pair_connect((struct end_options){.with_channel = true, .in_file = true});
    CHECK(ibv_req_notify_cq(p.b->cq, 0) == 0);
    exchange(p.a, p.b, 100);
    CHECK(is_readable(p.b->channel->fd, 0));
}

static void *open_and_close(void *unused)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_context *context = list ? ibv_open_device(list[0]) : NULL;
    CHECK(context && ibv_close_device(context) == 0);
    ibv_free_device_list(list);
    return unused;
}

static void fork_while_joining(int socket)
{
    (void)socket;
    pthread_t threads[] = {start(open_and_close, NULL), start(open_and_close, NULL)};
    usleep(round_number * 5);
    child_join(child_start(work_alone));
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

TEST(a_child_works_if_forked_while_threads_open_the_first_device)
{
    for (round_number = 0; round_number < ROUNDS; round_number++)
        child_join(child_start(fork_while_joining));
}

static void *keep_sending(void *pair)
{
    struct pair *p = pair;
    struct ibv_cq *cq;
    for (uint32_t length = 0; !is_over; length += 13) {
        CHECK(ibv_req_notify_cq(p->b->cq, 0) == 0);
        exchange(p->a, p->b, length % 200);
        CHECK(ibv_get_cq_event(p->b->channel, &cq, &(void *){0}) == 0);
        ibv_ack_cq_events(cq, 1);
    }
    return NULL;
}

static void *keep_creating(void *receiver)
{
    struct end *end = receiver;
    while (!is_over) {
        struct ibv_qp_init_attr attr = {
            .send_cq = end->cq, .recv_cq = end->cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
        struct ibv_qp *qp = ibv_create_qp(end->device->pd, &attr);
        struct ibv_mr *mr = ibv_reg_mr(end->device->pd, end->buffer, BUFFER_BYTES, ALL_ACCESS);
        CHECK(qp && mr && ibv_destroy_qp(qp) == 0 && ibv_dereg_mr(mr) == 0);
    }
    return NULL;
}

TEST(parent_and_child_both_work_after_a_fork_among_busy_threads)
{
    struct pair p = pair_connect((struct end_options){.with_channel = true, .in_file = true});
    is_over = false;
    pthread_t threads[] = {start(keep_sending, &p), start(keep_creating, p.b)};
    for (int round = 0; round < ROUNDS; round++)
        child_join(child_start(work_alone));
    is_over = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

static void *write_for_ever(void *end)
{
    while (post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, BUFFER_BYTES)) == IBV_WC_SUCCESS)
        continue;
    abort();
}

static void exec_while_writing(int socket)
{
    struct end *end = end_create((struct end_options){0});
    connect_over(socket, end);
    end->buffer[0] = 1;
    start(write_for_ever, end);
    socket_barrier(socket);
    execlp("sleep", "sleep", "600", NULL);
}

TEST(exec_ends_a_thread_that_is_inside_a_verb)
{
    for (int round = 0; round < 10; round++) {
        struct child child = child_start(exec_while_writing);
        struct end *end = end_create((struct end_options){.in_file = round % 2});
        end->attr.timeout = 1;
        connect_over(child.socket, end);
        AWAIT(*(volatile uint8_t *)end->buffer);
        socket_barrier(child.socket);
        CHECK_EQ(read(child.socket, &(char){0}, 1), 0);
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 8)), IBV_WC_RETRY_EXC_ERR);
        fixture_destroy(end->mr);
        child_kill(child);
    }
}

static int count_descriptors_that_exec_keeps(void)
{
    int count = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

TEST(exec_keeps_none_of_the_devices_descriptors)
{
    int before = count_descriptors_that_exec_keeps();
    work_alone(-1);
    alarm(0);
    CHECK_EQ(count_descriptors_that_exec_keeps(), before);
}

static void *exchange_once(void *pair)
{
    exchange(((struct pair *)pair)->a, ((struct pair *)pair)->b, 8);
    return NULL;
}

static blkcnt_t shared_blocks(void)
{
    struct stat file;
    const char *fabric = getenv("VERBENA_FABRIC");
    CHECK(fabric && chdir(fabric) == 0 && stat("devices", &file) == 0);
    return file.st_blocks;
}

TEST(threads_that_have_ended_take_no_room)
{
    struct pair p = pair_connect((struct end_options){0});
    pthread_join(start(exchange_once, &p), NULL);
    blkcnt_t before = shared_blocks();
    for (int round = 0; round < 10 * ROUNDS; round++)
        pthread_join(start(exchange_once, &p), NULL);
    CHECK_EQ(shared_blocks(), before);
}

static void *send_while_cancelled(void *end)
{
    pthread_cancel(pthread_self());
    post(end, IBV_WR_SEND, 100);
    CHECK(ibv_dealloc_pd(ibv_alloc_pd(((struct end *)end)->device->context)) == 0);
    is_over = true;
    ibv_get_cq_event(((struct end *)end)->channel, &(struct ibv_cq *){0}, &(void *){0});
    return NULL;
}

static void receive_twice(int socket)
{
    struct end *end = end_create((struct end_options){.in_file = true, .with_channel = true});
    connect_over(socket, end);
    CHECK(ibv_req_notify_cq(end->cq, 0) == 0);
    receive(end, 0, 100);
    receive(end, 0, 100);
    socket_barrier(socket);
    expect(end, IBV_WC_SUCCESS);
    expect(end, IBV_WC_SUCCESS);
}

/* This send maps the peer's file and opens its channel. */
TEST(a_thread_is_cancelled_only_where_it_waits_for_an_event)
{
    void *result;
    struct child child = child_start(receive_twice);
    struct end *end = end_create((struct end_options){.with_channel = true});
    connect_over(child.socket, end);
    socket_barrier(child.socket);
    is_over = false;
    pthread_join(start(send_while_cancelled, end), &result);
    CHECK(is_over && result == PTHREAD_CANCELED);
    expect(end, IBV_WC_SUCCESS);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 100)), IBV_WC_SUCCESS);
    child_join(child);
}
