/* What the requester sends, and how it takes each answer. A probe may repeat a packet at any time.
 */
#include "script_peer.h"

enum {
    FIRST_WINDOW = 32,
    READ_PACKETS = 32
};

static uint8_t data[64 * MTU];

SETUP(fill_data)
{
    fill(data, sizeof(data), 7);
}

/* Packet @index, which may follow repeats of earlier ones but no later one. */
static struct packet await_packet(int index, enum packet_operation operation)
{
    struct packet packet = peer_receive();
    for (; packet.psn != psn_at(index); packet = peer_receive())
        CHECK_RANGE((psn_at(index) - packet.psn) & 0xffffff, 1, index);
    CHECK_EQ(packet.operation, operation);
    return packet;
}

static void send_response(struct end *end, enum packet_operation operation, int index, int part)
{
    peer_send(packet_with(end, operation, index, data + (size_t)part * MTU, MTU));
}

TEST(a_write_is_cut_at_the_mtu_and_completes_with_its_ack)
{
    struct end *end = peer_connect_end((struct end_options){0});
    struct work work = work_for(end, IBV_WR_RDMA_WRITE_WITH_IMM, 2 * MTU + 1);
    memcpy(end->buffer, data, 3UL * MTU);
    work.wr.imm_data = 77;
    work.wr.send_flags |= IBV_SEND_SOLICITED;
    CHECK_EQ(try_post(end, work), 0);

    struct packet packet = await_packet(0, OP_WRITE_FIRST);
    CHECK(packet.address == PEER_BUFFER && packet.rkey == PEER_RKEY && !packet.is_solicited);
    CHECK_EQ(packet.length, 2 * MTU + 1);
    CHECK_MEM(await_packet(1, OP_WRITE_MIDDLE).payload, data + MTU, MTU);
    packet = await_packet(2, OP_WRITE_LAST_IMMEDIATE);
    CHECK(packet.payload_bytes == 1 && packet.immediate == 77);
    CHECK(packet.wants_ack && packet.is_solicited);

    peer_acknowledge(end, SYNDROME_ACK, 1);
    await_packet(2, OP_WRITE_LAST_IMMEDIATE);
    CHECK(is_empty(end->cq));
    peer_acknowledge(end, SYNDROME_ACK, 2);
    expect(end, IBV_WC_SUCCESS);
}

TEST(no_more_than_a_window_is_in_flight)
{
    struct end *end = peer_connect_end((struct end_options){0});
    post(end, IBV_WR_SEND, (FIRST_WINDOW + 2) * MTU);
    for (int i = 0; i < FIRST_WINDOW; i++)
        CHECK_EQ(peer_receive().psn, psn_at(i));
    struct packet probe = peer_receive();
    CHECK(probe.psn == psn_at(0) && probe.wants_ack);
    peer_acknowledge(end, SYNDROME_ACK, FIRST_WINDOW - 1);
    await_packet(FIRST_WINDOW, OP_SEND_MIDDLE);
    await_packet(FIRST_WINDOW + 1, OP_SEND_LAST);
}

TEST(a_sequence_nak_acknowledges_what_is_before_it_and_has_the_rest_sent_again)
{
    struct end *end = peer_connect_end((struct end_options){0});
    memcpy(end->buffer, data, 3UL * MTU);
    post(end, IBV_WR_SEND, 1);
    await_packet(0, OP_SEND_ONLY);
    peer_acknowledge(end, SYNDROME_ACK, 0);
    expect(end, IBV_WC_SUCCESS);
    struct work first = work_for(end, IBV_WR_SEND, 1), second = work_for(end, IBV_WR_SEND, 3 * MTU);
    second.wr.sg_list = &second.sge;
    first.wr.next = &second.wr;
    CHECK_EQ(try_post(end, first), 0);
    for (int i = 1; i <= 4; i++)
        await_packet(i, (enum packet_operation[]){OP_SEND_ONLY, OP_SEND_FIRST, OP_SEND_MIDDLE,
                                                  OP_SEND_LAST}[i - 1]);

    peer_acknowledge(end, SYNDROME_SEQUENCE_ERROR, 3);
    CHECK_EQ(expect(end, IBV_WC_SUCCESS).byte_len, 1);
    CHECK_MEM(await_packet(3, OP_SEND_MIDDLE).payload, data + MTU, MTU);
    peer_acknowledge(end, SYNDROME_ACK, 3);
    await_packet(4, OP_SEND_LAST);
    peer_acknowledge(end, SYNDROME_ACK, 4);
    CHECK_EQ(expect(end, IBV_WC_SUCCESS).byte_len, 3 * MTU);
}

