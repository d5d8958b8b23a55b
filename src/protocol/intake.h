/*
 * A blocked call takes unread and lent messages in: they leave their senders' windows, so that
 * those senders can go on. No peer has more than intake_bytes taken in.
 *
 * All peers together have that much too, which bounds what senders that are merely fast can cost.
 * But a peer that this process depends on has a share of its own, which no other can use up.
 *
 * Tagged messages are taken in from the same budget, but as they arrive; see tagged.h.
 */
#pragma once

#include "protocol/conn.h"

/* At the start of a wait: room may have come free for what did not fit. */
void vbi_intake_retry(struct vbi_worker *worker);

/* From all peers, or from one. Each returns whether it moved any. */
bool vbi_take_in(struct vbi_worker *worker);
bool vbi_take_in_from(struct vbi_conn *conn);

/* For messages that are lent to one of several threads, which may never poll again. */
void vbi_take_in_lent(struct vbi_list *lent);

/*
 * Only @rts, if it fits, and even on a paused endpoint. It is the first of its queue, or else that
 * of @tagged.
 */
void vbi_take_in_recalled(struct vbi_msg *rts, struct vbi_tag_message *tagged);

/* For a blocked receive, whose message may be behind others that it cannot match or are lent. */
bool vbi_take_in_for_receive(struct vbi_conn *conn);

/* Unmatched tagged messages do not wait for a blocked call. Returns false if some did not fit. */
bool vbi_take_in_tagged(struct vbi_conn *conn);

/* For a tagged receive, blocked or not: all that is in the window. */
void vbi_take_in_for_tags(struct vbi_conn *conn);

/* Whether a share of its own could let @conn's peer go on. */
bool vbi_intake_lacks_share(const struct vbi_conn *conn);
