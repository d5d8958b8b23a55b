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
#pragma once

#include "group/group.h"

/* An alert has come from @rank. A failure ends the connection. */
int vbi_trace_on_alert(vb_group *group, int rank, const uint8_t alert[VBI_ALERT_BYTES]);

/* The call still waits for @rank: judge what that has said, and if @asks, ask it again. */
void vbi_trace_review(vb_group *group, int rank, bool asks, int64_t now);

/* How long a partner must have been absent to be blamed for a timeout of @timeout_ms. */
int64_t vbi_trace_patience_ns(uint32_t timeout_ms);

/* Give the verdict, unless there is one. For a lost or failed rank, vb_error() has the detail. */
void vbi_trace_blame(vb_group *group, enum vbi_fault fault, int rank);
void vbi_trace_disagree(vb_group *group, int rank, const struct vbi_signature *ours,
                        const struct vbi_signature *theirs);

/* Pass the verdict on, and drop every message and operation that has not begun. */
void vbi_trace_spread(vb_group *group);

/* Whether some rank that can hear it has yet to be sent the verdict. */
bool vbi_trace_is_spreading(const vb_group *group);

/* The call is withdrawn or paused, so what its partners have said will be out of date. */
void vbi_trace_forget_questions(vb_group *group);

/* Make the verdict this thread's last failure, and give its code. */
int vbi_trace_raise(const vb_group *group);
