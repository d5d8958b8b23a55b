#include "run/lifecycle.h"

#include "cli.h"
#include "model/fabric.h"
#include "model/files.h"
#include "model/wire.h"
#include "packet/final_table.h"
#include "run/words.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define ENV_ROOT "VERBENA_TMPDIR"

enum {
    MAX_NAME_LENGTH = 64,
    MAX_ATTEMPTS = 100,    /* one fails if another process creates or removes the fabric */
    LOCK_FD_FLOOR = 200,   /* above the numbers that shell scripts pick */
    UNMAPPED_USER = 65534, /* how root looks from inside a user namespace */
    ALIAS_BLOCKS = 1023,   /* of MODEL_ALIAS_COUNT addresses, in 127.128.0.0/9 */
    DEATH_CHECK_US = 100000
};

bool random_hex(char *text, size_t digits)
{
    if (getentropy(text, digits)) {
        cli_fail("cannot get random bytes: %s", strerror(errno));
        return false;
    }
    for (size_t i = 0; i < digits; i++)
        text[i] = "0123456789abcdef"[text[i] & 15];
    text[digits] = '\0';
    return true;
}

bool fabric_check_name(const char *name)
{
    if (words_is_name(name, MAX_NAME_LENGTH))
        return true;
    cli_usage(
        "--name takes up to %d letters, digits, '.', '-' or '_', starting with a letter or digit",
        MAX_NAME_LENGTH);
    return false;
}

struct fabric_name fabric_wire_name(const struct machine_address *address)
{
    struct fabric_name name;
    struct stat namespace = {0};
    bool is_scoped = model_ip_is_link_local(address->ip);
    stat("/proc/self/ns/net", &namespace);
    snprintf(name.text, sizeof name.text, "%s%s%s@%llu", MODEL_IP_TEXT(address->ip),
             is_scoped ? "%" : "", is_scoped ? address->interface : "",
             (unsigned long long)namespace.st_ino);
    return name;
}

/* Under `unshare -r` everybody is user 0, so name directories after the user outside. */
static unsigned long outer_user(void)
{
    unsigned long user = geteuid();
    char line[128];
    FILE *map = fopen("/proc/self/uid_map", "re");
    while (map && fgets(line, sizeof line, map)) {
        char *next = line;
        unsigned long inside = strtoul(next, &next, 10);
        unsigned long outside = strtoul(next, &next, 10);
        if (user >= inside && user - inside < strtoul(next, &next, 10)) {
            user += outside - inside;
            break;
        }
    }
    if (map)
        fclose(map);
    return user;
}

/* Fabrics are ROOT/verbena-USER-NAME, or ROOT/verbena-USER.RANDOM. */
static struct {
    char root[PATH_MAX], stem[32];
} location;

static bool lets_others_rename(const char *directory)
{
    struct stat status;
    if (stat(directory, &status))
        return false;
    bool has_trusted_owner =
        !status.st_uid || status.st_uid == geteuid() || status.st_uid == UNMAPPED_USER;
    return !has_trusted_owner || (status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH;
}

static bool find_location(void)
{
    const char *root = getenv(ENV_ROOT);
    if (!root || !*root)
        root = access("/dev/shm", W_OK | X_OK) == 0 ? "/dev/shm" : "/tmp";
    snprintf(location.stem, sizeof location.stem, "verbena-%lu", outer_user());
    if (!realpath(root, location.root) || strlen(location.root) >= PATH_MAX / 4)
        cli_fail("cannot keep fabrics in %s; set " ENV_ROOT " to a directory with a short path",
                 root);
    else if (lets_others_rename(location.root))
        cli_fail("another user could replace a fabric in %s, which is theirs or is open to all "
                 "with no sticky bit; set " ENV_ROOT " to a directory of your own",
                 root);
    else
        return true;
    return false;
}

static void fabric_path(char separator, const char *name, char path[PATH_MAX / 2])
{
    snprintf(path, PATH_MAX / 2, "%.1024s/%s%c%.255s", location.root, location.stem, separator,
             name);
}

static void state_path(const char *directory, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%.3000s/" MODEL_STATE_FILE, directory);
}

/* Open and lock the state file. ENOENT if it is absent or was removed during the wait. */
static int lock_state(const char *directory, int flags, int operation, int *fd)
{
    char path[PATH_MAX];
    struct stat status = {0};
    int error = model_check_directory(directory);
    if (error)
        return error;
    state_path(directory, path);
    *fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
    if (*fd < 0)
        return errno;
    error = flock(*fd, operation) || fstat(*fd, &status) ? errno : 0;
    if (!error && (status.st_nlink == 0 || status.st_uid != geteuid()))
        error = status.st_nlink ? EPERM : ENOENT;
    if (error)
        close(*fd);
    return error;
}

/*
 * Remove the fabric if it has no users, and return whether it is gone. The state file is removed
 * last. While it exists, a process that wants to join waits for its lock. After that the directory
 * is empty, so such a process can rename its new directory over it.
 */
static bool remove_if_unused(const char *directory, int lock_flags)
{
    char path[PATH_MAX];
    int fd = -1, error = lock_state(directory, 0, LOCK_EX | lock_flags, &fd);
    if (!error) {
        model_empty_directory(directory, MODEL_STATE_FILE);
        state_path(directory, path);
        unlink(path);
    }
    if (!error || error == ENOENT)
        rmdir(directory);
    if (!error)
        close(fd);
    return !error || error == ENOENT;
}

static void remove_abandoned(void)
{
    size_t length = strlen(location.stem);
    DIR *root = opendir(location.root);
    for (const struct dirent *entry; root && (entry = readdir(root));) {
        char path[PATH_MAX / 2];
        const char *rest = entry->d_name + length;
        if (strncmp(entry->d_name, location.stem, length) != 0 || (*rest != '-' && *rest != '.'))
            continue;
        fabric_path(*rest, rest + 1, path);
        remove_if_unused(path, LOCK_NB);
    }
    if (root)
        closedir(root);
}

/*
 * Claim a block of loopback addresses for virtual hosts, for as long as the returned socket is
 * open. An abstract name has the same scope as loopback: one network namespace, all users.
 */
static int claim_aliases(struct model_state *initial)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (unsigned i = 0; fd >= 0 && i < ALIAS_BLOCKS; i++) {
        /* Start anywhere: connections of a fabric that has just ended still occupy its ports. */
        unsigned block = (getpid() + i) % ALIAS_BLOCKS;
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "verbena-aliases-%u", block);
        initial->alias_base = 0x7f800000 + block * MODEL_ALIAS_COUNT;
        if (bind(fd, (struct sockaddr *)&name, sizeof name) == 0)
            return fd;
    }
    if (fd >= 0)
        close(fd);
    return -1;
}

