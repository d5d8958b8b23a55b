/* A rendezvous between two ends of the real protocol, with every kind of buffer at each. */
#include "scripted_peer.h"

enum {
    ZERO_COPY_BYTES = 2048,
    FRAME_BYTES = 1024,
    MESSAGE_BYTES = 12000,
    REGION_BYTES = 16384,
    PIECES = 5,
};

enum buffer_kind {
    PLAIN,
    REGISTERED,
    PLAIN_LIST,
    REGISTERED_LIST,
    BUFFER_KINDS
};

/* The offsets and lengths of an iovec. Only the first and the fourth are long enough for RDMA. */
static const size_t layout[PIECES][2] = {
    {8000, 5000}, {100, 1500}, {7000, 0}, {2000, 4000}, {14000, 1500}};

static struct side {
    struct end end;
    vb_mem *mem;
    uint8_t *bytes;
    struct iovec list[PIECES];
    struct vbi_op op;
} sender, receiver;

static void connect_ends(bool resumes)
{
    struct side *sides[] = {&sender, &receiver};
    for (int i = 0; i < 2; i++)
        sides[i]->end.link = memory_create(&sides[i]->end.worker, FRAME_BYTES, 8);
    for (int i = 0; i < 2; i++) {
        struct memory_link *link = sides[i]->end.link;
        link->peer = sides[!i]->end.link;
        link->base.peer = link->peer->base.own;
        link->base.resumes = resumes;
        vbi_conn_adopt(&sides[i]->end.conn, &link->base);
    }
}

static void open_side(struct side *side)
{
    end_open(&side->end, ZERO_COPY_BYTES);
    CHECK_EQ(vbi_mem_create(side->end.worker.domain, NULL, REGION_BYTES, 0, &side->mem), 0);
    side->bytes = vb_mem_base(side->mem);
    for (size_t i = 0; i < PIECES; i++)
        side->list[i] = (struct iovec){side->bytes + layout[i][0], layout[i][1]};
}

static void start_side(struct side *side, enum vbi_op_kind kind, enum buffer_kind buffer)
{
    vbi_op_init(&side->op, kind);
    side->op.len = MESSAGE_BYTES;
    side->op.mem = buffer == REGISTERED || buffer == REGISTERED_LIST ? side->mem : NULL;
    side->op.span = buffer >= PLAIN_LIST
                        ? (struct vbi_span){.iov = side->list, .iov_count = PIECES}
                        : (struct vbi_span){.base = side->bytes, .len = MESSAGE_BYTES};
    vbi_conn_submit(&side->end.conn, &side->op);
}

static void begin(enum buffer_kind from, enum buffer_kind to)
{
    open_side(&sender);
    open_side(&receiver);
    for (size_t i = 0; i < REGION_BYTES; i++)
        sender.bytes[i] = 1 + i * 7 % 251;
    connect_ends(false);
    start_side(&sender, VBI_OP_SEND, from);
    start_side(&receiver, VBI_OP_RECV, to);
}

/* Let at most @steps requests execute. Returns whether there was that much to do. */
static bool run(unsigned steps)
{
    for (unsigned turn = 0; steps; steps--, turn++) {
        vbi_progress_fully(&sender.end.worker);
        vbi_progress_fully(&receiver.end.worker);
        struct memory_link *links[] = {sender.end.link, receiver.end.link};
        if (!memory_step(links[turn % 2]) && !memory_step(links[!(turn % 2)]))
            return false;
    }
    return true;
}

static void end(void)
{
    end_close(&sender.end);
    end_close(&receiver.end);
    CHECK_EQ(memory_open_windows(), 0);
}

static void expect_delivered(void)
{
    static uint8_t sent[MESSAGE_BYTES], received[MESSAGE_BYTES];
    run(UINT32_MAX);
    CHECK(sender.op.state == VBI_OP_DONE && sender.op.status == 0);
    CHECK(receiver.op.state == VBI_OP_DONE && receiver.op.status == 0);
    vbi_span_read(&sender.op.span, 0, sent, MESSAGE_BYTES);
    vbi_span_read(&receiver.op.span, 0, received, MESSAGE_BYTES);
    CHECK_MEM(sent, received, MESSAGE_BYTES);
    size_t written = 0;
    for (size_t i = 0; i < REGION_BYTES; i++)
        written += receiver.bytes[i] != 0;
    CHECK_EQ(written, MESSAGE_BYTES);
    CHECK_EQ(memory_open_windows(), 0);
}

