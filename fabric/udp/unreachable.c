#include "udp/unreachable.h"

#include "base/raw.h"
#include "model/explain.h"
#include "model/wire.h"
#include "udp/state.h"

#include <errno.h>
#include <time.h>

#include <linux/errqueue.h>

enum {
    ERRORS_AT_ONCE = 32,
    QUOTE_BYTES = 512
};

static void (*_Atomic handler)(const struct packet *, const struct udp_route *, int);

void udp_on_unreachable(void (*handle)(const struct packet *, const struct udp_route *, int))
{
    handler = handle;
}

static void explain(const struct udp_route *to, int error)
{
    static _Atomic uint64_t last_ns;
    if (!is_due(&last_ns, EXPLAIN_INTERVAL_NS))
        return;
    model_refuse(error, "wire: a packet did not reach %s: %s", MODEL_IP_TEXT(to->address),
                 error == ECONNREFUSED
                     ? "no program there has UDP port 4791 open, or a firewall rejects it"
                     : "it does not answer ARP, a router has no route, or a firewall rejects it");
}

static struct sock_extended_err find_error(struct msghdr *message)
{
    struct sock_extended_err error = {0};
    for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control;
         control = CMSG_NXTHDR(message, control))
        if (control->cmsg_type == (control->cmsg_level == IPPROTO_IP ? IP_RECVERR : IPV6_RECVERR) &&
            control->cmsg_len >= CMSG_LEN(sizeof error))
            memcpy(&error, CMSG_DATA(control), sizeof error);
    return error;
}

/* Returns false if the queue is empty. */
static bool read_error(void)
{
    uint8_t quote[QUOTE_BYTES];
    struct sockaddr_in6 address = {0};
    _Alignas(struct cmsghdr) char controls[256];
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen = sizeof address,
                             .msg_iov = &(struct iovec){quote, sizeof quote},
                             .msg_iovlen = 1,
                             .msg_control = controls,
                             .msg_controllen = sizeof controls};
    long size = syscall(SYS_recvmsg, udp_socket, &message, MSG_ERRQUEUE | MSG_DONTWAIT);
    if (size < 0)
        return false;
    struct sock_extended_err error = find_error(&message);
    struct udp_route to = {0};
    uint16_t port;
    /* The kernel remembers a path's MTU, so the next send fails and explains that. */
    if ((error.ee_origin != SO_EE_ORIGIN_ICMP && error.ee_origin != SO_EE_ORIGIN_ICMP6) ||
        error.ee_errno == EMSGSIZE ||
        !model_ip_from_sockaddr((struct sockaddr *)&address, &to.address, &port) ||
        port != ROCE_UDP_PORT || !model_is_across_wire(to.address))
        return true;
    explain(&to, error.ee_errno);
    struct packet sent;
    if (handler && size >= ICRC_BYTES && packet_parse(quote, size - ICRC_BYTES, &sent) &&
        sent.dest_qpn == MANAGEMENT_QPN)
        handler(&sent, &to, error.ee_errno);
    return true;
}

void unreachable_read(void)
{
    udp_has_errors = false;
    for (unsigned i = 0; i < ERRORS_AT_ONCE; i++)
        if (!read_error())
            return;
    udp_has_errors = true;
}
