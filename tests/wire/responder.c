/* How the responder answers each packet, in sequence or not, and what it lets a peer touch. */
#include "script_peer.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static uint8_t data[4 * MTU];
static const uint8_t zeros[4 * MTU];

SETUP(fill_data)
{
    fill(data, sizeof(data), 7);
}

/* The answer for packet @index, which may follow only ACKs of earlier ones. */
static struct packet await_answer(int index, enum packet_operation operation, uint8_t syndrome)
{
    struct packet packet = peer_receive();
    while (packet.psn != psn_at(index) && packet.operation == OP_ACKNOWLEDGE &&
           packet.syndrome == SYNDROME_ACK)
        packet = peer_receive();
    CHECK_EQ(packet.psn, psn_at(index));
    CHECK_EQ(packet.operation, operation);
    CHECK_EQ(packet.syndrome, syndrome);
    return packet;
}

static struct packet await_ack(int index, uint8_t syndrome)
{
    return await_answer(index, OP_ACKNOWLEDGE, syndrome);
}

/* Send part @part of the data as packet @index. */
static void send_part(struct end *end, enum packet_operation operation, int index, int part)
{
    peer_send(packet_with(end, operation, index, data + (size_t)part * MTU, MTU));
}

/* Returns once all that was sent before has been handled. */
static void await_handling(void)
{
    struct end *other = peer_connect_end((struct end_options){.type = IBV_QPT_UD});
    receive(other, 0, GRH);
    peer_send(packet_for(other, OP_SEND_ONLY, 0));
    expect(other, IBV_WC_SUCCESS);
}

TEST(a_gap_gets_one_nak_and_another_if_the_retransmission_is_lost_too)
{
    struct end *end = peer_connect_end((struct end_options){0});
    receive(end, 0, sizeof(data));
    send_part(end, OP_SEND_FIRST, 0, 0);
    for (int round = 0; round < 2; round++) {
        send_part(end, OP_SEND_MIDDLE, 2, 2);
        send_part(end, OP_SEND_LAST, 3, 3);
        await_ack(1, SYNDROME_SEQUENCE_ERROR);
    }
    send_part(end, OP_SEND_MIDDLE, 1, 1);
    send_part(end, OP_SEND_MIDDLE, 2, 2);
    send_part(end, OP_SEND_LAST, 3, 3);
    CHECK_EQ(await_ack(3, SYNDROME_ACK).msn, 1);
    CHECK_EQ(expect(end, IBV_WC_SUCCESS).byte_len, sizeof(data));
    CHECK_MEM(end->buffer, data, sizeof(data));
}

TEST(a_duplicate_is_acknowledged_and_not_executed)
{
    struct end *end = peer_connect_end((struct end_options){0});
    receive(end, MTU, MTU);
    receive(end, MTU, MTU);
    send_part(end, OP_WRITE_ONLY, 0, 0);
    send_part(end, OP_SEND_ONLY, 1, 1);
    await_ack(1, SYNDROME_ACK);
    expect(end, IBV_WC_SUCCESS);
    send_part(end, OP_WRITE_MIDDLE, -1, 2);
    await_ack(1, SYNDROME_ACK);
    send_part(end, OP_WRITE_ONLY, 0, 2);
    await_ack(1, SYNDROME_ACK);
    send_part(end, OP_SEND_ONLY, 1, 2);
    await_ack(1, SYNDROME_ACK);
    CHECK(is_empty(end->cq));
    CHECK_MEM(end->buffer, data, 2UL * MTU);
}

TEST(a_duplicate_atomic_gets_the_first_result)
{
    struct end *end = peer_connect_end((struct end_options){0});
    for (int i = 0; i < 6; i++) {
        struct packet add = packet_for(end, OP_FETCH_ADD, i % 3);
        add.swap_or_add = 5;
        peer_send(add);
        CHECK_EQ(await_answer(i % 3, OP_ATOMIC_ACKNOWLEDGE, SYNDROME_ACK).original, i % 3 * 5);
    }
    CHECK_EQ(*(uint64_t *)end->buffer, 15);
}

/* rxe would complete the atomic, with no result. */
TEST(no_plain_ack_names_an_atomic)
{
    struct end *end = peer_connect_end((struct end_options){0});
    peer_send(packet_for(end, OP_WRITE_ONLY, 0));
    peer_send(packet_for(end, OP_FETCH_ADD, 1));
    await_answer(1, OP_ATOMIC_ACKNOWLEDGE, SYNDROME_ACK);
    peer_send(packet_for(end, OP_WRITE_ONLY, 0));
    CHECK_EQ(peer_receive().psn, psn_at(0));
}

