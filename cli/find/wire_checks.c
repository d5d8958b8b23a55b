/* The checks of `verbena doctor` for `verbena run --wire`. */
#include "find/doctor.h"
#include "find/wire_probe.h"
#include "model/wire.h"
#include "packet/drops.h"
#include "packet/packet.h"
#include "packet/socket.h"
#include "run/wire_port.h"

#include <inttypes.h>
#include <netdb.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    AMPLE_BUFFER_BYTES = 4 << 20,
    DEFAULT_TIMEOUT_MS = 10000
};

struct peer {
    struct model_ip ip;
    struct model_ip_text name;
    struct wire_path path;
};

bool doctor_is_on_wire(void)
{
    return report_on_fabric() && model_attach() == 0 && model_has_wire();
}

bool doctor_check_wire_port(struct doctor *doctor, const struct machine_address *address)
{
    struct wire_port_owner owner;
    if (!wire_port_is_taken(address, &owner))
        return true;
    doctor_add_finding(doctor, DOCTOR_PROBLEM, "port-taken", MODEL_IP_TEXT(address->ip), "%s",
                       owner.text);
    return false;
}

/* Older kernels hide net.core.rmem_max from a network namespace, so ask a socket. */
static void check_buffer(struct doctor *doctor)
{
    int fd = socket_create(), bytes = 0;
    if (fd < 0)
        return;
    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &(socklen_t){sizeof bytes});
    close(fd);
    bytes /= 2; /* the kernel doubles it for its own records */
    if (bytes >= AMPLE_BUFFER_BYTES)
        doctor_add_finding(doctor, DOCTOR_OK, "receive-buffer", "receive buffer", "%d KiB",
                           bytes / 1024);
    else
        doctor_add_finding(doctor, DOCTOR_WARNING, "receive-buffer", "receive buffer",
                           "net.core.rmem_max limits it to %d KiB, so bursts overflow it, which "
                           "slows RC and loses UC and UD messages; run `sysctl -w "
                           "net.core.rmem_max=%d` as root, outside any container",
                           bytes / 1024, AMPLE_BUFFER_BYTES);
}

/* These show a NAT on a path that only the peer has tried, and one in front of rxe or a card. */
static void check_drops(struct doctor *doctor)
{
    static const char *const causes[] = {
        [DROP_BAD_ICRC] = "had a wrong checksum, as a NAT on the way causes; use addresses that "
                          "reach each other directly",
        [DROP_MALFORMED] = "were no RoCE that this fabric knows; find what sends them, and let the "
                           "firewall admit only your peers"};
    for (enum drop_cause cause = 0; cause < COUNT_OF(causes) && drops_open() == 0; cause++) {
        struct drops drops = drops_read(cause);
        if (drops.count)
            doctor_add_finding(
                doctor, DOCTOR_WARNING, "bad-packets", MODEL_IP_TEXT(model_wire_address()),
                "since this fabric started, %" PRIu64 " packets, the last from %s, %s", drops.count,
                MODEL_IP_TEXT(drops.last_source), causes[cause]);
    }
}

/* The host of "HOST", "HOST:PORT", "[IPv6]:PORT" or a bare IPv6 address, without any scope. */
static void host_of(const char *target, char host[NI_MAXHOST])
{
    target += strspn(target, " \t[");
    const char *colon = strchr(target, ':');
    bool has_port = colon && !strchr(colon + 1, ':');
    snprintf(host, NI_MAXHOST, "%.*s", (int)strcspn(target, has_port ? ": \t]" : "% \t]"), target);
}

/* Returns NULL, or why the target is no peer. */
static const char *find_peer(const char *target, struct peer *peer)
{
    char host[NI_MAXHOST];
    struct addrinfo *answers, hints = {.ai_family = model_ip_family(model_wire_address())};
    host_of(target, host);
    if (getaddrinfo(host, NULL, &hints, &answers))
        return hints.ai_family == AF_INET ? "it is no IPv4 address, nor a name that has one"
                                          : "it is no IPv6 address, nor a name that has one";
    model_ip_from_sockaddr(answers->ai_addr, &peer->ip, NULL);
    freeaddrinfo(answers);
    peer->name = model_ip_format(peer->ip);
    if (model_ip_equal(peer->ip, model_wire_address()))
        return "it is this end's own address";
    if (model_ip_is_loopback(peer->ip) && !model_ip_is_loopback(model_wire_address()))
        return "it is on loopback, which stays within this fabric";
    return model_is_across_wire(peer->ip) ? NULL : "it is not the address of one machine";
}

