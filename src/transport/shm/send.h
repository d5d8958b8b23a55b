/*
 * Sending frames. A sender builds each in the receiver's segment, so it has arrived once it is
 * written.
 *
 * A short frame is one cache line, which its receiver polls. Credits keep the slots from running
 * out, so the receiver writes nothing back for it. A reply goes in the line that brought the
 * request, the mailbox, which its sender's cache already has.
 */
#pragma once

#include "transport/shm/link.h"

/* The transport's calls of these names. */
uint8_t *vbi_shm_reserve(struct vbi_lane *lane, uint64_t head, uint32_t len);
void vbi_shm_fill_frame(struct vbi_lane *lane, uint8_t *to, const void *from, size_t len);
void vbi_shm_commit(struct vbi_lane *lane, uint32_t len);
bool vbi_shm_write_short(struct vbi_lane *lane, uint64_t head, const void *body, uint32_t body_len);

/* A frame that was posted. False if there is no room for it yet. */
bool vbi_shm_write_frame(struct vbi_shm_link *link, const struct vbi_piece pieces[2]);

/* True once, when the room has come for which `reserve` gave NULL. */
bool vbi_shm_has_gained_room(struct vbi_shm_link *link);
