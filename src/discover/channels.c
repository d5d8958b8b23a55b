#include "discover/channels.h"

#include "base/fork.h"

#include <fcntl.h>

static void adopt(int fd)
{
    if (vbi_fd_opened(fd) >= 0)
        fcntl(fd, F_SETFL, O_NONBLOCK);
}

struct ibv_context *vbi_open_device(struct ibv_device *device)
{
    vbi_fork_hold();
    struct ibv_context *made = ibv_open_device(device);
    vbi_fd_add(made ? made->cmd_fd : -1);
    adopt(made ? made->async_fd : -1);
    return made;
}

struct ibv_comp_channel *vbi_create_comp_channel(struct ibv_context *context)
{
    vbi_fork_hold();
    struct ibv_comp_channel *made = ibv_create_comp_channel(context);
    adopt(made ? made->fd : -1);
    return made;
}

struct rdma_event_channel *vbi_create_event_channel(void)
{
    vbi_fork_hold();
    struct rdma_event_channel *made = rdma_create_event_channel();
    adopt(made ? made->fd : -1);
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

void *vbi_take_cq_event(struct ibv_comp_channel *channel)
{
    struct ibv_cq *cq;
    void *context;
    if (ibv_get_cq_event(channel, &cq, &context))
        return NULL;
    ibv_ack_cq_events(cq, 1);
    return context;
}
