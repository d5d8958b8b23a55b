#include "cm/commands.h"

#include "cm/address.h"
#include "cm/bind.h"
#include "cm/connect.h"
#include "cm/connection.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/multicast.h"
#include "cm/query.h"
#include "cm/receive.h"
#include "cm/resolve.h"
#include "engine/request.h"

#include <sys/param.h>

struct command {
    struct cm_channel *channel;
    struct cm_id *id;
    size_t out_size;
    union {
        struct rdma_ucm_create_id create;
        struct rdma_ucm_destroy_id destroy;
        struct rdma_ucm_bind bind;
        struct rdma_ucm_bind_ip bind_ip;
        struct rdma_ucm_resolve_addr resolve;
        struct rdma_ucm_resolve_ip resolve_ip;
        struct rdma_ucm_resolve_route route;
        struct rdma_ucm_query query;
        struct rdma_ucm_connect connect;
        struct rdma_ucm_listen listen;
        struct rdma_ucm_accept accept;
        struct rdma_ucm_reject reject;
        struct rdma_ucm_disconnect disconnect;
        struct rdma_ucm_init_qp_attr attributes;
        struct rdma_ucm_notify notify;
        struct rdma_ucm_join_mcast join;
        struct rdma_ucm_join_ip_mcast join_ip;
        struct rdma_ucm_get_event event;
        struct rdma_ucm_set_option option;
        struct rdma_ucm_migrate_id migrate;
    } in;
};

static int create_id(struct command *command)
{
    const struct rdma_ucm_create_id *in = &command->in.create;
    bool datagram = in->ps == RDMA_PS_UDP || in->ps == RDMA_PS_IPOIB;
    if (!datagram && in->ps != RDMA_PS_TCP && in->ps != RDMA_PS_IB)
        return cm_refuse(EINVAL, "%#x is not a port space", in->ps);
    struct cm_id *id = cm_id_new(in->ps, datagram                ? IBV_QPT_UD
                                         : in->ps == RDMA_PS_TCP ? IBV_QPT_RC
                                                                 : in->qp_type);
    if (!id)
        return cm_refuse(ENOMEM, "out of memory, or this process has %d ids", CM_MAX_IDS);
    id->uid = in->uid;
    cm_move_id(id, command->channel);
    *(uint32_t *)cm_response(in->response) = id->handle;
    return 0;
}

static int destroy_id(struct command *command)
{
    *(uint32_t *)cm_response(command->in.destroy.response) = command->id->events_reported;
    cm_destroy(command->id);
    return 0;
}

static int bind_address(struct command *command)
{
    struct cm_address address;
    int error = cm_read_address(&command->in.bind.addr, command->in.bind.addr_size, &address);
    return error ? error : cm_bind(command->id, &address, true);
}

static int bind_ip(struct command *command)
{
    struct cm_address address;
    int error = cm_read_ip_address(&command->in.bind_ip.addr, &address);
    return error ? error : cm_bind(command->id, &address, true);
}

/* Have the message thread time out a query that stays open. */
static int watch_query(struct cm_id *id, int error)
{
    if (error || !cm_has_open_query(id))
        return error;
    if (cm_start_receiving() == 0) {
        cm_tick_by(id->deadline_ms);
    } else { /* better an early time-out than none */
        id->deadline_ms = 0;
        cm_continue_query(id);
    }
    return 0;
}

static int resolve_address(struct command *command)
{
    const struct rdma_ucm_resolve_addr *in = &command->in.resolve;
    struct cm_address source = {0}, target;
    int error = cm_read_address(&in->dst_addr, in->dst_size, &target);
    if (!error && in->src_size)
        error = cm_read_address(&in->src_addr, in->src_size, &source);
    if (!error)
        error = cm_resolve_address(command->id, &source, &target, in->timeout_ms);
    return watch_query(command->id, error);
}

static int resolve_ip(struct command *command)
{
    const struct rdma_ucm_resolve_ip *in = &command->in.resolve_ip;
    struct cm_address source = {0}, target;
    int error = cm_read_ip_address(&in->dst_addr, &target);
    if (!error && in->src_addr.sin6_family)
        error = cm_read_ip_address(&in->src_addr, &source);
    if (!error)
        error = cm_resolve_address(command->id, &source, &target, in->timeout_ms);
    return watch_query(command->id, error);
}

static int resolve_route(struct command *command)
{
    if (!command->in.route.timeout_ms)
        return cm_refuse(EINVAL, "the time-out must not be 0");
    return watch_query(command->id, cm_resolve_route(command->id, command->in.route.timeout_ms));
}

static int query_route(struct command *command)
{
    return cm_query_route(command->id, cm_response(command->in.query.response), command->out_size);
}

static int query(struct command *command)
{
    return cm_query(command->id, command->in.query.option, cm_response(command->in.query.response),
                    command->out_size);
}

