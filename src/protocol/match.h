/* Matching messages with receives, in order, and the queue of unexpected messages. */
#pragma once

#include "protocol/message.h"

/* Queue a message, an RTS or a notification that has had its turn. It is freed after a failure. */
int vbi_match_arrival(struct vbi_msg *msg);

/* Match waiting receives with unexpected messages. */
void vbi_match(struct vbi_stream *stream);

/* Drop the messages of @list, declining those that wait at their sender. */
int vbi_messages_discard(struct vbi_list *list);

/* When a stream ends: drop the messages that can never be whole, and those behind them. */
void vbi_stream_cut(struct vbi_stream *stream);
