/* Acknowledgements that come long after the peer has the data. It runs on node-a of the cluster. */
#include "support/support.h"

#include <unistd.h>

enum {
    BYTES = 64 * KIB,
    LATE_MS = 400 /* past the time at which waiting ranks ask each other where they are */
};

static vb_group *join(vb_ctx **ctx, unsigned rank)
{
    vb_group *group;
    OK(vb_open(VB_OPTIONS(.zero_copy_bytes = 8 * KIB), ctx));
    OK(vb_group_join(
        *ctx, VB_GROUP_OPTIONS(.rendezvous = getenv("TEST_FOLDER"), .rank = rank, .ranks = 2),
        &group));
    OK(vb_barrier(group, NULL));
    return group;
}

ROLE(root_that_lends_its_buffer)
{
    vb_ctx *ctx;
    vb_mem *mem;
    vb_group *group = join(&ctx, 0);
    void *buffer = filled(BYTES, 1);
    OK(vb_mem_register(ctx, buffer, BYTES, 0, &mem));
    peer_send(parent, 0);
    peer_recv(parent);
    OK(vb_broadcast(group, buffer, BYTES, 0, VB_OP(.mem = mem)));
    OK(vb_barrier(group, NULL));
    OK(vb_close(ctx));
    free(buffer);
}

ROLE(rank_that_runs_ahead)
{
    vb_ctx *ctx;
    vb_group *group = join(&ctx, 1);
    void *buffer = filled(BYTES, 2);
    peer_send(parent, 0);
    OK(vb_broadcast(group, buffer, BYTES, 0, NULL));
    OK(vb_barrier(group, NULL));
    OK(vb_close(ctx));
    free(buffer);
}

TEST(a_rank_is_not_blamed_for_being_ahead_of_an_acknowledgement)
{
    char folder[] = "/tmp/verbena-late-acks.XXXXXX";
    CHECK(mkdtemp(folder));
    setenv("TEST_FOLDER", folder, 1);
    struct peer *root = peer_start_on("node-b", root_that_lends_its_buffer);
    struct peer *other = peer_start_on("node-c", rank_that_runs_ahead);
    peer_recv(root);
    peer_recv(other);
    fault("ack-loss 100%%");
    peer_send(root, 0);
    sleep_ms(LATE_MS);
    fault("clear");
    peer_join(root);
    peer_join(other);
    rmdir(folder);
}