static int connect_id(struct command *command)
{
    return cm_connect(command->id, &command->in.connect.conn_param);
}

static int listen_id(struct command *command)
{
    return cm_listen(command->id, command->in.listen.backlog);
}

/* rdma_establish() sends the same command, and is not counted as a call of rdma_accept(). */
static int accept_id(struct command *command)
{
    const struct rdma_ucm_accept *in = &command->in.accept;
    int error = in->conn_param.valid ? model_call_fails(MODEL_CALL_rdma_accept) : 0;
    if (!in->conn_param.valid)
        cm_call = "rdma_establish";
    return error ? error : cm_accept(command->id, in->uid, &in->conn_param);
}

static int reject_id(struct command *command)
{
    const struct rdma_ucm_reject *in = &command->in.reject;
    return cm_reject(command->id, in->reason, in->private_data, in->private_data_len);
}

static int disconnect_id(struct command *command)
{
    return cm_disconnect(command->id);
}

static int init_qp_attr(struct command *command)
{
    const struct rdma_ucm_init_qp_attr *in = &command->in.attributes;
    return cm_queue_pair_attributes(command->id, in->qp_state, cm_response(in->response));
}

static int notify(struct command *command)
{
    return cm_notify(command->id, command->in.notify.event);
}

static int get_event(struct command *command)
{
    struct rdma_ucm_event_resp report;
    int error = cm_take_event(command->channel, &report);
    if (!error)
        memcpy(cm_response(command->in.event.response), &report,
               MIN(command->out_size, sizeof report));
    return error;
}

static int set_id_option(struct cm_id *id, uint32_t name, const void *value, size_t size)
{
    int flag = 0;
    bool is_flag = name == RDMA_OPTION_ID_REUSEADDR || name == RDMA_OPTION_ID_AFONLY;
    if (name > RDMA_OPTION_ID_ACK_TIMEOUT)
        return cm_refuse(ENOSYS, "there is no option %u", name);
    if (size != (is_flag ? sizeof flag : 1))
        return cm_refuse(EINVAL, "this option takes %s, not %zu bytes",
                         is_flag ? "an int" : "one byte", size);
    if (is_flag && id->state > CM_BOUND)
        return cm_refuse_state(id, "new or only bound");
    memcpy(&flag, value, is_flag ? sizeof flag : 0);
    if (name == RDMA_OPTION_ID_REUSEADDR) {
        id->reuse_address = flag;
    } else if (name == RDMA_OPTION_ID_AFONLY) {
        id->only_family = flag;
        id->only_family_set = true;
    } else if (name == RDMA_OPTION_ID_TOS) {
        id->traffic_class = *(const uint8_t *)value;
        id->traffic_class_set = true;
    } else if (id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_XRC_SEND) {
        id->ack_timeout = *(const uint8_t *)value;
        id->ack_timeout_set = true;
    } else {
        return cm_refuse(EINVAL, "only a reliable sender has an ACK time-out");
    }
    return 0;
}

/* Two ports have only one path between them, so a supplied path record is resolved as usual. */
static int set_option(struct command *command)
{
    const struct rdma_ucm_set_option *in = &command->in.option;
    if (in->level == RDMA_OPTION_ID)
        return set_id_option(command->id, in->optname, cm_response(in->optval), in->optlen);
    if (in->level != RDMA_OPTION_IB || in->optname != RDMA_OPTION_IB_PATH)
        return cm_refuse(ENOSYS, "there is no option %u at level %u", in->optname, in->level);
    if (!in->optlen || in->optlen % sizeof(struct ib_path_rec_data))
        return cm_refuse(EINVAL, "%u bytes are not a whole number of path records", in->optlen);
    return cm_resolve_route(command->id, 0);
}

static int join_group(struct command *command)
{
    const struct rdma_ucm_join_mcast *in = &command->in.join;
    struct cm_address group;
    int error = cm_read_address(&in->addr, in->addr_size, &group);
    bool send_only = in->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER;
    return error
               ? error
               : cm_join_group(command->id, &group, send_only, in->uid, cm_response(in->response));
}

static int join_ip_group(struct command *command)
{
    const struct rdma_ucm_join_ip_mcast *in = &command->in.join_ip;
    struct cm_address group;
    int error = cm_read_ip_address(&in->addr, &group);
    return error ? error
                 : cm_join_group(command->id, &group, false, in->uid, cm_response(in->response));
}

static int leave_group(struct command *command)
{
    return cm_leave_group(command->in.destroy.id, cm_response(command->in.destroy.response));
}

static int migrate_id(struct command *command)
{
    *(uint32_t *)cm_response(command->in.migrate.response) = command->id->events_reported;
    cm_move_id(command->id, command->channel);
    return 0;
}

#define NO_ID SIZE_MAX
#define ID_IN(member) offsetof(struct command, in.member.id)
#define NEVER MODEL_CALL_COUNT

