/* Processes that share one address, while others among them start, stop and die. */
#include "raw_socket.h"

#include "packet/probe.h"
#include "verbs/child.h"

#include <signal.h>
#include <unistd.h>

enum {
    MEMBERS = 6,
    SLOTS = 256,
    BLOCK_RECORDS = 64,
    RETRY_MS = 20,
    ADD_BLOCK = 0 /* a value that makes a member move to a QP in a new block */
};

struct member {
    struct child child;
    uint32_t qpn;
};

static struct member members[MEMBERS];

static struct end *announce_new_end(int socket)
{
    struct end_options options = {.type = IBV_QPT_UD, .depth = SLOTS, .with_channel = true};
    struct end *end = end_towards(nearby_address(RAW_HOST), options);
    for (unsigned slot = 0; slot < SLOTS; slot++)
        await_value_at(end, slot);
    socket_send(socket, &end->qp->qp_num, sizeof(uint32_t));
    return end;
}

/* Pass on each value that arrives. */
static void serve(int socket)
{
    for (struct end *end = announce_new_end(socket);;) {
        uint32_t value = next_value(end);
        if (value != ADD_BLOCK) {
            socket_send(socket, &value, sizeof value);
            continue;
        }
        struct ibv_qp_init_attr attr = {
            .send_cq = end->cq, .recv_cq = end->cq, .qp_type = IBV_QPT_UD};
        for (int i = 0; i < BLOCK_RECORDS; i++)
            CHECK(ibv_create_qp(end->device->pd, &attr));
        end = announce_new_end(socket);
    }
}

static uint32_t next_from(const struct member *member)
{
    uint32_t value;
    CHECK(is_readable(member->child.socket, 60000));
    socket_recv(member->child.socket, &value, sizeof value);
    return value;
}

static void start(struct member *member)
{
    member->child = child_start(serve);
    member->qpn = next_from(member);
}

static void start_all(void)
{
    for (int i = 0; i < MEMBERS; i++)
        members[i].child = child_start(serve);
    for (int i = 0; i < MEMBERS; i++)
        members[i].qpn = next_from(&members[i]);
}

static void end_member(struct member *member)
{
    if (member->qpn)
        child_kill(member->child);
    member->qpn = 0;
}

TEARDOWN(end_all)
{
    for (int i = 0; i < MEMBERS; i++)
        end_member(&members[i]);
}

static uint32_t new_value(void)
{
    static uint32_t last;
    return ++last;
}

/* Whether steering or forwarding brings it, one packet is enough while all of them run. */
static void check_one_packet_reaches(const struct member *member)
{
    uint32_t value = new_value();
    raw_send_value(member->qpn, value);
    while (next_from(member) != value)
        continue;
}

/* A suspended process may get the first few. */
static void check_retries_reach(const struct member *member)
{
    uint32_t value = new_value();
    for (uint64_t since_ms = now_ms();; CHECK(keep_waiting(since_ms))) {
        raw_send_value(member->qpn, value);
        while (is_readable(member->child.socket, RETRY_MS))
            if (next_from(member) == value)
                return;
    }
}

static void check_one_packet_reaches_each(void)
{
    for (int i = 0; i < MEMBERS; i++)
        if (members[i].qpn)
            check_one_packet_reaches(&members[i]);
}

static void for_others(const struct member *spared, void (*act)(struct child))
{
    for (int i = 0; i < MEMBERS; i++)
        if (members[i].qpn && &members[i] != spared)
            act(members[i].child);
}

TEST(no_packet_is_lost_when_several_die_at_once_and_others_take_their_place)
{
    start_all();
    for (int round = 0; round < 4; round++) {
        check_one_packet_reaches_each();
        for (int i = round % 2; i < MEMBERS; i += 2)
            kill(members[i].child.pid, SIGKILL);
        for (int i = round % 2; i < MEMBERS; i += 2)
            end_member(&members[i]);
        check_one_packet_reaches_each();
        for (int i = round % 2; i < MEMBERS; i += 2)
            start(&members[i]);
    }
}

