#include "protocol/rail_choice.h"

#include "protocol/remote_access.h"

/* Enough to fill any link. A list that is cancelled has to wait for so much. */
#define BATCH_BYTES_OPEN (16 * VBI_MIB)
#define BURST_COST (64 * VBI_KIB)   /* beside which the wait for a completion is short */
#define STRETCH_COST (16 * VBI_KIB) /* by which a burst's rails may end unevenly */
#define BUSY_BYTES (128 * VBI_KIB)  /* keeps a rail busy until completions come from another */
enum {
    STRIPES_OPEN = 4, /* of a blocking call, so that a faster rail comes back for more */
    BUSY_REQUESTS = 256,
    UNKNOWN_MBPS = 100000,
    NEAR_RAILS_SHARE = 50, /* of the timeout: how long the rails of near cards may take */
};

uint64_t vbi_link_ns(const struct vbi_link *link, uint64_t bytes)
{
    return bytes * 8000 / (link->speed_mbps ? link->speed_mbps : UNKNOWN_MBPS);
}

bool vbi_has_rails(struct vbi_conn *conn)
{
    if (vbi_rail_is_on_host(conn->rails[0]))
        return false;
    if (!conn->has_asked_for_rails) {
        conn->has_asked_for_rails = true;
        conn->worker->hooks->wants_rails(conn);
    }
    return conn->rail_count > 1;
}

bool vbi_op_rkey(const struct vbi_op *op, const struct vbi_rail *rail, uint32_t *rkey)
{
    const struct vbi_remote *remote = &op->remote;
    if (op->kind != VBI_OP_SEND && op->kind != VBI_OP_RECV) {
        *rkey = remote->by_card[rail->link->peer.card];
        return true;
    }
    for (unsigned i = 0; i < remote->key_count; i++) {
        *rkey = remote->by_link[i].rkey;
        if (remote->by_link[i].link == rail->link->own.id)
            return true;
    }
    return false;
}

static bool suits(const struct vbi_op *op, const struct vbi_rail *rail)
{
    uint32_t rkey;
    if (!op->region)
        return !rail->lacks_bounces && vbi_op_rkey(op, rail, &rkey);
    bool reads = op->kind == VBI_OP_GET || op->kind == VBI_OP_RECV;
    return vbi_op_rkey(op, rail, &rkey) && (!reads || vbi_access_has_sink(op, rail));
}

static unsigned fewest_far_ends(const struct vbi_op *op)
{
    unsigned fewest = vbi_far_ends(op, op->conn->rails[0]);
    for (unsigned i = 1; fewest && i < op->conn->rail_count; i++)
        if (suits(op, op->conn->rails[i]))
            fewest = VBI_MIN(fewest, vbi_far_ends(op, op->conn->rails[i]));
    return fewest;
}

static uint32_t requests_open(const struct vbi_rail *rail)
{
    const struct vbi_send_queue *queue = rail->link->lanes[0].queue;
    return queue->posted - queue->completed;
}

/* A card works on the next request while the last one is on the wire. */
static uint64_t cost_open(const struct vbi_rail *rail)
{
    return VBI_MAX(rail->bytes_open, (uint64_t)requests_open(rail) * VBI_REQUEST_COST);
}

static uint64_t finish_ns(const struct vbi_rail *rail, size_t len)
{
    return rail->link->latency_ns + vbi_link_ns(rail->link, cost_open(rail) + len);
}

struct choice {
    struct vbi_rail *rail;        /* that would finish first, among those that have room */
    struct vbi_rail *passed_over; /* unless NULL, it has none and would finish sooner */
};

static struct choice choose(const struct vbi_op *op, size_t len, uint32_t works_max,
                            uint64_t bytes_max)
{
    struct vbi_conn *conn = op->conn;
    struct vbi_rail *best = NULL, *full = NULL;
    uint64_t best_ns = UINT64_MAX, full_ns = UINT64_MAX;
    unsigned far_ends = fewest_far_ends(op);
    conn->next_rail++;
    for (unsigned i = 0; i < conn->rail_count; i++) {
        struct vbi_rail *rail = conn->rails[(conn->next_rail + i) % conn->rail_count];
        uint64_t ns = finish_ns(rail, len);
        if (ns >= best_ns || !suits(op, rail) || vbi_far_ends(op, rail) > far_ends)
            continue;
        if (rail->works_open >= works_max || rail->bytes_open >= bytes_max ||
            !vbi_lane_has_room(rail->link->lanes)) {
            full = ns < full_ns ? rail : full;
            full_ns = VBI_MIN(full_ns, ns);
            continue;
        }
        best = rail;
        best_ns = ns;
    }
    return (struct choice){best, full_ns < best_ns ? full : NULL};
}

