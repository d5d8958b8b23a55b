/*
 * The rkeys that a peer's key does not hold itself. They are read from the region's table, a block
 * at a time, and kept for the connection. transport/user_region.h says when a region has a table.
 */
#pragma once

#include "protocol/conn.h"

/*
 * Store the rkey by which @rail reaches the byte at @address of the region that @remote is in. Its
 * card must be one of remote->indirect_cards. VB_EAGAIN waits for the read.
 */
int vbi_rkey_look_up(struct vbi_rail *rail, const struct vbi_remote *remote, uint64_t address,
                     uint32_t *rkey);

/*
 * Recovery restarts a read of the table like any get, but it suits only the card that it was for.
 * If @op is such a read, cancel it and give true. Whoever needs the rkey asks again.
 */
bool vbi_rkey_cancel_read(struct vbi_op *op);
