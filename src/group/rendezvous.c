/* Joining a job at rank 0's TCP address. */
#include "base/fork.h"
#include "base/interrupt.h"
#include "group/rendezvous_server.h"

#define DIAL_NS (1000 * VBI_MS)
enum {
    REDIAL_US = 20000,
    REDIAL_MAX_US = 1000000,
    REDIAL_SHARE = 16 /* of the time waited so far, so that a late rank 0 is not flooded */
};

/* Send this rank's claim. VB_EAGAIN if nobody answers. */
static int call(const union vbi_sockaddr *address, struct vbi_bytes own, int64_t deadline,
                struct vbi_socket **socket)
{
    *socket = NULL;
    int rc = vbi_socket_connect(NULL, address, socket);
    if (rc == 0)
        rc = vbi_socket_write(*socket, own.at, own.len, deadline);
    return rc == 0 || rc == VB_ELIMIT ? rc : VB_EAGAIN;
}

static int fail_lost(void)
{
    return vbi_fail(VB_EPEER, "peer-lost", "rank 0 left the rendezvous, or fell silent there");
}

/* 0 if the verdict is @expected. VB_EAGAIN: try again; *@doubt keeps any reason given. */
static int read_verdict(struct vbi_rendezvous *self, struct vbi_wire in,
                        enum vbi_join_verdict expected, struct vbi_error *doubt)
{
    char text[VBI_ERROR_MAX / 2];
    VBI_TRY(vbi_read_magic(&in));
    enum vbi_join_verdict verdict = self->verdict = vbi_get_number(&in, 1);
    vbi_get_text(&in, text, sizeof text);
    if (in.bad)
        return vbi_fail(VB_EPEER, "protocol", "rank 0's answer at the rendezvous is malformed");
    if (verdict == expected)
        return 0;
    if (verdict == VBI_JOIN_TIMED_OUT)
        return vbi_fail(VB_ETIMEDOUT, "rank-missing", "rank 0 says: %s", text);
    if (verdict == VBI_JOIN_RANK_LOST)
        return vbi_fail(VB_EPEER, "rank-lost", "rank 0 says: %s", text);
    if (verdict == VBI_JOIN_RANK_TAKEN)
        return vbi_fail(VB_EREFUSED, "job-rank", "%s", text);
    if (verdict != VBI_JOIN_TRY_AGAIN || expected != VBI_JOIN_ADMITTED)
        return vbi_fail(VB_EREFUSED, "rejected", "rank 0 says: %s", text);
    if (*text)
        vbi_error_save(doubt, vbi_fail(VB_EREFUSED, "job-rank", "%s", text));
    return VB_EAGAIN;
}

/* As read_verdict(); or VB_ECLOSED if rank 0 hangs up without an answer. */
static int await_admission(struct vbi_rendezvous *self, struct vbi_socket *socket, int64_t deadline,
                           struct vbi_error *doubt)
{
    struct vbi_wire in;
    int rc = vbi_socket_await(socket, &in, deadline);
    if (rc == 0)
        return read_verdict(self, in, VBI_JOIN_ADMITTED, doubt);
    return rc == VB_ECLOSED && !socket->filled ? rc : fail_lost();
}

static int receive_claim(struct vbi_rendezvous *self, struct vbi_wire in)
{
    struct vbi_rank_claim claim;
    VBI_TRY(vbi_claim_read(&self->job, in, &claim));
    if (self->ranks[claim.rank].claim)
        return vbi_fail(VB_EPEER, "protocol", "rank 0 handed out rank %u twice", claim.rank);
    return vbi_claim_keep(&self->ranks[claim.rank], in);
}

static int await_rank_0(struct vbi_rendezvous *self, struct vbi_socket *socket,
                        struct vbi_error *doubt)
{
    int rc = await_admission(self, socket, vbi_now() + 2 * self->job.timeout_ns, doubt);
    if (rc == VB_ECLOSED) /* Rank 0 is flooded, or its previous group has just closed. */
        return VB_EAGAIN;
    /* Rank 0 may have come just now, and waits its own time for the others. */
    int64_t deadline = vbi_now() + self->job.join_timeout_ns + self->job.timeout_ns;
    vbi_rendezvous_probe(&self->job, socket, true);
    for (uint32_t i = 0; i <= self->job.size && rc == 0; i++) {
        struct vbi_wire in;
        if (vbi_socket_await(socket, &in, deadline) < 0)
            return fail_lost();
        rc = i ? receive_claim(self, in) : read_verdict(self, in, VBI_JOIN_COMPLETE, doubt);
    }
    vbi_rendezvous_probe(&self->job, socket, false);
    return rc;
}

