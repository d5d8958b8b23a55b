/* The end of a link. */
#pragma once

#include "transport/shm/link.h"

/* Under the lock: end the peer's access, and tell it that nothing more will be read. */
void vbi_shm_leave(struct vbi_shm_link *link);

void vbi_shm_free_link(struct vbi_shm_link *link);
