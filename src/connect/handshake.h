/*
 * The one handshake, as a table. It serves every method, for first links, rails and recovery.
 *
 *   dialler                                acceptor
 *   DIALING     (the method opens a channel)  AWAITING
 *   REQUESTED   ------- REQUEST ------->   ASKING      the listener may take its time: PENDING
 *   JOINING     <------- REPLY ---------   REPLIED     both connect their queue pairs
 *   PROBING     -- PROBE, a full packet -> CONFIRMING  the acceptor's program may use the link
 *   READY       <- PROOF, a full packet -              and now the dialler's
 *               ------- CONFIRM ------->   READY
 *
 * Whoever waits for an answer repeats its message, and a repeated message draws the same answer.
 * Any input that a state does not list is late or repeated, and is ignored.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum vbi_state {
    VBI_DIALING,
    VBI_REQUESTED,
    VBI_JOINING,
    VBI_PROBING,
    VBI_AWAITING,
    VBI_ASKING,
    VBI_REPLIED,
    VBI_CONFIRMING,
    VBI_READY,
    VBI_CLOSED,
    VBI_STATES
};

enum vbi_input {
    VBI_IN_NOTHING,
    /* Messages. */
    VBI_IN_REQUEST,
    VBI_IN_PENDING,
    VBI_IN_REPLY,
    VBI_IN_PROBE,
    VBI_IN_PROOF,
    VBI_IN_CONFIRM,
    VBI_IN_REJECT,
    /* From this end. */
    VBI_IN_CHANNEL_UP,
    VBI_IN_JOINED,
    VBI_IN_ACCEPT,
    VBI_IN_RETRY,
    VBI_IN_DEADLINE,
    VBI_IN_FAILURE,
    VBI_INPUTS
};

enum vbi_action {
    VBI_DO_NOTHING,
    VBI_SEND_REQUEST,
    VBI_KEEP_WAITING,
    VBI_CONNECT_DIALLER,
    VBI_SEND_PROBE,
    VBI_FINISH_DIALLER,
    VBI_SEND_CONFIRM,
    VBI_ADMIT,
    VBI_SEND_PENDING,
    VBI_CONNECT_ACCEPTOR,
    VBI_SEND_REPLY,
    VBI_FINISH_ACCEPTOR,
    VBI_SEND_PROOF,
    VBI_SETTLE,
    VBI_NOTE_TIMEOUT,
    VBI_NOTE_REJECTION,
    VBI_GIVE_UP, /* tell the peer, and close */
    VBI_ACTIONS
};

/* An action may name the input that follows from it. */
typedef enum vbi_input vbi_actor(void *self, enum vbi_action action, enum vbi_state before);

/* Feed @input to the handshake in *@state. */
void vbi_handshake_advance(enum vbi_state *state, enum vbi_input input, vbi_actor *act, void *self);

/* What one end knows of its connection with a peer, when a request for it arrives. */
struct vbi_claim {
    uint64_t session;
    uint32_t attempt, rank;
    bool is_dialing, was_connected;
    uint8_t sibling;           /* theirs: among the requests of its attempt */
    uint64_t awaited_siblings; /* ours: a bit for each that has not come, until one has won */
};

enum vbi_verdict {
    VBI_TAKE,      /* in place of any attempt under way, ours or theirs */
    VBI_TAKE_TOO,  /* beside its siblings; the first to be probed wins */
    VBI_MAKE_WAIT, /* both dialled, and the lower rank's attempt wins */
    VBI_OUTDATED,
};

enum vbi_verdict vbi_judge_request(const struct vbi_claim *ours, const struct vbi_claim *theirs);
