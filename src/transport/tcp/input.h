/*
 * Reading a link's records and carrying them out. Every byte is untrusted.
 *
 * Nothing here waits for the program or for room to write, so two ends never block each other. What
 * a peer can make this end hold is bounded by its credits, its window and VBI_TCP_REQUESTS_MAX.
 */
#pragma once

#include "transport/tcp/link.h"

/* Take the next @len bytes of the stream, which may end anywhere. It only queues its answers. */
void vbi_tcp_parse(struct vbi_tcp_link *link, const uint8_t *bytes, size_t len);

/* Read what the socket has, up to a limit. True if there was anything, or the link has ended. */
bool vbi_tcp_read(struct vbi_tcp_link *link);
