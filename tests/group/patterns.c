#include "patterns.h"

#include <stdlib.h>
#include <string.h>

enum {
    EVERYONE = 255,
    UNTOUCHED = 0xee,
    GUARD_BYTES = 8
};

static uint64_t word_at(const struct trial *trial, int from, int to, size_t offset)
{
    return (offset << 32 ^ (uint64_t)trial->round << 16 ^ (from << 8 | to)) * 0x9e3779b97f4a7c15u ^
           (from * 31 + to * 7 + trial->round);
}

static void fill(const struct trial *trial, uint8_t *piece, size_t len, int from, int to)
{
    uint64_t word;
    size_t at = 0;
    for (; word = word_at(trial, from, to, at), at + sizeof word <= len; at += sizeof word)
        memcpy(piece + at, &word, sizeof word);
    memcpy(piece + at, &word, len - at);
}

static bool holds(const struct trial *trial, const uint8_t *piece, size_t len, int from, int to)
{
    uint64_t word;
    size_t at = 0;
    for (; word = word_at(trial, from, to, at), at + sizeof word <= len; at += sizeof word)
        if (memcmp(piece + at, &word, sizeof word) != 0)
            return false;
    return memcmp(piece + at, &word, len - at) == 0;
}

static void expect_input(const struct trial *trial, size_t len)
{
    memset(trial->in, UNTOUCHED, len + GUARD_BYTES);
}

static bool ends_at(const struct trial *trial, size_t len)
{
    return trial->in[len] == UNTOUCHED && trial->in[len + GUARD_BYTES - 1] == UNTOUCHED;
}

#define OP(trial) VB_OP(.mem = (trial)->mem, .timeout_ms = (trial)->timeout_ms)

/* Every other round, a rank's own piece is in place where the call allows that. */
static bool is_in_place(const struct trial *trial)
{
    return trial->round % 2;
}

static int barrier(const struct trial *trial)
{
    return vb_barrier(trial->self->group, OP(trial));
}

static int broadcast(const struct trial *trial)
{
    size_t len = trial->len;
    expect_input(trial, len);
    if (trial->self->rank == trial->root)
        fill(trial, trial->in, len, trial->root, EVERYONE);
    int rc = vb_broadcast(trial->self->group, trial->in, len, trial->root, OP(trial));
    CHECK(rc < 0 || (holds(trial, trial->in, len, trial->root, EVERYONE) && ends_at(trial, len)));
    return rc;
}

static int scatter(const struct trial *trial)
{
    const struct rank *self = trial->self;
    size_t len = trial->len;
    bool is_root = self->rank == trial->root;
    expect_input(trial, len);
    for (int to = 0; is_root && to < self->size; to++)
        fill(trial, trial->out + to * len, len, trial->root, to);
    uint8_t *mine = is_root && is_in_place(trial) ? trial->out + self->rank * len : trial->in;
    int rc =
        vb_scatter(self->group, is_root ? trial->out : NULL, mine, len, trial->root, OP(trial));
    CHECK(rc < 0 || (holds(trial, mine, len, trial->root, self->rank) && ends_at(trial, len)));
    return rc;
}

static int check_all_pieces(const struct trial *trial, int rc, int to)
{
    for (int from = 0; rc == 0 && from < trial->self->size; from++)
        CHECK(holds(trial, trial->in + from * trial->len, trial->len, from, to));
    CHECK(ends_at(trial, trial->self->size * trial->len));
    return rc;
}

static const uint8_t *offer_piece(const struct trial *trial, bool collects)
{
    const struct rank *self = trial->self;
    if (collects)
        expect_input(trial, self->size * trial->len);
    uint8_t *mine =
        collects && is_in_place(trial) ? trial->in + self->rank * trial->len : trial->out;
    fill(trial, mine, trial->len, self->rank, EVERYONE);
    return mine;
}

static int gather(const struct trial *trial)
{
    bool is_root = trial->self->rank == trial->root;
    int rc = vb_gather(trial->self->group, offer_piece(trial, is_root), is_root ? trial->in : NULL,
                       trial->len, trial->root, OP(trial));
    return is_root ? check_all_pieces(trial, rc, EVERYONE) : rc;
}

