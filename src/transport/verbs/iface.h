/* The verbs transport, and what connecting needs of it besides the seam. */
#pragma once

#include "transport/domain.h"

#include <verbena/ports.h>

/* Add each card of @host that has a selected port. One that will not open is passed over. */
int vbi_verbs_open_devices(struct vbi_domain *domain, const vb_host *host, const char *selector);

/*
 * Read a card's events, when its event_fd is readable. True if its ports may have changed, or a
 * control channel of any context has failed.
 */
bool vbi_verbs_read_events(struct vbi_device *device);

/* The receive queues of a context that names none. */
void vbi_verbs_default_queues(const struct vbi_domain *domain, bool xrc, struct vbi_queues *queues);

/* After a failure too, an *@iface that is set must be closed. */
int vbi_verbs_open(struct vbi_domain *domain, const struct vbi_queues *queues, bool are_default,
                   const struct vbi_iface_terms *terms, struct vbi_iface **iface);

/* The same in all processes that share an XRC domain; 0 if the iface does not use XRC. */
uint64_t vbi_verbs_xrc_domain(const struct vbi_iface *iface);

/* How many lanes a main link on @device would have. */
unsigned vbi_verbs_lane_count(const struct vbi_iface *iface, const struct vbi_device *device);

/* Create the shared receive queues on @device now, so that what is wrong shows early. */
int vbi_verbs_prepare(struct vbi_iface *iface, struct vbi_device *device, bool xrc);

/* The peer has lost the XRC queue pair that @link sends to, so its own has failed. */
void vbi_verbs_forget_xrc(struct vbi_link *link);

/* The dialling end of an iWARP link must send first on each queue pair. */
int vbi_verbs_send_first(struct vbi_link *link);
