/*
 * The checks of `verbena doctor` that need a listener at the other end. The library reports a
 * connection only after a full-size packet has crossed it, so a connection that is restricted to
 * one pair of ports proves that the pair works.
 */
#include "find/doctor.h"
#include "rails.h"
#include "transports.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct probe {
    const vb_port *port;
    uint64_t peer_guid;
    vb_ep *ep;
    bool works;
    char *failure;
};

/*
 * A target that does not resolve will not connect either, and the connect's error is more
 * informative.
 */
static void check_name(struct doctor *doctor, const char *target)
{
    const vb_route *route;
    if (vb_resolve(target,
                   VB_RESOLVE_OPTIONS(.ports = doctor->ports, .timeout_ms = doctor->timeout_ms),
                   &route) < 0)
        return;
    if (doctor_is_direct(route) || !route->peer_address)
        doctor_add_finding(doctor, DOCTOR_OK, "route", target, "it resolves to GID %s, from %s",
                           report_gid(route->peer_gid).text, find_port_name(route->port).text);
    else
        doctor_add_finding(
            doctor, DOCTOR_WARNING, "no-rdma-address", target,
            "it gives no address that RDMA reaches, so Verbena must ask over TCP, and plain "
            "rdma_cm programs fail; give those %s, or add it to the name",
            report_address(route->peer_address).text);
    vb_route_free(route);
}

static void fail_probe(struct probe *probe, const char *why)
{
    probe->failure = strdup(why ? why : "no answer");
}

/* Run the probes in parallel, since each pair that fails may take the whole timeout. */
static void run_probes(vb_ctx *ctx, const char *target, struct probe *probes, size_t count)
{
    size_t waiting = 0;
    for (struct probe *probe = probes; probe < probes + count; probe++) {
        struct report_text port = find_port_name(probe->port);
        if (vb_connect(ctx, target,
                       VB_EP_OPTIONS(.flags = VB_ASYNC, .user = probe, .ports = port.text,
                                     .peer_guid = probe->peer_guid),
                       &probe->ep) < 0)
            fail_probe(probe, vb_error());
        else
            waiting++;
    }
    vb_event event;
    for (int got; waiting && (got = vb_poll(ctx, &event, 1, VB_FOREVER)) >= 0;) {
        if (!got || event.kind != VB_EV_CONNECTED)
            continue;
        struct probe *probe = event.ep_user;
        probe->works = event.status == 0;
        if (!probe->works)
            fail_probe(probe, vb_ep_error(probe->ep));
        waiting--;
    }
}

static void check_mtu(struct doctor *doctor, const char *subject, const vb_port *port,
                      const vb_rail *rail)
{
    uint32_t most = doctor->options->mtu;
    if (rail->mtu == MIN(port->mtu, most) && rail->mtu == MIN(rail->peer_mtu, most))
        return;
    doctor_add_finding(
        doctor, DOCTOR_WARNING, "mtu", subject,
        "the MTU is %u here and %u there, so Verbena uses %u, and programs that do not "
        "agree on it fail; give both ports and the switches between them the same MTU",
        port->mtu, rail->peer_mtu, rail->mtu);
}

static void report_probe(struct doctor *doctor, const struct probe *probe)
{
    const vb_ep_info *info = NULL;
    if (probe->works && (vb_ep_query(probe->ep, &info) < 0 || !info->rails))
        info = NULL;
    json_array_append_new(doctor->pairs,
                          json_pack("{s:o, s:i, s:s, s:b, s:s?, s:o, s:o}", "device",
                                    report_string(probe->port->device->name), "port",
                                    probe->port->number, "peer_guid",
                                    report_guid(probe->peer_guid).text, "works", probe->works,
                                    "method", info ? info->method : NULL, "mtu",
                                    info ? json_integer(info->rails->mtu) : json_null(), "failure",
                                    report_string(probe->failure)));
    if (!info)
        return;
    char subject[2 * sizeof(struct report_text) + 8];
    snprintf(subject, sizeof subject, "%s to %s", find_port_name(probe->port).text,
             report_guid(probe->peer_guid).text);
    doctor_add_finding(doctor, DOCTOR_OK, "pair", subject,
                       "RDMA works, from GID %s to %s, at MTU %u, %s",
                       report_gid(info->rails->gid).text, report_gid(info->rails->peer_gid).text,
                       info->rails->mtu, rails_settings(info->rails).text);
    check_mtu(doctor, subject, probe->port, info->rails);
}

/*
 * Some pairs always fail where rails are separate networks, so warn only if none of a port's works.
 */
static void check_port_has_a_pair(struct doctor *doctor, const struct probe *row, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (row[i].works)
            return;
    doctor_add_finding(
        doctor, DOCTOR_WARNING, "no-pair", find_port_name(row->port).text,
        "it carries RDMA to none of the peer's ports; check its cable, VLAN and partition, "
        "or leave it out of VERBENA_PORTS\n  %s",
        row->failure ? row->failure : "");
}

/* A row for each usable port, with a probe for each of the peer's. Returns how many it made. */
static size_t make_probes(const struct doctor *doctor, const uint64_t *peer_guids,
                          struct probe *probes)
{
    size_t count = 0;
    FIND_EACH (device, doctor->host->devices)
        FIND_EACH (port, device->ports)
            for (const uint64_t *guid = peer_guids; *guid && doctor_can_use(doctor, port); guid++) {
                if (probes)
                    probes[count] = (struct probe){.port = port, .peer_guid = *guid};
                count++;
            }
    return count;
}

static void check_pairs(struct doctor *doctor, vb_ctx *ctx, const char *target,
                        const uint64_t *peer_guids)
{
    size_t count = make_probes(doctor, peer_guids, NULL), row_len = 0;
    struct probe *probes = calloc(count + 1, sizeof *probes);
    if (!probes) {
        doctor_add_finding(doctor, DOCTOR_PROBLEM, "memory", target, "out of memory");
        return;
    }
    while (peer_guids[row_len])
        row_len++;
    make_probes(doctor, peer_guids, probes);
    run_probes(ctx, target, probes, count);
    for (size_t i = 0; i < count; i++)
        report_probe(doctor, &probes[i]);
    for (size_t i = 0; i < count; i += row_len)
        check_port_has_a_pair(doctor, &probes[i], row_len);
    for (size_t i = 0; i < count; i++) {
        vb_ep_close(probes[i].ep, NULL);
        free(probes[i].failure);
    }
    free(probes);
}

void doctor_check_path(struct doctor *doctor, vb_ctx *ctx, const char *target)
{
    vb_ep *ep = NULL;
    const vb_ep_info *info;
    if (doctor->judges_rdma)
        check_name(doctor, target);
    int rc = vb_connect(ctx, target, NULL, &ep);
    if (rc == 0)
        rc = vb_ep_query(ep, &info);
    if (rc != 0) {
        doctor->is_target_unreachable = strcmp(vb_error_id(), "transports") != 0;
        doctor_add_finding(
            doctor, DOCTOR_PROBLEM, vb_error_id(), target,
            "cannot connect; check that `verbena ping --listen%s` runs there, and see "
            "`verbena doctor` on that host\n  %s",
            doctor->judges_rdma ? "" : " --transports shm,tcp", vb_error());
    } else {
        doctor_add_finding(doctor, DOCTOR_OK, "connect", target, "connected by %s", info->method);
        if (transports_given(doctor->transports_option))
            doctor_show_transport(doctor, "peer", target, info);
        if (transports_rails(info))
            check_pairs(doctor, ctx, target, info->peer_guids);
    }
    vb_ep_close(ep, NULL);
}
