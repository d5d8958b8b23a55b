/*
 * The checks of `verbena doctor` that say which transport a program would use, and why. They
 * connect as a program does, so the choice and its reasons are the library's own.
 */
#include "find/doctor.h"
#include "transports.h"

#include <string.h>

static const char *describe_choice(const struct doctor *doctor, const vb_options *options)
{
    bool has_rdma = transports_include(options, "rdma"),
         has_tcp = transports_include(options, "tcp");
    if (has_rdma && has_tcp)
        return "Another host is reached by rdma, or by tcp if it has no card or leaves rdma out";
    if (has_rdma)
        return "Another host is reached by rdma, so it needs a card";
    if (!has_tcp)
        return "No other host can be reached";
    return doctor->host->devices ? "Another host is reached by tcp, since rdma is left out"
                                 : "Another host is reached by tcp, since this one has no card";
}

static void list_transports(struct doctor *doctor, const vb_options *options)
{
    static const char *const names[] = {"shm", "rdma", "tcp"};
    json_t *list = json_object_get(doctor->transports, "available");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (transports_include(options, names[i]))
            json_array_append_new(list, json_string(names[i]));
    const char *origin = doctor->transports_option ? "as --transports allows"
                         : transports_given(NULL)  ? "as VERBENA_TRANSPORTS allows"
                                                   : "by default";
    doctor_add_finding(doctor, DOCTOR_OK, "transports", "transports", "a program has %s, %s. %s",
                       options->transports, origin, describe_choice(doctor, options));
}

void doctor_show_transport(struct doctor *doctor, const char *key, const char *subject,
                           const vb_ep_info *info)
{
    json_object_set_new(doctor->transports, key, json_string(info->transport));
    doctor_add_finding(doctor, DOCTOR_OK, "transport", subject, "a program would use %s%s%s",
                       info->transport, *info->notes ? "\n" : "", info->notes);
}

/* While RDMA is what is judged, the exit status depends on it alone. */
static enum doctor_level level_of_failure(const struct doctor *doctor)
{
    return doctor->judges_rdma ? DOCTOR_WARNING : DOCTOR_PROBLEM;
}

static void try_connecting(struct doctor *doctor, vb_ctx *ctx, const char *key, const char *subject,
                           const char *target)
{
    vb_ep *ep = NULL;
    const vb_ep_info *info;
    if (vb_connect(ctx, target, NULL, &ep) == 0 && vb_ep_query(ep, &info) == 0)
        doctor_show_transport(doctor, key, subject, info);
    else
        doctor_add_finding(doctor, level_of_failure(doctor), "no-transport", subject,
                           "a program could not connect\n%s", vb_error());
    vb_ep_close(ep, VB_OP(.flags = VB_ABORT));
}

static void try_this_host(struct doctor *doctor, vb_ctx *ctx)
{
    static const char subject[] = "within this host";
    vb_listener *listener;
    char target[32];
    if (vb_listen(ctx, "127.0.0.1:0", NULL, &listener) < 0) {
        doctor_add_finding(doctor, level_of_failure(doctor), "no-transport", subject,
                           "a program could not listen at 127.0.0.1\n%s", vb_error());
        return;
    }
    snprintf(target, sizeof target, "127.0.0.1:%d", vb_listener_port(listener));
    try_connecting(doctor, ctx, "this_host", subject, target);
    vb_listener_close(listener);
}

void doctor_check_transports(struct doctor *doctor, vb_ctx *ctx)
{
    const vb_options *options;
    if (vb_ctx_query(ctx, &options) < 0)
        return;
    list_transports(doctor, options);
    if (strcmp(options->transports, "rdma") == 0)
        json_object_set_new(doctor->transports, "this_host", json_string("rdma"));
    else
        try_this_host(doctor, ctx);
}

void doctor_check_default_transports(struct doctor *doctor, const char *target)
{
    vb_ctx *ctx;
    int rc = vb_open(VB_OPTIONS(.ports = doctor->ports, .timeout_ms = doctor->timeout_ms), &ctx);
    if (rc == VB_ENODEV && doctor->host->devices)
        doctor_add_finding(doctor, DOCTOR_WARNING, "no-transport", "transports",
                           "a program would not start, since a host with a card never falls back "
                           "to tcp unasked; mend the card, or set VERBENA_TRANSPORTS=shm,tcp");
    else if (rc < 0)
        doctor_add_finding(doctor, DOCTOR_WARNING, "no-transport", "transports",
                           "a program would not start\n%s", vb_error());
    if (rc < 0)
        return;
    doctor_check_transports(doctor, ctx);
    if (target && !doctor->is_target_unreachable)
        try_connecting(doctor, ctx, "peer", target, target);
    vb_close(ctx);
}
