/*
 * A session: one connection, across all the links that it will ever have. Only its dialler redials.
 *
 * This file has its record. lifecycle.c creates it and keeps it connected, and ending.c ends it.
 */
#pragma once

#include "connect/route.h"
#include "connect/service.h"
#include "protocol/conn.h"

#define VBI_PAUSE_MAX_NS (200 * VBI_MS) /* between two attempts */

/* Links of one session that may wait for the data path to take them. */
enum {
    VBI_UNADOPTED_MAX = 8, /* over shm and tcp, where each holds descriptors */
    VBI_UNADOPTED_RDMA_MAX = 4 * VBI_RAILS_MAX,
    /* Further rails stop sooner, so that one which keeps failing leaves room for recovery. */
    VBI_UNADOPTED_RAILS_MAX = VBI_UNADOPTED_RDMA_MAX / 2
};

enum vbi_session_state {
    VBI_SESSION_CONNECTING,
    VBI_SESSION_ASKING,    /* a VB_ASK listener has yet to answer */
    VBI_SESSION_CONNECTED, /* or recovering, while it has no main wireup */
    VBI_SESSION_OVER,
};

/* Whether a method dials the peer's spare port, in place of its listener's own. */
struct vbi_spare {
    bool has_answered; /* so every route dials it */
    uint64_t pair;     /* the one route that tries it meanwhile, or 0 */
    bool was_refused;  /* that route, at the listener's port */
};

struct vbi_session {
    struct vbi_agent *agent;
    struct vbi_node node; /* until it is over */
    unsigned refs;
    void *owner;                 /* the endpoint; only the data path touches this */
    bool was_unclaimed;          /* likewise: no endpoint could be made when one was needed */
    struct vbi_service *service; /* its group, or its listener until it has an owner */
    int rank;                    /* the peer's, or -1 */
    struct vbi_terms terms;

    enum vbi_session_state state;
    uint64_t id;
    uint32_t attempt;
    uint64_t retries; /* attempts that have failed */
    bool is_dialler, wants_rails;
    bool is_wanted;    /* the program has used this rank */
    bool is_announced; /* the data path knows of it */
    struct vbi_list wireups;
    struct vbi_wireup *main;               /* of the main link */
    unsigned pending;                      /* its wireups that are attempts under way */
    unsigned unadopted;                    /* links that the data path has yet to take */
    uint64_t awaited_siblings, first_link; /* at the acceptor; see handshake.h and message.h */
    atomic_bool *traffic;                  /* its connection's `heard`, while it has one */

    struct vbi_timer timer;
    int64_t timeout_ns;         /* of the first connect */
    int64_t deadline, close_by; /* VBI_NEVER if there is none */
    int64_t heard_at, next_try_at, pause_ns;

    char name[VBI_PEER_NAME_MAX];
    struct vbi_profile *peer; /* at the dialler */
    uint64_t token, peer_guid;
    uint8_t peer_data[VB_DATA_MAX];
    size_t peer_data_len;
    enum vbi_transport_id transport; /* until it is connected, the one that is being tried */
    struct vbi_error shm;            /* of choice.c: why shm is ruled out */
    const char *method;
    char *notes;
    struct vbi_error failure; /* the most informative failure so far */