TEST(a_duplicate_read_is_answered_while_its_key_lasts_and_then_ignored)
{
    struct end *end = peer_connect_end((struct end_options){0});
    struct packet read = packet_for(end, OP_READ_REQUEST, 0), rest = read;
    memcpy(end->buffer, data, sizeof(data));
    read.length = MTU + 3;
    peer_send(read);
    CHECK_MEM(await_answer(0, OP_READ_RESPONSE_FIRST, SYNDROME_ACK).payload, data, MTU);
    CHECK_EQ(await_answer(1, OP_READ_RESPONSE_LAST, SYNDROME_ACK).payload_bytes, 3);
    rest.psn = psn_at(1);
    rest.address += MTU;
    rest.length = 3;
    peer_send(rest);
    CHECK_MEM(await_answer(1, OP_READ_RESPONSE_ONLY, SYNDROME_ACK).payload, data + MTU, 3);

    struct packet empty_write = packet_for(end, OP_WRITE_ONLY, 2);
    fixture_destroy(end->mr);
    peer_send(read);
    peer_send(empty_write);
    await_ack(2, SYNDROME_ACK);
}

TEST(without_a_receive_it_sends_its_rnr_timer_and_drops_what_follows)
{
    struct end *end = peer_connect_end((struct end_options){0});
    send_part(end, OP_SEND_FIRST, 0, 0);
    send_part(end, OP_SEND_LAST, 1, 1);
    await_ack(0, SYNDROME_RNR | end->attr.min_rnr_timer);
    await_handling();
    receive(end, 0, 2 * MTU);
    send_part(end, OP_SEND_FIRST, 0, 0);
    send_part(end, OP_SEND_LAST, 1, 1);
    await_ack(1, SYNDROME_ACK);
    CHECK_EQ(expect(end, IBV_WC_SUCCESS).byte_len, 2 * MTU);
}

TEST(a_packet_that_does_not_fit_its_message_stops_the_queue_pair_and_stores_nothing)
{
    static const struct {
        enum packet_operation operation;
        uint32_t bytes, length;
        uint8_t syndrome;
    } cases[] = {
        {OP_WRITE_MIDDLE, MTU, 0, SYNDROME_INVALID_REQUEST},
        {OP_SEND_LAST, 8, 0, SYNDROME_INVALID_REQUEST},
        {OP_SEND_FIRST, MTU - 4, 0, SYNDROME_INVALID_REQUEST},
        {OP_SEND_ONLY, MTU + 4, 0, SYNDROME_INVALID_REQUEST},
        {OP_WRITE_ONLY, 8, 4, SYNDROME_INVALID_REQUEST},
        {OP_WRITE_ONLY, 8, 0, SYNDROME_INVALID_REQUEST},
        {OP_WRITE_FIRST, MTU, MTU, SYNDROME_INVALID_REQUEST},
        {OP_WRITE_FIRST, MTU, BUFFER_BYTES + 1, SYNDROME_ACCESS_ERROR},
        {OP_READ_REQUEST, 0, BUFFER_BYTES + 1, SYNDROME_ACCESS_ERROR},
        {OP_READ_REQUEST, 0, UINT32_MAX, SYNDROME_INVALID_REQUEST},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct end *end = peer_connect_end((struct end_options){0});
        struct packet packet = packet_with(end, cases[i].operation, 0, data, cases[i].bytes);
        packet.length = cases[i].length;
        receive(end, 0, sizeof(data));
        peer_send(packet);
        await_ack(0, cases[i].syndrome);
        expect(end, IBV_WC_WR_FLUSH_ERR);
        CHECK_MEM(end->buffer, zeros, sizeof(zeros));
    }
}

TEST(only_the_connected_address_service_and_partition_are_heard)
{
    struct end *end = peer_connect_end((struct end_options){0});
    struct pair local = pair_connect((struct end_options){0});
    struct packet write = packet_with(end, OP_WRITE_ONLY, 0, data, 8), other = write;
    stranger_send(write);
    other.service = SERVICE_UC;
    peer_send(other);
    other = write;
    other.pkey = 0x8001;
    peer_send(other);
    send_part(local.a, OP_WRITE_ONLY, 0, 0);
    peer_send(packet_for(end, OP_WRITE_ONLY, 0));
    await_ack(0, SYNDROME_ACK);
    await_handling();
    CHECK_MEM(end->buffer, zeros, 8);
    CHECK_MEM(local.a->buffer, zeros, 8);
    exchange(local.b, local.a, 100);
}

