/*
 * A deterministic host for a context: the mock card, a clock that moves only when told, and no
 * private thread. The linker's --wrap puts these in place of the library's own.
 */
#ifndef FUZZ_MOCK_HOST_H
#define FUZZ_MOCK_HOST_H

#include "connect/agent.h"

/* The card has two ports, both InfiniBand or both RoCE. */
void mock_host_begin(bool is_roce);
const vb_port *mock_host_port(unsigned index);

/* For a target that links mock_cm.c. It may also make both ports iWARP. */
void mock_host_add_rdma_cm(bool is_iwarp);

/* Let @span_ns pass, firing the timers of @loop as they fall due. */
void mock_host_wait(struct vbi_loop *loop, int64_t span_ns);

/* The target defines it: store a rank's profile, and return its length. */
int mock_host_fetch_profile(uint8_t bytes[VBI_PROFILE_MAX]);

#endif
