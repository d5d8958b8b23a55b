#include "host/proc_net.h"

#include "base/scratch.h"
#include "host/routing.h"

#include <net/route.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    LINE_WIDTH = 127 /* the kernel pads every line */
};

/* Addresses appear as words of this machine's byte order. */
static unsigned word_of(struct model_ip ip)
{
    return htonl(model_ip_low_word(ip));
}

static void write_route(const struct host_route *route, unsigned metric, void *file)
{
    char line[LINE_WIDTH + 1];
    bool has_router = route->kind == HOST_ROUTE_BY_ROUTER;
    if (!model_ip_is_v4(route->source->ip))
        return;
    unsigned first = word_of(host_subnet_first(route->subnet));
    snprintf(line, sizeof line, "%s\t%08X\t%08X\t%04X\t0\t0\t%u\t%08X\t0\t0\t0",
             host_interface_of(route->source)->name, first,
             has_router ? word_of(host_route_gateway(route)) : 0,
             RTF_UP | (has_router ? RTF_GATEWAY : 0) |
                 (route->subnet->prefix_bits == 32 ? RTF_HOST : 0),
             metric, ~(first ^ word_of(host_subnet_last(route->subnet))));
    fprintf(file, "%-*s\n", LINE_WIDTH, line);
}

void proc_net_write_routes(const struct view_folder *root)
{
    SCRATCH_PATH(path);
    FILE *file =
        snprintf(path, PATH_MAX, "%s/route", root->root) < PATH_MAX ? fopen(path, "we") : NULL;
    if (!file) {
        *root->failed = true;
        return;
    }
    fprintf(file, "%-*s\n", LINE_WIDTH,
            "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT");
    host_each_route(write_route, file);
    *root->failed |= ferror(file) || fchmod(fileno(file), 0444);
    *root->failed |= fclose(file) != 0;
}
