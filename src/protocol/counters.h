/*
 * The payload that a connection has moved, by stream.
 *
 * An operation is counted when it succeeds, and an eager message when it arrives. The fast path has
 * no operation. Its sends count in `sent_fast`, in place of their rail's bytes. Its receives count
 * nothing: they are what the sequence numbers and the window have gained beyond the general path.
 */
#pragma once

#include "protocol/conn.h"

/* The general path has taken the next frame in order. */
static inline void vbi_count_frame(struct vbi_conn *conn)
{
    conn->in.next++;
    conn->counters.known_next++;
}

/* It has queued a message, which holds @charge of the window and has brought @payload bytes. */
static inline void vbi_count_arrival(struct vbi_stream *stream, uint32_t charge, uint64_t payload)
{
    stream->arrived += charge;
    stream->known_arrived += charge;
    stream->received += payload;
}

/* @op has succeeded. Of receives, only a rendezvous has `issued` anything. */
static inline void vbi_count_op(const struct vbi_op *op)
{
    if (op->kind == VBI_OP_SEND || op->kind == VBI_OP_PUT)
        vbi_op_stream(op)->sent += op->len;
    else if (op->kind == VBI_OP_GET || (op->kind == VBI_OP_RECV && op->issued))
        vbi_op_stream(op)->received += op->len;
}

/* Bring `received` up to date. Each report of the window does so, long before a total can wrap. */
static inline void vbi_count_fast_receives(struct vbi_conn *conn)
{
    struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    uint32_t frames = conn->in.next - conn->counters.known_next;
    stream->received += stream->arrived - stream->known_arrived - frames * VBI_FRAME_CHARGE;
    stream->known_arrived = stream->arrived;
    conn->counters.known_next = conn->in.next;
}

static inline uint64_t vbi_sent_fast(const struct vbi_conn *conn)
{
    uint64_t bytes = 0;
    for (int i = 0; i < VBI_STREAMS; i++)
        bytes += conn->streams[i].sent_fast;
    return bytes;
}

static inline uint64_t vbi_rail_bytes(const struct vbi_rail *rail)
{
    const struct vbi_conn *conn = rail->conn;
    return rail->bytes +
           (rail == conn->rails[0] ? vbi_sent_fast(conn) - conn->counters.sent_on_past_links : 0);
}

/* Reads and writes count as they complete, so that this stands still when they do. */
static inline uint64_t vbi_rail_carried(const struct vbi_rail *rail)
{
    return rail->bytes - rail->bytes_open;
}

static inline uint64_t vbi_conn_carried(const struct vbi_conn *conn)
{
    uint64_t bytes = conn->counters.carried_on_past_rails + vbi_sent_fast(conn);
    for (unsigned i = 0; i < conn->rail_count; i++)
        bytes += vbi_rail_carried(conn->rails[i]);
    return bytes;
}
