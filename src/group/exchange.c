/* All-gather and all-to-all. */
#include "group/algorithms.h"

enum {
    FEW_RANKS = 3,                      /* so few that one hop beats fewer messages */
    THROUGH_ROOT_BYTES_MAX = 32 * 1024, /* of all pieces together */
    RELAYED_PIECE_MAX = 256,            /* so short that a message costs more than its bytes */
    RELAY_RADIX = 8,
    WIDE_BROADCAST_MAX = 1024,
    SENDS_AHEAD = VBI_TRANSFERS_MAX / 2,
};

/* A buffer for each rank: from a list, or @stride apart. */
struct pieces {
    const struct iovec *list;
    const uint8_t *base;
    size_t stride, len;
};

static inline struct iovec piece_for(const struct pieces *pieces, int rank)
{
    return pieces->list
               ? pieces->list[rank]
               : (struct iovec){(void *)(pieces->base + rank * pieces->stride), pieces->len};
}

static inline void send_piece(struct vbi_coll *coll, const struct pieces *out, int step)
{
    int rank = (coll->rank + step) % coll->size;
    struct iovec piece = piece_for(out, rank);
    if (step < coll->size && (piece.iov_len || !out->list))
        vbi_coll_send(coll, rank, piece.iov_base, piece.iov_len);
}

/*
 * In step k every rank sends to the one k ahead, so no two send to the same rank. Sends run
 * ahead, since a long one posts only an RTS, and the open receives set the pace.
 */
static void exchange_directly(struct vbi_coll *coll, const struct pieces *out,
                              const struct pieces *in)
{
    int size = coll->size;
    for (int step = 1; step < VBI_MIN(SENDS_AHEAD, size); step++)
        send_piece(coll, out, step);
    struct iovec own = piece_for(in, coll->rank);
    vbi_coll_copy(coll, own.iov_base, piece_for(out, coll->rank).iov_base, own.iov_len);
    for (int step = 1; step < size; step++) {
        int rank = (coll->rank - step + size) % size;
        struct iovec piece = piece_for(in, rank);
        if (piece.iov_len || !in->list) {
            vbi_coll_await_receives(coll, vbi_fan_in(piece.iov_len) - 1);
            vbi_coll_recv(coll, rank, piece.iov_base, piece.iov_len);
        }
        send_piece(coll, out, step + SENDS_AHEAD - 1);
    }
}

/* Each piece goes once round: two connections, and every link carries each byte once. */
static void all_gather_by_ring(struct vbi_coll *coll, uint8_t *all, size_t len)
{
    int rank = coll->rank, size = coll->size;
    for (int step = 0; step < size - 1; step++) {
        vbi_coll_send(coll, (rank + 1) % size, all + (rank - step + size) % size * len, len);
        vbi_coll_recv(coll, (rank - 1 + size) % size, all + (rank - step - 1 + size) % size * len,
                      len);
        vbi_coll_await_receives(coll, 0);
    }
}

void vbi_all_gather(struct vbi_coll *coll, const uint8_t *mine, uint8_t *all, size_t len)
{
    /* Three go through rank 0 as more do, so that clients on separate networks can synchronise. */
    if (coll->size <= 2) {
        exchange_directly(coll, &(struct pieces){.base = mine, .len = len},
                          &(struct pieces){.base = all, .stride = len, .len = len});
        return;
    }
    vbi_coll_copy(coll, all + coll->rank * len, mine, len);
    if (len > VBI_ONE_MESSAGE_MAX) {
        all_gather_by_ring(coll, all, len);
        return;
    }
    vbi_gather_in_place(coll, all, len, 0);
    vbi_coll_await_all(coll);
    if (coll->size * len <= WIDE_BROADCAST_MAX) /* back over the same connections */
        vbi_broadcast_by_tree(coll, all, coll->size * len, 0, VBI_WIDE_RADIX);
    else
        vbi_broadcast(coll, all, coll->size * len, 0);
}