/* The bytes that the transport moved straight from or to @side's buffer. */
static size_t moved_in_place(const struct side *side)
{
    const struct memory_link *links[] = {sender.end.link, receiver.end.link};
    size_t total = 0;
    for (int i = 0; i < 2; i++) {
        for (const struct memory_request *entry = links[i]->history;
             entry < links[i]->history + links[i]->posted; entry++) {
            const struct vbi_request *request = &entry->request;
            if (request->window)
                continue;
            total += request->address - (uintptr_t)side->bytes < REGION_BYTES ? entry->len : 0;
            for (const struct vbi_piece *piece = request->pieces; piece < request->pieces + 2;
                 piece++)
                total += (uintptr_t)piece->bytes - (uintptr_t)side->bytes < REGION_BYTES
                             ? piece->len
                             : 0;
        }
    }
    return total;
}

TEST(each_end_that_is_registered_saves_its_own_copy)
{
    for (enum buffer_kind from = 0; from < BUFFER_KINDS; from++) {
        for (enum buffer_kind to = 0; to < BUFFER_KINDS; to++) {
            begin(from, to);
            expect_delivered();
            size_t saved = receiver.op.mem ? MESSAGE_BYTES : 0;
            if (to == REGISTERED_LIST && from != REGISTERED) /* Its short pieces come in frames. */
                saved = layout[0][1] + layout[3][1];
            CHECK_EQ(moved_in_place(&sender), sender.op.mem ? MESSAGE_BYTES : 0);
            CHECK_EQ(moved_in_place(&receiver), saved);
            end();
        }
    }
}

TEST(the_message_is_whole_wherever_its_link_breaks)
{
    for (unsigned kinds = 0; kinds < BUFFER_KINDS * BUFFER_KINDS; kinds++) {
        bool was_under_way = true;
        for (unsigned steps = 0; was_under_way; steps++) {
            begin(kinds / BUFFER_KINDS, kinds % BUFFER_KINDS);
            was_under_way = run(steps);
            memory_break(sender.end.link);
            memory_break(receiver.end.link);
            connect_ends(true);
            expect_delivered();
            end();
        }
    }
}

TEST(both_ends_finish_wherever_the_receiver_closes)
{
    for (unsigned kinds = 0; kinds < BUFFER_KINDS * BUFFER_KINDS; kinds++) {
        bool was_under_way = true;
        for (unsigned steps = 0; was_under_way; steps++) {
            begin(kinds / BUFFER_KINDS, kinds % BUFFER_KINDS);
            was_under_way = run(steps);
            vbi_conn_close(&receiver.end.conn);
            run(UINT32_MAX);
            CHECK_EQ(sender.end.conn.end.cause.code, VB_ECLOSED);
            /* Stands for the sender's BYE, since it will never answer the receiver's last requests.
             */
            vbi_conn_end(&receiver.end.conn, vbi_fail(VB_ECLOSED, "closed", "BYE"),
                         &sender.end.conn.in.next);
            CHECK(sender.op.state == VBI_OP_DONE && receiver.op.state == VBI_OP_DONE);
            CHECK(receiver.op.status < 0 || sender.op.status == 0);
            end();
        }
    }
}

TEST(neither_buffer_is_touched_after_a_rank_aborts)
{
    for (unsigned kinds = 0; kinds < 2 * BUFFER_KINDS * BUFFER_KINDS; kinds++) {
        bool was_under_way = true;
        for (unsigned steps = 0; was_under_way; steps++) {
            struct side *side = kinds % 2 ? &sender : &receiver;
            begin(kinds / 2 / BUFFER_KINDS, kinds / 2 % BUFFER_KINDS);
            sender.end.conn.rank = receiver.end.conn.rank = 1;
            was_under_way = run(steps);
            vbi_conn_fail(&side->end.conn, vbi_fail(VB_ETIMEDOUT, "timeout", "too late"));
            CHECK_EQ(side->op.state, VBI_OP_DONE);
            connect_ends(true);
            run(UINT32_MAX);
            CHECK_EQ(moved_in_place(&sender) + moved_in_place(&receiver), 0);
            CHECK(sender.op.state == VBI_OP_DONE && receiver.op.state == VBI_OP_DONE);
            CHECK(sender.end.conn.state == VBI_ESTABLISHED &&
                  receiver.end.conn.state == VBI_ESTABLISHED);
            end();
        }
    }
}
