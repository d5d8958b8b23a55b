/*
 * Finding out whose fault it is that a collective call does not finish, and telling every rank.
 *
 * A rank sees only its partners, and a partner that is held up looks just like one that is at
 * fault. So a rank that has waited a while asks them, in alerts, which pass queued messages:
 *
 *   QUESTION -->
 *            <-- ANSWER    the call that it is in, or finished last
 *
 * An answer that shows another call, or that the partner is done with ours, is a disagreement. When
 * a deadline passes, the questions become urgent, and a partner that is waiting too asks its own in
 * turn. The chain ends at a rank that is in no call or does not answer.
 *
 * Whoever finds the fault, by that or by a failed connection, gives the VERDICT. Each rank passes
 * it to all that it is connected to, and to those at distances 1, 2, 4, ... so that it reaches all.
 */
#ifndef VBI_INQUEST_H
#define VBI_INQUEST_H

#include "group/signature.h"
#include "protocol/conn.h"

enum vbi_fault {
    VBI_FAULT_NONE,
    VBI_FAULT_LOST,
    VBI_FAULT_LEFT,
    VBI_FAULT_ABSENT,
    VBI_FAULT_DISAGREES,
    VBI_FAULT_MISFIT,
    VBI_FAULT_GAVE_UP,
    VBI_FAULT_DEADLOCK,
    VBI_FAULTS
};

struct vbi_finding {
    uint8_t fault;
    uint16_t culprit, witness;
    uint32_t timeout_ms;
    struct vbi_signature culprit_call, witness_call;
};

struct vbi_inquest {
    struct vbi_signature call; /* the one under way, or else the last */
    bool is_in_call;
    bool has_news; /* an alert calls for a review */
    bool has_spread;
    uint32_t overdue_ms;          /* this call's timeout, or a waiting rank's, once it has passed */
    struct vbi_partner *partners; /* by rank; made when a call first has to ask */
    struct vbi_finding verdict;
    struct vbi_error detail; /* what the witness knows besides */
};

void vbi_inquest_free(struct vbi_inquest *inquest);

/* An alert has come from @rank. A failure ends the connection. */
int vbi_inquest_hear(vb_group *group, int rank, const uint8_t alert[VBI_ALERT_BYTES]);

/* The call still waits for @rank: judge what that has said, and if @asks, ask it again. */
void vbi_inquest_review(vb_group *group, int rank, bool asks, int64_t now);

/* How long a partner must have been absent to be blamed for a timeout of @timeout_ms. */
int64_t vbi_inquest_patience_ns(uint32_t timeout_ms);

/* Give the verdict, unless there is one. For a lost or failed rank, vb_error() has the detail. */
void vbi_inquest_blame(vb_group *group, enum vbi_fault fault, int rank);
void vbi_inquest_disagree(vb_group *group, int rank, const struct vbi_signature *ours,
                          const struct vbi_signature *theirs);

/* Pass the verdict on, and drop every message and operation that has not begun. */
void vbi_inquest_spread(vb_group *group);

/* Whether some rank that can hear it has yet to be sent the verdict. */
bool vbi_inquest_is_spreading(const vb_group *group);

/* Make the verdict this thread's last failure, and give its code. */
int vbi_inquest_raise(const struct vbi_inquest *inquest);

#endif
