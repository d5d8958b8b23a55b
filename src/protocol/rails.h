/*
 * A connection's rails: making one of a link, and taking its works back when it stops.
 *
 * The main rail carries the frames, and the others only reads and writes. When one with work in
 * flight fails, both ends stop all of theirs; recovery.h goes on from there.
 */
#pragma once

#include "protocol/conn.h"

/* NULL if memory has run out. */
struct vbi_rail *vbi_rail_create(struct vbi_conn *conn, struct vbi_link *link);

/* Start receiving on @rail. From then on it holds a reference to its connection. */
void vbi_rail_start(struct vbi_rail *rail, uint32_t peer_origin);

/* The handler for struct vbi_iface_events. */
void vbi_on_link_closed(struct vbi_link *link);

void vbi_rail_stop(struct vbi_rail *rail);

/* Stop all rails. A main rail that goes on receiving waits in `past`, until that is released. */
void vbi_rails_stop(struct vbi_conn *conn);
void vbi_rails_release_past(struct vbi_conn *conn);

/* The peer is lost. If it is only suspended, frames for it may block a shared queue for good. */
void vbi_rails_suspect_past(struct vbi_conn *conn);

/* Stop one rail. If it is the main rail or has work in flight, stop all of them. */
void vbi_rail_lose(struct vbi_rail *rail);

bool vbi_rail_has_failed(const struct vbi_rail *rail);
