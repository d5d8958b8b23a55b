#include "discover/channels.h"

#include "base/fork.h"

struct ibv_context *vbi_open_device(struct ibv_device *device)
{
    vbi_fork_hold();
    struct ibv_context *made = ibv_open_device(device);
    if (made) {
        vbi_fd_add(made->cmd_fd);
        vbi_fd_add(made->async_fd);
    }
    vbi_fork_release();
    return made;
}

struct ibv_comp_channel *vbi_create_comp_channel(struct ibv_context *context)
{
    vbi_fork_hold();
    struct ibv_comp_channel *made = ibv_create_comp_channel(context);
    if (made)
        vbi_fd_add(made->fd);
    vbi_fork_release();
    return made;
}

struct rdma_event_channel *vbi_create_event_channel(void)
{
    vbi_fork_hold();
    struct rdma_event_channel *made = rdma_create_event_channel();
    if (made)
        vbi_fd_add(made->fd);
    vbi_fork_release();
    return made;
}

void vbi_close_device(struct ibv_context *context)
{
    vbi_fork_hold();
    vbi_fd_remove(context->cmd_fd);
    vbi_fd_remove(context->async_fd);
    ibv_close_device(context);
    vbi_fork_release();
}

void vbi_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    vbi_fork_hold();
    vbi_fd_remove(channel->fd);
    ibv_destroy_comp_channel(channel);
    vbi_fork_release();
}

void vbi_destroy_event_channel(struct rdma_event_channel *channel)
{
    vbi_fork_hold();
    vbi_fd_remove(channel->fd);
    rdma_destroy_event_channel(channel);
    vbi_fork_release();
}
