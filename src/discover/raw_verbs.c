/* Discovery's results in the terms of raw verbs. */
#include "base/settings.h"
#include "discover/path_settings.h"
#include "discover/verbs.h"

#include <verbena_verbs.h>

enum {
    READ_DEPTH = 16,
    TIMEOUT_MS = 10000, /* from which the default ACK timeout follows */
    RETRIES = 6,        /* 7 means for ever on some devices, which would hide a dead peer */
    RNR_TIMER_640_US = 12,
    RNR_FOREVER = 7,
    HOP_LIMIT = 64
};

static unsigned access_for(const vb_port *port, enum ibv_qp_type type)
{
    if (type == IBV_QPT_UC)
        return IBV_ACCESS_REMOTE_WRITE;
    return IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
           (port->capabilities & VB_CAN_ATOMICS ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static struct ibv_ah_attr address_vector(const vb_route *route)
{
    struct ibv_ah_attr vector = {
        .dlid = route->peer_lid, .sl = route->service_level, .port_num = route->port->number};
    bool other_subnet = memcmp(route->gid->raw, route->peer_gid, 8) != 0;
    if (route->port->needs_grh || other_subnet) {
        vector.is_global = 1;
        vector.grh.sgid_index = route->gid->index;
        vector.grh.hop_limit = HOP_LIMIT;
        vector.grh.traffic_class = route->traffic_class;
        memcpy(vector.grh.dgid.raw, route->peer_gid, sizeof route->peer_gid);
    }
    return vector;
}

int vb_qp_attr(const vb_route *route, enum ibv_qp_type type, enum ibv_qp_state state,
               uint32_t peer_qpn, struct ibv_qp_attr *attr, int *mask)
{
    if (!route || !attr || !mask)
        return vbi_null_argument("vb_qp_attr()");
    const vb_port *port = route->port;
    if (port->link == VB_LINK_IWARP)
        return vbi_fail(VB_ENOTSUP, "unsupported",
                        "%s is an iWARP card, where only rdma_cm can connect a queue pair; give "
                        "the route's addresses to rdma_resolve_addr()",
                        port->device->name);
    *mask = vbi_qp_mask(type, state);
    if (!*mask)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_qp_attr() takes an RC, UC, UD or XRC queue pair to INIT, RTR or RTS, "
                        "not type %d to state %d",
                        type, state);
    struct vbi_path_settings settings;
    VBI_TRY(vbi_path_settings_read(&(vb_options){0}, TIMEOUT_MS, &settings));
    *attr = (struct ibv_qp_attr){
        .qp_state = state,
        .port_num = port->number,
        .pkey_index = route->pkey_index,
        .qkey = VB_QKEY,
        .qp_access_flags = access_for(port, type),
        .ah_attr = address_vector(route),
        .path_mtu = vbi_mtu_fitting(route->mtu),
        .dest_qp_num = peer_qpn,
        .max_dest_rd_atomic = VBI_MIN(port->device->max_reads_in, READ_DEPTH),
        .max_rd_atomic = VBI_MIN(port->device->max_reads_out, READ_DEPTH),
        .min_rnr_timer = RNR_TIMER_640_US,
        .timeout = settings.ack_timeout,
        .retry_cnt = RETRIES,
        .rnr_retry = RNR_FOREVER,
    };
    return 0;
}

int vb_port_addresses(struct ibv_context *context, uint8_t port_num,
                      struct sockaddr_storage *addresses, int max)
{
    if (!context || (!addresses && max > 0))
        return vbi_null_argument("vb_port_addresses()");
    const vb_host *host;
    VBI_TRY(vb_discover(&host));
    const vb_port *port = vbi_find_port(host, context, port_num);
    int rc = port ? 0
                  : vbi_fail(VB_ENODEV, "no-such-port", "%s has no port %u; ports count from 1",
                             context->device->name, port_num);
    VBI_WALK (address, port ? port->addresses : NULL)
        if (rc++ < max)
            memcpy(memset(&addresses[rc - 1], 0, sizeof *addresses), address->sockaddr,
                   sizeof(union vbi_sockaddr));
    vb_host_free(host);
    return rc;
}
