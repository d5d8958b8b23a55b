#include "protocol/atomic.h"

#include "protocol/close.h"
#include "protocol/outcome.h"
#include "protocol/rma.h"

enum {
    ATOMIC_BYTES = 8,
    REGIONS_MAX = 1 << 16, /* remembered, since a peer may free and register without end */
    RAIL_SHARE = 5,        /* of the timeout: how long a rail to the right card may take */
};

static int check_link(const struct vbi_conn *conn, const struct vbi_link *link)
{
    if (link->own.has_atomics && link->peer.has_atomics)
        return 0;
    return vbi_fail(VB_ENOTSUP, "no-atomics",
                    "%s%s has no atomic operations; send a message that asks the peer to do it",
                    link->own.has_atomics ? "the card of " : "",
                    link->own.has_atomics ? conn->peer : link->device->name);
}

static int ask_for_card(struct vbi_conn *conn, struct vbi_op *op)
{
    const struct vbi_link *link = conn->rails[0]->link;
    int rc = check_link(conn, link);
    if (rc == 0 && !conn->atomics.asked_region)
        rc = conn->worker->hooks->claim_atomics(conn, op->owner.region, link->peer.card);
    if (rc < 0)
        return vbi_op_refuse(op, rc);
    if (!conn->atomics.asked_region)
        conn->atomics.asked_region = op->owner.region;
    return vbi_conn_block(conn);
}

void vbi_atomic_on_card(struct vbi_conn *conn, uint8_t card)
{
    struct vbi_map *cards = &conn->atomics.cards;
    if (cards->count >= REGIONS_MAX)
        vbi_map_free(cards);
    int rc = vbi_map_put(cards, conn->atomics.asked_region, (void *)(uintptr_t)(card + 1));
    conn->atomics.asked_region = 0;
    if (rc < 0)
        vbi_conn_end(conn, rc, NULL);
    vbi_conn_schedule(conn);
}

static struct vbi_rail *rail_to(const struct vbi_conn *conn, unsigned card)
{
    if (card == VBI_CARD_OF_FREED_REGION)
        return conn->rails[0]; /* Any card will refuse the key. */
    for (unsigned i = 0; i < conn->rail_count; i++)
        if (conn->rails[i]->link->peer.card == card)
            return conn->rails[i];
    return NULL;
}

/* Only the first atomic waits. Later ones are refused at once, until a link to the card is up. */
static int await_rail(struct vbi_conn *conn, struct vbi_op *op, unsigned card)
{
    struct vbi_worker *worker = conn->worker;
    if (card == VBI_CARDS_CONFLICT)
        return vbi_op_refuse(op,
                             vbi_fail(VB_EUNREACH, "atomic-card",
                                      "the region at %s overlaps others whose atomics go through "
                                      "different cards; use the keys of those",
                                      conn->peer));
    int64_t now = vbi_now();
    if (!conn->atomics.rail_deadline) {
        conn->atomics.rail_deadline = now + worker->tuning.timeout_ms * VBI_MS / RAIL_SHARE;
        worker->hooks->wants_rails(conn);
    }
    if (now < conn->atomics.rail_deadline) {
        worker->unblock_at = VBI_MIN(worker->unblock_at, conn->atomics.rail_deadline);
        return vbi_conn_block(conn);
    }
    return vbi_op_refuse(
        op, vbi_fail(VB_EUNREACH, "atomic-card",
                     "all atomics on this region must go through one card of %s, and no "
                     "rail leads to that card. If its port is down, retry later; else give "
                     "the owner one card that all peers reach (VERBENA_PORTS)",
                     conn->peer));
}

int vbi_atomic_step(struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    struct vbi_rail *rail = conn->rails[0];
    bool has_choice = conn->terms.card_count > 1 || conn->terms.has_host_access;
    if (has_choice && !vbi_rail_is_on_host(rail) && op->owner.region) {
        uintptr_t known = (uintptr_t)vbi_map_get(&conn->atomics.cards, op->owner.region);
        if (!known)
            return ask_for_card(conn, op);
        rail = rail_to(conn, known - 1);
        if (!rail)
            return await_rail(conn, op, known - 1);
    }
    int rc = check_link(conn, rail->link);
    if (rc < 0)
        return vbi_op_refuse(op, rc);
    /* The atomic may release a lock on what earlier puts wrote, so they must be acknowledged. */
    if (conn->in_flight.puts)
        return vbi_await_card(conn, vbi_first_lane(conn));
    VBI_TRY(vbi_rma_issue_piece(op, VBI_WORK_ATOMIC, rail, ATOMIC_BYTES));
    return vbi_op_await_works(op, VBI_OP_DONE);
}