static void report_obstacle(struct doctor *doctor, const struct peer *peer)
{
    static const struct {
        const char *id, *text;
    } findings[] = {
        [WIRE_SILENT] = {"no-answer",
                         "nothing answers on UDP port 4791, not even that it is closed, so packets "
                         "are dropped on the way there or back; allow UDP to port 4791 in both "
                         "directions, in each firewall and security group, and check that the "
                         "peer is up and its program is not suspended. rxe and cards are also "
                         "silent behind a NAT"},
        [WIRE_NO_ROUTE] = {"no-route", "no route leads there from the address of --wire; see `ip "
                                       "route get`, and give --wire an address on that network"},
        [WIRE_BLOCKED_HERE] = {"firewall", "this machine's firewall stops packets to it; allow UDP "
                                           "to port 4791, as `nft list ruleset` shows the rules"},
        [WIRE_UNREACHABLE] = {"no-route", "the network cannot reach it; check the address, that "
                                          "the peer is up, and the routes on the way"},
        [WIRE_PROHIBITED] = {"firewall", "a firewall rejects packets to it; allow UDP to port 4791 "
                                         "in both directions"},
        [WIRE_PORT_CLOSED] = {"nothing-listens",
                              "packets get there, but nothing has UDP port 4791; start a program "
                              "there with `verbena run --wire`, such as `verbena ping --listen`. "
                              "If one runs, check its address, and that no firewall rejects"},
    };
    const struct wire_path *path = &peer->path;
    bool is_icmp = path->obstacle >= WIRE_UNREACHABLE;
    doctor_add_finding(doctor, DOCTOR_PROBLEM, findings[path->obstacle].id, peer->name.text,
                       "%s%s%s", findings[path->obstacle].text,
                       is_icmp ? "\nthe ICMP error came from " : "",
                       is_icmp ? MODEL_IP_TEXT(path->reporter) : "");
}

static void report_nat(struct doctor *doctor, const struct peer *peer)
{
    doctor_add_finding(doctor, DOCTOR_PROBLEM, "nat", peer->name.text,
                       "a NAT is in the way: packets from %s to %s arrive as from %s to %s, and "
                       "RoCE drops them, since its checksum covers the addresses; use addresses "
                       "that reach each other directly, as on one bridge, one private network or "
                       "a VPN, and no published port or public address of a cloud",
                       MODEL_IP_TEXT(model_wire_address()), peer->name.text,
                       MODEL_IP_TEXT(peer->path.answer.source),
                       MODEL_IP_TEXT(peer->path.answer.destination));
}

static unsigned bytes_of(enum ibv_mtu mtu)
{
    return 128u << mtu;
}

static void report_small_mtu(struct doctor *doctor, const struct peer *peer, enum ibv_mtu passes)
{
    const struct wire_path *path = &peer->path;
    enum ibv_mtu own = model_port_at(0)->mtu;
    char cause[96] = "something on the path drops larger ones and does not say so";
    if (path->answers && path->answer.mtu == passes)
        snprintf(cause, sizeof cause, "the peer's port has MTU %u", bytes_of(passes));
    else if (path->reported_mtu)
        snprintf(cause, sizeof cause, "the path's IP MTU is %u", path->reported_mtu);
    if (!passes) {
        doctor_add_finding(doctor, DOCTOR_PROBLEM, "path-mtu", peer->name.text,
                           "not even packets of MTU 256 pass; raise the path's IP MTU to %u\n%s",
                           bytes_of(own) + WIRE_HEADER_BYTES, cause);
        return;
    }
    doctor_add_finding(doctor, DOCTOR_PROBLEM, "path-mtu", peer->name.text,
                       "this port's MTU is %u, but the largest that passes is %u; raise the IP MTU "
                       "of the whole path to %u, or lower that of %s to %u and start the programs "
                       "again. Without root, set VERBENA_MTU=%u, or the program's own path MTU\n%s",
                       bytes_of(own), bytes_of(passes), bytes_of(own) + WIRE_HEADER_BYTES,
                       model_topology()->interfaces[0].name,
                       MAX(path->reported_mtu, bytes_of(passes) + WIRE_HEADER_BYTES),
                       bytes_of(passes), cause);
}

