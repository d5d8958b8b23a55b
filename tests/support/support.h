/*
 * Fixtures for tests of the library, on top of the harness. They use only <verbena.h>, so the same
 * tests run on the software fabric, on the kernel's drivers and on cards.
 *
 * A test either holds both ends of a connection (a pair), or starts peers: further processes that
 * each run a ROLE(). Every test and role has a timeout: TEST_SECONDS, by default 60.
 */
#ifndef SUPPORT_H
#define SUPPORT_H

#include "harness/harness.h"
#include "support/ends.h"
#include "support/measure.h"
#include "support/pattern.h"
#include "support/peers.h"

/* This host as its peers dial it: TEST_HOST, by default the loopback address. */
const char *own_host(void);

/* What must carry each connection: TEST_TRANSPORT, by default "rdma". */
const char *test_transport(void);
bool is_over_rdma(void);

/* Whether this runs under `verbena run`. If not, all peers are on this host. */
bool has_fabric(void);

/* TEST_SEED, by default 1. */
uint64_t test_seed(void);

/* One of three figures, as TEST_SCALE is "small" (emulated machines), unset or "large". */
size_t scaled(size_t small, size_t usual, size_t large);

/* Give this process @seconds from now, in place of the usual timeout. */
void allow_seconds(unsigned seconds);

/* Shorten the usual and the join timeout for what starts from now on, and give their value. */
int shorten_timeout(void);

#endif
