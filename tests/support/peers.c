#include "support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SOCKET_FD = 100, /* the peer's end of its socket to the test */
    KILLED = 128 + SIGKILL,
};

struct peer {
    int fd;
    pid_t child, role_pid; /* On a virtual host the child is `verbena run`. */
    const char *role, *host;
    bool is_killed;
};

struct peer *const parent = &(struct peer){.fd = SOCKET_FD, .role = "the test"};
static unsigned running;

/* The child is killed when the test's process ends. */
static pid_t spawn(const char *const argv[], int fd)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (fd == SOCKET_FD)
        fcntl(fd, F_SETFD, 0);
    else
        dup2(fd, SOCKET_FD);
    execvp(argv[0], (char *const *)argv);
    _exit(127);
}

static int reap(pid_t pid)
{
    int status;
    while (waitpid(pid, &status, 0) < 0)
        CHECK(errno == EINTR);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

struct peer *peer_start_on(const char *host, void (*role)(void))
{
    char self[PATH_MAX], host_setting[128], parent_setting[128];
    int sockets[2];
    const char *wire = getenv("TEST_PEER_WIRE"), *option = wire ? "--wire" : "--host";
    if (wire || !has_fabric())
        host = wire;
    CHECK(realpath("/proc/self/exe", self));
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) == 0);
    struct peer *peer = allocate(sizeof *peer);
    *peer = (struct peer){sockets[0], .role = role_name(role), .host = host ? host : own_host()};
    snprintf(host_setting, sizeof host_setting, "TEST_HOST=%s", peer->host);
    snprintf(parent_setting, sizeof parent_setting, "TEST_PARENT_HOST=%s", own_host());
    const char *here[] = {self, "--role", peer->role, NULL};
    /* The first three words enter the other network namespace. */
    const char *there[] = {"on",           "b",       "--admin", "env",      host_setting,
                           parent_setting, "verbena", "run",     option,     host,
                           "--",           self,      "--role",  peer->role, NULL};
    peer->child = spawn(wire ? there : host ? there + 3 : here, sockets[1]);
    close(sockets[1]);
    peer->role_pid = (pid_t)peer_recv(peer);
    running++;
    return peer;
}

struct peer *peer_start(void (*role)(void))
{
    return peer_start_on(NULL, role);
}

SETUP(report_to_the_test)
{
    if (!role_argument)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fcntl(SOCKET_FD, F_SETFD, FD_CLOEXEC);
    parent->host = getenv("TEST_PARENT_HOST") ? getenv("TEST_PARENT_HOST") : own_host();
    peer_send(parent, getpid());
}

TEARDOWN(expect_no_peer_left)
{
    CHECK_EQ(running, 0);
}

const char *peer_host(const struct peer *peer)
{
    return peer->host;
}

void peer_send(struct peer *peer, uint64_t value)
{
    if (send(peer->fd, &value, sizeof value, MSG_NOSIGNAL) != sizeof value)
        FAIL("%s has gone", peer->role);
}

uint64_t peer_recv(struct peer *peer)
{
    uint64_t value;
    HERE();
    if (TEMP_FAILURE_RETRY(recv(peer->fd, &value, sizeof value, 0)) != sizeof value)
        FAIL("%s has gone", peer->role);
    return value;
}

bool peer_has_sent(struct peer *peer)
{
    return poll(&(struct pollfd){peer->fd, POLLIN, 0}, 1, 0) == 1;
}

void peer_barrier(struct peer *peer)
{
    peer_send(peer, 0);
    peer_recv(peer);
}

void peer_signal(struct peer *peer, int signal)
{
    CHECK(kill(peer->role_pid, signal) == 0);
    peer->is_killed |= signal == SIGKILL;
}

static bool is_suspended(pid_t pid)
{
    char path[64], line[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    CHECK(file && fgets(line, sizeof line, file));
    fclose(file);
    CHECK(!strstr(line, ") Z "));
    return strstr(line, ") T ");
}

void peer_suspend(struct peer *peer)
{
    peer_signal(peer, SIGSTOP);
    while (!is_suspended(peer->role_pid))
        sleep_ms(1);
}

int peer_wait(struct peer *peer)
{
    int status = reap(peer->child);
    close(peer->fd);
    free(peer);
    running--;
    return status;
}

void peer_join(struct peer *peer)
{
    CHECK_EQ(peer_wait(peer), 0);
}

void peer_kill(struct peer *peer)
{
    if (!peer->is_killed)
        peer_signal(peer, SIGKILL);
    CHECK_EQ(peer_wait(peer), KILLED);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static char rendezvous[] = "/tmp/verbena-job-XXXXXX";

static void remove_rendezvous(void)
{
    nftw(rendezvous, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void make_rendezvous(void)
{
    CHECK(mkdtemp(rendezvous) && setenv("VERBENA_RENDEZVOUS", rendezvous, 1) == 0);
    atexit(remove_rendezvous);
}
