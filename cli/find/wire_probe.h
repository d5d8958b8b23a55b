/*
 * Trying the path from this fabric's wire to a peer, in two ways at once. Probes of each size
 * (packet/probe.h) show a NAT and the MTU, and draw the network's ICMP errors. rdma_cm requests for
 * a port where nobody listens are real RoCE, which rxe and cards answer too.
 */
#ifndef CLI_FIND_WIRE_PROBE_H
#define CLI_FIND_WIRE_PROBE_H

#include "packet/probe.h"

enum wire_obstacle {
    WIRE_SILENT,
    WIRE_NO_ROUTE,
    WIRE_BLOCKED_HERE, /* by this machine's firewall */
    WIRE_UNREACHABLE,  /* this one and those below come by ICMP */
    WIRE_PROHIBITED,
    WIRE_PORT_CLOSED
};

struct wire_path {
    unsigned answers, cm_answers; /* to the smallest probe, and to rdma_cm */
    struct probe answer;          /* the last one */
    enum ibv_mtu passes;          /* the largest that went there and back, or 0 */
    unsigned reported_mtu;        /* the path's IP MTU according to the kernel or a router, or 0 */
    enum wire_obstacle obstacle;
    struct model_ip reporter; /* the sender of the ICMP error */
};

/*
 * Probe until the outcome is clear, or for @timeout_ms. With @awaits_peer a closed port is no
 * outcome, since the peer may be about to start. Returns 0 or an errno value.
 */
int wire_probe(struct model_ip peer, uint32_t timeout_ms, bool awaits_peer, struct wire_path *path);

bool wire_path_has_nat(const struct wire_path *path, struct model_ip peer);

#endif