static int fail_unopened(const struct vbi_rendezvous *self)
{
    const char *hint = "";
    if (self->job.is_local)
        hint = ". Here it gives only loopback; if rank 0 is on another host, put an address of "
               "that host in VERBENA_RENDEZVOUS";
    else if (self->is_name)
        hint =
            ". If the name gives only loopback on rank 0's host, such as 127.0.1.1, rank 0 "
            "listens only there; put its address in VERBENA_RENDEZVOUS, or correct its /etc/hosts";
    return vbi_fail(VB_ETIMEDOUT, "rank-missing",
                    "rank 0 did not open the rendezvous at %s within %lld ms; see that it was "
                    "started, and that this is its address, or raise VERBENA_JOIN_TIMEOUT_MS%s",
                    self->job.rendezvous, (long long)self->job.join_timeout_ns / VBI_MS, hint);
}

static int join_at_rank_0(struct vbi_rendezvous *self, struct vbi_bytes own)
{
    int64_t started = vbi_now(), deadline = started + self->job.join_timeout_ns;
    struct vbi_error doubt = {0};
    int rc = VB_EAGAIN;
    for (int i = 0; rc == VB_EAGAIN && vbi_now() < deadline && !vbi_is_interrupted(); i++) {
        struct vbi_socket *socket;
        rc = call(&self->addresses[i % self->address_count], own,
                  VBI_MIN(deadline, vbi_now() + DIAL_NS), &socket);
        if (rc == 0)
            rc = await_rank_0(self, socket, &doubt);
        if (rc == 0)
            self->ranks[0].socket = socket;
        else
            vbi_socket_close(socket);
        if (doubt.code) /* Rank 0 is there, so nobody is late. */
            deadline = VBI_MIN(deadline, vbi_now() + self->job.timeout_ns);
        int64_t pause_us = (vbi_now() - started) / VBI_US / REDIAL_SHARE;
        if (rc == VB_EAGAIN)
            vbi_await_fd_interruptibly(
                -1, 0, vbi_now() + VBI_CLAMP(pause_us, REDIAL_US, REDIAL_MAX_US) * VBI_US);
    }
    if (rc == VB_EAGAIN)
        rc = doubt.code ? vbi_error_raise(&doubt) : fail_unopened(self);
    vbi_error_clear(&doubt);
    return rc;
}

/*
 * Rank 0 cannot listen, for the reason in @rc. Another rank 0 may be there, which either refuses
 * this one or gives up the port. Returns that refusal, VB_EAGAIN if it says to try again, or else
 * @rc.
 */
static int ask_holder(struct vbi_rendezvous *self, struct vbi_bytes own, int rc)
{
    struct vbi_error failure = {0}, doubt = {0};
    vbi_error_save(&failure, rc);
    int answer = VB_ECLOSED;
    for (int i = 0, called = VB_EAGAIN; i < self->address_count && called < 0; i++) {
        struct vbi_socket *socket;
        if ((called = call(&self->addresses[i], own, vbi_now() + DIAL_NS, &socket)) == 0)
            answer = await_admission(self, socket, vbi_now() + DIAL_NS, &doubt);
        vbi_socket_close(socket);
    }
    if (answer != VB_EREFUSED || self->verdict != VBI_JOIN_RANK_TAKEN) {
        vbi_error_raise(&failure);
        answer = answer == VB_EAGAIN && rc == VB_EBUSY ? VB_EAGAIN : rc;
    }
    vbi_error_clear(&failure);
    vbi_error_clear(&doubt);
    return answer;
}

static int serve(struct vbi_rendezvous *self, struct vbi_bytes own)
{
    int64_t deadline = vbi_now() + self->job.timeout_ns;
    for (bool is_first = true;; is_first = false) {
        vbi_loop_enter(self->loop);
        int rc = vbi_rendezvous_listen(self, own);
        vbi_loop_leave(self->loop);
        if (rc == 0)
            return vbi_rendezvous_serve(self);
        if ((rc == VB_EBUSY || rc == VB_EINVAL) && vbi_now() < deadline)
            rc = ask_holder(self, own, rc);
        /* A holder that gives no answer may have been closing, so there is a second try. */
        if (rc != VB_EAGAIN && !(rc == VB_EBUSY && is_first))
            return rc;
        usleep(REDIAL_US);
    }
}