static void check_mtu(struct doctor *doctor, const struct peer *peer)
{
    const struct wire_path *path = &peer->path;
    enum ibv_mtu own = model_port_at(0)->mtu;
    enum ibv_mtu passes = path->answers        ? MIN(path->passes, path->answer.mtu)
                          : path->reported_mtu ? wire_largest_mtu(path->reported_mtu)
                                               : own;
    if (passes < own)
        report_small_mtu(doctor, peer, passes);
    else if (path->answers && path->answer.mtu > own)
        doctor_add_finding(doctor, DOCTOR_WARNING, "mtu", peer->name.text,
                           "the MTU is %u here and %u there, so plain rdma_cm programs fail if "
                           "they connect from there; give both interfaces the same MTU",
                           bytes_of(own), bytes_of(path->answer.mtu));
    else if (path->answers)
        doctor_add_finding(doctor, DOCTOR_OK, "path-mtu", peer->name.text,
                           "packets of MTU %u pass in both directions", bytes_of(own));
}

static void report_path(struct doctor *doctor, const struct peer *peer)
{
    const struct wire_path *path = &peer->path;
    if (!path->answers && !path->cm_answers) {
        report_obstacle(doctor, peer);
        return;
    }
    if (wire_path_has_nat(path, peer->ip))
        report_nat(doctor, peer);
    else if (!path->cm_answers)
        doctor_add_finding(doctor, DOCTOR_PROBLEM, "firewall", peer->name.text,
                           "it answers probes, but its RoCE packets do not arrive; allow UDP from "
                           "there to port 4791 of %s, in each firewall and security group. If "
                           "either fabric has faults, clear them",
                           MODEL_IP_TEXT(model_wire_address()));
    else if (path->answers)
        doctor_add_finding(doctor, DOCTOR_OK, "wire-peer", peer->name.text,
                           "a software fabric answers, and RoCE v2 passes in both directions");
    else
        doctor_add_finding(doctor, DOCTOR_OK, "wire-peer", peer->name.text,
                           "RoCE v2 passes in both directions\nit answers no probes, as with rxe "
                           "or a card, so a path that drops large packets silently goes unnoticed");
    check_mtu(doctor, peer);
}

/* Only the library reads VERBENA_TIMEOUT_MS. */
static uint32_t timeout_of(const struct doctor *doctor)
{
    vb_ctx *ctx;
    const vb_options *options;
    if (vb_open(VB_OPTIONS(.timeout_ms = doctor->timeout_ms, .transports = "tcp"), &ctx) < 0)
        return doctor->timeout_ms ? doctor->timeout_ms : DEFAULT_TIMEOUT_MS;
    uint32_t ms = vb_ctx_query(ctx, &options) == 0 ? options->timeout_ms : DEFAULT_TIMEOUT_MS;
    vb_close(ctx);
    return ms;
}

static void check_peer(struct doctor *doctor, const char *target)
{
    struct peer peer;
    const char *mistake = find_peer(target, &peer);
    if (mistake) {
        /* Otherwise the library is about to try it, and explains better. */
        if (doctor->checks_only_wire)
            doctor_add_finding(doctor, DOCTOR_PROBLEM, "target", target,
                               "%s; give the address that the peer gives to --wire", mistake);
        return;
    }
    int error = wire_probe(peer.ip, timeout_of(doctor), doctor->checks_only_wire, &peer.path);
    if (error)
        doctor_add_finding(doctor, DOCTOR_PROBLEM, "system", target, "cannot send probes: %s",
                           strerror(error));
    else
        report_path(doctor, &peer);
}

bool doctor_check_wire(struct doctor *doctor, const char *target)
{
    const struct model_interface *interface = model_topology()->interfaces;
    struct machine_address address = {.ip = model_wire_address(), .ifindex = interface->ifindex};
    unsigned problems = doctor->counts[DOCTOR_PROBLEM];
    memcpy(address.interface, interface->name, sizeof address.interface);
    if (!doctor_check_wire_port(doctor, &address))
        return false;
    doctor_add_finding(doctor, DOCTOR_OK, "wire", MODEL_IP_TEXT(address.ip),
                       "UDP port %d on %s is this fabric's to use, at MTU %u", ROCE_UDP_PORT,
                       interface->name, bytes_of(model_port_at(0)->mtu));
    check_buffer(doctor);
    if (target)
        check_peer(doctor, target);
    check_drops(doctor);
    return doctor->counts[DOCTOR_PROBLEM] == problems;
}
