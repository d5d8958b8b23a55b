#include "host/views.h"

#include "host/host.h"
#include "model/faults.h"
#include "model/files.h"
#include "model/hash.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct view {
    const char *path;
    void (*write)(const struct view_folder *root);
    bool only_virtual;
} views[] = {
    {"/sys/class/infiniband", sysfs_write_cards, false},
    {"/sys/class/infiniband_verbs", sysfs_write_uverbs, false},
    {"/sys/class/misc/rdma_cm", sysfs_write_rdma_cm, false},
    {"/dev/infiniband", sysfs_write_device_files, false},
    {"/sys/class/net", sysfs_write_links, true},
    {"/proc/sys/net/ipv4/conf", sysfs_write_arp_settings, true},
};

static bool join(const struct view_folder *folder, const char *name, char path[PATH_MAX])
{
    *folder->failed |= snprintf(path, PATH_MAX, "%s/%s", folder->path, name) >= PATH_MAX;
    return !*folder->failed;
}

void view_folder(const struct view_folder *parent, struct view_folder *child, const char *name)
{
    child->failed = parent->failed;
    *parent->failed = !join(parent, name, child->path) || model_make_directory(child->path);
}

void view_link(const struct view_folder *folder, const char *name, const char *target)
{
    char path[PATH_MAX];
    *folder->failed = !join(folder, name, path) || symlink(target, path);
}

void view_file(const struct view_folder *folder, const char *name, const char *format, ...)
{
    char path[PATH_MAX], draft[PATH_MAX], line[256];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    int fd = join(folder, name, path) && join(folder, ".XXXXXX", draft) ? mkostemp(draft, O_CLOEXEC)
                                                                        : -1;
    *folder->failed =
        fd < 0 || dprintf(fd, "%s\n", line) < 0 || fchmod(fd, 0444) || rename(draft, path);
    if (fd >= 0)
        close(fd);
}

/* Differs between any two states of this host that a view shows. */
static uint64_t fingerprint(void)
{
    uint64_t hash = model_my_host()->index;
    MODEL_EACH (port, model_topology()->ports, model_my_host()->ports) {
        hash = model_mix(hash + 1 + model_port_is_up(port));
        hash = model_mix(hash + model_device_is_removed(model_device_at(port->device)));
        hash = model_mix(hash + model_gid_moves(port));
    }
    return hash;
}

/* Rivals each write their own, and the first to finish gives it the name. */
static void write_view(const struct view *view, const char *path)
{
    bool failed = false;
    struct view_folder draft = {.failed = &failed};
    model_file_path(0, "draft.XXXXXX", draft.path);
    if (model_make_unique_directory(draft.path))
        return;
    view->write(&draft);
    if (failed || rename(draft.path, path))
        model_remove_tree(draft.path);
}

static const struct view *find_view(const char *path)
{
    if (!path || path[0] != '/')
        return NULL;
    for (const struct view *view = views; view < views + sizeof views / sizeof *views; view++) {
        size_t length = strlen(view->path);
        if (strncmp(path, view->path, length) == 0 && (!path[length] || path[length] == '/'))
            return !view->only_virtual || model_virtual_host_name() ? view : NULL;
    }
    return NULL;
}

bool view_covers(const char *path)
{
    return find_view(path);
}

/* Kept apart, so that other paths do not pay for its stack. */
__attribute__((noinline)) static const char *redirect(const struct view *view, const char *rest,
                                                      char buffer[PATH_MAX])
{
    char name[64];
    bool failed = false;
    struct view_folder root = {.failed = &failed};
    int saved = errno;
    snprintf(name, sizeof name, "view.%u.%td.%" PRIx64, model_my_host()->index, view - views,
             fingerprint());
    model_file_path(0, name, root.path);
    if (access(root.path, F_OK))
        write_view(view, root.path);
    if (view->write == sysfs_write_cards)
        sysfs_refresh_counters(&root, rest);
    if (snprintf(buffer, PATH_MAX, "%s%s", root.path, rest) >= PATH_MAX)
        buffer[0] = '\0';
    errno = saved;
    return buffer;
}

const char *view_redirect(const char *path, char buffer[PATH_MAX])
{
    const struct view *view = find_view(path);
    return view && model_attach() == 0 ? redirect(view, path + strlen(view->path), buffer) : path;
}
