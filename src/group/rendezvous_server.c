#include "group/rendezvous_server.h"

#include "base/interrupt.h"

#include "connect/tcp_listen.h"

#include <poll.h>

enum {
    CALLERS_MAX = 64,
    NAMED_MAX = 8,
    DESCRIPTOR_SHARE = 8,
    CHECKS_PER_TIMEOUT = 4
};

struct vbi_rendezvous_server {
    struct vbi_rendezvous *rendezvous;
    uint32_t present;
    struct vbi_tcp_listener *listeners[VBI_ADDRESSES_MAX];
    unsigned listener_count;
    struct vbi_list callers; /* vbi_socket: has not yet said who it is; oldest first */
};

/* With this thread's last failure as its text, if @explains. */
static bool send_verdict(struct vbi_socket *socket, enum vbi_join_verdict verdict, bool explains,
                         int64_t deadline)
{
    uint8_t bytes[VBI_RECORD_MAX];
    struct vbi_wire out = vbi_writer(bytes, sizeof bytes);
    vbi_write_magic(&out);
    vbi_put_number(&out, verdict, 1);
    vbi_put_blob(&out, vb_error(), explains ? VBI_MIN(strlen(vb_error()), VBI_ERROR_MAX / 2) : 0);
    return vbi_socket_write(socket, bytes, (size_t)(out.at - bytes), deadline) == 0;
}

static int fail_missing(const struct vbi_rendezvous *self)
{
    char names[NAMED_MAX * 8 + 8] = "";
    unsigned missing = 0;
    for (uint32_t rank = 0; rank < self->job.size; rank++)
        if (!self->ranks[rank].claim && missing++ < NAMED_MAX)
            vbi_text_add(names, sizeof names, "%s%u", missing > 1 ? ", " : "", rank);
    int rc =
        vbi_fail(VB_ETIMEDOUT, "rank-missing",
                 "rank%s %s%s did not come to the rendezvous within %lld ms; see that all %u ranks "
                 "were started, or raise VERBENA_JOIN_TIMEOUT_MS",
                 missing > 1 ? "s" : "", names, missing > NAMED_MAX ? " and more" : "",
                 (long long)self->job.join_timeout_ns / VBI_MS, self->job.size);
    if (!self->job.is_local)
        return rc;
    return vbi_fail(rc, "rank-missing",
                    "%s. At rank 0, %s gives only loopback (%s), which other hosts cannot reach; "
                    "for a job on several hosts, put an address of rank 0 in VERBENA_RENDEZVOUS%s",
                    vb_error(), self->job.rendezvous, VBI_ADDRESS_TEXT(&self->addresses->any),
                    self->is_name ? ", or correct the name in its /etc/hosts" : "");
}

static void stop_listening(struct vbi_rendezvous_server *server)
{
    while (server->listener_count)
        vbi_tcp_listener_close(server->listeners[--server->listener_count]);
}

static bool is_complete(const struct vbi_rendezvous_server *server)
{
    return server->present == server->rendezvous->job.size;
}

/* A rank sends nothing after its claim, so its connection becomes readable only by closing. */
static bool has_left(const struct vbi_rendezvous_rank *rank)
{
    return rank->socket && vbi_await_fd(rank->socket->watch.fd, POLLIN, 0);
}

/* Answer a claim to a rank that is taken. */
static void answer_second_claim(struct vbi_rendezvous_server *server, struct vbi_socket *socket,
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
        send_verdict(socket, VBI_JOIN_TRY_AGAIN, false, 0);
        return;
    }
    /* Without a connection the holder may have left, and the claim be for the next job. */
    bool is_sure = claim->rank == 0 || rank->socket;
    vbi_fail_rank_taken(claim->rank, holder.process, claim->process);
    send_verdict(socket, is_sure ? VBI_JOIN_RANK_TAKEN : VBI_JOIN_TRY_AGAIN, true, 0);
}

