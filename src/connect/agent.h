/*
 * The connecting half of a context: what its private thread owns.
 *
 *   service   a listener or a group: where requests arrive
 *   session   one connection, across all the links that it will ever have
 *   rail      one run of the handshake, and then the keep-alives of the link that it made
 *
 * Links reach the data path as notices in one queue. Except where a call says otherwise, hold the
 * loop's lock.
 */
#ifndef VBI_AGENT_H
#define VBI_AGENT_H

#include "base/error.h"
#include "connect/loop.h"
#include "connect/profile.h"
#include "discover/discover.h"
#include "protocol/worker.h"
#include "transport/verbs/iface.h"

enum vbi_notice_kind {
    VBI_NOTICE_REQUEST,     /* a VB_ASK listener has a caller */
    VBI_NOTICE_LINK,        /* connected: adopt it */
    VBI_NOTICE_DISCARD,     /* never connected: free it, once any session has what came on it */
    VBI_NOTICE_LOST,        /* give up the link of this rail */
    VBI_NOTICE_ATOMIC_CARD, /* the peer has answered a claim */
    VBI_NOTICE_END,         /* the session's `end` says why */
};

struct vbi_notice {
    struct vbi_node node;
    enum vbi_notice_kind kind;
    struct vbi_session *session; /* holds a reference; NULL for a discard */
    struct vbi_link *link;
    uint64_t rail;
    uint8_t card;
    struct vbi_quota *quota; /* that a discard counts against, if a peer began its handshake */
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

struct vbi_agent {
    struct vbi_loop loop;
    struct vbi_worker *worker;
    struct vbi_iface *iface; /* of the verbs transport */
    int64_t timeout_ns;
    char *ports;
    struct vbi_methods methods;
    uint64_t incarnation;

    const vb_host *host; /* replaced when a port changes */
    int64_t surveyed_at;
    struct vbi_card_watch cards[VBI_DEVICES_MAX];
    struct vbi_watch port_news;
    struct vbi_list port_watches;
    struct vbi_list controls;
    struct vbi_reassembly *reassembly;

    struct rdma_event_channel *cm_channel;
    struct vbi_watch cm_watch;
    struct vbi_list rail_listeners;
    struct vbi_list callers; /* vbi_socket: accepted, and has not asked to connect yet */
    unsigned caller_count;

    struct vbi_list services, sessions;
    struct vbi_map accepted; /* sessions of listeners, by id */
    struct vbi_list rails;
    struct vbi_map rails_by_name;
    struct vbi_list spent_rails; /* closed, and freed once nothing on the stack can refer to them */
    struct vbi_timer sweeper;
    struct vbi_list scouts;
    unsigned scout_count;
    unsigned accepting;       /* rails whose handshake a peer began and has not finished */
    unsigned evicted;         /* rails that linger after giving up their slot */
    unsigned discards;        /* links of our own attempts that the data path has yet to free */
    unsigned caller_discards; /* the same of handshakes that peers began */
    struct vbi_list quotas;
    struct vbi_map quotas_by_source;
    unsigned dialing;       /* sessions within the window */
    struct vbi_list queued; /* vbi_session: waits for the window */
    int64_t last_connected_at;

    struct vbi_list notices;
};

/* Takes over @host. Neither call needs the lock, and after a failure too the second must follow. */
int vbi_agent_open(struct vbi_agent *agent, struct vbi_worker *worker, const vb_host *host,
                   const char *ports, const struct vbi_methods *methods);

/* Ends every session and stops the thread. Notices may remain, and need their owner's attention. */
void vbi_agent_stop(struct vbi_agent *agent);
void vbi_agent_close(struct vbi_agent *agent);

/* Takes over @notice. */
void vbi_agent_post(struct vbi_agent *agent, struct vbi_notice *notice, enum vbi_notice_kind kind,
                    struct vbi_session *session);

/* Without the lock: the oldest notice or NULL, and the way to free it. */
struct vbi_notice *vbi_agent_take(struct vbi_agent *agent);
void vbi_notice_free(struct vbi_agent *agent, struct vbi_notice *notice);

/* Cards raise no event when an IPoIB or iWARP address changes, so a snapshot also ages. */
#define VBI_SURVEY_AGE_NS (2000 * VBI_MS)

/* Take a new snapshot of the ports, unless the last is younger than @max_age_ns. */
void vbi_agent_survey(struct vbi_agent *agent, int64_t max_age_ns);

/* The card of a port that the context may use and that @ports selects; else NULL. */
struct vbi_device *vbi_agent_device(struct vbi_agent *agent, const vb_port *port,
                                    const char *ports);

/* NULL if the snapshot has no such port. */
const vb_port *vbi_agent_port(const struct vbi_agent *agent, unsigned card, unsigned number);

/* Whether links on @device would use XRC, if the peer agrees. */
bool vbi_agent_has_xrc(const struct vbi_agent *agent, const struct vbi_device *device);

#endif
