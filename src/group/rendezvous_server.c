/* Rank 0's half of the TCP rendezvous. */
#include "base/fork.h"
#include "connect/socket.h"
#include "group/rendezvous.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define SHORTAGE_PAUSE_NS (50 * VBI_MS)
enum {
    CALLERS_MAX = 64,
    NAMED_MAX = 8,
    DESCRIPTOR_SHARE = 8
};

struct vbi_rendezvous_server {
    struct vbi_rendezvous *rendezvous;
    uint32_t present;
    int listeners[VBI_ADDRESSES_MAX];
    unsigned listener_count;
    /* Those who have connected and not yet said who they are, oldest first. */
    struct caller {
        int fd;
        struct vbi_record record;
    } callers[CALLERS_MAX];
    unsigned caller_count;
    int stop_fd;
    pthread_t thread;
    bool has_thread;
};

/* With this thread's last failure as its text, if @explains. */
static bool send_verdict(int fd, enum vbi_join_verdict verdict, bool explains, int64_t deadline)
{
    uint8_t bytes[VBI_RECORD_MAX];
    struct vbi_writer out = vbi_writer(bytes, sizeof bytes);
    vbi_write_magic(&out);
    vbi_put_number(&out, verdict, 1);
    vbi_put_blob(&out, vb_error(), explains ? VBI_MIN(strlen(vb_error()), VBI_ERROR_MAX / 2) : 0);
    return vbi_record_send(fd, bytes, (size_t)(out.at - bytes), deadline);
}

static int fail_missing(const struct vbi_rendezvous *self)
{
    char names[NAMED_MAX * 8 + 8] = "", text[VBI_TEXT_MAX];
    unsigned missing = 0;
    for (uint32_t rank = 0; rank < self->job.size; rank++)
        if (!self->ranks[rank].claim && missing++ < NAMED_MAX)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s%u",
                     missing > 1 ? ", " : "", rank);
    int rc =
        vbi_fail(VB_ETIMEDOUT, "rank-missing",
                 "rank%s %s%s did not come to the rendezvous within %lld ms; see that all %u ranks "
                 "were started, or raise VERBENA_TIMEOUT_MS",
                 missing > 1 ? "s" : "", names, missing > NAMED_MAX ? " and more" : "",
                 (long long)self->job.timeout_ns / VBI_MS, self->job.size);
    if (!self->job.is_local)
        return rc;
    return vbi_fail(rc, "rank-missing",
                    "%s. At rank 0, %s gives only loopback (%s), which other hosts cannot reach; "
                    "for a job on several hosts, put an address of rank 0 in VERBENA_RENDEZVOUS%s",
                    vb_error(), self->job.rendezvous,
                    vbi_sockaddr_text(&self->addresses->any, text),
                    self->is_name ? ", or correct the name in its /etc/hosts" : "");
}

/* A child of fork() may not have closed its copies yet, and must not keep the port. */
static void stop_listening(struct vbi_rendezvous_server *server)
{
    while (server->listener_count) {
        shutdown(server->listeners[--server->listener_count], SHUT_RDWR);
        vbi_fd_close(server->listeners[server->listener_count]);
    }
}

static bool is_complete(const struct vbi_rendezvous_server *server)
{
    return server->present == server->rendezvous->job.size;
}

/* A rank sends nothing after its claim, so its connection becomes readable only by closing. */
static bool has_left(const struct vbi_rendezvous_rank *rank)
{
    return rank->fd >= 0 && vbi_await_fd(rank->fd, POLLIN, 0);
}

/* Answer a claim to a rank that is taken. */
static void answer_second_claim(struct vbi_rendezvous_server *server, int fd,
                                const struct vbi_rank_claim *claim)
{
    const struct vbi_rendezvous *self = server->rendezvous;
    const struct vbi_rendezvous_rank *rank = &self->ranks[claim->rank];
    struct vbi_rank_claim holder;
    vbi_claim_read(&self->job, vbi_reader(rank->claim, rank->len), &holder);
    bool is_next_join = holder.process_id == claim->process_id;
    if (is_next_join && claim->rank == 0 && is_complete(server))
        stop_listening(server);
    if (is_next_join || (is_complete(server) && has_left(rank))) {
        send_verdict(fd, VBI_JOIN_TRY_AGAIN, false, 0);
        return;
    }
    /* Without a connection the holder may have left, and the claim be for the next job. */
    bool is_sure = claim->rank == 0 || rank->fd >= 0;
    vbi_fail_rank_taken(claim->rank, holder.process, claim->process);
    send_verdict(fd, is_sure ? VBI_JOIN_RANK_TAKEN : VBI_JOIN_TRY_AGAIN, true, 0);
}