static void close_from(int first)
{
    if (close_range(first, ~0U, 0))
        for (int fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
            close(fd);
}

/* Send final packets. Their table then stays mapped, and can be used after the fabric's removal. */
static bool observe_final_packets(const char *directory)
{
    if (model_observe_directory(directory))
        return false;
    final_table_send_for_dead();
    return true;
}

/* No `verbena run` hears of the end of a grandchild, or of anything once it is killed itself. */
static void *keep_sending_final_packets(void *unused)
{
    for (;; usleep(DEATH_CHECK_US))
        final_table_send_for_dead();
    return unused;
}

/*
 * The cleanup process starts before the fabric's directory exists. End of file on @ready tells it
 * that the creator has finished.
 */
static _Noreturn void run_cleanup_process(int ready, int aliases, const char *staging,
                                          const char *final, bool has_wire)
{
    sigset_t all;
    char byte;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "verbena-janitor");
    /* Close inherited descriptors and leave the working directory, so that neither stays in use. */
    aliases = fcntl(aliases < 0 ? ready : aliases, F_DUPFD, STDERR_FILENO);
    dup2(ready, STDIN_FILENO);
    dup2(aliases, STDOUT_FILENO);
    close_from(STDERR_FILENO);
    if (chdir("/") || read(STDIN_FILENO, &byte, 1) < 0)
        _exit(1);
    remove_if_unused(staging, 0);
    has_wire = has_wire && observe_final_packets(final);
    if (has_wire)
        pthread_create(&(pthread_t){0}, NULL, keep_sending_final_packets, NULL);
    remove_if_unused(final, 0);
    if (has_wire)
        final_table_send_for_dead();
    _exit(0);
}

static void stop_cleanup_process(struct fabric *fabric)
{
    if (fabric->cleanup_pid > 0 && waitpid(fabric->cleanup_pid, NULL, WNOHANG) == 0) {
        kill(fabric->cleanup_pid, SIGKILL);
        waitpid(fabric->cleanup_pid, NULL, 0);
    }
    fabric->cleanup_pid = 0;
}

/* Write the pages that are in use; the rest of the file stays a hole. */
static int write_state(int fd, const struct model_state *initial)
{
    static const char zeros[4096];
    const char *bytes = (const char *)initial;
    if (model_grow_file(fd, sizeof *initial))
        return errno;
    for (size_t at = 0; at < offsetof(struct model_state, processes); at += sizeof zeros) {
        bool unused = at > offsetof(struct model_state, topology) &&
                      memcmp(bytes + at, zeros, sizeof zeros) == 0;
        errno = ENOSPC;
        if (!unused && pwrite(fd, bytes + at, sizeof zeros, at) != sizeof zeros)
            return errno;
    }
    return 0;
}

static int build(struct fabric *fabric, const char *staging, const struct model_state *initial)
{
    mode_t mask = umask(077);
    int error = mkdir(staging, 0700) ? errno : lock_state(staging, O_CREAT, LOCK_SH, &fabric->lock);
    umask(mask);
    if (error)
        return error;
    error = write_state(fabric->lock, initial);
    if (!error && rename(staging, fabric->path))
        error = errno == ENOTEMPTY || errno == EEXIST ? ENOENT : errno;
    if (error)
        close(fabric->lock);
    return error;
}

