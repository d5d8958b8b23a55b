/*
 * Verbena: tagged messages. Include <verbena.h>.
 *
 * vb_send() and vb_recv() with VB_TAGGED, and the calls below, carry a tag of 64 bits. A receive
 * matches a message if their tags agree in every bit that is not set in the receive's `ignore`. A
 * message goes to the earliest posted receive that matches, and a receive takes the earliest
 * message that matches. Tagged and untagged messages never meet, and vb_poll() delivers only the
 * untagged ones.
 */
#ifndef VERBENA_TAGS_H
#define VERBENA_TAGS_H

#include <verbena/base.h>

#define VB_ANY_TAG (~(uint64_t)0) /* as `ignore` */
#define VB_ANY_RANK (-2)          /* as the rank of vb_group_recv() */

/* What a tagged receive has matched. The size of this struct never changes. */
typedef struct vb_envelope {
    uint64_t tag;
    uint64_t len;
    int32_t rank; /* the sender's, or -1 outside a group */
    uint32_t reserved;
} vb_envelope;

/**
 * Receive a tagged message as vb_recv() does, and store its tag and length in @envelope.
 *
 * VB_TAGGED is implied, and @envelope may be NULL. With VB_ERANGE it describes the message, which
 * stays queued. An async receive reports these facts in its event instead. Tagged receives do not
 * count against the endpoint's depth.
 *
 * A peer's unmatched messages are buffered up to the context's intake_bytes, and then the peer
 * waits. If that holds up a receive for the context's timeout, the receive fails with VB_ELIMIT,
 * and nothing is lost. Since 1.1.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_IOV, VB_TAGGED, VB_ALLOC.
 */
VB_API int vb_recv_tagged(vb_ep *ep, void *buf, size_t capacity, vb_envelope *envelope,
                          const vb_op *op);

/**
 * Send a tagged message to @rank, as vb_send() with VB_TAGGED does on that rank's endpoint.
 *
 * Since 1.1.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_MORE, VB_IOV, VB_TAGGED.
 */
VB_API int vb_group_send(vb_group *group, int rank, const void *buf, size_t len, const vb_op *op);

/**
 * Receive a tagged message from @rank, or from VB_ANY_RANK. Otherwise as vb_recv_tagged().
 *
 * VB_ANY_RANK includes this process's own. Until it is matched, such a receive belongs to the own
 * rank's endpoint, which is the one to give vb_cancel(). Its event names the sender's endpoint. It
 * does not take VB_QUIET.
 *
 * A rank that closes does not disturb it. If a connected rank is lost, the receives that wait then,
 * or else the next that has to wait, fail with that endpoint's error and tell its rank. Later ones
 * wait for the survivors. Once all other ranks are gone and no message matches, the result is
 * VB_ECLOSED, or VB_EPEER if any was lost. Since 1.1.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_IOV, VB_TAGGED, VB_ALLOC.
 */
VB_API int vb_group_recv(vb_group *group, int rank, void *buf, size_t capacity,
                         vb_envelope *envelope, const vb_op *op);

#endif
