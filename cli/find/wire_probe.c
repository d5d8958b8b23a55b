#include "find/wire_probe.h"

#include "model/wire.h"
#include "packet/mad.h"
#include "packet/packet.h"
#include "packet/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include <linux/errqueue.h> /* after time.h, which it needs */

enum {
    ROUND_MS = 100,
    ENOUGH_ANSWERS = 8, /* after so many, a size that never came back was not lost by chance */
    REQUESTS = 16,      /* that await an answer at once */
    DISCARD_PORT = 9,
    ROCE_OVERHEAD = MAX_PACKET_BYTES - MAX_PAYLOAD_BYTES + ICRC_BYTES
};

struct prober {
    struct model_ip peer;
    int fd;
    uint64_t token;
    struct rdma_event_channel *channel;
    struct rdma_cm_id *requests[REQUESTS];
    struct wire_path *path;
};

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000) + now.tv_nsec / 1000000;
}

/* That of the largest RoCE packet at @mtu, or for 0 the least possible. */
static size_t probe_size(enum ibv_mtu mtu)
{
    return mtu ? (128u << mtu) + ROCE_OVERHEAD : PROBE_BYTES;
}

static enum wire_obstacle obstacle_of(const struct sock_extended_err *error)
{
    bool is_filtered =
        error->ee_origin == SO_EE_ORIGIN_ICMP6
            ? error->ee_errno == EACCES
            : error->ee_type == ICMP_DEST_UNREACH &&
                  (error->ee_code == ICMP_NET_ANO || error->ee_code == ICMP_HOST_ANO ||
                   error->ee_code == ICMP_PKT_FILTERED);
    return is_filtered                       ? WIRE_PROHIBITED
           : error->ee_errno == ECONNREFUSED ? WIRE_PORT_CLOSED
                                             : WIRE_UNREACHABLE;
}

static void read_errors(struct prober *prober)
{
    struct wire_path *path = prober->path;
    for (;;) {
        _Alignas(struct cmsghdr) char controls[256];
        struct msghdr message = {.msg_control = controls, .msg_controllen = sizeof controls};
        if (recvmsg(prober->fd, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0 ||
            !CMSG_FIRSTHDR(&message))
            return;
        struct sock_extended_err *error = (void *)CMSG_DATA(CMSG_FIRSTHDR(&message));
        if (error->ee_errno == EMSGSIZE) {
            if (!path->reported_mtu || error->ee_info < path->reported_mtu)
                path->reported_mtu = error->ee_info;
        } else if (model_ip_from_sockaddr(SO_EE_OFFENDER(error), &path->reporter, NULL)) {
            path->obstacle = obstacle_of(error);
        }
    }
}

/* The smallest goes last, so that its answer shows that the others have had their time. */
static void send_probes(struct prober *prober)
{
    uint8_t bytes[MAX_PACKET_BYTES + ICRC_BYTES] = {0};
    probe_write(&(struct probe){.token = prober->token}, bytes);
    for (int mtu = model_port_at(0)->mtu; mtu >= 0; mtu--) {
        read_errors(prober); /* or the last one would fail this send */
        int error = socket_send_to(prober->fd, &(struct udp_route){.address = prober->peer},
                                   ROCE_UDP_PORT, (struct datagram){bytes, probe_size(mtu), 0}, 0);
        if (prober->path->obstacle != WIRE_SILENT)
            continue;
        if (error == EPERM)
            prober->path->obstacle = WIRE_BLOCKED_HERE;
        else if (error == ENETUNREACH || error == EHOSTUNREACH || error == EINVAL ||
                 error == EACCES)
            prober->path->obstacle = WIRE_NO_ROUTE;
    }
    read_errors(prober);
}

static void read_answers(struct prober *prober)
{
    struct wire_path *path = prober->path;
    uint8_t bytes[PROBE_BYTES];
    struct probe answer;
    ssize_t size = recv(prober->fd, bytes, sizeof bytes, MSG_DONTWAIT | MSG_TRUNC);
    if (size < 0 || !probe_parse(bytes, size, &answer) || !answer.is_answer ||
        answer.token != prober->token)
        return;
    path->answer = answer;
    path->answers += size == PROBE_BYTES;
    path->obstacle = WIRE_SILENT;
    for (enum ibv_mtu mtu = path->passes + 1; mtu <= IBV_MTU_4096; mtu++)
        if ((size_t)size == probe_size(mtu))
            path->passes = mtu;
}

/* rdma_cm repeats a request ever less often, so each round makes a new one. */
static void start_request(struct prober *prober, struct rdma_cm_id **id)
{
    struct sockaddr_in6 target;
    model_ip_to_sockaddr(prober->peer, DISCARD_PORT, model_ip_family(prober->peer), &target);
    target.sin6_scope_id =
        model_ip_is_link_local(prober->peer) ? model_topology()->interfaces[0].ifindex : 0;
    if (*id)
        rdma_destroy_id(*id);
    if (rdma_create_id(prober->channel, id, NULL, RDMA_PS_TCP))
        *id = NULL;
    else
        rdma_resolve_addr(*id, NULL, (struct sockaddr *)&target, REQUESTS * ROUND_MS);
}

static bool is_from_peer(const struct rdma_cm_event *event)
{
    const struct rdma_conn_param *param = &event->param.conn;
    if (event->event != RDMA_CM_EVENT_REJECTED)
        return event->event == RDMA_CM_EVENT_CONNECT_RESPONSE;
    return param->private_data_len < sizeof MAD_MADE_FROM_ICMP ||
           memcmp(param->private_data, MAD_MADE_FROM_ICMP, sizeof MAD_MADE_FROM_ICMP) != 0;
}

/* A request that fails on the way counts as unanswered, and the probes say why. */
static void read_cm_events(struct prober *prober)
{
    for (struct rdma_cm_event *event; rdma_get_cm_event(prober->channel, &event) == 0;) {
        if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED)
            rdma_resolve_route(event->id, REQUESTS * ROUND_MS);
        else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED)
            rdma_connect(event->id, &(struct rdma_conn_param){0});
        else if (is_from_peer(event))
            prober->path->cm_answers++;
        rdma_ack_cm_event(event);
    }
}

