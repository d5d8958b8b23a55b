/* verbena run: run a command, or the ranks of a job, on the software fabric. */
#include "cli.h"
#include "model/environment.h"
#include "model/faults.h"
#include "model/files.h"
#include "model/process.h"
#include "model/wire.h"
#include "packet/crc32.h"
#include "packet/final_table.h"
#include "run/capture.h"
#include "run/environment.h"
#include "run/job.h"
#include "run/lifecycle.h"
#include "run/spec.h"
#include "run/strict.h"
#include "run/topologies.h"
#include "run/wire_address.h"
#include "run/wire_port.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    MAX_RANKS = 8192,
    MAX_FAULTS = 64,
    JOB_KEY_DIGITS = 32
};

static const char help[] =
    "usage: verbena run [OPTION...] [--] COMMAND [ARGUMENT...]\n"
    "\n"
    "Run COMMAND on the software fabric, and return its status. With no option it joins\n"
    "the fabric that it runs in, or else your default one: this machine, with device vb0.\n"
    "On the fabric, VERBENA_TRANSPORTS is set to rdma unless it is set already.\n"
    "\n"
    "  --private          use a fabric of its own\n"
    "  --name NAME        use the fabric called NAME, creating it if need be\n"
    "  --topology T       a file, or a preset: ib, roce, iwarp, cluster, ...;\n"
    "                     the fabric is private unless it is named\n"
    "  --host HOST        run on this host of the topology (default: the first)\n"
    "  -n N               start N ranks, round-robin over the hosts, with VERBENA_RANK and\n"
    "                     VERBENA_SIZE set; the first failure ends them all\n"
    "  --wire ADDRESS     speak RoCE v2 with other machines, from this local address, host\n"
    "                     name or interface; whoever reaches UDP port 4791 there is a peer\n"
    "  --native           use this machine's real devices instead\n"
    "  --strict           act as the strictest legal card, and report the program's mistakes;\n"
    "                     if COMMAND succeeds but made one, the status is 123\n"
    "  --slow-motion N    model the topology's network timing, slowed down N times\n"
    "  --explain[=FILE]   say why calls are refused, packets dropped and requests failed\n"
    "  --capture FILE     write the packets to FILE, or a pipe, for Wireshark\n"
    "  --fault SPEC       start with a fault (see `verbena fault --help`); may be repeated\n"
    "  --seed S           the seed of random faults and of --strict's delays (default: 0)\n"
    "\n"
    "Its own failures are 125, 126 (cannot execute COMMAND) and 127 (cannot find it).\n";

struct run {
    const char *name, *topology, *host_name, *wire, *capture, *explain_file, *faults[MAX_FAULTS];
    bool is_private, native, strict, explain, seeded, wants_help;
    unsigned fault_count;
    uint64_t ranks, seed, slow_motion; /* no ranks without -n */
    char **command;
    struct capture_run capturing;
    const struct model_host *host; /* NULL to place the ranks round-robin over the hosts */
};

static bool parse_option(struct run *run, int option, char **argv)
{
    switch (option) {
    case 'p':
        return run->is_private = true;
    case 'r':
        return run->native = true;
    case 'h':
        return run->wants_help = true;
    case 'S':
        return run->strict = true;
    case 'm':
        return cli_number("--slow-motion", optarg, 1, MODEL_MAX_SLOW_MOTION, &run->slow_motion);
    case 'N':
        return fabric_check_name(run->name = optarg);
    case 't':
        run->topology = optarg;
        return true;
    case 'H':
        run->host_name = optarg;
        return true;
    case 'w':
        run->wire = optarg;
        return true;
    case 'c':
        run->capture = optarg;
        return true;
    case 'n':
        return cli_number("-n", optarg, 1, MAX_RANKS, &run->ranks);
    case 'e':
        run->explain_file = optarg;
        return run->explain = true;
    case 's':
        return run->seeded = cli_number("--seed", optarg, 0, UINT64_MAX, &run->seed);
    case 'f':
        if (run->fault_count == MAX_FAULTS)
            return !cli_usage("--fault can be given at most %d times", MAX_FAULTS);
        run->faults[run->fault_count++] = optarg;
        return true;
    default:
        return !cli_bad_option(option, argv);
    }
}

