#include "script_peer.h"

#include "packet/icrc.h"

#include <sys/socket.h>
#include <unistd.h>

enum {
    OWN_ADDRESS = 0x7f000001,
    PEER_ADDRESS,
    STRANGER_ADDRESS
};

static int peer_socket = -1;

static struct sockaddr_in socket_address(uint32_t address)
{
    return (struct sockaddr_in){AF_INET, htons(ROCE_UDP_PORT), {htonl(address)}, {0}};
}

static int open_socket(uint32_t address)
{
    struct sockaddr_in own = socket_address(address);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&own, sizeof(own)) == 0);
    return fd;
}

struct end *peer_create_end(struct end_options options)
{
    if (peer_socket < 0)
        peer_socket = open_socket(PEER_ADDRESS);
    struct end *end = end_create(options);
    struct peer_info peer = {end->device->address, PEER_QPN, PEER_RKEY, PEER_BUFFER};
    memcpy(peer.address.grh.dgid.raw, model_ip_v4(PEER_ADDRESS).bytes, sizeof(union ibv_gid));
    end_set_peer(end, peer);
    end->attr.timeout = 0; /* A slow test must not make a request fail. */
    return end;
}

struct end *peer_connect_end(struct end_options options)
{
    struct end *end = peer_create_end(options);
    end_start(end);
    return end;
}

struct packet packet_for(const struct end *end, enum packet_operation operation, int index)
{
    enum ibv_qp_type type = end->qp->qp_type;
    return (struct packet){
        .service = type == IBV_QPT_RC ? SERVICE_RC : (type == IBV_QPT_UC ? SERVICE_UC : SERVICE_UD),
        .operation = operation,
        .pkey = 0xffff,
        .dest_qpn = end->qp->qp_num,
        .psn = psn_at(index),
        .qkey = QKEY,
        .source_qpn = PEER_QPN,
        .address = (uintptr_t)end->buffer,
        .rkey = end->mr->rkey,
        .syndrome = SYNDROME_ACK,
    };
}

struct packet packet_with(const struct end *end, enum packet_operation operation, int index,
                          const void *payload, uint32_t bytes)
{
    struct packet packet = packet_for(end, operation, index);
    packet.payload = payload;
    packet.payload_bytes = packet.length = bytes;
    return packet;
}

static void send_from(int fd, uint32_t source, const struct packet *packet)
{
    uint8_t bytes[MAX_PACKET_BYTES + ICRC_BYTES];
    CHECK(packet_size(packet) <= MAX_PACKET_BYTES);
    struct sockaddr_in to = socket_address(OWN_ADDRESS);
    size_t size = packet_size(packet);
    packet_write(packet, bytes);
    icrc_append(
        &(struct icrc_headers){model_ip_v4(source), model_ip_v4(OWN_ADDRESS), ROCE_UDP_PORT, 0},
        bytes, size);
    CHECK_EQ(sendto(fd, bytes, size + ICRC_BYTES, 0, (struct sockaddr *)&to, sizeof(to)),
             size + ICRC_BYTES);
}

void peer_send(struct packet packet)
{
    send_from(peer_socket, PEER_ADDRESS, &packet);
}

void stranger_send(struct packet packet)
{
    int fd = open_socket(STRANGER_ADDRESS);
    send_from(fd, STRANGER_ADDRESS, &packet);
    close(fd);
}

void peer_acknowledge(const struct end *end, uint8_t syndrome, int index)
{
    struct packet packet = packet_for(end, OP_ACKNOWLEDGE, index);
    packet.syndrome = syndrome;
    peer_send(packet);
}

bool peer_try_receive(struct packet *packet)
{
    static uint8_t bytes[MAX_PACKET_BYTES + ICRC_BYTES];
    ssize_t size = recv(peer_socket, bytes, sizeof(bytes), MSG_DONTWAIT);
    if (size < 0)
        return false;
    CHECK(size >= ICRC_BYTES && packet_parse(bytes, size - ICRC_BYTES, packet));
    CHECK_EQ(packet->dest_qpn, PEER_QPN);
    return true;
}

struct packet peer_receive(void)
{
    struct packet packet;
    AWAIT(peer_try_receive(&packet));
    return packet;
}
