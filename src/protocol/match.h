/* Matching untagged messages with receives, in order, and the queue of unexpected messages. */
#pragma once

#include "protocol/message.h"

/* Queue a message, an RTS or a notification that has had its turn. It is freed after a failure. */
int vbi_match_arrival(struct vbi_msg *msg);

/* Match waiting receives with unexpected messages. */
void vbi_match(struct vbi_stream *stream);

/* The same for notifications. */
void vbi_match_notifications(struct vbi_conn *conn);

/* For a caller that queues @msg itself: check it and charge the window. 1 unless it is dropped. */
int vbi_arrival_admit(struct vbi_msg *msg);

/* Whether the receive @op has room for @msg, or has allocated that. If not, it has been refused. */
bool vbi_receive_make_room(struct vbi_op *op, struct vbi_msg *msg);

/* Then give it a whole message or an RTS. */
void vbi_receive_take(struct vbi_op *op, struct vbi_msg *msg);

/* Drop a message, or those of @list, declining any that waits at its sender. */
int vbi_message_discard(struct vbi_msg *msg);
int vbi_messages_discard(struct vbi_list *list);

/* When a stream ends: drop the messages that can never be whole, and those behind them. */
void vbi_stream_cut(struct vbi_stream *stream);
