/*
 * A rank that exchanges pieces with every rank, and adds to a word of rank 0's. Rank 0 then prints
 * a word for each rank, with the first letter of the transport from there to every rank.
 *
 * usage: choice_job [join-only]
 */
#include "harness/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <verbena.h>

enum {
    RANKS_MAX = 16,
    PIECE_BYTES = 70000,
    ADDS = 50
};

static vb_ctx *ctx;
static vb_group *group;
static int rank, size;

static vb_ep *ep_to(int other)
{
    vb_ep *ep;
    OK(vb_group_ep(group, other, &ep));
    return ep;
}

static void exchange_pieces(void)
{
    static uint8_t out[RANKS_MAX][PIECE_BYTES], in[RANKS_MAX][PIECE_BYTES], expected[PIECE_BYTES];
    for (int i = 0; i < size; i++)
        memset(out[i], rank * RANKS_MAX + i, PIECE_BYTES);
    OK(vb_all_to_all(group, out, in, PIECE_BYTES, NULL));
    for (int i = 0; i < size; i++)
        CHECK_MEM(in[i], memset(expected, i * RANKS_MAX + rank, PIECE_BYTES), PIECE_BYTES);
}

/* Rank 0 reaches its own word through its endpoint to itself. */
static void add_to_one_word(void)
{
    vb_mem *mem;
    uint8_t key[VB_KEY_MAX] = {0};
    size_t len;
    uint64_t old;
    OK(vb_mem_alloc(ctx, sizeof old, VB_MEM_OPTIONS(.flags = VB_MEM_ATOMIC), &mem));
    const void *own = vb_mem_key(mem, &len);
    memcpy(key, own, len);
    OK(vb_broadcast(group, key, sizeof key, 0, NULL));
    for (int i = 0; i < ADDS; i++)
        OK(vb_fetch_add(ep_to(0), 1, &old, key, 0, NULL));
    OK(vb_barrier(group, NULL));
    OK(vb_fetch_add(ep_to(0), 0, &old, key, 0, NULL));
    CHECK_EQ(old, (uint64_t)size * ADDS);
}

static void print_transports(void)
{
    char own[RANKS_MAX + 1] = "", all[RANKS_MAX][RANKS_MAX + 1];
    for (int i = 0; i < size; i++) {
        const vb_ep_info *info;
        OK(vb_ep_query(ep_to(i), &info));
        own[i] = (char)(i == rank ? '-' : *info->transport);
    }
    OK(vb_all_gather(group, own, all, sizeof own, NULL));
    for (int i = 0; i < size && !rank; i++)
        printf("%s%c", all[i], i + 1 < size ? ' ' : '\n');
}

int main(int argc, char **argv)
{
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, NULL, &group));
    if (argc > 1 && !strcmp(argv[1], "join-only")) {
        fputs("joined\n", stderr);
        pause();
    }
    rank = vb_group_rank(group);
    size = vb_group_size(group);
    CHECK(size <= RANKS_MAX);
    exchange_pieces();
    add_to_one_word();
    print_transports();
    OK(vb_close(ctx));
    return 0;
}
