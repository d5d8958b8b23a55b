/*
 * Atomics. A card is atomic only against itself, so all of a region's atomics go through one card
 * of its owner. Where the owner has several, or has shm or tcp, its private thread says which, once
 * for each region and connection. transport/key_table.h has the part of those two.
 */
#pragma once

#include "protocol/conn.h"

/* Called by progress.c for an operation that is due. */
int vbi_atomic_step(struct vbi_op *op);

/* The peer's answer to the `claim_atomics` hook. */
void vbi_atomic_on_card(struct vbi_conn *conn, uint8_t card);