/* Returns whether the rank has joined, and so keeps @socket. */
static bool answer_claim(struct vbi_rendezvous_server *server, struct vbi_socket *socket,
                         struct vbi_wire in)
{
    struct vbi_rendezvous *self = server->rendezvous;
    struct vbi_rank_claim claim;
    int rc = vbi_claim_read(&self->job, in, &claim);
    if (rc == VB_EREFUSED && is_complete(server)) { /* Another job may have the address now. */
        if (claim.rank == 0)
            stop_listening(server);
        send_verdict(socket, VBI_JOIN_TRY_AGAIN, false, 0);
        return false;
    }
    if (rc == 0 && self->ranks[claim.rank].claim) {
        answer_second_claim(server, socket, &claim);
        return false;
    }
    if (rc == 0)
        rc = vbi_claim_keep(&self->ranks[claim.rank], in);
    send_verdict(socket, rc < 0 ? VBI_JOIN_REFUSED : VBI_JOIN_ADMITTED, rc < 0, 0);
    if (rc < 0)
        return false;
    vbi_socket_detach(socket);
    vbi_rendezvous_probe(&self->job, socket, true);
    self->ranks[claim.rank].socket = socket;
    server->present++;
    return true;
}

static void on_claim(struct vbi_socket *socket, struct vbi_wire in)
{
    if (!answer_claim(socket->owner, socket, in))
        vbi_socket_close(socket);
}

static void on_failed(struct vbi_socket *socket, int code)
{
    (void)code;
    vbi_socket_close(socket);
}

static void on_accepted(struct vbi_socket *socket, void *owner)
{
    static const struct vbi_socket_calls calls = {.failed = on_failed, .record = on_claim};
    struct vbi_rendezvous_server *server = socket->owner = owner;
    socket->calls = &calls;
    if (vbi_list_count(&server->callers) == CALLERS_MAX)
        vbi_socket_close(VBI_FIRST(&server->callers, struct vbi_socket, node));
    vbi_append(&server->callers, &socket->node);
}

static void close_all(struct vbi_rendezvous_server *server)
{
    stop_listening(server);
    for (struct vbi_socket *caller; (caller = VBI_TAKE(&server->callers, struct vbi_socket, node));)
        vbi_socket_close(caller);
}

static int check_none_has_left(const struct vbi_rendezvous *self)
{
    for (uint32_t rank = 1; rank < self->job.size; rank++)
        if (has_left(&self->ranks[rank]))
            return vbi_fail(VB_EPEER, "rank-lost",
                            "rank %u died or was cut off while it waited at the rendezvous for "
                            "the other ranks; see its own output",
                            rank);
    return 0;
}

static bool is_interrupted(struct vbi_loop *loop)
{
    vbi_loop_leave(loop);
    bool is = vbi_is_interrupted();
    vbi_loop_enter(loop);
    return is;
}

static int await_claims(struct vbi_rendezvous *self)
{
    struct vbi_rendezvous_server *server = self->server;
    int64_t deadline = vbi_now() + self->job.join_timeout_ns, check_at = 0;
    while (!is_complete(server)) {
        for (unsigned i = 0; i < server->listener_count; i++)
            if (server->listeners[i]->shortage)
                return vbi_fail_errno(server->listeners[i]->shortage,
                                      "rank 0 needs a descriptor for each rank");
        if (is_interrupted(self->loop)) /* The other ranks get this text. */
            return vbi_fail(VB_EINTR, "interrupted", "it was interrupted");
        if (is_complete(server)) /* The last rank came meanwhile. */
            break;
        if (vbi_now() >= deadline)
            return fail_missing(self);
        if (vbi_now() >= check_at) {
            VBI_TRY(check_none_has_left(self));
            check_at = vbi_now() + self->job.timeout_ns / CHECKS_PER_TIMEOUT;
        }
        int64_t look_at = VBI_MIN(check_at, vbi_now() + VBI_INTERRUPT_LOOK_NS);
        vbi_loop_await_round(self->loop, VBI_MIN(deadline, look_at));
    }
    return 0;
}

