/* The tcp transport, and what connecting needs of it besides the seam. */
#pragma once

#include "transport/domain.h"

/* It costs next to nothing until its first link. An *@iface that is set must be closed. */
int vbi_tcp_open(struct vbi_domain *domain, const struct vbi_iface_terms *terms, int64_t timeout_ns,
                 struct vbi_iface **iface);

/*
 * Between the first `connect` and the last: take over @fd, a connected socket that does not block,
 * even after a failure. All further bytes on it are the transport's.
 */
int vbi_tcp_attach(struct vbi_link *link, int fd);
