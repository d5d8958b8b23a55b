/*
 * Numbering a job's ranks on one host and NUMA node, so that they spread over its cards.
 *
 * Launchers number them differently or not at all, and none by NUMA node. So each rank takes the
 * first free name in the abstract namespace of Unix sockets. Nothing listens there, and the kernel
 * frees the name when the rank ends.
 */
#pragma once

#include "discover/pairs.h"

/* Set @locality's local rank. Returns the descriptor that holds it, or -1 and leaves it 0. */
int vbi_local_rank_take(const char *host, uint64_t job, struct vbi_locality *locality);
