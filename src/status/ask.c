/*
 * vb_status_query(): asking many contexts side by side, until one deadline.
 *
 * Root asks every user, and any of them can imitate a context. So each user has a share of the open
 * questions and a budget of contexts and bytes, and can spoil only their own entries.
 */
#include "base/fork.h"
#include "base/settings.h"
#include "status/find.h"
#include "status/report.h"

#include <poll.h>

#define BYTES_PER_USER (16 * VBI_MIB)
#define BYTES_OF_ALL (256 * VBI_MIB)
enum {
    DEFAULT_TIMEOUT_MS = 3000,
    AT_ONCE = 256,
    CONTEXTS_PER_USER = 1024,
    REDIAL_MS = 5,
    FIRST_BYTES = 16 << 10
};

/* Each step gives 0 for an answer, VB_EAGAIN to go on, a failure to report, or this. */
enum {
    NOT_THERE = 1 /* the context has closed, or the name was somebody else's */
};

struct user {
    const struct vbi_status_socket *next, *end; /* those that are yet to be asked */
    unsigned open_count, result_count;
    size_t bytes;
};

struct question {
    const struct vbi_status_socket *socket;
    struct user *user;
    int fd;
    bool is_connected;
    bool is_too_late; /* its turn came after the deadline */
    struct vbi_report answer;
};