TEST(a_receive_that_is_half_filled_is_flushed_or_goes_back_to_its_srq)
{
    struct end *end = peer_connect_end((struct end_options){0});
    receive(end, 0, sizeof(data));
    send_part(end, OP_SEND_FIRST, 0, 0);
    await_handling();
    end_set_state(end, IBV_QPS_ERR);
    expect(end, IBV_WC_WR_FLUSH_ERR);

    struct end_options options = {.srq = create_srq(device_open(0), 2)};
    struct end *first = peer_connect_end(options), *second = peer_connect_end(options);
    receive(second, 0, 2 * MTU);
    receive(second, 2UL * MTU, 2 * MTU);
    send_part(first, OP_SEND_FIRST, 0, 0);
    send_part(second, OP_SEND_ONLY, 0, 1);
    CHECK_EQ(expect(second, IBV_WC_SUCCESS).wr_id, 2 * MTU);
    await_ack(0, SYNDROME_ACK);
    fixture_destroy(first->qp);
    do
        send_part(second, OP_SEND_ONLY, 1, 1);
    while (peer_receive().syndrome != SYNDROME_ACK);
    CHECK_EQ(expect(second, IBV_WC_SUCCESS).wr_id, 0);
}

TEST(uc_drops_a_message_with_a_gap_and_uses_its_receive_for_the_next)
{
    struct end *end = peer_connect_end((struct end_options){.type = IBV_QPT_UC});
    receive(end, 0, sizeof(data));
    send_part(end, OP_SEND_FIRST, 0, 3);
    send_part(end, OP_SEND_LAST, 2, 3);
    send_part(end, OP_SEND_FIRST, 3, 3);
    send_part(end, OP_SEND_FIRST, 9, 0);
    send_part(end, OP_SEND_LAST, 10, 1);
    CHECK_EQ(expect(end, IBV_WC_SUCCESS).byte_len, 2 * MTU);
    CHECK_MEM(end->buffer, data, 2UL * MTU);
    CHECK(!peer_try_receive(&(struct packet){0}));
}

TEST(a_datagram_needs_the_qkey_and_tells_where_it_came_from)
{
    struct end *end = peer_connect_end((struct end_options){.type = IBV_QPT_UD});
    struct packet datagram = packet_with(end, OP_SEND_ONLY, 0, data, 5), other = datagram;
    receive(end, 0, MTU);
    other.payload_bytes = 1;
    other.qkey = QKEY + 1;
    peer_send(other);
    other.qkey = 1U << 31;
    peer_send(other);
    stranger_send(datagram);
    struct ibv_wc wc = expect(end, IBV_WC_SUCCESS);
    CHECK(wc.byte_len == GRH + 5 && wc.src_qp == PEER_QPN);
    struct ibv_ah_attr back;
    CHECK_EQ(ibv_init_ah_from_wc(end->device->context, 1, &wc, (void *)end->buffer, &back), 0);
    CHECK_MEM(&back.grh.dgid.raw[10], "\xff\xff\x7f\0\0\3", 6);
}

/* A poll that spins holds the ACK back for a reply, which never comes. */
TEST(a_message_is_acknowledged_though_its_receiver_is_killed_at_once)
{
    enum {
        LAST = 200
    };
    peer_create_end((struct end_options){0});
    pid_t child = fork();
    if (!child) {
        fixture_forget();
        struct end *end = peer_connect_end((struct end_options){0});
        for (int i = 0; i <= LAST; i++) {
            struct ibv_wc wc;
            struct packet ack;
            receive(end, 0, 0);
            for (int poll = 0; poll < 20; poll++)
                CHECK(is_empty(end->cq));
            while (peer_try_receive(&ack))
                continue;
            peer_send(packet_for(end, OP_SEND_ONLY, i));
            while (!ibv_poll_cq(end->cq, 1, &wc))
                continue;
        }
        raise(SIGKILL);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    await_ack(LAST, SYNDROME_ACK);
}

/* The fabric does not see a raw mprotect(), so storing the second message kills the process. */
TEST(a_message_is_not_acknowledged_if_its_receiver_dies_before_it_is_stored)
{
    peer_create_end((struct end_options){0});
    pid_t child = fork();
    if (!child) {
        fixture_forget();
        struct end *end = peer_connect_end((struct end_options){.in_file = true});
        receive(end, 0, MTU);
        receive(end, 0, MTU);
        send_part(end, OP_SEND_ONLY, 0, 0);
        expect(end, IBV_WC_SUCCESS);
        await_ack(0, SYNDROME_ACK);
        signal(SIGSEGV, SIG_DFL);
        OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
        OK(syscall(SYS_mprotect, end->buffer, MTU, PROT_READ));
        send_part(end, OP_SEND_ONLY, 1, 1);
        expect(end, IBV_WC_SUCCESS);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    for (uint32_t psn; (psn = peer_receive().psn) != psn_at(0);)
        CHECK(psn != psn_at(1));
}
