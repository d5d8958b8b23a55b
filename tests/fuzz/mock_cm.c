#include "mock_cm.h"

#include "fuzz.h"

#include "mock_host.h"
#include "transport/verbs/device.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* The most private data that InfiniBand carries. */
enum {
    CONNECT_BYTES = 56,
    ACCEPT_BYTES = 196,
    REJECT_BYTES = 148
};

struct id {
    struct rdma_cm_id cm;
    struct vbi_node node;
    enum cm_state state;
};

static struct vbi_agent *agent;
static struct vbi_list ids;
static struct rdma_cm_event *raised;

void cm_begin(struct vbi_agent *owner)
{
    agent = owner;
    vbi_list_init(&ids);
}

void cm_require_closed(void)
{
    CHECK(vbi_list_empty(&ids));
}

struct rdma_cm_id *cm_find(enum cm_state state, unsigned index)
{
    struct id *found = NULL;
    VBI_EACH (id, &ids, struct id, node) {
        if (id->state == state && (!found || index--))
            found = id;
        else if (id->state == state)
            break;
    }
    return found ? &found->cm : NULL;
}

static int step(struct rdma_cm_id *cm, enum cm_state from, enum cm_state to)
{
    struct id *id = (struct id *)cm;
    CHECK(id->state == from);
    id->state = to;
    return 0;
}

static void attach(struct rdma_cm_id *id)
{
    id->verbs = vbi_verbs_device(agent->worker->domain->devices[0])->context;
    id->port_num = 1;
    id->route.addr.addr.ibaddr.pkey = UINT16_MAX;
    memcpy(id->route.addr.addr.ibaddr.sgid.raw, mock_host_port(0)->gids->raw, 16);
}

struct rdma_cm_id *cm_spawn(struct rdma_cm_id *listener, uint8_t source)
{
    struct rdma_cm_id *id;
    rdma_create_id(listener->channel, &id, listener->context, listener->ps);
    attach(id);
    memcpy(&id->route.addr.src_sin, mock_host_port(0)->addresses->sockaddr,
           sizeof(struct sockaddr_in));
    id->route.addr.dst_sin = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {source}};
    id->route.addr.addr.ibaddr.dgid.raw[15] = source;
    return id;
}

void cm_raise(struct rdma_cm_event event, enum cm_state state)
{
    struct rdma_conn_param *param = &event.param.conn;
    ((struct id *)event.id)->state = state;
    param->private_data =
        param->private_data_len ? exact_copy(param->private_data, param->private_data_len) : NULL;
    raised = exact_copy(&event, sizeof event);
    agent->cm.watch.ready(&agent->cm.watch);
    CHECK(!raised && !cm_find(CM_REQUESTED, 0)); /* Every request is answered at once. */
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    errno = EAGAIN;
    return (*event = raised) ? 0 : -1;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    free((void *)event->param.conn.private_data);
    free(event);
    raised = NULL;
    return 0;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    return exact_copy(&(struct rdma_event_channel){eventfd(0, EFD_CLOEXEC)},
                      sizeof(struct rdma_event_channel));
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    close(channel->fd);
    free(channel);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **out, void *context,
                   enum rdma_port_space space)
{
    struct id *id = exact_copy(
        &(struct id){.cm = {.channel = channel, .context = context, .ps = space}}, sizeof *id);
    vbi_append(&ids, &id->node);
    *out = &id->cm;
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    CHECK(!raised); /* It would block until the event is acknowledged. */
    vbi_unlist(&((struct id *)id)->node);
    free(id);
    return 0;
}

int rdma_set_option(struct rdma_cm_id *id, int level, int name, void *value, size_t len)
{
    return 0;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address)
{
    return step(id, CM_IDLE, CM_IDLE);
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
    return htobe16(1024);
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    return step(id, CM_IDLE, CM_LISTENING);
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *source, struct sockaddr *destination,
                      int timeout_ms)
{
    attach(id);
    return step(id, CM_IDLE, CM_RESOLVING_ADDRESS);
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    return step(id, CM_IDLE, CM_RESOLVING_ROUTE);
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
    attr->ah_attr.port_num = id->port_num;
    attr->path_mtu = IBV_MTU_4096;
    *mask = IBV_QP_STATE;
    return 0;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
    CHECK(param->private_data_len <= CONNECT_BYTES && param->qp_num);
    return step(id, CM_IDLE, CM_CONNECTING);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
    CHECK(param->private_data_len <= ACCEPT_BYTES && param->qp_num);
    return step(id, CM_REQUESTED, CM_CONNECTED);
}

int rdma_reject(struct rdma_cm_id *id, const void *data, uint8_t len)
{
    struct vbi_wire in = vbi_reader(data, len);
    char text[REJECT_BYTES];
    CHECK(len <= REJECT_BYTES && vbi_read_magic(&in) == 0);
    vbi_get_number(&in, 1);
    vbi_get_text(&in, text, sizeof text);
    CHECK(!in.bad && *text);
    return step(id, CM_REQUESTED, CM_OVER);
}

int rdma_establish(struct rdma_cm_id *id)
{
    return step(id, CM_CONNECTED, CM_CONNECTED);
}