struct survey {
    struct question open[AT_ONCE];
    unsigned open_count;
    struct user *users;
    size_t user_count, bytes_per_user;
    int64_t deadline;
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

static int receive(struct question *question, size_t budget)
{
    struct vbi_report *answer = &question->answer;
    for (;;) {
        if (answer->len > VBI_REPORT_MAX)
            return vbi_fail(VB_EPEER, "protocol", "its answer is longer than any report");
        if (question->user->bytes > budget)
            return vbi_fail(VB_ELIMIT, "message-size",
                            "the answers of user %u exceed %zu KiB; ask this process alone",
                            question->socket->process.uid, budget / 1024);
        if (answer->len == answer->capacity) {
            size_t capacity = VBI_CLAMP(2 * answer->capacity, FIRST_BYTES, budget + 1);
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
        question->user->bytes += got;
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
    if (question->is_too_late)
        return vbi_fail(VB_ETIMEDOUT, "timeout",
                        "silent contexts used up the %u ms before its turn came; ask it alone",
                        timeout_ms);
    return vbi_fail(VB_ETIMEDOUT, "timeout",
                    "it did not answer within %u ms; it may be frozen, overloaded or out of "
                    "descriptors",
                    timeout_ms);
}

static int step(const struct survey *survey, struct question *question)
{
    int rc = question->is_connected ? receive(question, survey->bytes_per_user) : dial(question);
    bool is_late = question->socket->process.state == 'T' || vbi_now() >= survey->deadline;
    return rc == VB_EAGAIN && is_late ? explain_lateness(question, survey->timeout_ms) : rc;
}

/* @rc is 0 if @question has an answer, and else this thread's last failure. */
static void add_result(struct survey *survey, const struct question *question, int rc)
{
    const struct vbi_process *process = &question->socket->process;
    struct vbi_status *status = vbi_status_create(process->pid, process->uid, process->name);
    question->user->result_count++;
    if (status) {
        status->public.context = question->socket->name.context;
        if (rc == 0)
            rc = vbi_report_read(question->answer.bytes, question->answer.len, status);
        if (rc < 0)
            vbi_status_fail(status, rc);
        survey->results[survey->result_count++] = status;
    }
    survey->is_out_of_memory |= !status || status->arena.exhausted;
}

static void finish(struct survey *survey, struct question *question, int rc)
{
    if (rc != NOT_THERE)
        add_result(survey, question, rc);
    vbi_fd_close(question->fd);
    free(question->answer.bytes);
    question->user->open_count--;
    *question = survey->open[--survey->open_count];
}

static void leave_out_rest(struct survey *survey, struct user *user)
{
    add_result(survey, &(struct question){.socket = user->next, .user = user},
               vbi_fail(VB_ELIMIT, "message-size",
                        "user %u has more than %d contexts, so this one and %td more were not "
                        "asked; ask one process at a time",
                        user->next->process.uid, CONTEXTS_PER_USER, user->end - user->next - 1));
    user->next = user->end;
}

/* Users who have questions left share the places equally. */
static void open_questions(struct survey *survey)
{
    struct user *const end = survey->users + survey->user_count;
    unsigned active = 0;
    for (const struct user *user = survey->users; user < end; user++)
        active += user->next < user->end || user->open_count;
    unsigned share = AT_ONCE / VBI_CLAMP(active, 1, AT_ONCE);
    bool is_too_late = vbi_now() >= survey->deadline;
    for (struct user *user = survey->users; user < end; user++) {
        if (user->next < user->end && user->result_count == CONTEXTS_PER_USER)
            leave_out_rest(survey, user);
        for (; user->next < user->end && survey->open_count < AT_ONCE && user->open_count < share &&
               user->open_count + user->result_count < CONTEXTS_PER_USER;
             user->open_count++)
            survey->open[survey->open_count++] =
                (struct question){user->next++, user, .fd = -1, .is_too_late = is_too_late};
    }
}

static void await_news(const struct survey *survey)
{
    struct pollfd fds[AT_ONCE];
    int64_t until = survey->deadline, redial_at = vbi_now() + REDIAL_MS * VBI_MS;
    for (unsigned i = 0; i < survey->open_count; i++) {
        const struct question *question = &survey->open[i];
        fds[i] = (struct pollfd){.fd = question->is_connected ? question->fd : -1, POLLIN};
        until = question->is_connected ? until : VBI_MIN(until, redial_at);
    }
    poll(fds, survey->open_count, vbi_ms_until(until));
}

static void ask_all(struct survey *survey)
{
    for (open_questions(survey); survey->open_count; open_questions(survey)) {
        unsigned before = survey->open_count;
        for (unsigned i = before; i-- > 0;) {
            int rc = step(survey, &survey->open[i]);
            if (rc != VB_EAGAIN)
                finish(survey, &survey->open[i], rc);
        }
        if (survey->open_count == before)
            await_news(survey);
    }
}

static void find_users(struct survey *survey, const struct vbi_status_sockets *sockets)
{
    for (const struct vbi_status_socket *at = sockets->at; at < sockets->at + sockets->count;
         at++) {
        if (at == sockets->at || at->process.uid != at[-1].process.uid)
            survey->users[survey->user_count++].next = at;
        survey->users[survey->user_count - 1].end = at + 1;
    }
}

static int compare_results(const void *first, const void *second)
{
    const vb_status *a = &(*(struct vbi_status *const *)first)->public;
    const vb_status *b = &(*(struct vbi_status *const *)second)->public;
    return a->pid != b->pid ? a->pid - b->pid
                            : (a->context > b->context) - (a->context < b->context);
}

static int collect(const struct vbi_status_sockets *sockets, const vb_status_options *options,
                   const vb_status **list)
{
    struct survey survey = {.users = calloc(sockets->count, sizeof(struct user)),
                            .results = calloc(sockets->count, sizeof(void *)),
                            .timeout_ms =
                                options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS};
    if (!survey.users || !survey.results) {
        free(survey.users);
        free(survey.results);
        return vbi_no_memory();
    }
    find_users(&survey, sockets);
    survey.bytes_per_user =
        options->pid ? VBI_REPORT_MAX
                     : VBI_MIN(BYTES_PER_USER, BYTES_OF_ALL / VBI_MAX(survey.user_count, 1));
    survey.deadline = vbi_now() + survey.timeout_ms * VBI_MS;
    ask_all(&survey);
    free(survey.users);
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
        rc = collect(&sockets, &options, list);
    free(sockets.at);
    if (rc == 0 && options.pid && !*list)
        return vbi_fail(VB_EUNREACH, "no-process",
                        "process %d has no open context of Verbena 1.1 or later; if it is a "
                        "launcher, ask the program that it started",
                        options.pid);
    return rc;
}
