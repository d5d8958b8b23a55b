/* Recognising a call's buffers in device memory, whether or not it names their region. */
#pragma once

#include "api/endpoint.h"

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
