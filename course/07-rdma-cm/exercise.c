/* Print the card and port by which this host reaches HOST, such as "mlx5_0:2", or "none". */
#include "../helloib.h"

#include <rdma/rdma_cma.h>

int main(int argc, char **argv)
{
    struct rdma_addrinfo *found, hints = {.ai_port_space = RDMA_PS_TCP};
    struct rdma_cm_id *id;
    if (argc != 2)
        die("usage", "exercise HOST");
    TRY(rdma_getaddrinfo(argv[1], NULL, &hints, &found));
    TRY(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP)); /* With no channel, each call waits. */

    /* Your turn: ask rdma_cm about found->ai_dst_addr. This guesses the first active port. */
    struct node node = open_node();
    printf("%s:%d\n", node.card->device->name, node.port);
    close_node(&node);

    TRY(rdma_destroy_id(id));
    rdma_freeaddrinfo(found);
}
