/* A session: one connection, across all the rails that it will ever have. Only its dialler redials.
 */
#ifndef VBI_SESSION_H
#define VBI_SESSION_H

#include "connect/wireup.h"
#include "protocol/conn.h"

#include <verbena/endpoint.h>

/* What one end allows and offers. */
struct vbi_terms {
    struct vbi_methods methods;
    char *ports;
    uint64_t max_message;
    uint8_t data[VB_DATA_MAX];
    size_t data_len;
    struct vbi_rail_listener
        *rail_listener; /* where the peer dials this end; NULL if it never does */
};

/* Free the copy's `ports` when done. */
int vbi_terms_copy(struct vbi_terms *copy, const struct vbi_terms *terms);

struct vbi_session {
    struct vbi_agent *agent;
    struct vbi_node node; /* until it is over */
    struct vbi_node queue_node;
    unsigned refs;
    void *owner;                 /* the endpoint; only the user's thread touches this */
    bool was_unclaimed;          /* likewise: no endpoint could be made when one was needed */
    struct vbi_service *service; /* its group, or its listener until it has an owner */
    int rank;                    /* the peer's, or -1 */
    struct vbi_terms terms;

    uint64_t id;
    uint32_t attempt;
    bool is_dialler, is_over;
    bool is_wanted;    /* the program has used this rank */
    bool is_undecided; /* a VB_ASK listener has yet to answer */
    bool is_announced; /* the data path knows of it */
    bool was_connected, wants_rails, holds_window;
    struct vbi_list rails;
    struct vbi_wireup *main, *pending; /* the main rail, and the attempt at one */

    struct vbi_timer timer;
    int64_t timeout_ns;         /* of the first connect */
    int64_t deadline, close_by; /* VBI_NEVER if there is none */
    int64_t heard_at, next_try_at, pause_ns;

    /* The dialler's. */
    struct vbi_target *target; /* NULL for a rank */
    struct vbi_search *search;
    struct vbi_profile *peer;
    uint64_t token, peer_guid;
    union vbi_sockaddr door; /* where TCP last reached the peer */
    bool door_is_silent;
    bool was_declined; /* for a reason that waiting would not mend */
    unsigned rounds;   /* of the first connect, in which every path was down */
    unsigned next_door, silent_tries;
    struct vbi_socket *greeted; /* the socket that brought the profile, which oob can use */
    struct vbi_plan plan;
    struct vbi_route lost_route;

    char name[VBI_PEER_NAME_MAX];
    const char *method;
    char *notes;
    uint8_t peer_data[VB_DATA_MAX];
    size_t peer_data_len;

    struct vbi_error setback; /* the most telling failure so far */
    struct vbi_error end;
    bool knows_expected;
    uint32_t expected; /* the peer's next frame, from its farewell */
    struct vbi_notice *end_notice;
    struct vbi_message *farewell; /* see farewell.h */
    struct vbi_notice *claim;     /* see claim.h; until it is answered */
    uint64_t claimed_region;
};

/* It holds a reference to itself until it is over. */
int vbi_session_create(struct vbi_agent *agent, const struct vbi_terms *terms,
                       struct vbi_session **session);

/* NULL does nothing. */
void vbi_session_drop(struct vbi_session *session);

/* Start connecting: to @target, or else to the session's rank unless that is dialling us. */
int vbi_session_dial(struct vbi_session *session, const struct vbi_target *target);

/* A VB_ASK listener says yes. */
void vbi_session_accept(struct vbi_session *session);

/* The data path has lost the link of the rail with this name. */
void vbi_session_lose_rail(struct vbi_session *session, uint64_t name);
void vbi_session_want_rails(struct vbi_session *session);

/* Have it fail at @deadline if it is not over by then. */
void vbi_session_close_by(struct vbi_session *session, int64_t deadline);

/* End it, and tell the peer. @expected is the next frame that this end would have taken. */
void vbi_session_finish(struct vbi_session *session, enum vbi_reason reason, const char *text,
                        const uint32_t *expected);

/* End it with this thread's last failure, and tell the data path too. */
void vbi_session_fail(struct vbi_session *session, int code);

/* Keep a line on what was passed over, unless it is there already. */
VBI_PRINTF(2, 3) void vbi_session_note(struct vbi_session *session, const char *format, ...);

/* Look again at what to do next, at @when or at a deadline if that is sooner. */
void vbi_session_wake_at(struct vbi_session *session, int64_t when);

/* From its rails and the agent. */
void vbi_session_add_rail(struct vbi_session *session, struct vbi_wireup *rail);
void vbi_session_rail_up(struct vbi_session *session, struct vbi_wireup *rail);
void vbi_session_rail_down(struct vbi_session *session, struct vbi_wireup *rail);
int vbi_session_hear_reply(struct vbi_session *session, const struct vbi_message *reply);
void vbi_session_hear_farewell(struct vbi_session *session, struct vbi_wireup *rail,
                               const struct vbi_message *farewell);
void vbi_session_hear_of_ports(struct vbi_session *session);

/* The peer's end of @rail's pipe has closed, as it does when a process dies. */
void vbi_session_hear_hang_up(struct vbi_wireup *rail, int64_t benefit_of_doubt_ns);

#endif
