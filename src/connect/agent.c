#include "connect/agent.h"

#include "base/log.h"
#include "connect/control.h"
#include "connect/farewell.h"
#include "connect/health.h"
#include "connect/quota.h"
#include "connect/rail_listener.h"
#include "connect/rdmacm.h"
#include "connect/scout.h"
#include "connect/service.h"
#include "connect/session.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

void vbi_agent_survey(struct vbi_agent *agent, int64_t max_age_ns)
{
    const vb_host *host;
    if (vbi_now() - agent->surveyed_at < max_age_ns || vb_discover(&host) < 0)
        return;
    vb_host_free(agent->host);
    agent->host = host;
    agent->surveyed_at = vbi_now();
}

struct vbi_device *vbi_agent_device(struct vbi_agent *agent, const vb_port *port, const char *ports)
{
    if (!port || !vbi_port_selected(agent->ports, port) || !vbi_port_selected(ports, port))
        return NULL;
    struct vbi_device *device = vbi_domain_device(agent->worker->domain, port->device->name);
    return device && !agent->cards[device->index].is_dead ? device : NULL;
}

const vb_port *vbi_agent_port(const struct vbi_agent *agent, unsigned card, unsigned number)
{
    const struct vbi_domain *domain = agent->worker->domain;
    if (card >= domain->device_count || agent->cards[card].is_dead)
        return NULL;
    VBI_WALK_PORTS (port, agent->host) {
        if (port->number == number && !strcmp(port->device->name, domain->devices[card]->name))
            return port;
    }
    return NULL;
}

bool vbi_agent_has_xrc(const struct vbi_agent *agent, const struct vbi_device *device)
{
    return vbi_verbs_xrc_domain(agent->iface) && device->capabilities & VB_CAN_XRC;
}

static void review_ports(struct vbi_agent *agent)
{
    for (struct vbi_card_watch *card = agent->cards;
         card < agent->cards + agent->worker->domain->device_count; card++)
        if ((card->is_dead = card->device->has_failed))
            vbi_unwatch(&agent->loop, &card->events);
    vbi_agent_survey(agent, 0);
    vbi_wireups_check_ports(agent);
    VBI_EACH (session, &agent->sessions, struct vbi_session, node)
        vbi_session_hear_of_ports(session);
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
    VBI_EACH (rail, &agent->rails, struct vbi_wireup, node)
        vbi_wireup_postpone(rail, span_ns);
}

int vbi_agent_open(struct vbi_agent *agent, struct vbi_worker *worker, const vb_host *host,
                   const char *ports, const struct vbi_methods *methods)
{
    *agent = (struct vbi_agent){.worker = worker,
                                .iface = worker->ifaces[VBI_VERBS],
                                .timeout_ns = worker->tuning.timeout_ms * VBI_MS,
                                .methods = *methods,
                                .incarnation = vbi_random(),
                                .host = host,
                                .surveyed_at = vbi_now(),
                                .port_news = {worker->domain->port_news_fd, on_port_news},
                                .sweeper.fire = vbi_wireups_sweep};
    struct vbi_list *lists[] = {&agent->controls,     &agent->callers,     &agent->services,
                                &agent->sessions,     &agent->rails,       &agent->queued,
                                &agent->notices,      &agent->spent_rails, &agent->scouts,
                                &agent->port_watches, &agent->quotas,      &agent->rail_listeners};
    for (size_t i = 0; i < VBI_COUNT(lists); i++)
        vbi_list_init(lists[i]);
    int rc = vbi_loop_open(&agent->loop, agent->timeout_ns / 4, on_stall);
    if (rc == 0 && ports && !(agent->ports = strdup(ports)))
        rc = vbi_no_memory();
    if (rc == 0)
        rc = vbi_watch(&agent->loop, &agent->port_news, EPOLLIN | EPOLLET);
    for (unsigned i = 0; i < worker->domain->device_count && rc == 0; i++) {
        struct vbi_device *device = worker->domain->devices[i];
        agent->cards[i] =
            (struct vbi_card_watch){agent, device, .events = {device->event_fd, on_card_event},
                                    .is_dead = device->has_failed};
        rc = vbi_watch(&agent->loop, &agent->cards[i].events, EPOLLIN);
    }
    return rc < 0 ? rc : vbi_loop_start(&agent->loop);
}

void vbi_agent_stop(struct vbi_agent *agent)
{
    struct vbi_loop *loop = &agent->loop;
    vbi_farewells_await(agent);
    vbi_loop_enter(loop);
    for (struct vbi_service *service;
         (service = VBI_TAKE(&agent->services, struct vbi_service, node));)
        vbi_service_close(service);
    for (struct vbi_session *session;
         (session = VBI_TAKE(&agent->sessions, struct vbi_session, node));)
        vbi_session_finish(session, VBI_WHY_GONE, "it closed its context", NULL);
    vbi_loop_leave(loop);

    /* A peer that has our last messages must also learn that it is connected, to read them. */
    vbi_loop_enter(loop);
    while (loop->is_running && vbi_wireups_are_confirming(agent))
        pthread_cond_wait(&loop->stepped, &loop->lock);
    vbi_loop_leave(loop);
    vbi_loop_stop(loop);
    vbi_scouts_recall(agent);

    for (struct vbi_wireup *rail; (rail = VBI_FIRST(&agent->rails, struct vbi_wireup, node));)
        vbi_wireup_abandon(rail, VBI_WHY_GONE, "it closed its context");
    vbi_wireups_sweep(&agent->sweeper);
}

void vbi_agent_close(struct vbi_agent *agent)
{
    vbi_rail_listeners_close(agent);
    vbi_controls_close(agent);
    vbi_cm_close(agent);
    vbi_map_free(&agent->accepted);
    vbi_map_free(&agent->quotas_by_source);
    vbi_map_free(&agent->rails_by_name);
    vbi_loop_close(&agent->loop);
    vb_host_free(agent->host);
    free(agent->ports);
}

void vbi_agent_post(struct vbi_agent *agent, struct vbi_notice *notice, enum vbi_notice_kind kind,
                    struct vbi_session *session)
{
    notice->kind = kind;
    notice->session = session;
    if (session)
        session->refs++;
    if (notice->quota) {
        notice->quota->refs++;
        notice->quota->discards++;
        agent->caller_discards++;
    } else {
        agent->discards += kind == VBI_NOTICE_DISCARD;
    }
    vbi_append(&agent->notices, &notice->node);
    vbi_worker_signal(agent->worker);
}

struct vbi_notice *vbi_agent_take(struct vbi_agent *agent)
{
    vbi_loop_enter(&agent->loop);
    struct vbi_notice *notice = VBI_TAKE(&agent->notices, struct vbi_notice, node);
    vbi_loop_leave(&agent->loop);
    return notice;
}

void vbi_notice_free(struct vbi_agent *agent, struct vbi_notice *notice)
{
    vbi_loop_enter(&agent->loop);
    vbi_session_drop(notice->session);
    if (notice->quota) {
        agent->caller_discards--;
        notice->quota->discards--;
        vbi_quota_drop(agent, notice->quota);
    } else {
        agent->discards -= notice->kind == VBI_NOTICE_DISCARD;
    }
    vbi_loop_leave(&agent->loop);
    free(notice);
}
