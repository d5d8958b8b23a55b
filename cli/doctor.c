/* verbena doctor: what is wrong with this host or with the path to another, and the cure. */
#include "find/doctor.h"
#include "cli.h"
#include "model/wire.h"
#include "run/wire_address.h"
#include "transports.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "usage: verbena doctor [OPTION...] [TARGET]\n"
    "\n"
    "Check this host's cards, ports, limits, name and settings, and give each finding's cure.\n"
    "With TARGET, where `verbena ping --listen` must run, also try each pair of ports.\n"
    "Say which transport a program would use, within this host and to TARGET, and why.\n"
    "The exit status is 1 if there is a problem, and 0 if there are only warnings.\n"
    "\n"
    "  TARGET              host[:port], [IPv6]:port or guid:0002:c903:0001:2345[@port]\n"
    "  --transports LIST   judge these: some of shm,rdma,tcp, or after ^ all others\n"
    "                      (default: VERBENA_TRANSPORTS, or rdma)\n"
    "  --ports PORTS       check only these: DEV, DEV:PORT, GUID, interface, address or\n"
    "                      subnet; comma-separated, or after ^ all but these\n"
    "                      (default: VERBENA_PORTS, or all)\n"
    "  --wire ADDRESS      check only what `verbena run --wire ADDRESS` needs: its UDP port,\n"
    "                      and the path to TARGET, which may be any program under --wire,\n"
    "                      this command, rxe or a card\n"
    "  --timeout SECONDS   for each attempt (default: VERBENA_TIMEOUT_MS, or 10 s)\n"
    "  --json              print JSON\n";

static const char *const level_names[] = {"ok", "warning", "problem"};

/* End @text at the first @separator, and give what follows it, or NULL. */
static char *split(char *text, const char *separator)
{
    char *at = strstr(text, separator);
    if (!at)
        return NULL;
    *at = '\0';
    return at + strlen(separator);
}

void doctor_add_finding(struct doctor *doctor, enum doctor_level level, const char *id,
                        const char *subject, const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    const char *details = split(text, "\n");
    const char *cure = split(text, "; ");
    doctor->counts[level]++;
    json_array_append_new(doctor->findings,
                          json_pack("{s:s, s:s, s:o, s:o, s:o, s:o}", "level", level_names[level],
                                    "id", id, "subject", report_string(subject), "text",
                                    report_string(text), "cure", report_string(cure), "details",
                                    report_string(details)));
}

bool doctor_can_use(const struct doctor *doctor, const vb_port *port)
{
    return !port->problem && vb_port_selected(doctor->host, port, doctor->ports) > 0;
}

bool doctor_is_direct(const vb_route *route)
{
    unsigned names = 0, addresses = 0;
    FIND_EACH (step, route->steps) {
        names += !step->passed_over && strcmp(step->subject, "name") == 0;
        addresses += !step->passed_over && strcmp(step->subject, "address") == 0;
    }
    return names == 1 && addresses;
}

static const char *field(const json_t *finding, const char *key)
{
    return json_string_value(json_object_get(finding, key));
}

static void print_finding(const json_t *finding)
{
    char head[16], text[4096];
    snprintf(head, sizeof head, "%-9s", field(finding, "level"));
    snprintf(text, sizeof text, "%s: %s", field(finding, "subject"), field(finding, "text"));
    report_wrapped(head, text);
    snprintf(text, sizeof text, "%s", field(finding, "details") ? field(finding, "details") : "");
    for (char *line = text, *rest; line && *line; line = rest) {
        rest = split(line, "\n");
        report_wrapped("         - ", line + strspn(line, " "));
    }
    if (field(finding, "cure"))
        report_wrapped("         cure: ", field(finding, "cure"));
}

static int print_findings(const struct doctor *doctor)
{
    unsigned problems = doctor->counts[DOCTOR_PROBLEM], warnings = doctor->counts[DOCTOR_WARNING];
    for (size_t i = 0; i < json_array_size(doctor->findings); i++)
        print_finding(json_array_get(doctor->findings, i));
    printf("\n%u problem%s and %u warning%s%s.\n", problems, problems == 1 ? "" : "s", warnings,
           warnings == 1 ? "" : "s", report_on_fabric() ? ", on the software fabric" : "");
    return CLI_OK;
}

static int open_context(const struct doctor *doctor, vb_ctx **ctx)
{
    return vb_open(VB_OPTIONS(.ports = doctor->ports, .timeout_ms = doctor->timeout_ms,
                              .transports = transports_chosen(doctor->transports_option)),
                   ctx);
}

/* Only the library reads a list of transports, so a context tells whether it leaves RDMA in. */
static int find_what_to_judge(struct doctor *doctor)
{
    vb_ctx *ctx;
    const vb_options *options;
    doctor->judges_rdma = true;
    if (strcmp(transports_chosen(doctor->transports_option), "rdma") == 0)
        return 0;
    int rc = open_context(doctor, &ctx);
    if (rc == VB_EINVAL) {
        doctor->judges_rdma = false; /* so that a missing card does not hide the wrong setting */
        return doctor->transports_option && strcmp(vb_error_id(), "transports") == 0 ? rc : 0;
    }
    if (rc < 0)
        return 0;
    if (vb_ctx_query(ctx, &options) == 0)
        doctor->judges_rdma = transports_include(options, "rdma");
    return vb_close(ctx);
}

