#include "status/find.h"

#include "base/fork.h"
#include "base/loop.h"
#include "base/privilege.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

enum {
    PATH_BYTES = 64,
    LISTENING = 0x10000 /* among the flags in /proc/net/unix */
};

/* A line of /proc/net/unix. */
struct listed {
    struct vbi_status_name name;
    uint64_t inode;
};

/* A network namespace, and the status sockets in it. */
struct network {
    struct network *next;
    ino_t id;
    struct listed *listed;
    size_t count;
};

struct search {
    struct network *networks;
    ino_t own_network;
    struct vbi_status_sockets *found;
};

/* Make room for one more item in an array whose capacity is the next power of two. */
static void *with_room(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : reallocarray(items, count ? 2 * count : 1, size);
}

static FILE *open_in_proc(pid_t pid, const char *name)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return fopen(path, "re");
}

static const char *after(const char *line, const char *key)
{
    return strncmp(line, key, strlen(key)) ? NULL : line + strlen(key);
}

bool vbi_process_read(pid_t pid, struct vbi_process *process)
{
    FILE *file = open_in_proc(pid, "status");
    if (!file)
        return false;
    *process = (struct vbi_process){.pid = pid, .own_pid = pid, .uid = (uid_t)-1};
    const char *value;
    for (char line[512]; fgets(line, sizeof line, file);) {
        if ((value = after(line, "Name:\t")))
            snprintf(process->name, sizeof process->name, "%.*s", (int)strcspn(value, "\n"), value);
        else if ((value = after(line, "State:\t")))
            process->state = *value;
        else if ((value = after(line, "Tgid:\t"))) /* It differs if @pid names a thread. */
            process->pid = process->own_pid = (pid_t)strtol(value, NULL, 10);
        else if ((value = after(line, "Uid:\t")) && (value = strchr(value, '\t')))
            process->uid = strtoul(value, NULL, 10);
        else if (after(line, "NStgid:\t"))
            process->own_pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
    }
    fclose(file);
    return process->uid != (uid_t)-1;
}

static bool parse_line(const char *line, struct listed *listed)
{
    unsigned flags;
    // NOLINTNEXTLINE(cert-err34-c): a number that overflows only names a socket that is not there
    return sscanf(line,
                  "%*s %*s %*s %x %*s %*s %" SCNu64 " @" VBI_STATUS_PREFIX "%u.%u.%u.%" SCNx64,
                  &flags, &listed->inode, &listed->name.pid, &listed->name.fd,
                  &listed->name.context, &listed->name.random) == 6 &&
           flags & LISTENING && strlen(line) > sizeof(struct sockaddr_un); /* see name.h */
}

static int compare_pids(const void *first, const void *second)
{
    const struct listed *a = first, *b = second;
    return (a->name.pid > b->name.pid) - (a->name.pid < b->name.pid);
}

static int read_network(FILE *file, struct network *network)
{
    struct listed listed;
    for (char line[512]; fgets(line, sizeof line, file);) {
        if (!parse_line(line, &listed))
            continue;
        struct listed *all = with_room(network->listed, network->count, sizeof listed);
        if (!all)
            return vbi_no_memory();
        all[network->count++] = listed;
        network->listed = all;
    }
    if (network->count)
        qsort(network->listed, network->count, sizeof listed, compare_pids);
    return 0;
}

/* @otherwise if /proc does not tell, as for a process that has changed its user. */
static ino_t network_id(pid_t pid, ino_t otherwise)
{
    char path[PATH_BYTES];
    struct stat space;
    snprintf(path, sizeof path, "/proc/%d/ns/net", pid);
    return stat(path, &space) ? otherwise : space.st_ino;
}

/* *@out is NULL if the process has gone. */
static int network_of(struct search *search, pid_t pid, struct network **out)
{
    ino_t id = network_id(pid, search->own_network);
    for (*out = search->networks; *out; *out = (*out)->next)
        if ((*out)->id == id)
            return 0;
    FILE *file = open_in_proc(id == search->own_network ? gettid() : pid, "net/unix");
    if (!file && id != search->own_network && (errno == ENOENT || errno == ESRCH))
        return 0;
    if (!file)
        return vbi_fail_errno(errno, "cannot list the Unix sockets in /proc");
    if ((*out = malloc(sizeof **out))) {
        **out = (struct network){.next = search->networks, .id = id};
        search->networks = *out;
    }
    int rc = *out ? read_network(file, *out) : vbi_no_memory();
    fclose(file);
    return rc;
}

