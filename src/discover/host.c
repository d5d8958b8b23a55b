/* Taking a snapshot of the host. */
#include "base/privilege.h"
#include "base/settings.h"
#include "discover/channels.h"
#include "discover/snapshot.h"

#include <dirent.h>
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
    const vb_device **link = &snapshot->host.devices;
    while (*link && strverscmp((*link)->name, name) < 0)
        link = &((vb_device *)*link)->next;
    device->next = *link;
    *link = device;
    return device;
}

static int read_devices(struct vbi_snapshot *snapshot)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    if (!list) /* Other failures mean a kernel without RDMA. */
        return vbi_is_shortage(errno) ? vbi_fail_errno(errno, "cannot list the RDMA cards") : 0;
    int rc = 0;
    for (struct ibv_device **verbs = list; *verbs && rc == 0; verbs++) {
        vb_device *device = add_device(snapshot, ibv_get_device_name(*verbs));
        rc = device ? vbi_read_device(snapshot, *verbs, device) : vbi_no_memory();
    }
    ibv_free_device_list(list);
    return rc;
}

/* libibverbs silently leaves out the cards that it has no provider for. */
static void add_hidden_devices(struct vbi_snapshot *snapshot)
{
    DIR *folder = opendir("/sys/class/infiniband");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.' || find_device(&snapshot->host, entry->d_name))
            continue;
        vb_device *device = add_device(snapshot, entry->d_name);
        if (device)
            vbi_explain_hidden_device(snapshot, device);
    }
    closedir(folder);
}

static int read_addresses(struct vbi_snapshot *snapshot)
{
    if (vbi_next_port(&snapshot->host, NULL)) {
        snapshot->cm = vbi_create_event_channel();
        if (!snapshot->cm && vbi_is_shortage(errno))
            return vbi_fail_errno(errno, "cannot open rdma_cm");
        if (!snapshot->cm)
            snapshot->host.cm_problem = vbi_explain_cm(snapshot, vbi_open_errno("rdma_cm"));
    }
    int rc = vbi_assign_addresses(snapshot);
    if (snapshot->cm)
        vbi_destroy_event_channel(snapshot->cm);
    snapshot->cm = NULL;
    return rc;
}

static const char *suitable_methods(struct vbi_snapshot *snapshot, const vb_port *port)
{
    if (port->problem)
        return "";
    if (port->link == VB_LINK_IWARP)
        return "rdmacm";
    bool cm =
        !vbi_why_no_cm(&snapshot->host, port) && (port->addresses || port->link == VB_LINK_IB);
    return vbi_arena_text(&snapshot->arena, "udcm,%soob%s", cm ? "rdmacm," : "",
                          port->capabilities & VB_CAN_XRC ? ",xoob" : "");
}

static int take_snapshot(struct vbi_snapshot *snapshot)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    snapshot->host.name = vbi_arena_text(&snapshot->arena, "%s", name);
    snapshot->host.has_ipc_lock = vbi_has_ipc_lock();

    VBI_TRY(vbi_read_network(snapshot));
    VBI_TRY(read_devices(snapshot));
    VBI_TRY(read_addresses(snapshot));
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

int vb_discover(const vb_host **host)
{
    if (!host)
        return vbi_null_argument("vb_discover()");
    *host = NULL;
    struct vbi_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return vbi_no_memory();
    int rc = take_snapshot(snapshot);
    if (rc < 0) {
        vb_host_free(&snapshot->host);
        return rc;
    }
    *host = &snapshot->host;
    return 0;
}

void vb_host_free(const vb_host *host)
{
    if (!host)
        return;
    struct vbi_snapshot *snapshot = VBI_OWNER(host, struct vbi_snapshot, host);
    vbi_arena_free(&snapshot->arena);
    free(snapshot);
}
