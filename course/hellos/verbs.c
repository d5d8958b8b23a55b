/* Hello by verbs, with a TCP socket to swap addresses.   server: verbs   client: verbs HOST */
#include "hello.h"

static void exchange(int fd, void *data, size_t size)
{
    if (write(fd, data, size) < 0 || recv(fd, data, size, MSG_WAITALL) != (ssize_t)size)
        die("exchange", "the peer has gone");
}

static int open_tcp(const char *host)
{
    struct sockaddr_in address = address_for(host);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (host) {
        TRY(connect(fd, (struct sockaddr *)&address, sizeof address));
        return fd;
    }
    TRY(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    TRY(bind(fd, (struct sockaddr *)&address, sizeof address));
    TRY(listen(fd, 1));
    puts("listening");
    return accept(fd, NULL, NULL);
}

int main(int argc, char **argv)
{
    struct node node = open_node();
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);
    struct address address = address_of(&node, qp);
    int fd = open_tcp(argc > 1 ? argv[1] : NULL);

    if (argc == 1)
        post_receive(&node, qp, node.memory, 64);
    exchange(fd, &address, sizeof address); /* Both hosts must have the same byte order. */
    connect_qp(&node, qp, address);
    exchange(fd, &(char){0}, 1); /* Both are ready. */
    if (argc > 1) {
        post_send(&node, qp, node.memory, sprintf(node.memory, "hello"));
        await(node.sent);
    } else {
        printf("%.*s by verbs\n", (int)await(node.received).byte_len, node.memory);
    }
    exchange(fd, &(char){0}, 1); /* Both are done. */
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
