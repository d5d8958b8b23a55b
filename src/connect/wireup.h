/*
 * A wireup: one run of the handshake, and then the keep-alives of the link that it made.
 *
 * This file has its record, its channels and its end. wireup_steps.c runs the handshake.
 */
#pragma once

#include "connect/handshake.h"
#include "connect/quota.h"
#include "connect/session.h"

/* Handshake messages that may be lost are repeated, at first soon. */
#define VBI_RETRY_FIRST_NS (20 * VBI_MS)
#define VBI_RETRY_MAX_NS (200 * VBI_MS)

/* A connection method opens a channel for the request and the reply, which name the queue pairs. */
struct vbi_method {
    enum vbi_method_id id;
    enum vbi_transport_id transport;
    const struct vbi_socket_calls *socket_calls; /* if it runs over a socket */
    /* `dial` and `join` return 0 when done, or VB_EAGAIN if they will feed the wireup later. */
    int (*dial)(struct vbi_wireup *wireup);    /* leads to VBI_IN_CHANNEL_UP */
    int (*join)(struct vbi_wireup *wireup);    /* leads to VBI_IN_JOINED; optional, like the rest */
    void (*settle)(struct vbi_wireup *wireup); /* the handshake is over */
    bool (*is_busy)(const struct vbi_wireup *wireup); /* so its queue pairs cannot be freed yet */
    void (*release)(struct vbi_wireup *wireup);
    /* What goes with the offer in a request or a reply, and what comes with the peer's. */
    void (*enclose)(struct vbi_wireup *wireup, struct vbi_message *message);
    int (*check_enclosed)(const struct vbi_wireup *wireup, const struct vbi_message *message);
    int (*take_enclosed)(struct vbi_wireup *wireup, const struct vbi_message *message);
};

/* Why a closed wireup is kept. */
enum vbi_afterwards {
    VBI_NOT_KEPT,
    VBI_PARKED,    /* it was the main one, and holds its channel open until there is another */
    VBI_LINGERING, /* it was turned away, and answers a repeated request in the same way */
    VBI_EVICTED,   /* the same, without a slot */
};

/* What a dialler has found at the port that it dialled, if not its peer. */
enum vbi_absence {
    VBI_NOT_ABSENT,
    VBI_MAYBE_ABSENT, /* something that hung up, kept silent or spoke another protocol */
    VBI_ABSENT,       /* a refusal, or another Verbena process */
};

struct vbi_wireup {
    struct vbi_agent *agent;
    struct vbi_session *session; /* an acceptor has none until its request is admitted */
    struct vbi_node node, session_node;
    struct vbi_slot slot; /* an acceptor's, until it is connected */
    uint64_t name;        /* random; the peer's differs in the lowest bit */
    enum vbi_state state, previous;
    enum vbi_afterwards afterwards;
    bool is_dialler, is_main, uses_xrc;
    bool is_pending; /* it is an attempt under way */
    bool is_sibling; /* it began beside another; see attempts.h */
    uint8_t sibling;
    bool has_path; /* the peer's port has been resolved */
    bool dials_spare;
    enum vbi_absence absence;
    uint8_t traffic_slot; /* its link's */
    bool was_connected;   /* its link went to the data path */
    bool is_confirmed;    /* the dialler is known to have taken its link into use */
    bool resumes, owes_profile, is_put_on_hold, has_sent_bye;

    struct vbi_route route;         /* the acceptor fills in only the method and the two ports */
    struct vbi_port_name peer_port; /* as the peer named it */
    struct vbi_device *device;
    const struct vbi_device *described_card; /* under shm and tcp, the one that `path` starts at */
    struct vbi_path path;
    struct vbi_link *link; /* until it is handed over */
    struct vbi_link_offer peer_offer;
    struct vbi_link_address address; /* the link's, once that is handed over */
    uint64_t peer_xrc_domain;
    uint8_t peer_transports; /* at the acceptor */
    uint64_t listener_token; /* of the listener whose port it arrived at, or 0 */

    const struct vbi_method *method;
    struct vbi_socket *socket; /* oob, shm and tcp */
    unsigned addresses_tried;  /* 1 while it is at the address where the peer last answered */
    bool is_forwarded;
    struct { /* tcp's second socket */
        struct vbi_socket *socket;
        unsigned tries;
        bool is_attached, was_refused;
    } data;
    struct vbi_cm *cm; /* rdmacm */
    struct vbi_control *control;
    struct vbi_ud_address *destination;
    bool may_send; /* an RC control channel is up, and on iWARP the dialler has spoken first */