/* Opening a context tests the settings and resource limits, as it does in any program. */
static void run_checks(struct doctor *doctor, const char *target)
{
    vb_ctx *ctx;
    if (doctor->judges_rdma && !doctor_check_host(doctor) && doctor->counts[DOCTOR_PROBLEM])
        return;
    if (open_context(doctor, &ctx) < 0) {
        doctor_add_finding(doctor, DOCTOR_PROBLEM, vb_error_id(), "vb_open()", "%s", vb_error());
        return;
    }
    if (vb_ctx_query(ctx, &doctor->options) == 0)
        doctor_check_settings(doctor);
    if (transports_given(doctor->transports_option))
        doctor_check_transports(doctor, ctx);
    if (target)
        doctor_check_path(doctor, ctx, target);
    vb_close(ctx);
}

/*
 * Report wrong usage as such, not as a finding. vb_resolve() validates the target and the ports
 * before it sends anything.
 */
static int check_arguments(const struct find_arguments *arguments)
{
    const vb_route *route = NULL;
    if (!arguments->operand && !arguments->ports)
        return 0;
    int rc = vb_resolve(arguments->operand ? arguments->operand : "localhost",
                        VB_RESOLVE_OPTIONS(.ports = arguments->ports, .timeout_ms = 1), &route);
    vb_route_free(route);
    return rc == VB_EINVAL ? rc : 0;
}

static void run_all_checks(struct doctor *doctor, const char *target)
{
    if (doctor->judges_rdma && doctor_is_on_wire() && !doctor_check_wire(doctor, target))
        target = NULL; /* connecting would only time out */
    run_checks(doctor, target);
    if (!transports_given(doctor->transports_option))
        doctor_check_default_transports(doctor, target);
}

/* Run this command again, under `verbena run --wire`. */
static int rerun_on_wire(const char *wire, int argc, char **argv)
{
    char self[PATH_MAX];
    char *start[] = {"run", "--wire", (char *)wire, "--", self};
    if (!realpath("/proc/self/exe", self))
        return cli_fail("cannot find this command's own file; is /proc mounted?");
    size_t count = sizeof start / sizeof *start + argc;
    char **words = calloc(count + 1, sizeof *words);
    if (!words)
        return cli_fail("out of memory");
    memcpy(mempcpy(words, start, sizeof start), argv, argc * sizeof *argv);
    optind = 0;
    int status = run_main(count, words);
    free(words);
    return status ? CLI_FAILED : CLI_OK;
}

/* Returns CLI_CONTINUE once there are findings to print, or else the status to exit with. */
static int run_wire_checks(struct doctor *doctor, const struct find_arguments *arguments, int argc,
                           char **argv)
{
    struct machine_address address;
    if (arguments->ports || arguments->transports)
        return cli_usage("--wire checks one port, so --ports and --transports do not apply");
    if (!wire_address_parse(arguments->wire, &address))
        return CLI_USAGE;
    if (doctor_is_on_wire() && model_ip_equal(model_wire_address(), address.ip))
        doctor_check_wire(doctor, arguments->operand);
    else if (doctor_check_wire_port(doctor, &address))
        return rerun_on_wire(arguments->wire, argc, argv);
    return CLI_CONTINUE;
}

static int print_report(const struct doctor *doctor, bool as_json)
{
    bool healthy = !doctor->counts[DOCTOR_PROBLEM];
    json_t *report =
        json_pack("{s:o, s:b, s:O, s:O, s:O?, s:O}", "host", report_string(doctor->host->name),
                  "ok", healthy, "findings", doctor->findings, "pairs", doctor->pairs, "settings",
                  doctor->settings, "transports", doctor->transports);
    int status = as_json || !report ? report_json(json_incref(report)) : print_findings(doctor);
    json_decref(report);
    return healthy ? status : CLI_FAILED;
}

int doctor_main(int argc, char **argv)
{
    struct find_arguments arguments;
    int status = find_read_arguments(argc, argv, help, FIND_DIAGNOSES, &arguments);
    if (status != CLI_CONTINUE)
        return status;

    const char *ports = arguments.ports ? arguments.ports : getenv("VERBENA_PORTS");
    struct doctor doctor = {.ports = ports && ports[strspn(ports, " \t\r\n")] ? ports : NULL,
                            .transports_option = arguments.transports,
                            .checks_only_wire = arguments.wire,
                            .timeout_ms = arguments.timeout_ms};
    int rc = arguments.wire ? 0 : check_arguments(&arguments);
    if (rc == 0 && !arguments.wire)
        rc = find_what_to_judge(&doctor);
    if (rc == 0)
        rc = vb_discover(&doctor.host);
    if (rc < 0)
        return report_failure(rc);

    doctor.findings = json_array();
    doctor.pairs = json_array();
    doctor.transports = json_pack("{s:[], s:n, s:n}", "available", "this_host", "peer");
    if (arguments.wire)
        status = run_wire_checks(&doctor, &arguments, argc, argv);
    else
        run_all_checks(&doctor, arguments.operand);
    if (status == CLI_CONTINUE)
        status = print_report(&doctor, arguments.json);
    json_decref(doctor.findings);
    json_decref(doctor.pairs);
    json_decref(doctor.settings);
    json_decref(doctor.transports);
    vb_host_free(doctor.host);
    return status;
}
