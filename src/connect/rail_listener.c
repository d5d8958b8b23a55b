#include "connect/rail_listener.h"

#include "base/log.h"
#include "connect/methods/callers.h"
#include "connect/methods/methods.h"

enum {
    PORT_TRIES = 16
};

static void close_tcp(struct vbi_rail_listener *listener)
{
    for (size_t i = 0; i < VBI_COUNT(listener->tcp); i++) {
        vbi_tcp_listener_close(listener->tcp[i]);
        listener->tcp[i] = NULL;
    }
    listener->tcp_port = 0;
}

static void destroy(struct vbi_rail_listener *listener)
{
    close_tcp(listener);
    vbi_tcp_listener_close(listener->shm);
    vbi_cm_listener_close(listener->cm);
    vbi_timer_cancel(&listener->agent->loop, &listener->closer);
    vbi_unlist(&listener->node);
    free(listener);
}

static void on_unused(struct vbi_timer *timer)
{
    destroy(VBI_OWNER(timer, struct vbi_rail_listener, closer));
}

/*
 * With @port 0, the first address picks the number. Any other is listened at at once, since only
 * that keeps others from it. Addresses that cannot be bound are left out.
 */
static int bind_tcp(struct vbi_rail_listener *listener, uint16_t port)
{
    const struct vbi_bindings *bindings = &listener->bindings;
    int rc = 0;
    for (unsigned i = 0; i < (bindings->is_all ? 1 : bindings->tcp.count); i++) {
        rc = (port ? vbi_tcp_listen : vbi_tcp_bind)(
            &listener->agent->loop, bindings->is_all ? NULL : &bindings->tcp.at[i],
            port ? port : listener->tcp_port, false, &listener->tcp[i]);
        if (rc == 0) {
            listener->tcp[i]->accepted = vbi_caller_accept;
            listener->tcp_port = listener->tcp[i]->port;
        } else if (rc != VB_EINVAL) {
            close_tcp(listener);
            break;
        }
    }
    listener->is_tcp_open = port && listener->tcp_port;
    return listener->tcp_port ? 0 : rc;
}

static int pick_tcp_port(struct vbi_rail_listener *listener)
{
    struct vbi_port_range range = listener->agent->tcp_ports;
    int rc = VB_EBUSY;
    for (int tries = 0; !range.first && rc == VB_EBUSY && tries < PORT_TRIES; tries++)
        rc = bind_tcp(listener, 0);
    for (unsigned port = range.first; range.first && rc == VB_EBUSY && port <= range.last; port++)
        rc = bind_tcp(listener, port);
    if (rc != VB_EBUSY || !range.first)
        return rc;
    return vbi_fail(VB_EBUSY, "address-in-use",
                    "TCP ports %u to %u are all taken; VERBENA_TCP_PORTS needs one for each rank "
                    "and listener on this host",
                    range.first, range.last);
}

/* A sandbox may forbid Unix sockets, and then another transport will do. */
static int listen_for_shm(struct vbi_rail_listener *listener)
{
    uint64_t name = vbi_random();
    int rc = vbi_local_listen(&listener->agent->loop, name, &listener->shm);
    if (rc == VB_ELIMIT ||
        (rc < 0 && !(listener->agent->transports & (VBI_HAS_RDMA | VBI_HAS_TCP))))
        return rc;
    if (rc < 0) {
        vbi_log("shm is not offered: %s", vb_error());
        return 0;
    }
    listener->shm->accepted = vbi_caller_accept;
    listener->shm_name = name;
    return 0;
}

static int bind_cm(struct vbi_rail_listener *listener)
{
    struct vbi_agent *agent = listener->agent;
    if (!agent->iface || agent->methods.is_excluded[VBI_RDMACM] || agent->host->cm_problem)
        return 0;
    int rc = vbi_cm_bind(agent, &listener->bindings, 0, 0, &listener->cm);
    if (rc < 0 && rc != VB_ELIMIT)
        vbi_log("rdmacm is not offered: %s", vb_error());
    return rc == VB_ELIMIT ? rc : 0;
}

