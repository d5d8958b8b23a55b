/* Counting the users of something that processes share, in a way that a death cannot upset. */
#ifndef FABRIC_SHARED_HOLDS_H
#define FABRIC_SHARED_HOLDS_H

#include "shared/shared.h"

enum {
    HOLD_ON_DOMAIN = 1 /* in place of a queue pair's number */
};

struct hold_name {
    uint64_t words[3];
};

/* @table is TABLE_HOLDS or TABLE_ATTACHMENTS. Returns NULL if there is no room. */
struct hold *hold_take(enum table table, uint32_t number, struct hold_name name);
void hold_release(enum table table, struct hold *hold);

/* The number that a living process holds under @name in this record, or 0. */
uint32_t hold_number(struct hold *hold, struct hold_name name);

/* A living process that holds this in TABLE_HOLDS, or 0. */
model_id hold_find(uint32_t number, struct hold_name name);

/* The name under which queue pairs are attached to a group. Off InfiniBand, LIDs do not count. */
static inline struct hold_name group_name(const struct model_port *port, const union ibv_gid *gid,
                                          uint16_t lid)
{
    struct hold_name name = {{0, 0, port->link == MODEL_IB ? lid : 0}};
    memcpy(name.words, gid->raw, sizeof(gid->raw));
    return name;
}

#endif
