/*
 * The rendezvous as rank 0's TCP address. It must hand out everything at once, since it may exit
 * before the others first need a profile.
 *
 * Each record is behind a 16-bit length. A rank sends its entry. Rank 0 answers with a verdict,
 * which is its magic and a text that is empty for success, and then with every rank's entry.
 */
#include "connect/socket.h"
#include "group/job.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define REDIAL_NS (20 * VBI_MS)
#define DIAL_NS (1000 * VBI_MS)
enum {
    HEAD_BYTES = 2,
    STRANGERS_MAX = 64,
    NAMED_MAX = 8
};

struct record {
    size_t filled;
    uint8_t bytes[HEAD_BYTES + VBI_ENTRY_MAX];
};

struct rendezvous {
    struct vbi_exchange exchange;
    struct vbi_job job;
    struct rank {
        int fd;
        uint8_t *entry;
        size_t len;
    } ranks[];
};

static bool await(int fd, short events, int64_t deadline)
{
    int ready;
    do
        ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, vbi_ms_until(deadline));
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

static bool send_record(int fd, const uint8_t *body, size_t len, int64_t deadline)
{
    uint8_t bytes[HEAD_BYTES + VBI_ENTRY_MAX];
    struct vbi_writer out = vbi_writer(bytes, sizeof bytes);
    vbi_put_blob(&out, body, len);
    for (const uint8_t *at = bytes; at < out.at;) {
        ssize_t sent = send(fd, at, (size_t)(out.at - at), MSG_NOSIGNAL);
        if (sent < 0 && (errno != EAGAIN || !await(fd, POLLOUT, deadline)))
            return false;
        at += sent > 0 ? sent : 0;
    }
    return true;
}

/* 0 once it is whole, with its body in @in; VB_EAGAIN until then; else VB_EPEER. No text. */
static int read_record(int fd, struct record *record, struct vbi_reader *in)
{
    for (;;) {
        size_t len =
            record->filled < HEAD_BYTES ? 0 : record->bytes[0] | (size_t)record->bytes[1] << 8;
        if (len > VBI_ENTRY_MAX)
            return VB_EPEER;
        if (record->filled == HEAD_BYTES + len) {
            *in = vbi_reader(record->bytes + HEAD_BYTES, len);
            record->filled = 0;
            return 0;
        }
        ssize_t got =
            recv(fd, record->bytes + record->filled, HEAD_BYTES + len - record->filled, 0);
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? VB_EAGAIN : VB_EPEER;
        record->filled += (size_t)got;
    }
}

static int keep_entry(struct rendezvous *self, struct vbi_reader in, uint32_t *rank)
{
    struct vbi_bytes entry = {in.at, (size_t)(in.end - in.at)}, profile;
    int rc = vbi_entry_read(&self->job, &in, rank, &profile);
    if (rc < 0)
        return rc;
    struct rank *slot = &self->ranks[*rank];
    if (slot->entry)
        return vbi_fail(VB_EREFUSED, "job-rank",
                        "rank %u has joined already; give each process its own VERBENA_RANK",
                        *rank);
    if (!(slot->entry = malloc(entry.len)))
        return vbi_no_memory();
    memcpy(slot->entry, entry.at, slot->len = entry.len);
    return 0;
}

/* With this thread's last failure, if @rc is one. */
static bool send_verdict(int fd, int rc, int64_t deadline)
{
    uint8_t bytes[VBI_ENTRY_MAX];
    struct vbi_writer out = vbi_writer(bytes, sizeof bytes);
    vbi_write_magic(&out);
    vbi_put_number(&out, rc == VB_ETIMEDOUT, 1);
    vbi_put_blob(&out, vb_error(), rc < 0 ? VBI_MIN(strlen(vb_error()), VBI_REASON_MAX) : 0);
    return send_record(fd, bytes, (size_t)(out.at - bytes), deadline);
}

static int fail_missing(const struct rendezvous *self)
{
    char names[NAMED_MAX * 8 + 8] = "";
    unsigned missing = 0;
    for (uint32_t rank = 0; rank < self->job.size; rank++)
        if (!self->ranks[rank].entry && missing++ < NAMED_MAX)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s%u",
                     missing > 1 ? ", " : "", rank);
    return vbi_fail(
        VB_ETIMEDOUT, "rank-missing",
        "rank%s %s%s did not come to the rendezvous within %lld ms; see that all %u ranks "
        "were started, or raise VERBENA_TIMEOUT_MS",
        missing > 1 ? "s" : "", names, missing > NAMED_MAX ? " and more" : "",
        (long long)self->job.timeout_ns / VBI_MS, self->job.size);
}

