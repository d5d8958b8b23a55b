/*
 * A program to look at. It prints "ready PID", and then stays blocked.
 *
 * usage: status_subject pair [NAME]   send 1000 bytes to itself, and receive what never comes
 *        status_subject rank          make one broadcast; then only rank 0 enters a barrier
 *        status_subject read SOCKET   print how many bytes that abstract socket gives, and exit
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <verbena.h>

static char bytes[1000];

static void must(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "%s\n", vb_error());
        exit(1);
    }
}

static void say_ready(void)
{
    printf("ready %d\n", getpid());
    fflush(stdout);
}

static void be_pair(vb_ctx *ctx)
{
    vb_listener *listener;
    vb_ep *client, *server;
    char target[32];
    must(vb_listen(ctx, "127.0.0.1:0", NULL, &listener));
    snprintf(target, sizeof target, "127.0.0.1:%d", vb_listener_port(listener));
    must(vb_connect(ctx, target, NULL, &client));
    must(vb_accept(listener, NULL, &server));
    must(vb_send(client, bytes, sizeof bytes, NULL));
    must(vb_recv(server, bytes, sizeof bytes, NULL, NULL));
    say_ready();
    must(vb_recv(client, bytes, sizeof bytes, NULL, NULL));
}

static void be_rank(vb_ctx *ctx)
{
    vb_group *group;
    must(vb_group_join(ctx, NULL, &group));
    must(vb_broadcast(group, bytes, sizeof bytes, 0, NULL));
    if (vb_group_rank(group) == 0) {
        say_ready();
        must(vb_barrier(group, NULL));
    }
    pause();
}

static int read_socket(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int len = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 ||
        connect(fd, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + len))
        return 1;
    printf("%zd\n", recv(fd, bytes, sizeof bytes, 0));
    return 0;
}

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    if (argc < 2)
        return 2;
    if (argc == 3 && !strcmp(argv[1], "read"))
        return read_socket(argv[2]);
    if (argc == 3)
        prctl(PR_SET_NAME, argv[2]);
    must(vb_open(NULL, &ctx));
    (strcmp(argv[1], "pair") ? be_rank : be_pair)(ctx);
    return 1;
}
