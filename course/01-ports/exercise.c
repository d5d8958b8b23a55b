/* Print the index of the RoCE v2 GID that holds the given IPv4 address, or "none". */
#include "../helloib.h"

#include <arpa/inet.h>

static int find_gid(struct ibv_context *card, int port, const union ibv_gid *wanted)
{
    /* Your turn: search the table. Many programs guess 0, as this one does. */
    (void)card, (void)port, (void)wanted;
    return 0;
}

int main(int argc, char **argv)
{
    union ibv_gid wanted = {.raw = {[10] = 0xff, [11] = 0xff}}; /* ::ffff:a.b.c.d */
    if (argc != 2 || inet_pton(AF_INET, argv[1], &wanted.raw[12]) != 1)
        die("usage", "exercise IPV4-ADDRESS");

    struct node node = open_node();
    int index = find_gid(node.card, node.port, &wanted);
    if (index < 0)
        puts("none");
    else
        printf("%d\n", index);
    close_node(&node);
}
