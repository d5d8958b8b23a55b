#include "group/site.h"

#include "base/fork.h"
#include "discover/cgroup.h"

#include <fcntl.h>
#include <sched.h>

/* Containers on two machines may share a name, but not a kernel's boot id. */
static uint64_t host_id_of(const char *name)
{
    char boot_id[40];
    int fd = VBI_FD_OPEN(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
    ssize_t len = fd < 0 ? 0 : read(fd, boot_id, sizeof boot_id);
    vbi_fd_close(fd);
    return vbi_hash(vbi_hash(0, name, strlen(name)), boot_id, VBI_MAX(len, 0));
}

static struct vbi_cpu_pool pool_of(uint64_t id, long cpus)
{
    return (struct vbi_cpu_pool){(uint32_t)id, (uint16_t)VBI_CLAMP(cpus, 0, UINT16_MAX)};
}

static void describe_cpus(struct vbi_cpu_pool pools[VBI_POOLS])
{
    pools[VBI_POOL_ONLINE] = pool_of(0, sysconf(_SC_NPROCESSORS_ONLN));
    cpu_set_t allowed; /* to the main thread, since any thread may be asking */
    if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0)
        pools[VBI_POOL_AFFINITY] =
            pool_of(vbi_hash(0, &allowed, sizeof allowed), CPU_COUNT(&allowed));
    struct vbi_cpu_quota quota = vbi_cgroup_cpu_quota("/proc/self");
    pools[VBI_POOL_QUOTA] = pool_of(quota.cgroup_id, quota.cpus);
}

static void describe_ports(const struct vbi_own_ports *own, struct vbi_site *site)
{
    for (unsigned i = 0; i < own->count; i++)
        site->speed_mbps = VBI_MAX(site->speed_mbps, own->at[i]->speed_mbps);
    for (unsigned i = 0; i < own->count; i++) {
        const vb_port *port = own->at[i];
        if (port->speed_mbps && port->speed_mbps <= site->speed_mbps / VBI_SLOW_SHARE)
            continue;
        site->ports++;
        /* A sum, since the order may differ. A virtual function may have no GUID. */
        site->ports_id +=
            (uint32_t)vbi_hash(port->number, port->device->name, strlen(port->device->name));
    }
    site->rails = VBI_MIN(site->ports, own->settings->rails);
}

void vbi_site_describe(struct vbi_agent *agent, const struct vbi_terms *terms,
                       struct vbi_site *site)
{
    *site = (struct vbi_site){.host_id = host_id_of(agent->host->name),
                              .transports = agent->transports};
    describe_cpus(site->pools);
    struct vbi_own_ports own;
    struct vbi_device *devices[VBI_PROFILE_PORTS];
    vbi_terms_ports(agent, terms, true, &own, devices);
    describe_ports(&own, site);
}

void vbi_site_wire(struct vbi_wire *wire, struct vbi_site *site)
{
    VBI_FIELD(wire, site->host_id);
    for (struct vbi_cpu_pool *pool = site->pools; pool < site->pools + VBI_POOLS; pool++) {
        VBI_FIELD(wire, pool->id);
        VBI_FIELD(wire, pool->cpus);
    }
    VBI_FIELD(wire, site->ports_id);
    VBI_FIELD(wire, site->speed_mbps);
    VBI_FIELD(wire, site->ports);
    VBI_FIELD(wire, site->rails);
    VBI_FIELD(wire, site->transports);
}
