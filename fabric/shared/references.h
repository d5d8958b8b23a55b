/* References to what processes share. Each is a record, which stops counting if its owner dies. */
#ifndef FABRIC_SHARED_REFERENCES_H
#define FABRIC_SHARED_REFERENCES_H

#include "shared/shared.h"

enum {
    REFERENCE_TO_XRCD = 1 /* in place of a queue pair's number */
};

struct reference_name {
    uint64_t words[3];
};

/* @table is TABLE_REFERENCES or TABLE_ATTACHMENTS. Returns NULL if there is no room. */
struct reference *reference_add(enum table table, uint32_t number, struct reference_name name);
void reference_drop(enum table table, struct reference *reference);

/* The record's number, if it has @name and its owner is alive; otherwise 0. */
uint32_t reference_number(struct reference *reference, struct reference_name name);

/* A living process that has this reference in TABLE_REFERENCES, or 0. */
model_id reference_find(uint32_t number, struct reference_name name);

/* The name for attachments to a multicast group. The LID matters only on InfiniBand. */
static inline struct reference_name group_name(const struct model_port *port,
                                               const union ibv_gid *gid, uint16_t lid)
{
    struct reference_name name = {{0, 0, port->link == MODEL_IB ? lid : 0}};
    memcpy(name.words, gid->raw, sizeof(gid->raw));
    return name;
}

#endif
