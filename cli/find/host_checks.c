/* The checks of `verbena doctor` that need no peer. */
#include "find/doctor.h"

#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    USUAL_MEMLOCK_KIB = 8192, /* which the library's defaults are made to fit */
    PCI_CLASS_INFINIBAND = 0x0207,
    PCI_CLASS_ETHERNET = 0x0200,
    PCI_VENDOR_MELLANOX = 0x15b3,
    VENDOR_SIW = 0x626d74,
    FIRST_CONNECTION_OBJECTS = 16, /* about as many verbs objects as that takes */
    AMPLE_OBJECTS = 256
};

/* -1 if it cannot be read. */
static long read_number(const char *folder, const char *name)
{
    char path[PATH_MAX], line[32] = "-1";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    long number = fgets(line, sizeof line, file) ? strtol(line, NULL, 0) : -1;
    fclose(file);
    return number;
}

static bool find_cards_without_driver(struct doctor *doctor)
{
    glob_t slots;
    bool found = false;
    if (report_on_fabric() || glob("/sys/bus/pci/devices/*", 0, NULL, &slots) != 0)
        return false;
    for (size_t i = 0; i < slots.gl_pathc; i++) {
        const char *slot = slots.gl_pathv[i];
        long class = read_number(slot, "class") >> 8;
        bool mellanox = read_number(slot, "vendor") == PCI_VENDOR_MELLANOX;
        if (class != PCI_CLASS_INFINIBAND && !(class == PCI_CLASS_ETHERNET && mellanox))
            continue;
        doctor_add_finding(
            doctor, DOCTOR_PROBLEM, "no-module", strrchr(slot, '/') + 1,
            "this PCI slot holds an RDMA card that the kernel does not offer here; load "
            "its RDMA driver%s, and in a container see `rdma system`",
            mellanox ? " with `modprobe mlx5_ib` (mlx4_ib up to ConnectX-3)" : "");
        found = true;
    }
    globfree(&slots);
    return found;
}

static void check_port(struct doctor *doctor, const vb_port *port, enum doctor_level if_broken)
{
    struct report_text name = find_port_name(port);
    if (port->problem) {
        doctor_add_finding(doctor, if_broken, port->problem_id, name.text, "%s", port->problem);
        return;
    }
    doctor_add_finding(doctor, DOCTOR_OK, "port", name.text, "%s, active, MTU %u, %s",
                       find_link(port->link)->label, port->mtu,
                       port->addresses ? report_address(port->addresses->sockaddr).text
                                       : "no IP address");
    if (port->link == VB_LINK_ROCE && !port->addresses)
        doctor_add_finding(
            doctor, DOCTOR_WARNING, "no-address", name.text,
            "with no IP address it reaches only its own Ethernet segment, and not through "
            "rdma_cm; run `ip address add ADDRESS/PREFIX dev %s`",
            port->interfaces->name);
}

static bool any_usable_port(const struct doctor *doctor)
{
    FIND_EACH (device, doctor->host->devices)
        FIND_EACH (port, device->ports)
            if (doctor_can_use(doctor, port))
                return true;
    return false;
}

/* A context makes most of its objects only when it connects, so opening one does not show this. */
static void check_cgroup(struct doctor *doctor, const vb_device *device)
{
    bool is_used = false;
    FIND_EACH (port, device->ports)
        is_used |= doctor_can_use(doctor, port);
    if (is_used && vb_device_check_room(device, 0, FIRST_CONNECTION_OBJECTS) < 0)
        doctor_add_finding(doctor, DOCTOR_PROBLEM, "cgroup", device->name,
                           "there is no room to connect: %s", vb_error());
    else if (is_used && vb_device_check_room(device, 2, AMPLE_OBJECTS) < 0)
        doctor_add_finding(doctor, DOCTOR_WARNING, "cgroup", device->name,
                           "there is little room for rdma_cm or for more peers: %s", vb_error());
}

/* Many hosts have a port with no cable, so a broken one is a problem only if there is no other. */
static void check_cards(struct doctor *doctor, enum doctor_level if_broken)
{
    const vb_host *host = doctor->host;
    if (host->problem && !find_cards_without_driver(doctor))
        doctor_add_finding(
            doctor, DOCTOR_PROBLEM, "no-device", host->name,
            "%s. To judge shared memory and TCP instead, give `--transports shm,tcp`",
            host->problem);
    FIND_EACH (device, host->devices) {
        if (device->problem)
            doctor_add_finding(doctor, if_broken, device->problem_id, device->name, "%s",
                               device->problem);
        else if (!device->guid)
            doctor_add_finding(
                doctor, DOCTOR_WARNING, "zero-guid", device->name,
                "its GUID is zero, so rdma_cm cannot use it; give the virtual function a MAC "
                "address or a node GUID with `ip link set INTERFACE vf N`, and rebind its driver");
        FIND_EACH (port, device->ports)
            if (vb_port_selected(host, port, doctor->ports) > 0)
                check_port(doctor, port, if_broken);
        check_cgroup(doctor, device);
    }
    if (host->cm_problem)
        doctor_add_finding(doctor, DOCTOR_WARNING, "no-rdma-cm", "rdma_cm", "%s", host->cm_problem);
}

/* Before Linux 6.8, siw holds every process to the limit. */
static bool is_exempt_from_memlock(const vb_host *host)
{
    FIND_EACH (device, host->devices)
        if (device->vendor_id == VENDOR_SIW)
            return false;
    return host->has_ipc_lock;
}

