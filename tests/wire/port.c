/* The UDP port with one process on it: what leaves, what is let in, and what is explained. */
#include "raw_socket.h"

#include "packet/drops.h"
#include "verbs/child.h"
#include "verbs/explained.h"

#include <netinet/udp.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CLOSED_HOST = 4, /* see port.sh */
    UNROUTED_HOST,
    NARROW_HOST,
    ABSENT_HOST,
    MTU = 1024
};

static struct end *end_of_type(enum ibv_qp_type type)
{
    return end_towards(nearby_address(RAW_HOST), (struct end_options){.type = type});
}

static void send_length(struct end *end, uint32_t length)
{
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, length)), IBV_WC_SUCCESS);
}

static uint32_t next_length(void)
{
    return raw_receive().packet.payload_bytes;
}

/* Collect what is written to standard error from now on. */
static int divert_errors(void)
{
    int fd = OK(memfd_create("errors", 0));
    OK(dup2(fd, STDERR_FILENO));
    return fd;
}

static const char *diverted_errors(int fd)
{
    static char text[1024];
    OK(dup2(STDOUT_FILENO, STDERR_FILENO));
    OK(pread(fd, text, sizeof text - 1, 0));
    return text;
}

static void check_message_of_five_packets(struct end *end, bool is_one_datagram)
{
    fill(end->buffer, 4 * MTU + 5, 1);
    send_length(end, 4 * MTU + 5);
    for (size_t i = 0; i < 5; i++) {
        struct raw_arrival arrival = raw_receive();
        CHECK_EQ(arrival.packet.payload_bytes, i < 4 ? MTU : 5);
        CHECK_MEM(arrival.packet.payload, end->buffer + i * MTU, arrival.packet.payload_bytes);
        if (model_ip_is_v4(model_wire_address()))
            CHECK_EQ(arrival.headers.identification, is_one_datagram ? i : 0);
    }
}

TEST(packets_of_one_size_and_a_shorter_one_leave_in_one_call)
{
    check_message_of_five_packets(end_of_type(IBV_QPT_UC), true);
}

TEST(nothing_is_lost_if_the_kernel_refuses_to_segment)
{
    struct end *end = end_of_type(IBV_QPT_UC);
    /* It refuses for a socket that sends no checksums. */
    OK(setsockopt(find_port_socket(), SOL_SOCKET, SO_NO_CHECK, &(int){1}, sizeof(int)));
    check_message_of_five_packets(end, false);
    check_message_of_five_packets(end, false);
}

TEST(the_traffic_class_is_sent_and_a_hop_limit_of_one_is_raised)
{
    static const struct {
        uint8_t traffic_class, hop_limit, sent_limit;
    } cases[] = {{0, 0, 64}, {0x68, 1, 64}, {0, 2, 2}, {0xfc, 255, 255}};
    struct end *end = end_of_type(IBV_QPT_UD);
    for (size_t i = 0; i < COUNT(cases); i++) {
        end->attr.ah_attr.grh.traffic_class = cases[i].traffic_class;
        end->attr.ah_attr.grh.hop_limit = cases[i].hop_limit;
        end->ah = fixture_keep(OBJECT_AH, ibv_create_ah(end->device->pd, &end->attr.ah_attr));
        send_length(end, 1);
        struct raw_arrival arrival = raw_receive();
        CHECK_EQ(arrival.traffic_class, cases[i].traffic_class);
        CHECK_EQ(arrival.hop_limit, cases[i].sent_limit);
    }
}

static struct end *receiving_end(void)
{
    struct end *end = end_of_type(IBV_QPT_UD);
    for (unsigned slot = 0; slot < DEPTH; slot++)
        await_value_at(end, slot);
    return end;
}

TEST(packets_are_let_in_with_any_identification_and_no_checksum)
{
    uint8_t bytes[256];
    struct end *end = receiving_end();
    size_t size = 0;
    for (uint32_t value = 0; value < 4; value++)
        size += raw_write_value(bytes + size, end->qp->qp_num, value, 0xfffe + value * 77);
    raw_send(bytes, size, size / 4);
    OK(setsockopt(raw_fd, SOL_SOCKET, SO_NO_CHECK, &(int){1}, sizeof(int)));
    OK(setsockopt(raw_fd, SOL_UDP, UDP_NO_CHECK6_TX, &(int){1}, sizeof(int)));
    raw_send_value(end->qp->qp_num, 4);
    for (uint32_t value = 0; value < 5; value++)
        CHECK_EQ(next_value(end), value);
}

TEST(damaged_packets_are_dropped_counted_and_explained)
{
    static uint8_t bytes[60000];
    struct end *end = receiving_end();
    CHECK_EQ(drops_open(), 0);
    size_t size = raw_write_value(bytes, end->qp->qp_num, 1, 0);
    raw_send(bytes, 0, 0);
    raw_send(bytes, 3, 0);
    raw_send(bytes, size - 1, 0);
    raw_send(bytes, sizeof bytes, 0);
    bytes[size - ICRC_BYTES - 1] ^= 1;
    raw_send(bytes, size, 0);
    raw_send_value(0xffffff, 2);
    raw_send_value(end->qp->qp_num + 1, 3);
    raw_send_value(end->qp->qp_num, 4);

    CHECK_EQ(next_value(end), 4);
    CHECK_EQ(drops_read(DROP_MALFORMED).count, 3);
    CHECK_EQ(drops_read(DROP_BAD_ICRC).count, 1);
    CHECK(model_ip_equal(drops_read(DROP_BAD_ICRC).last_source, nearby_address(RAW_HOST)));
    EXPLAINS("no RoCE v2 packet");
    EXPLAINS("the usual cause is a NAT");
}

