/* Packets that are sent for a process once it has ended. */
#include "raw_socket.h"

#include "model/process.h"
#include "packet/final_table.h"
#include "verbs/child.h"

#include <signal.h>
#include <unistd.h>

enum {
    REPEATS = 3,
    ACK_PSN = 7,
    MESSAGE_PSN = 9,
    OTHER_HOST = 4
};

static const uint8_t message[257] = "the last message";

static struct packet ack_packet(uint32_t psn)
{
    return (struct packet){.operation = OP_ACKNOWLEDGE, .dest_qpn = 2, .psn = psn};
}

static struct packet message_packet(uint32_t payload_bytes)
{
    return (struct packet){.service = SERVICE_UD,
                           .operation = OP_SEND_ONLY,
                           .dest_qpn = MANAGEMENT_QPN,
                           .psn = MESSAGE_PSN,
                           .payload = message,
                           .payload_bytes = payload_bytes};
}

static bool store(struct final_packet *entry, struct packet packet)
{
    CHECK(entry);
    return final_table_store(entry, &(struct udp_route){nearby_address(RAW_HOST), 0, 0}, &packet);
}

/* A message, an ACK that was replaced twice, one that was withdrawn, and an empty entry. */
static void leave_packets(void)
{
    CHECK(!model_join() && !final_table_open());
    struct final_packet *first = final_table_claim(), *withdrawn = final_table_claim();
    struct final_packet *ack = final_table_claim();
    CHECK(store(first, message_packet(256)) && !store(first, message_packet(257)));
    CHECK(store(withdrawn, ack_packet(1)));
    for (uint32_t psn = ACK_PSN - 2; psn <= ACK_PSN; psn++)
        CHECK(store(ack, ack_packet(psn)));
    final_table_release(withdrawn);
    CHECK(final_table_claim());
}

/* Two survivors may both send them, so there can be more. */
static void expect_packets_from(struct model_ip source)
{
    unsigned acks = 0, messages = 0;
    while (messages < REPEATS) {
        struct raw_arrival arrival = raw_receive();
        bool is_ack = arrival.packet.operation == OP_ACKNOWLEDGE;
        CHECK(model_ip_equal(arrival.headers.source, source));
        CHECK_EQ(arrival.packet.psn, is_ack ? ACK_PSN : MESSAGE_PSN);
        CHECK(is_ack || (acks >= REPEATS && arrival.packet.payload_bytes == 256));
        CHECK_MEM(arrival.packet.payload, message, arrival.packet.payload_bytes);
        ++*(is_ack ? &acks : &messages);
    }
}

static void leave_packets_and_send_them(int socket)
{
    leave_packets();
    final_table_send_own();
    socket_barrier(socket);
}

TEST(what_a_process_has_sent_as_it_exits_is_not_sent_again)
{
    struct child child = child_start(leave_packets_and_send_them);
    expect_packets_from(model_wire_address());
    socket_barrier(child.socket);
    child_join(child);
    final_table_send_for_dead();
    CHECK(!is_readable(raw_fd, 0));
}

static void leave_packets_and_wait(int socket)
{
    leave_packets();
    socket_barrier(socket);
    pause();
}

TEST(they_are_sent_for_a_killed_grandchild_and_not_before)
{
    struct child child = child_start(leave_packets_and_wait);
    socket_barrier(child.socket);
    child_suspend(child);
    final_table_send_for_dead();
    CHECK(!is_readable(raw_fd, 0));
    child_kill(child);
    expect_packets_from(model_wire_address());
}

ROLE(dies)
{
    leave_packets();
    if (!strcmp(role_argument, "with-launcher")) {
        kill(getppid(), SIGKILL);
        pause();
    }
    _exit(0);
}

static const char *how;

static void run_on_other_address(int socket)
{
    (void)socket;
    execlp("verbena", "verbena", "run", "--wire", MODEL_IP_TEXT(nearby_address(OTHER_HOST)), "--",
           program_invocation_name, "--role", "dies", how, NULL);
    FAIL("cannot run verbena");
}

TEST(the_launcher_sends_them_before_it_removes_the_fabric)
{
    how = "alone";
    child_join(child_start(run_on_other_address));
    expect_packets_from(nearby_address(OTHER_HOST));
}

TEST(they_are_sent_even_if_the_launcher_is_killed)
{
    how = "with-launcher";
    struct child launcher = child_start(run_on_other_address);
    expect_packets_from(nearby_address(OTHER_HOST));
    child_kill(launcher);
}
