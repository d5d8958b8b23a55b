/* verbena bench: measure latency and bandwidth. This file reads the options and finds the peers. */
#include "bench/bench.h"
#include "bench/must.h"
#include "find/find.h"
#include "listen.h"
#include "transports.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum {
    PAIR_RANKS = 2,
    GROUP_RANKS = 4
};

static const char usage[] =
    "usage: verbena bench PATTERN [OPTION...]          start local ranks, or run as a rank\n"
    "       verbena bench PATTERN [OPTION...] TARGET   measure against a listener\n"
    "       verbena bench --listen [:PORT]             serve one client\n"
    "\n"
    "Measure latency, message rate and bandwidth. The patterns:\n"
    "\n";

static const char options_help[] =
    "\n"
    "  --size SIZES      bytes in a message: 4K, a list such as 8,1M, or a sweep of\n"
    "                    doublings such as 0:4M\n"
    "  --iters N         iterations for each size (default: as many as fit the time)\n"
    "  --time-ms MS      the time for each size (default: 300)\n"
    "  --verify          check every byte\n"
    "  --blocking        a stream's receiver calls vb_recv() (default: vb_poll() and a copy)\n"
    "  --isolated        time a collective's calls singly, from a common start to the\n"
    "                    last rank's end; the ranks must be on one machine\n"
    "  --style STYLE     pingpong and stream: blocking (vb_send() and vb_recv() with no\n"
    "                    flags) or events (VB_ASYNC, and an event for each send and arrival)\n"
    "  --memory KIND     alloc (from vb_mem_alloc), registered or unregistered\n"
    "                    (default: alloc, or unregistered if that is too much to pin)\n"
    "  --senders M       m-to-n: how many ranks send (default: half)\n"
    "  --idle N          first open N idle connections between ranks 0 and 1\n"
    "  --transports LIST\n"
    "                    some of shm,rdma,tcp, or after ^ all others; a listener needs\n"
    "                    it too (default: VERBENA_TRANSPORTS, or rdma)\n"
    "  -n N              ranks to start (default: 2, or 4 for group patterns)\n"
    "  --plot FILE       also draw the results, as SVG\n"
    "  --json            print JSON\n";

struct arguments {
    struct plan plan;
    uint64_t ranks;
    const char *address, *plot; /* address: a target, or where to listen */
    const char *transports;
    bool listens, json, wants_help;
};

static int print_help(void)
{
    fputs(usage, stdout);
    for (const struct pattern *pattern = patterns; pattern->name; pattern++)
        printf("  %-17s %s\n", pattern->name, pattern->summary);
    fputs(options_help, stdout);
    return CLI_OK;
}

static bool parse_option(struct arguments *arguments, int option, char **argv)
{
    switch (option) {
    case 'l':
        arguments->address = optarg;
        return arguments->listens = true;
    case 'j':
        return arguments->json = true;
    case 'h':
        return arguments->wants_help = true;
    case 'p':
        arguments->plot = optarg;
        return true;
    case 't':
        return transports_parse(optarg, &arguments->transports);
    case 'n':
        return cli_number("-n", optarg, 2, VB_RANKS_MAX, &arguments->ranks);
    case ':':
    case '?':
        return !cli_bad_option(option, argv);
    default:
        return plan_set(&arguments->plan, option, optarg ? optarg : "");
    }
}

static bool parse_operands(struct arguments *arguments, char **operand)
{
    /* A listener needs no pattern, since its client names one. */
    bool names_pattern = *operand && (!arguments->listens || !strpbrk(*operand, ":0123456789"));
    if (names_pattern && !plan_set(&arguments->plan, PLAN_PATTERN, *operand++))
        return false;
    if (*operand && !arguments->address)
        arguments->address = *operand++;
    const struct pattern *pattern = arguments->plan.pattern;
    bool is_pair = arguments->listens || arguments->address;
    if (*operand)
        return !cli_usage("unexpected argument '%s'", *operand);
    if (!pattern && !arguments->listens)
        return !cli_usage("give a pattern, such as pingpong");
    if (is_pair && pattern && pattern->needs_job)
        return !cli_usage("%s runs only as the ranks of a job", pattern->name);
    if (arguments->ranks && is_pair)
        return !cli_usage("-n starts ranks here, so it goes with neither --listen nor a target");
    if (arguments->plot && arguments->listens)
        return !cli_usage("the client has the results, so give --plot there");
    return true;
}