/* Each death moves the last socket, and nobody is left running who could forward its packets. */
TEST(a_process_finds_its_packets_again_while_all_others_are_suspended)
{
    for (int i = 0; i < MEMBERS; i++)
        start(&members[i]);
    for (int first = 0, last = MEMBERS - 1; first < last; first++, last--) {
        for_others(&members[last], child_suspend);
        end_member(&members[first]);
        check_retries_reach(&members[last]);
        for_others(&members[last], child_resume);
    }
    for (int i = MEMBERS / 2; i < MEMBERS; i++)
        check_retries_reach(&members[i]);
}

TEST(a_new_process_and_a_new_block_get_their_first_packet_while_all_others_are_suspended)
{
    struct member *last = &members[MEMBERS - 1], *first = &members[0];
    for (int i = 0; i < MEMBERS - 1; i++)
        start(&members[i]);
    for_others(last, child_suspend);
    start(last);
    check_one_packet_reaches(last);

    child_suspend(last->child);
    child_resume(first->child);
    raw_send_value(first->qpn, ADD_BLOCK);
    first->qpn = next_from(first);
    check_one_packet_reaches(first);
}

/* One datagram with a packet for each of the first @count, as the kernel merges them. */
static void send_merged(int count, uint32_t value)
{
    uint8_t bytes[MEMBERS * 64];
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += raw_write_value(bytes + size, members[i].qpn, value, i);
    raw_send(bytes, size, size / count);
}

TEST(merged_packets_reach_each_owner_once_and_in_order)
{
    for (int i = 0; i < MEMBERS; i++)
        start(&members[i]);
    for (uint32_t first = 1; first < 40; first += 8) {
        for (uint32_t value = first; value < first + 8; value++)
            send_merged(MEMBERS, value);
        for (int i = 0; i < MEMBERS; i++)
            for (uint32_t value = first; value < first + 8; value++)
                CHECK_EQ(next_from(&members[i]), value);
    }
}

TEST(a_suspended_owner_with_a_full_queue_holds_up_no_other)
{
    for (int i = 0; i < 3; i++)
        start(&members[i]);
    child_suspend(members[1].child);
    for (uint32_t value = 1; value <= 40; value++) {
        send_merged(3, value);
        CHECK_EQ(next_from(&members[0]), value);
        CHECK_EQ(next_from(&members[2]), value);
    }
    child_resume(members[1].child);
    CHECK_EQ(next_from(&members[1]), 1);
}

/* The probes of `verbena doctor` are steered as QP 1 is. */
TEST(what_any_process_may_take_goes_to_one_that_runs)
{
    uint8_t bytes[PROBE_BYTES];
    for (int i = 0; i < 3; i++)
        start(&members[i]);
    for_others(&members[1], child_suspend);
    probe_write(&(struct probe){.token = 1}, bytes);
    for (uint64_t since_ms = now_ms(); !is_readable(raw_fd, RETRY_MS);
         CHECK(keep_waiting(since_ms)))
        raw_send(bytes, sizeof bytes, 0);
}

TEST(the_running_are_reached_after_any_series_of_deaths_stops_and_starts)
{
    bool is_suspended[MEMBERS] = {0};
    unsigned seed = 1;
    start_all();
    for (int step = 0; step < 24; step++) {
        int i = rand_r(&seed) % MEMBERS;
        if (!members[i].qpn) {
            start(&members[i]);
            is_suspended[i] = false;
        } else if (rand_r(&seed) % 2) {
            end_member(&members[i]);
        } else {
            (is_suspended[i] ? child_resume : child_suspend)(members[i].child);
            is_suspended[i] = !is_suspended[i];
        }
        for (int other = 0; other < MEMBERS; other++)
            if (members[other].qpn && !is_suspended[other])
                check_retries_reach(&members[other]);
    }
}
