/*
 * rdma_cm against a peer that loses, repeats, reorders and forges its MADs. One process handles
 * MADs in order, so an answer to a later one shows that an earlier one has had its effect.
 */
#include "mad_peer.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    OWN_QPN = 77
};

static struct rdma_conn_param greeting = {
    .private_data = "world", .private_data_len = 5, .qp_num = OWN_QPN, .rnr_retry_count = 6};

struct connection {
    struct rdma_cm_id *listener, *id;
    struct mad req, rep;
};

static struct rdma_cm_id *new_listener(void)
{
    return listener_at(address_in("TEST_OWN", PORT), RDMA_PS_TCP);
}

static struct connection requested(struct rdma_cm_id *listener)
{
    struct connection c = {.listener = listener, .req = new_request(MAD_REQ)};
    send_mad(&c.req);
    struct event event = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    CHECK_EQ(event.cm.param.conn.qp_num, c.req.qpn);
    c.id = event.cm.id;
    return c;
}

static struct connection accepted(void)
{
    struct connection c = requested(new_listener());
    OK(rdma_accept(c.id, &greeting));
    c.rep = expect_mad(MAD_REP, c.req.local_id);
    return c;
}

static void send_answer(const struct mad *received, enum mad_type type)
{
    struct mad mad = answer_to(received, type);
    send_mad(&mad);
}

static struct connection established(void)
{
    struct connection c = accepted();
    send_answer(&c.rep, MAD_RTU);
    expect(c.id, RDMA_CM_EVENT_ESTABLISHED, 0);
    return c;
}

static struct connection connecting(enum rdma_port_space space)
{
    struct connection c = {.id = route_to(new_id(space), address_in("TEST_PEER", PEER_PORT))};
    OK(rdma_connect(c.id, &greeting));
    c.req = expect_mad(space == RDMA_PS_TCP ? MAD_REQ : MAD_SIDR_REQ, 0);
    c.rep = answer_to(&c.req, space == RDMA_PS_TCP ? MAD_REP : MAD_SIDR_REP);
    return c;
}

/* The listener's next event is that of a new request. */
static void expect_no_event(struct rdma_cm_id *listener)
{
    requested(listener);
}

static struct ibv_qp_attr attributes(struct rdma_cm_id *id, enum ibv_qp_state state)
{
    struct ibv_qp_attr attr = {.qp_state = state};
    OK(rdma_init_qp_attr(id, &attr, &(int){0}));
    return attr;
}

TEST(a_request_sets_up_the_accepting_queue_pair)
{
    struct rdma_cm_id *listener = new_listener();
    struct mad req = new_request(MAD_REQ);
    req.mtu = IBV_MTU_512;
    req.traffic_class = 0x68;
    req.initiator_depth = 255;
    req.responder_resources = 3;
    req.retry_count = 5;
    req.ack_timeout = 31;
    send_mad(&req);
    struct event event = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    struct rdma_cm_id *id = event.cm.id;
    CHECK_EQ(event.cm.param.conn.private_data_len, 56);
    CHECK_STR((char *)event.data, "hello");
    struct ibv_device_attr card;
    CHECK_EQ(ibv_query_device(id->verbs, &card), 0);
    CHECK_EQ(event.cm.param.conn.responder_resources, card.max_qp_rd_atom);
    CHECK_EQ(event.cm.param.conn.initiator_depth, 3);
    CHECK_STR(text_of(rdma_get_peer_addr(id)), getenv("TEST_PEER"));
    CHECK_STR(text_of(rdma_get_local_addr(id)), getenv("TEST_OWN"));
    CHECK_EQ(ntohs(rdma_get_dst_port(id)), PEER_PORT);

    struct ibv_qp_attr rtr = attributes(id, IBV_QPS_RTR), rts = attributes(id, IBV_QPS_RTS);
    CHECK_MEM(&rtr.ah_attr.grh.dgid, &req.local_gid, 16);
    CHECK_EQ(rtr.ah_attr.grh.traffic_class, 0x68);
    CHECK_EQ(rtr.path_mtu, IBV_MTU_512);
    CHECK_EQ(rtr.dest_qp_num, req.qpn);
    CHECK_EQ(rts.sq_psn, PEER_PSN);
    CHECK_EQ(rts.retry_cnt, 5);
    CHECK_EQ(rts.timeout, 22);

    OK(rdma_accept(id, &greeting));
    struct mad rep = expect_mad(MAD_REP, req.local_id);
    CHECK_EQ(rep.transaction, req.transaction);
    CHECK_EQ(rep.psn, rtr.rq_psn);
    CHECK_EQ(rep.qpn, OWN_QPN);
    CHECK_EQ(rep.rnr_retry_count, 6);
    CHECK_STR((char *)rep.private_data, "world");
}

