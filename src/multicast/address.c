#include "multicast/address.h"

#include "discover/discover.h"

#include <arpa/inet.h>

#define MGID_PREFIX "mgid:"

struct search {
    struct vbi_domain *domain;
    const char *const *selectors;
    uint8_t group[16]; /* an IP address, or an MGID */
    bool is_mgid, is_infiniband;
};

static bool is_any(const uint8_t ip[16])
{
    static const uint8_t zeros[16];
    size_t skip = vbi_ip_is_v4(ip) ? 12 : 0;
    return memcmp(ip + skip, zeros, 16 - skip) == 0;
}

static int read_address(const char *text, struct search *search)
{
    search->is_mgid = strncmp(text, MGID_PREFIX, strlen(MGID_PREFIX)) == 0;
    if (search->is_mgid) {
        const char *gid = text + strlen(MGID_PREFIX);
        if (strcmp(gid, "0") == 0 || inet_pton(AF_INET6, gid, search->group) == 1)
            return 0;
        return vbi_fail(VB_EINVAL, "multicast-group",
                        "'%s' is not an MGID; write it like an IPv6 address, as in ff12:a01b::1",
                        gid);
    }
    struct vbi_target target;
    union vbi_sockaddr addresses[VBI_ADDRESSES_MAX];
    VBI_TRY(vbi_target_parse(text, false, &target));
    if (strcmp(text, target.host) != 0)
        return vbi_fail(VB_EINVAL, "multicast-group",
                        "'%s' is not a group; give a bare address with no port, such as 239.1.1.1",
                        text);
    VBI_TRY(vbi_target_lookup(&target, addresses));
    vbi_ip_from_sockaddr(&addresses[0].any, search->group);
    return 0;
}

static int read_group(const char *text, struct search *search)
{
    VBI_TRY(read_address(text, search));
    const uint8_t *ip = search->group;
    if (is_any(ip) || (vbi_ip_is_v4(ip) ? ip[12] >> 4 == 0xe : ip[0] == 0xff))
        return 0;
    return vbi_fail(VB_EINVAL, "multicast-group",
                    "%s is not a multicast address; those lie in 224.0.0.0/4 and ff00::/8", text);
}

static bool is_selected(const struct search *search, const vb_port *port)
{
    return vbi_domain_device(search->domain, port->device->name) &&
           vbi_port_selected(search->selectors[0], port) &&
           vbi_port_selected(search->selectors[1], port);
}

/* One of the group's own family, if there is one. On RoCE no other will do. */
static const vb_address *choose_address(const struct search *search, const vb_port *port)
{
    int family = vbi_ip_is_v4(search->group) ? AF_INET : AF_INET6;
    const vb_address *other = NULL;
    VBI_WALK (address, port->addresses) {
        if (address->is_standby || !vbi_address_selected(search->selectors[0], address) ||
            !vbi_address_selected(search->selectors[1], address))
            continue;
        if (address->sockaddr->sa_family == family)
            return address;
        other = other ? other : address;
    }
    return port->link == VB_LINK_IB ? other : NULL;
}

static int check_port(const struct search *search, const vb_host *host, const vb_port *port,
                      bool is_ipoib)
{
    const char *name = port->device->name, *no_cm = vbi_why_no_cm(host, port);
    if (!(port->capabilities & VB_CAN_MULTICAST))
        return vbi_fail(VB_ENOTSUP, "no-multicast",
                        "%s has no multicast%s; use vb_broadcast(), or another card", name,
                        port->link == VB_LINK_IWARP ? ", like every iWARP card" : "");
    if (!port->is_active || !port->gids)
        return vbi_fail(VB_ENODEV, port->problem_id ? port->problem_id : "no-port", "%s",
                        port->problem ? port->problem : "the port is not ready");
    if (no_cm)
        return vbi_fail(VB_ENODEV, "no-rdma-cm", "joining a group needs rdma_cm: %s", no_cm);
    if (port->link == VB_LINK_ROCE && is_any(search->group))
        return vbi_fail(VB_ENOTSUP, "no-multicast",
                        "%s is a RoCE card, and only InfiniBand assigns groups; choose an address, "
                        "such as 239.1.1.1",
                        name);
    if (!choose_address(search, port) && (port->link != VB_LINK_IB || is_ipoib))
        return vbi_fail(VB_ENODEV, "no-address",
                        "%s:%u has no IPv%d address to join from; give its interface one", name,
                        port->number, vbi_ip_is_v4(search->group) ? 4 : 6);
    return 0;
}

