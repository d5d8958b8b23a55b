/* vb_status_query(): asking many contexts side by side, so that silent ones share one timeout. */
#include "base/fork.h"
#include "base/settings.h"
#include "status/find.h"
#include "status/report.h"

#include <poll.h>

enum {
    DEFAULT_TIMEOUT_MS = 3000,
    AT_ONCE = 64,
    REDIAL_MS = 5,
    FIRST_BYTES = 16 << 10
};

/* Each step gives 0 for an answer, VB_EAGAIN to go on, a failure to report, or this. */
enum {
    NOT_THERE = 1 /* the context has closed, or the name was somebody else's */
};

struct question {
    const struct vbi_status_socket *socket;
    int fd;
    bool is_connected;
    int64_t deadline;
    struct vbi_report answer;
};

struct survey {
    struct question open[AT_ONCE];
    unsigned open_count;
    struct vbi_status **results;
    size_t result_count;
    uint32_t timeout_ms;
    bool is_out_of_memory;
};

/* A process that has given up root still has root's name on the sockets that it made before. */
static bool is_genuine(const struct question *question)
{
    const struct vbi_process *process = &question->socket->process;
    struct ucred peer;
    return !getsockopt(question->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
           peer.pid == process->pid && (peer.uid == process->uid || peer.uid == 0);
}

static int dial(struct question *question)
{
    const struct vbi_status_socket *socket = question->socket;
    if (question->fd < 0 && (question->fd = vbi_status_socket_for(socket)) < 0) {
        if (errno == ENOENT || (errno == EPERM && !socket->is_held))
            return NOT_THERE;
        if (errno == EPERM && socket->is_elsewhere)
            return vbi_fail(VB_EACCESS, "permission",
                            "it is in another network namespace; ask from there, or as root");
        return vbi_fail_errno(errno, "cannot create a socket to ask it");
    }
    struct sockaddr_un address;
    socklen_t len = vbi_status_address(&socket->name, &address);
    if (connect(question->fd, (struct sockaddr *)&address, len) == 0)
        return (question->is_connected = is_genuine(question)) ? VB_EAGAIN : NOT_THERE;
    if (errno == EAGAIN) /* Its backlog is full. */
        return socket->is_held ? VB_EAGAIN : NOT_THERE;
    return errno == ECONNREFUSED ? NOT_THERE : vbi_fail_errno(errno, "cannot connect to it");
}

/* It ends the connection without a word when it closes too. Only then does a new one fail. */
static int explain_silence(const struct question *question)
{
    struct question again = {.socket = question->socket, .fd = -1};
    int rc = dial(&again);
    vbi_fd_close(again.fd);
    if (rc == NOT_THERE)
        return rc;
    return vbi_fail(VB_EREFUSED, "permission",
                    "it gave no answer: it is short of memory, or sees this user as another, as "
                    "from within a user namespace");
}

static int receive(struct question *question)
{
    struct vbi_report *answer = &question->answer;
    for (;;) {
        if (answer->len > VBI_REPORT_MAX)
            return vbi_fail(VB_EPEER, "protocol", "its answer is longer than any report");
        if (answer->len == answer->capacity) {
            size_t capacity = VBI_CLAMP(2 * answer->capacity, FIRST_BYTES, VBI_REPORT_MAX + 1);
            uint8_t *bytes = realloc(answer->bytes, capacity);
            if (!bytes)
                return vbi_no_memory();
            *answer = (struct vbi_report){bytes, answer->len, capacity, false};
        }
        ssize_t got =
            recv(question->fd, answer->bytes + answer->len, answer->capacity - answer->len, 0);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return VB_EAGAIN;
        if (got <= 0)
            return answer->len ? 0 : explain_silence(question);
        answer->len += got;
    }
}

static int explain_lateness(const struct question *question, uint32_t timeout_ms)
{
    struct vbi_process now;
    if (!vbi_process_read(question->socket->process.pid, &now))
        return NOT_THERE;
    if (now.state == 'T')
        return vbi_fail(VB_ETIMEDOUT, "timeout",
                        "it is stopped, and cannot answer until `kill -CONT %d`", now.pid);
    if (now.state == 't')
        return vbi_fail(VB_ETIMEDOUT, "timeout", "it is stopped by a debugger, and cannot answer");
    return vbi_fail(VB_ETIMEDOUT, "timeout",
                    "it did not answer within %u ms; it may be frozen, overloaded or out of "
                    "descriptors",
                    timeout_ms);
}

static int step(struct question *question, uint32_t timeout_ms)
{
    int rc = question->is_connected ? receive(question) : dial(question);
    return rc == VB_EAGAIN && vbi_now() >= question->deadline
               ? explain_lateness(question, timeout_ms)
               : rc;
}

static void finish(struct survey *survey, struct question *question, int rc)
{
    const struct vbi_process *process = &question->socket->process;
    struct vbi_status *status =
        rc == NOT_THERE ? NULL : vbi_status_create(process->pid, process->uid, process->name);
    if (status) {
        if (rc == 0)
            rc = vbi_report_read(question->answer.bytes, question->answer.len, status);
        if (rc < 0)
            vbi_status_fail(status, rc);
        survey->results[survey->result_count++] = status;
    }
    survey->is_out_of_memory |= status ? status->arena.exhausted : rc != NOT_THERE;
    vbi_fd_close(question->fd);
    free(question->answer.bytes);
    *question = survey->open[--survey->open_count];
}

static void await_news(const struct survey *survey)
{
    struct pollfd fds[AT_ONCE];
    int64_t until = VBI_NEVER, redial_at = vbi_now() + REDIAL_MS * VBI_MS;
    for (unsigned i = 0; i < survey->open_count; i++) {
        const struct question *question = &survey->open[i];
        fds[i] = (struct pollfd){.fd = question->is_connected ? question->fd : -1, POLLIN};
        until = VBI_MIN(until, question->is_connected ? question->deadline : redial_at);
    }
    if (survey->open_count)
        poll(fds, survey->open_count, vbi_ms_until(until));
}

static void ask_all(struct survey *survey, const struct vbi_status_sockets *sockets)
{
    for (size_t next = 0; next < sockets->count || survey->open_count; await_news(survey)) {
        for (; next < sockets->count && survey->open_count < AT_ONCE; next++) {
            const struct vbi_status_socket *socket = &sockets->at[next];
            int64_t wait_ns = socket->process.state == 'T' ? 0 : survey->timeout_ms * VBI_MS;
            survey->open[survey->open_count++] =
                (struct question){socket, .fd = -1, .deadline = vbi_now() + wait_ns};
        }
        for (unsigned i = survey->open_count; i-- > 0;) {
            int rc = step(&survey->open[i], survey->timeout_ms);
            if (rc != VB_EAGAIN)
                finish(survey, &survey->open[i], rc);
        }
    }
}

static int compare_results(const void *first, const void *second)
{
    const vb_status *a = &(*(struct vbi_status *const *)first)->public;
    const vb_status *b = &(*(struct vbi_status *const *)second)->public;
    return a->pid != b->pid ? a->pid - b->pid
                            : (a->context > b->context) - (a->context < b->context);
}

static int collect(const struct vbi_status_sockets *sockets, uint32_t timeout_ms,
                   const vb_status **list)
{
    struct survey survey = {.results = calloc(sockets->count, sizeof(void *)),
                            .timeout_ms = timeout_ms};
    if (!survey.results)
        return vbi_no_memory();
    ask_all(&survey, sockets);
    qsort(survey.results, survey.result_count, sizeof(void *), compare_results);
    for (size_t i = survey.result_count; i-- > 0; *list = &survey.results[i]->public)
        survey.results[i]->public.next = *list;
    free(survey.results);
    if (!survey.is_out_of_memory)
        return 0;
    vb_status_free(*list);
    *list = NULL;
    return vbi_no_memory();
}

int vb_status_query(const vb_status_options *given, const vb_status **list)
{
    vb_status_options options = {0};
    if (!list)
        return vbi_null_argument("vb_status_query()");
    *list = NULL;
    VBI_TRY(VBI_READ_OPTIONS(&options, given, 0, vb_status_options));
    if (options.pid < 0)
        return vbi_fail(VB_EINVAL, "argument", "%d is not a process id", options.pid);
    struct vbi_status_sockets sockets;
    int rc = vbi_status_find(options.pid, &sockets);
    if (rc == 0 && sockets.count)
        rc = collect(&sockets, options.timeout_ms ? options.timeout_ms : DEFAULT_TIMEOUT_MS, list);
    free(sockets.at);
    if (rc == 0 && options.pid && !*list)
        return vbi_fail(VB_EUNREACH, "no-process",
                        "process %d has no open context of Verbena 1.1 or later; if it is a "
                        "launcher, ask the program that it started",
                        options.pid);
    return rc;
}