TEST(a_lost_req_is_repeated_and_a_repeated_rep_is_reported_once)
{
    struct connection c = connecting(RDMA_PS_TCP);
    struct mad_ip_header header;
    CHECK(mad_parse_ip_header(&c.req, &header));
    CHECK(model_ip_equal(header.source, ip_in("TEST_OWN")));
    CHECK(model_ip_equal(c.req.remote_gid, ip_in("TEST_PEER")));
    CHECK_EQ(header.source_port, ntohs(rdma_get_src_port(c.id)));
    CHECK_EQ(c.req.service_id, RDMA_PS_TCP << 16 | PEER_PORT);
    CHECK_STR((char *)c.req.private_data + MAD_IP_HEADER_BYTES, "world");
    struct mad again = expect_mad(MAD_REQ, 0);
    CHECK_EQ(again.local_id, c.req.local_id);
    CHECK_EQ(again.transaction, c.req.transaction);

    send_answer(&c.req, MAD_MRA);
    send_mad(&c.rep);
    send_mad(&c.rep);
    CHECK_EQ(expect_mad(MAD_MRA, c.rep.local_id).subject, MAD_ABOUT_REP);
    expect(c.id, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    CHECK_EQ(attributes(c.id, IBV_QPS_RTR).rq_psn, c.req.psn);
    CHECK_EQ(attributes(c.id, IBV_QPS_RTS).sq_psn, PEER_PSN);
    OK(rdma_establish(c.id));
    expect_mad(MAD_RTU, c.rep.local_id);
    send_mad(&c.rep);
    CHECK_EQ(expect_mad(MAD_RTU, c.rep.local_id).local_id, c.req.local_id);
    CHECK(!has_event(c.id));
}

TEST(a_repeated_req_is_reported_once_and_a_lost_rep_or_rtu_is_made_up_for)
{
    struct connection c = requested(new_listener());
    send_mad(&c.req);
    CHECK_EQ(expect_mad(MAD_MRA, c.req.local_id).subject, MAD_ABOUT_REQ);
    OK(rdma_accept(c.id, &greeting));
    c.rep = expect_mad(MAD_REP, c.req.local_id);
    CHECK_EQ(expect_mad(MAD_REP, c.req.local_id).local_id, c.rep.local_id);
    send_answer(&c.rep, MAD_RTU);
    send_answer(&c.rep, MAD_RTU);
    send_mad(&c.req);
    expect(c.id, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect_no_event(c.listener);
}

TEST(a_late_req_is_not_reported_after_its_connection_has_ended)
{
    struct connection c = established();
    destroy_id(c.id);
    struct mad dreq = expect_mad(MAD_DREQ, c.req.local_id);
    send_answer(&dreq, MAD_DREP);
    send_mad(&c.req);
    CHECK_EQ(expect_mad(MAD_REJ, c.req.local_id).reason, MAD_STALE);
    expect_no_event(c.listener);
}

TEST(a_lost_rej_is_repeated_with_its_data_though_the_listener_is_gone)
{
    struct connection c = requested(new_listener());
    OK(rdma_reject(c.id, "no", 2));
    destroy_id(c.id);
    destroy_id(c.listener);
    for (int i = 0; i < 2; i++) {
        struct mad rej = expect_mad(MAD_REJ, c.req.local_id);
        CHECK_EQ(rej.reason, MAD_BY_PROGRAM);
        CHECK_EQ(rej.subject, MAD_ABOUT_REQ);
        CHECK_STR((char *)rej.private_data, "no");
        send_mad(&c.req);
    }
}

TEST(a_repeated_rej_is_reported_once_and_a_rep_after_it_is_rejected)
{
    struct connection c = connecting(RDMA_PS_TCP);
    struct mad rej = answer_to(&c.req, MAD_REJ);
    rej.local_id = 0; /* as the kernel sends it */
    rej.reason = MAD_BY_PROGRAM;
    memset(rej.private_data, 'x', 148);
    send_mad(&rej);
    send_mad(&rej);
    send_mad(&c.rep);
    CHECK_EQ(expect_mad(MAD_REJ, c.rep.local_id).subject, MAD_ABOUT_REP);
    struct event event = expect(c.id, RDMA_CM_EVENT_REJECTED, 28);
    CHECK_EQ(event.cm.param.conn.private_data_len, 148);
    CHECK_MEM(event.data, rej.private_data, 148);
    CHECK(!has_event(c.id));
}

TEST(a_lost_dreq_is_repeated_and_a_repeated_drep_is_reported_once)
{
    struct connection c = established();
    OK(rdma_disconnect(c.id));
    CHECK_EQ(expect_mad(MAD_DREQ, c.req.local_id).qpn, c.req.qpn);
    struct mad dreq = expect_mad(MAD_DREQ, c.req.local_id);
    send_answer(&dreq, MAD_DREP);
    send_answer(&dreq, MAD_DREP);
    expect(c.id, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(c.id, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

TEST(a_dreq_is_repeated_after_its_id_is_destroyed)
{
    struct connection c = established();
    destroy_id(c.id);
    expect_mad(MAD_DREQ, c.req.local_id);
    expect_mad(MAD_DREQ, c.req.local_id);
}

TEST(a_repeated_dreq_is_reported_once_and_a_lost_drep_is_repeated)
{
    struct connection c = established();
    struct mad dreq = answer_to(&c.rep, MAD_DREQ);
    dreq.transaction = 42;
    send_mad(&dreq);
    send_mad(&dreq);
    expect(c.id, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect_no_event(c.listener);
    OK(rdma_disconnect(c.id));
    CHECK_EQ(expect_mad(MAD_DREP, c.req.local_id).transaction, 42);
    send_mad(&dreq);
    expect_mad(MAD_DREP, c.req.local_id);
    destroy_id(c.id);
    send_mad(&dreq);
    CHECK_EQ(expect_mad(MAD_DREP, c.req.local_id).local_id, c.rep.local_id);
}

TEST(dreqs_that_cross_end_the_connection)
{
    struct connection c = established();
    OK(rdma_disconnect(c.id));
    send_answer(&c.rep, MAD_DREQ);
    expect_mad(MAD_DREP, c.req.local_id);
    expect(c.id, RDMA_CM_EVENT_DISCONNECTED, 0);
}

TEST(a_dreq_that_overtakes_the_rtu_stands_for_both)
{
    struct connection c = accepted();
    send_answer(&c.rep, MAD_DREQ);
    send_answer(&c.rep, MAD_RTU);
    expect(c.id, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(c.id, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect_no_event(c.listener);
}

TEST(a_requester_that_gives_up_says_so)
{
    struct connection c = connecting(RDMA_PS_TCP);
    struct mad rej;
    destroy_id(c.id);
    do
        rej = expect_mad(MAD_REJ, 0);
    while (rej.local_id != c.req.local_id);
    CHECK_EQ(rej.reason, MAD_TIMED_OUT);
    CHECK_EQ(rej.info, c.req.guid); /* the kernel finds the request by this */

    c = accepted();
    send_mad(&(struct mad){.type = MAD_REJ,
                           .local_id = c.req.local_id,
                           .subject = MAD_ABOUT_OTHER,
                           .reason = MAD_TIMED_OUT});
    expect(c.id, RDMA_CM_EVENT_REJECTED, MAD_TIMED_OUT);
}

TEST(a_peer_that_has_restarted_ends_its_stale_connection)
{
    struct connection c = established();
    struct mad req = new_request(MAD_REQ);
    req.qpn = c.req.qpn;
    send_mad(&req);
    expect(c.listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    CHECK(expect(c.id, RDMA_CM_EVENT_DISCONNECTED, 0).cm.id == c.id);
    expect_mad(MAD_DREQ, c.req.local_id);
}

TEST(a_requester_lowers_its_mtu_to_the_one_that_is_offered)
{
    struct connection c = connecting(RDMA_PS_TCP);
    struct mad rej = answer_to(&c.req, MAD_REJ);
    rej.reason = MAD_BAD_MTU;
    rej.info_bytes = 1;
    rej.info = (uint64_t)IBV_MTU_512 << 60;
    send_mad(&rej);
    send_mad(&rej);
    while (expect_mad(MAD_REQ, 0).mtu != IBV_MTU_512)
        continue;
    send_mad(&c.rep);
    expect(c.id, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    CHECK_EQ(attributes(c.id, IBV_QPS_RTR).path_mtu, IBV_MTU_512);
}

TEST(a_lost_sidr_req_is_repeated)
{
    struct connection c = connecting(RDMA_PS_UDP);
    CHECK_EQ(expect_mad(MAD_SIDR_REQ, 0).local_id, c.req.local_id);
    send_mad(&c.rep);
    send_mad(&c.rep);
    struct rdma_ud_param found = expect(c.id, RDMA_CM_EVENT_ESTABLISHED, 0).cm.param.ud;
    struct model_ip peer = ip_in("TEST_PEER");
    CHECK_EQ(found.qp_num, c.rep.qpn);
    CHECK_MEM(&found.ah_attr.grh.dgid, &peer, 16);
    expect_no_event(new_listener());
    CHECK(!has_event(c.id));
}

TEST(a_repeated_sidr_req_is_reported_once_and_a_lost_sidr_rep_is_repeated)
{
    struct rdma_cm_id *listener = listener_at(address_in("TEST_OWN", PORT), RDMA_PS_UDP);
    struct mad req = new_request(MAD_SIDR_REQ);
    send_mad(&req);
    send_mad(&req);
    struct event event = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    CHECK_EQ(event.cm.param.ud.private_data_len, 180);
    CHECK_STR((char *)event.data, "hello");
    OK(rdma_accept(event.cm.id, &greeting));
    destroy_id(event.cm.id);
    for (int i = 0; i < 2; i++) {
        struct mad rep = expect_mad(MAD_SIDR_REP, req.local_id);
        CHECK_EQ(rep.reason, MAD_SIDR_SUCCESS);
        CHECK_EQ(rep.qpn, OWN_QPN);
        CHECK_EQ(rep.qkey, RDMA_UDP_QKEY);
        CHECK_EQ(rep.service_id, req.service_id);
        send_mad(&req);
    }
    CHECK(!has_event(listener));
}

TEST(a_full_backlog_holds_nothing_of_further_requests)
{
    struct rdma_cm_id *listener = new_id(RDMA_PS_TCP);
    struct mad first = new_request(MAD_REQ), second = new_request(MAD_REQ);
    OK(rdma_bind_addr(listener, address_in("TEST_OWN", PORT)));
    OK(rdma_listen(listener, 1));
    send_mad(&first);
    send_mad(&second);
    send_mad(&first);
    expect_mad(MAD_MRA, first.local_id);
    CHECK_EQ(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.param.conn.qp_num, first.qpn);
    expect_no_event(listener);
    send_mad(&second);
    CHECK_EQ(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.param.conn.qp_num, second.qpn);
}

TEST(only_the_peer_can_end_a_connection)
{
    struct connection c = established();
    struct mad dreq = answer_to(&c.rep, MAD_DREQ), rej = answer_to(&c.rep, MAD_REJ), forged;
    send_mad_from("TEST_STRANGER", &dreq);
    send_mad_from("TEST_STRANGER", &rej);
    forged = dreq;
    forged.qpn++;
    send_mad(&forged);
    forged = dreq;
    forged.local_id = new_peer_id();
    send_mad(&forged);
    forged = rej;
    forged.remote_id ^= 1U << 31;
    send_mad(&forged);
    rej.subject = MAD_ABOUT_REQ;
    send_mad(&rej);
    expect_no_event(c.listener);
    send_mad(&dreq);
    expect(c.id, RDMA_CM_EVENT_DISCONNECTED, 0);
}

static void expect_rejection(struct mad req, enum mad_reason reason)
{
    req.local_id = new_peer_id();
    send_mad(&req);
    CHECK_EQ(expect_mad(MAD_REJ, req.local_id).reason, reason);
}

#define REJECTS(change, reason)                \
    do {                                       \
        struct mad req = new_request(MAD_REQ); \
        req.change;                            \
        HERE();                                \
        expect_rejection(req, reason);         \
    } while (0)

TEST(an_invalid_request_is_rejected_with_its_reason)
{
    struct rdma_cm_id *listener = new_listener();
    REJECTS(service_id++, MAD_NO_SUCH_SERVICE);
    REJECTS(service_id -= PORT, MAD_NO_SUCH_SERVICE);
    REJECTS(service_id |= UINT64_C(1) << 40, MAD_NO_SUCH_SERVICE);
    REJECTS(service_id = RDMA_PS_IB << 16 | PORT, MAD_NO_SUCH_SERVICE);
    REJECTS(transport = MAD_UC, MAD_NO_SUCH_SERVICE);
    REJECTS(private_data[0] = 1, MAD_NO_SUCH_SERVICE);
    REJECTS(private_data[1] = 0x50, MAD_NO_SUCH_SERVICE);
    REJECTS(private_data[19]++, MAD_BAD_GID);
    REJECTS(private_data[35]++, MAD_BAD_GID);
    REJECTS(local_gid = ip_in("TEST_STRANGER"), MAD_BAD_GID);
    REJECTS(remote_gid = model_ip_any(false), MAD_BAD_GID);
    REJECTS(transport = 2, MAD_BAD_TRANSPORT);
    REJECTS(transport = MAD_EXTENDED, MAD_BAD_TRANSPORT);
    REJECTS(mtu = 0, MAD_BAD_MTU);
    REJECTS(mtu = IBV_MTU_4096, MAD_BAD_MTU);
    REJECTS(mtu = 15, MAD_BAD_MTU);
    struct mad req = new_request(MAD_SIDR_REQ);
    send_mad(&req);
    CHECK_EQ(expect_mad(MAD_SIDR_REP, req.local_id).reason, MAD_SIDR_NO_SUCH_SERVICE);
    expect_no_event(listener);
}

TEST(what_is_no_mad_of_the_connection_manager_is_dropped)
{
    static const unsigned header_bytes[] = {0, 1, 2, 3, 16};
    struct rdma_cm_id *listener = new_listener();
    struct mad req = new_request(MAD_REQ);
    uint8_t bytes[2 * MAD_BYTES] = {0};
    struct packet packet;
    for (unsigned i = 0; i < COUNT(header_bytes); i++) {
        packet = mad_write(&req, bytes);
        bytes[header_bytes[i]]++;
        send_packet(&packet);
    }
    packet = mad_write(&req, bytes);
    for (packet.payload_bytes = 0; packet.payload_bytes < sizeof bytes; packet.payload_bytes += 51)
        send_packet(&packet);
    packet = mad_write(&req, bytes);
    packet.qkey++;
    send_packet(&packet);
    expect_no_event(listener);
}

TEST(a_listener_on_loopback_alone_is_not_reached_from_the_wire)
{
    bool v4 = model_ip_is_v4(ip_in("TEST_OWN"));
    listener_at(address_in("TEST_OWN", PORT + 1), RDMA_PS_TCP);
    struct rdma_cm_id *listener =
        listener_at(address_of(v4 ? "127.0.0.1" : "::1", PORT), RDMA_PS_TCP);
    struct mad req = new_request(MAD_REQ);
    expect_rejection(req, MAD_NO_SUCH_SERVICE);
    mad_write_ip_header(&(struct mad_ip_header){req.local_gid, model_ip_loopback(v4), 1}, &req);
    expect_rejection(req, MAD_BAD_GID);
    connect_pair(listener, address_of(v4 ? "127.0.0.1" : "::1", PORT));
}

TEST(a_probe_of_a_connection_that_has_ended_is_rejected)
{
    struct connection c = established();
    destroy_id(c.id);
    struct mad dreq = expect_mad(MAD_DREQ, c.req.local_id);
    send_answer(&dreq, MAD_DREP);
    send_answer(&c.rep, MAD_RTU);
    CHECK_EQ(expect_mad(MAD_REJ, c.req.local_id).reason, MAD_STALE);
}

TEST(one_icmp_error_ends_every_connection_with_its_address_and_no_other)
{
    struct connection c = established();
    struct rdma_cm_id *id = route_to(new_id(RDMA_PS_TCP), address_in("TEST_STRANGER", PORT));
    OK(rdma_connect(id, &greeting));
    expect(id, RDMA_CM_EVENT_REJECTED, MAD_NO_SUCH_SERVICE);
    CHECK(!has_event(c.id));

    close_peer_socket();
    id = route_to(new_id(RDMA_PS_TCP), address_in("TEST_PEER", PORT));
    OK(rdma_connect(id, &greeting));
    expect(id, RDMA_CM_EVENT_REJECTED, MAD_NO_SUCH_SERVICE);
    CHECK(has_event(c.id));
    expect(c.id, RDMA_CM_EVENT_DISCONNECTED, 0);
}

TEST(timer_a_peer_whose_last_dreq_was_lost_is_found_out)
{
    struct connection passive = established(), active = connecting(RDMA_PS_TCP);
    send_mad(&active.rep);
    expect(active.id, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    OK(rdma_establish(active.id));
    close_peer_socket();
    expect(passive.id, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(active.id, RDMA_CM_EVENT_DISCONNECTED, 0);
}

TEST(timer_silence_ends_in_a_time_out)
{
    struct connection passive = accepted(), active = connecting(RDMA_PS_TCP);
    expect(passive.id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    expect(active.id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

/* A child of ours takes a request as far as @last, and is killed. */
static void die_after(enum mad_type last, enum mad_type farewell)
{
    pid_t child = OK(fork());
    if (!child) {
        struct connection c = last == MAD_REQ   ? requested(new_listener())
                              : last == MAD_REP ? accepted()
                                                : established();
        CHECK_EQ(c.req.local_id, (uint32_t)getpid() << 12 | 1);
        raise(SIGKILL);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    expect_mad(farewell, (uint32_t)child << 12 | 1);
}

TEST(a_process_that_is_killed_rejects_or_disconnects)
{
    die_after(MAD_REQ, MAD_REJ);
    die_after(MAD_REP, MAD_REJ);
    die_after(MAD_RTU, MAD_DREQ);
}
