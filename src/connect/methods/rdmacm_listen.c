/* The accepting half of rdmacm. */
#include "base/log.h"
#include "connect/methods/methods.h"
#include "connect/methods/rdmacm.h"
#include "connect/wireup_steps.h"

enum {
    BACKLOG = 1024,
    REJECT_BYTES = 148,
    PORT_TRIES = 16,
    FAMILIES = 3 /* IPv4, IPv6 and AF_IB */
};

union cm_address {
    union vbi_sockaddr ip;
    struct sockaddr_storage ib;
};

struct listening_id {
    struct vbi_cm_id id;
    union cm_address address;
};

/* One id for each address, all on one port number. */
struct vbi_cm_listener {
    struct vbi_agent *agent;
    uint64_t token;
    uint16_t port;
    bool is_all, is_started;
    bool is_whole; /* if not it has no IP address: iWARP shares TCP's port numbers, and TCP has this
                    */
    unsigned count;
    struct listening_id ids[];
};

static void reject(struct rdma_cm_id *id, uint8_t reason)
{
    uint8_t data[REJECT_BYTES] = {0};
    struct vbi_wire out = vbi_writer(data, sizeof data);
    vbi_write_magic(&out);
    vbi_put_number(&out, reason, 1);
    vbi_put_blob(&out, vb_error(), VBI_MIN(strlen(vb_error()), (size_t)(out.end - out.at) - 2));
    rdma_reject(id, data, sizeof data);
}

static void take(struct vbi_cm_id *slot, struct vbi_wireup *wireup, struct rdma_cm_id *id)
{
    *slot = (struct vbi_cm_id){.id = id, .wireup = wireup};
    id->context = slot;
}

/* Except on iWARP a requester writes its IP address itself, while answers go to its GID. */
static void read_source(struct rdma_cm_id *id, uint8_t source[16])
{
    /* librdmacm finds no context for a card without a GUID. */
    if (id->verbs && id->verbs->device->transport_type == IBV_TRANSPORT_IWARP)
        vbi_ip_from_sockaddr(rdma_get_peer_addr(id), source);
    else
        memcpy(source, id->route.addr.addr.ibaddr.dgid.raw, 16);
}

/* The kernel gives an id that is bound to loopback the requests for every address. */
static int check_destination(const struct vbi_cm_listener *listener, struct rdma_cm_id *id)
{
    const struct sockaddr *local = rdma_get_local_addr(id);
    if (local->sa_family == AF_IB || vbi_cm_listener_covers(listener, VBI_IP(local)))
        return 0;
    return vbi_fail(VB_EREFUSED, "no-listener", "it does not listen at that address");
}

/* The next two store the wireup that now owns the id, if there is one. */
static int accept_first(struct vbi_cm_listener *listener, const struct rdma_cm_event *event,
                        const struct vbi_cm_data *note, struct vbi_wireup **out)
{
    uint8_t source[16];
    read_source(event->id, source);
    VBI_TRY(vbi_wireup_await(listener->agent, note->wireup, &vbi_rdmacm, source, out));
    struct vbi_wireup *wireup = *out;
    if (!(wireup->cm = calloc(1, sizeof *wireup->cm)))
        return vbi_no_memory();
    wireup->listener_token = listener->token;
    wireup->is_main = note->is_main;
    wireup->route.lacks_ud = note->has_rc_control;
    take(&wireup->cm->first, wireup, event->id);
    VBI_TRY(vbi_cm_prepare(wireup, note->lane_count));
    VBI_TRY(vbi_cm_learn_path(wireup, note));
    return vbi_cm_offer(&wireup->cm->first, &event->param.conn);
}