static bool read_arguments(struct arguments *arguments, int argc, char **argv)
{
    static const struct option options[] = {{"size", required_argument, NULL, PLAN_SIZE},
                                            {"iters", required_argument, NULL, PLAN_ITERS},
                                            {"time-ms", required_argument, NULL, PLAN_TIME},
                                            {"verify", no_argument, NULL, PLAN_VERIFY},
                                            {"blocking", no_argument, NULL, PLAN_BLOCKING},
                                            {"isolated", no_argument, NULL, PLAN_ISOLATED},
                                            {"style", required_argument, NULL, PLAN_STYLE},
                                            {"memory", required_argument, NULL, PLAN_MEMORY},
                                            {"senders", required_argument, NULL, PLAN_SENDERS},
                                            {"idle", required_argument, NULL, PLAN_IDLE},
                                            {"transports", required_argument, NULL, 't'},
                                            {"listen", optional_argument, NULL, 'l'},
                                            {"plot", required_argument, NULL, 'p'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":hn:", options, NULL)) != -1;)
        if (!parse_option(arguments, option, argv))
            return false;
    return arguments->wants_help || parse_operands(arguments, argv + optind);
}

static bool has_card(void)
{
    const vb_host *host;
    must(vb_discover(&host));
    bool found = host->devices;
    vb_host_free(host);
    return found;
}

static int open_context(const struct arguments *arguments, vb_ctx **ctx)
{
    return vb_open(VB_OPTIONS(.transports = transports_chosen(arguments->transports)), ctx);
}

/* Whether the benchmark needs RDMA and there is no card. */
static bool needs_fabric(const struct arguments *arguments)
{
    if (report_on_fabric() || has_card())
        return false;
    vb_ctx *ctx;
    int rc = open_context(arguments, &ctx);
    if (rc == VB_ENODEV)
        return true;
    must(rc);
    must(vb_close(ctx));
    return false;
}

/* Exec `verbena run [-n RANKS] [--native] -- verbena bench ...`. Returns only if that fails. */
static int exec_under_launcher(int argc, char **argv, uint64_t ranks, bool native)
{
    char self[PATH_MAX] = "", count[24];
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return cli_fail("cannot find this program in /proc: %s", strerror(errno));
    snprintf(count, sizeof count, "-n%llu", (unsigned long long)ranks);

    char **command = must_calloc(argc + 7, sizeof *command), **next = command;
    *next++ = self;
    *next++ = "run";
    if (ranks)
        *next++ = count;
    if (native)
        *next++ = "--native";
    *next++ = "--";
    *next++ = self;
    memcpy(next, argv, argc * sizeof *argv);
    execv(self, command);
    free(command);
    return cli_fail("cannot run %s: %s", self, strerror(errno));
}

static void connect_team(struct arguments *arguments, struct team *team)
{
    struct connector connector = {.transports_option = arguments->transports};
    int rc = open_context(arguments, &connector.ctx);
    if (rc < 0)
        exit(transports_failure(rc, arguments->transports));
    if (arguments->listens) {
        char text[PLAN_TEXT_BYTES];
        must(listen_and_print_port(connector.ctx, arguments->address, NULL, arguments->json,
                                   &connector.listener));
        team_accept(team, &connector, text, sizeof text);
        if (!plan_read(&arguments->plan, text))
            exit(CLI_FAILED);
        if (arguments->plan.pattern->needs_job)
            DIE("the client asks for a pattern that runs only in a job");
    } else if (arguments->address) {
        if (snprintf(connector.target, sizeof connector.target, "%s", arguments->address) >=
            (int)sizeof connector.target)
            exit(cli_usage("the target is too long for a host name and a port"));
        team_connect(team, &connector, arguments->plan.text);
    } else {
        team_join(team, connector.ctx);
    }
}

