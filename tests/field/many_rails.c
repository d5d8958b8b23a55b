/*
 * A rank of a job on hosts with several rails. After each kind of collective call, it stripes
 * transfers to a rank on the next host until every rail carries its share.
 *
 * usage: field_many_rails RAILS
 * With 0 it registers nothing and does not stripe, since a region is pinned once for each card.
 */
#include "harness/check.h"
#include "support/pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    STRIPED_BYTES = 1 << 20,
    BROADCAST_BYTES = 256 << 10,
    RAILS_MAX = 8,
    HANG_S = 500
};

static vb_ctx *ctx;
static vb_group *group;
static int rank, size;

static void exchange_ranks(void)
{
    int *out = calloc(2 * (size_t)size, sizeof *out), *in = out + size;
    CHECK(out);
    OK(vb_all_gather(group, &rank, in, sizeof rank, NULL));
    for (int i = 0; i < size; i++) {
        CHECK_EQ(in[i], i);
        out[i] = rank * size + i;
    }
    OK(vb_all_to_all(group, out, in, sizeof *out, NULL));
    for (int i = 0; i < size; i++)
        CHECK_EQ(in[i], i * size + rank);
    free(out);
}

static void broadcast(void)
{
    void *bytes = filled(BROADCAST_BYTES, rank);
    OK(vb_broadcast(group, bytes, BROADCAST_BYTES, 0, NULL));
    verify(bytes, BROADCAST_BYTES, 0);
    free(bytes);
}

static int count_working_rails(vb_ep *ep)
{
    const vb_ep_info *info;
    int count = 0;
    OK(vb_ep_query(ep, &info));
    for (const vb_rail *rail = info->rails; rail; rail = rail->next)
        count += rail->bytes >= STRIPED_BYTES / RAILS_MAX / 2;
    return count;
}

/* Ranks go to the hosts in turn, so the next rank is on the next host. */
static void stripe(int rails)
{
    vb_mem *shown, *local;
    OK(vb_mem_alloc(ctx, STRIPED_BYTES, VB_MEM_OPTIONS(.flags = VB_MEM_GET), &shown));
    OK(vb_mem_alloc(ctx, STRIPED_BYTES, NULL, &local));
    int next = (rank + 1) % size;
    size_t key_len;
    const void *own_key = vb_mem_key(shown, &key_len);
    uint8_t key[VB_KEY_MAX];
    vb_ep *to_next, *to_previous;
    fill(vb_mem_base(shown), STRIPED_BYTES, rank);
    OK(vb_group_ep(group, next, &to_next));
    OK(vb_group_ep(group, (rank + size - 1) % size, &to_previous));
    OK(vb_send(to_previous, own_key, key_len, NULL));
    OK(vb_recv(to_next, key, sizeof key, NULL, NULL));
    for (bool is_last = false; !is_last;) {
        OK(vb_get(to_next, vb_mem_base(local), STRIPED_BYTES, key, 0, VB_OP(.mem = local)));
        verify(vb_mem_base(local), STRIPED_BYTES, next);
        is_last = count_working_rails(to_next) == rails;
        /* Hundreds of ranks share the processors with the threads that bring the rails up. */
        OK(vb_poll(ctx, &(vb_event){0}, 1, is_last ? 0 : size));
    }
}

int main(int argc, char **argv)
{
    static char name[32];
    CHECK_EQ(argc, 2);
    int rails = (int)strtol(argv[1], NULL, 10);
    alarm(HANG_S);
    OK(vb_open(VB_OPTIONS(.stripe_bytes = STRIPED_BYTES / RAILS_MAX), &ctx));
    OK(vb_group_join(ctx, NULL, &group));
    rank = vb_group_rank(group);
    size = vb_group_size(group);
    snprintf(name, sizeof name, "rank %d", rank);
    check_begin(name);

    OK(vb_barrier(group, NULL));
    exchange_ranks();
    broadcast();
    if (rails)
        stripe(rails);
    OK(vb_barrier(group, NULL));
    OK(vb_close(ctx));
    if (rank == 0)
        printf("%d ranks finished\n", size);
    return 0;
}
