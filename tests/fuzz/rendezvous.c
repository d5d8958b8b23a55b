/*
 * What a rank reads while it joins: another's file in a directory; rank 0's answer over TCP; and,
 * as rank 0, a stranger's record. A socket pair stands for the connection.
 */
#include "fuzz.h"

#include "group/rendezvous.c"        // NOLINT(bugprone-suspicious-include): its readers are private
#include "group/rendezvous_server.c" // NOLINT(bugprone-suspicious-include): likewise

#include <fcntl.h>

enum {
    RANKS = 2
};

static struct vbi_job job = {.size = RANKS, .key = 1, .timeout_ns = 60000 * VBI_MS};
static char folder[] = "/tmp/verbena-fuzz.XXXXXX", own_file[64], other_file[64], round_link[64],
            lock_file[64];

static void remove_folder(void)
{
    unlink(own_file);
    unlink(other_file);
    unlink(round_link);
    unlink(lock_file);
    rmdir(folder);
}

static struct vbi_directory *join_folder(void)
{
    static struct vbi_exchange *exchange;
    static struct vbi_loop loop = {.lock = PTHREAD_MUTEX_INITIALIZER}; /* gets no timer */
    if (exchange)
        return &exchange->directory;
    CHECK(mkdtemp(folder));
    snprintf(own_file, sizeof own_file, "%s/join-1-rank-0", folder);
    snprintf(other_file, sizeof other_file, "%s/join-1-rank-1", folder);
    snprintf(round_link, sizeof round_link, "%s/join-1", folder);
    snprintf(lock_file, sizeof lock_file, "%s/lock-%u-rank-0", folder, geteuid());
    atexit(remove_folder);
    job.rendezvous = folder;
    CHECK(vbi_folder_open(&loop, &job, &exchange) == 0);
    CHECK(exchange->publish(exchange, &job, NULL, 0) == 0);
    return &exchange->directory;
}

static void try_file(const uint8_t *bytes, size_t len)
{
    struct vbi_directory *directory = join_folder();
    int fd = open(other_file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    CHECK(fd >= 0 && write(fd, bytes, len) == (ssize_t)len && !ftruncate(fd, (off_t)len));
    close(fd);
    uint8_t profile[VBI_PROFILE_MAX], entry[VBI_ENTRY_MAX];
    int rc = directory->fetch(directory, 1, profile);
    if (rc < 0) {
        CHECK((rc == VB_EPEER || rc == VB_EREFUSED) && is_plain(vb_error()));
        return;
    }
    /* Only what that rank of this job would have written is taken. */
    struct vbi_job other = job;
    other.rank = 1;
    size_t entry_len = vbi_entry_write(&other, profile, (size_t)rc, entry);
    CHECK(entry_len <= len && memcmp(entry, bytes, entry_len) == 0);
}

static struct vbi_rendezvous *feed(const uint8_t *bytes, size_t len, int ends[2],
                                   struct vbi_socket **socket)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    CHECK(write(ends[1], bytes, len) == (ssize_t)len && shutdown(ends[1], SHUT_WR) == 0);
    CHECK(vbi_socket_wrap(NULL, ends[0], &(union vbi_sockaddr){0}, true, socket) == 0);
    struct vbi_rendezvous *self = calloc(1, sizeof *self + RANKS * sizeof self->ranks[0]);
    CHECK(self);
    self->job = job;
    return self;
}

static void try_answer(const uint8_t *bytes, size_t len)
{
    int ends[2];
    struct vbi_socket *socket;
    struct vbi_rendezvous *self = feed(bytes, len, ends, &socket);
    struct vbi_error doubt = {0};
    int rc = await_rank_0(self, socket, &doubt);
    CHECK(rc == 0 || is_plain(vb_error()));
    vbi_error_clear(&doubt);
    uint8_t profile[VBI_PROFILE_MAX];
    for (uint32_t rank = 0; rank < RANKS && rc == 0; rank++)
        CHECK(fetch(&self->exchange.directory, rank, profile) >= 0);
    close_rendezvous(&self->exchange.directory);
    vbi_socket_close(socket);
    close(ends[1]);
}

/* The first @present ranks have joined already. */
static void try_stranger(const uint8_t *bytes, size_t len, uint32_t present)
{
    static struct vbi_rendezvous_server server;
    int ends[2];
    struct vbi_socket *socket;
    struct vbi_rendezvous *self = feed(bytes, len, ends, &socket);
    struct vbi_job holder = job;
    for (holder.rank = 0; holder.rank < present; holder.rank++) {
        uint8_t claim[VBI_RECORD_MAX];
        size_t claim_len = vbi_claim_write(&holder, NULL, 0, claim);
        CHECK(vbi_claim_keep(&self->ranks[holder.rank], vbi_reader(claim, claim_len)) == 0);
    }
    server.rendezvous = self;
    server.present = present;
    vbi_list_init(&server.callers);
    on_accepted(socket, &server);
    for (int reads = 0; reads < 3 && !vbi_list_empty(&server.callers); reads++)
        socket->watch.ready(&socket->watch);
    bool has_joined = server.present > present;
    CHECK(vbi_list_empty(&server.callers));
    CHECK(server.present == (unsigned)(!!self->ranks[0].claim + !!self->ranks[1].claim));
    CHECK(has_joined == (fcntl(ends[0], F_GETFD) >= 0));
    close(ends[1]);
    close_rendezvous(&self->exchange.directory);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    len = VBI_MIN(len, 4 * VBI_ENTRY_MAX); /* so that the socket takes all at once */
    try_file(bytes, len);
    try_answer(bytes, len);
    for (uint32_t present = 0; present <= RANKS; present++)
        try_stranger(bytes, len, present);
    return 0;
}