/* This may block, so it holds no lock. The private thread changes no rank's record any more. */
static bool hand_out(struct vbi_rendezvous *self, struct vbi_socket *socket, int rc,
                     int64_t deadline)
{
    enum vbi_join_verdict verdict = rc == 0              ? VBI_JOIN_COMPLETE
                                    : rc == VB_ETIMEDOUT ? VBI_JOIN_TIMED_OUT
                                    : rc == VB_EPEER     ? VBI_JOIN_RANK_LOST
                                                         : VBI_JOIN_REFUSED;
    vbi_rendezvous_probe(&self->job, socket, false);
    bool is_heard = send_verdict(socket, verdict, rc < 0, deadline);
    for (uint32_t i = 0; i < self->job.size && rc == 0 && is_heard; i++)
        is_heard =
            vbi_socket_write(socket, self->ranks[i].claim, self->ranks[i].len, deadline) == 0;
    return is_heard;
}

int vbi_rendezvous_serve(struct vbi_rendezvous *self)
{
    struct vbi_error failure = {0};
    vbi_loop_enter(self->loop);
    int rc = await_claims(self);
    if (rc < 0) {
        vbi_error_save(&failure, rc);
        close_all(self->server); /* first, so that a rank's next join does not come to this one */
    }
    vbi_loop_leave(self->loop);

    int64_t deadline = vbi_now() + self->job.timeout_ns;
    for (struct vbi_rendezvous_rank *to = self->ranks + 1; to < self->ranks + self->job.size;
         to++) {
        /* The socket only detects a duplicate rank, so close it if descriptors are short. */
        bool keeps = to->socket && hand_out(self, to->socket, rc, deadline) &&
                     (uint64_t)to->socket->watch.fd < vbi_descriptor_limit() / DESCRIPTOR_SHARE;
        if (keeps)
            continue;
        vbi_loop_enter(self->loop);
        vbi_socket_close(to->socket);
        to->socket = NULL;
        vbi_loop_leave(self->loop);
        if (rc < 0) /* A failed write has replaced the text. */
            vbi_error_raise(&failure);
    }
    vbi_error_clear(&failure);
    return rc;
}

static int open_listeners(struct vbi_rendezvous_server *server)
{
    const struct vbi_rendezvous *self = server->rendezvous;
    uint16_t port = ntohs(self->addresses->v4.sin_port);
    for (int i = 0; i < self->address_count; i++) {
        struct vbi_tcp_listener *listener;
        int rc = vbi_tcp_listen(self->loop, &self->addresses[i], port, false, &listener);
        if (rc == VB_EINVAL)
            continue;
        if (rc < 0)
            return rc;
        listener->accepted = on_accepted;
        listener->owner = server;
        server->listeners[server->listener_count++] = listener;
    }
    if (server->listener_count)
        return 0;
    return vbi_fail(VB_EINVAL, "target",
                    "rank 0 cannot listen at the rendezvous %s: %s is not an address of its host; "
                    "start rank 0 there, or give rank 0 alone \"[::]:%u\" for all its addresses",
                    self->job.rendezvous, VBI_ADDRESS_TEXT(&self->addresses->any), port);
}

int vbi_rendezvous_listen(struct vbi_rendezvous *self, struct vbi_bytes own)
{
    struct vbi_rendezvous_server *server = malloc(sizeof *server);
    if (!server)
        return vbi_no_memory();
    *server = (struct vbi_rendezvous_server){.rendezvous = self, .present = 1};
    vbi_list_init(&server->callers);
    int rc = open_listeners(server);
    if (rc == 0)
        rc = vbi_claim_keep(self->ranks, vbi_reader(own.at, own.len));
    if (rc < 0)
        vbi_rendezvous_server_close(server);
    else
        self->server = server;
    return rc;
}

void vbi_rendezvous_server_close(struct vbi_rendezvous_server *server)
{
    if (server)
        close_all(server);
    free(server);
}
