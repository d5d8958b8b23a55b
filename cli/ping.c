/* verbena ping: connect, and echo messages. */
#include "bench/meter.h"
#include "bench/must.h"
#include "bench/payload.h"
#include "interrupt.h"
#include "listen.h"
#include "ping/echo.h"
#include "rails.h"
#include "transports.h"

#include <getopt.h>
#include <inttypes.h>
#include <sys/param.h>

enum {
    DEFAULT_COUNT = 4,
    DEFAULT_BYTES = 64
};

static const char help[] =
    "usage: verbena ping [OPTION...] TARGET\n"
    "       verbena ping [OPTION...] --listen [:PORT]\n"
    "\n"
    "Connect to a listener, have it echo messages, and check every byte.\n"
    "The listener serves any number of clients until it is interrupted.\n"
    "\n"
    "  TARGET              host[:port], [IPv6]:port or guid:0002:c903:0001:2345[@port]\n"
    "  --listen [:PORT]    listen, at port 7471 by default; :0 picks a free one\n"
    "  -c, --count N       messages to send (default: 4)\n"
    "  -s, --size BYTES    the length of each (default: 64)\n"
    "  --interval-ms MS    pause between them (default: 0)\n"
    "  --clients N         listener: end once N clients have been served\n"
    "  --transports LIST   some of shm,rdma,tcp, or after ^ all others; give it at both ends\n"
    "                      (default: VERBENA_TRANSPORTS, or rdma)\n"
    "  --ports PORTS       use only these, or after ^ all others (default: VERBENA_PORTS, or all)\n"
    "  --methods METHODS   connect only by these (default: VERBENA_METHODS, or all)\n"
    "  --timeout SECONDS   to connect, and for each reply (default: VERBENA_TIMEOUT_MS, or 10 s)\n"
    "  --wait              keep trying until the listener is up, for as long as --timeout\n"
    "  --json              print JSON\n";

struct ping {
    const char *address, *transports, *ports, *methods;
    uint64_t count, size, interval_ms, clients;
    uint32_t timeout_ms;
    bool listens, waits, json, wants_help;

    uint64_t sent, received, min_ns, max_ns;
    struct histogram round_trips;
};

static bool parse_option(struct ping *ping, int option, char **argv)
{
    switch (option) {
    case 'l':
        ping->address = optarg;
        return ping->listens = true;
    case 'c':
        return cli_number("-c", optarg, 1, INT64_MAX, &ping->count);
    case 's':
        return cli_bytes("--size", optarg, ECHO_MAX_BYTES, &ping->size);
    case 'i':
        return cli_milliseconds("--interval-ms", optarg, true, &ping->interval_ms);
    case 'C':
        return cli_number("--clients", optarg, 1, INT64_MAX, &ping->clients);
    case 't':
        return cli_timeout(optarg, false, &ping->timeout_ms);
    case 'T':
        return transports_parse(optarg, &ping->transports);
    case 'p':
        ping->ports = optarg;
        return true;
    case 'm':
        ping->methods = optarg;
        return true;
    case 'w':
        return ping->waits = true;
    case 'j':
        return ping->json = true;
    case 'h':
        return ping->wants_help = true;
    default:
        return !cli_bad_option(option, argv);
    }
}

static bool read_arguments(struct ping *ping, int argc, char **argv)
{
    static const struct option options[] = {{"listen", optional_argument, NULL, 'l'},
                                            {"count", required_argument, NULL, 'c'},
                                            {"size", required_argument, NULL, 's'},
                                            {"interval-ms", required_argument, NULL, 'i'},
                                            {"clients", required_argument, NULL, 'C'},
                                            {"transports", required_argument, NULL, 'T'},
                                            {"ports", required_argument, NULL, 'p'},
                                            {"methods", required_argument, NULL, 'm'},
                                            {"timeout", required_argument, NULL, 't'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"wait", no_argument, NULL, 'w'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":hc:s:", options, NULL)) != -1;)
        if (!parse_option(ping, option, argv))
            return false;
    if (!ping->address && optind < argc)
        ping->address = argv[optind++];
    if (optind < argc)
        return !cli_usage("unexpected argument '%s'", argv[optind]);
    if (!ping->address && !ping->listens && !ping->wants_help)
        return !cli_usage("give a target, or --listen");
    if (ping->clients && !ping->listens)
        return !cli_usage("--clients goes with --listen");
    if (ping->waits && ping->listens)
        return !cli_usage("--wait goes with a target");
    return true;
}

static int run_listener(const struct ping *ping, vb_ctx *ctx)
{
    vb_listener *listener;
    struct echo_totals totals = {0};
    interrupt_wakes(ctx);
    int rc = listen_and_print_port(ctx, ping->address, VB_EP_OPTIONS(.max_message = ECHO_MAX_BYTES),
                                   ping->json, &listener);
    if (rc == 0)
        rc = echo_serve(ctx, ping->clients, &totals);
    if (rc < 0)
        return report_failure(rc);
    if (!ping->json)
        fprintf(stderr, "echoed %" PRIu64 " messages\n", totals.messages);
    return CLI_OK;
}

