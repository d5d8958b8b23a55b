#include "transport/direct.h"

#include "transport/parts.h"

bool vbi_send_copy(struct vbi_conn *conn, unsigned stream_index, struct iovec head,
                   const void *bytes, size_t len)
{
    struct vbi_stream *stream = &conn->streams[stream_index];
    size_t total = head.iov_len + len;
    struct vbi_work *work;
    if (!conn->fast_bytes || len > vbi_frame_max(conn) || total > vbi_frame_max(conn) ||
        total > conn->peer_max_message || !vbi_window_has_room(stream, total) ||
        vbi_piece_len(conn, total) < total ||
        vbi_frame_begin(conn, VBI_MESSAGE + stream_index, total, &work) < 0)
        return false;
    vbi_copy(vbi_frame_body(work), head.iov_base, head.iov_len);
    vbi_copy(vbi_frame_body(work) + head.iov_len, bytes, len);
    stream->charged += total + VBI_FRAME_CHARGE;
    vbi_frame_post(conn, work, &stream->works_open);
    return true;
}
