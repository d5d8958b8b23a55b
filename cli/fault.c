/* verbena fault: inject, clear or list faults in a running software fabric. */
#include "cli.h"
#include "model/fabric.h"
#include "report.h"
#include "run/lifecycle.h"
#include "run/spec.h"

#include <getopt.h>
#include <stdio.h>

static const char help[] =
    "usage: verbena fault [--name NAME] [--json] [SPEC]\n"
    "\n"
    "Inject a fault into a running software fabric: the one called NAME, or else the one\n"
    "that this command runs in, or else the default. Without SPEC, list the faults in force.\n"
    "\n"
    "  port-down HOST/DEVICE:PORT   take a link down\n"
    "  port-up HOST/DEVICE:PORT     bring it up\n"
    "  gid-move HOST/DEVICE:PORT    move a RoCE port's addresses to other GID indexes\n"
    "  device-remove HOST/DEVICE    unplug a card\n"
    "  power-off HOST               drop all traffic to and from a host\n"
    "  partition HOST HOST          drop all traffic between two hosts\n"
    "  loss CHANCE                  lose packets; CHANCE is like 0.2 or 20%\n"
    "  duplicate CHANCE             deliver packets twice\n"
    "  reorder CHANCE               deliver packets late\n"
    "  ack-loss CHANCE              lose the acknowledgement of a request that has executed\n"
    "  fail-call VERB N             fail the Nth call of VERB from now, or of `any` call\n"
    "  clear                        undo them all, except that moved GIDs stay\n"
    "\n"
    "Without HOST/, it is the host that this command runs on, or the first.\n";

static void print_fault(const char *text, void *list)
{
    if (list)
        json_array_append_new(list, json_string(text));
    else
        puts(text);
}

static int list_faults(bool json)
{
    json_t *list = json ? json_array() : NULL;
    spec_each_active(print_fault, list);
    return json ? report_json(json_pack("{s:o, s:b}", "faults", list, "software_fabric", true))
                : CLI_OK;
}

/* The SPEC may come as one argument or as several. */
static int inject(char **words)
{
    char text[512] = "";
    struct spec spec;
    for (; *words; words++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s ", *words);
    if (!spec_parse(model_topology(), model_my_host() ? model_my_host() : model_host_at(0), text,
                    &spec))
        return cli_usage("%s", spec.error);
    spec_apply(&spec);
    return CLI_OK;
}

int fault_main(int argc, char **argv)
{
    static const struct option options[] = {{"name", required_argument, NULL, 'N'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const char *name = NULL;
    bool json = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'N') {
            name = optarg;
        } else if (option == 'j') {
            json = true;
        } else if (option == 'h') {
            fputs(help, stdout);
            return CLI_OK;
        } else {
            return cli_bad_option(option, argv);
        }
    }
    if (name && !fabric_check_name(name))
        return CLI_USAGE;

    struct fabric fabric;
    if (!fabric_enter_running(&fabric, name))
        return CLI_FAILED;
    int status = argv[optind] ? inject(argv + optind) : CLI_OK;
    if (status == CLI_OK && (json || !argv[optind]))
        status = list_faults(json);
    fabric_leave(&fabric);
    return status;
}
