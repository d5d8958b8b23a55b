/* verbena status: the endpoints and blocked calls of running programs. */
#include "status/status.h"

#include <getopt.h>

static const char help[] =
    "usage: verbena status [--json | --prometheus] [--timeout SECONDS] [PID]\n"
    "\n"
    "Show a running program's endpoints and their counters, and what each blocked call waits for.\n"
    "The program needs no setting, and answers while it is stuck, but only its own user or root.\n"
    "\n"
    "  PID                 the process to ask (default: all of yours; for root, everybody's)\n"
    "  --timeout SECONDS   wait this long for all answers (default: 3 s)\n"
    "  --json              print JSON\n"
    "  --prometheus        print metrics, as for the textfile collector of node_exporter\n";

struct arguments {
    uint64_t pid;
    uint32_t timeout_ms;
    bool json, prometheus;
};

static int read_arguments(int argc, char **argv, struct arguments *arguments)
{
    static const struct option options[] = {{"timeout", required_argument, NULL, 't'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"prometheus", no_argument, NULL, 'p'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 't':
            if (!cli_timeout(optarg, false, &arguments->timeout_ms))
                return CLI_USAGE;
            break;
        case 'j':
            arguments->json = true;
            break;
        case 'p':
            arguments->prometheus = true;
            break;
        case 'h':
            fputs(help, stdout);
            return CLI_OK;
        default:
            return cli_bad_option(option, argv);
        }
    }
    if (arguments->json && arguments->prometheus)
        return cli_usage("give either --json or --prometheus");
    if (argc - optind > 1)
        return cli_usage("unexpected argument '%s'; give one PID, or none for all programs",
                         argv[optind + 1]);
    return optind == argc || cli_number("PID", argv[optind], 1, INT32_MAX, &arguments->pid)
               ? CLI_CONTINUE
               : CLI_USAGE;
}

int status_main(int argc, char **argv)
{
    struct arguments arguments = {0};
    int status = read_arguments(argc, argv, &arguments);
    if (status != CLI_CONTINUE)
        return status;
    const vb_status *list;
    int rc = vb_status_query(
        VB_STATUS_OPTIONS(.pid = (int32_t)arguments.pid, .timeout_ms = arguments.timeout_ms),
        &list);
    if (rc < 0)
        return report_failure(rc);
    status = arguments.json         ? status_print_json(list)
             : arguments.prometheus ? status_print_metrics(list)
                                    : status_print_text(list);
    /* Among all programs, one that is silent must not fail a collector's job. */
    for (const vb_status *context = list; context && arguments.pid && status == CLI_OK;
         context = context->next)
        if (context->status && context->status != VB_EBUSY)
            status = cli_fail("process %d: %s", context->pid, context->problem);
    vb_status_free(list);
    return status;
}
