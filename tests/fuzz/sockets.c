/*
 * A real context dials its own listener and its own group by shm and tcp. Each of its sockets leads
 * to this file, where the input passes records on, damages, splits, repeats or misroutes them,
 * changes the descriptors that go with them, and hangs up.
 *
 * In the end every operation must have its outcome, and all state and descriptors must be freed.
 */
#include "fuzz.h"
#include "mock_card.h"
#include "mock_host.h"
#include "mock_links.h"

#include "base/fork.h"
#include "connect/describe.h"
#include "connect/lifecycle.h"
#include "connect/methods/callers.h"
#include "connect/tcp_listen.h"
#include "connect/wireup.h"
#include "group/group.h"

#include <fcntl.h>
#include <verbena.h>

/* The linker calls some of these, so no header declares them. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum {
    TIMEOUT_MS = 1000,
    RANKS = 3,
    EPS_MAX = 8,
    ENDS_MAX = 16,
    DESCRIPTORS_MAX = 64 /* the lowest, among which a leak would show */
};

static struct fuzz {
    struct vbi_wire in;
    vb_ctx *ctx;
    vb_listener *listener;
    vb_group *group;
    struct vbi_agent *agent;
    vb_ep *eps[EPS_MAX];
    unsigned ep_count, profile_flips;
    int open_calls;
    /* Ends 2n and 2n + 1 lead to the dialler and the acceptor of one connection. */
    struct vbi_socket *ends[ENDS_MAX];
} fuzz;

static uint32_t next(size_t width)
{
    return vbi_get_number(&fuzz.in, width);
}

static void flip(uint8_t *bytes, size_t len, unsigned count)
{
    while (count--) {
        size_t at = next(2) % len;
        bytes[at] ^= next(1);
    }
}

int mock_host_fetch_profile(uint8_t bytes[VBI_PROFILE_MAX])
{
    struct vbi_service *service = fuzz.group->service;
    size_t len = vbi_describe(fuzz.agent, &service->terms, service->token, true, bytes);
    flip(bytes, len, fuzz.profile_flips);
    return (int)len;
}

static struct vbi_socket *open_end(unsigned end, const union vbi_sockaddr *peer, bool is_connected)
{
    int fds[2];
    struct vbi_socket *theirs = NULL;
    OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
    OK(vbi_socket_wrap(NULL, fds[0], &(union vbi_sockaddr){.any.sa_family = AF_UNIX}, true,
                       &fuzz.ends[end]));
    OK(vbi_socket_wrap(&fuzz.agent->loop, fds[1], peer, is_connected, &theirs));
    return theirs;
}

static int open_connection(const union vbi_sockaddr *address, struct vbi_socket **socket)
{
    bool is_local = address->any.sa_family == AF_UNIX;
    struct vbi_service *listening = VBI_FIRST(&fuzz.agent->services, struct vbi_service, node);
    for (unsigned end = 0; end < ENDS_MAX; end += 2) {
        if (fuzz.ends[end] || fuzz.ends[end + 1])
            continue;
        *socket = open_end(end, address, is_local);
        vbi_caller_accept(open_end(end + 1, address, true),
                          fuzz.listener && !is_local ? listening : NULL);
        return 0;
    }
    return vbi_fail_errno(ECONNREFUSED, "all sockets are taken");
}

int __wrap_vbi_socket_connect(struct vbi_loop *loop, const union vbi_sockaddr *address,
                              struct vbi_socket **socket)
{
    CHECK(loop == &fuzz.agent->loop);
    return open_connection(address, socket);
}

int __wrap_vbi_socket_connect_local(struct vbi_loop *loop, uint64_t name,
                                    struct vbi_socket **socket)
{
    CHECK(loop == &fuzz.agent->loop && name);
    return open_connection(&(union vbi_sockaddr){.any.sa_family = AF_UNIX}, socket);
}

/* The mock's random numbers are the same in every process. */
__typeof__(vbi_local_listen) __real_vbi_local_listen;

int __wrap_vbi_local_listen(struct vbi_loop *loop, uint64_t name, struct vbi_tcp_listener **out)
{
    return __real_vbi_local_listen(loop, name ^ (uint64_t)getpid(), out);
}

static void run_private_thread(void)
{
    struct vbi_loop *loop = &fuzz.agent->loop;
    struct epoll_event events[2 * ENDS_MAX];
    int count = epoll_wait(loop->epoll_fd, events, VBI_COUNT(events), 0);
    for (int i = 0; i < count; i++) {
        struct vbi_watch *watch = vbi_map_get(&loop->watches, events[i].data.u64);
        if (watch)
            watch->ready(watch);
    }
    mock_host_wait(loop, VBI_MS / 10);
}