/* Rank 0 takes every rank's pieces and deals them out: 2n messages in place of n^2. */
static void all_to_all_by_root(struct vbi_coll *coll, const uint8_t *out, uint8_t *in, size_t len)
{
    size_t size = coll->size, row = size * len;
    if (coll->rank) {
        vbi_coll_send(coll, 0, out, row);
        vbi_coll_recv(coll, 0, in, row);
        return;
    }
    uint8_t *rows = vbi_coll_scratch(coll, 2 * size * row);
    if (!rows)
        return;
    for (size_t from = 1; from < size; from++)
        vbi_coll_recv(coll, (int)from, rows + from * row, row);
    vbi_coll_copy(coll, rows, out, row);
    if (!vbi_coll_await_receives(coll, 0))
        return;
    for (size_t to = size; to-- > 0;) {
        uint8_t *column = to ? rows + (size + to) * row : in;
        for (size_t from = 0; from < size; from++)
            vbi_coll_copy(coll, column + from * len, rows + from * row + to * len, len);
        if (to)
            vbi_coll_send(coll, (int)to, column, row);
    }
}

struct relay {
    struct vbi_coll *coll;
    uint8_t *held; /* by the distance that each piece has to go in all */
    size_t len;
    int size, weight; /* of the digit at hand */
};

/* Copy the pieces whose distance has @digit into @bundle, or out of it. Returns their length. */
static size_t sort_bundle(const struct relay *relay, int digit, uint8_t *bundle, bool packs)
{
    size_t total = 0;
    for (int first = digit * relay->weight; first < relay->size;
         first += relay->weight * RELAY_RADIX) {
        size_t len = VBI_MIN(relay->weight, relay->size - first) * relay->len;
        uint8_t *held = relay->held + first * relay->len;
        vbi_coll_copy(relay->coll, packs ? bundle + total : held, packs ? held : bundle + total,
                      len);
        total += len;
    }
    return total;
}

/* Bruck's algorithm: each round moves a piece by one digit of its distance, in a bundle. */
static void all_to_all_by_bruck(struct vbi_coll *coll, const uint8_t *out, uint8_t *in, size_t len)
{
    int rank = coll->rank, size = coll->size;
    struct relay relay = {coll, vbi_coll_scratch(coll, 3 * size * len), len, size, 1};
    if (!relay.held)
        return;
    uint8_t *leaving = relay.held + size * len, *arriving = leaving + size * len;
    for (int distance = 0; distance < size; distance++)
        vbi_coll_copy(coll, relay.held + distance * len, out + (rank + distance) % size * len, len);
    for (; relay.weight < size; relay.weight *= RELAY_RADIX) {
        size_t at = 0;
        for (int digit = 1; digit < RELAY_RADIX && digit * relay.weight < size; digit++) {
            size_t bundle_len = sort_bundle(&relay, digit, leaving + at, true);
            vbi_coll_send(coll, (rank + digit * relay.weight) % size, leaving + at, bundle_len);
            vbi_coll_recv(coll, (rank - digit * relay.weight + size) % size, arriving + at,
                          bundle_len);
            at += bundle_len;
        }
        if (!vbi_coll_await_all(coll))
            return;
        at = 0;
        for (int digit = 1; digit < RELAY_RADIX; digit++)
            at += sort_bundle(&relay, digit, arriving + at, false);
    }
    for (int distance = 0; distance < size; distance++)
        vbi_coll_copy(coll, in + (rank - distance + size) % size * len, relay.held + distance * len,
                      len);
}

void vbi_all_to_all(struct vbi_coll *coll, const uint8_t *out, uint8_t *in, size_t len)
{
    size_t size = coll->size;
    bool is_short = len <= RELAYED_PIECE_MAX;
    if (is_short && size > FEW_RANKS && size <= VBI_WIDE_RADIX &&
        size * size * len <= THROUGH_ROOT_BYTES_MAX)
        all_to_all_by_root(coll, out, in, len);
    else if (is_short && size > 2 * RELAY_RADIX)
        all_to_all_by_bruck(coll, out, in, len);
    else
        exchange_directly(coll, &(struct pieces){.base = out, .stride = len, .len = len},
                          &(struct pieces){.base = in, .stride = len, .len = len});
}

void vbi_all_to_all_varying(struct vbi_coll *coll, const struct iovec *out, const struct iovec *in)
{
    exchange_directly(coll, &(struct pieces){.list = out}, &(struct pieces){.list = in});
}
