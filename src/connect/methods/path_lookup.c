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
    uint64_t wireup; /* its name, for it may go meanwhile */
    int (*next)(struct vbi_wireup *wireup);
    pthread_t thread;
    struct vbi_timer report;

    /* The lookup's thread owns these until it has set `report`. */
    const struct vbi_device *device; /* on RoCE */
    struct vbi_path neighbour;
    struct vbi_path_query query;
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
    int rc = lookup->device ? resolve_neighbour(lookup)
                            : vbi_path_ask(&lookup->query, lookup->timeout_ms, &lookup->record);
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

/* @rc is the result of the path query. Only an answer that there is no path is a failure. */
static int use_record(struct vbi_wireup *wireup, int rc, const struct vbi_path_record *record)
{
    if (rc == 0) {
        wireup->path.service_level = record->service_level;
        wireup->path.peer_lid = record->dlid;
        wireup->path.mtu = VBI_MIN(wireup->path.mtu, record->mtu);
    } else if (rc != VB_EUNREACH) {
        vbi_session_note(wireup->session, "no path record (%s), so service level 0 is used",
                         vb_error());
    }
    return rc == VB_EUNREACH ? rc : 0;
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
    int rc = lookup->failure.code ? vbi_error_raise(&lookup->failure) : 0;
    if (!lookup->device)
        rc = use_record(wireup, rc, &lookup->record);
    return rc < 0 ? rc : lookup->next(wireup);
}

static void on_report(struct vbi_timer *timer)
{
    struct lookup *lookup = VBI_OWNER(timer, struct lookup, report);
    struct vbi_wireup *wireup = vbi_map_get(&lookup->agent->wireups.by_name, lookup->wireup);
    pthread_join(lookup->thread, NULL);
    if (wireup && wireup->state == VBI_DIALING)
        vbi_wireup_dialled(wireup, use_answer(lookup, wireup));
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
    int rc = use_answer(lookup, wireup);
    destroy(lookup);
    return rc;
}

int vbi_path_look_up(struct vbi_wireup *wireup, int (*next)(struct vbi_wireup *wireup))
{
    const struct vbi_route *route = &wireup->route;
    const vb_port *port = vbi_agent_port(wireup->agent, route->from.card, route->from.number);
    wireup->device = wireup->agent->worker->domain->devices[route->from.card];
    if (!port)
        return vbi_fail(VB_ENODEV, "no-device", "the card has gone");
    VBI_TRY(vbi_path_make(port, &route->from, &route->to, 0, &wireup->path));

    /* If the subnet manager does not answer, half of the step is left to connect without it. */
    struct lookup lookup = {.agent = wireup->agent,
                            .wireup = wireup->name,
                            .next = next,
                            .report.fire = on_report,
                            .device = port->link == VB_LINK_ROCE ? wireup->device : NULL,
                            .neighbour = wireup->path,
                            .timeout_ms = (int)(VBI_MIN(wireup->step_ns / 2, ASK_MAX_NS) / VBI_MS)};
    if (lookup.device)
        return start(&lookup, wireup);
    int rc = vbi_path_query_init(port, route->to.gid, route->from.pkey, &lookup.query);
    if (rc == 0 && !vbi_path_cached(&lookup.query, &lookup.record))
        return start(&lookup, wireup);
    rc = use_record(wireup, rc, &lookup.record);
    return rc < 0 ? rc : next(wireup);
}

void vbi_path_lookups_finish(struct vbi_agent *agent)
{
    VBI_EACH (lookup, &agent->path_lookups, struct lookup, node)
        pthread_join(lookup->thread, NULL);
    VBI_EACH_SAFE (lookup, &agent->path_lookups, struct lookup, node)
        destroy(lookup);
}