static void hang_up(unsigned end)
{
    vbi_socket_close(fuzz.ends[end]);
    fuzz.ends[end] = NULL;
}

static void write_bytes(unsigned end, const uint8_t *bytes, size_t len, unsigned fd_count)
{
    if (!fuzz.ends[end] || !len)
        return;
    union {
        struct cmsghdr head;
        int words[CMSG_SPACE(8 * sizeof(int)) / sizeof(int)];
    } room = {.head = {CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    for (unsigned i = 0; i < fd_count; i++)
        room.words[CMSG_LEN(0) / sizeof(int) + i] = fuzz.agent->loop.kick_fd;
    struct msghdr header = {.msg_iov = &(struct iovec){(void *)bytes, len},
                            .msg_iovlen = 1,
                            .msg_control = &room,
                            .msg_controllen = fd_count ? CMSG_SPACE(fd_count * sizeof(int)) : 0};
    sendmsg(fuzz.ends[end]->watch.fd, &header, MSG_NOSIGNAL);
    run_private_thread();
}

struct record {
    uint8_t bytes[2 + VBI_MESSAGE_MAX];
    size_t len;
    unsigned end, fd_count; /* where it is going, and with how many */
};

/* Take the next record that the library has sent. A hang-up is passed on at once. */
static bool intercept(struct record *record)
{
    run_private_thread();
    for (unsigned end = 0; end < ENDS_MAX; end++) {
        struct vbi_socket *socket = fuzz.ends[end];
        struct vbi_wire in, out = vbi_writer(record->bytes, sizeof record->bytes);
        int rc = socket ? vbi_socket_await(socket, &in, 0) : VB_ETIMEDOUT;
        if (rc == VB_ETIMEDOUT)
            continue;
        if (rc < 0) {
            CHECK_EQ(rc, VB_ECLOSED);
            hang_up(end);
            hang_up(end ^ 1);
            continue;
        }
        vbi_put_blob(&out, in.at, (size_t)(in.end - in.at));
        record->len = (size_t)(out.at - record->bytes);
        record->end = end ^ 1;
        record->fd_count = socket->fd_count;
        while (socket->fd_count)
            vbi_fd_close(socket->fds[--socket->fd_count]);
        return true;
    }
    return false;
}

static void deliver(const struct record *record)
{
    write_bytes(record->end, record->bytes, record->len, record->fd_count);
}

static void records_pass(unsigned choice)
{
    struct record record;
    for (unsigned i = 0; i <= choice; i++)
        if (intercept(&record))
            deliver(&record);
}

static void record_is_damaged(unsigned choice)
{
    struct record record;
    if (!intercept(&record))
        return;
    flip(record.bytes, record.len, choice % 8);
    if (choice & 8)
        record.fd_count = next(1) % 8;
    deliver(&record);
}

static void record_is_split(unsigned choice)
{
    struct record record;
    if (!intercept(&record))
        return;
    size_t first = next(1) % record.len;
    write_bytes(record.end, record.bytes, first, record.fd_count);
    write_bytes(record.end, record.bytes + first, record.len - first, choice % 8);
}

static void record_also_goes_to(unsigned end)
{
    struct record record;
    if (!intercept(&record))
        return;
    write_bytes(end, record.bytes, record.len, record.fd_count);
    deliver(&record);
}

static void record_is_lost(unsigned choice)
{
    struct record record;
    if (intercept(&record) && choice & 1)
        hang_up(record.end);
}

static void program_polls(unsigned choice)
{
    (void)choice;
    for (vb_event event; vb_poll(fuzz.ctx, &event, 1, 0) == 1;) {
        fuzz.open_calls -= event.kind == VB_EV_DONE || event.kind == VB_EV_CONNECTED;
        const vb_ep_info *info;
        if (!event.ep)
            continue;
        CHECK(vb_ep_query(event.ep, &info) == 0 && is_plain(info->peer));
        CHECK(!strpbrk(info->notes, "\033\r\b\a"));
        CHECK(!vb_ep_error(event.ep) || !strpbrk(vb_ep_error(event.ep), "\033\r\b\a"));
    }
}

static void keep(int rc)
{
    fuzz.ep_count += rc == 0;
    fuzz.open_calls += rc == 0;
}

static void program_dials(unsigned choice)
{
    vb_ep *ep;
    if (choice & 1) {
        fuzz.profile_flips = choice >> 2;
        OK(vb_group_ep(fuzz.group, choice & 2, &ep));
        fuzz.open_calls += vb_send(ep, "x", 1, VB_OP(.flags = VB_ASYNC)) == 0;
    } else if (fuzz.ep_count < EPS_MAX) {
        keep(vb_connect(fuzz.ctx, "127.0.0.1", VB_EP_OPTIONS(.flags = VB_ASYNC),
                        &fuzz.eps[fuzz.ep_count]));
    }
}

static void program_answers(unsigned choice)
{
    if (choice == 15) {
        vb_listener_close(fuzz.listener);
        fuzz.listener = NULL;
    } else if (choice & 1) {
        vb_reject(fuzz.listener, "no", NULL);
    } else if (fuzz.ep_count < EPS_MAX) {
        keep(vb_accept(fuzz.listener, VB_OP(.flags = VB_ASYNC), &fuzz.eps[fuzz.ep_count]));
    }
}

static void program_aborts(unsigned choice)
{
    vb_ep_close(fuzz.eps[choice % EPS_MAX], VB_OP(.flags = VB_ABORT));
    fuzz.eps[choice % EPS_MAX] = NULL;
}

static void link_fails(unsigned choice)
{
    VBI_EACH (session, &fuzz.agent->sessions, struct vbi_session, node) {
        if (session->main && !choice--) {
            vbi_session_lose_rail(session, session->main->name);
            return;
        }
    }
}

static void time_passes(unsigned choice)
{
    mock_host_wait(&fuzz.agent->loop, choice * choice * TIMEOUT_MS * VBI_MS / 200);
}

static void set_up(unsigned choice)
{
    static const char *const sets[] = {"shm,tcp", "tcp", "shm", "all"};
    mock_host_begin(choice & 8);
    OK(vb_open(VB_OPTIONS(.transports = sets[choice % 4], .methods = "udcm",
                          .queues = "S,128,8:S,256,4", .timeout_ms = TIMEOUT_MS),
               &fuzz.ctx));
    fuzz.agent = &fuzz.ctx->agent;
    OK(vb_listen(fuzz.ctx, "127.0.0.1:0",
                 VB_EP_OPTIONS(.flags = choice & 4 ? VB_ASK : 0, .backlog = 3), &fuzz.listener));
    OK(vb_group_join(fuzz.ctx, VB_GROUP_OPTIONS(.rendezvous = "/", .rank = 1, .ranks = RANKS),
                     &fuzz.group));
}

static void tear_down(void)
{
    for (int round = 0; round < 8; round++) {
        mock_host_wait(&fuzz.agent->loop, TIMEOUT_MS * VBI_MS);
        program_polls(0);
    }
    CHECK(vbi_list_empty(&fuzz.agent->wireups.all) && vbi_list_empty(&fuzz.agent->wireups.spent));
    CHECK(!fuzz.agent->callers.count && vbi_list_empty(&fuzz.agent->callers.sockets));
    CHECK(!fuzz.agent->quotas.handshakes && vbi_list_empty(&fuzz.agent->quotas.all));
    CHECK_EQ(fuzz.open_calls, 0);
    vb_close(fuzz.ctx);
    CHECK_EQ(mock_link_count(), 0);
    card_require_closed();
    for (unsigned end = 0; end < ENDS_MAX; end++)
        hang_up(end);
}

static uint64_t open_descriptors(void)
{
    uint64_t set = 0;
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++)
        set |= (uint64_t)(fcntl(fd, F_GETFD) >= 0) << fd;
    return set;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    /* The high half of a byte picks the step, and the low half is its choice. */
    static void (*const steps[16])(unsigned choice) = {
        records_pass,    records_pass,        record_is_damaged, record_is_damaged,
        record_is_split, record_also_goes_to, record_is_lost,    hang_up,
        program_dials,   program_dials,       program_answers,   program_polls,
        program_aborts,  link_fails,          time_passes,       records_pass};
    uint64_t before = open_descriptors();
    fuzz = (struct fuzz){.in = vbi_reader(bytes, len)};
    set_up(next(1));
    for (unsigned step = next(1); !fuzz.in.bad; step = next(1))
        steps[step >> 4](step & 15);
    tear_down();
    CHECK_EQ(open_descriptors(), before);
    return 0;
}
