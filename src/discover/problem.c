/* Why a card or a port cannot be used, and the cure. Each text follows the name of its subject. */
#include "discover/cgroup.h"
#include "discover/snapshot.h"

/* Of a port's physical states. */
enum {
    PHYSICAL_DISABLED = 3
};

const char vbi_no_card[] =
    "this host has no RDMA card, or its driver is not loaded; to try RDMA without one, start the "
    "program with `verbena run -- PROGRAM`";

const char vbi_no_interface[] = "none of its interfaces is in this network namespace";

static const char pass_devices[] =
    "a container needs the devices passed in, as with `docker run --device /dev/infiniband`";

bool vbi_is_shortage(int err)
{
    return err == EMFILE || err == ENFILE || err == ENOMEM;
}

int vbi_open_errno(const char *file)
{
    char path[IBV_SYSFS_PATH_MAX];
    int err = errno ? errno : ENODEV;
    snprintf(path, sizeof path, "/dev/infiniband/%s", file);
    return err == ENOENT && access(path, R_OK | W_OK) != 0 ? errno : err;
}

void vbi_explain_device(struct vbi_snapshot *snapshot, vb_device *device, const char *call, int err)
{
    const char *cure = "look for its driver's messages in `dmesg`";
    char limit[VBI_ERROR_MAX / 2];
    device->problem_id = "device-failed";
    if (err == EAGAIN) {
        device->problem_id = "cgroup";
        device->problem = vbi_arena_text(&snapshot->arena, "%s failed: %s", call,
                                         vbi_cgroup_explain(device->name, limit, sizeof limit));
        return;
    }
    if (err == EACCES || err == EPERM) {
        device->problem_id = "permission";
        cure = "give this user read and write access to /dev/infiniband/uverbs*, as the udev rules "
               "of the rdma-core package do";
    } else if (err == ENOENT) {
        device->problem_id = "no-device-file";
        cure = pass_devices;
    }
    device->problem =
        vbi_arena_text(&snapshot->arena, "%s failed: %s; %s", call, VBI_STRERROR(err), cure);
}

void vbi_explain_hidden_device(struct vbi_snapshot *snapshot, vb_device *device)
{
    if (access("/sys/class/infiniband_verbs", F_OK) != 0) {
        device->problem_id = "no-module";
        device->problem = "the kernel does not offer it to programs; run `modprobe ib_uverbs`";
    } else if (access("/dev/infiniband", F_OK) != 0) {
        device->problem_id = "no-device-file";
        device->problem =
            vbi_arena_text(&snapshot->arena, "/dev/infiniband is missing; %s", pass_devices);
    } else {
        device->problem_id = "no-provider";
        device->problem = "libibverbs has no provider for it, or its file in /dev/infiniband is "
                          "missing; install the ibverbs-providers package";
    }
}

const char *vbi_explain_cm(struct vbi_snapshot *snapshot, int err)
{
    return vbi_arena_text(
        &snapshot->arena, "cannot open /dev/infiniband/rdma_cm: %s; %s", VBI_STRERROR(err),
        err == EACCES || err == EPERM
            ? "give this user read and write access to it, as the udev rules of rdma-core do"
            : "run `modprobe rdma_ucm`, and in a container pass that device in");
}

void vbi_explain_state(struct vbi_snapshot *snapshot, vb_port *port,
                       const struct ibv_port_attr *attr)
{
    bool ib = port->link == VB_LINK_IB;
    if (port->is_active)
        return;
    port->problem_id = "port-down";
    if (ib && (attr->state == IBV_PORT_INIT || attr->state == IBV_PORT_ARMED)) {
        port->problem_id = "no-subnet-manager";
        port->problem = "the link is up, but no subnet manager has configured it; start opensm on "
                        "one host of the subnet, or enable the one in the switch";
    } else if (ib && attr->phys_state == PHYSICAL_DISABLED) {
        port->problem = "the port is down, because it is disabled; enable it with `ibportstate`";
    } else if (ib) {
        port->problem = "the port is down; check its cable and the switch";
    } else {
        port->problem = vbi_arena_text(
            &snapshot->arena, "the port is down; check its cable, and run `ip link set %s up`",
            port->interfaces ? port->interfaces->name : "INTERFACE");
    }
}

void vbi_explain_addressing(struct vbi_snapshot *snapshot, vb_port *port)
{
    if (port->problem)
        return;
    const char *no_cm = vbi_why_no_cm(&snapshot->host, port);
    if (port->link == VB_LINK_IWARP && no_cm) {
        port->problem_id = "no-rdma-cm";
        port->problem =
            vbi_arena_text(&snapshot->arena, "iWARP connects only through rdma_cm: %s", no_cm);
    } else if (port->link == VB_LINK_IWARP && port->interfaces && !port->addresses) {
        port->problem_id = "no-address";
        port->problem = vbi_arena_text(&snapshot->arena,
                                       "iWARP needs an IP address, and it has none; run `ip "
                                       "address add ADDRESS/PREFIX dev %s`",
                                       port->interfaces->name);
    } else if (port->link != VB_LINK_IB && !port->interfaces) {
        port->problem_id = "no-gid";
        port->problem =
            "no GID is usable, because none of the port's interfaces is in this network "
            "namespace; give the container a macvlan interface on the port, a virtual "
            "function, or host networking";
    } else if (!port->gids) {
        port->problem_id = "no-gid";
        port->problem = "its GID table is empty; if it is a virtual function, give it a port GUID "
                        "with `ip link set INTERFACE vf N port_guid GUID`";
    }
}
