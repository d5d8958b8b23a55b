/* Who copies the bytes, with and without the kernel's leave to reach another process. */
#include "support/support.h"

#include <signal.h>
#include <sys/prctl.h>

#define BYTES (3 * MIB + 8)

static vb_mem *memory(vb_ctx *ctx, bool is_allocated, uint32_t rights)
{
    vb_mem *mem;
    const vb_mem_options *options = VB_MEM_OPTIONS(.flags = rights);
    OK(is_allocated ? vb_mem_alloc(ctx, BYTES, options, &mem)
                    : vb_mem_register(ctx, allocate(BYTES), BYTES, options, &mem));
    return mem;
}

static void close_and_free(struct end *end, vb_mem *mem, bool is_allocated)
{
    void *bytes = vb_mem_base(mem);
    OK(vb_close(end->ctx));
    if (!is_allocated)
        free(bytes);
}

ROLE(async_sender)
{
    struct end end = serve(NULL);
    bool is_allocated = peer_recv(parent);
    vb_mem *mem = memory(end.ctx, is_allocated, 0);
    fill(vb_mem_base(mem), BYTES, 1);
    OK(vb_send(end.ep, vb_mem_base(mem), BYTES,
               VB_OP(.flags = VB_ASYNC, .mem = is_allocated ? mem : NULL)));
    peer_barrier(parent);
    AWAIT(&end, VB_EV_DONE);
    close_and_free(&end, mem, is_allocated);
}

TEST(a_large_message_is_copied_once_by_its_receiver)
{
    for (int is_allocated = 0; is_allocated < 2; is_allocated++) {
        struct peer *sender = peer_start(async_sender);
        struct end end = dial(sender, NULL);
        /* Yama forbids process_vm_readv() by default, but not the mapping. */
        bool needs_sender = !is_allocated && strstr(info_of(end.ep)->notes, "copied twice");
        peer_send(sender, is_allocated);
        peer_barrier(sender);
        if (!needs_sender)
            peer_suspend(sender);
        recv_tagged(end.ep, BYTES, 1);
        if (!needs_sender)
            peer_signal(sender, SIGCONT);
        peer_join(sender);
        OK(vb_close(end.ctx));
    }
}

static void expect_one_sided_works(vb_ep *ep, const void *key, uint64_t tag)
{
    /* The odd offsets include those at which some processors copy by another way. */
    static const size_t offsets[] = {8, 11, 24, 4096}, lengths[] = {1, 8, 300, 40000, 2 * MIB};
    uint8_t *bytes = aligned_alloc(4096, 2 * MIB);
    CHECK(bytes);
    for (size_t i = 0; i < COUNT(offsets) * COUNT(lengths); i++) {
        size_t offset = offsets[i % COUNT(offsets)], len = lengths[i / COUNT(offsets)];
        fill(bytes, len, tag + i);
        OK(vb_put(ep, bytes, len, key, offset, NULL));
        memset(bytes, 0, len);
        OK(vb_get(ep, bytes, len, key, offset, NULL));
        verify(bytes, len, tag + i);
    }
    uint64_t first, old;
    OK(vb_fetch_add(ep, 5, &first, key, 0, NULL));
    OK(vb_compare_swap(ep, first, 1, &old, key, 0, NULL));
    CHECK_EQ(old, first + 5);
    OK(vb_compare_swap(ep, first + 5, 9, &old, key, 0, NULL));
    OK(vb_get(ep, &old, sizeof old, key, 0, NULL));
    CHECK_EQ(old, 9);
    free(bytes);
}

enum secrecy {
    OPEN,
    FORBIDS_AT_ONCE,
    FORBIDS_LATER
};

/* A process that cannot be dumped cannot be read either, as under Yama or in many containers. */
ROLE(owner)
{
    enum secrecy secrecy = peer_recv(parent);
    bool is_allocated = peer_recv(parent);
    CHECK(!prctl(PR_SET_DUMPABLE, secrecy != FORBIDS_AT_ONCE));
    struct end end = serve(NULL);
    vb_mem *mem = memory(end.ctx, is_allocated, MEM_ALL);
    peer_barrier(parent);
    CHECK(!prctl(PR_SET_DUMPABLE, secrecy == OPEN));
    send_key(end.ep, mem);
    peer_barrier(parent); /* It makes no call meanwhile. */
    fill(vb_mem_base(mem), BYTES, 7);
    for (int i = 0; i < 2; i++) {
        OK(vb_send(end.ep, vb_mem_base(mem), BYTES, VB_OP(.flags = VB_ASYNC, .mem = mem)));
        AWAIT(&end, VB_EV_DONE);
    }
    peer_barrier(parent);
    FAILS(echo(end.ep), VB_ECLOSED);
    close_and_free(&end, mem, is_allocated);
    CHECK(!prctl(PR_SET_DUMPABLE, 1)); /* for LeakSanitizer */
}

static void use_owner(enum secrecy secrecy, bool is_allocated)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *peer = peer_start(owner);
    peer_send(peer, secrecy);
    peer_send(peer, is_allocated);
    struct end end = dial(peer, NULL);
    if (secrecy == FORBIDS_AT_ONCE)
        CHECK_CONTAINS(info_of(end.ep)->notes, "copied twice: the kernel forbids");
    peer_barrier(peer);
    recv_key(end.ep, key);
    expect_one_sided_works(end.ep, key, 1);
#ifdef __x86_64__
    if (secrecy == OPEN && is_allocated) {
        peer_suspend(peer);
        expect_one_sided_works(end.ep, key, 100);
        peer_signal(peer, SIGCONT);
    }
#endif
    peer_barrier(peer);
    recv_tagged(end.ep, BYTES, 7);
    recv_tagged(end.ep, BYTES, 7);
    peer_barrier(peer);
    expect_echo(end.ep, LARGE_BYTES, 2);
    OK(vb_close(end.ctx));
    peer_join(peer);
}

TEST(allocated_memory_is_reached_with_no_help_from_its_owner)
{
    use_owner(OPEN, true);
}

TEST(the_owners_thread_serves_memory_that_it_only_registered)
{
    use_owner(OPEN, false);
}

TEST(everything_works_where_the_kernel_forbids_reaching_the_peer)
{
    use_owner(FORBIDS_AT_ONCE, true);
    use_owner(FORBIDS_AT_ONCE, false);
}

TEST(everything_works_when_the_kernel_begins_to_forbid_it)
{
    use_owner(FORBIDS_LATER, true);
    use_owner(FORBIDS_LATER, false);
}