static uint64_t counter(const char *name)
{
    char path[128], text[32];
    snprintf(path, sizeof path, "/sys/class/infiniband/vb0/ports/1/counters/%s", name);
    FILE *file = fopen(path, "re");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtoull(text, NULL, 10);
}

TEST(the_ports_counters_count_each_packet_once)
{
    struct end *in = receiving_end(), *out = end_of_type(IBV_QPT_UC);
    uint64_t sent = counter("port_xmit_packets"), received = counter("port_rcv_packets");
    send_length(out, 2 * MTU + 1);
    raw_send_value(in->qp->qp_num, 1);
    CHECK_EQ(next_value(in), 1);
    AWAIT(counter("port_xmit_packets") == sent + 3 && counter("port_rcv_packets") == received + 1);
}

TEST(faults_lose_duplicate_and_reorder_what_is_sent)
{
    struct end *end = end_of_type(IBV_QPT_UD), *connected = end_of_type(IBV_QPT_UC);
    fault("loss 1");
    send_length(end, 1);
    fault("clear");
    fault("duplicate 1");
    send_length(end, 2);
    CHECK_EQ(next_length(), 2);
    CHECK_EQ(next_length(), 2);
    fault("clear");
    fault("reorder 1");
    send_length(connected, MTU + 3);
    CHECK_EQ(next_length(), 3);
    CHECK_EQ(next_length(), MTU);
    send_length(end, 4); /* nothing overtakes it, and it still leaves */
    CHECK_EQ(next_length(), 4);
    fault("clear");
}

TEST(nothing_leaves_a_port_that_is_down)
{
    struct end *end = end_of_type(IBV_QPT_UD);
    fault("port-down vb0:1");
    send_length(end, 1);
    fault("clear");
    send_length(end, 2);
    CHECK_EQ(next_length(), 2);
}

TEST(a_closed_port_is_explained_and_costs_no_other_packet)
{
    struct end_options options = {.type = IBV_QPT_UD};
    struct end *refused = end_towards(nearby_address(CLOSED_HOST), options);
    struct end *end = end_of_type(IBV_QPT_UD);
    for (uint32_t length = 0; length < 50; length++) {
        send_length(refused, length);
        send_length(end, length);
        CHECK_EQ(next_length(), length);
    }
    AWAIT(is_explained("no program there has UDP port 4791 open"));
}

TEST(a_missing_route_is_explained)
{
    send_length(
        end_towards(nearby_address(UNROUTED_HOST), (struct end_options){.type = IBV_QPT_UD}), 1);
    AWAIT(is_explained("no route leads there"));
}

static void set_send_buffer(int bytes)
{
    OK(setsockopt(find_port_socket(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes));
}

/* Packets stay in the send buffer while ARP looks for their host. */
TEST(a_send_buffer_that_an_absent_host_fills_cuts_off_no_other_peer)
{
    struct end_options options = {.type = IBV_QPT_UD};
    struct end *stuck = end_towards(nearby_address(ABSENT_HOST), options);
    set_send_buffer(1);
    for (int i = 0; i < 4; i++)
        send_length(stuck, 4096);
    send_length(end_of_type(IBV_QPT_UD), 1);
    CHECK_EQ(next_length(), 1);
    set_send_buffer(MIB);
}

TEST(a_program_that_closes_the_socket_is_told_so)
{
    struct end *end = receiving_end();
    int errors = divert_errors();
    OK(close(find_port_socket()));
    raw_send_value(end->qp->qp_num, 1);
    AWAIT(lseek(errors, 0, SEEK_CUR) > 0);
    CHECK_CONTAINS(diverted_errors(errors), "the program has closed a descriptor");
}

TEST(a_path_with_a_small_mtu_is_reported_once)
{
    struct end *end =
        end_towards(nearby_address(NARROW_HOST), (struct end_options){.type = IBV_QPT_UD});
    int errors = divert_errors();
    send_length(end, 2000);
    send_length(end, 2000);
    const char *text = diverted_errors(errors);
    CHECK_CONTAINS(text, "has a smaller MTU; lower");
    CHECK(strchr(text, '\n') == strrchr(text, '\n'));
}

TEST(the_port_is_not_shared_with_a_program_that_had_it_first)
{
    struct device *device = device_open(0);
    struct ibv_cq *cq = fixture_keep(OBJECT_CQ, ibv_create_cq(device->context, 1, NULL, NULL, 0));
    struct ibv_qp_init_attr attr = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_UD};
    int other = OK(bind_roce_port(model_wire_address(), true)), errors = divert_errors();
    struct ibv_qp *qp = ibv_create_qp(device->pd, &attr);
    int error = errno;
    CHECK_CONTAINS(diverted_errors(errors), "the port is taken");
    CHECK(!qp && error == EADDRINUSE);

    close(other);
    struct end *end = receiving_end();
    raw_send_value(end->qp->qp_num, 1);
    CHECK_EQ(next_value(end), 1);
}

TEST(a_program_that_binds_the_port_later_gets_no_packets)
{
    struct end *end = receiving_end();
    for (int i = 0; i < 16; i++)
        OK(bind_roce_port(model_wire_address(), true));
    raw_send_value(end->qp->qp_num, 1);
    CHECK_EQ(next_value(end), 1);
}

static void check_that_there_is_no_socket(int socket)
{
    (void)socket;
    CHECK_EQ(find_port_socket(), -1);
}

TEST(a_forked_child_does_not_keep_the_socket)
{
    end_of_type(IBV_QPT_UD);
    OK(find_port_socket());
    child_join(child_start(check_that_there_is_no_socket));
}
