#include "mcast/arguments.h"

#include "cli.h"

#include <getopt.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#define PROBE_GROUP "239.255.74.71"

static const char help[] =
    "usage: verbena mcast -m GROUP | -M MGID [-s] [OPTION...]\n"
    "       verbena mcast --probe [-m GROUP] [-b ADDRESS]\n"
    "\n"
    "Receive from a multicast group, or send to it. The short flags are those of mckey, and the\n"
    "two programs hear each other. A receiver exits with 1 if fewer than -C packets arrive.\n"
    "\n"
    "  -m GROUP            join this IP multicast address; 0.0.0.0 makes a new group\n"
    "  -M MGID             join this raw group, such as ff12:a01b::1; 0 makes a new one\n"
    "  -s                  send, rather than receive\n"
    "  -b ADDRESS          join from this local address (default: the first port that can)\n"
    "  -c MEMBERS          join with this many queue pairs (default: 1)\n"
    "  -C, --count N       packets that each sends, or must receive (default: 10)\n"
    "  -S, --size BYTES    the size of a packet, at most the MTU (default: 100)\n"
    "  -p SPACE            the port space: udp or 0x0111 (default), ipoib or 0x0002\n"
    "  -o                  join as a send-only member\n"
    "  -l                  no Verbena receiver on this host hears what is sent\n"
    "  --hear WHOM         everyone (default), others or other-hosts\n"
    "  --ports PORTS       in place of -b: DEV, DEV:PORT, GUID, interface or subnet\n"
    "  --rate PACKETS      send at most this many packets a second\n"
    "  --timeout SECONDS   stop receiving after this time; 0 for never (default: 60)\n"
    "  --probe             tell what the card does with IBV_QP_CREATE_BLOCK_SELF_MCAST_LB\n"
    "  --json              print JSON\n";

enum {
    HEAR = 256,
    PORTS,
    RATE,
    TIMEOUT,
    PROBE,
    JSON
};

enum {
    MEMBERS_MAX = 1024,
    PACKET_MAX = 4096,
    SPACE_IPOIB = 0x0002,
    SPACE_UDP = 0x0111,
};

static bool refuse(const char *option, const char *text, const char *wanted)
{
    cli_usage("%s takes %s, not '%s'", option, wanted, text);
    return false;
}

static bool read_group(int option, const char *text, struct mcast_arguments *arguments)
{
    if (*arguments->group) {
        cli_usage("give one group, with -m or -M");
        return false;
    }
    int len = snprintf(arguments->group, sizeof arguments->group, "%s%s",
                       option == 'M' ? "mgid:" : "", text);
    return (*text && len < (int)sizeof arguments->group) ||
           refuse(option == 'M' ? "-M" : "-m", text, "a group");
}

static bool read_bound(const char *text, struct mcast_arguments *arguments)
{
    struct addrinfo *found;
    if (getaddrinfo(text, NULL, NULL, &found) != 0)
        return refuse("-b", text, "an address of this host, or a name for one (see --ports)");
    arguments->bound = report_address(found->ai_addr);
    arguments->bound.text[strcspn(arguments->bound.text, "%")] = '\0';
    arguments->options.ports = arguments->bound.text;
    freeaddrinfo(found);
    return true;
}

static bool read_port_space(const char *text, uint32_t *flags)
{
    char *end;
    long space = strtol(text, &end, 0);
    *flags &= ~VB_MULTICAST_IPOIB;
    if (strcmp(text, "ipoib") == 0 || (!*end && space == SPACE_IPOIB))
        *flags |= VB_MULTICAST_IPOIB;
    else if (strcmp(text, "udp") != 0 && (*end || space != SPACE_UDP))
        return refuse("-p", text, "udp (0x0111) or ipoib (0x0002)");
    return true;
}

static bool read_hear(const char *text, uint32_t *hear)
{
    static const char *const words[] = {[VB_HEAR_EVERYONE] = "everyone",
                                        [VB_HEAR_OTHERS] = "others",
                                        [VB_HEAR_OTHER_HOSTS] = "other-hosts"};
    for (*hear = 0; *hear < sizeof words / sizeof words[0]; ++*hear)
        if (strcmp(text, words[*hear]) == 0)
            return true;
    return refuse("--hear", text, "everyone, others or other-hosts");
}

static bool read_option(int option, const char *text, struct mcast_arguments *arguments)
{
    switch (option) {
    case 'm':
    case 'M':
        return read_group(option, text, arguments);
    case 'b':
        return read_bound(text, arguments);
    case 'c':
        return cli_number("-c", text, 1, MEMBERS_MAX, &arguments->members);
    case 'C':
        return cli_number("-C", text, 0, UINT32_MAX, &arguments->count);
    case 'S':
        return cli_bytes("-S", text, PACKET_MAX, &arguments->size);
    case 'p':
        return read_port_space(text, &arguments->options.flags);
    case HEAR:
        return read_hear(text, &arguments->options.hear);
    case RATE:
        return cli_number("--rate", text, 1, UINT32_MAX, &arguments->rate);
    case TIMEOUT:
        return cli_timeout(text, true, &arguments->timeout_ms);
    case PORTS:
        arguments->options.ports = text;
        return true;
    default:
        arguments->options.flags |= (option == 'o' ? VB_MULTICAST_SEND_ONLY : 0) |
                                    (option == 'l' ? VB_MULTICAST_NO_LOOP : 0);
        arguments->sends |= option == 's';
        arguments->probes |= option == PROBE;
        arguments->json |= option == JSON;
        return true;
    }
}

int mcast_read_arguments(int argc, char **argv, struct mcast_arguments *arguments)
{
    static const struct option options[] = {
        {"hear", required_argument, NULL, HEAR}, {"ports", required_argument, NULL, PORTS},
        {"rate", required_argument, NULL, RATE}, {"timeout", required_argument, NULL, TIMEOUT},
        {"probe", no_argument, NULL, PROBE},     {"json", no_argument, NULL, JSON},
        {"count", required_argument, NULL, 'C'}, {"size", required_argument, NULL, 'S'},
        {"help", no_argument, NULL, 'h'},        {0}};
    *arguments = (struct mcast_arguments){.options.size = sizeof arguments->options,
                                          .members = 1,
                                          .count = 10,
                                          .size = 100,
                                          .timeout_ms = 60000};
    for (int option;
         (option = getopt_long(argc, argv, ":m:M:sb:c:C:S:p:olh", options, NULL)) >= 0;) {
        if (option == 'h') {
            fputs(help, stdout);
            return CLI_OK;
        }
        if (option == '?' || option == ':')
            return cli_bad_option(option, argv);
        if (!read_option(option, optarg, arguments))
            return CLI_USAGE;
    }
    if (optind < argc)
        return cli_usage("unexpected argument '%s'; a group follows -m or -M", argv[optind]);
    if (!*arguments->group && !arguments->probes)
        return cli_usage("give a group, as in -m 239.1.1.1");
    if (!*arguments->group)
        snprintf(arguments->group, sizeof arguments->group, PROBE_GROUP);
    if (arguments->options.flags & VB_MULTICAST_SEND_ONLY && !arguments->sends &&
        arguments->count && !arguments->probes)
        return cli_usage("a send-only member (-o) receives nothing; add -s");
    return CLI_CONTINUE;
}
