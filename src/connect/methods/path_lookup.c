#include "connect/methods/path_lookup.h"

#include "connect/wireup_steps.h"
#include "transport/verbs/ud.h"

#define ASK_MAX_NS (1000 * VBI_MS)
enum {
    LOOKUPS_MAX = 128
};

struct lookup {
    struct vbi_node node;
    struct vbi_agent *agent;
    uint64_t wireup;                        /* its name, for it may go meanwhile */
    int (*next)(struct vbi_wireup *wireup); /* NULL if the answer is only for the cache */
    pthread_t thread;
    struct vbi_timer report;
    bool is_done; /* its thread has been joined */

    /* The lookup's thread owns these until it has set `report`. */
    const struct vbi_device *device; /* on RoCE */
    struct vbi_path neighbour;
    struct vbi_path_query query;
    bool needs_record, is_routed, asks_neighbour, lacks_neighbour;
    int timeout_ms;
    struct vbi_path_record record;
    struct vbi_error failure;
};

/* The kernel then knows the neighbour, and later handles and queue pairs get it at once. */
static int resolve_neighbour(struct lookup *lookup)
{
    struct vbi_ud_address *address = NULL;
    int rc = vbi_ud_address_create(lookup->device, &lookup->neighbour, 0, 0, &address);
    vbi_ud_address_drop(address);
    return rc;
}

static void ask(struct lookup *lookup)
{
    bool has_handles = lookup->device && lookup->device->capabilities & VB_CAN_UD;
    int rc = has_handles ? resolve_neighbour(lookup) : 0;
    bool asks = rc == 0 && lookup->needs_record;
    if (asks)
        rc = vbi_path_ask(&lookup->query, lookup->timeout_ms, &lookup->record);
    lookup->lacks_neighbour = rc < 0 && (!asks || lookup->asks_neighbour);
    if (rc < 0)
        vbi_error_save(&lookup->failure, rc);
}

static void *ask_in_thread(void *argument)
{
    struct lookup *lookup = argument;
    struct vbi_loop *loop = &lookup->agent->loop;
    ask(lookup);
    vbi_loop_enter(loop);
    vbi_timer_set(loop, &lookup->report, vbi_now());
    vbi_loop_leave(loop);
    return NULL;
}

static void use_record(struct vbi_path *path, const struct vbi_path_record *record)
{
    path->service_level = record->service_level;
    path->traffic_class = record->traffic_class;
    path->peer_lid = record->dlid;
    path->mtu = VBI_MIN(path->mtu, record->mtu);
    if (record->hop_limit > 1) {
        path->is_global = true;
        path->hop_limit = record->hop_limit;
    }
}

/* @rc is the result of the path query. Within a subnet, only an answer of "no path" is final. */
static int use_ib_answer(const struct lookup *lookup, struct vbi_wireup *wireup, int rc)
{
    if (rc == 0)
        use_record(&wireup->path, &lookup->record);
    else if (rc == VB_EUNREACH || lookup->is_routed)
        return rc;
    else
        vbi_session_note(wireup->session, "no path record (%s), so service level 0 is used",
                         vb_error());
    return 0;
}

/* A shortage passes, while the class would stay wrong for the life of the link. */
static int use_roce_answer(const struct lookup *lookup, struct vbi_wireup *wireup, int rc)
{
    if (lookup->lacks_neighbour || rc == VB_ELIMIT)
        return rc;
    if (rc < 0)
        vbi_session_note(wireup->session,
                         "rdma_cm does not tell its traffic class (%s); "
                         "set VERBENA_TRAFFIC_CLASS if the network needs one",
                         vb_error());
    wireup->path.service_level = lookup->record.service_level;
    wireup->path.traffic_class = lookup->record.traffic_class;
    return 0;
}

static int go_on(const struct lookup *lookup, struct vbi_wireup *wireup, int rc)
{
    VBI_TRY((lookup->device ? use_roce_answer : use_ib_answer)(lookup, wireup, rc));
    vbi_path_obey(wireup->agent, &wireup->path);
    wireup->has_path = wireup->session->dial.has_path = true;
    return lookup->next(wireup);
}

static void destroy(struct lookup *lookup)
{

    vbi_timer_cancel(&lookup->agent->loop, &lookup->report);
    vbi_unlist(&lookup->node);
    vbi_error_clear(&lookup->failure);
    free(lookup);
}

static int use_answer(const struct lookup *lookup, struct vbi_wireup *wireup)
{
    return go_on(lookup, wireup, lookup->failure.code ? vbi_error_raise(&lookup->failure) : 0);
}

static void on_report(struct vbi_timer *timer)
{
    struct lookup *lookup = VBI_OWNER(timer, struct lookup, report);
    struct vbi_wireup *wireup = vbi_map_get(&lookup->agent->wireups.by_name, lookup->wireup);
    bool was_done = lookup->is_done;
    if (!was_done)
        pthread_join(lookup->thread, NULL);
    lookup->is_done = true;
    if (lookup->next && wireup && wireup->state == VBI_DIALING)
        vbi_wireup_dialled(wireup, use_answer(lookup, wireup));
    if (!was_done && !lookup->next && lookup->failure.code) /* The dialler is about to ask again. */
        vbi_timer_set(&lookup->agent->loop, timer, vbi_now() + ASK_MAX_NS);
    else
        destroy(lookup);
}

