/*
 * What surrounds a context, made to repeat: a host with card.h's card, a clock that moves when
 * told, and no private thread. The linker's --wrap puts these in place of the library's own.
 */
#ifndef FUZZ_WORLD_H
#define FUZZ_WORLD_H

#include "connect/agent.h"

/* The card has two ports, both InfiniBand or both RoCE. */
void world_begin(bool is_roce);
const vb_port *world_port(unsigned index);

/* For a target that links cm.c. It may also make both ports iWARP. */
void world_add_rdma_cm(bool is_iwarp);

/* Let @span_ns pass, firing the timers of @loop as they fall due. */
void world_wait(struct vbi_loop *loop, int64_t span_ns);

/* The target defines it: store a rank's profile, and return its length. */
int world_fetch_profile(uint8_t bytes[VBI_PROFILE_MAX]);

#endif
