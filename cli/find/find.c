#include "find/find.h"

#include "cli.h"
#include "transports.h"

#include <getopt.h>

int find_read_arguments(int argc, char **argv, const char *help, enum find_options taken,
                        struct find_arguments *arguments)
{
    static const struct option options[] = {
        [FIND_DIAGNOSES] = {"wire", required_argument, NULL, 'w'},
        {"transports", required_argument, NULL, 'T'},
        [FIND_RESOLVES] = {"timeout", required_argument, NULL, 't'},
        [FIND_LISTS] = {"ports", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0}};
    *arguments = (struct find_arguments){0};
    for (int option; (option = getopt_long(argc, argv, ":h", options + taken, NULL)) != -1;) {
        switch (option) {
        case 'p':
            arguments->ports = optarg;
            break;
        case 'w':
            arguments->wire = optarg;
            break;
        case 'T':
            if (!transports_parse(optarg, &arguments->transports))
                return CLI_USAGE;
            break;
        case 't':
            if (!cli_timeout(optarg, false, &arguments->timeout_ms))
                return CLI_USAGE;
            break;
        case 'j':
            arguments->json = true;
            break;
        case 'h':
            fputs(help, stdout);
            return CLI_OK;
        default:
            return cli_bad_option(option, argv);
        }
    }
    if (argc - optind > 1)
        return cli_usage("unexpected argument '%s'", argv[optind + 1]);
    arguments->operand = argv[optind];
    return CLI_CONTINUE;
}

struct report_text find_port_name(const vb_port *port)
{
    struct report_text result;
    snprintf(result.text, sizeof result.text, "%s:%u", port->device->name, port->number);
    return result;
}

const struct find_term *find_link(uint32_t link)
{
    static const struct find_term links[] = {[VB_LINK_IB] = {"ib", "InfiniBand"},
                                             [VB_LINK_ROCE] = {"roce", "RoCE"},
                                             [VB_LINK_IWARP] = {"iwarp", "iWARP"}};
    return &links[link];
}

const struct find_term *find_gid_type(uint32_t type)
{
    static const struct find_term types[] = {[VB_GID_IB] = {"ib", ""},
                                             [VB_GID_ROCE_V1] = {"v1", "RoCE v1"},
                                             [VB_GID_ROCE_V2] = {"v2", "RoCE v2"}};
    return &types[type];
}
