/* A peer that owns one region, and a client of it. */
#ifndef OWNER_H
#define OWNER_H

#include "support/support.h"

/* Its start is no multiple of a page, so that no boundary is where an offset would suggest. */
#define OWNED_BYTES (3 * MIB + 8)

struct client {
    struct peer *owner;
    unsigned port; /* on which the owner listens */
    struct end end;
    struct region local; /* of OWNED_BYTES */
    uint8_t key[VB_KEY_MAX];
};

/* The owner's region has all rights, and is filled with tag 0. */
void client_start(struct client *client, const char *owner_host);

/* Have the owner's program check that its whole region has @tag. */
void expect_owner_has(struct client *client, uint64_t tag);

/* Have the owner free its region. */
void free_owned(struct client *client);

/* What the owner has pinned on @card, which is mlx5_0 or mlx5_1. */
size_t pinned_by_owner(struct client *client, unsigned card);

/* Put and get the whole region, with and without a local registration. */
void expect_whole_transfers(struct client *client, uint64_t tag);

/* Get the region until a rail on our card @name has carried some of it. */
void await_traffic_on(struct client *client, const char *name);

void client_finish(struct client *client);

#endif
