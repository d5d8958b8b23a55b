/* Serving the sockets, for whichever thread holds the lock. */
#pragma once

#include "transport/tcp/link.h"

enum {
    VBI_TCP_READY_AT_ONCE = 64
};

/* Read from one link, and answer what cannot wait. True if anything moved. */
bool vbi_tcp_serve(struct vbi_tcp_link *link, int64_t now);

/* The same for the links that epoll finds ready, which also write. Gives how many moved. */
int vbi_tcp_serve_ready(struct vbi_tcp_iface *iface, int64_t now);

/* Send the acknowledgements that have waited for a record since @before or longer. */
void vbi_tcp_send_acks(struct vbi_tcp_iface *iface, int64_t before);
