/* Fork in the midst of a run, and check what the child has. */
#include "rank.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child tells by its status, since the parent may be killed while it reports. */
enum finding {
    NOTHING,
    HANDLE_WORKS = 20,
    HAS_EPOLL,
    HAS_LISTENER,
    HAS_MEMORY,
};

static const char *const findings[] = {
    "a call on a handle of the parent did not give VB_EINVAL",
    "the child holds the descriptor of vb_fd()",
    "the child holds a listening socket",
    "memory from vb_mem_alloc() is mapped in the child",
};

static bool refuses_handles(const struct endpoint *endpoint)
{
    vb_event event;
    uint8_t byte = 0;
    const void *key = run->ranks[endpoint->side->peer].key;
    return vb_send(endpoint->ep, &byte, 1, NULL) == VB_EINVAL &&
           vb_recv(endpoint->ep, &byte, 1, NULL, NULL) == VB_EINVAL &&
           vb_put(endpoint->ep, &byte, 1, key, cell_offset(0), NULL) == VB_EINVAL &&
           vb_flush(endpoint->ep, NULL) == VB_EINVAL &&
           vb_ep_close(endpoint->ep, NULL) == VB_EINVAL &&
           vb_poll(self.ctx, &event, 1, 0) == VB_EINVAL &&
           vb_barrier(self.group, NULL) == VB_EINVAL &&
           vb_listener_close(self.listener) == VB_EINVAL && vb_mem_free(exposed.mem) == VB_EINVAL &&
           vb_close(self.ctx) == VB_EINVAL;
}

static bool is_epoll(int fd)
{
    char path[32], target[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return readlink(path, target, sizeof target - 1) > 0 && strstr(target, "eventpoll");
}

/*
 * Other kinds of descriptor cannot be told from the fabric's own. One that survives exec() came
 * from whatever started the test.
 */
static bool has_listening_socket(void)
{
    for (int fd = STDERR_FILENO + 1; fd < 1024; fd++) {
        int listens = 0, domain = AF_UNIX;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
        if (listens && domain != AF_UNIX && fcntl(fd, F_GETFD) & FD_CLOEXEC)
            return true;
    }
    return false;
}

/* A sanitizer may map something else there, so look for the region's first word. */
static bool has_region(void)
{
    uint64_t word = 0;
    return process_vm_readv(getpid(), &(struct iovec){&word, sizeof word}, 1,
                            &(struct iovec){exposed.base, sizeof word}, 1, 0) > 0 &&
           word == GOLDEN_RATIO;
}

static enum finding inspect(const struct endpoint *endpoint, int poll_fd)
{
    if (has_region()) {
        if (exposed.is_allocated)
            return HAS_MEMORY;
        memset(exposed.base, 0, exposed.len); /* The parent's cells would show it. */
    }
    if (is_epoll(poll_fd))
        return HAS_EPOLL;
    /* On iWARP the fabric itself listens, to reserve the port number. */
    if (!model->is_iwarp && has_listening_socket())
        return HAS_LISTENER;
    return refuses_handles(endpoint) ? NOTHING : HANDLE_WORKS;
}

void fork_and_check(void)
{
    const struct endpoint *endpoint = pick_endpoint();
    int poll_fd = vb_fd(self.ctx), status;
    NEED(endpoint && poll_fd >= 0);
    note("forks");
    pid_t child = fork();
    NEED(child >= 0);
    if (child == 0)
        _exit(inspect(endpoint, poll_fd));
    NEED(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    unsigned finding = WEXITSTATUS(status) - HANDLE_WORKS;
    if (status)
        report(RULE_FORK, subject("rank %d:", self.rank), "%s (status %#x)",
               finding < COUNT(findings) ? findings[finding] : "the child crashed", status);
}
