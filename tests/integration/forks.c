/* What a forked child has of its parent's, and what the parent keeps. */
#include "support/support.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <verbena_verbs.h>

static void expect_success_of(pid_t child)
{
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

TEST(a_forked_child_is_told_not_to_use_the_context_and_the_parent_carries_on)
{
    struct pair pair;
    vb_event event;
    vb_ep *ep;
    pair_connect(&pair);
    expect_working(&pair);
    pid_t child = fork();
    if (child == 0) {
        allow_seconds(20);
        FAILS(vb_send(pair.client.ep, "x", 1, NULL), VB_EINVAL);
        CHECK_CONTAINS(vb_error(), "fork");
        FAILS(vb_recv(pair.server.ep, NULL, 0, NULL, NULL), VB_EINVAL);
        FAILS(vb_flush(pair.client.ep, NULL), VB_EINVAL);
        FAILS(vb_connect_qp(pair.client.ep, &(struct ibv_qp){0}, NULL), VB_EINVAL);
        CHECK_CONTAINS(vb_error(), "fork");
        FAILS(vb_poll(pair.server.ctx, &event, 1, 0), VB_EINVAL);
        FAILS(vb_connect(pair.client.ctx, pair.target, NULL, &ep), VB_EINVAL);
        FAILS(vb_ep_close(pair.client.ep, NULL), VB_EINVAL);
        FAILS(vb_listener_close(pair.server.listener), VB_EINVAL);
        FAILS(vb_wake(pair.server.ctx), VB_EINVAL);
        FAILS(vb_close(pair.server.ctx), VB_EINVAL);
        _exit(0);
    }
    expect_success_of(child);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_forked_child_cannot_free_its_parents_memory)
{
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    struct region region = region_alloc(ctx, 8192, MEM_ALL);
    fill(region.bytes, 8192, 1);
    pid_t child = fork();
    if (child == 0) {
        FAILS(vb_mem_free(region.mem), VB_EINVAL);
        _exit(0);
    }
    expect_success_of(child);
    verify(region.bytes, 8192, 1);
    OK(vb_close(ctx));
}

TEST(registered_memory_stays_with_the_parent_that_runs_a_command)
{
    struct pair pair;
    vb_mem *mem;
    size_t len = 8192, key_len;
    uint8_t *bytes = filled(len, 1), *copy = allocate(len);
    pair_connect(&pair);
    OK(vb_mem_register(pair.server.ctx, bytes, len, VB_MEM_OPTIONS(.flags = VB_MEM_GET), &mem));
    CHECK_EQ(system("true"), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    fill(bytes, len, 2);
    expect_success_of(child);
    OK(vb_get(pair.client.ep, copy, len, vb_mem_key(mem, &key_len), 0, NULL));
    verify(copy, len, 2);
    pair_close(&pair);
    free(bytes);
    free(copy);
}

TEST(allocated_memory_is_not_mapped_in_a_child)
{
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    struct region region = region_alloc(ctx, 8192, MEM_ALL);
    pid_t child = fork();
    if (child == 0) {
        CHECK(msync(region.bytes, 8192, MS_ASYNC) < 0 && errno == ENOMEM);
        _exit(0);
    }
    expect_success_of(child);
    OK(vb_close(ctx));
}

/* librdmacm keeps each card open for the whole process, so this lets it do that first. */
static int descriptors_of_an_idle_child(void)
{
    struct pair pair;
    int status;
    pair_connect(&pair);
    pair_close(&pair);
    pid_t child = fork();
    if (child == 0)
        _exit(descriptor_count());
    CHECK_EQ(waitpid(child, &status, 0), child);
    return WEXITSTATUS(status);
}

TEST(a_child_holds_no_descriptor_of_its_parents_and_can_open_its_own_context)
{
    struct pair pair;
    vb_group *group;
    int idle = descriptors_of_an_idle_child();
    make_rendezvous();
    pair_connect(&pair);
    expect_working(&pair);
    OK(vb_group_join(pair.client.ctx, VB_GROUP_OPTIONS(.ranks = 1), &group));
    pid_t child = fork();
    if (child == 0) {
        allow_seconds(60);
        CHECK_EQ(descriptor_count(), idle);
#ifndef __SANITIZE_THREAD__ /* It lets no child of a process with threads start one. */
        struct pair own;
        pair_connect(&own);
        expect_working(&own);
        pair_close(&own);
#endif
        _exit(0);
    }
    expect_success_of(child);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_child_keeps_no_port_of_its_parents_taken)
{
    struct pair pair;
    int gate[2];
    char byte;
    pair_listen(&pair, (struct pair_options){0});
    int port = vb_listener_port(pair.server.listener);
    CHECK_EQ(pipe(gate), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(close(gate[1]) || read(gate[0], &byte, 1) != 1);
    OK(vb_listener_close(pair.server.listener));
    /* The child may not have run yet. */
    while (vb_listen(pair.client.ctx, listen_address(port), NULL, &pair.client.listener) < 0)
        CHECK_CONTAINS(vb_error_id(), "address-in-use");
    CHECK_EQ(write(gate[1], "", 1), 1);
    expect_success_of(child);
    pair_close(&pair);
}
