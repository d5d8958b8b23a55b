/* What discovery knows of libibverbs' own types. */
#pragma once

#include "discover/ports.h"

#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>

/* The record of a port that verbs or rdma_cm names; NULL if there is none, or @context is NULL. */
const vb_port *vbi_find_port(const vb_host *host, struct ibv_context *context, uint32_t number);

/* An enum ibv_mtu in bytes, and the largest that fits in so many. */
uint32_t vbi_mtu_bytes(unsigned mtu);
enum ibv_mtu vbi_mtu_fitting(uint32_t bytes);

/* The mask that takes a queue pair to INIT, RTR or RTS, off iWARP; 0 if there is no such step. */
int vbi_qp_mask(enum ibv_qp_type type, enum ibv_qp_state state);
