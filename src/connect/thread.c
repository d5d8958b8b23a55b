#include "connect/thread.h"

#include "connect/admit.h"
#include "connect/control.h"
#include "connect/control_repair.h"
#include "connect/describe.h"
#include "connect/ending.h"
#include "connect/keepalive.h"
#include "connect/lifecycle.h"
#include "connect/listen.h"
#include "connect/methods/callers.h"
#include "connect/methods/methods.h"
#include "connect/methods/path_lookup.h"
#include "connect/rail_listener.h"
#include "connect/wireup_steps.h"

#include <sys/eventfd.h>

static void review_ports(struct vbi_agent *agent)
{
    for (struct vbi_card_watch *card = agent->cards;
         card < agent->cards + agent->worker->domain->device_count; card++)
        if ((card->is_dead = card->device->has_failed))
            vbi_unwatch(&agent->loop, &card->events);
    vbi_agent_refresh(agent, 0);
    vbi_controls_repair(agent);
    vbi_wireups_check_ports(agent);
    VBI_EACH (session, &agent->sessions, struct vbi_session, node)
        vbi_session_on_port_change(session);
    VBI_EACH (watch, &agent->port_watches, struct vbi_port_watch, node)
        watch->changed(watch);
}

static void on_port_news(struct vbi_watch *watch)
{
    review_ports(VBI_OWNER(watch, struct vbi_agent, port_news));
}

static void on_card_event(struct vbi_watch *watch)
{
    struct vbi_card_watch *card = VBI_OWNER(watch, struct vbi_card_watch, events);
    struct vbi_domain *domain = card->agent->worker->domain;
    if (!vbi_verbs_read_events(card->device))
        return;
    vbi_path_forget();
    if (domain->users > 1)
        eventfd_write(domain->port_news_fd, 1);
    review_ports(card->agent);
}

/* Time in which this process itself was stopped does not count against its peers. */
static void on_stall(struct vbi_loop *loop, int64_t span_ns)
{
    struct vbi_agent *agent = VBI_OWNER(loop, struct vbi_agent, loop);
    VBI_EACH (session, &agent->sessions, struct vbi_session, node) {
        if (session->deadline != VBI_NEVER)
            session->deadline += span_ns;
    }
    VBI_EACH (wireup, &agent->wireups.all, struct vbi_wireup, node)
        vbi_wireup_postpone(wireup, span_ns);
}

static int watch_cards(struct vbi_agent *agent)
{
    const struct vbi_domain *domain = agent->worker->domain;
    VBI_TRY(vbi_watch(&agent->loop, &agent->port_news, EPOLLIN | EPOLLET));
    for (unsigned i = 0; i < domain->device_count; i++) {
        struct vbi_device *device = domain->devices[i];
        agent->cards[i] =
            (struct vbi_card_watch){agent, device, .events = {device->event_fd, on_card_event},
                                    .is_dead = device->has_failed};
        VBI_TRY(vbi_watch(&agent->loop, &agent->cards[i].events, EPOLLIN));
    }
    return 0;
}

int vbi_agent_open(struct vbi_agent *agent, struct vbi_worker *worker, const vb_host *host,
                   const struct vbi_agent_settings *settings)
{
    static const struct vbi_agent_events events = {.received = vbi_udcm_receive,
                                                   .describe = vbi_describe,
                                                   .requested = vbi_admit,
                                                   .connected = vbi_session_on_connected,
                                                   .closed = vbi_session_on_closed,
                                                   .received_bye = vbi_session_on_bye};
    *agent = (struct vbi_agent){.events = &events,
                                .worker = worker,
                                .iface = worker->ifaces[VBI_VERBS],
                                .timeout_ns = worker->tuning.timeout_ms * VBI_MS,
                                .methods = settings->methods,
                                .transports = settings->transports,
                                .tcp_ports = settings->tcp_ports,
                                .incarnation = vbi_random(),
                                .host = host,
                                .refreshed_at = vbi_now(),
                                .port_news = {worker->domain->port_news_fd, on_port_news},
                                .wireups.sweeper.fire = vbi_wireups_sweep};
    VBI_LISTS_INIT(&agent->controls, &agent->callers.sockets, &agent->services, &agent->sessions,
                   &agent->wireups.all, &agent->windows.connects.urgent,
                   &agent->windows.connects.queued, &agent->windows.reconnects.urgent,
                   &agent->windows.reconnects.queued, &agent->notices, &agent->wireups.spent,
                   &agent->path_lookups, &agent->port_watches, &agent->quotas.all,
                   &agent->rail_listeners);
    int rc = vbi_loop_open(&agent->loop, agent->timeout_ns / 4, on_stall);
    if (rc == 0 && settings->ports && !(agent->ports = strdup(settings->ports)))
        rc = vbi_no_memory();
    if (rc == 0 && agent->iface)
        rc = watch_cards(agent);
    return rc < 0 ? rc : vbi_loop_start(&agent->loop);
}

static bool is_any_confirming(const struct vbi_agent *agent)
{
    VBI_EACH (wireup, &agent->wireups.all, struct vbi_wireup, node) {
        if (wireup->state == VBI_CONFIRMING)
            return true;
    }
    return false;
}

void vbi_agent_stop(struct vbi_agent *agent)
{
    struct vbi_loop *loop = &agent->loop;
    vbi_loop_enter(loop);
    vbi_sessions_await_byes(agent, NULL);
    for (struct vbi_service *service;
         (service = VBI_TAKE(&agent->services, struct vbi_service, node));)
        vbi_service_close(service);
    for (struct vbi_session *session;
         (session = VBI_TAKE(&agent->sessions, struct vbi_session, node));)
        vbi_session_finish(session, VBI_WHY_GONE, "it closed its context", NULL);
    /* A peer that has our last messages must also learn that it is connected, to read them. */
    while (loop->is_running && is_any_confirming(agent))
        vbi_loop_await_round(loop, VBI_NEVER);
    vbi_loop_leave(loop);
    vbi_loop_stop(loop);
    vbi_path_lookups_finish(agent);

    for (struct vbi_wireup *wireup;
         (wireup = VBI_FIRST(&agent->wireups.all, struct vbi_wireup, node));)
        vbi_wireup_abandon(wireup, VBI_WHY_GONE, "it closed its context");
    vbi_wireups_sweep(&agent->wireups.sweeper);
}

void vbi_agent_close(struct vbi_agent *agent)
{
    vbi_callers_close(agent, NULL);
    vbi_rail_listeners_close(agent);
    vbi_controls_close(agent);
    vbi_cm_close(agent);
    vbi_map_free(&agent->accepted);
    vbi_map_free(&agent->windows.by_peer);
    vbi_map_free(&agent->quotas.by_source);
    vbi_map_free(&agent->wireups.by_name);
    vbi_loop_close(&agent->loop);
    vb_host_free(agent->host);
    free(agent->ports);
}