/* What rdma_cm makes of an IP group on a port that has IPoIB, for a port that has none. */
static void map_to_mgid(uint8_t group[16], uint16_t pkey)
{
    bool is_v4 = vbi_ip_is_v4(group);
    const uint8_t head[] = {0xff, 0x12, is_v4 ? 0x40 : 0x60, 0x01, pkey >> 8 | 0x80, pkey};
    if (is_v4) {
        group[10] = group[11] = 0;
        group[12] &= 0x0f;
    }
    memcpy(group, head, sizeof head);
}

static void settle_on(struct search *search, const vb_port *port, struct vbi_join *join)
{
    const vb_address *address = choose_address(search, port);
    join->device = vbi_domain_device(search->domain, port->device->name);
    join->grant.path = (struct vbi_path){
        .port = port->number, .mtu = port->mtu, .pkey_index = address ? address->pkey_index : 0};
    search->is_infiniband = port->link == VB_LINK_IB;
    if (address)
        memcpy(&join->local, address->sockaddr, sizeof(union vbi_sockaddr));
    else
        vbi_gid_to_sockaddr(port->gids->raw, port->pkey, 0, &join->local);

    /* On RoCE an MGID is the group's IP address. */
    if (!search->is_infiniband || (address && !search->is_mgid)) {
        vbi_ip_to_sockaddr(search->group, 0, (union vbi_sockaddr *)&join->group);
        return;
    }
    if (is_any(search->group))
        memset(search->group, 0, sizeof search->group);
    else if (!search->is_mgid)
        map_to_mgid(search->group, port->pkey);
    vbi_join_set_mgid(join, search->group);
}

static int choose_port(struct search *search, const vb_host *host, struct vbi_join *join)
{
    int rc = 0;
    VBI_WALK_PORTS (port, host) {
        if (!is_selected(search, port))
            continue;
        rc = check_port(search, host, port, join->is_ipoib);
        if (rc == 0) {
            settle_on(search, port, join);
            return 0;
        }
    }
    VBI_TRY(rc);
    return vbi_fail(VB_ENODEV, "ports", "none of the context's ports is among those asked for");
}

static int list_host_gids(const vb_host *host, struct vbi_multicast_port *chosen)
{
    size_t count = 1;
    VBI_WALK_PORTS (port, host)
        VBI_WALK (gid, port->gids)
            count++;
    chosen->host_gids = calloc(count, sizeof *chosen->host_gids);
    if (!chosen->host_gids)
        return vbi_no_memory();
    VBI_WALK_PORTS (port, host)
        VBI_WALK (gid, port->gids)
            memcpy(chosen->host_gids[chosen->host_gid_count++], gid->raw, sizeof gid->raw);
    return 0;
}

int vbi_multicast_locate(struct vbi_domain *domain, const char *group,
                         const char *const selectors[2], struct vbi_join *join,
                         struct vbi_multicast_port *chosen)
{
    struct search search = {.domain = domain, .selectors = selectors};
    const vb_host *host;
    VBI_TRY(read_group(group, &search));
    VBI_TRY(vb_discover(&host));
    int rc = vbi_selector_check(selectors[1], host);
    if (rc == 0)
        rc = choose_port(&search, host, join);
    if (rc == 0)
        rc = list_host_gids(host, chosen);
    chosen->is_infiniband = search.is_infiniband;
    vb_host_free(host);
    return rc;
}