/* 1 if the process has the socket, 0 if it has not, and -1 if /proc does not tell. */
static int holds(const struct vbi_process *process, const struct listed *listed)
{
    char path[PATH_BYTES], target[PATH_BYTES] = "", wanted[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/fd/%u", process->pid, listed->name.fd);
    snprintf(wanted, sizeof wanted, "socket:[%" PRIu64 "]", listed->inode);
    if (readlink(path, target, sizeof target - 1) >= 0)
        return !strcmp(target, wanted);
    return errno == ENOENT && process->state != 'Z' ? 0 : -1; /* Z: its main thread has ended. */
}

/* The first of the sockets that are named after @pid, or NULL. */
static const struct listed *first_named(const struct network *network, uint32_t pid)
{
    const struct listed *listed = network && network->count
                                      ? bsearch(&(struct listed){.name.pid = pid}, network->listed,
                                                network->count, sizeof *listed, compare_pids)
                                      : NULL;
    while (listed && listed > network->listed && listed[-1].name.pid == pid)
        listed--;
    return listed;
}

static int add_sockets(struct search *search, const struct vbi_process *process)
{
    struct vbi_status_sockets *found = search->found;
    struct network *network;
    VBI_TRY(network_of(search, process->pid, &network));
    uint32_t pid = process->own_pid;
    for (const struct listed *listed = first_named(network, pid);
         listed && listed < network->listed + network->count && listed->name.pid == pid; listed++) {
        int held = holds(process, listed);
        if (!held)
            continue;
        struct vbi_status_socket *all = with_room(found->at, found->count, sizeof *all);
        if (!all)
            return vbi_no_memory();
        all[found->count++] = (struct vbi_status_socket){*process, listed->name, held > 0,
                                                         network->id != search->own_network};
        found->at = all;
    }
    return 0;
}

static bool would_answer(const struct vbi_process *process)
{
    return geteuid() == 0 || vbi_is_own_user(process->uid, process->pid);
}

static int search_one(struct search *search, pid_t pid)
{
    struct vbi_process process;
    errno = 0;
    if (!vbi_process_read(pid, &process))
        return errno && errno != ENOENT && errno != ESRCH
                   ? vbi_fail_errno(errno, "cannot read /proc/%d/status", pid)
                   : vbi_fail(VB_EUNREACH, "no-process", "there is no process %d", pid);
    if (!would_answer(&process))
        return vbi_fail(VB_EACCESS, "permission",
                        "process %d belongs to user %u, and answers only that user and root", pid,
                        process.uid);
    return add_sockets(search, &process);
}

static int search_all(struct search *search)
{
    DIR *folder = opendir("/proc");
    if (!folder)
        return vbi_fail_errno(errno, "cannot list the processes in /proc");
    int rc = 0;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this thread's own
    for (const struct dirent *entry; rc == 0 && (entry = readdir(folder));) {
        struct vbi_process process;
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && vbi_process_read(pid, &process) && would_answer(&process))
            rc = add_sockets(search, &process);
    }
    closedir(folder);
    return rc;
}

static int compare_sockets(const void *first, const void *second)
{
    const struct vbi_status_socket *a = first, *b = second;
    const uint64_t keys[][2] = {
        {a->process.uid, b->process.uid}, {!a->is_held, !b->is_held},
        {a->process.pid, b->process.pid}, {a->name.context, b->name.context},
        {a->name.fd, b->name.fd},         {a->name.random, b->name.random}};
    for (size_t i = 0; i < VBI_COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static void drop_repeats(struct vbi_status_sockets *sockets)
{
    size_t kept = 1;
    qsort(sockets->at, sockets->count, sizeof *sockets->at, compare_sockets);
    for (size_t i = 1; i < sockets->count; i++)
        if (compare_sockets(&sockets->at[kept - 1], &sockets->at[i]))
            sockets->at[kept++] = sockets->at[i];
    sockets->count = kept;
}

int vbi_status_find(pid_t pid, struct vbi_status_sockets *sockets)
{
    *sockets = (struct vbi_status_sockets){0};
    struct search search = {.own_network = network_id(gettid(), 0), .found = sockets};
    int rc = pid ? search_one(&search, pid) : search_all(&search);
    for (struct network *network; (network = search.networks); free(network)) {
        search.networks = network->next;
        free(network->listed);
    }
    if (sockets->count)
        drop_repeats(sockets);
    return rc;
}

static int make_socket(void)
{
    return VBI_FD_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

struct visit {
    int network_fd, fd, err;
};

static void *make_socket_there(void *argument)
{
    struct visit *visit = argument;
    visit->fd = setns(visit->network_fd, CLONE_NEWNET) ? -1 : make_socket();
    visit->err = errno;
    return NULL;
}

/* A socket stays in the namespace that it was made in. The caller's thread never leaves its own. */
int vbi_status_socket_for(const struct vbi_status_socket *socket)
{
    if (!socket->is_elsewhere)
        return make_socket();
    char path[PATH_BYTES];
    pthread_t thread;
    snprintf(path, sizeof path, "/proc/%d/ns/net", socket->process.pid);
    struct visit visit = {VBI_FD_OPEN(open(path, O_RDONLY | O_CLOEXEC)), -1, EAGAIN};
    if (visit.network_fd < 0)
        return -1;
    if (vbi_thread_start(&thread, make_socket_there, &visit) == 0)
        pthread_join(thread, NULL);
    vbi_fd_close(visit.network_fd);
    errno = visit.err;
    return visit.fd;
}
