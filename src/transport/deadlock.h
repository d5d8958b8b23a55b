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
 * Only a blocked call answers a probe, and the next is sent only then. So none pile up at a peer
 * that computes, and a call that waits for such a peer sleeps undisturbed.
 */
#ifndef VBI_DEADLOCK_H
#define VBI_DEADLOCK_H

#include <stdbool.h>
#include <stdint.h>

struct vbi_conn;
struct vbi_engine;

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

enum {
    VBI_STEPS_NAMED = 6
};

struct vbi_deadlock_probe {
    uint64_t origin;
    uint64_t marker; /* of a later call, which drops a probe that circles without its origin */
    uint32_t hops;
    uint8_t flags;
    struct vbi_deadlock_step {
        uint8_t in;
        int32_t rank; /* of the peer that the call waits for, or -1 */
    } steps[VBI_STEPS_NAMED];
};

/* Of the call that is blocked now. */
struct vbi_deadlock_watch {
    uint64_t origin;  /* of its probes; 0 until it needs one */
    uint32_t traffic; /* with the awaited peer, when that last changed */
    int64_t probe_at, gap_ns;
    int64_t cycle_since; /* 0 unless a cycle with no other way out has been seen */
    bool has_onward, has_cycle;
    struct vbi_deadlock_probe onward, cycle;
};

/* A probe has come. It waits until a call is blocked here. */
void vbi_deadlock_hear(struct vbi_conn *conn, const uint8_t *probe);

void vbi_deadlock_begin(const struct vbi_blocked_call *call, int64_t now);

/*
 * For a @call that is still blocked, with no completion since its caller last saw that. Gives 1 if
 * it took messages in, VB_ETIMEDOUT for a deadlock, and else 0.
 */
int vbi_deadlock_watch(const struct vbi_blocked_call *call, int64_t now);

/* When it next has to be called, unless a completion comes. */
int64_t vbi_deadlock_due(const struct vbi_blocked_call *call);

/* For a call that has timed out: add the cycle that it was in, if any, to this thread's failure. */
int vbi_deadlock_annotate(const struct vbi_blocked_call *call, int code);

#endif