static int start(const struct lookup *wanted, struct vbi_wireup *wireup)
{
    if (vbi_list_count(&wireup->agent->path_lookups) >= LOOKUPS_MAX) {
        wireup->reason = VBI_WHY_BUSY;
        return vbi_fail(VB_EBUSY, "again", "%d other paths are being looked for", LOOKUPS_MAX);
    }
    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return vbi_no_memory();
    *lookup = *wanted;
    vbi_append(&wireup->agent->path_lookups, &lookup->node);
    if (vbi_thread_start(&lookup->thread, ask_in_thread, lookup) == 0)
        return VB_EAGAIN;
    ask(lookup); /* With no thread, blocking here is better than not connecting. */
    int rc = lookup->next ? use_answer(lookup, wireup) : VB_EAGAIN;
    destroy(lookup);
    return rc;
}

/* The class that the administrator gave rdma_cm is the port's, and the level its interface's. */
static void ask_for_class(struct lookup *lookup, struct vbi_session *session, const vb_port *port,
                          const struct vbi_route *route)
{
    const struct vbi_agent *agent = lookup->agent;
    const vb_address *address = port->addresses;
    VBI_WALK (other, port->addresses) {
        if (vbi_label(other->interface) == route->from.interface &&
            !memcmp(VBI_IP(other->sockaddr), route->from.gid, 16))
            address = other;
    }
    if (!address || vbi_why_no_cm(agent->host, port)) {
        if (agent->worker->tuning.path.traffic_class == VBI_NOT_SET)
            vbi_session_note(session,
                             "%s:%u: traffic class 0, since rdma_cm cannot be asked for its own; "
                             "set VERBENA_TRAFFIC_CLASS if the network needs one",
                             port->device->name, port->number);
        return;
    }
    vbi_class_query_init(address, agent->worker->tuning.path.traffic_class, &lookup->query);
    /* A card without UD has no address handles, so there this question resolves the neighbour too.
     */
    lookup->asks_neighbour =
        route->has_ip && !route->shares_source && !(port->capabilities & VB_CAN_UD);
    if (lookup->asks_neighbour)
        memcpy(lookup->query.ends.destination, route->to_ip, sizeof route->to_ip);
    lookup->needs_record =
        lookup->asks_neighbour || !vbi_path_cached(&lookup->query, &lookup->record);
}

int vbi_path_look_up(struct vbi_wireup *wireup, int (*next)(struct vbi_wireup *wireup))
{
    const struct vbi_route *route = &wireup->route;
    const vb_port *port = vbi_agent_port(wireup->agent, route->from.card, route->from.number);
    wireup->device = wireup->agent->worker->domain->devices[route->from.card];
    if (!port)
        return vbi_fail(VB_ENODEV, "no-device", "the card has gone");
    VBI_TRY(vbi_path_make(port, &route->from, &route->to, &wireup->path));

    /* If the subnet manager does not answer, half of the step is left to connect without it. */
    struct lookup lookup = {.agent = wireup->agent,
                            .wireup = wireup->name,
                            .next = next,
                            .report.fire = on_report,
                            .device = port->link == VB_LINK_ROCE ? wireup->device : NULL,
                            .neighbour = wireup->path,
                            .is_routed = vbi_path_is_routed(port, &wireup->path),
                            .timeout_ms = (int)(VBI_MIN(wireup->step_ns / 2, ASK_MAX_NS) / VBI_MS)};
    if (lookup.device) {
        ask_for_class(&lookup, wireup->session, port, route);
        return start(&lookup, wireup);
    }
    int rc = vbi_path_query_init(port, route->to.gid, route->from.pkey, &lookup.query);
    lookup.needs_record = rc == 0 && !vbi_path_cached(&lookup.query, &lookup.record);
    return lookup.needs_record ? start(&lookup, wireup) : go_on(&lookup, wireup, rc);
}

int vbi_path_find_router(struct vbi_wireup *wireup, const vb_port *port)
{
    struct lookup lookup = {.agent = wireup->agent,
                            .wireup = wireup->name,
                            .report.fire = on_report,
                            .needs_record = true,
                            .timeout_ms = ASK_MAX_NS / VBI_MS};
    VBI_TRY(vbi_path_query_init(port, wireup->path.peer_gid, wireup->path.pkey, &lookup.query));
    if (vbi_path_cached(&lookup.query, &lookup.record)) {
        use_record(&wireup->path, &lookup.record);
        return 0;
    }
    const struct lookup *asked = NULL;
    VBI_EACH (other, &wireup->agent->path_lookups, struct lookup, node) {
        if (!memcmp(&other->query.ends, &lookup.query.ends, sizeof lookup.query.ends))
            asked = other;
    }
    if (asked && asked->is_done)
        return vbi_error_raise(&asked->failure);
    if (!asked)
        start(&lookup, wireup);
    wireup->reason = VBI_WHY_BUSY;
    return vbi_fail(VB_EAGAIN, "again", "its subnet manager has not given it the path back");
}

void vbi_path_lookups_finish(struct vbi_agent *agent)
{
    VBI_EACH (lookup, &agent->path_lookups, struct lookup, node) {
        if (!lookup->is_done)
            pthread_join(lookup->thread, NULL);
    }
    VBI_EACH_SAFE (lookup, &agent->path_lookups, struct lookup, node)
        destroy(lookup);
}
