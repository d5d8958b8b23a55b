#include "connect/listen.h"

#include "base/fork.h"
#include "base/log.h"
#include "connect/ending.h"
#include "connect/lifecycle.h"
#include "connect/local_rank.h"
#include "connect/methods/callers.h"
#include "connect/methods/methods.h"
#include "connect/notice.h"
#include "connect/rail_listener.h"

static int open_queues(struct vbi_agent *agent, const char *ports)
{
    struct vbi_device *device = vbi_agent_working_device(agent, ports);
    if (device)
        return vbi_verbs_prepare(agent->iface, device, vbi_agent_has_xrc(agent, device));
    return vbi_fail_no_port(ports ? ports : agent->ports, agent->host);
}

int vbi_service_open(struct vbi_agent *agent, const struct vbi_terms *terms, void *owner,
                     struct vbi_service **out)
{
    struct vbi_service *service = malloc(sizeof *service);
    if (!service)
        return vbi_no_memory();
    *service = (struct vbi_service){
        .agent = agent, .owner = owner, .token = vbi_random(), .local_rank_fd = -1};
    vbi_agent_refresh(agent, VBI_SNAPSHOT_AGE_NS);
    int rc = vbi_terms_copy(&service->terms, terms);
    if (rc == 0 && agent->iface)
        rc = open_queues(agent, terms->ports);
    if (rc < 0) {
        vbi_service_close(service);
        return rc;
    }
    vbi_append(&agent->services, &service->node);
    *out = service;
    return 0;
}

/* A listener at an address of a port serves that port; at any other, it serves them all. */
static int narrow_to(struct vbi_service *service, const union vbi_sockaddr *address)
{
    const vb_address *owner = vb_host_find_address(service->agent->host, &address->any, NULL);
    if (!owner || !owner->port || service->terms.ports)
        return 0;
    if (!vbi_agent_device(service->agent, owner->port, NULL))
        return vbi_fail(VB_EINVAL, "ports",
                        "the address belongs to %s:%u, which VERBENA_PORTS leaves out",
                        owner->port->device->name, owner->port->number);
    union vbi_sockaddr bare;
    vbi_ip_to_sockaddr(VBI_IP(&address->any), 0, &bare);
    service->terms.ports = strdup(VBI_ADDRESS_TEXT(&bare.any));
    return service->terms.ports ? 0 : vbi_no_memory();
}

/* The listener's own port asks for no token, so it must not be open at any other address. */
static bool has_cm_at_own_address(const struct vbi_bindings *bindings)
{
    return bindings->is_all ||
           !memcmp(&bindings->cm.at->v6, &bindings->tcp.at->v6, sizeof bindings->cm.at->v6);
}

static void stop_listening(struct vbi_service *service)
{
    vbi_tcp_listener_close(service->tcp);
    vbi_cm_listener_close(service->cm);
    vbi_rail_listener_drop(service->terms.rail_listener, 0);
    service->tcp = NULL;
    service->cm = NULL;
    service->terms.rail_listener = NULL;
}

static void listen_by_cm(struct vbi_service *service, const struct vbi_bindings *bindings)
{
    uint16_t port = service->tcp->port;
    int rc = vbi_cm_bind(service->agent, bindings, port, service->token, &service->cm);
    if (rc == 0 && service->cm)
        rc = vbi_cm_listener_start(service->cm);
    if (rc == 0)
        return;
    vbi_log("rdma_cm port %u is not ours: %s", port, vb_error());
    vbi_cm_listener_close(service->cm);
    service->cm = NULL;
}

/* Open those of the rail listener's ports for which the service has none of its own. */
static int open_rail_listener(const struct vbi_terms *terms)
{
    bool needs_tcp = vbi_rail_listener_needs_tcp(terms->rail_listener->agent, &terms->methods);
    return vbi_rail_listener_open(terms->rail_listener, !terms->own_tcp_port && needs_tcp,
                                  !terms->own_cm_port && !terms->methods.is_excluded[VBI_RDMACM]);
}

int vbi_service_listen(struct vbi_service *service, const union vbi_sockaddr *address,
                       uint16_t port, bool shares_port)
{
    struct vbi_agent *agent = service->agent;
    struct vbi_terms *terms = &service->terms;
    struct vbi_bindings bindings = {0};
    bool names_ports = agent->ports || terms->ports;
    int rc = address ? narrow_to(service, address) : 0;
    if (rc == 0)
        rc = vbi_tcp_listen(&agent->loop, address, port, shares_port, &service->tcp);
    if (rc == 0)
        rc = vbi_bindings_at(agent, terms, address, names_ports, &bindings);
    if (rc == 0)
        rc = vbi_rail_listener_get(agent, &bindings, &terms->rail_listener);
    if (rc < 0) {
        stop_listening(service);
        return rc;
    }
    service->tcp->accepted = vbi_caller_accept;
    service->tcp->owner = service;
    if (terms->rail_listener->cm && !terms->methods.is_excluded[VBI_RDMACM] &&
        has_cm_at_own_address(&bindings))
        listen_by_cm(service, &bindings);
    /* A shared port leads to any of its contexts. */
    terms->own_tcp_port = shares_port ? 0 : service->tcp->port;
    terms->own_cm_port =
        service->cm && vbi_cm_listener_is_whole(service->cm) ? terms->own_tcp_port : 0;
    rc = open_rail_listener(terms);
    if (rc == 0)
        return service->tcp->port;
    stop_listening(service);
    return rc;
}

