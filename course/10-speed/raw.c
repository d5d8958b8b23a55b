/* Time two variants of a transfer that differ in one field, alternately, and print the ratio. */
#include "../helloib.h"

enum {
    BURST = 16, /* requests between two waits */
    PAIRS = 101 /* of runs; the median ratio is printed */
};

/* All zero is the baseline: 32-byte RDMA WRITEs, each posted alone and each signalled. */
struct variant {
    bool few_signals, chained, inlined, whole, gathered;
    bool sends, reads, deep_reads, small_mtu, events, registers;
};

static const struct {
    const char *change;
    struct variant from, to;
} experiments[] = {
    {"nothing (the noise)", {0}, {0}},
    {"sge.length: 16 x 32 bytes -> 1 x 512", {0}, {.whole = true}},
    {"send_flags: signal all -> 1 in 16", {0}, {.few_signals = true}},
    {"send_flags: add IBV_SEND_INLINE", {0}, {.inlined = true}},
    {"next: 16 calls -> 1 chain", {0}, {.chained = true}},
    {"num_sge: 2 -> 1", {.gathered = true}, {0}},
    {"opcode: SEND -> RDMA_WRITE", {.sends = true}, {0}},
    {"lkey: register each time -> once", {.registers = true}, {0}},
    {"channel: events -> polling", {.sends = true, .events = true}, {.sends = true}},
    {"path_mtu: 256 -> the port's", {.whole = true, .small_mtu = true}, {.whole = true}},
    {"max_rd_atomic: 1 -> the card's", {.reads = true}, {.reads = true, .deep_reads = true}},
};

static struct node node;
static struct ibv_mr *target;

static struct ibv_qp *connect_to_self(struct variant *variant)
{
    struct ibv_qp_init_attr attr = {
        .qp_type = IBV_QPT_RC,
        .send_cq = node.sent,
        .recv_cq = node.received,
        .cap = {BURST, BURST, .max_send_sge = 2, .max_recv_sge = 1, .max_inline_data = 32},
    };
    struct ibv_qp *qp = ibv_create_qp(node.pd, &attr);
    if (!qp) { /* No query gives the inline limit: creation just fails above it. */
        attr.cap.max_inline_data = variant->inlined = 0;
        qp = NEW(ibv_create_qp(node.pd, &attr));
    }
    struct node tuned = node;
    int in = node.limits.max_qp_rd_atom, out = node.limits.max_qp_init_rd_atom;
    if (variant->deep_reads)
        tuned.address.reads = in < out ? in : out;
    if (variant->small_mtu)
        tuned.address.mtu = IBV_MTU_256;
    connect_qp(&tuned, init_qp(&node, qp), address_of(&tuned, qp));
    return qp;
}

static void collect(struct ibv_cq *cq, int count)
{
    struct ibv_wc wc[BURST];
    for (int got; count > 0; count -= got)
        if ((got = ibv_poll_cq(cq, BURST, wc)) < 0 || (got && wc[got - 1].status))
            die("collect", "a request failed");
}

/* Move 512 bytes, and wait until they have arrived. */
static void burst(struct ibv_qp *qp, struct variant variant)
{
    int count = variant.whole ? 1 : BURST, size = 512 / count,
        piece = variant.gathered ? size / 2 : size;
    struct ibv_mr *mr = variant.registers ? NEW(ibv_reg_mr(node.pd, node.memory, 512, 0)) : node.mr;
    struct ibv_sge sge[BURST][2];
    struct ibv_send_wr wr[BURST], *bad;

    for (int i = 0; i < count; i++) {
        bool last = i == count - 1;
        sge[i][0] = (struct ibv_sge){(uintptr_t)node.memory + size * i, piece, mr->lkey};
        sge[i][1] = (struct ibv_sge){sge[i][0].addr + 1024, piece, mr->lkey};
        wr[i] = (struct ibv_send_wr){
            .next = variant.chained && !last ? &wr[i + 1] : NULL,
            .sg_list = sge[i],
            .num_sge = size / piece,
            .opcode = variant.reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
            .send_flags = variant.few_signals && !last ? 0 : IBV_SEND_SIGNALED,
            .wr.rdma = {(uintptr_t)target->addr + size * i, target->rkey},
        };
        wr[i].send_flags |= variant.inlined ? IBV_SEND_INLINE : 0;
        if (variant.sends) {
            wr[i].opcode = IBV_WR_SEND;
            post_receive(&node, qp, node.memory + 512 + size * i, size);
        }
    }

    if (variant.events)
        TRY(ibv_req_notify_cq(node.received, 0));
    for (int i = 0; i < (variant.chained ? 1 : count); i++)
        TRY(ibv_post_send(qp, &wr[i], &bad));
    if (variant.events) {
        struct ibv_cq *cq;
        void *unused;
        TRY(ibv_get_cq_event(node.channel, &cq, &unused));
        ibv_ack_cq_events(cq, 1);
    }
    collect(node.sent, variant.few_signals ? 1 : count);
    collect(node.received, variant.sends ? count : 0);
    if (variant.registers)
        TRY(ibv_dereg_mr(mr));
}

static double time_bursts(struct ibv_qp *qp, struct variant variant)
{
    double start = seconds();
    for (int i = 0; i < 10; i++)
        burst(qp, variant);
    return seconds() - start;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Alternate short runs, so that a busy machine slows both variants alike. */
static double speed_up(struct variant from, struct variant to)
{
    struct ibv_qp *before = connect_to_self(&from), *after = connect_to_self(&to);
    double ratios[PAIRS];

    for (int i = 0; i < PAIRS; i++) {
        ratios[i] = time_bursts(before, from);
        ratios[i] /= time_bursts(after, to);
    }
    TRY(ibv_destroy_qp(before));
    TRY(ibv_destroy_qp(after));
    qsort(ratios, PAIRS, sizeof *ratios, ascending);
    return ratios[PAIRS / 2];
}

int main(void)
{
    node = open_node();
    target =
        NEW(ibv_reg_mr(node.pd, node.memory + 4096, 512,
                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ));
    printf("Speed-ups on %s\n", getenv("VERBENA_FABRIC") ? "the software fabric, which is no card"
                                                         : node.card->device->name);

    for (size_t i = 0; i < sizeof experiments / sizeof *experiments; i++)
        printf("%-38s %.2fx\n", experiments[i].change,
               speed_up(experiments[i].from, experiments[i].to));
    TRY(ibv_dereg_mr(target));
    close_node(&node);
}