struct vbi_rail *vbi_rail_for_stripe(const struct vbi_op *op, size_t len)
{
    /* An async call may be the program's last for a while, so it posts all that it can. */
    return choose(op, len, op->flags & VB_ASYNC ? UINT32_MAX : STRIPES_OPEN, UINT64_MAX).rail;
}

struct vbi_rail *vbi_rail_for_batch(const struct vbi_op *op, size_t len)
{
    struct choice choice = choose(op, len, UINT32_MAX, BATCH_BYTES_OPEN);
    /* Or a deep send queue would take the share of a shallow one, and finish long after it. */
    bool waits = choice.rail && choice.passed_over && requests_open(choice.rail) >= BUSY_REQUESTS;
    return waits ? NULL : choice.rail;
}

/* As for a batch, it may be better to wait for a rail that is full. */
static struct vbi_rail *rail_for_stretch(const struct vbi_op *op, uint64_t cost)
{
    struct choice choice = choose(op, cost, UINT32_MAX, UINT64_MAX);
    bool waits = choice.passed_over && (!choice.rail || choice.rail->bytes_open >= BUSY_BYTES);
    return waits ? choice.passed_over : choice.rail;
}

/* The two may be in different rails, since a port is in only one. */
static bool has_near_cards(const struct vbi_op *op)
{
    uint32_t own = 0, peers = 0;
    for (unsigned i = 0; i < op->conn->rail_count; i++) {
        own |= 1u << op->conn->rails[i]->link->device->index;
        peers |= 1u << op->conn->rails[i]->link->peer.card;
    }
    return own & ~vbi_op_far_cards(op) && peers & ~op->remote.far_cards;
}

int vbi_await_near_rails(const struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    const struct vbi_worker *worker = conn->worker;
    unsigned most = VBI_MIN(conn->terms.card_count, worker->tuning.path.rails);
    if (vbi_rail_is_on_host(conn->rails[0]) || has_near_cards(op) ||
        conn->rail_count >= VBI_MIN(most, worker->domain->device_count))
        return 0;
    int64_t now = vbi_now();
    if (!conn->near_rails_by) {
        conn->near_rails_by = now + worker->tuning.timeout_ms * VBI_MS / NEAR_RAILS_SHARE;
        vbi_has_rails(conn);
    }
    if (now >= conn->near_rails_by)
        return 0;
    vbi_conn_wake_at(conn, conn->near_rails_by);
    return VB_EAGAIN;
}

struct vbi_rail *vbi_rail_nearby(const struct vbi_op *op, uint64_t cost)
{
    struct vbi_rail *main = op->conn->rails[0];
    if (!vbi_has_rails(op->conn) ||
        (!main->works_open && vbi_far_ends(op, main) == fewest_far_ends(op)))
        return main;
    struct vbi_rail *rail = rail_for_stretch(op, cost);
    return rail ? rail : main;
}

struct vbi_rail *vbi_rail_in_burst(const struct vbi_op *op, uint64_t cost)
{
    struct vbi_conn *conn = op->conn;
    struct vbi_burst *burst = &conn->burst;
    if (burst->seq != conn->next_seq || burst->kind != op->kind)
        *burst = (struct vbi_burst){.seq = conn->next_seq, .kind = op->kind, .left = BURST_COST};
    /* On another rail, a notification would wait for its put, and a get for all earlier puts. */
    if (op->flags & VB_NOTIFY || (op->kind == VBI_OP_GET && conn->in_flight.puts))
        return conn->rails[0];
    struct vbi_rail *rail = conn->rails[burst->rail < conn->rail_count ? burst->rail : 0];
    if (burst->left <= 0 ||
        (burst->is_spread && (!vbi_lane_has_room(rail->link->lanes) || !suits(op, rail)))) {
        rail = vbi_has_rails(conn) ? rail_for_stretch(op, cost) : NULL;
        rail = rail ? rail : conn->rails[0];
        for (burst->rail = 0; conn->rails[burst->rail] != rail;)
            burst->rail++;
        /* With no doorbell to share, a stretch only saves choosing again. */
        burst->left = op->flags & VB_MORE ? STRETCH_COST : STRETCH_COST / 2;
        burst->is_spread = conn->rail_count > 1;
    }
    burst->left -= (int64_t)cost;
    return rail;
}

bool vbi_rail_give_up_copies(const struct vbi_op *op, struct vbi_rail **rail, int rc)
{
    if (rc == VB_EAGAIN || op->region || (*rail)->link->is_main)
        return false;
    (*rail)->lacks_bounces = true;
    *rail = op->conn->rails[0];
    return true;
}