/* The cleanup process holds no lock, so it must find the table and not create it. */
static void create_final_table(const char *directory)
{
    if (!model_observe_directory(directory))
        final_table_open();
    final_table_close();
    model_detach();
}

/* ENOENT means that another process created or removed the fabric meanwhile, so try again. */
static int create(struct fabric *fabric, bool named, struct model_state *initial)
{
    char token[17], staging[sizeof fabric->path];
    int ready[2], aliases = -1;
    if (!random_hex(token, sizeof token - 1) || pipe2(ready, O_CLOEXEC))
        return errno;
    fabric_path('.', token, staging);
    if (!named)
        memcpy(fabric->path, staging, sizeof staging);
    initial->format = MODEL_FORMAT;
    initial->launcher_pid = named ? 0 : getpid();

    bool needs_aliases = initial->topology.host_count && !initial->topology.hosts[0].is_machine;
    int error = needs_aliases && (aliases = claim_aliases(initial)) < 0 ? EADDRINUSE : 0;
    if (!error && (fabric->cleanup_pid = fork()) == 0)
        run_cleanup_process(ready[0], aliases, staging, fabric->path, initial->topology.has_wire);
    if (!error)
        error = fabric->cleanup_pid < 0 ? errno : build(fabric, staging, initial);
    if (!error && initial->topology.has_wire)
        create_final_table(fabric->path);
    if (error) {
        remove_if_unused(staging, 0);
        stop_cleanup_process(fabric);
    }
    if (aliases >= 0)
        close(aliases);
    close(ready[0]);
    close(ready[1]);
    return error;
}

static bool attach(struct fabric *fabric, int error)
{
    if (!error) {
        int moved = fcntl(fabric->lock, F_DUPFD, LOCK_FD_FLOOR);
        if (moved >= 0) {
            close(fabric->lock);
            fabric->lock = moved;
        }
        fcntl(fabric->lock, F_SETFD, 0);
        if (!(error = model_attach_directory(fabric->path)))
            return true;
        fabric_leave(fabric);
    }
    if (error == EPERM)
        cli_fail("%s is not a directory that only you can use, so it is left alone; remove it, "
                 "choose another --name, or set " ENV_ROOT,
                 fabric->path);
    else if (error == EPROTO)
        cli_fail("another version of Verbena made the fabric in %s; end its programs, or choose "
                 "another --name",
                 fabric->path);
    else
        cli_fail("cannot set up the fabric in %s: %s; " ENV_ROOT " chooses another place",
                 fabric->path, strerror(error));
    return false;
}

bool fabric_enter(struct fabric *fabric, const char *name, struct model_state *initial)
{
    int error = ENOENT;
    *fabric = (struct fabric){.lock = -1};
    if (!find_location())
        return false;
    remove_abandoned();
    fabric_path('-', name ? name : "", fabric->path);
    for (int attempt = 0; error == ENOENT && attempt < MAX_ATTEMPTS; attempt++)
        if (!name || (error = lock_state(fabric->path, 0, LOCK_SH, &fabric->lock)) == ENOENT)
            error = create(fabric, name, initial);
    return attach(fabric, error);
}

bool fabric_enter_running(struct fabric *fabric, const char *name)
{
    const char *enclosing = getenv(MODEL_ENV_FABRIC);
    *fabric = (struct fabric){.lock = -1};
    if (!name && enclosing && *enclosing) {
        snprintf(fabric->path, sizeof fabric->path, "%s", enclosing);
    } else if (find_location()) {
        fabric_path('-', name ? name : FABRIC_DEFAULT_NAME, fabric->path);
        remove_if_unused(fabric->path, LOCK_NB);
    } else {
        return false;
    }
    int error = lock_state(fabric->path, 0, LOCK_SH, &fabric->lock);
    if (error != ENOENT)
        return attach(fabric, error);
    cli_fail("no fabric is running in %s; one lasts only while a `verbena run` does", fabric->path);
    return false;
}

bool fabric_is_running(const char *name)
{
    char path[PATH_MAX / 2];
    if (!find_location())
        return false;
    fabric_path('-', name, path);
    return !remove_if_unused(path, LOCK_NB);
}

void fabric_leave(struct fabric *fabric)
{
    struct stat status;
    char path[PATH_MAX];
    int fd = -1;
    state_path(fabric->path, path);
    int state_fd = open(path, O_PATH | O_CLOEXEC);
    bool has_wire = model_state && model_has_wire();
    model_detach();
    has_wire = has_wire && observe_final_packets(fabric->path);
    close(fabric->lock);
    /* The cleanup process may have taken the lock first: wait for it to finish. */
    if (!remove_if_unused(fabric->path, LOCK_NB) && lock_state(fabric->path, 0, LOCK_SH, &fd) == 0)
        close(fd);
    if (has_wire)
        final_table_send_for_dead();
    final_table_close();
    model_detach();
    if (state_fd < 0)
        return;
    if (fstat(state_fd, &status) == 0 && status.st_nlink == 0) {
        rmdir(fabric->path);
        stop_cleanup_process(fabric);
    }
    close(state_fd);
}