/* Returns whether the rank has joined, and so keeps @fd. */
static bool answer_claim(struct vbi_rendezvous_server *server, int fd, struct vbi_reader in)
{
    struct vbi_rendezvous *self = server->rendezvous;
    struct vbi_rank_claim claim;
    int rc = vbi_claim_read(&self->job, in, &claim);
    if (rc == VB_EREFUSED && is_complete(server)) { /* Another job may have the address now. */
        if (claim.rank == 0)
            stop_listening(server);
        send_verdict(fd, VBI_JOIN_TRY_AGAIN, false, 0);
        return false;
    }
    if (rc == 0 && self->ranks[claim.rank].claim) {
        answer_second_claim(server, fd, &claim);
        return false;
    }
    if (rc == 0)
        rc = vbi_claim_keep(&self->ranks[claim.rank], in);
    send_verdict(fd, rc < 0 ? VBI_JOIN_REFUSED : VBI_JOIN_ADMITTED, rc < 0, 0);
    if (rc < 0)
        return false;
    self->ranks[claim.rank].fd = fd;
    server->present++;
    return true;
}

static void forget_caller(struct vbi_rendezvous_server *server, unsigned index)
{
    memmove(&server->callers[index], &server->callers[index + 1],
            (--server->caller_count - index) * sizeof *server->callers);
}

static void hear_caller(struct vbi_rendezvous_server *server, unsigned index)
{
    struct caller *caller = &server->callers[index];
    struct vbi_reader in;
    int rc = vbi_record_read(caller->fd, &caller->record, &in);
    if (rc == VB_EAGAIN)
        return;
    if (rc < 0 || !answer_claim(server, caller->fd, in))
        vbi_fd_close(caller->fd);
    forget_caller(server, index);
}

