/*
 * Finding cycles of blocked calls, by the edge-chasing of Chandy, Misra and Haas.
 *
 * A call that has waited for a while sends a probe to the peer that it waits for. If that peer is
 * blocked too, and nothing is under way between the two, it passes the probe on to the one that it
 * waits for. A probe that comes back proves a cycle.
 *
 *   A: vb_send(B) --probe--> B: vb_barrier(), for C --probe--> C: vb_recv(A) --probe--> A
 *
 * The peer that it comes back from then gets its own share of intake, which may end the cycle. One
 * that lasts for the timeout fails the call. A call acts only on its own probe, which bears a
 * random number, so a peer that it does not wait for cannot make it fail.
 *
 * A process with a further thread may yet send or receive in that, so a cycle through it never
 * fails a call.
 *
 * Only a blocked call answers a probe, and the next is sent only then. So none pile up at a peer
 * that computes, and a call that waits for such a peer sleeps undisturbed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct vbi_conn;

/* These numbers are on the wire. */
enum vbi_blocked_in {
    VBI_IN_NO_CALL, /* or in one that does not depend on any one peer */
    VBI_IN_SEND,
    VBI_IN_RECV,
    VBI_IN_FLUSH,
    VBI_IN_ONE_SIDED,
    VBI_IN_COLLECTIVE,
    VBI_IN_CONNECT_QP,
    VBI_IN_FLUSH_OF_RECEIVES,
    VBI_BLOCKING_CALLS
};

struct vbi_blocked_call {
    struct vbi_conn *awaited;
    uint8_t in;    /* enum vbi_blocked_in */
    bool is_timed; /* It will end by itself, and so will any cycle that it is part of. */
};

/* One call of a worker is watched at a time: the last that was given to one of these two. */
void vbi_deadlock_begin(const struct vbi_blocked_call *call, int64_t now);

/*
 * For a @call that is still blocked, with no completion since its caller last saw that. Gives 1 if
 * it took messages in, VB_ETIMEDOUT for a deadlock, and else 0.
 */
int vbi_deadlock_watch(const struct vbi_blocked_call *call, int64_t now);

/* When vbi_deadlock_watch() is next due, unless a completion comes. */
int64_t vbi_deadlock_due(const struct vbi_blocked_call *call);

/* For a call that has timed out: add the cycle that it was in, if any, to this thread's failure. */
int vbi_deadlock_annotate(const struct vbi_blocked_call *call, int code);
