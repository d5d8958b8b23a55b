#include "host/lookup.h"

#include "base/scratch.h"
#include "host/sysfs.h"
#include "host/views.h"
#include "model/fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEVICE_FILES "/dev/infiniband/"

enum {
    MAX_LINKS = 40 /* the kernel's limit */
};

static _Atomic enum {
    NOT_KNOWN,
    NOT_ENTERED,
    ENTERED
} presence;

/*
 * Set while this thread walks down a tree by its real path, as `find /dev` does through /dev/shm.
 * Its ".." must then lead back the same way. Entering a view by name clears it.
 */
static _Thread_local bool walks_real_tree;

struct walk {
    char *real; /* the tree's root, and then the name */
    char *name; /* where the walk is; empty for "/" */
    char *rest; /* what is left of the path, at the end of these PATH_MAX bytes */
    char *next;
    bool has_met_view;
};

/* System calls, since the fabric replaces libc's functions. */
static ssize_t read_link(const char *path, char *target, size_t size)
{
    return syscall(SYS_readlinkat, AT_FDCWD, path, target, size);
}

static bool exists(const char *path)
{
    return syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

static bool real_path_of(int fd, char path[PATH_MAX])
{
    char link[32];
    if (fd == AT_FDCWD)
        return syscall(SYS_getcwd, path, PATH_MAX) > 0 && path[0] == '/';
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = read_link(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = '\0';
    return path[0] == '/';
}

bool lookup_is_in_tree(const char *name)
{
    int saved = errno;
    bool is_in_tree = view_containing(name) || (name[0] && view_is_below(name) && !exists(name));
    errno = saved;
    return is_in_tree;
}

/*
 * A tree's copies of the machine's directories keep their real paths. Otherwise a program that
 * removes the fabric's directory would follow the tree's dev/ into the machine's /dev.
 */
void lookup_hide_tree(char *real)
{
    int saved = errno;
    const char *name = view_name_of(real);
    if (name && lookup_is_in_tree(name))
        memmove(real, name, strlen(name) + 1);
    errno = saved;
}

const char *lookup_name(int fd, char buffer[PATH_MAX])
{
    int saved = errno;
    bool has_name = real_path_of(fd, buffer);
    errno = saved;
    if (!has_name)
        return NULL;
    lookup_hide_tree(buffer);
    return buffer;
}

/* A process may start with its working directory in a view. */
static void find_presence(void)
{
    SCRATCH_PATH(buffer);
    __typeof__(+presence) unknown = NOT_KNOWN;
    const char *name = lookup_name(AT_FDCWD, buffer);
    if (name && lookup_is_in_tree(name))
        presence = ENTERED;
    else
        atomic_compare_exchange_strong(&presence, &unknown, NOT_ENTERED);
}

bool lookup_has_entered(void)
{
    if (presence == NOT_KNOWN)
        find_presence();
    return presence == ENTERED;
}

/* Put @text in front of what is left. */
static bool push(struct walk *walk, const char *text, size_t length)
{
    if (length > (size_t)(walk->next - walk->rest))
        return false;
    walk->next -= length;
    memmove(walk->next, text, length);
    return true;
}

static bool append(struct walk *walk, const char *separator, const char *text, size_t length)
{
    size_t used = strlen(walk->real);
    return snprintf(walk->real + used, PATH_MAX - used, "%s%.*s", separator, (int)length, text) <
           (int)(PATH_MAX - used);
}

static void go_up(struct walk *walk)
{
    char *slash = strrchr(walk->name, '/');
    if (slash)
        *slash = '\0';
}

/* The real path of the walk's position. The tree supplies directories that the machine lacks. */
static const char *locate(struct walk *walk)
{
    SCRATCH_PATH(root);
    const struct view *view = view_containing(walk->name);
    if (!walk->name[0])
        return "/";
    if (!view && (!view_is_below(walk->name) || exists(walk->name)))
        return walk->name;
    walk->has_met_view = true;
    if (!exists(walk->real)) {
        snprintf(root, PATH_MAX, "%.*s", (int)(walk->name - walk->real), walk->real);
        if (view)
            view_prepare(root, view);
        else
            view_prepare_below(root, walk->name);
    }
    return walk->real;
}

static bool is_device_file(const char *name)
{
    return strncmp(name, DEVICE_FILES, strlen(DEVICE_FILES)) == 0;
}

enum step {
    STEP_DONE,
    STEP_STUCK, /* stop here; the kernel will return the error */
    STEP_TOO_LONG
};

/* If the walk is at a link, go on with its target. */
static enum step follow_link(struct walk *walk, unsigned *links)
{
    SCRATCH_PATH(target);
    ssize_t length = read_link(locate(walk), target, PATH_MAX - 1);
    if (length < 0)
        return errno == EINVAL ? STEP_DONE : STEP_STUCK;
    if (is_device_file(walk->name))
        return STEP_DONE;
    if (++*links > MAX_LINKS)
        return STEP_STUCK;
    target[length] = '\0';
    lookup_hide_tree(target); /* as in /proc/self/cwd */
    go_up(walk);
    if (target[0] == '/')
        walk->name[0] = '\0';
    return push(walk, target, strlen(target)) ? STEP_DONE : STEP_TOO_LONG;
}

static bool is_in_directory(struct walk *walk)
{
    size_t used = strlen(walk->real);
    const char *real = locate(walk);
    bool is_directory = append(walk, "/", "", 0) && exists(real);
    walk->real[used] = '\0';
    return is_directory;
}

/* /proc/net is a link to /proc/PID/net. Turn a name there back into /proc/net, if a view has it. */
static void shorten_proc_net(char *name)
{
    char own[32], shorter[32];
    const char *tail = strstr(name, "/net/");
    if (!tail || strncmp(name, own, snprintf(own, sizeof own, "/proc/%d/", getpid())) != 0)
        return;
    int length = snprintf(shorter, sizeof shorter, "/proc%s", tail);
    if (length < (int)sizeof shorter && view_containing(shorter))
        memcpy(name, shorter, length + 1);
}

static enum step step(struct walk *walk, bool follow, unsigned *links)
{
    const char *part = walk->next + strspn(walk->next, "/");
    size_t length = strcspn(part, "/");
    if (length <= 2 && strspn(part, ".") == length) { /* a final slash, "." or ".." */
        if (!is_in_directory(walk))
            return STEP_STUCK;
        if (length == 2)
            go_up(walk);
        walk->next += part + length - walk->next;
        return STEP_DONE;
    }
    if (!append(walk, "/", part, length))
        return STEP_TOO_LONG;
    shorten_proc_net(walk->name);
    walk->next += part + length - walk->next;
    return *walk->next || follow ? follow_link(walk, links) : STEP_DONE;
}

static const char *finish(struct walk *walk)
{
    const char *real = locate(walk);
    if (real == walk->real) {
        SCRATCH_PATH(root);
        snprintf(root, PATH_MAX, "%.*s", (int)(walk->name - walk->real), walk->real);
        sysfs_refresh_counters(root, walk->name);
        presence = ENTERED;
        walks_real_tree = false;
    }
    return append(walk, "", walk->next, strlen(walk->next)) ? real : NULL;
}

/* Returns NULL if the path does not involve a view. */
static const char *resolve(int at, const char *path, bool follow, bool is_named,
                           char buffer[PATH_MAX])
{
    SCRATCH_PATH(rest);
    struct walk walk = {.real = buffer, .rest = rest};
    const char *base = path[0] == '/' ? "" : lookup_name(at, walk.rest);
    bool starts_in_tree = base && lookup_is_in_tree(base);
    if (base && at != AT_FDCWD && view_name_of(base))
        walks_real_tree = true;
    if (walks_real_tree && starts_in_tree && at != AT_FDCWD)
        return NULL;
    if (!base || (!is_named && !starts_in_tree) || model_attach())
        return NULL;
    walk.name = buffer + view_tree(buffer);
    if (!append(&walk, "", base, strcmp(base, "/") ? strlen(base) : 0))
        return NULL;
    if (view_name_of(path[0] == '/' ? path : base)) /* already a real path in a tree */
        return NULL;
    walk.has_met_view = starts_in_tree;
    if (walk.has_met_view && !lookup_has_entered()) /* it came by the tree's real path */
        return NULL;
    walk.next = walk.rest + PATH_MAX;
    if (!push(&walk, path, strlen(path) + 1))
        return NULL;

    enum step result = STEP_DONE;
    for (unsigned links = 0; result == STEP_DONE && *walk.next;)
        result = step(&walk, follow, &links);
    const char *real = result == STEP_TOO_LONG ? NULL : finish(&walk);
    return walk.has_met_view ? real : NULL;
}

/* Whether the path may lead into a view, ignoring the directory that it starts from. */
static bool may_meet_view(const char *path)
{
    static const char own[] = "/proc/self/";
    if (!view_is_named_in(path))
        return presence == ENTERED && strncmp(path, own, strlen(own)) == 0;
    /* Paths inside the fabric's own directory, which has the trees, are never translated. */
    const char *fabric = model_directory();
    return !fabric[0] || strncmp(path, fabric, strlen(fabric)) != 0;
}

const char *lookup_path(int at, const char *path, bool follow, char buffer[PATH_MAX])
{
    /* libc declares that no path is NULL, but some programs probe the kernel with one. */
    __asm__("" : "+r"(path));
    if (!path || !path[0])
        return path;
    bool is_named = may_meet_view(path);
    if (!is_named && (path[0] == '/' || !lookup_has_entered()))
        return path;
    int saved = errno;
    const char *real = resolve(at, path, follow, is_named, buffer);
    errno = saved;
    return real ? real : path;
}

const char *lookup_device(const char *real)
{
    int saved = errno;
    const char *name = view_name_of(real);
    bool is_device = name && is_device_file(name) && exists(real);
    errno = saved;
    return is_device ? "/dev/null" : real;
}

const char *lookup_file(int at, const char *path, bool follow, char buffer[PATH_MAX])
{
    const char *real = lookup_path(at, path, follow, buffer);
    return real == path ? path : lookup_device(real);
}
