#include "bench/team.h"

#include "bench/must.h"
#include "find/find.h"
#include "transports.h"

#include <ctype.h>
#include <endian.h>
#include <netinet/in.h>
#include <string.h>

enum {
    SETUP_TIMEOUT_MS = 30000 /* for the peer's next step of connection setup */
};

/* Private data, with which a listener distinguishes its client's connections from any others. */
static const char control_tag[] = "verbena bench 1: control", data_tag[] = "verbena bench 1: data";
static const char welcome[] = "verbena bench 1: welcome";

bool team_is_job(void)
{
    return getenv("VERBENA_RANK") || getenv("PMIX_RANK");
}

static void start(struct team *team, vb_ctx *ctx, int rank, int size)
{
    *team = (struct team){
        .ctx = ctx, .rank = rank, .size = size, .values = must_calloc(size, sizeof(uint64_t))};
}

void team_join(struct team *team, vb_ctx *ctx)
{
    vb_group *group;
    must(vb_group_join(ctx, NULL, &group));
    start(team, ctx, vb_group_rank(group), vb_group_size(group));
    team->group = group;
}

static vb_ep *connect_tagged(const struct connector *connector, const char *tag)
{
    vb_ep *ep;
    int rc = vb_connect(connector->ctx, connector->target,
                        VB_EP_OPTIONS(.data = tag, .data_len = strlen(tag)), &ep);
    if (rc < 0)
        exit(transports_failure(rc, connector->transports_option));
    return ep;
}

static vb_ep *accept_tagged(const struct connector *connector, const char *tag, uint32_t timeout_ms)
{
    for (;;) {
        vb_ep *ep;
        const vb_ep_info *info;
        must(vb_accept(connector->listener, VB_OP(.timeout_ms = timeout_ms), &ep));
        if (vb_ep_query(ep, &info) == 0 && info->data_len == strlen(tag) &&
            memcmp(info->data, tag, info->data_len) == 0)
            return ep;
        vb_ep_close(ep, VB_OP(.flags = VB_ABORT));
    }
}

vb_ep *connector_new_ep(const struct connector *connector)
{
    return connector->listener ? accept_tagged(connector, data_tag, SETUP_TIMEOUT_MS)
                               : connect_tagged(connector, data_tag);
}

static void start_pair(struct team *team, const struct connector *connector, vb_ep *control)
{
    start(team, connector->ctx, connector->listener != NULL, 2);
    must(vb_ep_pause(control, 1)); /* so that vb_poll() shows only measured messages */
    team->connector = *connector;
    team->control = control;
    team->data = connector_new_ep(connector);
}

void team_connect(struct team *team, const struct connector *connector, const char *text)
{
    char reply[sizeof welcome] = "";
    vb_ep *control = connect_tagged(connector, control_tag);
    must(vb_send(control, text, strlen(text), NULL));
    int rc = vb_recv(control, reply, sizeof reply, NULL, VB_OP(.timeout_ms = SETUP_TIMEOUT_MS));
    if (rc < 0 || memcmp(reply, welcome, sizeof welcome) != 0)
        DIE("%s did not take the benchmark%s%s; it needs a `verbena bench --listen` that is free",
            connector->target, rc < 0 ? ": " : "", rc < 0 ? vb_error() : "");
    start_pair(team, connector, control);
}

void team_accept(struct team *team, const struct connector *connector, char *text, size_t capacity)
{
    size_t len;
    vb_ep *control = accept_tagged(connector, control_tag, 0);
    must(vb_recv(control, text, capacity - 1, &len, VB_OP(.timeout_ms = SETUP_TIMEOUT_MS)));
    text[len] = '\0';
    must(vb_send(control, welcome, sizeof welcome, NULL));
    start_pair(team, connector, control);
}

void team_close(struct team *team)
{
    must(vb_close(team->ctx));
    free(team->values);
}

vb_ep *team_ep(const struct team *team, int rank)
{
    vb_ep *ep = team->data;
    if (team->group)
        must(vb_group_ep(team->group, rank, &ep));
    return ep;
}

