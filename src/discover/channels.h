/* Objects of libibverbs and librdmacm that hold descriptors, made so that a child closes those. */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

/* Each fails as the call that it wraps does. Reading their events does not block. */
struct ibv_context *vbi_open_device(struct ibv_device *device);
struct ibv_comp_channel *vbi_create_comp_channel(struct ibv_context *context);
struct rdma_event_channel *vbi_create_event_channel(void);

void vbi_close_device(struct ibv_context *context);
void vbi_destroy_comp_channel(struct ibv_comp_channel *channel);
void vbi_destroy_event_channel(struct rdma_event_channel *channel);

/* Acknowledge one event, and give its completion queue's context; NULL if there is none. */
void *vbi_take_cq_event(struct ibv_comp_channel *channel);
