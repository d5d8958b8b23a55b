/* How many system calls the transport makes, and which bytes it leaves to the kernel. */
#include "harness/harness.h"
#include "mock_peer.h"

#include <poll.h>

enum {
    FRAME_BYTES = 16,
    RECORD_BYTES = VBI_TCP_HEAD_MIN + FRAME_BYTES
};

static const uint8_t frame[FRAME_BYTES] = "a short message";

static void post_frames(struct mock_peer *peer, unsigned count, int64_t gap_ns)
{
    for (; count--; mock.now += gap_ns)
        mock.tcp->send_inline(peer->lane, frame, sizeof frame);
}

static void send_frame(struct mock_peer *peer)
{
    mock_send(peer, (struct vbi_tcp_head){VBI_TCP_SEND, .len = sizeof frame}, frame, sizeof frame);
}

/* One try of a blocking receive. */
static int64_t receive(struct mock_peer *peer)
{
    uint8_t body[FRAME_BYTES];
    struct vbi_expected_frame expected = {vbi_load64(frame), body, sizeof body};
    return mock.tcp->receive(peer->lane, &expected);
}

static void play_round_trips(struct mock_peer *peer, unsigned count)
{
    while (count--) {
        post_frames(peer, 1, 0);
        mock_expect(peer, VBI_TCP_SEND, NULL);
        peer->ack++;
        send_frame(peer);
        CHECK_EQ(receive(peer), FRAME_BYTES - VBI_FRAME_HEAD);
    }
}

TEST(a_round_trip_takes_one_write_and_one_read_and_no_acknowledgement)
{
    struct mock_peer *peer = mock_connect();
    play_round_trips(peer, 500);
    CHECK_EQ(mock.calls.writes, 500);
    CHECK_EQ(mock.calls.reads, 500);
    CHECK_EQ(mock.calls.epolls, 0);
    CHECK(!mock_read(peer, NULL, 1));
    CHECK_EQ(mock_completed(peer), 500);
}

TEST(an_acknowledgement_that_no_record_takes_along_is_sent_later)
{
    struct mock_peer *peer = mock_connect();
    send_frame(peer);
    CHECK(!mock_read(peer, NULL, 1));
    mock.now += VBI_TCP_AWAY_NS;
    CHECK_EQ(mock_expect(peer, VBI_TCP_ACK, NULL).ack, 1);
}

TEST(a_stream_of_short_messages_is_gathered_with_no_hint)
{
    struct mock_peer *peer = mock_connect();
    post_frames(peer, 500, 100);
    mock_poll();
    CHECK_RANGE(mock.calls.writes, 1, 6);
    CHECK(mock_read(peer, NULL, (size_t)500 * RECORD_BYTES));
}

TEST(messages_with_pauses_between_them_leave_at_once)
{
    post_frames(mock_connect(), 20, 20 * VBI_US);
    CHECK_EQ(mock.calls.writes, 20);
}

TEST(a_tail_that_is_held_back_has_the_timer_set)
{
    struct mock_peer *peer = mock_connect();
    post_frames(peer, 10, 0);
    CHECK_RANGE(mock.calls.writes, 1, 9);
    CHECK(vbi_tcp_iface(mock.iface)->timer_at <= mock.now + VBI_TCP_AWAY_NS);
}

TEST(many_short_messages_are_read_at_once)
{
    struct mock_peer *peer = mock_connect();
    uint8_t stream[200][RECORD_BYTES] = {0};
    for (size_t i = 0; i < COUNT(stream); i++)
        memcpy(stream[i], (uint8_t[]){VBI_TCP_SEND, [4] = FRAME_BYTES}, 5);
    mock_write(peer, stream, sizeof stream);
    mock.tcp->poll(mock.iface, VBI_POLL_QUICKLY);
    CHECK_EQ(peer->frames, COUNT(stream));
    CHECK_EQ(mock.calls.reads, 1);
}

TEST(long_payloads_are_not_copied)
{
    struct mock_peer *peer = mock_connect();
    struct vbi_key_entry *region = mock_region(MIB, VBI_ACCESS_READ | VBI_ACCESS_WRITE);
    uint8_t *theirs = calloc(1, MIB);
    struct vbi_tcp_head head = {VBI_TCP_READ, .len = MIB, .key = region->secret,
                                .address = (uintptr_t)region->base};
    mock.watched = (struct iovec){region->base, MIB};

    mock_post(peer, VBI_WRITE, region->base, MIB);
    mock_expect(peer, VBI_TCP_WRITE, NULL);
    CHECK_EQ(mock.calls.bytes_in_place, MIB);

    peer->ack = 1;
    mock_post(peer, VBI_READ, region->base, MIB);
    mock_expect(peer, VBI_TCP_READ, NULL);
    mock_send(peer, (struct vbi_tcp_head){VBI_TCP_RESPONSE, .len = MIB}, theirs, MIB);
    mock_poll();
    CHECK_EQ(mock.calls.bytes_in_place, 2 * MIB);

    mock_send(peer, head, NULL, 0);
    mock_expect(peer, VBI_TCP_RESPONSE, NULL);
    CHECK_EQ(mock.calls.bytes_in_place, 3 * MIB);

    /* A put comes unannounced, so its first bytes are read with its head. */
    head.type = VBI_TCP_WRITE;
    mock_send(peer, head, theirs, MIB);
    mock_poll();
    CHECK_RANGE(mock.calls.bytes_in_place, 4 * MIB - VBI_TCP_SCRATCH_BYTES, 4 * MIB);
    mock_region_free(region);
    free(theirs);
}

TEST(a_poll_makes_one_system_call_however_many_peers_are_idle)
{
    for (int i = 0; i < 200; i++)
        mock_connect();
    for (int i = 0; i < 100; i++)
        mock.tcp->poll(mock.iface, VBI_POLL_FULLY);
    CHECK_EQ(mock.calls.epolls, 100);
    CHECK_EQ(mock.calls.reads + mock.calls.writes, 0);
}

TEST(a_busy_peer_is_still_heard_once_the_program_turns_to_another_or_sleeps)
{
    struct mock_peer *busy = mock_connect(), *other = mock_connect();
    play_round_trips(busy, 200);
    CHECK(vbi_tcp_iface(mock.iface)->is_hot_unwatched);
    mock.now += VBI_MS;
    send_frame(busy);
    CHECK_EQ(receive(other), VBI_GOT_OTHER);
    CHECK_EQ(busy->frames, 1);
    mock_expect(busy, VBI_TCP_ACK, NULL);

    play_round_trips(busy, 200);
    mock.tcp->arm(mock.iface);
    mock_poll();
    struct pollfd sleeper = {mock.iface->terms.epoll_fd, POLLIN, 0};
    CHECK_EQ(poll(&sleeper, 1, 0), 0);
    send_frame(busy);
    CHECK_EQ(poll(&sleeper, 1, 0), 1);
}
