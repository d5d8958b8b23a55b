/* The status socket: many endpoints, forks, rude callers, and names that others have bound. */
#include "looking.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

static socklen_t address_of(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s", name);
}

/* Connect to this process's one status socket. */
static int call_self(void)
{
    struct sockaddr_un address = {0};
    socklen_t len = 0;
    for (int fd = 0; strncmp(address.sun_path + 1, "verbena-status.", 15) != 0; fd++) {
        CHECK(fd < 1000);
        len = sizeof address;
        getsockname(fd, (struct sockaddr *)&address, &len);
    }
    int fd = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    OK(connect(fd, (struct sockaddr *)&address, len));
    return fd;
}

/* Endpoints of ranks that never come cost no descriptor. */
static vb_ctx *open_with_endpoints(int count)
{
    vb_ctx *ctx;
    vb_group *group;
    make_rendezvous();
    setenv("VERBENA_RANK", "0", 1);
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, VB_GROUP_OPTIONS(.ranks = count + 1), &group));
    for (int rank = 1; rank <= count; rank++)
        OK(vb_group_ep(group, rank, &(vb_ep *){NULL}));
    return ctx;
}

TEST(callers_that_never_read_are_few_at_a_time_and_are_dropped)
{
    enum {
        ENDPOINTS = 4000, /* so that a report does not fit a socket's buffer */
        CALLERS = 12
    };
    vb_ctx *ctx = open_with_endpoints(ENDPOINTS);
    int before = descriptor_count(), fds[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        fds[i] = call_self();
    for (int i = 0; i < CALLERS; i++) {
        while (!OK(poll(&(struct pollfd){.fd = fds[i], POLLRDHUP}, 1, 20)))
            CHECK_RANGE(descriptor_count() - before - CALLERS, 0, 8);
    }
    const vb_status *status = look_at(getpid());
    CHECK_EQ(status->endpoint_count, ENDPOINTS);
    for (int i = 0; i < ENDPOINTS; i++)
        CHECK_EQ(status->endpoints[i]->rank, i + 1);
    for (int i = 0; i < CALLERS; i++)
        close(fds[i]);
    int last = call_self();
    OK(poll(&(struct pollfd){.fd = last, POLLIN}, 1, -1));
    OK(vb_close(ctx));
    close(last);
}

TEST(callers_that_write_or_hang_up_do_no_harm)
{
    vb_ctx *ctx;
    int before = descriptor_count();
    OK(vb_open(NULL, &ctx));
    for (int i = 0; i < 300; i++) {
        int fd = call_self();
        send(fd, "anything", 8, MSG_NOSIGNAL);
        close(fd);
    }
    CHECK_EQ(look_at(getpid())->status, 0);
    OK(vb_close(ctx));
    CHECK_EQ(descriptor_count(), before);
}

ROLE(squatter)
{
    struct pollfd fds[40];
    for (size_t i = 0; i < COUNT(fds); i++) {
        char name[100];
        struct sockaddr_un address;
        snprintf(name, sizeof name, "verbena-status.%d.%zu.%010d.%032x", getppid(), i, 1, 1);
        fds[i] = (struct pollfd){OK(socket(AF_UNIX, SOCK_STREAM, 0)), POLLIN, 0};
        OK(bind(fds[i].fd, (struct sockaddr *)&address, address_of(name, &address)));
        OK(listen(fds[i].fd, 1));
    }
    peer_barrier(parent);
    peer_barrier(parent);
    CHECK_EQ(poll(fds, COUNT(fds), 0), 0);
}

TEST(names_that_another_process_has_bound_are_passed_over)
{
    vb_ctx *ctx;
    const vb_status *status;
    struct peer *peer = peer_start(squatter);
    peer_barrier(peer);
    FAILS(vb_status_query(VB_STATUS_OPTIONS(.pid = getpid()), &status), VB_EUNREACH);
    OK(vb_open(NULL, &ctx));
    status = look_at(getpid());
    CHECK(!status->status && !status->next);
    peer_barrier(peer);
    peer_join(peer);
    OK(vb_close(ctx));
}

/* A socket that looks like that of this process's context @number, and accepts nobody. */
static int imitate_context(int number)
{
    char name[100];
    struct sockaddr_un address;
    int fd = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    snprintf(name, sizeof name, "verbena-status.%d.%d.%010d.%032x", getpid(), fd, number, 1);
    OK(bind(fd, (struct sockaddr *)&address, address_of(name, &address)));
    OK(listen(fd, 1));
    return fd;
}

TEST(silent_contexts_share_one_deadline_and_only_so_many_are_listed)
{
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = limit.rlim_max;
    OK(setrlimit(RLIMIT_NOFILE, &limit));
    for (int number = 1; number <= 1100; number++)
        imitate_context(number);
    const vb_status *list, *status;
    OK(vb_status_query(VB_STATUS_OPTIONS(.pid = getpid(), .timeout_ms = 50), &list));
    status = list;
    for (uint32_t number = 1; number <= 1024; number++, status = status->next) {
        CHECK(status->context == number && status->status == VB_ETIMEDOUT && !status->settings);
        if (number > 256)
            CHECK_CONTAINS(status->problem, "before its turn came");
    }
    CHECK(status->status == VB_ELIMIT && !status->next);
    CHECK_CONTAINS(status->problem, "this one and 75 more");
    vb_status_free(list);
}

static atomic_size_t flooded;

static void *flood(void *listener)
{
    static const char zeros[64 * KIB];
    int fd = OK(accept(*(int *)listener, NULL, NULL));
    for (ssize_t sent; (sent = send(fd, zeros, sizeof zeros, MSG_NOSIGNAL)) > 0;)
        flooded += sent;
    close(fd);
    return NULL;
}

TEST(endless_answers_share_one_budget_of_bytes)
{
    int fds[3];
    pthread_t threads[COUNT(fds)];
    for (size_t i = 0; i < COUNT(fds); i++) {
        fds[i] = imitate_context((int)i + 1);
        threads[i] = thread_start(flood, &fds[i]);
    }
    size_t count = 0;
    for (const vb_status *status = look_at(getpid()); status; status = status->next, count++)
        CHECK(status->status == VB_ELIMIT || status->status == VB_EPEER);
    CHECK_EQ(count, COUNT(fds));
    for (size_t i = 0; i < COUNT(fds); i++)
        thread_join(threads[i]);
    CHECK_RANGE(flooded, 64 * MIB, 96 * MIB); /* Some was left in the sockets' buffers. */
}

TEST(a_report_names_the_settings_and_keeps_their_values_to_itself)
{
    vb_ctx *ctx;
    setenv("VERBENA_SPIN_US", "77", 1);
    OK(vb_open(NULL, &ctx));
    const char *settings = look_at(getpid())->settings;
    CHECK_CONTAINS(settings, "VERBENA_SPIN_US");
    CHECK(!strstr(settings, "77") && !strstr(settings, "PATH"));
    OK(vb_close(ctx));
}

TEST(a_forked_child_answers_only_for_its_own_contexts)
{
    struct pair pair;
    const vb_status *status;
    pair_connect(&pair);
    pid_t child = OK(fork());
    if (!child) {
        FAILS(vb_status_query(VB_STATUS_OPTIONS(.pid = getpid()), &status), VB_EUNREACH);
        FAILS(vb_ctx_status(pair.client.ctx, &status), VB_EINVAL);
        OK(vb_open(NULL, &(vb_ctx *){NULL}));
        status = look_at(getpid());
        CHECK(!status->status && !status->endpoint_count && !status->next);
        CHECK_EQ(look_at(getppid())->next->endpoint_count, 1);
        _exit(0);
    }
    int outcome;
    CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
    pair_close(&pair);
}

static int gate[2], entered[2];
static void *page;

static void wait_at_gate(int signal)
{
    char byte = (char)signal;
    if (write(entered[1], &byte, 1) == 1 && read(gate[0], &byte, 1) == 1)
        mprotect(page, 4096, PROT_READ); // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

static void *send_page(void *ep)
{
    OK(vb_send(ep, page, 8, NULL));
    return NULL;
}

TEST(a_thread_that_is_stuck_inside_the_library_leaves_a_partial_answer)
{
    struct pair pair;
    pair_connect(&pair);
    CHECK(!pipe(gate) && !pipe(entered));
    page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, wait_at_gate);
    pthread_t sender = thread_start(send_page, pair.client.ep);
    CHECK_EQ(read(entered[0], &(char){0}, 1), 1);

    const vb_status *status = look_at(getpid());
    CHECK(status->status == VB_EBUSY && status->endpoint_count == 1);
    CHECK_STR(status->endpoints[0]->peer, pair.target);
    CHECK_STR(status->endpoints[0]->transport, "shm");
    CHECK_EQ(write(gate[1], "", 1), 1);
    thread_join(sender);
    CHECK_EQ(look_at(getpid())->endpoints[0]->bytes_sent, 8);
    pair_close(&pair);
}
