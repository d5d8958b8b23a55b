/*
 * Run a command, and meanwhile send every RoCE packet that reaches an IPv4 address back to where it
 * came from. Two QPs of one process that both take this address for their peer's then talk through
 * the UDP port, so tests that hold both ends run across the wire as they are.
 *
 * usage: wire_mirror ADDRESS COMMAND...
 * The command finds the address in TEST_MIRROR.
 */
#include "packet/icrc.h"

#include <arpa/inet.h>
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 4 << 20
};

static _Noreturn void reflect(int fd, struct model_ip own)
{
    struct icrc_headers headers = {.source = own, .source_port = ROCE_UDP_PORT};
    for (;;) {
        uint8_t packet[MAX_PACKET_BYTES + ICRC_BYTES];
        struct sockaddr_in peer = {0};
        ssize_t size = recvfrom(fd, packet, sizeof packet, 0, (struct sockaddr *)&peer,
                                &(socklen_t){sizeof peer});
        if (size < BTH_BYTES + ICRC_BYTES)
            continue;
        headers.destination = model_ip_v4(ntohl(peer.sin_addr.s_addr));
        icrc_append(&headers, packet, size - ICRC_BYTES);
        peer.sin_port = htons(ROCE_UDP_PORT);
        sendto(fd, packet, size, 0, (struct sockaddr *)&peer, sizeof peer);
    }
}

int main(int argc, char **argv)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_port = htons(ROCE_UDP_PORT)};
    if (argc < 3 || inet_pton(AF_INET, argv[1], &own.sin_addr) != 1)
        errx(2, "usage: wire_mirror ADDRESS COMMAND...");
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (setsockopt(fd, IPPROTO_IP, IP_MTU_DISCOVER, &(int){IP_PMTUDISC_DO}, sizeof(int)) ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){BUFFER_BYTES}, sizeof(int)) ||
        bind(fd, (struct sockaddr *)&own, sizeof own))
        err(1, "%s", argv[1]);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        reflect(fd, model_ip_v4(ntohl(own.sin_addr.s_addr)));
    }
    setenv("TEST_MIRROR", argv[1], 1);
    execvp(argv[2], argv + 2);
    err(127, "%s", argv[2]);
}