static int accept_lane(struct vbi_cm_listener *listener, const struct rdma_cm_event *event,
                       const struct vbi_cm_data *note, struct vbi_wireup **out)
{
    struct vbi_wireup *wireup = vbi_map_get(&listener->agent->wireups.by_name, note->wireup);
    if (!wireup || wireup->state != VBI_REPLIED || !wireup->cm || !wireup->device->iwarp ||
        note->lane > wireup->link->lane_count || wireup->cm->lanes[note->lane - 1].id ||
        event->id->verbs != wireup->cm->first.id->verbs)
        return vbi_fail(VB_EPEER, "protocol", "no handshake waits for this queue pair");
    take(&wireup->cm->lanes[note->lane - 1], *out = wireup, event->id);
    return vbi_cm_offer(&wireup->cm->lanes[note->lane - 1], &event->param.conn);
}

static void on_request(struct vbi_cm_listener *listener, const struct rdma_cm_event *event)
{
    struct vbi_cm_data note = {0};
    struct vbi_wireup *wireup = NULL;
    int rc = check_destination(listener, event->id);
    if (rc == 0)
        rc = vbi_cm_data_read(event, &note);
    if (rc == 0)
        rc = (note.lane ? accept_lane : accept_first)(listener, event, &note, &wireup);
    if (rc == 0)
        return;
    bool wants_rc = wireup && wireup->device && !(wireup->device->capabilities & VB_CAN_UD) &&
                    !note.has_rc_control;
    reject(event->id, wants_rc          ? VBI_CM_WANTS_RC
                      : rc == VB_EAGAIN ? VBI_WHY_BUSY
                                        : VBI_WHY_DECLINED);
    if (!wireup || !wireup->cm)
        rdma_destroy_id(event->id);
    if (wireup) {
        wireup->peer_knows = true;
        vbi_wireup_fail(wireup, rc, VBI_WHY_DECLINED);
    }
}

static int open_id(struct listening_id *slot)
{
    struct vbi_cm_id *id = &slot->id;
    struct vbi_cm_listener *listener = id->listener;
    VBI_TRY(vbi_cm_create_id(listener->agent, id));
    int rc = 0, yes = 1;
    rdma_set_option(id->id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &yes, sizeof yes);
    if (rdma_bind_addr(id->id, &slot->address.ip.any) ||
        (listener->is_started && rdma_listen(id->id, BACKLOG))) {
        rc = vbi_fail_errno(errno, "rdma_cm cannot listen on port %u", listener->port);
        rdma_destroy_id(id->id);
        id->id = NULL;
    }
    return rc;
}

static void on_event(struct vbi_cm_id *id, const struct rdma_cm_event *event)
{
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
        on_request(id->listener, event);
    if (event->event != RDMA_CM_EVENT_ADDR_CHANGE)
        return;
    /* An id stays bound to its port when a bond moves the address to another. */
    struct listening_id *slot = VBI_OWNER(id, struct listening_id, id);
    rdma_destroy_id(id->id);
    id->id = NULL;
    if (open_id(slot) < 0)
        vbi_log("after an address moved: %s", vb_error());
}

static int add_id(struct vbi_cm_listener *listener, union cm_address address)
{
    struct listening_id *slot = &listener->ids[listener->count];
    *slot = (struct listening_id){.id = {.listener = listener, .on_event = on_event},
                                  .address = address};
    VBI_TRY(open_id(slot));
    listener->port = be16toh(rdma_get_src_port(slot->id.id));
    if (address.ip.any.sa_family != AF_IB)
        vbi_sockaddr_set_port(&slot->address.ip, listener->port);
    listener->count++;
    return 0;
}

static int listen_ip(struct vbi_cm_listener *listener, union vbi_sockaddr address)
{
    vbi_sockaddr_set_port(&address, listener->port);
    return add_id(listener, (union cm_address){.ip = address});
}

static int listen_gid(struct vbi_cm_listener *listener, const uint8_t gid[16], uint16_t pkey)
{
    union cm_address address;
    vbi_gid_to_sockaddr(gid, pkey, listener->port, &address.ib);
    return add_id(listener, address);
}

static void stop(struct vbi_cm_listener *listener)
{
    while (listener->count)
        if (listener->ids[--listener->count].id.id)
            rdma_destroy_id(listener->ids[listener->count].id.id);
}

