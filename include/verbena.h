/*
 * Verbena: find RDMA ports, connect by name, and move data by shared memory, RDMA or TCP.
 *
 *   base.h       errors, and the macros that build option structs
 *   ports.h      cards, ports, addresses and routes; needs no context
 *   context.h    a context and its event queue
 *   memory.h     registered memory and keys
 *   endpoint.h   listening, connecting and closing
 *   transfer.h   send, receive, put, get and atomics
 *   tags.h       tagged messages, and receiving from any rank
 *   lists.h      many puts or gets in one call
 *   control.h    cancelling operations, and interrupting blocked calls
 *   group.h      jobs and their ranks
 *   collective.h barrier, broadcast, scatter, gather and all-to-all
 *   reduce.h     all-reduce, reduce and reduce-scatter
 *   multicast.h  lossy datagrams to every member of a group
 *   status.h     the endpoints and blocked calls of a running program
 *
 * Any thread may make any call at any time. A call blocks unless its options have VB_ASYNC, and
 * NULL options mean the defaults. A failure is a negative code, which vb_error() explains.
 *
 * <verbena_verbs.h> serves programs that have queue pairs of their own.
 */
#ifndef VERBENA_H
#define VERBENA_H

#include <verbena/base.h>
#include <verbena/collective.h>
#include <verbena/context.h>
#include <verbena/control.h>
#include <verbena/endpoint.h>
#include <verbena/group.h>
#include <verbena/lists.h>
#include <verbena/memory.h>
#include <verbena/multicast.h>
#include <verbena/ports.h>
#include <verbena/reduce.h>
#include <verbena/status.h>
#include <verbena/tags.h>
#include <verbena/transfer.h>

#endif
