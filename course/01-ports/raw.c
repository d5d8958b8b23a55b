/* List every card, its ports and their addresses. */
#include "../helloib.h"

#include <arpa/inet.h>

static void show_gids(struct ibv_context *card, int port, int table_length)
{
    static const char *const types[] = {"InfiniBand", "RoCE v1", "RoCE v2"};

    for (int index = 0; index < table_length; index++) {
        struct ibv_gid_entry entry;
        char text[INET6_ADDRSTRLEN];
        if (ibv_query_gid_ex(card, port, index, &entry, 0))
            continue; /* The table has holes. */
        inet_ntop(AF_INET6, &entry.gid, text, sizeof text);
        printf("    GID %d: %s (%s)\n", index, text, types[entry.gid_type]);
    }
}

static void show_card(struct ibv_context *card)
{
    struct ibv_device_attr limits;
    TRY(ibv_query_device(card, &limits));
    printf("%s: queues up to %d deep, atomics: %s, XRC: %s\n", ibv_get_device_name(card->device),
           limits.max_qp_wr, limits.atomic_cap != IBV_ATOMIC_NONE ? "yes" : "no",
           limits.device_cap_flags & IBV_DEVICE_XRC ? "yes" : "no");

    for (int number = 1; number <= limits.phys_port_cnt; number++) {
        struct ibv_port_attr port;
        TRY(ibv_query_port(card, number, &port));
        printf("  port %d: %s, %s, MTU %d, LID %d\n", number, ibv_port_state_str(port.state),
               port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand",
               128 << port.active_mtu, port.lid);
        show_gids(card, number, port.gid_tbl_len);
    }
}

int main(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    if (!devices || !devices[0])
        die("no card", "put `verbena run --` before the command");

    for (int i = 0; devices[i]; i++) {
        struct ibv_context *card = NEW(ibv_open_device(devices[i]));
        show_card(card);
        TRY(ibv_close_device(card));
    }
    ibv_free_device_list(devices);
}