static const struct {
    const char *call;
    int (*run)(struct command *);
    size_t id_offset;
    enum model_call counted_as;
} commands[] = {
#define COMMAND(code, call, ...) [RDMA_USER_CM_CMD_##code] = {"rdma_" #call, __VA_ARGS__}
    COMMAND(CREATE_ID, create_id, create_id, NO_ID, MODEL_CALL_rdma_create_id),
    COMMAND(DESTROY_ID, destroy_id, destroy_id, ID_IN(destroy), NEVER),
    COMMAND(BIND, bind_addr, bind_address, ID_IN(bind), MODEL_CALL_rdma_bind_addr),
    COMMAND(RESOLVE_ADDR, resolve_addr, resolve_address, ID_IN(resolve),
            MODEL_CALL_rdma_resolve_addr),
    COMMAND(RESOLVE_ROUTE, resolve_route, resolve_route, ID_IN(route),
            MODEL_CALL_rdma_resolve_route),
    COMMAND(QUERY, cm, query, ID_IN(query), NEVER),
    COMMAND(CONNECT, connect, connect_id, ID_IN(connect), MODEL_CALL_rdma_connect),
    COMMAND(LISTEN, listen, listen_id, ID_IN(listen), MODEL_CALL_rdma_listen),
    COMMAND(ACCEPT, accept, accept_id, ID_IN(accept), NEVER),
    COMMAND(REJECT, reject, reject_id, ID_IN(reject), NEVER),
    COMMAND(DISCONNECT, disconnect, disconnect_id, ID_IN(disconnect), NEVER),
    COMMAND(INIT_QP_ATTR, init_qp_attr, init_qp_attr, ID_IN(attributes), NEVER),
    COMMAND(NOTIFY, notify, notify, ID_IN(notify), NEVER),
    COMMAND(GET_EVENT, get_cm_event, get_event, NO_ID, NEVER),
    COMMAND(SET_OPTION, set_option, set_option, ID_IN(option), NEVER),
    COMMAND(JOIN_MCAST, join_multicast, join_group, ID_IN(join), MODEL_CALL_rdma_join_multicast),
    COMMAND(LEAVE_MCAST, leave_multicast, leave_group, NO_ID, NEVER),
    COMMAND(MIGRATE_ID, migrate_id, migrate_id, ID_IN(migrate), NEVER),
    /* librdmacm sends these older ones until its first thread has found that AF_IB works. */
    COMMAND(BIND_IP, bind_addr, bind_ip, ID_IN(bind_ip), MODEL_CALL_rdma_bind_addr),
    COMMAND(RESOLVE_IP, resolve_addr, resolve_ip, ID_IN(resolve_ip), MODEL_CALL_rdma_resolve_addr),
    COMMAND(QUERY_ROUTE, cm, query_route, ID_IN(query), NEVER),
    COMMAND(JOIN_IP_MCAST, join_multicast, join_ip_group, ID_IN(join_ip),
            MODEL_CALL_rdma_join_multicast),
#undef COMMAND
};

static int find_id(struct command *command, uint32_t code)
{
    uint32_t handle;
    memcpy(&handle, (char *)command + commands[code].id_offset, sizeof handle);
    command->id = cm_id_at(handle);
    if (!command->id ||
        (command->id->channel != command->channel && code != RDMA_USER_CM_CMD_MIGRATE_ID))
        return cm_refuse(ENOENT, "this channel has no such id");
    if (command->id->state == CM_REMOVED && code != RDMA_USER_CM_CMD_DESTROY_ID)
        return cm_refuse(ENXIO, "the id's device has been removed; destroy the id");
    return 0;
}

int cm_execute(struct cm_channel *channel, const void *bytes, size_t size)
{
    struct rdma_ucm_cmd_hdr header;
    struct command command;
    if (size < sizeof header)
        return EINVAL;
    memcpy(&header, bytes, sizeof header);
    if (header.in > size - sizeof header)
        return EINVAL;
    if (header.cmd >= sizeof commands / sizeof *commands)
        return model_refuse(EINVAL, "rdma_cm: there is no command %u", header.cmd);
    if (!commands[header.cmd].run) /* GET_OPTION */
        return model_refuse(ENOSYS, "rdma_cm: the kernel does not implement command %u",
                            header.cmd);

    memset(&command, 0, sizeof command);
    memcpy(&command.in, (const char *)bytes + sizeof header, MIN(header.in, sizeof command.in));
    command.channel = channel;
    command.out_size = header.out;
    cm_call = commands[header.cmd].call;
    int error = commands[header.cmd].id_offset == NO_ID ? 0 : find_id(&command, header.cmd);
    if (!error && commands[header.cmd].counted_as != NEVER && !channel->is_probe)
        error = model_call_fails(commands[header.cmd].counted_as);
    return error ? error : commands[header.cmd].run(&command);
}