static bool has_link(const struct vbi_agent *agent, uint32_t link)
{
    VBI_WALK_PORTS (port, agent->host) {
        if (port->link == link)
            return true;
    }
    return false;
}

/* IPv6 may be switched off and AF_IB refused; only a taken port is worth another try. */
static int listen_all(struct vbi_cm_listener *listener)
{
    int rc = 0;
    if (listener->is_whole) {
        rc = listen_ip(listener, (union vbi_sockaddr){.v4.sin_family = AF_INET});
        if (rc == 0 &&
            listen_ip(listener, (union vbi_sockaddr){.v6.sin6_family = AF_INET6}) == VB_EBUSY)
            rc = VB_EBUSY;
    }
    if (rc == 0 && has_link(listener->agent, VB_LINK_IB) &&
        listen_gid(listener, (uint8_t[16]){0}, UINT16_MAX) == VB_EBUSY)
        rc = VB_EBUSY;
    return rc;
}

/* An address that rdma_cm refuses is left out, and profiles say so. */
static int listen_some(struct vbi_cm_listener *listener, const struct vbi_bindings *bindings)
{
    unsigned ip_count = listener->is_whole ? bindings->cm.count : 0;
    int rc = 0;
    for (unsigned i = 0; i < ip_count + bindings->gid_count; i++) {
        const struct vbi_bound_gid *gid = i < ip_count ? NULL : &bindings->gids[i - ip_count];
        rc = gid ? listen_gid(listener, gid->raw, gid->pkey)
                 : listen_ip(listener, bindings->cm.at[i]);
        if (rc == VB_EBUSY || rc == VB_ELIMIT)
            return rc;
    }
    return listener->count ? 0 : rc;
}

int vbi_cm_bind(struct vbi_agent *agent, const struct vbi_bindings *bindings, uint16_t port,
                uint64_t token, struct vbi_cm_listener **out)
{
    size_t most = bindings->is_all ? FAMILIES : bindings->cm.count + bindings->gid_count;
    struct vbi_cm_listener *listener = malloc(sizeof *listener + most * sizeof *listener->ids);
    if (!listener)
        return vbi_no_memory();
    bool has_iwarp = has_link(agent, VB_LINK_IWARP);
    int rc = VB_EBUSY;
    for (int tries = port ? 1 : PORT_TRIES; rc == VB_EBUSY && tries; tries--) {
        *listener = (struct vbi_cm_listener){.agent = agent,
                                             .token = token,
                                             .port = port,
                                             .is_all = bindings->is_all,
                                             .is_started = has_iwarp,
                                             .is_whole = !port || !has_iwarp};
        rc = bindings->is_all ? listen_all(listener) : listen_some(listener, bindings);
        if (rc < 0)
            stop(listener);
    }
    *out = listener->count ? listener : NULL;
    if (!*out)
        free(listener);
    return rc;
}

int vbi_cm_listener_start(struct vbi_cm_listener *listener)
{
    for (unsigned i = 0; i < listener->count && !listener->is_started; i++)
        if (listener->ids[i].id.id && rdma_listen(listener->ids[i].id.id, BACKLOG))
            return vbi_fail_errno(errno, "rdma_cm cannot listen on port %u", listener->port);
    listener->is_started = true;
    return 0;
}

bool vbi_cm_listener_is_whole(const struct vbi_cm_listener *listener)
{
    return listener->is_whole;
}

bool vbi_cm_listener_covers(const struct vbi_cm_listener *listener, const uint8_t ip[16])
{
    for (const struct listening_id *slot = listener->ids; slot < listener->ids + listener->count;
         slot++)
        if (slot->id.id && slot->address.ip.any.sa_family != AF_IB &&
            vbi_binding_covers(&slot->address.ip, ip))
            return true;
    return listener->is_all;
}

uint16_t vbi_cm_listener_port(const struct vbi_cm_listener *listener)
{
    return listener->port;
}

void vbi_cm_listener_close(struct vbi_cm_listener *listener)
{
    if (listener)
        stop(listener);
    free(listener);
}
