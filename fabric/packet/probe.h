/*
 * The probes of `verbena doctor`, which a fabric answers on its UDP port.
 *
 *     | mark (8) | is answer (1) | MTU (1) | token (6) | source (16) | destination (16) | padding |
 *
 * The mark starts with an opcode and a header version that RoCE lacks, so cards and rxe drop it.
 * There is no ICRC, since a probe must arrive through a NAT in order to show it.
 */
#ifndef FABRIC_PACKET_PROBE_H
#define FABRIC_PACKET_PROBE_H

#include "model/ip.h"

#include <infiniband/verbs.h>

enum {
    PROBE_BYTES = 48 /* without padding */
};

struct probe {
    bool is_answer;
    uint64_t token; /* its low 48 bits */

    /* In an answer: that port's MTU, and the addresses that the probe arrived with. */
    enum ibv_mtu mtu;
    struct model_ip source, destination;
};

void probe_write(const struct probe *probe, uint8_t out[PROBE_BYTES]);

/* Read untrusted bytes. Returns false if they are no probe and no answer. */
bool probe_parse(const uint8_t *bytes, size_t size, struct probe *probe);

/*
 * If @bytes are a probe, turn them into its answer and send that back through @fd. It is no longer
 * than the probe, and is itself never answered. This does not wait.
 */
void probe_answer(int fd, uint8_t *bytes, size_t size, struct model_ip source, uint16_t port);

#endif
