/* One collective call, which all ranks choose alike, while other operations stay open. */
#include "rank.h"

enum {
    PIECE_MAX = 40000,
};

enum collective {
    BARRIER,
    BROADCAST,
    SCATTER,
    GATHER,
    ALL_GATHER,
    ALL_TO_ALL,
    ALL_TO_ALL_VARYING,
    COLLECTIVES
};

static uint8_t out[RANKS_MAX * PIECE_MAX], in[RANKS_MAX * PIECE_MAX];

static int call(enum collective kind, size_t len, int root)
{
    struct iovec outs[RANKS_MAX], ins[RANKS_MAX];
    switch (kind) {
    case BARRIER:
        return vb_barrier(self.group, NULL);
    case BROADCAST:
        return vb_broadcast(self.group, self.rank == root ? out : in + root * len, len, root, NULL);
    case SCATTER:
        return vb_scatter(self.group, out, in + root * len, len, root, NULL);
    case GATHER:
        return vb_gather(self.group, out, in, len, root, NULL);
    case ALL_GATHER:
        return vb_all_gather(self.group, out, in, len, NULL);
    case ALL_TO_ALL:
        return vb_all_to_all(self.group, out, in, len, NULL);
    default:
        for (int rank = 0; rank < model->size; rank++) {
            outs[rank] = (struct iovec){out + rank * len, len};
            ins[rank] = (struct iovec){in + rank * len, len};
        }
        return vb_all_to_all_varying(self.group, outs, ins, NULL);
    }
}

/* Which piece of rank @from's output this rank must have, or -1. */
static int piece_from(enum collective kind, int from, int root)
{
    switch (kind) {
    case BARRIER:
        return -1;
    case BROADCAST:
        return from == root && self.rank != root ? 0 : -1;
    case SCATTER:
        return from == root ? self.rank : -1;
    case GATHER:
        return self.rank == root ? 0 : -1;
    case ALL_GATHER:
        return 0;
    default:
        return self.rank;
    }
}

void collective_call(unsigned number)
{
    random_start(run->seed, RANKS_MAX + 1, number);
    enum collective kind = pick(COLLECTIVES);
    size_t len = 1 + pick(one_in(2) ? 200 : PIECE_MAX);
    int root = (int)pick(model->size);
    for (size_t at = 0; at < model->size * len; at++)
        out[at] = pattern(number * RANKS_MAX + self.rank, at);
    note("blocks in collective %u (kind %d, %zu bytes, root %d)", number, kind, len, root);
    int rc = call(kind, len, root);
    note("collective %u gave %d", number, rc);
    const char *about = subject("rank %d:", self.rank);
    if (rc && !model->is_harsh)
        report(RULE_COLLECTIVE, about, "collective %u failed: %s", number, vb_error());
    for (int from = 0; rc == 0 && from < model->size; from++) {
        int piece = piece_from(kind, from, root);
        for (size_t at = 0; piece >= 0 && at < len; at++) {
            if (in[from * len + at] == pattern(number * RANKS_MAX + from, piece * len + at))
                continue;
            report(RULE_COLLECTIVE, about, "byte %zu from rank %d is wrong", at, from);
            break;
        }
    }
}
