/* What the kernel's connection manager and sysfs do to a card, for cm/ and host/. */
#ifndef FABRIC_BASE_KERNEL_H
#define FABRIC_BASE_KERNEL_H

#include "model/topology.h"

/*
 * Put one of this process's iWARP queue pairs in RTS, connected to a peer's. If this end is not the
 * @initiator, its requests wait until the peer's first has arrived. @ord and @ird are the reads it
 * may issue and answer. Returns 0, or EINVAL if there is no such queue pair or it is in use.
 */
int device_iwarp_connect(const struct model_port *local, uint32_t qpn,
                         const struct model_port *peer, uint32_t peer_qpn, bool initiator,
                         uint8_t ord, uint8_t ird);

/* Move it to ERR; its work is flushed soon after. Does nothing if it has gone. Takes no lock. */
void device_iwarp_close(const struct model_port *local, uint32_t qpn);

/*
 * Have @failed called, with the device's locks held, when a connected iWARP queue pair of this
 * process fails, is reset or is destroyed.
 */
void device_iwarp_on_failure(void (*failed)(const struct model_port *local, uint32_t qpn));

/* Whether this process owns the queue pair, and its receive CQ holds any unpolled completion. */
bool device_has_unpolled(uint32_t qpn);

/* Requests and read responses; bytes of payload. */
struct device_counters {
    uint64_t xmit_packets, xmit_bytes, rcv_packets, rcv_bytes;
};

/* Needs model_attach(). */
void device_port_counters(const struct model_port *port, struct device_counters *counters);

#endif