/* Ranks connect on first use, so rank 0 and @partner exchange a message first. NULL at others. */
static const vb_ep_info *query_connection(const struct team *team, int partner)
{
    const vb_ep_info *info;
    if (team->rank && team->rank != partner)
        return NULL;
    vb_ep *ep = team_ep(team, team->rank ? 0 : partner);
    must(vb_send(ep, "", 0, NULL));
    must(vb_recv(ep, NULL, 0, NULL, NULL));
    must(vb_ep_query(ep, &info));
    return info;
}

static void query_method(const struct team *team, struct measurements *measurements)
{
    /* Where ranks are numbered host by host, the last is on another. */
    const vb_ep_info *last =
        report_slow_motion() && team->size > 2 ? query_connection(team, team->size - 1) : NULL;
    const vb_ep_info *info = query_connection(team, 1);
    if (last && (!info || transports_rails(last)))
        info = last;
    if (!info)
        return;
    snprintf(measurements->method, sizeof measurements->method, "%s", info->method);
    snprintf(measurements->transport, sizeof measurements->transport, "%s", info->transport);
    if (report_slow_motion() && !transports_rails(info) && (!team->rank || team->size == 2))
        DIE("slow motion models only RDMA, and ranks 0 and 1 use %s; give `--transports rdma`",
            info->transport);
}

static const vb_rail *query_rails(const struct team *team)
{
    const vb_ep_info *info;
    must(vb_ep_query(team_ep(team, 1), &info));
    return transports_rails(info);
}

static int report(const struct arguments *arguments, const struct bench *bench,
                  const struct measurements *measurements)
{
    int status = (arguments->json ? output_json : output_text)(bench, measurements);
    fflush(stdout);
    return status == CLI_OK && arguments->plot ? output_plot(bench, measurements, arguments->plot)
                                               : status;
}

static int run_benchmark(struct arguments *arguments)
{
    static struct measurements measurements;
    struct plan *plan = &arguments->plan;
    struct team team;
    struct bench bench;
    connect_team(arguments, &team);
    if (!plan_complete(plan, team.size))
        exit(CLI_USAGE);

    bench_start(&bench, plan, &team);
    if (plan->pattern->run != connections_run)
        query_method(&team, &measurements);
    if (plan->idle)
        connections_add_idle(&bench, &measurements);
    plan->pattern->run(&bench, &measurements);
    if (!*measurements.method)
        query_method(&team, &measurements);
    if (team.rank == 0)
        measurements.rails = query_rails(&team);
    team_barrier(&team); /* report only if every rank finished */
    int status = team.rank == 0 ? report(arguments, &bench, &measurements) : CLI_OK;
    team_close(&team);
    bench_finish(&bench);
    return status;
}

int bench_main(int argc, char **argv)
{
    static struct arguments arguments;
    if (!read_arguments(&arguments, argc, argv))
        return CLI_USAGE;
    if (arguments.wants_help)
        return print_help();

    bool is_pair = arguments.listens || arguments.address;
    if (!is_pair && team_is_job())
        return run_benchmark(&arguments);

    uint64_t ranks = arguments.ranks;
    if (!is_pair && !ranks)
        ranks = arguments.plan.pattern->shape == SHAPE_PAIRS ? PAIR_RANKS : GROUP_RANKS;
    if (!arguments.listens && !plan_complete(&arguments.plan, is_pair ? PAIR_RANKS : (int)ranks))
        return CLI_USAGE;

    bool starts_fabric = needs_fabric(&arguments);
    if (is_pair && !starts_fabric)
        return run_benchmark(&arguments);
    if (starts_fabric)
        fputs("This machine has no RDMA card, so the benchmark uses the software fabric.\n"
              "To measure shared memory or TCP instead, give `--transports shm,tcp`.\n",
              stderr);
    return exec_under_launcher(argc, argv, ranks, !starts_fabric && !report_on_fabric());
}
