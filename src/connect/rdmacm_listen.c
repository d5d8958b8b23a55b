/* The accepting half of rdmacm. */
#include "connect/rdmacm.h"

#include "base/settings.h"
#include "connect/socket.h"

#include <errno.h>
#include <stdlib.h>

enum {
    BACKLOG = 1024,
    REJECT_BYTES = 148,
    PORT_TRIES = 16
};

/* One id for each family, all on one port number. */
struct vbi_cm_listener {
    struct vbi_agent *agent;
    uint64_t token;
    uint16_t port;
    unsigned count;
    struct vbi_cm_id ids[3];
};

static void reject(struct rdma_cm_id *id, enum vbi_reason reason)
{
    uint8_t data[REJECT_BYTES] = {0};
    struct vbi_writer out = vbi_writer(data, sizeof data);
    vbi_write_magic(&out);
    vbi_put_number(&out, reason, 1);
    vbi_put_blob(&out, vb_error(), VBI_MIN(strlen(vb_error()), (size_t)(out.end - out.at) - 2));
    rdma_reject(id, data, sizeof data);
}

static void take(struct vbi_cm_id *slot, struct vbi_rail *rail, struct rdma_cm_id *id)
{
    *slot = (struct vbi_cm_id){.id = id, .rail = rail};
    id->context = slot;
}

static int accept_first(struct vbi_rail *rail, const struct rdma_cm_event *event,
                        const struct vbi_cm_note *note)
{
    rail->is_main = note->is_main;
    int rc = vbi_cm_prepare(rail, note->lane_count);
    if (rc == 0)
        rc = vbi_cm_learn_path(rail, note);
    return rc < 0 ? rc : vbi_cm_offer(&rail->cm->first, &event->param.conn);
}

/* Each of the next two gives the rail that now owns the id, or NULL. */
static struct vbi_rail *on_first(struct vbi_cm_listener *listener,
                                 const struct rdma_cm_event *event, const struct vbi_cm_note *note,
                                 int *rc)
{
    struct vbi_rail *rail = NULL;
    struct vbi_cm *cm = calloc(1, sizeof *cm);
    *rc = cm ? vbi_rail_await(listener->agent, note->rail, VBI_RDMACM, &rail) : vbi_no_memory();
    if (*rc < 0) {
        free(cm);
        return NULL;
    }
    rail->cm = cm;
    rail->listener_token = listener->token;
    take(&cm->first, rail, event->id);
    *rc = accept_first(rail, event, note);
    return rail;
}

static struct vbi_rail *on_lane(struct vbi_agent *agent, const struct rdma_cm_event *event,
                                const struct vbi_cm_note *note, int *rc)
{
    struct vbi_rail *rail = vbi_map_get(&agent->rails_by_name, note->rail);
    if (!rail || rail->state != VBI_REPLIED || !rail->cm || !rail->device->iwarp ||
        note->lane > rail->link->lane_count || rail->cm->lanes[note->lane - 1].id ||
        event->id->verbs != rail->cm->first.id->verbs) {
        *rc = vbi_fail(VB_EPEER, "protocol", "no handshake waits for this queue pair");
        return NULL;
    }
    take(&rail->cm->lanes[note->lane - 1], rail, event->id);
    *rc = vbi_cm_offer(&rail->cm->lanes[note->lane - 1], &event->param.conn);
    return rail;
}

void vbi_cm_on_request(struct vbi_cm_listener *listener, const struct rdma_cm_event *event)
{
    struct vbi_cm_note note;
    struct vbi_rail *rail = NULL;
    int rc = vbi_cm_note_read(event, &note);
    if (rc == 0)
        rail = note.lane ? on_lane(listener->agent, event, &note, &rc)
                         : on_first(listener, event, &note, &rc);
    if (rc == 0)
        return;
    reject(event->id, rc == VB_EAGAIN ? VBI_WHY_BUSY : VBI_WHY_DECLINED);
    if (rail) {
        rail->peer_knows = true;
        vbi_rail_fail(rail, rc, VBI_WHY_DECLINED);
    } else {
        rdma_destroy_id(event->id);
    }
}

static int listen_at(struct vbi_cm_listener *listener, struct sockaddr *address)
{
    struct vbi_cm_id *id = &listener->ids[listener->count];
    *id = (struct vbi_cm_id){.listener = listener};
    int rc = vbi_cm_create_id(listener->agent, id), yes = 1;
    if (rc < 0)
        return rc;
    rdma_set_option(id->id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &yes, sizeof yes);
    if (rdma_bind_addr(id->id, address) || rdma_listen(id->id, BACKLOG)) {
        rc = vbi_fail_errno(errno, "rdma_cm cannot listen on port %u", listener->port);
        rdma_destroy_id(id->id);
        return rc;
    }
    listener->port = be16toh(rdma_get_src_port(id->id));
    listener->count++;
    return 0;
}

static int listen_ip(struct vbi_cm_listener *listener, union vbi_sockaddr address)
{
    vbi_sockaddr_set_port(&address, listener->port);
    return listen_at(listener, &address.any);
}

static void stop(struct vbi_cm_listener *listener)
{
    while (listener->count)
        rdma_destroy_id(listener->ids[--listener->count].id);
}

/* IPv6 may be switched off and AF_IB refused; only a taken port is worth another try. */
static int listen_all(struct vbi_cm_listener *listener, const union vbi_sockaddr *address)
{
    bool has_ib = false, has_iwarp = false;
    VBI_WALK_PORTS (port, listener->agent->host) {
        has_ib |= port->link == VB_LINK_IB;
        has_iwarp |= port->link == VB_LINK_IWARP;
    }
    int rc = 0;
    /* iWARP shares TCP's port numbers, and a listener's belongs to TCP. */
    if (!has_iwarp || !listener->port) {
        rc = listen_ip(listener,
                       address ? *address : (union vbi_sockaddr){.v4.sin_family = AF_INET});
        if (rc == 0 && !address &&
            listen_ip(listener, (union vbi_sockaddr){.v6.sin6_family = AF_INET6}) == VB_EBUSY)
            rc = VB_EBUSY;
    }
    struct sockaddr_ib any_gid;
    vbi_gid_to_sockaddr((uint8_t[16]){0}, UINT16_MAX, listener->port, &any_gid);
    if (rc == 0 && has_ib && !address &&
        listen_at(listener, (struct sockaddr *)&any_gid) == VB_EBUSY)
        rc = VB_EBUSY;
    return rc;
}

int vbi_cm_listen(struct vbi_agent *agent, const union vbi_sockaddr *address, uint16_t port,
                  uint64_t token, struct vbi_cm_listener **out)
{
    struct vbi_cm_listener *listener = malloc(sizeof *listener);
    if (!listener)
        return vbi_no_memory();
    int rc = VB_EBUSY;
    for (int tries = port ? 1 : PORT_TRIES; rc == VB_EBUSY && tries; tries--) {
        *listener = (struct vbi_cm_listener){.agent = agent, .token = token, .port = port};
        rc = listen_all(listener, address);
        if (rc < 0)
            stop(listener);
    }
    if (rc < 0)
        free(listener);
    else
        *out = listener;
    return rc;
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