/* The oldest caller gives way to a new one. */
static int accept_caller(struct vbi_rendezvous_server *server, int listener)
{
    int fd = VBI_FD_OPEN(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (fd < 0)
        return errno == EMFILE || errno == ENFILE
                   ? vbi_fail_errno(errno, "rank 0 needs a descriptor for each rank")
                   : 0;
    if (server->caller_count == CALLERS_MAX) {
        vbi_fd_close(server->callers->fd);
        forget_caller(server, 0);
    }
    server->callers[server->caller_count++] = (struct caller){.fd = fd};
    return 0;
}

/* Wait for news until @deadline, and handle it. Returns 1 if the server was told to stop. */
static int serve_once(struct vbi_rendezvous_server *server, int64_t deadline)
{
    struct pollfd fds[CALLERS_MAX + VBI_ADDRESSES_MAX + 1];
    unsigned callers = server->caller_count, count = 0;
    for (unsigned i = 0; i < callers; i++)
        fds[count++] = (struct pollfd){.fd = server->callers[i].fd, .events = POLLIN};
    for (unsigned i = 0; i < server->listener_count; i++)
        fds[count++] = (struct pollfd){.fd = server->listeners[i], .events = POLLIN};
    fds[count++] = (struct pollfd){.fd = server->stop_fd, .events = POLLIN};
    if (poll(fds, count, vbi_ms_until(deadline)) < 0)
        return errno == EINTR ? 0 : vbi_fail_errno(errno, "rank 0 cannot wait at the rendezvous");
    for (unsigned i = callers; i--;)
        if (fds[i].revents)
            hear_caller(server, i);
    int rc = 0;
    for (unsigned i = callers; i < count - 1 && server->listener_count && rc == 0; i++)
        rc = fds[i].revents ? accept_caller(server, fds[i].fd) : 0;
    return fds[count - 1].revents ? 1 : rc;
}

static void *answer_later_claims(void *argument)
{
    struct vbi_rendezvous_server *server = argument;
    for (int rc; server->listener_count && (rc = serve_once(server, VBI_NEVER)) != 1;)
        if (rc < 0 && vbi_await_fd(server->stop_fd, POLLIN, vbi_now() + SHORTAGE_PAUSE_NS))
            break;
    while (server->caller_count)
        vbi_fd_close(server->callers[--server->caller_count].fd);
    return NULL;
}

static void hand_out(struct vbi_rendezvous *self, int rc)
{
    enum vbi_join_verdict verdict = rc == 0              ? VBI_JOIN_COMPLETE
                                    : rc == VB_ETIMEDOUT ? VBI_JOIN_TIMED_OUT
                                                         : VBI_JOIN_REFUSED;
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    int64_t deadline = vbi_now() + self->job.timeout_ns;
    for (struct vbi_rendezvous_rank *to = self->ranks + 1; to < self->ranks + self->job.size;
         to++) {
        bool is_heard = to->claim && send_verdict(to->fd, verdict, rc < 0, deadline);
        for (uint32_t i = 0; i < self->job.size && rc == 0 && is_heard; i++)
            is_heard = vbi_record_send(to->fd, self->ranks[i].claim, self->ranks[i].len, deadline);
        /* The program has more need of descriptors than the check for second claims has. */
        if (to->claim && (!is_heard || (rlim_t)to->fd >= descriptors.rlim_cur / DESCRIPTOR_SHARE)) {
            vbi_fd_close(to->fd);
            to->fd = -1;
        }
    }
}

int vbi_rendezvous_serve(struct vbi_rendezvous *self, struct vbi_bytes own)
{
    struct vbi_rendezvous_server *server = self->server;
    int64_t deadline = vbi_now() + self->job.timeout_ns;
    int rc = vbi_claim_keep(self->ranks, vbi_reader(own.at, own.len));
    server->present = 1;
    while (rc == 0 && !is_complete(server))
        rc = vbi_now() >= deadline ? fail_missing(self) : serve_once(server, deadline);
    if (rc < 0)
        stop_listening(server); /* first, so that a rank's next join does not come to this one */
    hand_out(self, rc);
    if (rc < 0)
        return rc;
    /* The ranks have their answer, so the job goes on even without the thread. */
    server->has_thread = vbi_thread_start(&server->thread, answer_later_claims, server) == 0;
    if (!server->has_thread)
        stop_listening(server);
    return 0;
}

static int open_listeners(struct vbi_rendezvous_server *server)
{
    const struct vbi_rendezvous *self = server->rendezvous;
    uint16_t port = ntohs(self->addresses->v4.sin_port);
    for (int i = 0; i < self->address_count; i++) {
        int fd = vbi_tcp_listen_fd(&self->addresses[i], &port, false);
        if (fd >= 0)
            server->listeners[server->listener_count++] = fd;
        else if (fd != VB_EINVAL)
            return fd;
    }
    if (server->listener_count)
        return 0;
    char text[VBI_TEXT_MAX];
    return vbi_fail(VB_EINVAL, "target",
                    "rank 0 cannot listen at the rendezvous %s: %s is not an address of its host; "
                    "start rank 0 there, or give rank 0 alone \"[::]:%u\" for all its addresses",
                    self->job.rendezvous, vbi_sockaddr_text(&self->addresses->any, text), port);
}

int vbi_rendezvous_listen(struct vbi_rendezvous *self)
{
    struct vbi_rendezvous_server *server = calloc(1, sizeof *server);
    if (!server)
        return vbi_no_memory();
    server->rendezvous = self;
    server->stop_fd = VBI_FD_OPEN(eventfd(0, EFD_CLOEXEC));
    int rc = server->stop_fd < 0 ? vbi_fail_errno(errno, "cannot open the rendezvous")
                                 : open_listeners(server);
    if (rc < 0)
        vbi_rendezvous_server_close(server);
    else
        self->server = server;
    return rc;
}

void vbi_rendezvous_server_close(struct vbi_rendezvous_server *server)
{
    if (!server)
        return;
    if (server->has_thread) {
        eventfd_write(server->stop_fd, 1);
        pthread_join(server->thread, NULL);
    }
    stop_listening(server);
    while (server->caller_count)
        vbi_fd_close(server->callers[--server->caller_count].fd);
    vbi_fd_close(server->stop_fd);
    free(server);
}