void team_broadcast(const struct team *team, int root, void *bytes, size_t len)
{
    if (team->group)
        must(vb_broadcast(team->group, bytes, len, root, NULL));
    else if (team->rank == root)
        must(vb_send(team->control, bytes, len, NULL));
    else
        must(vb_recv(team->control, bytes, len, NULL, NULL));
}

const uint64_t *team_gather(const struct team *team, uint64_t value)
{
    uint64_t sent = htole64(value), *values = team->values;
    if (team->group) {
        must(vb_all_gather(team->group, &sent, values, sizeof sent, NULL));
    } else {
        values[team->rank] = sent;
        must(vb_send(team->control, &sent, sizeof sent, NULL));
        must(vb_recv(team->control, &values[!team->rank], sizeof sent, NULL, NULL));
    }
    for (int rank = 0; rank < team->size; rank++)
        values[rank] = le64toh(values[rank]);
    return values;
}

void team_barrier(const struct team *team)
{
    if (team->group)
        must(vb_barrier(team->group, NULL));
    else
        team_gather(team, 0);
}

uint64_t team_max(const struct team *team, uint64_t value)
{
    const uint64_t *values = team_gather(team, value);
    for (int rank = 0; rank < team->size; rank++)
        value = values[rank] > value ? values[rank] : value;
    return value;
}

uint64_t team_sum(const struct team *team, uint64_t value)
{
    const uint64_t *values = team_gather(team, value);
    uint64_t sum = 0;
    for (int rank = 0; rank < team->size; rank++)
        sum += values[rank];
    return sum;
}

/* On RoCE the rail's GID tells which address it uses, and VERBENA_PORTS may allow no other. */
static const struct sockaddr *routable_address(const vb_port *port, const vb_rail *rail)
{
    const struct sockaddr *found = NULL;
    FIND_EACH (address, port->addresses) {
        const struct sockaddr_in6 *v6 = (const void *)address->sockaddr;
        if (v6->sin6_family != AF_INET && IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr))
            continue;
        if (address->gid && memcmp(address->gid->raw, rail->gid, sizeof rail->gid) == 0)
            return address->sockaddr;
        found = found ? found : address->sockaddr;
    }
    return found;
}

/* This host's address on the path that @info describes, or NULL if that is not known. */
static const struct sockaddr *own_address(const vb_host *host, const vb_ep_info *info)
{
    static struct sockaddr_in loopback = {.sin_family = AF_INET};
    loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (strcmp(info->transport, "shm") == 0)
        return (const struct sockaddr *)&loopback;
    const vb_rail *rail = transports_rails(info);
    FIND_EACH (device, host->devices)
        FIND_EACH (port, device->ports)
            if (rail && port->number == rail->port && strcmp(device->name, rail->device) == 0)
                return routable_address(port, rail);
    return NULL;
}

/*
 * Listen only at the address that reaches rank 0. If that is not known, rank 0 connects to the
 * host's name instead. The name may resolve differently there, so in that case listen on every
 * address.
 */
static void listen_for_rank_0(struct connector *connector, vb_ep *to_rank_0)
{
    const vb_host *host;
    const vb_ep_info *info;
    must(vb_discover(&host));
    must(vb_ep_query(to_rank_0, &info));
    const struct sockaddr *address = own_address(host, info);
    bool is_v6 = address && address->sa_family == AF_INET6;
    int len = snprintf(connector->target, sizeof connector->target, is_v6 ? "[%s]:0" : "%.64s:0",
                       address ? report_address(address).text : host->name);
    must(vb_listen(connector->ctx, address ? connector->target : ":0", NULL, &connector->listener));
    snprintf(connector->target + len - 1, sizeof connector->target - len + 1, "%d",
             vb_listener_port(connector->listener));
    vb_host_free(host);
}

struct connector team_make_connector(const struct team *team, vb_ctx *ctx)
{
    struct connector connector = {.ctx = ctx};
    if (team->rank == 1)
        listen_for_rank_0(&connector, team_ep(team, 0));
    team_broadcast(team, 1, connector.target, sizeof connector.target - 1);
    for (char *at = connector.target; *at; at++) /* it may appear in error messages */
        if (!isprint((unsigned char)*at))
            *at = '?';
    return connector;
}
