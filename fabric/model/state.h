/*
 * The file that every process of a fabric maps.
 *
 * Any process may stop or die at any instruction, so nothing here is guarded by a lock: each
 * change is one atomic store or exchange. Outside model/, use the functions of the other headers.
 */
#ifndef FABRIC_MODEL_STATE_H
#define FABRIC_MODEL_STATE_H

#include "model/topology.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    MODEL_MAX_PROCESSES = 16384,
    MODEL_MAX_JOINS = 16384,
    MODEL_BILLION = 1000000000
};

/*
 * A process's identity: its slot in the low bits, and above them how often the slot has been used.
 * Never 0, so 0 can mean "nobody" in a shared word.
 */
typedef uint32_t model_id;

/* The calls that `fail-call` can fail: MODEL_CALL_ibv_reg_mr and so on. */
enum model_call {
#define CALL(name, error) MODEL_CALL_##name,
#include "model/calls.def"
#undef CALL
    MODEL_CALL_COUNT
};

enum model_wire_fault {
    MODEL_LOSS,
    MODEL_DUPLICATION,
    MODEL_REORDERING,
    MODEL_ACK_LOSS,
    MODEL_WIRE_FAULT_COUNT
};

/* Bits of model_faults.active. The wire faults have 1 << enum model_wire_fault. */
enum {
    MODEL_ANY_WIRE_FAULT = (1 << MODEL_WIRE_FAULT_COUNT) - 1,
    MODEL_ANY_CALL_FAULT = 1 << MODEL_WIRE_FAULT_COUNT
};

struct model_faults {
    _Atomic uint32_t changes; /* a futex */
    _Atomic uint32_t active;
    _Atomic uint32_t parts_per_billion[MODEL_WIRE_FAULT_COUNT];
    _Atomic uint32_t calls_until_failure[MODEL_CALL_COUNT + 1]; /* the last counts every call */
    _Atomic uint32_t port_transitions[MODEL_MAX_PORTS];
    _Atomic uint32_t gid_moves[MODEL_MAX_PORTS];
    _Atomic uint32_t device_transitions[MODEL_MAX_DEVICES];
    _Atomic bool powered_off[MODEL_MAX_HOSTS];
    _Atomic uint64_t partitions[MODEL_MAX_HOSTS][MODEL_MAX_HOSTS / 64]; /* [lower][higher] */
};

struct model_process {
    _Alignas(128) pthread_mutex_t liveness; /* robust: the kernel marks it when its holder dies */
    _Atomic uint32_t id;
    _Atomic uint32_t files_of; /* the id whose files are still to be removed */
    _Atomic uint32_t captured; /* the id, if its run has --capture */
    _Atomic int32_t pid;
    _Atomic uint64_t pid_namespace;
};

/* How many loopback addresses, from alias_base, can stand in for virtual ones (host/aliases.h). */
enum {
    MODEL_ALIAS_COUNT = 8192
};

struct model_state {
    uint64_t format;
    _Atomic uint64_t seed;
    int32_t launcher_pid; /* of a private fabric: every member descends from it */
    uint32_t alias_base;  /* the first loopback address that stands for a virtual one */
    _Atomic bool has_captures;
    _Alignas(128) struct model_faults faults;
    _Alignas(128) _Atomic uint32_t process_count;
    _Atomic uint32_t join_count;
    struct model_topology topology;
    struct model_process processes[MODEL_MAX_PROCESSES];
    _Atomic uint64_t joins[MODEL_MAX_JOINS];
};

#define MODEL_STATE_FILE "state"

/* Raise the number with any change to the layout or meaning of a file in a fabric's directory. */
#define MODEL_FORMAT (UINT64_C(8) << 32 | sizeof(struct model_state))

/* NULL until model_attach() succeeds. */
extern struct model_state *model_state;

#endif
