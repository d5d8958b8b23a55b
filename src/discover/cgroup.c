#include "discover/cgroup.h"

#include "base/fork.h"
#include "base/settings.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <verbena/ports.h>

enum {
    FILE_MAX_BYTES = 4 << 20
};

struct cgroup {
    const char *controller;
    char path[PATH_MAX]; /* in its hierarchy */
    bool is_v1;
};

/* The whole of a file that does not know its size. NULL if it cannot be read; else free it. */
static char *read_file(const char *folder, const char *name)
{
    char path[PATH_MAX + 32], *text = NULL;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int fd = VBI_FD_OPEN(open(path, O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return NULL;
    size_t len = 0;
    for (ssize_t got = 1; got > 0 && len < FILE_MAX_BYTES;) {
        char *longer = realloc(text, len + BUFSIZ + 1);
        if (!longer)
            break;
        text = longer;
        got = read(fd, text + len, BUFSIZ);
        len += VBI_MAX(got, 0);
        text[len] = '\0';
    }
    vbi_fd_close(fd);
    return text;
}

static bool lists(char *list, const char *controller)
{
    while (list)
        if (strcmp(strsep(&list, ","), controller) == 0)
            return true;
    return false;
}

/* Each line is ID:CONTROLLERS:PATH. The controller is in version 2 unless version 1 has it. */
static bool find_cgroup(const char *proc, const char *controller, struct cgroup *cgroup)
{
    char *text = read_file(proc, "cgroup");
    *cgroup = (struct cgroup){.controller = controller};
    for (char *rest = text; rest && !cgroup->is_v1;) {
        char *line = strsep(&rest, "\n");
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        bool is_v2 = !*controllers;
        cgroup->is_v1 = lists(controllers, controller);
        if (is_v2 || cgroup->is_v1)
            snprintf(cgroup->path, sizeof cgroup->path, "%s", line);
    }
    free(text);
    return *cgroup->path;
}

/* mountinfo writes a space or a backslash in a path as \ and three octal digits. */
static void unescape(char *path)
{
    char *to = path;
    for (const char *from = path; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
}

/*
 * A line of mountinfo is ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS. If it shows
 * @cgroup, fill @folder and give the length of its mount point; otherwise 0.
 */
static size_t folder_in_mount(char *line, const struct cgroup *cgroup, char folder[PATH_MAX])
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return 0;
    *tail = '\0';
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (strcmp(type, cgroup->is_v1 ? "cgroup" : "cgroup2") != 0 ||
        (cgroup->is_v1 && !lists(tail, cgroup->controller)))
        return 0;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *root = strsep(&line, " "), *mount_point = strsep(&line, " ");
    if (!mount_point)
        return 0;
    unescape(root);
    unescape(mount_point);
    size_t root_len = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(cgroup->path, root, root_len) != 0 || !strchr("/", cgroup->path[root_len]))
        return 0;
    const char *below = cgroup->path + root_len;
    int len = snprintf(folder, PATH_MAX, "%s%s", mount_point, strcmp(below, "/") == 0 ? "" : below);
    return len < PATH_MAX ? strlen(mount_point) : 0;
}

/* Call @visit with the folder of this process's cgroup, and with each above it. */
static void walk_up(const char *proc, const char *controller,
                    void (*visit)(const char *folder, void *result), void *result)
{
    struct cgroup cgroup;
    char folder[PATH_MAX];
    char *mounts = find_cgroup(proc, controller, &cgroup) ? read_file(proc, "mountinfo") : NULL;
    for (char *rest = mounts; rest;) {
        size_t top = folder_in_mount(strsep(&rest, "\n"), &cgroup, folder);
        if (!top)
            continue;
        visit(folder, result);
        for (char *slash; (slash = strrchr(folder + top, '/'));) {
            *slash = '\0';
            visit(folder, result);
        }
    }
    free(mounts);
}

/* Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each. */
static void keep_lowest_quota(const char *folder, void *result)
{
    struct vbi_cpu_quota *lowest = result;
    char *both = read_file(folder, "cpu.max");
    char *quota = both ? both : read_file(folder, "cpu.cfs_quota_us");
    char *period = both ? NULL : read_file(folder, "cpu.cfs_period_us"), *rest = NULL;
    long quota_us = quota ? strtol(quota, &rest, 10) : 0;
    long period_us = quota_us > 0 ? strtol(period ? period : rest, NULL, 10) : 0;
    free(quota);
    free(period);
    struct stat status;
    if (period_us <= 0 || stat(folder, &status) < 0)
        return;
    long cpus = (quota_us - 1) / period_us + 1;
    if (!lowest->cpus || cpus <= lowest->cpus)
        *lowest = (struct vbi_cpu_quota){cpus, status.st_ino};
}

struct vbi_cpu_quota vbi_cgroup_cpu_quota(const char *proc)
{
    struct vbi_cpu_quota lowest = {0};
    walk_up(proc, "cpu", keep_lowest_quota, &lowest);
    return lowest;
}

/* From the line "DEVICE hca_handle=2 hca_object=max". -1 for max, or if there is no such line. */
static long read_count(const char *folder, const char *name, const char *device,
                       const char *resource)
{
    char *text = read_file(folder, name);
    long count = -1;
    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n");
        if (strcmp(strsep(&line, " "), device) != 0)
            continue;
        while (line) {
            char *value = strsep(&line, " ");
            if (strcmp(strsep(&value, "="), resource) == 0 && value && strcmp(value, "max") != 0)
                count = strtol(value, NULL, 10);
        }
    }
    free(text);
    return count;
}

