#include "group/reduce_pair.h"

enum {
    PIECE = VBI_ONE_MESSAGE_MAX,
    PIECES_OPEN = 4,
    OPEN_BYTES = PIECES_OPEN * PIECE,
};

void vbi_all_reduce_pair(const struct vbi_reduction *call)
{
    struct vbi_coll *coll = call->coll;
    vbi_coll_send(coll, !coll->rank, call->in, call->len);
    uint8_t *theirs = call->out != call->in ? call->out : vbi_coll_scratch(coll, call->len);
    vbi_coll_recv(coll, !coll->rank, theirs, call->len);
    if (vbi_coll_await_all(coll))
        vbi_reduction_combine(call, call->out, call->in, theirs, call->len);
}

/*
 * A send's stores are slow to leave the processor, and hold up what follows. So a piece's receive
 * starts first, unless its result would overwrite what has yet to be sent.
 */
void vbi_all_reduce_pair_in_pieces(const struct vbi_reduction *call)
{
    struct vbi_coll *coll = call->coll;
    bool is_in_place = call->out == call->in;
    uint8_t *scratch = is_in_place ? vbi_coll_scratch(coll, OPEN_BYTES) : NULL;
    if (is_in_place && !scratch)
        return;
    for (size_t at = 0; at < call->len && vbi_coll_await_receives(coll, PIECES_OPEN - 1);
         at += PIECE) {
        size_t len = VBI_MIN(PIECE, call->len - at);
        uint8_t *theirs = is_in_place ? scratch + at % OPEN_BYTES : call->out + at;
        if (is_in_place)
            vbi_coll_send(coll, !coll->rank, call->in + at, len);
        vbi_coll_recv_operand(coll, !coll->rank, theirs, len, call->kernel, call->out + at,
                              call->in + at);
        if (!is_in_place)
            vbi_coll_send(coll, !coll->rank, call->in + at, len);
    }
}
