/* The code that drives the library in one rank, and tells the model what it did and saw. */
#ifndef MODEL_RANK_H
#define MODEL_RANK_H

#include "bytes.h"
#include "random.h"
#include "run.h"

enum {
    BYTES_MAX = 72 * 1024,   /* of a message or a cell */
    MAX_MESSAGE = 48 * 1024, /* of endpoints that are not the group's */
};

struct endpoint {
    vb_ep *ep; /* NULL once it has been closed */
    struct side *side;
    bool is_groups;
    bool has_failed, has_ended;
    bool is_aborted, close_is_done;
    unsigned must_claim; /* messages to receive, up to the last VB_EV_LARGE */
};

extern struct self {
    int rank;
    vb_ctx *ctx;
    vb_group *group;
    vb_listener *listener;
    bool may_fail_group_endpoints, has_quiet_receives;
    struct endpoint endpoints[SIDES_MAX]; /* by side; those in use have one */
} self;

#define EACH_ENDPOINT(e) for (struct endpoint *e = next_endpoint(NULL); e; e = next_endpoint(e))

/* rank.c */

/* Whether a blocking call may wait for @peer, without closing a cycle. If so, end_blocking(). */
bool begin_blocking(int peer);
void end_blocking(void);

/* endpoints.c */
struct endpoint *next_endpoint(struct endpoint *after);
struct endpoint *pick_endpoint(void); /* an open one, or NULL */
void endpoints_start(void);
void endpoint_dial(void);
void endpoint_close(struct endpoint *endpoint);
void endpoint_pause(struct endpoint *endpoint);
void endpoints_close_context(void);

/* Poll once, and do what peers wait for. It makes no blocking call but the poll. */
void serve(int timeout_ms);

/* transfers.c */
enum variant {
    USUAL,
    OWED,  /* async, and never quiet: a peer waits for it */
    WRONG, /* with an argument that must be refused */
    TIMED,
};

void transfer_start(struct endpoint *endpoint, enum kind kind, enum variant variant);
void transfer_done(const vb_event *event);

/* The event queue is empty, so quiet operations that are over have succeeded. */
void transfers_settle(void);

/* buffers.c */
struct buffer {
    uint8_t *bytes;
    size_t len;
    struct region *region;
    vb_mem *mem; /* its region's, or NULL */
    const struct op *op;
    char user[128]; /* its last operation, in words */
    bool is_taken;
};

void buffers_start(void);
struct buffer *buffer_take(size_t len);
void buffer_give_back(struct buffer *buffer);
bool buffer_is_freed(const struct buffer *buffer);
void buffers_free_region(void);
void buffers_check(void);

/* cells.c */
void cells_start(void);
size_t cell_len(unsigned cell);
uint64_t cell_offset(unsigned cell);
uint64_t word_offset(unsigned word);
void cells_read(bool all);
void cell_overwrite(void);

/* The region that holds the cells. Its first word never changes. */
struct exposed {
    uint8_t *base;
    size_t len;
    bool is_allocated;
    vb_mem *mem;
};
extern struct exposed exposed;

/* collectives.c, fork.c */
void collective_call(unsigned number);
void fork_and_check(void);

#endif