static bool parse_options(struct run *run, int argc, char **argv)
{
    static const struct option options[] = {
        {"private", no_argument, NULL, 'p'},        {"name", required_argument, NULL, 'N'},
        {"topology", required_argument, NULL, 't'}, {"host", required_argument, NULL, 'H'},
        {"native", no_argument, NULL, 'r'},         {"explain", optional_argument, NULL, 'e'},
        {"fault", required_argument, NULL, 'f'},    {"seed", required_argument, NULL, 's'},
        {"strict", no_argument, NULL, 'S'},         {"slow-motion", required_argument, NULL, 'm'},
        {"wire", required_argument, NULL, 'w'},     {"capture", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},           {0}};
    for (int option; (option = getopt_long(argc, argv, "+:hn:", options, NULL)) != -1;)
        if (!parse_option(run, option, argv))
            return false;
    run->command = argv + optind;

    const char *mistake = NULL;
    if (!*run->command && !run->wants_help)
        mistake = "there is no command to run";
    else if (run->is_private && run->name)
        mistake = "a fabric is either --private or has a --name";
    else if (run->wire && (run->is_private || run->name || run->topology || run->native))
        mistake = "--wire chooses the fabric, which all programs on that address share; leave out "
                  "--private, --name, --topology and --native";
    else if (run->native &&
             (run->is_private || run->name || run->topology || run->host_name || run->explain ||
              run->fault_count || run->seeded || run->strict || run->slow_motion || run->capture))
        mistake = "--native uses real devices, so of the other options only -n applies";
    else if (run->strict && run->slow_motion)
        mistake = "--strict and --slow-motion each decide when requests happen; choose one";
    if (mistake)
        cli_usage("%s", mistake);
    return !mistake;
}

static bool same_topology(const struct model_topology *a, const struct model_topology *b)
{
    if (a->hosts[0].is_machine && b->hosts[0].is_machine)
        return a->ports[0].link == b->ports[0].link;
    /* Both were built field by field in zeroed memory, so their padding is equal too. */
    return memcmp((const void *)a, (const void *)b, sizeof *a) == 0;
}

static bool enter_from(const struct run *run, struct fabric *fabric, struct model_state *initial)
{
    const char *name = run->name;
    if (!name && !run->is_private && !run->topology && !run->ranks && !run->native)
        name = FABRIC_DEFAULT_NAME;
    /* Real devices need no topology, only a directory that is removed when the job ends. */
    if (!run->native && !topology_by_name(&initial->topology, run->topology ? run->topology : "ib"))
        return false;
    if (!fabric_enter(fabric, name, initial))
        return false;
    if (!run->topology || same_topology(&initial->topology, model_topology()))
        return true;
    cli_fail("the fabric %s is running with another topology; leave out --topology to join it, or "
             "choose another --name",
             name);
    fabric_leave(fabric);
    return false;
}

static bool enter_wire(const struct run *run, struct fabric *fabric, struct model_state *initial)
{
    struct machine_address address;
    struct wire_port_owner owner;
    if (!wire_address_parse(run->wire, &address) || !crc32_load())
        return false;
    if (wire_port_is_taken(&address, &owner))
        return !cli_fail("--wire %s: %s", MODEL_IP_TEXT(address.ip), owner.text);
    topology_of_wire(&initial->topology, &address);
    return fabric_enter(fabric, fabric_wire_name(&address).text, initial);
}

static bool enter_fabric(const struct run *run, struct fabric *fabric)
{
    const char *enclosing = getenv(MODEL_ENV_FABRIC);
    if (enclosing && *enclosing && !run->name && !run->is_private && !run->topology &&
        !run->native && !run->wire)
        return fabric_enter_running(fabric, NULL);
    struct model_state *initial =
        mmap(NULL, sizeof *initial, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (initial == MAP_FAILED)
        return !cli_fail("out of memory");
    bool ok = run->wire ? enter_wire(run, fabric, initial) : enter_from(run, fabric, initial);
    munmap(initial, sizeof *initial);
    return ok;
}

static bool choose_host(struct run *run)
{
    const struct model_host *first = model_host_at(0);
    if (!run->host_name) {
        run->host = run->ranks ? NULL : model_my_host() ? model_my_host() : first;
        return true;
    }
    run->host = model_find_host(model_topology(), run->host_name);
    if (!run->host && first->is_machine && strcmp(run->host_name, "localhost") == 0)
        run->host = first;
    if (run->host)
        return true;
    char names[256] = "";
    for (unsigned i = 0; i < model_topology()->host_count; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), " %s",
                 model_host_at(i)->name);
    cli_fail("the fabric has no host '%s'; it has%s", run->host_name, names);
    return false;
}