static void check_memlock(struct doctor *doctor)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        return;
    uint64_t kib = limit.rlim_cur / 1024;
    if (limit.rlim_cur == RLIM_INFINITY)
        doctor_add_finding(doctor, DOCTOR_OK, "memlock", "memlock", "unlimited");
    else if (kib >= USUAL_MEMLOCK_KIB)
        doctor_add_finding(doctor, DOCTOR_OK, "memlock", "memlock",
                           "%" PRIu64 " KiB, which is enough for the default queues", kib);
    else if (is_exempt_from_memlock(doctor->host))
        doctor_add_finding(
            doctor, DOCTOR_OK, "memlock", "memlock",
            "%" PRIu64
            " KiB, which CAP_IPC_LOCK lifts for this process, though not for other users",
            kib);
    else
        doctor_add_finding(
            doctor, kib < USUAL_MEMLOCK_KIB / 8 ? DOCTOR_PROBLEM : DOCTOR_WARNING, "memlock",
            "memlock",
            "a process without CAP_IPC_LOCK%s may pin only %" PRIu64 " KiB, and %d KiB is "
            "usual; raise `ulimit -l`, LimitMEMLOCK= for a systemd service, or `docker "
            "run --ulimit memlock=-1`",
            geteuid() == 0 && !doctor->host->has_ipc_lock
                ? ", such as root in a rootless container,"
                : "",
            kib, USUAL_MEMLOCK_KIB);
}

static const struct sockaddr_in *as_ipv4(const vb_address *address)
{
    return address->sockaddr->sa_family == AF_INET ? (const void *)address->sockaddr : NULL;
}

static bool share_subnet(const vb_address *a, const vb_address *b)
{
    if (!as_ipv4(a) || !as_ipv4(b) || strcmp(a->interface, b->interface) == 0)
        return false;
    uint64_t differing = ntohl(as_ipv4(a)->sin_addr.s_addr ^ as_ipv4(b)->sin_addr.s_addr);
    return differing >> (32 - a->prefix_len) == 0;
}

/* The kernel uses the larger of an interface's setting and that of "all". */
static bool is_set(const char *interface, const char *setting)
{
    char folder[PATH_MAX / 2];
    snprintf(folder, sizeof folder, "/proc/sys/net/ipv4/conf/%s", interface);
    return read_number(folder, setting) > 0 ||
           read_number("/proc/sys/net/ipv4/conf/all", setting) > 0;
}

static bool answers_only_for_itself(const vb_address *address)
{
    return is_set(address->interface, "arp_ignore") || is_set(address->interface, "arp_filter");
}

static void check_neighbours(struct doctor *doctor, const vb_address *a, const vb_address *b)
{
    char subject[2 * sizeof(struct report_text) + 8];
    snprintf(subject, sizeof subject, "%s and %s", find_port_name(a->port).text,
             find_port_name(b->port).text);
    if (!answers_only_for_itself(a) || !answers_only_for_itself(b))
        doctor_add_finding(
            doctor, DOCTOR_WARNING, "arp", subject,
            "%s and %s are in one IP subnet and may answer ARP for each other, which leads "
            "peers to the wrong port; run `sysctl -w net.ipv4.conf.all.arp_ignore=2`, and "
            "set accept_local=1 there too if they are to reach each other",
            a->interface, b->interface);
    if (a->port->mtu != b->port->mtu)
        doctor_add_finding(
            doctor, DOCTOR_WARNING, "mtu", subject,
            "they are in one IP subnet, but their MTUs are %u and %u; give %s, %s and the "
            "switch the same MTU",
            a->port->mtu, b->port->mtu, a->interface, b->interface);
}

static void check_port_pair(struct doctor *doctor, const vb_port *first, const vb_port *second)
{
    FIND_EACH (a, first->addresses)
        FIND_EACH (b, second->addresses)
            if (share_subnet(a, b)) {
                check_neighbours(doctor, a, b);
                return;
            }
}

static void check_subnets_after(struct doctor *doctor, const vb_port *first)
{
    FIND_EACH (device, first->device)
        FIND_EACH (second, device == first->device ? first->next : device->ports)
            if (!second->problem &&
                (doctor_can_use(doctor, first) || doctor_can_use(doctor, second)))
                check_port_pair(doctor, first, second);
}

static void check_own_name(struct doctor *doctor, const vb_port *port)
{
    const char *name = doctor->host->name;
    const vb_route *route;
    bool direct =
        vb_resolve(name, VB_RESOLVE_OPTIONS(.timeout_ms = doctor->timeout_ms), &route) == 0 &&
        doctor_is_direct(route);
    vb_route_free(route);
    if (direct)
        doctor_add_finding(doctor, DOCTOR_OK, "name", name, "this name gives an RDMA address");
    else
        doctor_add_finding(
            doctor, DOCTOR_WARNING, "no-rdma-address", name,
            "this name gives no RDMA address here, so Verbena's peers must ask over TCP, "
            "and plain rdma_cm programs fail; give those %s, or add it to the name",
            report_address(port->addresses->sockaddr).text);
}

bool doctor_check_host(struct doctor *doctor)
{
    bool usable = any_usable_port(doctor);
    check_cards(doctor, usable ? DOCTOR_WARNING : DOCTOR_PROBLEM);
    check_memlock(doctor);

    const vb_port *addressed = NULL;
    FIND_EACH (device, doctor->host->devices)
        FIND_EACH (port, device->ports) {
            if (!port->problem)
                check_subnets_after(doctor, port);
            if (!addressed && port->addresses && doctor_can_use(doctor, port))
                addressed = port;
        }
    if (addressed && !doctor->host->cm_problem)
        check_own_name(doctor, addressed);
    return usable;
}
