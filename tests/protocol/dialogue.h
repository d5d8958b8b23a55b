/* A connection of the real protocol on the in-memory transport, whose peer a test plays by hand. */
#ifndef DIALOGUE_H
#define DIALOGUE_H

#include "harness/harness.h"
#include "memory_transport.h"
#include "protocol/close.h"
#include "protocol/events.h"
#include "protocol/loans.h"
#include "protocol/progress.h"
#include "protocol/recovery.h"

#include <verbena/transfer.h>

struct end {
    struct vbi_worker worker;
    struct vbi_conn conn;
    struct memory_link *link; /* the latest */
};

/* Messages of @zero_copy_bytes or more are not copied, if their memory is registered. */
void end_open(struct end *end, uint32_t zero_copy_bytes);
void end_close(struct end *end);

/* The one end of a dialogue, and what its peer offers. */
extern struct end ours;
extern struct vbi_conn *const conn;
extern const struct vbi_link_offer offer;

void open_conn(void);

/* Adopt a new main link. Links are numbered from 1. */
void add_link(bool resumes);

/* A frame comes; or the next one that was posted is this. */
void peer_says(const char *hex);
void we_say(const char *hex);

void submit(struct vbi_op *op, enum vbi_op_kind kind, const void *bytes, size_t len);
vb_event next_event(uint32_t kind);

#endif
