/* The frames that report counts: credits, windows, closing and resuming. */
#pragma once

#include "protocol/conn.h"

/* Each gives VB_EAGAIN, with no text, if it must wait. */
int vbi_send_control(struct vbi_conn *conn, enum vbi_frame_type type, const void *body, size_t len);
int vbi_send_counts(struct vbi_conn *conn, enum vbi_frame_type type);

/* The peer's counts, in VBI_WINDOW and the frames that begin like it; and in VBI_CREDIT. */
int vbi_read_windows(struct vbi_conn *conn, const uint8_t *body);
int vbi_read_credits(struct vbi_rail *rail, const uint8_t *body, size_t len);
