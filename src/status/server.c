#include "status/server.h"

#include "base/fork.h"
#include "base/log.h"
#include "base/privilege.h"
#include "status/name.h"

#define PAUSE_NS (5 * VBI_MS)
#define PATIENCE_NS (1000 * VBI_MS) /* with the data path, and with a caller that does not read */
enum {
    CALLERS_MAX = 8,
    ACCEPTS_AT_ONCE = 64,
    BACKLOG = 128,
    REST_PER_COST = 10
};

struct caller {
    struct vbi_status_server *server;
    struct vbi_node node;
    struct vbi_watch watch;
    struct vbi_timer deadline;
    uint8_t *bytes; /* NULL while it waits for the report */
    size_t len, sent;
};

static void drop(struct caller *caller)
{
    vbi_timer_cancel(caller->server->loop, &caller->deadline);
    vbi_unwatch(caller->server->loop, &caller->watch);
    vbi_fd_close(caller->watch.fd);
    vbi_unlist(&caller->node);
    free(caller->bytes);
    free(caller);
}

static void on_deadline(struct vbi_timer *timer)
{
    drop(VBI_OWNER(timer, struct caller, deadline));
}

static void on_writable(struct vbi_watch *watch)
{
    struct caller *caller = VBI_OWNER(watch, struct caller, watch);
    ssize_t sent =
        send(watch->fd, caller->bytes + caller->sent, caller->len - caller->sent, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return;
    if (sent < 0 || (caller->sent += sent) == caller->len)
        drop(caller);
    else
        vbi_timer_set(caller->server->loop, &caller->deadline, vbi_now() + PATIENCE_NS);
}

void vbi_status_answer(struct vbi_status_server *server, const struct vbi_report *report,
                       int64_t cost_ns)
{
    if (!server->loop || !server->awaits_report)
        return;
    server->awaits_report = false;
    vbi_timer_cancel(server->loop, &server->patience);
    vbi_timer_set(server->loop, &server->pause,
                  vbi_now() + VBI_CLAMP(REST_PER_COST * cost_ns, PAUSE_NS, PATIENCE_NS));
    VBI_EACH_SAFE (caller, &server->callers, struct caller, node) {
        if (caller->bytes)
            continue;
        caller->bytes = report->has_failed ? NULL : malloc(report->len);
        if (!caller->bytes || vbi_watch(server->loop, &caller->watch, EPOLLOUT) < 0) {
            drop(caller);
            continue;
        }
        memcpy(caller->bytes, report->bytes, caller->len = report->len);
        vbi_timer_set(server->loop, &caller->deadline, vbi_now() + PATIENCE_NS);
    }
}

static void on_no_answer(struct vbi_timer *timer)
{
    struct vbi_status_server *server = VBI_OWNER(timer, struct vbi_status_server, patience);
    struct vbi_report report = {0};
    server->events->describe(server, &report);
    vbi_status_answer(server, &report, 0);
    free(report.bytes);
}

/* The empty send finds those who gave up in the backlog, as while this process was stopped. */
static bool is_welcome(int fd)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == 0 || vbi_is_own_user(peer.uid, peer.pid)) && shutdown(fd, SHUT_RD) == 0 &&
           send(fd, "", 0, MSG_NOSIGNAL) == 0;
}

static void on_callers(struct vbi_watch *watch)
{
    struct vbi_status_server *server = VBI_OWNER(watch, struct vbi_status_server, watch);
    unsigned before = vbi_list_count(&server->callers), count = before;
    for (int i = 0; i < ACCEPTS_AT_ONCE && count < CALLERS_MAX; i++) {
        int fd = VBI_FD_OPEN(accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (fd < 0)
            break;
        struct caller *caller = is_welcome(fd) ? malloc(sizeof *caller) : NULL;
        if (!caller) {
            vbi_fd_close(fd);
            continue;
        }
        *caller = (struct caller){server, .watch = {fd, on_writable}, .deadline.fire = on_deadline};
        vbi_append(&server->callers, &caller->node);
        count++;
    }
    vbi_unwatch(server->loop, watch);
    if (count == before) {
        vbi_timer_set(server->loop, &server->pause, vbi_now() + PAUSE_NS);
        return;
    }
    vbi_timer_set(server->loop, &server->patience, vbi_now() + PATIENCE_NS);
    server->awaits_report = true;
    server->events->inspect(server);
}

static void on_pause_over(struct vbi_timer *timer)
{
    struct vbi_status_server *server = VBI_OWNER(timer, struct vbi_status_server, pause);
    if (vbi_watch(server->loop, &server->watch, EPOLLIN) < 0)
        vbi_timer_set(server->loop, timer, vbi_now() + PATIENCE_NS);
}

static int listen_at_own_name(int fd, uint32_t context)
{
    struct sockaddr_un address;
    socklen_t len = vbi_status_address(
        &(struct vbi_status_name){getpid(), fd, context, vbi_random()}, &address);
    return bind(fd, (struct sockaddr *)&address, len) ? -1 : listen(fd, BACKLOG);
}

/* Only names, since a value may be a job's key. */
static void note_settings(struct vbi_status_server *server)
{
    static const char prefix[] = "VERBENA_";
    size_t len = 0;
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strncmp(*entry, prefix, strlen(prefix)) ? NULL : strchr(*entry, '=');
        if (equals && equals[1] && len + (equals - *entry) + 1 < sizeof server->settings)
            len += snprintf(server->settings + len, sizeof server->settings - len, "%s%.*s",
                            len ? " " : "", (int)(equals - *entry), *entry);
    }
}

int vbi_status_server_open(struct vbi_status_server *server, struct vbi_loop *loop,
                           const struct vbi_status_events *events, uint32_t context)
{
    note_settings(server);
    int fd = VBI_FD_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0 || listen_at_own_name(fd, context)) {
        int err = errno;
        vbi_fd_close(fd);
        if (err == EMFILE || err == ENFILE || err == ENOMEM || err == ENOBUFS)
            return vbi_fail_errno(err, "cannot create the socket for `verbena status`");
        /* A sandbox may forbid it, and the program works without. */
        vbi_log("`verbena status` will not find this context: %s", VBI_STRERROR(err));
        return 0;
    }
    server->loop = loop;
    server->events = events;
    server->watch = (struct vbi_watch){fd, on_callers};
    server->pause.fire = on_pause_over;
    server->patience.fire = on_no_answer;
    vbi_list_init(&server->callers);
    int rc = vbi_watch(loop, &server->watch, EPOLLIN);
    if (rc < 0)
        vbi_status_server_close(server);
    return rc;
}

void vbi_status_server_close(struct vbi_status_server *server)
{
    if (!server->loop)
        return;
    VBI_EACH_SAFE (caller, &server->callers, struct caller, node)
        drop(caller);
    vbi_timer_cancel(server->loop, &server->pause);
    vbi_timer_cancel(server->loop, &server->patience);
    vbi_unwatch(server->loop, &server->watch);
    vbi_fd_close(server->watch.fd);
    server->loop = NULL;
}
