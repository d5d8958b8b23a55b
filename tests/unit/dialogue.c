#include "dialogue.h"

const struct vbi_link_offer offer = {.id = 0xabcdef,
                                     .max_message = VB_MESSAGE_MAX,
                                     .window = 16384,
                                     .card_count = 1,
                                     .reads_in = 1,
                                     .has_atomics = 1,
                                     .credit_slots = 2,
                                     .lane_count = 1,
                                     .lanes = {{.size = 64, .credits = 64}}};

struct vbi_engine engine;
static vb_ep ep;
struct vbi_conn *const conn = &ep.conn;
static uint64_t heard; /* the order of the last work that was compared */

static void ignore(struct vbi_conn *any)
{
    (void)any;
}

static void ignore_link(struct vbi_conn *any, const struct vbi_link *link)
{
    (void)any, (void)link;
}

void add_link(bool resumes)
{
    struct vbi_link_plan plan = {.device = engine.domain->devices,
                                 .is_main = true,
                                 .lanes_max = 1,
                                 .max_message = VB_MESSAGE_MAX};
    struct vbi_link *link;
    assert_int_equal(vbi_link_create(&engine, &plan, &link), 0);
    assert_int_equal(vbi_link_connect(link, &offer), 0);
    link->resumes = resumes;
    vbi_conn_adopt(conn, link);
}

int open_conn(void **queues)
{
    static const struct vbi_hooks hooks = {
        .link_lost = ignore_link, .wants_rails = ignore, .ended = ignore, .destroy = ignore};
    struct vbi_tuning tuning = {.zero_copy_bytes = UINT32_MAX, .stripe_bytes = 4096};
    assert_int_equal(vbi_queues_parse(*queues ? *queues : "P,128,16,8,8", &tuning.queues), 0);
    memset(&engine, 0, sizeof engine);
    assert_int_equal(vbi_engine_open(&engine, card_open(false), &tuning, &hooks), 0);
    vbi_conn_init(conn, &engine);
    conn->ep = &ep;
    heard = 0;
    add_link(false);
    return 0;
}

int close_conn(void **unused __attribute__((unused)))
{
    vbi_conn_close(conn);
    vbi_conn_end(conn, vbi_fail(VB_ECANCELED, "closed", "the test is over"), NULL);
    vbi_engine_settle(&engine);
    vbi_conn_drop(conn);
    vbi_engine_empty(&engine);
    vbi_engine_close(&engine);
    card_require_closed();
    return 0;
}

void peer_says(const char *hex)
{
    uint8_t frame[128];
    assert_true(card_deliver(conn->links[0]->lanes->sq->qp, frame, unit_thaw(hex, frame),
                             (struct ibv_wc){0}));
    while (vbi_progress_fully(&engine))
        continue;
}

void we_say(const char *hex)
{
    uint8_t frame[128];
    struct vbi_work *work = conn->links[0]->lanes->sq->oldest;
    while (work && (work->kind != VBI_WORK_FRAME || work->order <= heard))
        work = work->next;
    if (!work) {
        fail_msg("%s was not sent", hex);
        return;
    }
    heard = work->order;
    assert_int_equal(work->sge.length, unit_thaw(hex, frame));
    assert_memory_equal(vbi_work_frame(work), frame, work->sge.length);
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
    vbi_loans_return(&engine.loans);
    assert_int_equal(vbi_events_collect(&engine, &event, 1), 1);
    assert_int_equal(event.kind, kind);
    return event;
}