static void listen_until(struct prober *prober, uint64_t end_ms)
{
    struct pollfd fds[] = {{prober->fd, POLLIN, 0}, {prober->channel->fd, POLLIN, 0}};
    for (uint64_t now; (now = now_ms()) < end_ms;) {
        poll(fds, COUNT_OF(fds), end_ms - now);
        read_errors(prober);
        read_answers(prober);
        read_cm_events(prober);
    }
}

bool wire_path_has_nat(const struct wire_path *path, struct model_ip peer)
{
    return path->answers && (!model_ip_equal(path->answer.source, model_wire_address()) ||
                             !model_ip_equal(path->answer.destination, peer));
}

static bool is_clear(const struct prober *prober, bool awaits_peer)
{
    const struct wire_path *path = prober->path;
    if (path->answers >= ENOUGH_ANSWERS &&
        (path->cm_answers || wire_path_has_nat(path, prober->peer)))
        return true;
    if (!path->answers && path->cm_answers >= ENOUGH_ANSWERS)
        return true;
    if (path->obstacle == WIRE_PORT_CLOSED)
        return path->answers || !awaits_peer;
    return path->obstacle != WIRE_SILENT;
}

static int prober_open(struct prober *prober)
{
    bool v4 = model_ip_is_v4(prober->peer);
    if (getentropy(&prober->token, sizeof prober->token) || (prober->fd = socket_create()) < 0 ||
        socket_bind(prober->fd, 0) ||
        socket_set_option(prober->fd, v4 ? IPPROTO_IP : IPPROTO_IPV6,
                          v4 ? IP_RECVERR : IPV6_RECVERR, 1) ||
        !(prober->channel = rdma_create_event_channel()) ||
        fcntl(prober->channel->fd, F_SETFL, O_NONBLOCK))
        return errno;
    prober->token >>= 16;
    return 0;
}

static void prober_close(struct prober *prober)
{
    for (unsigned i = 0; i < REQUESTS; i++)
        if (prober->requests[i])
            rdma_destroy_id(prober->requests[i]);
    if (prober->channel)
        rdma_destroy_event_channel(prober->channel);
    if (prober->fd >= 0)
        close(prober->fd);
}

int wire_probe(struct model_ip peer, uint32_t timeout_ms, bool awaits_peer, struct wire_path *path)
{
    struct prober prober = {.peer = peer, .fd = -1, .path = path};
    *path = (struct wire_path){0};
    int error = prober_open(&prober);
    uint64_t end_ms = now_ms() + timeout_ms;
    for (unsigned round = 0; !error && !is_clear(&prober, awaits_peer); round++) {
        start_request(&prober, &prober.requests[round % REQUESTS]);
        send_probes(&prober);
        listen_until(&prober, now_ms() + ROUND_MS);
        if (now_ms() >= end_ms)
            break;
    }
    prober_close(&prober);
    return error;
}