static int echo_once(struct ping *ping, vb_ep *ep, void *bytes, const vb_op *op)
{
    size_t len;
    uint64_t seed = ping->sent;
    payload_fill(bytes, ping->size, seed);
    uint64_t start_ns = meter_now_ns();
    int rc = vb_send(ep, bytes, ping->size, op);
    if (rc < 0)
        return rc == VB_EINTR ? CLI_OK : report_failure(rc);
    ping->sent++;
    void *reply = (char *)bytes + ping->size;
    if ((rc = vb_recv(ep, reply, ping->size, &len, op)) < 0)
        return rc == VB_EINTR ? CLI_OK
                              : cli_fail("no reply from %s: %s", ping->address, vb_error());
    uint64_t elapsed_ns = meter_now_ns() - start_ns;
    if (len != ping->size || payload_check(reply, len, seed) < len)
        return cli_fail("reply %" PRIu64 " differs from the message; is %s a `verbena ping`?",
                        ping->sent, ping->address);
    ping->min_ns = ping->received++ ? MIN(ping->min_ns, elapsed_ns) : elapsed_ns;
    ping->max_ns = MAX(ping->max_ns, elapsed_ns);
    histogram_add(&ping->round_trips, elapsed_ns);
    if (!ping->json)
        printf("%zu bytes: reply %" PRIu64 " after %.2f us\n", len, ping->sent,
               (double)elapsed_ns / NS_PER_US);
    return CLI_OK;
}

/* By default a receive waits while the peer lives, but one that is no echo server never replies. */
static int echo_all(struct ping *ping, vb_ep *ep, uint32_t timeout_ms)
{
    const vb_op *op = VB_OP(.timeout_ms = timeout_ms);
    void *bytes = must_calloc(2, ping->size + 1);
    int status = CLI_OK;
    while (status == CLI_OK && ping->sent < ping->count && !is_interrupted) {
        status = echo_once(ping, ep, bytes, op);
        if (status == CLI_OK && ping->interval_ms && ping->sent < ping->count) {
            uint64_t ms = ping->interval_ms;
            fflush(stdout);
            nanosleep(&(struct timespec){ms / 1000, ms % 1000 * NS_PER_MS}, NULL);
        }
    }
    free(bytes);
    return status;
}

/* The histogram rounds, but the extremes must match the lines that were printed for them. */
static double round_trip_us(const struct ping *ping, double fraction)
{
    uint64_t ns = fraction == 0   ? ping->min_ns
                  : fraction == 1 ? ping->max_ns
                                  : histogram_percentile_ns(&ping->round_trips, fraction);
    return (double)MIN(MAX(ns, ping->min_ns), ping->max_ns) / NS_PER_US;
}

static json_t *connection_json(const vb_ep_info *info)
{
    const vb_rail *rails = transports_rails(info);
    return json_pack("{s:o, s:s, s:o, s:i, s:o, s:o, s:o}", "peer", report_string(info->peer),
                     "transport", info->transport, "method", report_string(info->method), "mtu",
                     rails ? rails->mtu : 0, "queues", report_string(info->queues), "notes",
                     report_string(info->notes), "rails", rails_json(rails));
}

static void print_connection(const vb_ep_info *info)
{
    printf("connected to %s by %s%s\n", info->peer, info->method,
           report_on_fabric() ? ", on the software fabric" : "");
    rails_print(transports_rails(info));
    if (info->notes && *info->notes)
        report_wrapped("  notes: ", info->notes);
}

static int summarize(const struct ping *ping, json_t *report)
{
    if (!ping->json) {
        printf("%" PRIu64 " sent, %" PRIu64 " received", ping->sent, ping->received);
        if (ping->received)
            printf("; round trip: least %.2f us, median %.2f us, most %.2f us",
                   round_trip_us(ping, 0), round_trip_us(ping, 0.5), round_trip_us(ping, 1));
        putchar('\n');
        return CLI_OK;
    }
    json_object_update_new(
        report, json_pack("{s:I, s:I, s:I, s:f, s:f, s:f}", "size", (json_int_t)ping->size, "sent",
                          (json_int_t)ping->sent, "received", (json_int_t)ping->received,
                          "round_trip_min_us", round_trip_us(ping, 0), "round_trip_us",
                          round_trip_us(ping, 0.5), "round_trip_max_us", round_trip_us(ping, 1)));
    return report_json(report);
}

static int run_client(struct ping *ping, vb_ctx *ctx)
{
    vb_ep *ep;
    const vb_ep_info *info;
    const vb_options *options;
    int rc = vb_connect(ctx, ping->address,
                        VB_EP_OPTIONS(.flags = ping->waits ? VB_AWAIT_SERVER : 0), &ep);
    if (rc < 0)
        return transports_failure(rc, ping->transports);
    if ((rc = vb_ctx_query(ctx, &options)) < 0 || (rc = vb_ep_query(ep, &info)) < 0)
        return report_failure(rc);
    if (!ping->json)
        print_connection(info);
    interrupt_wakes(ctx);
    int status = echo_all(ping, ep, options->timeout_ms);
    /* Further rails may have come up meanwhile. */
    json_t *report = ping->json && vb_ep_query(ep, &info) == 0 ? connection_json(info) : NULL;
    if (status != CLI_OK)
        vb_ep_close(ep, VB_OP(.flags = VB_ABORT));
    return summarize(ping, report) == CLI_OK ? status : CLI_FAILED;
}

int ping_main(int argc, char **argv)
{
    static struct ping ping;
    ping.count = DEFAULT_COUNT;
    ping.size = DEFAULT_BYTES;
    if (!read_arguments(&ping, argc, argv))
        return CLI_USAGE;
    if (ping.wants_help) {
        fputs(help, stdout);
        return CLI_OK;
    }
    vb_ctx *ctx;
    int rc = vb_open(VB_OPTIONS(.ports = ping.ports, .methods = ping.methods,
                                .timeout_ms = ping.timeout_ms,
                                .transports = transports_chosen(ping.transports)),
                     &ctx);
    if (rc < 0)
        return transports_failure(rc, ping.transports);
    int status = ping.listens ? run_listener(&ping, ctx) : run_client(&ping, ctx);
    interrupt_wakes(NULL);
    vb_close(ctx); /* its result adds nothing: the replies showed what arrived */
    echo_free();
    return status;
}
