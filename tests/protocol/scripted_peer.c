#include "scripted_peer.h"
#include "harness/hex.h"

const struct vbi_link_offer offer = {.id = 0xabcdef,
                                     .max_message = VB_MESSAGE_MAX,
                                     .window = 16384,
                                     .card_count = 1,
                                     .has_atomics = 1,
                                     .reserve = 2,
                                     .lane_count = 1,
                                     .lanes = {{.size = 64, .buffers = 64}}};

struct end ours;
struct vbi_conn *const conn = &ours.conn;
static unsigned compared; /* requests of the latest link that have been compared */

static void ignore(struct vbi_conn *any)
{
    (void)any;
}

static void ignore_link(struct vbi_conn *any, const struct vbi_link *link)
{
    (void)any, (void)link;
}

void end_open(struct end *end, uint32_t zero_copy_bytes)
{
    static const struct vbi_hooks hooks = {.link_lost = ignore_link,
                                           .revoke = ignore,
                                           .wants_rails = ignore,
                                           .ended = ignore,
                                           .destroy = ignore};
    memory_open(&end->worker,
                &(struct vbi_tuning){.zero_copy_bytes = zero_copy_bytes, .stripe_bytes = 4096},
                &hooks);
    vbi_conn_init(&end->conn, &end->worker);
    end->conn.events.ep = (vb_ep *)end; /* Only events carry it. */
}

void end_close(struct end *end)
{
    vbi_conn_close(&end->conn);
    vbi_conn_end(&end->conn, vbi_fail(VB_ECANCELED, "closed", "the test is over"), NULL);
    vbi_worker_run(&end->worker);
    vbi_conn_drop(&end->conn);
    vbi_worker_empty(&end->worker);
    CHECK(vbi_list_empty(&end->worker.conns));
    vbi_worker_close(&end->worker);
}

void add_link(bool resumes)
{
    ours.link = memory_create(&ours.worker, 128, 16);
    ours.link->base.peer = offer;
    ours.link->base.resumes = resumes;
    compared = 0;
    vbi_conn_adopt(conn, &ours.link->base);
    vbi_worker_run(&ours.worker);
}

void open_conn(void)
{
    end_open(&ours, 64);
    add_link(false);
}

void peer_sends(const char *hex)
{
    uint8_t frame[128];
    memory_deliver(ours.link, frame, parse_hex(hex, frame));
    while (vbi_progress_fully(&ours.worker))
        continue;
}

void expect_sent(const char *hex)
{
    uint8_t frame[128];
    vbi_worker_run(&ours.worker);
    while (compared < ours.link->posted && ours.link->history[compared].request.opcode != VBI_SEND)
        compared++;
    if (compared == ours.link->posted)
        FAIL("%s was not sent", hex);
    const struct memory_request *sent = &ours.link->history[compared++];
    CHECK_EQ(sent->len, parse_hex(hex, frame));
    CHECK_MEM(sent->frame, frame, sent->len);
}

void submit(struct vbi_op *op, enum vbi_op_kind kind, const void *bytes, size_t len)
{
    vbi_op_init(op, kind);
    op->span.base = (uint8_t *)bytes;
    op->len = len;
    op->remote.key_count = 1;
    vbi_conn_submit(conn, op);
}

vb_event next_event(uint32_t kind)
{
    vb_event event;
    vbi_loans_return(&ours.worker.loans);
    CHECK_EQ(vbi_events_collect(&ours.worker, &event, 1), 1);
    CHECK_EQ(event.kind, kind);
    return event;
}
