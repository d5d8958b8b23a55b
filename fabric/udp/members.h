/* The processes that have a socket on the port, in a file that they all map. There is no lock. */
#ifndef FABRIC_UDP_MEMBERS_H
#define FABRIC_UDP_MEMBERS_H

#include "model/process.h"

struct port_member {
    _Alignas(32) _Atomic model_id id;
    _Atomic uint32_t index;                 /* of its socket, as it last learnt (steering.h) */
    _Atomic uint64_t socket;                /* its inode */
    _Atomic bool has_forwarded, is_stalled; /* see forward.c */
};

struct port_table {
    _Atomic uint32_t slots_used;
    _Atomic uint32_t changes, round; /* these and the next three are steering.c's */
    _Atomic uint32_t probe_mark;
    _Atomic uint64_t probe_secret, last_round_ns;
    _Atomic uint32_t retired_count;
    _Atomic uint64_t retired_sockets[256]; /* of dead members whose slots have been taken */
    struct port_member slots[MODEL_MAX_PROCESSES];
};

extern struct port_table *port_table;

/* Become a member, with the socket @fd, before binding it. Returns 0 or an errno value. */
int members_join(int fd);
void members_leave(void);

static inline struct port_member *members_self(void)
{
    return &port_table->slots[model_slot(model_self)];
}

/* NULL unless @id is alive and a member. */
struct port_member *members_find(model_id id);

unsigned members_count(void);

/* Count the sockets that the kernel has on the port. Returns -1 if one is no member's. */
int members_count_sockets(void);

#endif
