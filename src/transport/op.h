/* An operation that a connection has accepted, from then until its one outcome. */
#ifndef VBI_OP_H
#define VBI_OP_H

#include "transport/memory.h"

#include <sys/uio.h>

struct vbi_engine;

enum vbi_op_kind {
    VBI_OP_SEND,
    VBI_OP_PUT,
    VBI_OP_GET,
    VBI_OP_FETCH_ADD,
    VBI_OP_COMPARE_SWAP,
    VBI_OP_FLUSH,
    VBI_OP_RECV,
    VBI_OP_NOTICE, /* only an event, such as the end of a connect or a close */
};

/* A caller's buffer: one range, or a list of them. */
struct vbi_span {
    uint8_t *base;
    size_t len; /* at base, where the program gave it */
    const struct iovec *iov;
    size_t iov_count;
    size_t at, at_offset; /* where the last copy ended, to save walking the list again */
};

void vbi_span_read(struct vbi_span *span, uint64_t offset, void *to, size_t len);
void vbi_span_write(struct vbi_span *span, uint64_t offset, const void *from, size_t len);

/*
 * Without VB_ASYNC the caller owns it, and waits for is_finished. With VB_ASYNC it is on the heap,
 * and is freed with its event.
 */
struct vbi_op {
    struct vbi_node node;
    struct vbi_conn *conn;
    uint8_t kind, stream;
    uint8_t event;    /* VB_EV_DONE, unless this is a notice */
    uint8_t answer;   /* owed to an announcement; of a send, VBI_TAKEN once it has succeeded */
    uint8_t attempts; /* recoveries that have restarted its reads */
    bool is_finished, is_issued;
    bool is_prepared;       /* remote_access.h has seen to its buffer */
    bool is_untold_failure; /* see flush.h */
    bool is_matched;        /* a receive has met its message */
    bool is_helper;         /* the connection's own, freed when it finishes */
    uint32_t flags;
    int status;
    void *user;

    struct vbi_span span;
    uint64_t len;     /* of a receive: its capacity, and then the message's length */
    uint64_t issued;  /* bytes */
    uint32_t works;   /* that are in flight and refer to it */
    uint32_t id;      /* of the announcement */
    uint64_t operand; /* what is added, expected or notified */
    uint64_t desired;

    struct vbi_node open_node;  /* async: in the engine's list of buffers in use */
    struct vbi_node quiet_node; /* a quiet receive or a flush; see flush.h */

    vb_mem *mem;
    struct vbi_region *region;     /* set if the card uses the caller's buffer itself */
    struct vbi_region *own_region; /* a registration that ends with the operation */
    struct vbi_mw *windows;        /* through which the peer reads a large send */
    struct vbi_msg *loan;          /* a lent message that holds the buffer, or one being filled */
    struct vbi_key_owner owner;
    struct vbi_remote remote; /* last, and not cleared with the rest */
};

static inline void vbi_op_init(struct vbi_op *op, enum vbi_op_kind kind)
{
    __builtin_memset(op, 0, offsetof(struct vbi_op, remote));
    op->kind = kind;
}

void vbi_op_finish(struct vbi_op *op, int status);

/* Finish it with this thread's last failure, which leaves the connection working. */
void vbi_op_refuse(struct vbi_op *op, int code);

/* Note that the async @op uses its buffer until it finishes. */
void vbi_op_hold_buffer(struct vbi_engine *engine, struct vbi_op *op);

/* How many async operations, of any context that shares @mem, rely on it without naming it. */
unsigned vbi_ops_relying_on(const vb_mem *mem);

/* Free an async operation that has had its event. */
void vbi_op_retire(struct vbi_op *op);

#endif