/* Those who have connected and not yet said who they are. The oldest gives way to a newcomer. */
struct hall {
    struct pollfd fds[1 + STRANGERS_MAX];
    struct record records[1 + STRANGERS_MAX];
    unsigned next, last; /* the place to clear, and the highest that was ever used */
};

static int let_in(struct hall *hall)
{
    int fd = accept4(hall->fds[0].fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return errno == EMFILE || errno == ENFILE
                   ? vbi_fail_errno(errno, "rank 0 needs a descriptor for each rank")
                   : 0;
    unsigned place = 1;
    while (place <= STRANGERS_MAX && hall->fds[place].fd >= 0)
        place++;
    if (place > STRANGERS_MAX)
        close(hall->fds[place = 1 + hall->next++ % STRANGERS_MAX].fd);
    hall->fds[place] = (struct pollfd){.fd = fd, .events = POLLIN};
    hall->records[place].filled = 0;
    hall->last = VBI_MAX(hall->last, place); /* poll() refuses more than `ulimit -n`. */
    return 0;
}

/* Returns whether a rank has joined. */
static bool hear_out(struct rendezvous *self, struct pollfd *stranger, struct record *record)
{
    struct vbi_reader in;
    uint32_t rank = 0;
    int rc = read_record(stranger->fd, record, &in);
    if (rc == VB_EAGAIN)
        return false;
    if (rc == 0 && (rc = keep_entry(self, in, &rank)) < 0)
        send_verdict(stranger->fd, rc, 0);
    if (rc == 0)
        self->ranks[rank].fd = stranger->fd;
    else
        close(stranger->fd);
    stranger->fd = -1;
    return rc == 0;
}

static int gather(struct rendezvous *self, int listener, int64_t deadline)
{
    struct hall *hall = calloc(1, sizeof *hall);
    if (!hall)
        return vbi_no_memory();
    for (unsigned i = 0; i <= STRANGERS_MAX; i++)
        hall->fds[i] = (struct pollfd){.fd = i ? -1 : listener, .events = POLLIN};
    int rc = 0;
    for (uint32_t present = 1; present < self->job.size && rc == 0;) {
        if (vbi_now() >= deadline) {
            rc = fail_missing(self);
        } else if (poll(hall->fds, 1 + hall->last, vbi_ms_until(deadline)) > 0) {
            for (unsigned i = 1; i <= STRANGERS_MAX; i++)
                present += hall->fds[i].revents && hear_out(self, &hall->fds[i], &hall->records[i]);
            rc = hall->fds[0].revents ? let_in(hall) : 0;
        }
    }
    for (unsigned i = 1; i <= STRANGERS_MAX; i++)
        if (hall->fds[i].fd >= 0)
            close(hall->fds[i].fd);
    free(hall);
    return rc;
}

static int serve(struct rendezvous *self, const union vbi_sockaddr *address, uint16_t port,
                 struct vbi_bytes own)
{
    uint32_t rank;
    int rc = keep_entry(self, vbi_reader(own.at, own.len), &rank);
    int listener = rc < 0 ? rc : vbi_tcp_listen_fd(address, &port, false);
    if (listener < 0)
        return listener;
    rc = gather(self, listener, vbi_now() + self->job.timeout_ns);
    close(listener); /* first, so that a rank's next join does not come to this one */

    int64_t deadline = vbi_now() + self->job.timeout_ns;
    for (struct rank *to = self->ranks + 1; to < self->ranks + self->job.size; to++) {
        bool is_heard = to->entry && send_verdict(to->fd, rc, deadline);
        for (uint32_t i = 0; i < self->job.size && rc == 0 && is_heard; i++)
            is_heard = send_record(to->fd, self->ranks[i].entry, self->ranks[i].len, deadline);
        if (to->entry)
            close(to->fd);
    }
    return rc;
}

/* VB_EAGAIN, with no text, if nobody answers. */
static int dial_once(const union vbi_sockaddr *address, int64_t deadline)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), err = 0;
    if (fd < 0)
        return errno == EAFNOSUPPORT ? VB_EAGAIN
                                     : vbi_fail_errno(errno, "cannot call the rendezvous");
    if ((!connect(fd, &address->any, vbi_sockaddr_len(address)) || errno == EINPROGRESS) &&
        await(fd, POLLOUT, deadline) &&
        !getsockopt(fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){sizeof err}) && !err)
        return fd;
    close(fd);
    return VB_EAGAIN;
}

