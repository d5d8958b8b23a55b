/* Rank 0's half of the TCP rendezvous. The private thread answers the claims. */
#pragma once

#include "group/rendezvous_record.h"

/* With the loop's lock. VB_EBUSY if the port is taken; VB_EINVAL if no address is this host's. */
int vbi_rendezvous_listen(struct vbi_rendezvous *self, struct vbi_bytes own);

/* Without the lock: wait for all the claims, and hand them out. */
int vbi_rendezvous_serve(struct vbi_rendezvous *self);

/* With the lock. NULL does nothing. */
void vbi_rendezvous_server_close(struct vbi_rendezvous_server *server);
