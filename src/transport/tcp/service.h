/*
 * The service thread, which does a card's work while the program is not in the library.
 *
 * A program that polls keeps moving a timer ahead, and the thread waits for nothing else. Once the
 * timer has fired, the thread waits for the sockets instead, until the program polls again.
 */
#pragma once

#include "transport/tcp/link.h"

/* With the lock: make the descriptors and the thread, unless they exist. */
int vbi_tcp_service_start(struct vbi_tcp_iface *iface);

/* Without the lock: undo whatever of that was done. */
void vbi_tcp_service_stop(struct vbi_tcp_iface *iface);

/* With the lock, in each poll: keep the thread asleep, and do what it would have done. */
void vbi_tcp_service_defer(struct vbi_tcp_iface *iface, int64_t now);