static int await_record(int fd, struct record *record, struct vbi_reader *in, int64_t deadline)
{
    int rc;
    while ((rc = read_record(fd, record, in)) == VB_EAGAIN && await(fd, POLLIN, deadline))
        continue;
    return rc == 0 ? 0
                   : vbi_fail(VB_EPEER, "peer-lost",
                              "rank 0 left the rendezvous, or fell silent there");
}

static int hear_rank_0(struct rendezvous *self, int fd, struct vbi_bytes own)
{
    /* Rank 0 may have come just now, and waits its own time for the others. */
    int64_t deadline = vbi_now() + 2 * self->job.timeout_ns;
    struct record record = {0};
    struct vbi_reader in;
    char text[VBI_REASON_MAX];
    send_record(fd, own.at, own.len, deadline);
    int rc = await_record(fd, &record, &in, deadline);
    if (rc == 0)
        rc = vbi_read_magic(&in);
    if (rc < 0)
        return rc;
    bool is_timeout = vbi_get_number(&in, 1);
    vbi_get_text(&in, text, sizeof text);
    if (*text)
        return vbi_fail(is_timeout ? VB_ETIMEDOUT : VB_EREFUSED,
                        is_timeout ? "rank-missing" : "rejected", "rank 0 says: %s", text);
    for (uint32_t i = 0, rank; i < self->job.size && rc == 0; i++)
        if ((rc = await_record(fd, &record, &in, deadline)) == 0)
            rc = keep_entry(self, in, &rank);
    return rc;
}

static int attend(struct rendezvous *self, const union vbi_sockaddr *addresses, int count,
                  struct vbi_bytes own)
{
    int64_t deadline = vbi_now() + self->job.timeout_ns;
    for (int i = 0; vbi_now() < deadline; i++) {
        int fd = dial_once(&addresses[i % count], VBI_MIN(deadline, vbi_now() + DIAL_NS));
        if (fd >= 0) {
            int rc = hear_rank_0(self, fd, own);
            close(fd);
            return rc;
        }
        if (fd != VB_EAGAIN)
            return fd;
        await(-1, 0, vbi_now() + REDIAL_NS);
    }
    return vbi_fail(VB_ETIMEDOUT, "rank-missing",
                    "rank 0 did not open the rendezvous at %s within %lld ms; see that it was "
                    "started, and that this is its address",
                    self->job.rendezvous, (long long)self->job.timeout_ns / VBI_MS);
}

static int publish(struct vbi_exchange *exchange, const struct vbi_job *job, const uint8_t *profile,
                   size_t len)
{
    struct rendezvous *self = VBI_OWNER(exchange, struct rendezvous, exchange);
    uint8_t entry[VBI_ENTRY_MAX];
    struct vbi_bytes own = {entry, vbi_entry_write(job, profile, len, entry)};
    struct vbi_target target;
    union vbi_sockaddr addresses[VBI_ADDRESSES_MAX];
    int rc = vbi_target_parse(job->rendezvous, false, &target);
    if (rc == 0 && target.guid)
        rc = vbi_fail(VB_EINVAL, "target",
                      "the rendezvous must be host:port or a directory, not a GUID");
    int count = rc < 0 ? rc : vbi_target_lookup(&target, addresses);
    if (count <= 0)
        return count;
    /* At home, a host's name may give only loopback. */
    if (job->rank == 0)
        return serve(self, vbi_target_is_numeric(&target) ? addresses : NULL, target.port, own);
    return attend(self, addresses, count, own);
}

static int fetch(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX])
{
    struct rendezvous *self = VBI_OWNER(directory, struct rendezvous, exchange.directory);
    struct vbi_reader in = vbi_reader(self->ranks[rank].entry, self->ranks[rank].len);
    return vbi_entry_take(&self->job, &in, rank, bytes);
}

static void close_rendezvous(struct vbi_directory *directory)
{
    struct rendezvous *self = VBI_OWNER(directory, struct rendezvous, exchange.directory);
    for (uint32_t rank = 0; rank < self->job.size; rank++)
        free(self->ranks[rank].entry);
    free(self);
}

int vbi_rendezvous_open(struct vbi_job *job, struct vbi_exchange **out)
{
    if (!job->key)
        return vbi_fail(
            VB_EINVAL, "job-key",
            "anyone can reach a rendezvous at %s; give all ranks one secret in VERBENA_JOB_KEY",
            job->rendezvous);
    struct rendezvous *self = calloc(1, sizeof *self + job->size * sizeof self->ranks[0]);
    if (!self)
        return vbi_no_memory();
    self->exchange = (struct vbi_exchange){{fetch, close_rendezvous}, publish};
    self->job = *job;
    *out = &self->exchange;
    return 0;
}