    struct {                           /* of dial.c and search.c */
        struct vbi_target *target;     /* NULL for a rank */
        union vbi_sockaddr *addresses; /* that the target gives */
        unsigned address_count;
        struct vbi_search *search;
        struct vbi_plan plan;
        struct vbi_route lost_route;
        unsigned rounds; /* of the first connect, in which every path was down */
        unsigned silent_tries;
        int64_t missing_since; /* when a rank's profile was first found missing, or 0 */
        bool was_declined;     /* for a reason that waiting would not mend */
        bool has_path;         /* a route was resolved, whatever came of it */
        bool was_refused;      /* tcp: by the peer's host, so nothing listens at its port */
        bool avoids_ud;        /* the peer has said that its card has none */
        struct vbi_spare spare[VBI_ALL_METHODS];
        struct vbi_list unproven;  /* vbi_notice: links on which the peer may have sent */
        uint32_t unproven_attempt; /* the last that left one */
    } dial;
    struct {                      /* of await_server.c */
        int64_t since, round_at;  /* 0 unless it waits for its server */
        struct vbi_error failure; /* of the last round */
        uint64_t suspect;         /* the incarnation of the last server with which a round failed */
    } await;
    struct { /* of window.c */
        struct vbi_node node;
        struct vbi_window *of_peer, *shared; /* in which it has a place */
        int64_t entered_at;                  /* the shared one, or that of this host */
        int64_t due_at;                      /* its deadline before it was queued */
        bool has_had_turn;
    } window;
    struct { /* of attempts.c */
        uint8_t width, sibling, tier;
        bool is_in_doubt; /* of its first route */
        int64_t widen_at;
        int64_t began_at; /* the first try for the main link that is wanted now, or 0 */
    } race;
    struct {                 /* of add_rails.c */
        uint8_t most;        /* that it has had */
        uint8_t free_rounds; /* that may start though nothing has happened */
        uint8_t peer_epoch;  /* the last that a keep-alive gave */
        bool was_in_doubt;   /* a pair failed, and not for want of a path */
        bool has_traffic, awaits_traffic;
    } rails;
    struct { /* of lifecycle.c */
        int64_t lost_at, due_at;
        uint32_t peer_sessions; /* that the peer has said may need to recover before this one */
        unsigned others_before; /* the agent's recoveries when it lost its link */
    } recovery;
    struct {                        /* of the methods oob and tcp */
        union vbi_sockaddr address; /* where TCP last reached the peer, or a forwarder to it */
        bool is_silent, may_be_lost;
        unsigned next;             /* of the peer's other addresses */
        struct vbi_socket *socket; /* that brought the profile */
    } tcp;
    struct { /* of keepalive.c, until the peer has answered */
        struct vbi_notice *notice;
        uint64_t region;
    } claim;
    struct { /* of ending.c */
        struct vbi_error cause;
        bool knows_expected;
        uint32_t expected; /* the peer's next frame, from its BYE */
        struct vbi_notice *notice;
        struct vbi_message *bye;
    } end;
};

/* NULL does nothing. */
void vbi_session_drop(struct vbi_session *session);

/* Keep a line on what was passed over, unless it is there already. */
VBI_PRINTF(2, 3) void vbi_session_note(struct vbi_session *session, const char *format, ...);

/* Name a session of a group so that a user can find the process. @host may be empty. */
void vbi_session_name_rank(struct vbi_session *session, const char *host, size_t host_len);

int vbi_session_learn_profile(struct vbi_session *session, struct vbi_bytes profile);

/* Fail if @session may have no further link of this kind until the data path takes some. */
int vbi_session_check_room(const struct vbi_session *session, bool is_main);

/* Stop counting @session against its listener's backlog. */
void vbi_session_leave_backlog(struct vbi_session *session);

/* Set the session's timer to @when, or to one of its deadlines if that is sooner. */
void vbi_session_wake_at(struct vbi_session *session, int64_t when);

/* The same with exponential back-off, from @first_ns up to @most_ns. */
void vbi_session_back_off(struct vbi_session *session, int64_t first_ns, int64_t most_ns);

/* Fail @session at @deadline if it has not ended by then. */
void vbi_session_close_by(struct vbi_session *session, int64_t deadline);

/* The time for recovery: the timeout, and more if the peer has many connections to recover. */
int64_t vbi_session_recovery_span(const struct vbi_session *session);

/* Whether an awaited server has given its profile, and was not met before in a round that failed.
 */
static inline bool vbi_session_doubts_server(const struct vbi_session *session)
{
    return session->await.since && session->state == VBI_SESSION_CONNECTING && session->peer &&
           session->peer->incarnation != session->await.suspect;
}
