/* A connection of the real protocol on the in-memory transport, with a scripted peer. */
#ifndef SCRIPTED_PEER_H
#define SCRIPTED_PEER_H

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

/* The end under test, and the link offer of its scripted peer. */
extern struct end ours;
extern struct vbi_conn *const conn;
extern const struct vbi_link_offer offer;

void open_conn(void);

/* Adopt a new main link. Links are numbered from 1. */
void add_link(bool resumes);

/* Deliver a frame from the peer; check the next frame that our end has posted. */
void peer_sends(const char *hex);
void expect_sent(const char *hex);

void submit(struct vbi_op *op, enum vbi_op_kind kind, const void *bytes, size_t len);
vb_event next_event(uint32_t kind);

#endif
