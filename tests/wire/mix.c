/*
 * A seeded mixture of every RC operation, in both directions at once, between two processes that
 * may have different devices. Each knows the other's plan from the seed, so it checks every byte,
 * the order of completions, and that each atomic operation ran once.
 *
 * usage: wire_mix --role first|second SOCKET-PATH
 * TEST_SEED and TEST_ROUNDS must be the same for both.
 */
#include "verbs/child.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* An end's buffer has a counter, an area for its own requests, and an area for its peer's. */
enum {
    OPERATIONS = 48, /* in a round */
    AREA = 1 << 20,
    LOCAL = 64,
    REMOTE = LOCAL + AREA,
    GAP = 16, /* at least half of it lies between two slots, and must stay untouched */
    UNTOUCHED = 0xee,
    INLINE_BYTES = 64
};

struct operation {
    enum ibv_wr_opcode opcode;
    uint32_t length, pattern, flags;
    uint32_t slot;        /* its offset in the requester's local area */
    uint32_t remote_slot; /* and in the responder's remote one */
    uint64_t operand, swap, old;
};

struct plan {
    unsigned short random[3];
    uint64_t counter; /* the responder's, after these operations */
    struct operation operations[OPERATIONS];
};

static uint32_t mtu;

static uint32_t below(struct plan *plan, uint32_t limit)
{
    return nrand48(plan->random) % limit;
}

