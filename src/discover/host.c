#include "discover/host.h"

#include "base/privilege.h"
#include "base/settings.h"
#include "discover/channels.h"
#include "discover/foreign.h"
#include "discover/selector.h"
#include "discover/snapshot.h"

#include <dirent.h>
#include <endian.h>
#include <glob.h>
#include <limits.h>

static const vb_device *find_device(const vb_host *host, const char *name)
{
    VBI_WALK (device, host->devices)
        if (strcmp(device->name, name) == 0)
            return device;
    return NULL;
}

/* In order of name, since the kernel's order changes when a driver is reloaded. */
static vb_device *add_device(struct vbi_snapshot *snapshot, const char *name)
{
    vb_device *device = vbi_arena_alloc(&snapshot->arena, sizeof *device);
    if (!device)
        return NULL;
    device->name = vbi_arena_text(&snapshot->arena, "%s", name);
    device->firmware = "";
    device->numa_node = -1;
    device->host = &snapshot->host;
    const vb_device **link = &snapshot->host.devices;
    while (*link && strverscmp((*link)->name, name) < 0)
        link = &((vb_device *)*link)->next;
    device->next = *link;
    *link = device;
    return device;
}

/* A NULL @scope needs every card, and an empty one those that may work. */
static bool may_skip(const struct vbi_discovery_scope *scope, struct ibv_device *verbs)
{
    const char *name = ibv_get_device_name(verbs);
    if (!scope)
        return false;
    const vb_device *old = scope->previous ? find_device(scope->previous, name) : NULL;
    return (old && old->problem == vbi_no_interface) || vbi_card_is_foreign(verbs, !scope->lend);
}

static bool has_skipped(const vb_host *host)
{
    VBI_WALK (device, host->devices)
        if (device->problem == vbi_no_interface)
            return true;
    return false;
}

/* Read the card @wanted after all, or every card that was skipped if that is NULL. */
static int read_skipped(struct vbi_snapshot *snapshot, struct ibv_device **list,
                        const vb_device *wanted)
{
    for (; *list; list++) {
        const char *name = ibv_get_device_name(*list);
        if (wanted && strcmp(wanted->name, name) != 0)
            continue;
        vb_device *device = (vb_device *)find_device(&snapshot->host, name);
        if (device && device->problem == vbi_no_interface) {
            device->problem = device->problem_id = NULL;
            VBI_TRY(vbi_read_device(snapshot, *list, NULL, device));
        }
    }
    return 0;
}

static int open_cm(struct vbi_snapshot *snapshot)
{
    snapshot->cm = vbi_create_event_channel();
    if (!snapshot->cm && vbi_is_shortage(errno))
        return vbi_fail_errno(errno, "cannot open rdma_cm");
    if (!snapshot->cm)
        snapshot->host.cm_problem = vbi_explain_cm(snapshot, vbi_open_errno("rdma_cm"));
    return 0;
}

static int read_listed(struct vbi_snapshot *snapshot, const struct vbi_discovery_scope *scope,
                       struct ibv_device **list)
{
    for (struct ibv_device **verbs = list; *verbs; verbs++) {
        vb_device *device = add_device(snapshot, ibv_get_device_name(*verbs));
        if (!device)
            return vbi_no_memory();
        device->guid = be64toh(ibv_get_device_guid(*verbs));
        struct ibv_context *lent =
            scope && scope->lend ? scope->lend(scope->owner, device->name) : NULL;
        if (!lent && may_skip(scope, *verbs)) {
            device->problem_id = "no-gid";
            device->problem = vbi_no_interface;
        } else {
            VBI_TRY(vbi_read_device(snapshot, *verbs, lent, device));
        }
    }
    bool is_partial = scope && has_skipped(&snapshot->host);
    VBI_TRY(is_partial || vbi_next_port(&snapshot->host, NULL) ? open_cm(snapshot) : 0);
    VBI_WALK (address, is_partial ? snapshot->addresses : NULL) {
        const vb_device *owner = NULL;
        int rc = vbi_find_other_owner(snapshot, address, &owner);
        /* Under a macvlan on a bond, further cards have the address, and vb_open() wants them. */
        if (!scope->lend)
            owner = NULL;
        VBI_TRY(rc > 0 ? read_skipped(snapshot, list, owner) : rc);
        if (rc > 0 && !owner)
            break;
    }
    return 0;
}

static void note_denial(struct vbi_snapshot *snapshot, int err)
{
    if (err == EPERM || err == EACCES)
        snapshot->denial = err;
}

static int read_devices(struct vbi_snapshot *snapshot, const struct vbi_discovery_scope *scope)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    if (!list) { /* Other failures mean a kernel without RDMA. */
        note_denial(snapshot, errno);
        return vbi_is_shortage(errno) ? vbi_fail_errno(errno, "cannot list the RDMA cards") : 0;
    }
    int rc = read_listed(snapshot, scope, list);
    ibv_free_device_list(list);
    return rc;
}

