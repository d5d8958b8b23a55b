/*
 * The connection management agent of a context: what its private thread owns.
 *
 *   service   a listener or a group: where requests arrive
 *   session   one connection, across all the links that it will ever have
 *   wireup    one run of the handshake, and then the keep-alives of the link that it made
 *
 * Links reach the data path as notices in one queue. Except where a call says otherwise, hold the
 * loop's lock.
 */
#pragma once

#include "base/loop.h"
#include "connect/port_range.h"
#include "connect/profile.h"
#include "connect/transports.h"
#include "discover/discover.h"
#include "protocol/worker.h"
#include "transport/verbs/iface.h"

struct vbi_agent;
struct vbi_terms;
struct vbi_wireup;

/* The events that the lower files of this folder raise for the upper ones. See thread.c. */
struct vbi_agent_events {
    /* On a control channel: @wireup's own, or a port's if that is NULL. */
    void (*received)(struct vbi_agent *agent, struct vbi_wireup *wireup,
                     const struct vbi_message *message);
    /* Write this context's profile as @terms narrow it, and return its length. */
    size_t (*describe)(struct vbi_agent *agent, const struct vbi_terms *terms, uint64_t token,
                       bool in_group, uint8_t bytes[VBI_PROFILE_MAX]);
    /* Find or create the session of @wireup. On failure, set wireup->reason. */
    int (*requested)(struct vbi_wireup *wireup, const struct vbi_message *request);
    void (*connected)(struct vbi_wireup *wireup);
    void (*closed)(struct vbi_wireup *wireup);
    void (*received_bye)(struct vbi_wireup *wireup, const struct vbi_message *bye);
};

struct vbi_card_watch {
    struct vbi_agent *agent;
    struct vbi_device *device;
    struct vbi_watch events, completions;
    struct vbi_ud_channel *channel;
    bool is_dead;
};

/* Called whenever a port of the context may have changed. */
struct vbi_port_watch {
    struct vbi_node node;
    void (*changed)(struct vbi_port_watch *watch);
};

/* Limits how many sessions dial at once. */
struct vbi_window {
    unsigned used;
    struct vbi_list urgent, queued; /* the sessions that wait for a place */
    uint64_t peer;                  /* its key, if it is one peer's */
};

struct vbi_agent {
    struct vbi_loop loop;
    const struct vbi_agent_events *events;
    struct vbi_worker *worker;
    struct vbi_iface *iface; /* of the verbs transport; NULL without that */
    int64_t timeout_ns;
    char *ports;
    struct vbi_methods methods;
    uint8_t transports;
    struct vbi_port_range tcp_ports;
    uint64_t incarnation;

    const vb_host *host; /* replaced when a port changes */
    int64_t refreshed_at;
    uint8_t ports_epoch; /* counts the changes of ports */
    struct vbi_card_watch cards[VBI_DEVICES_MAX];
    struct vbi_watch port_news;
    struct vbi_list port_watches;

    struct vbi_list services, sessions, rail_listeners, controls, path_lookups, notices;
    struct vbi_map accepted; /* sessions of listeners, by id */
    struct vbi_reassembly *reassembly;
    unsigned session_count;
    unsigned discards; /* links of our own attempts that the data path has yet to free */

    struct { /* of wireup.c */
        struct vbi_list all;
        struct vbi_map by_name;
        struct vbi_list spent; /* closed, and freed once nothing on the stack can refer to them */
        struct vbi_timer sweeper;
        unsigned evicted;
    } wireups;
    struct { /* of quota.c */
        struct vbi_list all;
        struct vbi_map by_source;
        unsigned handshakes, discards;
        unsigned over_sockets; /* of the handshakes */
    } quotas;
    struct { /* of window.c */
        struct vbi_window connects, reconnects;
        struct vbi_map by_peer; /* vbi_window, by incarnation */
        int64_t last_progress_at;
    } windows;
    struct {                /* of attempts.c */
        unsigned siblings;  /* under way beside another of their session */
        uint8_t worked[32]; /* a bit, by hash, for each pair of ports that has carried a link */
    } attempts;
    struct { /* of lifecycle.c */
        unsigned count;
        int64_t last_at;
    } recoveries;
    struct { /* of ending.c: the last that listeners refused, whose siblings may yet come */
        struct vbi_refusal {
            uint64_t session;
            uint32_t attempt;
        } at[64];
        unsigned count;
    } refusals;
    struct { /* of callers.c: accepted, and have not asked to connect yet */
        struct vbi_list sockets;
        unsigned count;
    } callers;
    struct { /* of rdmacm.c */
        struct rdma_event_channel *channel;
        struct vbi_watch watch;
    } cm;
};

/* Cards raise no event when an IPoIB or iWARP address changes, so a snapshot also ages. */
#define VBI_SNAPSHOT_AGE_NS (2000 * VBI_MS)

/* Take a new snapshot of the ports, unless the last is younger than @max_age_ns. */
void vbi_agent_refresh(struct vbi_agent *agent, int64_t max_age_ns);

/* The card of a port that the context may use and that @ports selects; else NULL. */
struct vbi_device *vbi_agent_device(struct vbi_agent *agent, const vb_port *port,
                                    const char *ports);

/* NULL if the snapshot has no such port. */
const vb_port *vbi_agent_port(const struct vbi_agent *agent, unsigned card, unsigned number);

/* 0 if the context does not use XRC. */
uint64_t vbi_agent_xrc_domain(const struct vbi_agent *agent);

/* Whether links on @device would use XRC, if the peer agrees. */
bool vbi_agent_has_xrc(const struct vbi_agent *agent, const struct vbi_device *device);

/* The card of the first such port that works, or NULL. */
struct vbi_device *vbi_agent_working_device(struct vbi_agent *agent, const char *ports);
