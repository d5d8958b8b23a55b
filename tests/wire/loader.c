/* Send a packet, which loads the system's ISA-L, and then load a plugin that has its own. */
#include "harness/check.h"

#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <string.h>

static bool has_mapped(const char *name)
{
    char line[4096];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (!found && fgets(line, sizeof line, maps))
        found = strstr(line, name);
    fclose(maps);
    return found;
}

int main(int argc, char **argv)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *id;
    struct sockaddr_in peer = {AF_INET, htons(9), {htonl(0x0a580002)}, {0}};
    CHECK_EQ(argc, 2);
    CHECK(!has_mapped("libisal"));
    OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
    OK(rdma_resolve_addr(id, NULL, (struct sockaddr *)&peer, 60000));
    OK(rdma_resolve_route(id, 60000));
    OK(rdma_migrate_id(id, channel));
    OK(rdma_connect(id, &(struct rdma_conn_param){0}));
    CHECK(has_mapped("libisal"));

    void *plugin = dlopen(argv[1], RTLD_NOW);
    if (!plugin)
        FAIL("%s", dlerror());
    int (*ask)(void) = dlsym(plugin, "ask");
    CHECK_EQ(ask(), 7);
    rdma_destroy_id(id);
    rdma_destroy_event_channel(channel);
    return 0;
}
