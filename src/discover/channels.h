/* Objects of libibverbs and librdmacm that hold descriptors, made so that a child closes those. */
#ifndef VBI_CHANNELS_H
#define VBI_CHANNELS_H

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

/* Each fails as the call that it wraps does. */
struct ibv_context *vbi_open_device(struct ibv_device *device);
struct ibv_comp_channel *vbi_create_comp_channel(struct ibv_context *context);
struct rdma_event_channel *vbi_create_event_channel(void);

void vbi_close_device(struct ibv_context *context);
void vbi_destroy_comp_channel(struct ibv_comp_channel *channel);
void vbi_destroy_event_channel(struct rdma_event_channel *channel);

#endif
