/*
 * A rank that makes collective calls, and prints how that ended. It ends with status 0 even after a
 * failure, so that the launcher lets every other rank report too.
 *
 * usage: field_rank barrier|broadcast|stripe|post|die [TALLY COUNT]
 *   stripe   broadcast enough that further rails come up
 *   post     rank 0 sends to rank 2 without waiting, and closes
 *   die       join, and be killed
 *   TALLY    a file: the rank stays until COUNT ranks have reported, since it may have to pass a
 *            failure on to one that started later
 */
#include "harness/check.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <verbena.h>

static int stripe(vb_ctx *ctx, vb_group *group)
{
    const size_t len = 2 << 20;
    vb_mem *mem;
    OK(vb_mem_alloc(ctx, len, NULL, &mem));
    for (int root = 0; root < vb_group_size(group); root++)
        OK(vb_broadcast(group, vb_mem_base(mem), len, root, VB_OP(.mem = mem)));
    return vb_barrier(group, NULL);
}

static int post(vb_group *group)
{
    char byte;
    vb_ep *ep;
    int rank = vb_group_rank(group);
    if (rank == 1)
        return 0;
    OK(vb_group_ep(group, 2 - rank, &ep));
    return rank ? vb_recv(ep, &byte, 1, NULL, NULL)
                : vb_send(ep, "x", 1, VB_OP(.flags = VB_ASYNC | VB_QUIET));
}

static int take_part(vb_ctx *ctx, vb_group *group, const char *part)
{
    int word = vb_group_rank(group) == 0 ? 42 : 0, rc = 0;
    if (!strcmp(part, "die"))
        raise(SIGKILL);
    if (!strcmp(part, "post"))
        return post(group);
    if (!strcmp(part, "stripe"))
        return stripe(ctx, group);
    if (!strcmp(part, "broadcast")) {
        rc = vb_broadcast(group, &word, sizeof word, 0, NULL);
        CHECK(rc < 0 || word == 42);
        return rc;
    }
    for (int i = 0; i < 3 && rc == 0; i++)
        rc = vb_barrier(group, NULL);
    return rc;
}

static void await_reports(vb_ctx *ctx, const char *tally, long count)
{
    int fd = OK(open(tally, O_WRONLY | O_CREAT | O_APPEND, 0600));
    CHECK_EQ(write(fd, "x", 1), 1);
    while (lseek(fd, 0, SEEK_END) < count)
        vb_poll(ctx, &(vb_event){0}, 1, 10);
    close(fd);
}

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    vb_group *group;
    CHECK(argc == 2 || argc == 4);
    check_begin("field_rank");
    alarm(200);
    OK(vb_open(NULL, &ctx));
    int rc = vb_group_join(ctx, NULL, &group);
    if (rc == 0)
        rc = take_part(ctx, group, argv[1]);
    if (rc < 0)
        printf("%s: %s\n", vb_error_id(), vb_error());
    else
        puts("done");
    fflush(stdout);
    if (argc == 4)
        await_reports(ctx, argv[2], strtol(argv[3], NULL, 10));
    vb_close(ctx);
    return 0;
}
