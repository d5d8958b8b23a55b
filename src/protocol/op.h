/* An operation that a connection has accepted, from then until its one outcome. */
#pragma once

#include "protocol/memory.h"
#include "protocol/span.h"
#include "protocol/tag_queue.h"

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

/* Beside the public flags. A receive with VB_NOTIFY is for a notification. */
#define VBI_WANTS_SOURCE 0x40000000u

/* An open operation is in its connection's list for its state. progress.c has their steps. */
enum vbi_op_state {
    VBI_OP_AWAITS_CARD, /* for its works to complete; then it enters `next_state` */

    /* Of a rendezvous; see rendezvous.h. */
    VBI_OP_INVALIDATING, /* then it enters `next_state` too */
    VBI_OP_READING,
    VBI_OP_OWES_FIN,
    VBI_OP_OWES_DECLINE,
    VBI_OP_OWES_CTS,
    VBI_OP_AWAITS_DATA,
    VBI_OP_AWAITS_CTS,
    VBI_OP_OWES_RECALL, /* see recall.h */
    VBI_OP_SENDING_DATA,
    VBI_OP_SENDING_SLICES, /* see slices.h */
    VBI_OP_DECLINED,

    VBI_OP_AWAITS_INTAKE,   /* a tagged receive whose message is still being taken in */
    VBI_OP_AWAITS_RECEIVES, /* a flush that waits only for earlier quiet receives */

    /* Each stream has lists of its own for these two. */
    VBI_OP_PENDING,  /* not yet posted in full */
    VBI_OP_EXPECTED, /* a receive that is not yet matched; a tagged one is in a tag queue */

    VBI_OP_NEW,
    VBI_OP_DONE,
};

/*
 * Without VB_ASYNC the caller owns it, and waits for VBI_OP_DONE. With VB_ASYNC it is on the heap,
 * and is freed with its event.
 */
struct vbi_op {
    struct vbi_node node;
    union {
        struct vbi_conn *conn;
        struct vbi_op *next_spare;
    };
    uint8_t kind, state, next_state, stream;
    uint8_t event;            /* VB_EV_DONE, unless this is a notice */
    uint8_t attempts;         /* recoveries that have restarted it */
    bool has_succeeded;       /* a rendezvous that has only to clean up */
    bool is_untold_failure;   /* see flush.h */
    bool is_internal;         /* the connection's own, freed when it finishes */
    bool may_stripe;          /* a receive whose sender could write on every rail */
    bool is_announced;        /* a send that is in its connection's `announced` */
    bool is_stopped_put_list; /* that has finished, and has written `issued` bytes */
    bool is_pooled;           /* see op_pool.h */
    bool is_on_device;        /* its buffer is, within `mem`, so only a card may touch that */
    uint32_t flags;
    int status;
    int stop_code;        /* its status to be, once it has been stopped; see cancel.h */
    uint32_t copies_owed; /* to its buffer; see card_copy.h */
    union {
        void *user;                /* with VB_ASYNC */
        struct vbi_error *refusal; /* without: where its call wants that; may be NULL */
    };
    union {
        struct vbi_msg *cause;         /* with VB_ASYNC, if it has failed alone; see cause.h */
        struct vbi_callback *callback; /* without: is scheduled when it is done */
    };

    struct vbi_span span;
    uint64_t *offsets;    /* of a list: see pieces.h. One allocation, with the span's buffers */
    uint64_t len;         /* of a receive: its capacity, and then the message's length */
    uint64_t issued, end; /* of the bytes to move now, which in a rendezvous may be only a range */
    uint32_t works;       /* that are in flight and refer to it */
    uint32_t id;          /* the sequence number of its RTS */
    union {
        uint64_t operand;         /* what is added, expected or notified */
        uint64_t tag;             /* of a receive: the one that it wants, and then the message's */
        struct vb_source *source; /* with VBI_WANTS_SOURCE */
        /* Of a private receive, or NULL: uses a whole message where it lies, or declines. */
        bool (*read)(struct vbi_op *op, const uint8_t *message, size_t len);
    };
    union {
        uint64_t desired;
        uint64_t ignore;        /* of a tagged receive, until it is matched */
        uint64_t message_order; /* from then on */
    };

    struct vbi_node open_node;  /* async: in the worker's list of buffers in use */
    struct vbi_node index_node; /* see cancel.c */
    struct vbi_node flush_node; /* a quiet receive or a flush; see flush.h */
    void **allocated;           /* VB_ALLOC: where the span's buffer goes after a success */
    vb_mem *mem;
    struct vbi_region *region; /* set if the card uses the caller's buffer itself */
    struct vbi_access *access; /* see remote_access.h */
    struct vbi_msg *loan;      /* a lent message that holds the buffer, or one being filled */
    struct vbi_key_owner owner;
    union { /* last, and not cleared with the rest */
        struct vbi_remote remote;
        struct vbi_tag_receive posted; /* a tagged receive in VBI_OP_EXPECTED */
        struct vbi_msg *filling;       /* in VBI_OP_AWAITS_INTAKE */
    };
};

/* Which of its connection's counts an async operation is in. The last has no limit. */
enum {
    VBI_OPEN_OTHERS,
    VBI_OPEN_RECEIVES,
    VBI_OPEN_TAGGED_RECEIVES,
    VBI_OPEN_KINDS
};

static inline unsigned vbi_op_open_kind(const struct vbi_op *op)
{
    if (op->kind != VBI_OP_RECV)
        return VBI_OPEN_OTHERS;
    return op->flags & VB_TAGGED ? VBI_OPEN_TAGGED_RECEIVES : VBI_OPEN_RECEIVES;
}

static inline void vbi_op_init(struct vbi_op *op, enum vbi_op_kind kind)
{
    __builtin_memset(op, 0, offsetof(struct vbi_op, remote));
    op->kind = kind;
    op->state = VBI_OP_NEW;
}