int vbi_service_make_group(struct vbi_service *service, uint32_t rank, uint32_t size, bool is_local)
{
    struct vbi_bindings bindings;
    VBI_TRY(vbi_bindings_of_group(service->agent, &service->terms, is_local, service->rendezvous_ip,
                                  &bindings));
    VBI_TRY(vbi_rail_listener_get(service->agent, &bindings, &service->terms.rail_listener));
    VBI_TRY(open_rail_listener(&service->terms));
    if (service->agent->iface)
        service->local_rank_fd =
            vbi_local_rank_take(service->agent->host->name, service->key, &service->terms.locality);
    service->sessions = calloc((size_t)size + 1, sizeof *service->sessions);
    if (!service->sessions)
        return vbi_no_memory();
    service->rank = rank;
    service->size = size;
    return 0;
}

int vbi_service_open_part(const struct vbi_service *parent, uint64_t salt, uint32_t rank,
                          uint32_t size, const uint32_t *job_ranks, void *owner,
                          struct vbi_service **out)
{
    struct vbi_service *service = *out = malloc(sizeof *service);
    if (!service)
        return vbi_no_memory();
    *service =
        (struct vbi_service){.agent = parent->agent,
                             .owner = owner,
                             .token = parent->token ^ salt,
                             .rank = rank,
                             .size = size,
                             .key = parent->key ^ salt,
                             .timeout_ns = parent->timeout_ns,
                             .join_timeout_ns = parent->join_timeout_ns,
                             .local_rank_fd = -1,
                             .directory = parent->directory,
                             .job_ranks = job_ranks,
                             .sessions = calloc((size_t)size + 1, sizeof *service->sessions)};
    memcpy(service->rendezvous_ip, parent->rendezvous_ip, sizeof parent->rendezvous_ip);
    parent->directory->sharers++;
    parent->terms.rail_listener->refs++;
    int rc = vbi_terms_copy(&service->terms, &parent->terms);
    if (rc < 0 || !service->sessions) {
        vbi_service_close(service);
        *out = NULL;
        return vbi_no_memory();
    }
    vbi_append(&service->agent->services, &service->node);
    return 0;
}

int vbi_service_session(struct vbi_service *service, uint32_t slot, struct vbi_session **out)
{
    struct vbi_session *session = service->sessions[slot];
    VBI_TRY(session ? 0 : vbi_session_create(service->agent, &service->terms, &session));
    if (!service->sessions[slot]) {
        session->refs++; /* Kept after it ends, to refuse a rank that restarts. */
        session->service = service;
        session->rank = (int)(slot < service->size ? slot : service->rank);
        session->timeout_ns = service->timeout_ns;
        vbi_session_name_rank(session, "", 0);
    }
    *out = service->sessions[slot] = session;
    return 0;
}

static void close_group(struct vbi_service *service)
{
    for (uint32_t slot = 0; service->sessions && slot <= service->size; slot++) {
        struct vbi_session *session = service->sessions[slot];
        if (!session)
            continue;
        /* A rank that connected while this one was closing must not take it for lost. */
        vbi_session_finish(session, VBI_WHY_CLOSED, "it has left the group", NULL);
        session->service = NULL;
        vbi_session_drop(session);
    }
    free(service->sessions);
    if (service->directory && service->directory->sharers-- == 0)
        service->directory->close(service->directory);
}

/* The connections that came by the listener's own port now need the spare ones. */
static void leave_own_ports(struct vbi_service *service)
{
    struct vbi_terms *terms = &service->terms;
    bool is_needed = false;
    VBI_EACH (session, &service->agent->sessions, struct vbi_session, node)
        is_needed |= terms->own_tcp_port && session->terms.own_tcp_port == terms->own_tcp_port;
    terms->own_tcp_port = terms->own_cm_port = 0;
    if (is_needed && open_rail_listener(terms) < 0)
        vbi_log("connections may not recover after their listener has closed: %s", vb_error());
}

void vbi_service_close(struct vbi_service *service)
{
    struct vbi_agent *agent = service->agent;
    close_group(service);
    VBI_EACH_SAFE (session, &agent->sessions, struct vbi_session, node) {
        if (session->service != service)
            continue;
        session->service = NULL;
        vbi_session_finish(session, VBI_WHY_REFUSED, "the listener has closed", NULL);
    }
    VBI_EACH (notice, &agent->notices, struct vbi_notice, node) {
        if (notice->session && notice->session->service == service)
            notice->session->service = NULL;
    }
    leave_own_ports(service);
    vbi_fd_close(service->local_rank_fd);
    vbi_callers_close(agent, service);
    stop_listening(service);
    vbi_unlist(&service->node);
    free(service->terms.ports);
    free(service);
}
