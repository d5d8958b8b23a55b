/*
 * Matching tagged messages with receives.
 *
 * Tagged messages travel in the user's stream, so they keep their order with puts and flushes, and
 * share its window. A receive may want a message that lies behind any number of others. So one that
 * no receive matches is copied to the heap and taken in at once, which frees the window; see
 * intake.h. While a tagged receive waits, untagged messages that crowd the window are taken in too.
 *
 * When no more can be taken in, the peer waits. If that holds up a receive for the timeout, while
 * the program waits and takes none of the peer's messages, the receive fails and nothing is lost.
 */
#pragma once

#include "protocol/message.h"

#include <verbena/tags.h>

/* In a vbi_op's flags: a receive from any rank. Until it is matched, its conn is the group's home.
 */
#define VBI_FROM_ANY_RANK 0x80000000u

/* A message or an RTS has had its turn. It is freed after a failure. */
int vbi_tagged_arrival(struct vbi_msg *msg, uint64_t tag);

/* Match the new receive @op, or have it wait in VBI_OP_EXPECTED. */
void vbi_tagged_post(struct vbi_op *op);

/* What the finished tagged receive @op has matched, or whose failure has ended it. */
static inline vb_envelope vbi_op_envelope(const struct vbi_op *op)
{
    if (op->status == 0 || op->status == VB_ERANGE)
        return (vb_envelope){.tag = op->tag, .len = op->len, .rank = op->conn->rank};
    bool is_at_home = op->flags & VBI_FROM_ANY_RANK && op->conn->sends_elsewhere;
    return (vb_envelope){.rank = is_at_home ? -1 : op->conn->rank};
}

/* Whether a queued message matches @op. */
bool vbi_tagged_has_match(struct vbi_conn *conn, const struct vbi_op *op);

/* The queued RTS with the sequence number @id, or NULL. */
struct vbi_tag_message *vbi_tagged_find_rts(const struct vbi_conn *conn, uint32_t id);

/* Drop a queued message, as vbi_message_discard() does. */
int vbi_tagged_discard(struct vbi_tag_message *message);

/* Part of a connection's turn, once it has used tags. */
void vbi_tags_run(struct vbi_conn *conn);

/* The receive @op fails after it has taken its message, so no later one may be delivered. */
static inline void vbi_tags_note_gap(const struct vbi_op *op)
{
    op->conn->tags.gap_at = VBI_MIN(op->conn->tags.gap_at, op->message_order);
}

/* The user's stream has failed, and its transfers have finished. */
void vbi_tags_end(struct vbi_conn *conn, int code);

/* Cancel the receives, and drop the messages. The caller ends the connection after a failure. */
int vbi_tags_close(struct vbi_conn *conn);

/* Whether a failed rank was lost. One that was never connected may just have closed early. */
static inline bool vbi_tags_is_lost(const struct vbi_conn *conn)
{
    int code = vbi_conn_failure(conn)->code;
    return code != VB_ECLOSED && code != VB_ECANCELED && conn->terms.window;
}

/* Make a new connection one of @group's. */
void vbi_tag_group_add(struct vbi_tag_group *group, struct vbi_conn *conn);

/* Before the first receive from any rank. */
void vbi_tag_group_begin(struct vbi_tag_group *group, struct vbi_conn *home,
                         void (*review)(struct vbi_tag_group *group));

/* Fail all receives from any rank with this thread's last failure, as receives from @conn. */
void vbi_tag_group_refuse(struct vbi_tag_group *group, struct vbi_conn *conn, int code);
