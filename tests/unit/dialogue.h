/* One connection of the real data path on the fuzzers' card, whose peer a test plays by hand. */
#ifndef DIALOGUE_H
#define DIALOGUE_H

#include "../fuzz/card.h"
#include "endpoint/endpoint.h"
#include "transport/events.h"
#include "unit.h"

#include <verbena/transfer.h>

extern const struct vbi_link_offer offer;
extern struct vbi_engine engine;
extern struct vbi_conn *const conn;

/* The state, if there is one, is the text of the receive queues. */
int open_conn(void **queues);
int close_conn(void **unused);
#define DIALOGUE(name) cmocka_unit_test_setup_teardown(name, open_conn, close_conn)

/* Adopt a new main link. Links are numbered from 1. */
void add_link(bool resumes);

/* A frame comes; or the next one that was posted is this. */
void peer_says(const char *hex);
void we_say(const char *hex);

void submit(struct vbi_op *op, enum vbi_op_kind kind, const void *bytes, size_t len);
vb_event next_event(uint32_t kind);

#endif
