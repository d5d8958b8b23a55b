/*
 * Asynchronous events of queue pairs, SRQs and CQs.
 *
 * Contexts may share a device, so the thread that reads an event may not be its object's. It only
 * notes the event in the object's vbi_health, and acknowledges it at once. The object lasts that
 * long, since destroying it waits for the acknowledgement. Its own data path acts on the note.
 */
#pragma once

#include "transport/verbs/link.h"

/* From any thread. True if a queue of a control channel has failed. */
bool vbi_event_note(const struct ibv_async_event *event);

/* In the data path: fail the links that use a failed object; or one, as it starts. */
void vbi_events_act(struct vbi_verbs_iface *iface);
void vbi_link_check_health(struct vbi_verbs_link *link);
