/*
 * A peer that knows the queue pair's number, PSNs and keys sends seeded nonsense. It must reach no
 * memory but what was opened to it, and every work request must still complete exactly once.
 */
#include "script_peer.h"

#include <stdlib.h>

enum {
    ROUNDS = 400,
    PACKETS = 24,
    PART = 4 * MTU,
    SECRET = 0x5e,
    NOISE = 0x11,
    REQUESTS = 3
};

/* The parts of the end's buffer. Each lies between two that nothing may touch. */
enum part {
    OPEN = 1,
    RECEIVED = 3,
    LOCAL = 5,
    PARTS = 7
};

static unsigned seed = 1;

#define PICK(...) pick((const uint64_t[]){__VA_ARGS__}, COUNT(((const uint64_t[]){__VA_ARGS__})))

static uint64_t pick(const uint64_t *values, size_t count)
{
    return values[rand_r(&seed) % count];
}

static uint8_t *part_at(const struct end *end, int part)
{
    return end->buffer + (size_t)part * PART;
}

static uint32_t expected_psn(struct end *end)
{
    struct ibv_qp_attr attr;
    CHECK_EQ(ibv_query_qp(end->qp, &attr, IBV_QP_RQ_PSN, &(struct ibv_qp_init_attr){0}), 0);
    return attr.rq_psn;
}

static void send_nonsense(struct end *end, const struct ibv_mr *open, int index)
{
    static uint8_t noise[MAX_PAYLOAD_BYTES];
    memset(noise, NOISE, sizeof(noise));
    struct packet packet =
        packet_with(end, rand_r(&seed) % OP_COUNT, index, noise,
                    PICK(0, 1, 8, MTU, MTU, MTU, MTU + 4, MAX_PAYLOAD_BYTES - 4));
    if (!(packet_traits(&packet) & PACKET_HAS_PAYLOAD))
        packet.payload_bytes = 0;
    if (packet_traits(&packet) & PACKET_RESPONSE)
        packet.psn = psn_at(rand_r(&seed) % 8);
    else if (end->qp->qp_type == IBV_QPT_RC)
        packet.psn = expected_psn(end) + PICK(0, 0, 0, 0, 1, -1, -4, 1 << 23);
    packet.address = (uintptr_t)open->addr + PICK(0, 0, 0, 8, PART - MTU, PART - 8, PART, -8, 3);
    packet.length = PICK(packet.length, packet.length, 0, 2UL * MTU, PART, PART + 1, UINT32_MAX);
    packet.rkey = PICK(open->rkey, open->rkey, open->rkey, end->mr->rkey, open->rkey + 1, 0);
    packet.invalidate_rkey = PICK(open->rkey, end->mr->rkey, UINT32_MAX);
    packet.syndrome = PICK(SYNDROME_ACK, SYNDROME_ACK, SYNDROME_NAK, rand_r(&seed) & 0xff);
    packet.swap_or_add = 1UL << 56;
    peer_send(packet);
}

static void post_work(struct end *end)
{
    for (int i = 0; i < REQUESTS; i++) {
        enum ibv_wr_opcode opcode =
            end->qp->qp_type == IBV_QPT_RC
                ? PICK(IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD)
                : IBV_WR_SEND;
        struct work work =
            work_for(end, opcode, opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? 8 : PICK(8, MTU, PART));
        work.sge.addr = (uintptr_t)part_at(end, LOCAL + 1) - work.sge.length;
        CHECK_EQ(try_post(end, work), 0);
        uint32_t length = PICK(1, MTU, PART);
        receive(end, (RECEIVED + 1UL) * PART - length, length);
    }
}

/* Returns how many packets it has sent. */
static unsigned check_answers(void)
{
    static const uint8_t secret[] = {SECRET, SECRET};
    unsigned count = 0;
    for (struct packet packet; peer_try_receive(&packet); count++)
        CHECK(!memmem(packet.payload, packet.payload_bytes, secret, sizeof(secret)));
    return count;
}

TEST(nonsense_reaches_only_open_memory_and_loses_no_completion)
{
    static uint8_t secret[PART];
    unsigned answers = 0, successes = 0;
    memset(secret, SECRET, sizeof(secret));
    for (int round = 0; round < ROUNDS; round++) {
        struct end *marker = peer_connect_end((struct end_options){.type = IBV_QPT_UD});
        struct end *end = peer_connect_end(
            (struct end_options){.type = PICK(IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD)});
        for (int part = 0; part < PARTS; part += 2)
            memcpy(part_at(end, part), secret, PART);
        end->mr = register_mr(end->device, end->buffer, BUFFER_BYTES, IBV_ACCESS_LOCAL_WRITE);
        struct ibv_mr *open = register_mr(end->device, part_at(end, OPEN), PART, ALL_ACCESS);
        post_work(end);
        for (int i = 0; i < PACKETS; i++) {
            send_nonsense(end, open, i);
            CHECK(is_empty(marker->cq));
        }
        receive(marker, 0, GRH);
        peer_send(packet_for(marker, OP_SEND_ONLY, 0));
        expect(marker, IBV_WC_SUCCESS);

        end_set_state(end, IBV_QPS_ERR);
        for (int i = 0; i < 2 * REQUESTS; i++)
            successes += next_completion(end->cq).status == IBV_WC_SUCCESS;
        CHECK(is_empty(end->cq));
        for (int part = 0; part < PARTS; part += 2)
            CHECK_MEM(part_at(end, part), secret, PART);
        answers += check_answers();
        fixture_clear();
    }
    CHECK(answers > ROUNDS && successes > ROUNDS);
}