/* Inject all of the faults or none, since other runs may share the fabric. */
static bool inject_faults(const struct run *run)
{
    static struct spec specs[MAX_FAULTS];
    for (unsigned i = 0; i < run->fault_count; i++)
        if (!spec_parse(model_topology(), run->host ? run->host : model_host_at(0), run->faults[i],
                        &specs[i]))
            return !cli_fail("--fault: %s", specs[i].error);
    if (run->seeded)
        model_state->seed = run->seed;
    for (unsigned i = 0; i < run->fault_count; i++)
        spec_apply(&specs[i]);
    return true;
}

static bool set_number(const char *name, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%llu", (unsigned long long)value);
    return environment_set(name, text);
}

/* Both modes decide when the other end acts, which is out of reach across a wire. */
static bool check_mode(const struct run *run)
{
    const char *mode = run->strict || model_is_strict()          ? "--strict"
                       : run->slow_motion || model_slow_motion() ? "--slow-motion"
                                                                 : NULL;
    if (!mode || !model_has_wire())
        return true;
    return !cli_fail("%s%s needs both ends in one fabric, so it does not work with --wire%s; "
                     "use --topology for several hosts instead",
                     mode, run->strict || run->slow_motion ? "" : ", which the enclosing run has,",
                     run->wire ? "" : ", which the enclosing run has");
}

static bool prepare_capture(struct run *run)
{
    return !run->capture || (crc32_load() && capture_start(&run->capturing, run->capture));
}

static bool prepare_fabric(struct run *run)
{
    return check_mode(run) && choose_host(run) && environment_preload_fabric(model_directory()) &&
           environment_default_to_rdma() &&
           (!run->explain || environment_explain(run->explain_file)) && prepare_capture(run) &&
           inject_faults(run);
}

static bool prepare_rank(unsigned rank, void *context)
{
    const struct run *run = context;
    if (run->ranks && !set_number("VERBENA_RANK", rank))
        return false;
    return run->native ||
           environment_enter_host(run->host ? run->host
                                            : model_host_at(rank % model_topology()->host_count));
}

/* Processes check for dead peers only periodically, so notify them now. */
static void notify_peers_of_exits(void)
{
    final_table_send_for_dead();
    model_sweep();
    model_announce();
}

static int run_job(struct run *run)
{
    struct job job = {run->command, run->ranks ? run->ranks : 1, prepare_rank,
                      notify_peers_of_exits, run};
    char rendezvous[PATH_MAX], key[JOB_KEY_DIGITS + 1];
    if (!run->ranks)
        return job_run(&job);

    model_file_path(0, "job.XXXXXX", rendezvous);
    if (model_make_unique_directory(rendezvous)) {
        cli_fail("cannot make %s: %s", rendezvous, strerror(errno));
        return RUN_FAILED;
    }
    bool ready = random_hex(key, JOB_KEY_DIGITS) && environment_set("VERBENA_JOB_KEY", key) &&
                 environment_set("VERBENA_RENDEZVOUS", rendezvous) &&
                 set_number("VERBENA_SIZE", run->ranks);
    int status = ready ? job_run(&job) : RUN_FAILED;
    model_remove_tree(rendezvous);
    return status;
}

/* A run inside another keeps that one's mode, unless it names its own. */
static int run_in_mode(struct run *run)
{
    if (run->slow_motion) {
        unsetenv(MODEL_ENV_STRICT);
        return set_number(MODEL_ENV_SLOW_MOTION, run->slow_motion) ? run_job(run) : RUN_FAILED;
    }
    if (!run->strict)
        return run_job(run);
    struct strict_run strict = {0};
    unsetenv(MODEL_ENV_SLOW_MOTION);
    return strict_start(&strict) ? strict_finish(&strict, run_job(run)) : RUN_FAILED;
}

int run_main(int argc, char **argv)
{
    struct run run = {0};
    struct fabric fabric;
    if (!parse_options(&run, argc, argv))
        return RUN_FAILED;
    if (run.wants_help) {
        fputs(help, stdout);
        return CLI_OK;
    }
    if (!enter_fabric(&run, &fabric))
        return RUN_FAILED;
    int status = run.native || prepare_fabric(&run) ? run_in_mode(&run) : RUN_FAILED;
    capture_finish(&run.capturing);
    fabric_leave(&fabric);
    return status;
}
