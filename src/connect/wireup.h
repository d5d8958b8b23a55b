/* A rail: one run of the handshake, and then the keep-alives of the link that it made. */
#ifndef VBI_WIREUP_H
#define VBI_WIREUP_H

#include "connect/handshake.h"
#include "connect/route.h"

struct vbi_socket;

struct vbi_wireup {
    struct vbi_agent *agent;
    struct vbi_session *session; /* an acceptor has none until its request is admitted */
    struct vbi_node node, session_node;
    struct vbi_quota *quota;    /* an acceptor's, until it is connected */
    struct vbi_node quota_node; /* listed while it holds a handshake slot */
    uint64_t name;              /* random; the peer's differs in the lowest bit */
    enum vbi_state state, previous;
    bool is_dialler, is_main, uses_xrc;
    bool was_connected; /* its link went to the data path */
    bool is_parked;     /* lost, but holds its pipe open until there is another */
    bool lingers;       /* turned away, and remembers that for a while */
    bool is_evicted;    /* it lingers without a slot */
    bool is_confirmed;  /* the dialler is known to have taken its link into use */
    bool has_sent_farewell;
    bool resumes, owes_profile, awaits_pong, is_put_on_hold;

    struct vbi_route route;         /* the acceptor fills in only the method and the two ports */
    struct vbi_port_name peer_port; /* as the peer named it */
    struct vbi_device *device;
    struct vbi_path path;
    struct vbi_scout *scout; /* while the path is looked for */
    struct vbi_link *link;   /* until it is handed over */
    struct vbi_link_offer peer_offer;
    struct vbi_link_address address; /* the link's, once that is handed over */
    uint64_t peer_xrc_domain;
    uint64_t listener_token; /* of the listener whose port it arrived at, or 0 */

    struct vbi_socket *socket; /* oob */
    unsigned doors_tried;
    struct vbi_cm *cm; /* rdmacm */
    struct vbi_control *control;
    struct vbi_ud_address *destination;
    bool may_send; /* on iWARP: the control channel is up, and the dialler has spoken first */

    struct vbi_timer timer;
    int64_t step_ns, deadline, retry_ns, heard_at;
    unsigned unanswered;               /* keep-alives since then */
    const struct vbi_message *message; /* the one being handled */

    struct vbi_error failure;
    enum vbi_reason reason;
    bool peer_knows;
    struct vbi_notice *handover, *loss; /* allocated first, so that telling cannot fail */
};

/* Whether its control channel is one of datagrams. */
static inline bool vbi_wireup_is_lossy(const struct vbi_wireup *rail)
{
    return rail->destination;
}

/* Start a handshake along @route, allowing @step_ns for each step. The session hears the outcome.
 */
int vbi_wireup_dial(struct vbi_session *session, const struct vbi_route *route, bool is_main,
                    int64_t step_ns, struct vbi_wireup **rail);

/* Let the method dial, unless @rc says that no path was found. */
void vbi_wireup_open_pipe(struct vbi_wireup *rail, int rc);

/* A rail for a peer that dials us from @source (see quota.h). VB_EAGAIN if too many do. */
int vbi_wireup_await(struct vbi_agent *agent, uint64_t name, enum vbi_method_id method,
                     const uint8_t source[16], struct vbi_wireup **rail);

/* A rail stays in memory until the loop's next round, whatever these do to it. */
void vbi_wireup_feed(struct vbi_wireup *rail, enum vbi_input input);

/* End it with this thread's last failure. */
void vbi_wireup_fail(struct vbi_wireup *rail, int code, enum vbi_reason reason);

/* End it, or unpark it, without its session drawing conclusions. */
void vbi_wireup_abandon(struct vbi_wireup *rail, enum vbi_reason reason, const char *text);

/* A message has come: through @rail's own pipe, or through a UD queue pair if that is NULL. */
void vbi_wireup_dispatch(struct vbi_agent *agent, struct vbi_wireup *rail,
                         const struct vbi_message *message);

/* Address it to the peer's rail, and send it by the pipe that its type uses. */
void vbi_wireup_send(struct vbi_wireup *rail, struct vbi_message *message);

/* Once device and path are known: build the link; open the control channel; aim it at the peer. */
int vbi_wireup_make_link(struct vbi_wireup *rail, unsigned lanes_max);
int vbi_wireup_open_control(struct vbi_wireup *rail);
int vbi_wireup_aim_control(struct vbi_wireup *rail, uint32_t qpn);

/* Keep what the peer says of its own port. */
void vbi_wireup_name_peer(struct vbi_wireup *rail, const struct vbi_port_name *peer);

/* For wireup_actions.c, which has the handshake's actions. */
vbi_actor vbi_wireup_act;
enum vbi_input vbi_wireup_failing(struct vbi_wireup *rail, int code, enum vbi_reason reason);
void vbi_wireup_start_step(struct vbi_wireup *rail, int64_t span_ns);
void vbi_wireup_hand_over(struct vbi_wireup *rail);
void vbi_wireup_settle(struct vbi_wireup *rail);
void vbi_wireup_close(struct vbi_wireup *rail);

/* Give the step under way so much longer. */
void vbi_wireup_postpone(struct vbi_wireup *rail, int64_t span_ns);

/* Send the farewell of its finished session, and end. */
void vbi_wireup_part(struct vbi_wireup *rail);

/* In oob.c: take over a caller's socket; and close a connected rail's, if descriptors are short. */
void vbi_oob_adopt(struct vbi_wireup *rail, struct vbi_socket *socket);
void vbi_oob_spare_descriptor(struct vbi_wireup *rail);

bool vbi_wireups_are_confirming(const struct vbi_agent *agent);
void vbi_wireups_sweep(struct vbi_timer *sweeper);

#endif
