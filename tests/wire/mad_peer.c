#include "mad_peer.h"

#include "packet/icrc.h"

#include <poll.h>
#include <unistd.h>

enum {
    WAIT_LIMIT_MS = 60000
};

struct model_ip ip_in(const char *variable)
{
    struct model_ip ip;
    CHECK(getenv(variable) && model_ip_parse(getenv(variable), &ip));
    return ip;
}

struct sockaddr *address_in(const char *variable, unsigned port)
{
    return address_of(MODEL_IP_TEXT(ip_in(variable)), port);
}

static int open_socket(const char *variable)
{
    struct sockaddr *address = address_in(variable, ROCE_UDP_PORT);
    int fd = OK(socket(address->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (address->sa_family == AF_INET)
        OK(setsockopt(fd, IPPROTO_IP, IP_MTU_DISCOVER, &(int){IP_PMTUDISC_DO}, sizeof(int)));
    OK(bind(fd, address, length_of(address)));
    return fd;
}

static int peer_socket = -1;

void close_peer_socket(void)
{
    close(peer_socket);
}

SETUP(open_the_peers_socket)
{
    if (!role_argument)
        peer_socket = open_socket("TEST_PEER");
}

uint32_t new_peer_id(void)
{
    static unsigned count;
    return (uint32_t)getpid() << 12 | ++count;
}

struct mad new_request(enum mad_type type)
{
    struct mad_ip_header header = {ip_in("TEST_PEER"), ip_in("TEST_OWN"), PEER_PORT};
    uint32_t id = new_peer_id();
    struct mad mad = {
        .type = type,
        .transaction = ~(uint64_t)id,
        .local_id = id,
        .service_id = (type == MAD_REQ ? RDMA_PS_TCP : RDMA_PS_UDP) << 16 | PORT,
        .pkey = 0xffff,
        .qpn = id & 0xffffff,
        .psn = PEER_PSN,
        .local_gid = header.source,
        .remote_gid = header.destination,
        .mtu = IBV_MTU_1024,
        .hop_limit = 64,
        .ack_timeout = 17,
    };
    mad_write_ip_header(&header, &mad);
    memcpy(mad.private_data + MAD_IP_HEADER_BYTES, "hello", sizeof "hello");
    return mad;
}

struct mad answer_to(const struct mad *received, enum mad_type type)
{
    return (struct mad){.type = type,
                        .transaction = received->transaction,
                        .local_id = received->remote_id ? received->remote_id : new_peer_id(),
                        .remote_id = received->local_id,
                        .qpn = type == MAD_DREQ ? received->qpn : new_peer_id() & 0xffffff,
                        .psn = PEER_PSN,
                        .subject = received->type == MAD_REQ ? MAD_ABOUT_REQ : MAD_ABOUT_REP};
}

static void send_on(int fd, const char *variable, const struct packet *packet)
{
    struct icrc_headers headers = {ip_in(variable), ip_in("TEST_OWN"), ROCE_UDP_PORT, 0};
    struct sockaddr *to = address_in("TEST_OWN", ROCE_UDP_PORT);
    uint8_t bytes[MAX_PACKET_BYTES + ICRC_BYTES];
    packet_write(packet, bytes);
    icrc_append(&headers, bytes, packet_size(packet));
    OK(sendto(fd, bytes, packet_size(packet) + ICRC_BYTES, 0, to, length_of(to)));
}

void send_packet(const struct packet *packet)
{
    send_on(peer_socket, "TEST_PEER", packet);
}

void send_mad(const struct mad *mad)
{
    uint8_t bytes[MAD_BYTES];
    struct packet packet = mad_write(mad, bytes);
    send_packet(&packet);
}

void send_mad_from(const char *variable, const struct mad *mad)
{
    uint8_t bytes[MAD_BYTES];
    struct packet packet = mad_write(mad, bytes);
    int fd = open_socket(variable);
    send_on(fd, variable, &packet);
    close(fd);
}

static struct mad receive_mad(void)
{
    uint8_t bytes[MAX_PACKET_BYTES + ICRC_BYTES];
    struct packet packet;
    struct mad mad;
    CHECK_EQ(poll(&(struct pollfd){.fd = peer_socket, .events = POLLIN}, 1, WAIT_LIMIT_MS), 1);
    int size = OK(recv(peer_socket, bytes, sizeof bytes, 0));
    CHECK(packet_parse(bytes, size - ICRC_BYTES, &packet) && mad_parse(&packet, &mad));
    return mad;
}

struct mad expect_mad(enum mad_type type, uint32_t peer_id)
{
    for (;;) {
        struct mad mad = receive_mad();
        bool may_repeat = mad.type == MAD_REP || mad.type == MAD_RTU || mad.type == MAD_DREQ;
        if (mad.remote_id != peer_id || (mad.type != type && (may_repeat || !peer_id)))
            continue;
        CHECK_STR(mad_name(mad.type), mad_name(type));
        return mad;
    }
}
