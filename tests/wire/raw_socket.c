#include "raw_socket.h"

#include <netinet/udp.h>
#include <unistd.h>

enum {
    SLOT_BYTES = 64,
    LONGEST_WAIT_MS = 60000
};

int raw_fd;

struct model_ip nearby_address(uint8_t last_byte)
{
    struct model_ip address = model_wire_address();
    address.bytes[15] = last_byte;
    return address;
}

static void set_option(int fd, int level, int name, int value)
{
    OK(setsockopt(fd, level, name, &value, sizeof value));
}

int bind_roce_port(struct model_ip address, bool reuses_port)
{
    struct sockaddr_in6 name;
    int family = model_ip_family(address), fd = OK(socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    set_option(fd, SOL_SOCKET, SO_REUSEPORT, reuses_port);
    if (!bind(fd, (struct sockaddr *)&name,
              model_ip_to_sockaddr(address, ROCE_UDP_PORT, family, &name)))
        return fd;
    close(fd);
    return -1;
}

SETUP(open_the_raw_socket)
{
    CHECK_EQ(model_attach(), 0);
    if (role_argument)
        return;
    raw_fd = OK(bind_roce_port(nearby_address(RAW_HOST), false));
    bool v4 = model_ip_is_v4(model_wire_address());
    set_option(raw_fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_RECVTOS : IPV6_RECVTCLASS, 1);
    set_option(raw_fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_RECVTTL : IPV6_RECVHOPLIMIT, 1);
}

int find_port_socket(void)
{
    for (int fd = 0; fd < 1024; fd++) {
        struct sockaddr_in6 name;
        struct model_ip ip;
        uint16_t port;
        if (!getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) &&
            model_ip_from_sockaddr((struct sockaddr *)&name, &ip, &port) && port == ROCE_UDP_PORT &&
            model_ip_equal(ip, model_wire_address()))
            return fd;
    }
    return -1;
}

struct end *end_towards(struct model_ip address, struct end_options options)
{
    struct end *end = end_create(options);
    struct peer_info peer = end_info(end);
    memcpy(peer.address.grh.dgid.raw, address.bytes, sizeof address.bytes);
    end_connect(end, peer);
    return end;
}

size_t raw_write_value(uint8_t *out, uint32_t qpn, uint32_t value, uint16_t identification)
{
    struct packet packet = {.service = SERVICE_UD,
                            .operation = OP_SEND_ONLY,
                            .pkey = 0xffff,
                            .dest_qpn = qpn,
                            .qkey = QKEY,
                            .source_qpn = 2,
                            .payload = &value,
                            .payload_bytes = sizeof value};
    struct icrc_headers headers = {nearby_address(RAW_HOST), model_wire_address(), ROCE_UDP_PORT,
                                   identification};
    packet_write(&packet, out);
    icrc_append(&headers, out, packet_size(&packet));
    return packet_size(&packet) + ICRC_BYTES;
}

void raw_send(const void *bytes, size_t size, int segment_size)
{
    struct sockaddr_in6 name;
    struct model_ip to = model_wire_address();
    socklen_t length = model_ip_to_sockaddr(to, ROCE_UDP_PORT, model_ip_family(to), &name);
    set_option(raw_fd, SOL_UDP, UDP_SEGMENT, segment_size);
    CHECK_EQ(sendto(raw_fd, bytes, size, 0, (struct sockaddr *)&name, length), size);
}

void raw_send_value(uint32_t qpn, uint32_t value)
{
    uint8_t bytes[64];
    raw_send(bytes, raw_write_value(bytes, qpn, value, 0), 0);
}

void await_value_at(struct end *end, unsigned slot)
{
    receive(end, (size_t)slot * SLOT_BYTES, SLOT_BYTES);
}

static struct ibv_wc sleep_for_completion(struct end *end)
{
    for (struct ibv_wc wc;;) {
        struct ibv_cq *cq;
        CHECK_EQ(ibv_req_notify_cq(end->cq, 0), 0);
        if (OK(ibv_poll_cq(end->cq, 1, &wc)))
            return wc;
        OK(ibv_get_cq_event(end->channel, &cq, &(void *){NULL}));
        ibv_ack_cq_events(cq, 1);
    }
}

uint32_t next_value(struct end *end)
{
    uint32_t value;
    struct ibv_wc wc = end->channel ? sleep_for_completion(end) : next_completion(end->cq);
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    memcpy(&value, end->buffer + wc.wr_id + GRH, sizeof value);
    receive(end, wc.wr_id, SLOT_BYTES);
    return value;
}

struct raw_arrival raw_receive(void)
{
    static uint8_t bytes[MAX_PACKET_BYTES + ICRC_BYTES];
    struct sockaddr_in6 name;
    _Alignas(struct cmsghdr) char controls[2 * CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_name = &name,
                             .msg_namelen = sizeof name,
                             .msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = controls,
                             .msg_controllen = sizeof controls};
    CHECK(is_readable(raw_fd, LONGEST_WAIT_MS));
    size_t size = OK(recvmsg(raw_fd, &message, 0)) - ICRC_BYTES;
    struct raw_arrival arrival = {.headers.destination = nearby_address(RAW_HOST)};
    model_ip_from_sockaddr((struct sockaddr *)&name, &arrival.headers.source,
                           &arrival.headers.source_port);
    for (struct cmsghdr *control = CMSG_FIRSTHDR(&message); control;
         control = CMSG_NXTHDR(&message, control)) {
        int value = *CMSG_DATA(control), type = control->cmsg_type;
        if (control->cmsg_len == CMSG_LEN(sizeof value))
            memcpy(&value, CMSG_DATA(control), sizeof value);
        *(type == IP_TOS || type == IPV6_TCLASS ? &arrival.traffic_class : &arrival.hop_limit) =
            value;
    }
    CHECK(packet_parse(bytes, size, &arrival.packet));
    CHECK(icrc_check(&arrival.headers, bytes, size));
    return arrival;
}