bool vbi_rail_listener_needs_tcp(const struct vbi_agent *agent, const struct vbi_methods *methods)
{
    return agent->transports & VBI_HAS_TCP || (agent->iface && !methods->is_excluded[VBI_OOB]);
}

static int bind_ports(struct vbi_rail_listener *listener)
{
    const struct vbi_agent *agent = listener->agent;
    VBI_TRY(agent->transports & VBI_HAS_SHM ? listen_for_shm(listener) : 0);
    int rc = vbi_rail_listener_needs_tcp(agent, &agent->methods) ? pick_tcp_port(listener) : 0;
    /* A network namespace may have no address at all, and shm needs none. */
    return rc < 0 && !(rc == VB_EINVAL && listener->shm) ? rc : bind_cm(listener);
}

int vbi_rail_listener_get(struct vbi_agent *agent, const struct vbi_bindings *bindings,
                          struct vbi_rail_listener **out)
{
    VBI_EACH (listener, &agent->rail_listeners, struct vbi_rail_listener, node) {
        if (memcmp((const void *)&listener->bindings, (const void *)bindings, sizeof *bindings) !=
            0)
            continue;
        vbi_timer_cancel(&agent->loop, &listener->closer);
        listener->refs++;
        *out = listener;
        return 0;
    }
    struct vbi_rail_listener *listener = malloc(sizeof *listener);
    if (!listener)
        return vbi_no_memory();
    *listener = (struct vbi_rail_listener){.agent = agent, .refs = 1, .closer.fire = on_unused};
    memcpy(&listener->bindings, bindings, sizeof *bindings);
    vbi_append(&agent->rail_listeners, &listener->node);
    int rc = bind_ports(listener);
    if (rc < 0)
        destroy(listener);
    else
        *out = listener;
    return rc;
}

int vbi_rail_listener_open(struct vbi_rail_listener *listener, bool tcp, bool cm)
{
    for (size_t i = 0; tcp && !listener->is_tcp_open && i < VBI_COUNT(listener->tcp); i++)
        VBI_TRY(listener->tcp[i] ? vbi_tcp_listener_start(listener->tcp[i]) : 0);
    listener->is_tcp_open |= tcp;
    return cm && listener->cm ? vbi_cm_listener_start(listener->cm) : 0;
}

void vbi_rail_listener_drop(struct vbi_rail_listener *listener, int64_t linger_ns)
{
    if (!listener)
        return;
    int64_t now = vbi_now();
    listener->needed_until = VBI_MAX(listener->needed_until, now + linger_ns);
    if (--listener->refs)
        return;
    if (listener->needed_until > now)
        vbi_timer_set(&listener->agent->loop, &listener->closer, listener->needed_until);
    else
        destroy(listener);
}

bool vbi_rail_listener_has_tcp_at(const struct vbi_rail_listener *listener, const uint8_t ip[16])
{
    for (unsigned i = 0; i < listener->bindings.tcp.count; i++)
        if (listener->tcp[i] && vbi_binding_covers(&listener->bindings.tcp.at[i], ip))
            return true;
    return listener->bindings.is_all;
}

int vbi_rail_listener_shortage(const struct vbi_rail_listener *listener, int64_t since)
{
    for (size_t i = 0; listener && i < VBI_COUNT(listener->tcp); i++)
        if (listener->tcp[i] && listener->tcp[i]->last_shortage_at > since)
            return listener->tcp[i]->last_shortage;
    bool is_shm_short = listener && listener->shm && listener->shm->last_shortage_at > since;
    return is_shm_short ? listener->shm->last_shortage : 0;
}

void vbi_rail_listeners_close(struct vbi_agent *agent)
{

    for (struct vbi_rail_listener *listener;
         (listener = VBI_TAKE(&agent->rail_listeners, struct vbi_rail_listener, node));)
        destroy(listener);
}