struct search {
    const char *device;
    struct vbi_cgroup_need need;
    struct vbi_cgroup_limit *limit;
};

static void keep_tightest(const char *folder, void *result)
{
    const struct search *search = result;
    const char *device = search->device;
    struct vbi_cgroup_limit *limit = search->limit;
    static const char *const resources[] = {"hca_handle", "hca_object"};
    const long needs[] = {search->need.handles, search->need.objects};
    for (size_t i = 0; i < VBI_COUNT(resources); i++) {
        long max = read_count(folder, "rdma.max", device, resources[i]);
        long current = max < 0 ? -1 : read_count(folder, "rdma.current", device, resources[i]);
        long spare = max - current - needs[i];
        if (current < 0 || (limit->resource && spare >= limit->spare))
            continue;
        *limit = (struct vbi_cgroup_limit){
            .resource = resources[i], .max = max, .current = current, .spare = spare};
        vbi_text_add(limit->file, sizeof limit->file, "%s/rdma.max", folder);
    }
}

bool vbi_cgroup_find_limit(const char *proc, const char *device, struct vbi_cgroup_need need,
                           struct vbi_cgroup_limit *limit)
{
    *limit = (struct vbi_cgroup_limit){0};
    walk_up(proc, "rdma", keep_tightest, &(struct search){device, need, limit});
    return limit->resource;
}

static const char *describe(const struct vbi_cgroup_limit *limit, const char *device, char *text,
                            size_t capacity)
{
    snprintf(text, capacity,
             "an RDMA cgroup allows %s=%ld on %s, and %ld are in use; have the limit raised in "
             "%s, or run less in that cgroup",
             limit->resource, limit->max, device, limit->current, limit->file);
    return text;
}

int vb_device_check_room(const vb_device *device, uint32_t contexts, uint32_t objects)
{
    if (!device)
        return vbi_null_argument("vb_device_check_room()");
    char text[VBI_ERROR_MAX / 2];
    struct vbi_cgroup_limit limit;
    struct vbi_cgroup_need need = {contexts, objects};
    if (!vbi_cgroup_find_limit("/proc/self", device->name, need, &limit) || limit.spare >= 0)
        return 0;
    return vbi_fail(VB_ELIMIT, "cgroup", "%s", describe(&limit, device->name, text, sizeof text));
}

const char *vbi_cgroup_explain(const char *device, char *text, size_t capacity)
{
    struct vbi_cgroup_limit limit;
    if (vbi_cgroup_find_limit("/proc/self", device, (struct vbi_cgroup_need){0}, &limit) &&
        limit.spare <= 0)
        return describe(&limit, device, text, capacity);
    snprintf(text, capacity,
             "the kernel says to try again, as it does at the limit of an RDMA cgroup, but no "
             "such limit can be seen from here; outside the container, compare rdma.max with "
             "rdma.current for %s in its cgroup and those above it",
             device);
    return text;
}

int vbi_set_verb_errno(int err, const char *device, const char *format, ...)
{
    char what[VBI_ERROR_MAX / 4], why[VBI_ERROR_MAX / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    if (err != EAGAIN)
        return vbi_fail_errno(err, "%s", what);
    return vbi_fail(VB_ELIMIT, "cgroup", "%s: %s", what,
                    vbi_cgroup_explain(device, why, sizeof why));
}