static int publish(struct vbi_exchange *exchange, const struct vbi_job *job, const uint8_t *profile,
                   size_t len)
{
    struct vbi_rendezvous *self = VBI_OWNER(exchange, struct vbi_rendezvous, exchange);
    uint8_t claim[VBI_RECORD_MAX];
    struct vbi_bytes own = {claim, vbi_claim_write(job, profile, len, claim)};
    return job->rank == 0 ? serve(self, own) : join_at_rank_0(self, own);
}

static int fetch(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX])
{
    struct vbi_rendezvous *self = VBI_OWNER(directory, struct vbi_rendezvous, exchange.directory);
    struct vbi_wire in = vbi_reader(self->ranks[rank].claim, self->ranks[rank].len);
    return vbi_entry_take(&self->job, &in, rank, bytes);
}

static void close_rendezvous(struct vbi_directory *directory)
{
    struct vbi_rendezvous *self = VBI_OWNER(directory, struct vbi_rendezvous, exchange.directory);
    vbi_rendezvous_server_close(self->server);
    for (struct vbi_rendezvous_rank *rank = self->ranks; rank < self->ranks + self->job.size;
         rank++) {
        if (rank->socket) /* A child of fork() may have it too. */
            shutdown(rank->socket->watch.fd, SHUT_RDWR);
        vbi_socket_close(rank->socket);
        free(rank->claim);
    }
    free(self);
}

/* Part of 127/8 may be routed to other hosts, and then it cannot be bound here. */
static bool is_own_loopback(struct vbi_agent *agent, union vbi_sockaddr address)
{
    const uint8_t *ip = VBI_IP(&address.any);
    vbi_loop_enter(&agent->loop);
    bool is_loopback = vbi_ip_is_loopback(agent->host, ip);
    vbi_loop_leave(&agent->loop);
    int fd = is_loopback && vbi_ip_is_v4(ip)
                 ? VBI_FD_OPEN(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))
                 : -1;
    if (fd < 0)
        return is_loopback;
    vbi_sockaddr_set_port(&address, 0);
    is_loopback = bind(fd, &address.any, sizeof address.v4) == 0 || errno != EADDRNOTAVAIL;
    vbi_fd_close(fd);
    return is_loopback;
}

static int find_addresses(struct vbi_agent *agent, struct vbi_rendezvous *self)
{
    struct vbi_target target;
    VBI_TRY(vbi_target_parse(self->job.rendezvous, false, &target));
    if (target.guid)
        return vbi_fail(VB_EINVAL, "target",
                        "the rendezvous must be host:port or a directory, not a GUID");
    int count = self->address_count = vbi_target_lookup(&target, self->addresses);
    VBI_TRY(count);
    self->is_name = !vbi_target_is_numeric(&target);
    self->job.is_local = true;
    for (int i = 0; i < count; i++)
        self->job.is_local &= is_own_loopback(agent, self->addresses[i]);
    if (count == 1) /* Of several, other ranks may reach only one. */
        vbi_ip_from_sockaddr(&self->addresses->any, self->job.rendezvous_ip);
    return 0;
}

int vbi_rendezvous_open(struct vbi_agent *agent, struct vbi_job *job, struct vbi_exchange **out)
{
    if (!job->key)
        return vbi_fail(
            VB_EINVAL, "job-key",
            "anyone can reach a rendezvous at %s; give all ranks one secret in VERBENA_JOB_KEY",
            job->rendezvous);
    struct vbi_rendezvous *self = calloc(1, sizeof *self + job->size * sizeof self->ranks[0]);
    if (!self)
        return vbi_no_memory();
    self->exchange = (struct vbi_exchange){{.fetch = fetch, .close = close_rendezvous}, publish};
    self->job = *job;
    int rc = find_addresses(agent, self);
    if (rc < 0) {
        free(self);
        return rc;
    }
    self->loop = &agent->loop;
    *job = self->job;
    *out = &self->exchange;
    return 0;
}
