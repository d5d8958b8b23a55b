/* The shm transport, and what connecting needs of it besides the seam. */
#pragma once

#include "transport/domain.h"

enum {
    VBI_SHM_DESCRIPTORS = 3
};

/* It costs next to nothing until its first link. An *@iface that is set must be closed. */
int vbi_shm_open(struct vbi_domain *domain, const struct vbi_iface_terms *terms,
                 struct vbi_iface **iface);

/* What goes to the peer with the offer. They stay the link's, and last until its last `connect`. */
void vbi_shm_descriptors(const struct vbi_link *link, int fds[VBI_SHM_DESCRIPTORS]);

/*
 * Before the first `connect`: what came with the peer's offer, which the caller still has to close.
 * @pid is the peer's as the kernel gives it, or 0 if it is in another PID namespace.
 */
int vbi_shm_attach(struct vbi_link *link, const int fds[VBI_SHM_DESCRIPTORS], pid_t pid);

/* After `connect`: why large messages to this end are copied twice, or NULL if they are not. */
const char *vbi_shm_why_two_copies(const struct vbi_link *link);
