/* The parts of `verbena doctor`: checks add findings, and doctor.c prints them. */
#ifndef CLI_FIND_DOCTOR_H
#define CLI_FIND_DOCTOR_H

#include "find/find.h"
#include "run/machine.h"

enum doctor_level {
    DOCTOR_OK,
    DOCTOR_WARNING, /* RDMA works, but less well than it could */
    DOCTOR_PROBLEM
};

struct doctor {
    const vb_host *host;
    const char *ports;             /* NULL for all */
    const char *transports_option; /* --transports, or NULL */
    bool judges_rdma;
    bool checks_only_wire;      /* --wire */
    bool is_target_unreachable; /* for a reason that other transports would not cure */
    uint32_t timeout_ms;
    const vb_options *options; /* in force, while the context is open */
    json_t *findings, *pairs, *settings, *transports;
    unsigned counts[DOCTOR_PROBLEM + 1];
};

/* The text is written as the library writes a failure: the cause, then "; " and the cure. */
void doctor_add_finding(struct doctor *doctor, enum doctor_level level, const char *id,
                        const char *subject, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* Whether @port is among the chosen ones and has no problem. */
bool doctor_can_use(const struct doctor *doctor, const vb_port *port);

/*
 * Whether the name itself resolved to an RDMA address, without a TCP query to a listener and
 * without being an alias of this host.
 */
bool doctor_is_direct(const vb_route *route);

/* Returns whether any chosen port can be used. */
bool doctor_check_host(struct doctor *doctor);

void doctor_check_settings(struct doctor *doctor);

void doctor_check_path(struct doctor *doctor, vb_ctx *ctx, const char *target);

/* Whether this process runs under `verbena run --wire`. */
bool doctor_is_on_wire(void);

/* Check that fabric's port, and the path to @target if there is one. False if they have a problem.
 */
bool doctor_check_wire(struct doctor *doctor, const char *target);

/* The part of that which needs no fabric. */
bool doctor_check_wire_port(struct doctor *doctor, const struct machine_address *address);

/* Say which transports @ctx has, and which it uses within this host. */
void doctor_check_transports(struct doctor *doctor, vb_ctx *ctx);

/* The same, and for @target if there is one, in a context with a program's default transports. */
void doctor_check_default_transports(struct doctor *doctor, const char *target);

/* Say that a program would connect to @subject as @info does. @key is its name in the JSON. */
void doctor_show_transport(struct doctor *doctor, const char *key, const char *subject,
                           const vb_ep_info *info);

#endif
