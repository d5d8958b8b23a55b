/* Recognising a call's buffers in device memory, whether or not it names their region. */
#pragma once

#include "api/endpoint.h"

/*
 * Whether @buf is known at a glance to be a buffer in host memory. The shortest paths ask this in
 * place of whether it is NULL, which costs the same.
 */
static inline bool vbi_needs_no_check(const struct vbi_conn *conn, const void *buf)
{
    return (uintptr_t)buf > conn->checks_up_to;
}

/* Whether a fast path may copy the @len bytes at @buf. */
static inline bool vbi_is_host_buffer(const struct vbi_conn *conn, const void *buf, size_t len)
{
    return VBI_LIKELY(vbi_needs_no_check(conn, buf)) ||
           (buf && !vbi_device_index_overlaps(&conn->worker->domain->device_index, buf, len));
}

/*
 * For an operation on @ep whose span and `mem` are set, in a context that has device memory: set
 * `mem` and `is_on_device` if its buffers are there, or refuse what the cards cannot do with them.
 */
int vbi_op_find_device_memory(struct vbi_op *op, const vb_ep *ep);

VBI_COLD int vbi_check_not_on_device(struct vbi_domain *domain, const void *buf, size_t len,
                                     const char *call);

/* Refuse a buffer in device memory, since @call would use it with the processor. */
static inline int vbi_check_host_buffer(struct vbi_domain *domain, const void *buf, size_t len,
                                        const char *call)
{
    return vbi_domain_has_device_memory(domain) ? vbi_check_not_on_device(domain, buf, len, call)
                                                : 0;
}