TEST(answers_to_nothing_that_was_sent_or_from_a_stranger_are_ignored)
{
    struct end *end = peer_connect_end((struct end_options){0});
    post(end, IBV_WR_SEND, 1);
    await_packet(0, OP_SEND_ONLY);
    peer_acknowledge(end, SYNDROME_ACK, 1);
    peer_acknowledge(end, SYNDROME_ACK, -1);
    peer_acknowledge(end, SYNDROME_ACCESS_ERROR, 1);
    stranger_send(packet_for(end, OP_ACKNOWLEDGE, 0));
    peer_acknowledge(end, SYNDROME_OPERATION_ERROR, 0);
    expect(end, IBV_WC_REM_OP_ERR);
}

TEST(a_long_read_is_asked_for_in_parts_within_max_rd_atomic)
{
    struct end *end = peer_create_end((struct end_options){0});
    end->attr.max_rd_atomic = 1;
    end_start(end);
    post(end, IBV_WR_RDMA_READ, (READ_PACKETS + 1) * MTU);
    CHECK_EQ(await_packet(0, OP_READ_REQUEST).length, READ_PACKETS * MTU);
    CHECK_EQ(await_packet(0, OP_READ_REQUEST).length, MTU); /* a probe */
    for (int i = 0; i < READ_PACKETS; i++)
        send_response(end, OP_READ_RESPONSE_MIDDLE, i, i);
    struct packet packet = await_packet(READ_PACKETS, OP_READ_REQUEST);
    CHECK(packet.address == PEER_BUFFER + READ_PACKETS * MTU && packet.length == MTU);
    send_response(end, OP_READ_RESPONSE_ONLY, READ_PACKETS, READ_PACKETS);
    expect(end, IBV_WC_SUCCESS);
    CHECK_MEM(end->buffer, data, (READ_PACKETS + 1UL) * MTU);
}

TEST(a_lost_response_is_asked_for_again_and_no_ack_stands_for_it)
{
    struct end *end = peer_connect_end((struct end_options){0});
    post(end, IBV_WR_RDMA_READ, 3 * MTU);
    await_packet(0, OP_READ_REQUEST);
    send_response(end, OP_READ_RESPONSE_FIRST, 0, 0);
    send_response(end, OP_READ_RESPONSE_LAST, 2, 2);
    peer_acknowledge(end, SYNDROME_ACK, 2);
    struct packet packet = await_packet(1, OP_READ_REQUEST);
    CHECK_EQ(packet.address, PEER_BUFFER + MTU);
    CHECK(packet.length == 2 * MTU || packet.length == MTU); /* the second is a probe's */
    CHECK(is_empty(end->cq));
    send_response(end, OP_READ_RESPONSE_FIRST, 1, 1);
    send_response(end, OP_READ_RESPONSE_LAST, 2, 2);
    expect(end, IBV_WC_SUCCESS);
    CHECK_MEM(end->buffer, data, 3UL * MTU);
}

TEST(a_response_of_the_wrong_size_or_kind_fails_the_request_and_stores_nothing)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        enum packet_operation answer;
        uint32_t bytes;
    } cases[] = {
        {IBV_WR_RDMA_READ, OP_READ_RESPONSE_ONLY, 9},
        {IBV_WR_RDMA_READ, OP_READ_RESPONSE_ONLY, 7},
        {IBV_WR_RDMA_READ, OP_ATOMIC_ACKNOWLEDGE, 0},
        {IBV_WR_ATOMIC_FETCH_AND_ADD, OP_READ_RESPONSE_ONLY, 8},
        {IBV_WR_SEND, OP_READ_RESPONSE_ONLY, 8},
    };
    static const uint8_t zeros[16];
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct end *end = peer_connect_end((struct end_options){0});
        struct packet answer = packet_with(end, cases[i].answer, 0, data, cases[i].bytes);
        answer.original = 1;
        post(end, cases[i].opcode, 8);
        peer_send(answer);
        expect(end, IBV_WC_BAD_RESP_ERR);
        CHECK_MEM(end->buffer, zeros, sizeof(zeros));
    }
}