static int all_gather(const struct trial *trial)
{
    int rc = vb_all_gather(trial->self->group, offer_piece(trial, true), trial->in, trial->len,
                           OP(trial));
    return check_all_pieces(trial, rc, EVERYONE);
}

static int all_to_all(const struct trial *trial)
{
    const struct rank *self = trial->self;
    expect_input(trial, self->size * trial->len);
    for (int to = 0; to < self->size; to++)
        fill(trial, trial->out + to * trial->len, trial->len, self->rank, to);
    int rc = vb_all_to_all(self->group, trial->out, trial->in, trial->len, OP(trial));
    return check_all_pieces(trial, rc, self->rank);
}

/* A quarter are empty, and the rest range from a byte to the whole length. */
static size_t varied_len(const struct trial *trial, int from, int to)
{
    unsigned choice = word_at(trial, from, to, 0) >> 40;
    return choice % 4 ? (trial->len + choice % 4 - 1) / (choice % 4) >> choice / 4 % 3 * 4 : 0;
}

static int varying(const struct trial *trial)
{
    const struct rank *self = trial->self;
    struct iovec *out = calloc(2 * (size_t)self->size, sizeof *out), *in = out + self->size;
    CHECK(out);
    size_t total = 0;
    for (int rank = 0; rank < self->size; rank++) {
        out[rank] =
            (struct iovec){trial->out + rank * trial->len, varied_len(trial, self->rank, rank)};
        fill(trial, out[rank].iov_base, out[rank].iov_len, self->rank, rank);
        in[rank] = (struct iovec){trial->in + total, varied_len(trial, rank, self->rank)};
        total += in[rank].iov_len;
    }
    expect_input(trial, total);
    int rc = vb_all_to_all_varying(self->group, out, in, OP(trial));
    for (int from = 0; rc == 0 && from < self->size; from++)
        CHECK(holds(trial, in[from].iov_base, in[from].iov_len, from, self->rank));
    CHECK(ends_at(trial, total));
    free(out);
    return rc;
}

/* Each rank gives its own bytes and the next rank's, so all cancel but those of rank 0. */
static int all_reduce(const struct trial *trial)
{
    const struct rank *self = trial->self;
    size_t len = trial->len;
    uint8_t *mine = is_in_place(trial) ? trial->in : trial->out;
    expect_input(trial, len);
    for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
        uint64_t word = word_at(trial, self->rank, EVERYONE, at);
        word ^= self->rank + 1 < self->size ? word_at(trial, self->rank + 1, EVERYONE, at) : 0;
        memcpy(mine + at, &word, len - at < sizeof word ? len - at : sizeof word);
    }
    int rc = vb_all_reduce(self->group, mine, trial->in, len, VB_UINT8, VB_BIT_XOR, OP(trial));
    CHECK(rc < 0 || (holds(trial, trial->in, len, 0, EVERYONE) && ends_at(trial, len)));
    return rc;
}

const struct pattern patterns[PATTERNS] = {
    [BARRIER] = {"barrier", barrier, false},
    [BROADCAST] = {"broadcast", broadcast, true},
    [SCATTER] = {"scatter", scatter, true},
    [GATHER] = {"gather", gather, true},
    [ALL_GATHER] = {"all-gather", all_gather, false},
    [ALL_TO_ALL] = {"all-to-all", all_to_all, false},
    [VARYING] = {"varying", varying, false},
    [ALL_REDUCE] = {"all-reduce", all_reduce, false},
};

struct trial trial_open(const struct rank *self, size_t len, bool is_registered)
{
    struct trial trial = {.self = self, .len = len};
    size_t room = self->size * len + GUARD_BYTES;
    if (is_registered)
        OK(vb_mem_alloc(self->ctx, 2 * room, NULL, &trial.mem));
    trial.out = is_registered ? vb_mem_base(trial.mem) : malloc(2 * room);
    CHECK(trial.out);
    trial.in = trial.out + room;
    return trial;
}

void trial_close(struct trial *trial)
{
    if (trial->mem)
        OK(vb_mem_free(trial->mem));
    else
        free(trial->out);
}