    struct vbi_timer timer;
    int64_t step_ns, deadline, retry_ns;
    int64_t offer_held_since;          /* 0 unless its request or reply has yet to be sent */
    const struct vbi_message *message; /* the one being handled */
    struct {                           /* of keepalive.c */
        int64_t heard_at, checked_at;
        unsigned unanswered;
        uint16_t sent, told; /* the news in the last ping, and in the last that was answered */
        bool awaits_pong;
    } keepalive;

    struct vbi_error failure;
    enum vbi_reason reason;
    uint8_t reject_flags, peer_flags; /* of our rejection, and of the peer's */
    bool peer_knows;
    bool is_declined; /* by the peer or by a setting, so waiting for a path would not mend it */
    struct vbi_notice *handover, *loss; /* allocated in advance, so that posting cannot fail */
};

static inline bool vbi_wireup_is_rdma(const struct vbi_wireup *wireup)
{
    return wireup->method->transport == VBI_VERBS;
}

/* Whether its control channel is one of datagrams. */
static inline bool vbi_wireup_is_lossy(const struct vbi_wireup *wireup)
{
    return wireup->destination;
}

/* The ports of the peer's that the method of @wireup dials; none for udcm and shm. */
struct vbi_listen_ports vbi_wireup_peer_ports(const struct vbi_wireup *wireup);

/* A wireup stays in memory until the loop's next round, even if a call below closes it. */
int vbi_wireup_create(struct vbi_agent *agent, uint64_t name, const struct vbi_method *method,
                      struct vbi_wireup **wireup);
void vbi_wireup_join_session(struct vbi_wireup *wireup, struct vbi_session *session);

/* Stop counting @wireup as an attempt under way. Returns whether it was one. */
bool vbi_wireup_end_attempt(struct vbi_wireup *wireup);

/*
 * Hand on the links of failed first attempts on which the peer may have sent: that of the wireup
 * @first_link to have its messages received, and the others to be freed.
 */
void vbi_wireups_settle_unproven(struct vbi_session *session, uint64_t first_link);

/* Once device and path are known: build the link; open the control channel; aim it at the peer. */
int vbi_wireup_make_link(struct vbi_wireup *wireup, unsigned lanes_max);
int vbi_wireup_open_control(struct vbi_wireup *wireup);
int vbi_wireup_address_control(struct vbi_wireup *wireup, uint32_t qpn);

/* Keep what the peer says of its own port. */
void vbi_wireup_name_peer(struct vbi_wireup *wireup, const struct vbi_port_name *peer);

/*
 * Address @message to the peer's wireup, and send it by the channel that its type uses. Only a
 * message with descriptors can fail, as vbi_socket_send() says; other failures show later.
 */
int vbi_wireup_send(struct vbi_wireup *wireup, struct vbi_message *message);
void vbi_wireup_send_reject(struct vbi_wireup *wireup, struct vbi_wireup *through);

/* Send its session's BYE, unless that has gone already by a channel that loses nothing. */
void vbi_wireup_send_bye(struct vbi_wireup *wireup);

/* Give the wireup's connected link to the data path. */
void vbi_wireup_hand_over(struct vbi_wireup *wireup);

/* End @wireup with this thread's last failure. The handshake's table calls the second. */
void vbi_wireup_fail(struct vbi_wireup *wireup, int code, enum vbi_reason reason);
void vbi_wireup_close(struct vbi_wireup *wireup);

/* End @wireup, or free one that is closed, without counting that as a failure of its session. */
void vbi_wireup_abandon(struct vbi_wireup *wireup, enum vbi_reason reason, const char *text);

/* The same, after sending the BYE of its finished session. */
void vbi_wireup_leave(struct vbi_wireup *wireup);

/* The peer's end of its channel has closed, as it does when a process dies. */
void vbi_wireup_on_hang_up(struct vbi_wireup *wireup, int64_t grace_ns);

/* Queue a closed wireup to be freed; and free those in the queue. */
void vbi_wireup_retire(struct vbi_wireup *wireup);
void vbi_wireups_sweep(struct vbi_timer *sweeper);
