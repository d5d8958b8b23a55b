#include "protocol/rkey_cache.h"

#include "protocol/outcome.h"
#include "protocol/work.h"

enum {
    RKEY_BYTES = 4,
    BLOCK_RKEYS = 32,
    BLOCKS_MAX = 256, /* then the oldest is replaced */
};

struct block {
    uint64_t region;  /* its number, which the peer never uses again */
    uint64_t address; /* in the table */
};

struct vbi_rkey_cache {
    struct vbi_op read;  /* one at a time, into the block `next` */
    struct block wanted; /* by that read */
    unsigned count, next;
    struct block blocks[BLOCKS_MAX];
    uint8_t rkeys[BLOCKS_MAX][BLOCK_RKEYS * RKEY_BYTES];
};

bool vbi_rkey_cancel_read(struct vbi_op *op)
{
    if (!op->conn->rkeys || op != &op->conn->rkeys->read)
        return false;
    vbi_op_finish(op, VB_ECANCELED);
    return true;
}

/* Take in the outcome of the last read. False if it is still in flight. */
static bool settle_read(struct vbi_rkey_cache *cache)
{
    struct vbi_op *read = &cache->read;
    if (read->state == VBI_OP_PENDING)
        vbi_rkey_cancel_read(read);
    if (read->state != VBI_OP_DONE)
        return read->state == VBI_OP_NEW;
    if (read->status == 0) {
        cache->blocks[cache->next++] = cache->wanted;
        cache->count = VBI_MAX(cache->count, cache->next);
        cache->next %= BLOCKS_MAX;
        read->attempts = 0;
    }
    read->state = VBI_OP_NEW;
    return true;
}

/* Puts that wait for this read may hold the connection's whole quota, so it ignores that. */
static int take_work(struct vbi_rail *rail, size_t len, struct vbi_work **work)
{
    struct vbi_conn *conn = rail->conn;
    VBI_TRY(vbi_lane_admit(conn, rail->link->lanes, false));
    VBI_TRY(vbi_work_take(conn, VBI_WORK_READ, work));
    int rc =
        vbi_bounce_take(&conn->worker->bounces, rail->link->device, len, true, 0, &(*work)->bounce);
    if (rc < 0) {
        vbi_work_recycle(*work);
        return rc == VB_EAGAIN ? vbi_conn_block(conn) : rc;
    }
    conn->in_flight.bounces++;
    (*work)->len = len;
    return 0;
}

static int start_read(struct vbi_rail *rail, struct block wanted, size_t len, uint32_t table_rkey)
{
    struct vbi_conn *conn = rail->conn;
    struct vbi_rkey_cache *cache = conn->rkeys;
    struct vbi_op *read = &cache->read;
    struct vbi_work *work;
    VBI_TRY(take_work(rail, len, &work));
    work->attempts = read->attempts; /* On iWARP, only this count ends the use of a stale key. */
    cache->wanted = wanted;
    cache->blocks[cache->next] = (struct block){0};
    vbi_op_init(read, VBI_OP_GET);
    read->conn = conn;
    read->span.base = cache->rkeys[cache->next];
    read->issued = read->end = len; /* Its `len` stays 0, since that would count as payload. */
    read->owner.domain = conn->terms.domain;
    read->remote.key_count = conn->terms.card_count;
    vbi_work_begin(work, read, &vbi_op_stream(read)->works_open);
    vbi_work_post(
        work, rail,
        &(struct vbi_request){.opcode = VBI_READ, .address = wanted.address, .rkey = table_rkey});
    vbi_op_await_works(read, VBI_OP_DONE);
    return vbi_conn_block(conn);
}

int vbi_rkey_look_up(struct vbi_rail *rail, const struct vbi_remote *remote, uint64_t address,
                     uint32_t *rkey)
{
    struct vbi_conn *conn = rail->conn;
    if (!conn->rkeys) {
        if (!(conn->rkeys = calloc(1, sizeof *conn->rkeys)))
            return vbi_no_memory();
        vbi_op_init(&conn->rkeys->read, VBI_OP_GET);
    }
    struct vbi_rkey_cache *cache = conn->rkeys;
    bool is_idle = settle_read(cache);

    const struct vbi_rkey_table *table = &remote->table;
    unsigned card = rail->link->peer.card;
    uint64_t part = table->part_shift ? (address >> table->part_shift) - table->first_part : 0;
    uint64_t first = part - part % BLOCK_RKEYS;
    struct block wanted = {table->region,
                           table->address + (card * table->part_count + first) * RKEY_BYTES};
    for (unsigned i = 0; i < cache->count; i++) {
        if (cache->blocks[i].region == wanted.region &&
            cache->blocks[i].address == wanted.address) {
            *rkey = vbi_load32(cache->rkeys[i] + (part - first) * RKEY_BYTES);
            return 0;
        }
    }
    if (!is_idle)
        return vbi_conn_block(conn);
    size_t len = VBI_CLAMP(table->part_count - first, 1, BLOCK_RKEYS) * RKEY_BYTES;
    return start_read(rail, wanted, len, remote->by_card[card]);
}