static bool is_atomic(const struct operation *op)
{
    return op->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || op->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static bool is_write(const struct operation *op)
{
    return op->opcode == IBV_WR_RDMA_WRITE || op->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool is_send(const struct operation *op)
{
    return op->opcode == IBV_WR_SEND || op->opcode == IBV_WR_SEND_WITH_IMM;
}

static bool takes_receive(const struct operation *op)
{
    return is_send(op) || op->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static uint32_t choose_length(struct plan *plan)
{
    uint32_t kind = below(plan, 32);
    if (kind < 12)
        return below(plan, kind < 4 ? 5 : 200);
    if (kind < 22) {
        uint32_t packets = 1 + below(plan, 4);
        return packets * mtu - 1 + below(plan, 3);
    }
    return below(plan, (kind < 31 ? 12 : 200) * mtu);
}

static void plan_atomic(struct plan *plan, struct operation *op)
{
    op->length = sizeof(uint64_t);
    op->old = plan->counter;
    op->swap = (uint64_t)below(plan, INT32_MAX) << 20;
    if (op->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        op->operand = op->swap + 1;
        plan->counter += op->operand;
    } else {
        op->operand = plan->counter + !below(plan, 4);
        plan->counter = op->operand == op->old ? op->swap : op->old;
    }
}

static void plan_round(struct plan *plan)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND,
                                                 IBV_WR_SEND_WITH_IMM,
                                                 IBV_WR_RDMA_WRITE,
                                                 IBV_WR_RDMA_WRITE_WITH_IMM,
                                                 IBV_WR_RDMA_READ,
                                                 IBV_WR_RDMA_READ,
                                                 IBV_WR_ATOMIC_FETCH_AND_ADD,
                                                 IBV_WR_ATOMIC_CMP_AND_SWP};
    uint32_t used = 0;
    for (unsigned i = 0; i < OPERATIONS; i++) {
        struct operation *op = &plan->operations[i];
        *op = (struct operation){.opcode = opcodes[below(plan, COUNT(opcodes))]};
        op->pattern = below(plan, INT32_MAX);
        op->slot = op->remote_slot = used + (is_atomic(op) ? 0 : below(plan, 8));
        op->length = choose_length(plan);
        /* A read of what was just written must see all of it. */
        if (op->opcode == IBV_WR_RDMA_READ && i && is_write(op - 1) && op[-1].length < AREA / 64) {
            op->remote_slot = op[-1].slot;
            op->length = op[-1].length;
            op->pattern = op[-1].pattern;
        }
        if (used + op->length > AREA - OPERATIONS * 2 * GAP)
            op->length %= 8;
        if (is_atomic(op))
            plan_atomic(plan, op);
        if (below(plan, 3) || i == OPERATIONS - 1)
            op->flags |= IBV_SEND_SIGNALED;
        if (!below(plan, 16))
            op->flags |= IBV_SEND_FENCE;
        if ((is_send(op) || is_write(op)) && op->length <= INLINE_BYTES && below(plan, 2))
            op->flags |= IBV_SEND_INLINE;
        used += (op->length + GAP + 7) & ~7U;
    }
}

static void prepare_memory(struct end *end, const struct plan *own, const struct plan *other)
{
    memset(end->buffer + LOCAL, UNTOUCHED, (size_t)2 * AREA);
    for (unsigned i = 0; i < OPERATIONS; i++) {
        const struct operation *op = &own->operations[i];
        if (is_send(op) || is_write(op))
            fill(end->buffer + LOCAL + op->slot, op->length, op->pattern);
        op = &other->operations[i];
        if (op->opcode == IBV_WR_RDMA_READ && op->remote_slot == op->slot)
            fill(end->buffer + REMOTE + op->slot, op->length, op->pattern);
    }
}

static void post_receives(struct end *end, const struct plan *other, unsigned from, unsigned to)
{
    for (const struct operation *op = other->operations + from; op < other->operations + to; op++)
        if (takes_receive(op))
            receive(end, REMOTE + op->slot, op->length + GAP / 2);
}

static void post_operation(struct end *end, const struct operation *op, unsigned index)
{
    struct work work = work_for(end, op->opcode, op->length);
    uint64_t local = (uintptr_t)end->buffer + LOCAL + op->slot;
    uint32_t head = is_atomic(op) || op->length < 2 ? 0 : op->pattern % op->length;
    struct ibv_sge list[] = {{local, head, end->mr->lkey},
                             {local + head, op->length - head, end->mr->lkey}};
    work.wr.sg_list = list + !head;
    work.wr.num_sge = !!head + !!op->length;
    work.wr.wr_id = index;
    /* While a fenced request waits, rxe 6.1 retransmits nothing, even to another rxe. */
    work.wr.send_flags = on_rxe() ? op->flags & ~IBV_SEND_FENCE : op->flags;
    work.wr.imm_data = htonl(op->pattern);
    if (is_atomic(op)) {
        work.wr.wr.atomic.compare_add = op->operand;
        work.wr.wr.atomic.swap = op->swap;
    } else {
        work.wr.wr.rdma.remote_addr += REMOTE + op->remote_slot;
    }
    CHECK_EQ(try_post(end, work), 0);
}

static void check_slot(const uint8_t *slot, const struct operation *op)
{
    if (!is_filled(slot, op->length, op->pattern) || slot[op->length] != UNTOUCHED)
        FAIL("opcode %d moved its %u bytes wrongly", op->opcode, op->length);
}

static void check_result(struct end *end, const struct operation *op)
{
    const uint8_t *slot = end->buffer + LOCAL + op->slot;
    if (is_atomic(op))
        CHECK_EQ(*(const uint64_t *)slot, op->old);
    else
        check_slot(slot, op);
}

/* These two take the index after the last completion's, and return the index after this one's. */
static unsigned check_request(struct end *end, const struct plan *own, unsigned next,
                              const struct ibv_wc *wc)
{
    CHECK(next < OPERATIONS);
    do
        check_result(end, &own->operations[next]);
    while (!(own->operations[next++].flags & IBV_SEND_SIGNALED));
    CHECK_EQ(wc->wr_id, next - 1);
    return next;
}

static unsigned next_receive(const struct plan *other, unsigned next)
{
    while (next < OPERATIONS && !takes_receive(&other->operations[next]))
        next++;
    return next;
}

static unsigned check_receive(struct end *end, const struct plan *other, unsigned next,
                              const struct ibv_wc *wc)
{
    CHECK(next < OPERATIONS);
    const struct operation *op = &other->operations[next];
    CHECK_EQ(wc->wr_id, REMOTE + op->slot);
    CHECK_EQ(wc->opcode, is_send(op) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
    CHECK_EQ(wc->byte_len, op->length);
    CHECK_EQ(!!(wc->wc_flags & IBV_WC_WITH_IMM), op->opcode != IBV_WR_SEND);
    if (op->opcode != IBV_WR_SEND)
        CHECK_EQ(ntohl(wc->imm_data), op->pattern);
    check_slot(end->buffer + REMOTE + op->slot, op);
    return next + 1;
}

static void check_completions(struct end *end, const struct plan *own, const struct plan *other)
{
    unsigned request = 0, arrival = next_receive(other, 0);
    while (request < OPERATIONS || arrival < OPERATIONS) {
        struct ibv_wc wc;
        for (uint64_t since_ms = now_ms(); ibv_poll_cq(end->cq, 1, &wc) != 1;)
            if (!keep_waiting(since_ms))
                FAIL("of %d, request %u and the peer's %u are overdue", OPERATIONS, request,
                     arrival);
        CHECK_STR(ibv_wc_status_str(wc.status), "success");
        if (wc.opcode & IBV_WC_RECV)
            arrival = next_receive(other, check_receive(end, other, arrival, &wc));
        else
            request = check_request(end, own, request, &wc);
    }
}

static void run_round(int socket, struct end *end, const struct plan *own, const struct plan *other)
{
    prepare_memory(end, own, other);
    /* The later receives are late, so that some requests may meet an RNR NAK. */
    post_receives(end, other, 0, OPERATIONS / 4);
    socket_barrier(socket);
    for (unsigned i = 0; i < OPERATIONS; i++)
        post_operation(end, &own->operations[i], i);
    post_receives(end, other, OPERATIONS / 4, OPERATIONS);
    check_completions(end, own, other);
    socket_barrier(socket);

    CHECK(is_empty(end->cq));
    CHECK_EQ(*(uint64_t *)end->buffer, other->counter);
    for (const struct operation *op = other->operations; op < other->operations + OPERATIONS; op++)
        if (!is_atomic(op) && op->remote_slot == op->slot)
            check_slot(end->buffer + REMOTE + op->slot, op);
}

static unsigned setting(const char *name, unsigned otherwise)
{
    const char *text = getenv(name);
    return text ? strtoul(text, NULL, 10) : otherwise;
}

static void run(int socket, unsigned short side)
{
    unsigned seed = setting("TEST_SEED", 1), rounds = setting("TEST_ROUNDS", 20);
    struct end *end = end_create((struct end_options){.depth = OPERATIONS, .bytes = REMOTE + AREA});
    end->attr.path_mtu = end->device->port.active_mtu;
    end->attr.timeout = 16;
    end->attr.retry_cnt = 7;
    mtu = 128U << end->attr.path_mtu;
    connect_over(socket, end);

    struct plan own = {.random = {side, seed, seed >> 16}};
    struct plan other = {.random = {!side, seed, seed >> 16}};
    printf("TEST_SEED=%u\n", seed);
    fflush(stdout);
    for (unsigned round = 0; round < rounds; round++) {
        plan_round(&own);
        plan_round(&other);
        run_round(socket, end, &own, &other);
    }
    printf("%u operations each way were verified\n", rounds * OPERATIONS);
}

static struct sockaddr_un meeting_place(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", role_argument);
    return address;
}

ROLE(first)
{
    struct sockaddr_un address = meeting_place();
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(listen(listener, 1) == 0);
    int connection = accept(listener, NULL, NULL);
    unlink(address.sun_path);
    run(connection, 0);
}

ROLE(second)
{
    struct sockaddr_un address = meeting_place();
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    AWAIT(connect(connection, (struct sockaddr *)&address, sizeof address) == 0);
    run(connection, 1);
}
