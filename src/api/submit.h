/* From a public call to an operation of the data path, and to its outcome. */
#pragma once

#include "api/endpoint.h"

enum {
    VBI_ASYNC_FLAGS = VB_ASYNC | VB_QUIET | VB_MORE
};

struct vbi_call {
    vb_ep *ep;
    const char *name;
    const struct vbi_wait *spun; /* unless NULL, how the call has waited already */
    bool is_stopped;             /* by the worker's stop check, though it may have succeeded */
    vb_op options;
    struct vbi_op op;
};

/* After VBI_ENTER_EP(): check the options, and start the operation's record. */
int vbi_call_begin(struct vbi_call *call, const char *name, vb_ep *ep, enum vbi_op_kind kind,
                   const vb_op *options, uint32_t known_flags);

/* Set the operation's buffer, which with VB_IOV is a list. */
int vbi_call_buffer(struct vbi_call *call, const void *buf, size_t len);

/* The same for a receive, which with VB_ALLOC has yet to get one. */
int vbi_call_room(struct vbi_call *call, void *buf, size_t capacity);

/* Before a receive can fail: with VB_ALLOC, a failure leaves NULL. */
static inline void vbi_clear_allocated(void *buf, size_t capacity, const vb_op *op)
{
    if (op && op->flags & VB_ALLOC && buf && !capacity)
        *(void **)buf = NULL;
}

/* Whether an async operation would be accepted now, before the work of preparing it. */
int vbi_call_admit(struct vbi_call *call);

/* Submit the operation and, unless it is async, wait for it. */
int vbi_call_run(struct vbi_call *call);

/* Submit @op to the connection that carries it, connecting first if need be, and return that. */
struct vbi_conn *vbi_ep_submit(vb_ep *ep, struct vbi_op *op);

/* Prepare @op for the private stream, which carries the library's own exchanges. */
void vbi_op_init_private(struct vbi_op *op, enum vbi_op_kind kind, struct vbi_span span,
                         size_t len);

/* Whether a call on @ep may name @mem for that buffer. */
static inline bool vbi_ep_can_use(const vb_ep *ep, const vb_mem *mem, const void *buf, size_t len)
{
    return mem->region.domain == ep->conn.worker->domain &&
           vbi_region_holds(&mem->region, buf, len);
}
