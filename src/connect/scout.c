#include "connect/scout.h"

#include "connect/session.h"
#include "transport/verbs/ud.h"

#include <errno.h>
#include <stdlib.h>

#define ASK_MAX_NS (1000 * VBI_MS)
enum {
    SCOUTS_MAX = 128
};

struct vbi_scout {
    struct vbi_node node;
    struct vbi_agent *agent;
    struct vbi_wireup *rail; /* NULL once that has gone */
    pthread_t thread;
    struct vbi_timer report;

    /* The thread's, until it has set that timer. */
    const struct vbi_device *device; /* on RoCE */
    struct vbi_path neighbour;
    struct vbi_path_question question;
    int timeout_ms;
    struct vbi_path_record record;
    struct vbi_error failure;
};

/* The kernel then knows the neighbour, and later handles and queue pairs get it at once. */
static int greet_neighbour(struct vbi_scout *scout)
{
    struct vbi_ud_address *address = NULL;
    int rc = vbi_ud_address_create(scout->device, &scout->neighbour, 0, 0, &address);
    vbi_ud_address_drop(address);
    return rc;
}

static void explore(struct vbi_scout *scout)
{
    int rc = scout->device ? greet_neighbour(scout)
                           : vbi_path_ask(&scout->question, scout->timeout_ms, &scout->record);
    if (rc < 0)
        vbi_error_save(&scout->failure, rc);
}

static void *explore_apart(void *argument)
{
    struct vbi_scout *scout = argument;
    struct vbi_loop *loop = &scout->agent->loop;
    explore(scout);
    vbi_loop_enter(loop);
    vbi_timer_set(loop, &scout->report, vbi_now());
    vbi_loop_leave(loop);
    return NULL;
}

/* @rc is what became of the question. Only an answer that there is no path is a failure. */
static int use_record(struct vbi_wireup *rail, int rc, const struct vbi_path_record *record)
{
    if (rc == 0) {
        rail->path.service_level = record->service_level;
        rail->path.peer_lid = record->dlid;
        rail->path.mtu = VBI_MIN(rail->path.mtu, record->mtu);
    } else if (rc != VB_EUNREACH) {
        vbi_session_note(rail->session, "no path record (%s), so service level 0 is used",
                         vb_error());
    }
    return rc == VB_EUNREACH ? rc : 0;
}

static int use_findings(const struct vbi_scout *scout)
{
    int rc = scout->failure.code ? vbi_error_raise(&scout->failure) : 0;
    return scout->device ? rc : use_record(scout->rail, rc, &scout->record);
}

static void dismiss(struct vbi_scout *scout)
{
    if (scout->rail)
        scout->rail->scout = NULL;
    scout->agent->scout_count--;
    vbi_timer_cancel(&scout->agent->loop, &scout->report);
    vbi_unlist(&scout->node);
    vbi_error_clear(&scout->failure);
    free(scout);
}

static void on_report(struct vbi_timer *timer)
{
    struct vbi_scout *scout = VBI_OWNER(timer, struct vbi_scout, report);
    pthread_join(scout->thread, NULL);
    if (scout->rail && scout->rail->state == VBI_DIALING)
        vbi_wireup_open_pipe(scout->rail, use_findings(scout));
    dismiss(scout);
}

static int send_out(const struct vbi_scout *orders)
{
    struct vbi_agent *agent = orders->agent;
    if (agent->scout_count >= SCOUTS_MAX) {
        orders->rail->reason = VBI_WHY_BUSY;
        return vbi_fail(VB_EBUSY, "again", "%d other paths are being looked for", SCOUTS_MAX);
    }
    struct vbi_scout *scout = orders->rail->scout = malloc(sizeof *scout);
    if (!scout)
        return vbi_no_memory();
    *scout = *orders;
    agent->scout_count++;
    vbi_append(&agent->scouts, &scout->node);
    if (vbi_thread_start(&scout->thread, explore_apart, scout) == 0)
        return VB_EAGAIN;
    explore(scout); /* Waiting here is better than not connecting. */
    int rc = use_findings(scout);
    dismiss(scout);
    return rc;
}

int vbi_scout_path(struct vbi_wireup *rail)
{
    const struct vbi_route *route = &rail->route;
    const vb_port *port = vbi_agent_port(rail->agent, route->from.card, route->from.number);
    rail->device = rail->agent->worker->domain->devices[route->from.card];
    if (!port)
        return vbi_fail(VB_ENODEV, "no-device", "the card has gone");
    int rc = vbi_path_make(port, &route->from, &route->to, 0, &rail->path);
    if (rc < 0)
        return rc;

    /* A silent subnet manager must leave time to go on without it. */
    struct vbi_scout scout = {.agent = rail->agent,
                              .rail = rail,
                              .report.fire = on_report,
                              .device = port->link == VB_LINK_ROCE ? rail->device : NULL,
                              .neighbour = rail->path,
                              .timeout_ms = (int)(VBI_MIN(rail->step_ns / 2, ASK_MAX_NS) / VBI_MS)};
    if (scout.device)
        return send_out(&scout);
    rc = vbi_path_pose(port, route->to.gid, route->from.pkey, &scout.question);
    if (rc == 0 && !vbi_path_recall(&scout.question, &scout.record))
        return send_out(&scout);
    return use_record(rail, rc, &scout.record);
}

void vbi_scout_disown(struct vbi_wireup *rail)
{
    if (rail->scout)
        rail->scout->rail = NULL;
}

void vbi_scouts_recall(struct vbi_agent *agent)
{
    VBI_EACH (scout, &agent->scouts, struct vbi_scout, node)
        pthread_join(scout->thread, NULL);
    VBI_EACH_SAFE (scout, &agent->scouts, struct vbi_scout, node)
        dismiss(scout);
}
