/*
 * Verbena: finding and connecting, for programs that have queue pairs of their own.
 *
 * A program with its own queue pairs posts and polls through verbs itself, so it links with
 * libibverbs too.
 */
#ifndef VERBENA_VERBS_H
#define VERBENA_VERBS_H

#include <infiniband/verbs.h>
#include <verbena.h>

/* The Q_Key that vb_qp_attr() gives a UD queue pair. It is the one that rdma_cm uses. */
#define VB_QKEY 0x01234567u

/**
 * List the IP addresses of a port of an open device.
 *
 * Stores up to @max of those of port @port_num of @context in @addresses. They are ready for
 * rdma_bind_addr(), and link-local ones come last. vb_discover() gives more detail.
 *
 * Returns how many the port has, which may be 0 or more than @max, or a negative code.
 */
VB_API int vb_port_addresses(struct ibv_context *context, uint8_t port_num,
                             struct sockaddr_storage *addresses, int max);

/**
 * Fill @attr and @mask for the ibv_modify_qp() that takes a queue pair of @type along @route.
 *
 * Call it for each @state in turn: IBV_QPS_INIT, IBV_QPS_RTR and IBV_QPS_RTS. The queue pair must
 * be on the route's card, and @peer_qpn is its peer's number. You may change any value before using
 * it. As filled in, both packet sequence numbers are 0, and the access flags let the peer do
 * whatever a region allows. The two ends must agree on the MTU and the read depths, which here are
 * this end's. attr->ah_attr is filled in every state, so it serves ibv_create_ah() too.
 *
 * Returns 0, or VB_ENOTSUP on iWARP, where only rdma_cm can connect a queue pair.
 */
VB_API int vb_qp_attr(const vb_route *route, enum ibv_qp_type type, enum ibv_qp_state state,
                      uint32_t peer_qpn, struct ibv_qp_attr *attr, int *mask);

/**
 * Connect @qp to the queue pair that @ep's peer passes to the same call, and take it to RTS.
 *
 * @qp is RC, UC or one end of XRC, on the card of @ep's first rail (see vb_ep_query()). It takes
 * that rail's path and MTU. In state RESET it lets the peer do whatever a region allows; in INIT it
 * keeps its access flags and posted receives. An XRC receive queue pair stops at RTR.
 *
 * Blocks until both ends can receive. If @op has a timeout and it expires, the endpoint fails. Any
 * other failure is reported at both ends, and leaves @ep working. In a group, make these calls and
 * collective ones in the same order at both ends. @qp stays yours, and outlives @ep.
 *
 * After VB_EINTR, call it again with the same @qp, or close @ep. Messages work meanwhile.
 *
 * Returns 0, or VB_ENOTSUP if either end is without RDMA, and on iWARP, where only rdma_cm can
 * connect a queue pair.
 */
VB_API int vb_connect_qp(vb_ep *ep, struct ibv_qp *qp, const vb_op *op);

#endif
