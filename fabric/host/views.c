#include "host/views.h"

#include "base/hash.h"
#include "base/scratch.h"
#include "host/pci.h"
#include "host/sysfs.h"
#include "model/faults.h"
#include "model/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const struct view {
    const char *path;
    void (*write)(const struct view_folder *root);
    bool only_virtual;
    const char *only_entries; /* a prefix; other entries of the directory are the machine's */
} views[] = {
    {"/sys/devices", sysfs_write_functions, false, PCI_ROOT_PREFIX},
    {"/sys/bus/pci/devices", sysfs_write_pci_bus, false, MODEL_PCI_DOMAIN ":"},
    {"/sys/class/infiniband", sysfs_write_card_class, false, NULL},
    {"/sys/class/infiniband_verbs", sysfs_write_uverbs_class, false, NULL},
    {"/sys/class/misc", sysfs_write_rdma_cm_link, false, "rdma_cm"},
    {"/sys/devices/virtual/misc/rdma_cm", sysfs_write_rdma_cm, false, NULL},
    {"/sys/kernel/config/rdma_cm", sysfs_write_rdma_cm_settings, false, NULL},
    {"/dev/infiniband", sysfs_write_device_files, false, NULL},
    {"/sys/class/net", sysfs_write_net_class, true, NULL},
    {"/sys/devices/virtual/net", sysfs_write_virtual_links, true, NULL},
    {"/proc/sys/net/ipv4/conf", sysfs_write_arp_settings, true, NULL},
    {"/proc/net", sysfs_write_routes, true, "route"},
};

#define EACH_VIEW(view) \
    for (const struct view *view = views; (view) < views + sizeof views / sizeof *views; (view)++)

static bool is_shown(const struct view *view)
{
    return !view->only_virtual || model_virtual_host_name();
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* What follows @folder in @name, which is empty or starts with a slash; NULL if it is elsewhere. */
static const char *inside(const char *folder, const char *name)
{
    size_t length = strlen(folder);
    return starts_with(name, folder) && (!name[length] || name[length] == '/') ? name + length
                                                                               : NULL;
}

const struct view *view_containing(const char *name)
{
    EACH_VIEW (view) {
        const char *rest = inside(view->path, name);
        if (rest && (!view->only_entries || (*rest && starts_with(rest + 1, view->only_entries))))
            return is_shown(view) ? view : NULL;
    }
    return NULL;
}

static bool is_shown_below(const struct view *view, const char *name)
{
    size_t length = strcmp(name, "/") ? strlen(name) : 0;
    return strncmp(view->path, name, length) == 0 &&
           (!view->path[length] || view->path[length] == '/') && is_shown(view);
}

bool view_is_below(const char *name)
{
    EACH_VIEW (view)
        if (is_shown_below(view, name))
            return !view_containing(name);
    return false;
}

static bool has_component(const char *path, const char *start, bool whole)
{
    size_t length = strlen(start);
    for (const char *at = path; (at = strstr(at, start)); at++)
        if ((at == path || at[-1] == '/') && (!whole || !at[length] || at[length] == '/'))
            return true;
    return false;
}

/* Whether @name is the first component of a relative path, after any "." and "..". */
static bool starts_at(const char *path, const char *name)
{
    const char *first = path + strspn(path, "./");
    return path[0] != '/' && (first == path || first[-1] == '/') && inside(name, first);
}

bool view_is_named_in(const char *path)
{
    EACH_VIEW (view) {
        const char *entries = view->only_entries;
        if (has_component(path, entries ? entries : strrchr(view->path, '/') + 1, !entries) &&
            is_shown(view))
            return true;
    }
    /* The machine may lack these directories, which are on the way to a view. */
    return has_component(path, "kernel/config", true) ||
           has_component(path, "virtual/misc", true) || has_component(path, "bus/pci", true) ||
           has_component(path, "class/misc", true) || starts_at(path, "config") ||
           starts_at(path, "misc") || starts_at(path, "pci");
}

const char *view_name_of(const char *real)
{
    if (!strstr(real, "/" VIEW_TREE_PREFIX))
        return NULL;
    /* The kernel may give another path to the fabric's directory, so match its last component. */
    char mark[NAME_MAX + sizeof VIEW_TREE_PREFIX + 2];
    const char *fabric = model_attach() ? NULL : strrchr(model_directory(), '/');
    if (!fabric)
        return NULL;
    snprintf(mark, sizeof mark, "%s/" VIEW_TREE_PREFIX, fabric);
    const char *tree = strstr(real, mark);
    return tree ? strchr(tree + strlen(mark), '/') : NULL;
}

/* A hash of all the state of this host that its views show. */
static uint64_t fingerprint(void)
{
    uint64_t hash = model_my_host()->index;
    MODEL_EACH (port, model_topology()->ports, model_my_host()->ports) {
        hash = hash_mix(hash + 1 + model_port_is_up(port));
        hash = hash_mix(hash + model_device_is_removed(model_device_at(port->device)));
        hash = hash_mix(hash + model_gid_moves(port));
    }
    return hash;
}

size_t view_tree(char root[PATH_MAX])
{
    char name[64];
    snprintf(name, sizeof name, VIEW_TREE_PREFIX "%u.%" PRIx64, model_my_host()->index,
             fingerprint());
    model_file_path(0, name, root);
    return strlen(root);
}

static void make_parents(char *path, size_t from)
{
    for (char *slash = path + from; (slash = strchr(slash, '/')); slash++) {
        *slash = '\0';
        view_make_directory(path);
        *slash = '/';
    }
}

/*
 * /sys/devices holds other views too, so the root complexes go there one at a time. Move all but
 * the first, whose presence then says that the view is complete.
 */
static bool move_further_roots(const char *draft, const char *root)
{
    SCRATCH_PATH(target);
    DIR *roots = opendir(draft);
    bool moved = roots;
    for (const struct dirent *entry; moved && (entry = readdir(roots));) {
        if (entry->d_name[0] == '.' || strcmp(entry->d_name, PCI_FIRST_ROOT) == 0)
            continue;
        snprintf(target, PATH_MAX, "%s/sys/devices/%s", root, entry->d_name);
        moved = !renameat(dirfd(roots), entry->d_name, AT_FDCWD, target) || !access(target, F_OK);
    }
    if (roots)
        closedir(roots);
    return moved;
}

/* Racing processes each write a draft, and the first to finish renames it into place. */
void view_prepare(const char *root, const struct view *view)
{
    SCRATCH_PATH(path);
    SCRATCH_PATH(draft);
    bool failed = false, is_pci = view->write == sysfs_write_functions;
    const char *part = is_pci ? "/" PCI_FIRST_ROOT : "";
    if (snprintf(path, PATH_MAX, "%s%s%s", root, view->path, part) >= PATH_MAX ||
        !access(path, F_OK))
        return;
    model_file_path(0, "draft.XXXXXX", draft);
    if (!mkdtemp(draft))
        return;
    failed = view_make_directory(draft);
    view->write(&(struct view_folder){.root = draft, .failed = &failed});
    make_parents(path, strlen(root));
    failed = failed || (is_pci && !move_further_roots(draft, root));
    size_t length = strlen(draft);
    strncat(draft, part, PATH_MAX - length - 1);
    failed = failed || rename(draft, path);
    draft[length] = '\0';
    if (failed || is_pci)
        model_remove_tree(draft);
}

void view_prepare_below(const char *root, const char *name)
{
    EACH_VIEW (view)
        if (is_shown_below(view, name))
            view_prepare(root, view);
}
