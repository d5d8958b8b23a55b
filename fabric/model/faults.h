/* Faults: the part of a fabric that changes while it runs. Reading them makes no system call. */
#ifndef FABRIC_MODEL_FAULTS_H
#define FABRIC_MODEL_FAULTS_H

#include "model/fabric.h"

/* Counts every change. A cached lookup stays valid while this number stays the same. */
static inline uint32_t model_changes(void)
{
    return atomic_load_explicit(&model_state->faults.changes, memory_order_acquire);
}

/* Count a change, and wake the watchers (model_watch) of every member. */
void model_announce(void);

/* How often the port has gone down or up. A count lets a watcher notice a brief flap. */
uint32_t model_port_transitions(const struct model_port *port);
bool model_port_is_up(const struct model_port *port);

/* How often the port's GIDs have moved. */
uint32_t model_gid_moves(const struct model_port *port);

/* The entry now at @index of the port's GID table; NULL for a hole, or past port->gids.count. */
const struct model_gid *model_port_gid(const struct model_port *port, unsigned index);

/* Odd while the card is removed. Objects opened under another count never work again. */
uint32_t model_device_transitions(const struct model_device *device);
bool model_device_is_removed(const struct model_device *device);

bool model_host_is_off(unsigned host);
bool model_hosts_are_partitioned(unsigned host, unsigned other);

static inline bool model_fault_is_active(uint32_t bits)
{
    return atomic_load_explicit(&model_state->faults.active, memory_order_relaxed) & bits;
}

/* Whether packets or acknowledgements are being lost, duplicated or reordered. */
static inline bool model_wire_is_faulty(void)
{
    return model_fault_is_active(MODEL_ANY_WIRE_FAULT);
}

/*
 * The start of a random sequence, which depends only on the fabric's seed, this process's host and
 * rank, and @key. For a run to be repeatable, take the key from the program's own order of events,
 * such as "the third queue pair that this process made".
 */
uint64_t model_random_stream(uint64_t key);
uint64_t model_random(uint64_t *stream);

/* Draw at random whether @fault hits one packet. @stream is unchanged while the fault is off. */
bool model_draw_fault(enum model_wire_fault fault, uint64_t *stream);

/* Whether the chance of loss is 1, so that no retry can succeed. */
bool model_wire_loses_all(void);

const char *model_call_name(enum model_call call);
int model_count_call(enum model_call call);

/* Count a call. Returns 0, or the errno value that it must fail with, which has been explained. */
static inline int model_call_fails(enum model_call call)
{
    return model_fault_is_active(MODEL_ANY_CALL_FAULT) ? model_count_call(call) : 0;
}

#endif