TEST(rnr_naks_run_out)
{
    struct end *end = peer_create_end((struct end_options){0});
    end->attr.rnr_retry = 2;
    end_start(end);
    post(end, IBV_WR_SEND, 1);
    struct ibv_wc wc;
    struct packet packet;
    unsigned naks = 0;
    for (uint64_t since_ms = now_ms(); !ibv_poll_cq(end->cq, 1, &wc);) {
        CHECK(keep_waiting(since_ms));
        for (; peer_try_receive(&packet); naks++)
            peer_acknowledge(end, SYNDROME_RNR | 1, 0);
    }
    CHECK_EQ(wc.status, IBV_WC_RNR_RETRY_EXC_ERR);
    CHECK(naks >= 3);
}

TEST(a_silent_peer_fails_the_request_and_flushes_the_rest)
{
    struct end *end = peer_create_end((struct end_options){0});
    end->attr.timeout = 1;
    end->attr.retry_cnt = 0;
    end_start(end);
    post(end, IBV_WR_SEND, 1);
    post(end, IBV_WR_RDMA_READ, 1);
    expect(end, IBV_WC_RETRY_EXC_ERR);
    expect(end, IBV_WC_WR_FLUSH_ERR);
    CHECK_EQ(end_state(end), IBV_QPS_ERR);
}

/* At doubling intervals, 18 tries would fit in the eight time-outs. */
TEST(after_a_timeout_probes_stop_backing_off)
{
    struct end *end = peer_create_end((struct end_options){0});
    end->attr.timeout = 16;
    end->attr.retry_cnt = 7;
    end_start(end);
    post(end, IBV_WR_SEND, 1);
    for (int i = 0; i < 20; i++)
        await_packet(0, OP_SEND_ONLY);
    peer_acknowledge(end, SYNDROME_ACK, 0);
    expect(end, IBV_WC_SUCCESS);
}

TEST(a_buffer_that_is_deregistered_in_flight_is_not_sent_again)
{
    struct end *end = peer_connect_end((struct end_options){0});
    post(end, IBV_WR_SEND, MTU);
    fixture_destroy(end->mr);
    expect(end, IBV_WC_LOC_PROT_ERR);
}

TEST(the_send_queue_is_drained_only_once_its_packets_are_acknowledged)
{
    struct end *end = peer_connect_end((struct end_options){0});
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
    post(end, IBV_WR_SEND, 1);
    CHECK_EQ(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
    post(end, IBV_WR_SEND, 2);
    await_packet(0, OP_SEND_ONLY);
    await_packet(0, OP_SEND_ONLY);
    CHECK(!is_readable(end->device->context->async_fd, 0));
    peer_acknowledge(end, SYNDROME_ACK, 0);
    await_event(end->device, IBV_EVENT_SQ_DRAINED);
    end_set_state(end, IBV_QPS_RTS);
    CHECK_EQ(await_packet(1, OP_SEND_ONLY).payload_bytes, 2);
}

TEST(a_connection_cannot_move_off_the_wire_or_onto_it)
{
    struct end *across = peer_connect_end((struct end_options){0});
    struct end *local = pair_connect((struct end_options){0}).a;
    post(across, IBV_WR_SEND, 1);
    end_set_state(across, IBV_QPS_SQD);
    end_set_state(local, IBV_QPS_SQD);
    CHECK_EQ(ibv_modify_qp(across->qp, &local->attr, IBV_QP_AV), EINVAL);
    CHECK_EQ(ibv_modify_qp(local->qp, &across->attr, IBV_QP_AV), EINVAL);
    CHECK_EQ(ibv_modify_qp(across->qp, &across->attr, IBV_QP_AV), 0);
    peer_acknowledge(across, SYNDROME_ACK, 0);
    expect(across, IBV_WC_SUCCESS);
}