/* libibverbs silently leaves out the cards that it has no provider for. */
static void add_hidden_devices(struct vbi_snapshot *snapshot)
{
    DIR *folder = opendir("/sys/class/infiniband");
    if (!folder) {
        note_denial(snapshot, errno);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.' || find_device(&snapshot->host, entry->d_name))
            continue;
        vb_device *device = add_device(snapshot, entry->d_name);
        if (device)
            vbi_explain_hidden_device(snapshot, device);
    }
    closedir(folder);
}

static const char *suitable_methods(struct vbi_snapshot *snapshot, const vb_port *port)
{
    if (port->problem)
        return "";
    if (port->link == VB_LINK_IWARP)
        return "rdmacm";
    bool cm =
        !vbi_why_no_cm(&snapshot->host, port) && (port->addresses || port->link == VB_LINK_IB);
    return vbi_arena_text(&snapshot->arena, "%s%soob%s",
                          port->capabilities & VB_CAN_UD ? "udcm," : "", cm ? "rdmacm," : "",
                          port->capabilities & VB_CAN_XRC ? ",xoob" : "");
}

static int take_snapshot(struct vbi_snapshot *snapshot, const struct vbi_discovery_scope *scope)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    snapshot->host.name = vbi_arena_text(&snapshot->arena, "%s", name);
    snapshot->host.has_ipc_lock = vbi_has_ipc_lock();

    VBI_TRY(vbi_read_network(snapshot));
    bool omits_cards = scope && scope->omits_cards;
    VBI_TRY(omits_cards ? 0 : read_devices(snapshot, scope));
    VBI_TRY(vbi_assign_addresses(snapshot));
    if (!omits_cards)
        add_hidden_devices(snapshot);
    if (!snapshot->host.devices)
        snapshot->host.problem = vbi_no_card;
    VBI_WALK_PORTS (port, &snapshot->host) {
        vb_port *own = (vb_port *)port;
        vbi_explain_addressing(snapshot, own);
        own->methods = suitable_methods(snapshot, port);
    }
    return snapshot->arena.exhausted ? vbi_no_memory() : 0;
}

int vbi_discover_for(const struct vbi_discovery_scope *scope, const vb_host **host)
{
    *host = NULL;
    struct vbi_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return vbi_no_memory();
    snapshot->unchanged = scope && !scope->has_had_event ? scope->previous : NULL;
    int rc = take_snapshot(snapshot, scope);
    if (snapshot->cm)
        vbi_destroy_event_channel(snapshot->cm);
    snapshot->cm = NULL;
    snapshot->unchanged = NULL;
    if (rc < 0) {
        vb_host_free(&snapshot->host);
        return rc;
    }
    *host = &snapshot->host;
    return 0;
}

int vb_discover(const vb_host **host)
{
    return host ? vbi_discover_for(NULL, host) : vbi_null_argument("vb_discover()");
}

int vbi_discover_network(const vb_host **host)
{
    return vbi_discover_for(&(struct vbi_discovery_scope){.omits_cards = true}, host);
}

static bool has_working_port(const vb_host *host, const char *selector)
{
    VBI_WALK_PORTS (port, host)
        if (!port->problem && vbi_port_selected(selector, port))
            return vbi_selector_check(selector, host) == 0;
    return false;
}

int vbi_discover_usable(const char *selector, const vb_host **host)
{
    VBI_TRY(vbi_discover_for(&(struct vbi_discovery_scope){0}, host));
    if (!has_skipped(*host) || has_working_port(*host, selector))
        return 0;
    vb_host_free(*host);
    return vbi_discover_for(NULL, host);
}

/* An Ethernet function does not show whether it is meant for RDMA, so only InfiniBand counts. */
static bool lacks_driver(const char *slot)
{
    char class[16], path[PATH_MAX];
    snprintf(path, sizeof path, "%s/infiniband", slot);
    return vbi_read_line(class, sizeof class, "%s/class", slot) &&
           (!strncmp(class, "0x0207", 6) || !strncmp(class, "0x0c06", 6)) && access(path, F_OK);
}

int vbi_confirm_no_card(const vb_host *host)
{
    int denial = VBI_OWNER(host, struct vbi_snapshot, host)->denial, rc = 0;
    glob_t slots;
    if (denial)
        return vbi_fail(VB_ENODEV, "permission",
                        "cannot tell whether this host has an RDMA card: %s; let this process read "
                        "/sys/class/infiniband and /sys/class/infiniband_verbs",
                        VBI_STRERROR(denial));
    if (glob("/sys/bus/pci/devices/*", 0, NULL, &slots))
        return 0;
    for (size_t i = 0; i < slots.gl_pathc && rc == 0; i++)
        if (lacks_driver(slots.gl_pathv[i]))
            rc = vbi_fail(VB_ENODEV, "no-module",
                          "the InfiniBand card in PCI slot %s has no RDMA driver; load that, as "
                          "with `modprobe mlx5_ib`",
                          strrchr(slots.gl_pathv[i], '/') + 1);
    globfree(&slots);
    return rc;
}

void vb_host_free(const vb_host *host)
{
    if (!host)
        return;
    struct vbi_snapshot *snapshot = VBI_OWNER(host, struct vbi_snapshot, host);
    vbi_arena_free(&snapshot->arena);
    free(snapshot);
}
