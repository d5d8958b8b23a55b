/* Noticing that a connected rail no longer works: by keep-alives, and by the state of its port. */
#ifndef VBI_HEALTH_H
#define VBI_HEALTH_H

#include "connect/wireup.h"

/* Ask the peer or give the rail up, if either is due, and set the rail's timer. */
void vbi_wireup_keep_alive(struct vbi_wireup *rail, int64_t now);

/* Have the timer repeat an open claim or a farewell, at first soon. */
void vbi_wireup_repeat_soon(struct vbi_wireup *rail, int64_t now);
void vbi_wireup_ping(struct vbi_wireup *rail);
void vbi_wireup_hear_keep_alive(struct vbi_wireup *rail, const struct vbi_message *message);

/* End the rails whose card, port or GID the snapshot no longer has. */
void vbi_wireups_check_ports(struct vbi_agent *agent);

#endif
