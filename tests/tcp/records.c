/* What a link does with the records of a peer that may split them anywhere, or break the rules. */
#include "harness/harness.h"
#include "mock_peer.h"

#include "transport/tcp/tcp.h"

#include <sys/mman.h>
#include <sys/socket.h>

#define LONG_BYTES (4 * MIB) /* more than a socket holds */
enum {
    ALL = VBI_ACCESS_READ | VBI_ACCESS_WRITE | VBI_ACCESS_ATOMIC,
    REGION_BYTES = 256
};

static const uint8_t zeros[VBI_FRAME_HEAD + VBI_TCP_BODY_MAX];
static const char text[] = "forty bytes, which is no short write....";

SETUP(open_iface)
{
    mock_open();
}

TEARDOWN(close_iface)
{
    mock_close();
}

static struct vbi_tcp_head request(enum vbi_tcp_type type, const struct vbi_key_entry *region,
                                   int64_t offset, uint32_t len)
{
    return (struct vbi_tcp_head){type, .len = len, .key = region->secret,
                                 .address = (uintptr_t)region->base + offset, .operand = 1};
}

static struct vbi_tcp_head by_window(enum vbi_tcp_type type, const struct vbi_memory_window *window,
                                     const void *bytes, uint32_t len)
{
    return (struct vbi_tcp_head){type, VBI_TCP_BY_WINDOW, len, .key = window->rkey,
                                 .address = (uintptr_t)bytes};
}

static void send_frame(struct mock_peer *peer)
{
    mock_send(peer, (struct vbi_tcp_head){VBI_TCP_SEND, .len = 40}, text, 40);
}

/* Nothing that follows a refused request is carried out. */
static void expect_refused(struct mock_peer *peer, struct vbi_tcp_head head)
{
    mock_send(peer, head, text, head.type == VBI_TCP_WRITE ? VBI_MIN(head.len, 40) : 0);
    send_frame(peer);
    CHECK_EQ(mock_expect(peer, VBI_TCP_NAK, NULL).ack, 0);
    CHECK(!mock_read(peer, NULL, 1));
    CHECK_EQ(peer->frames, 0);
}

static void expect_failure(struct mock_peer *peer, enum vbi_failure failure, const char *cause)
{
    mock_poll();
    CHECK_EQ(peer->lane->queue->failure, failure);
    CHECK_CONTAINS(peer->lane->queue->failure_text, cause);
}

TEST(heads_have_the_bytes_of_the_wire_format)
{
    uint8_t bytes[VBI_TCP_HEAD_MAX];
    struct vbi_tcp_head head = {VBI_TCP_COMPARE_SWAP, VBI_TCP_ACK_NOW, 8, 0x0201, 3, 4, 5, 6};
    CHECK_EQ(vbi_tcp_head_write(bytes, &head), 44);
    const uint8_t expected[44] = {
        5, 1, [4] = 8, [8] = 1, 2, [12] = 3, [20] = 4, [28] = 5, [36] = 6};
    CHECK_MEM(bytes, expected, sizeof expected);
}

static size_t append(uint8_t *at, struct vbi_tcp_head head, size_t payload_len)
{
    size_t len = vbi_tcp_head_write(at, &head);
    memcpy(at + len, text, payload_len);
    return len + payload_len;
}

TEST(records_may_arrive_in_pieces_of_any_length)
{
    for (size_t piece = 1; piece <= 100; piece++) {
        struct mock_peer *peer = mock_connect();
        struct vbi_key_entry *region = mock_region(REGION_BYTES, ALL);
        uint8_t stream[512], *end = stream, fetched[40], answer[48];
        mock_post(peer, VBI_READ, fetched, sizeof fetched);
        end += append(end, (struct vbi_tcp_head){VBI_TCP_SEND, .len = 40}, 40);
        end += append(end, request(VBI_TCP_WRITE, region, 0, 8), 8);
        end += append(end, request(VBI_TCP_WRITE, region, 8, 40), 40);
        end += append(end, request(VBI_TCP_FETCH_ADD, region, 64, 8), 0);
        end += append(end, request(VBI_TCP_READ, region, 0, 48), 0);
        end += append(end, (struct vbi_tcp_head){VBI_TCP_RESPONSE, .len = 40}, 40);
        end += append(end, (struct vbi_tcp_head){VBI_TCP_ACK, .ack = 1}, 0);
        for (uint8_t *at = stream; at < end; at += piece) {
            CHECK_EQ(mock_completed(peer), 0);
            mock_write(peer, at, VBI_MIN(piece, (size_t)(end - at)));
            mock_poll();
        }
        CHECK_EQ(mock_completed(peer), 1);
        CHECK_MEM(fetched, text, 40);
        CHECK_EQ(peer->frames, 1);
        CHECK_EQ(peer->frame_len, 40);
        CHECK_MEM(peer->frame, text, 40);
        CHECK_MEM(region->base, text, 8);
        CHECK_MEM(region->base + 8, text, 40);
        CHECK_EQ(vbi_load64(region->base + 64), 1);

        mock_expect(peer, VBI_TCP_READ, NULL);
        CHECK_EQ(mock_expect(peer, VBI_TCP_RESPONSE, answer).ack, 3);
        CHECK_EQ(vbi_load64(answer), 0);
        mock_region_free(region);
    }
}

TEST(a_receive_takes_only_the_next_frame_and_only_if_it_fits)
{
    struct mock_peer *peer = mock_connect();
    char body[33] = "";
    struct vbi_expected_frame expected = {vbi_load64(text), body, 31};
    send_frame(peer);
    CHECK_EQ(mock.tcp->receive(peer->lane, &expected), VBI_GOT_OTHER);

    expected.capacity = 32;
    mock_send(peer, (struct vbi_tcp_head){VBI_TCP_SEND, .len = 40}, zeros, 40);
    send_frame(peer);
    CHECK_EQ(mock.tcp->receive(peer->lane, &expected), VBI_GOT_OTHER);
    CHECK_EQ(peer->frames, 3);
    CHECK_STR(body, "");

    send_frame(peer);
    send_frame(peer);
    CHECK_EQ(mock.tcp->receive(peer->lane, &expected), 32);
    CHECK_STR(body, text + VBI_FRAME_HEAD);
    mock_poll();
    CHECK_EQ(peer->frames, 4);
}

TEST(short_frames_stay_whole_and_in_order_when_the_socket_fills)
{
    struct mock_peer *peer = mock_connect();
    uint64_t frames[VBI_TCP_REQUESTS_MAX][VBI_INLINE_MAX / 8] = {0}, got[COUNT(*frames)];
    for (size_t i = 0; i < COUNT(frames); i++) {
        frames[i][0] = i;
        mock.tcp->send_inline(peer->lane, frames[i], sizeof got);
        mock_poll();
    }
    CHECK(vbi_tcp_link(peer->link)->out.is_blocked);
    for (size_t i = 0; i < COUNT(frames); i++) {
        mock_expect(peer, VBI_TCP_SEND, got);
        CHECK_MEM(got, frames[i], sizeof got);
    }
}

TEST(the_target_checks_bounds_rights_and_keys)
{
    static const struct {
        enum vbi_tcp_type type;
        unsigned right;
        uint32_t len;
    } kinds[] = {
        {VBI_TCP_WRITE, VBI_ACCESS_WRITE, 8},      {VBI_TCP_WRITE, VBI_ACCESS_WRITE, 40},
        {VBI_TCP_READ, VBI_ACCESS_READ, 8},        {VBI_TCP_READ, VBI_ACCESS_READ, 40},
        {VBI_TCP_FETCH_ADD, VBI_ACCESS_ATOMIC, 8}, {VBI_TCP_COMPARE_SWAP, VBI_ACCESS_ATOMIC, 8}};
    struct vbi_key_entry *open = mock_region(REGION_BYTES, ALL);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        enum vbi_tcp_type type = kinds[i].type;
        uint32_t len = kinds[i].len;
        struct vbi_key_entry *closed = mock_region(REGION_BYTES, ALL & ~kinds[i].right);
        struct vbi_tcp_head good = request(type, open, 0, len), guessed = good, keyless = good,
                            wrapping = good, stale = request(type, closed, 0, len);
        guessed.key ^= (uint64_t)1 << 63;
        keyless.key = 0;
        wrapping.address = -(uint64_t)8;
        expect_refused(mock_connect(), guessed);
        expect_refused(mock_connect(), keyless);
        expect_refused(mock_connect(), wrapping);
        expect_refused(mock_connect(), request(type, open, -8, len));
        expect_refused(mock_connect(), request(type, open, REGION_BYTES - len + 8, len));
        expect_refused(mock_connect(), request(type, closed, 0, len));
        CHECK_MEM(closed->base, zeros, REGION_BYTES);
        mock_region_free(closed);
        expect_refused(mock_connect(), stale);
    }
    expect_refused(mock_connect(), request(VBI_TCP_FETCH_ADD, open, 4, 8));
    expect_refused(mock_connect(), request(VBI_TCP_WRITE, open, 0, UINT32_MAX));
    CHECK_MEM(open->base, zeros, REGION_BYTES);
    mock_region_free(open);
}

TEST(a_window_opens_its_bytes_to_one_peer_for_one_use_until_it_is_invalidated)
{
    char bytes[64] = "only these", answer[32];
    struct mock_peer *peers[5];
    struct vbi_memory_window *windows[5];
    for (size_t i = 0; i < COUNT(peers); i++) {
        peers[i] = mock_connect();
        windows[i] = mock_bind(peers[i], VBI_BIND_FOR_READS, bytes, 32);
    }
    expect_refused(mock_connect(), by_window(VBI_TCP_READ, windows[0], bytes, 32));
    expect_refused(peers[1], by_window(VBI_TCP_READ, windows[1], bytes + 1, 32));
    expect_refused(peers[2], by_window(VBI_TCP_WRITE, windows[2], bytes, 32));
    mock.tcp->post(peers[3]->lane, &(struct vbi_request){VBI_INVALIDATE, .window = windows[3]});
    expect_refused(peers[3], by_window(VBI_TCP_READ, windows[3], bytes, 32));
    expect_refused(peers[4], (struct vbi_tcp_head){VBI_TCP_READ, .len = 32, .key = windows[4]->rkey,
                                                   .address = (uintptr_t)bytes});

    mock_send(peers[0], by_window(VBI_TCP_READ, windows[0], bytes, 32), NULL, 0);
    mock_expect(peers[0], VBI_TCP_RESPONSE, answer);
    CHECK_STR(answer, "only these");
    for (size_t i = 0; i < COUNT(windows); i++)
        mock.tcp->close_window(windows[i], false);
}

TEST(every_bit_of_a_windows_key_varies)
{
    struct mock_peer *peer = mock_connect();
    uint32_t ones = 0, zeroes = 0;
    for (int i = 0; i < 200; i++) {
        struct vbi_memory_window *window = mock.tcp->open_window(peer->link);
        ones |= window->rkey;
        zeroes |= ~window->rkey;
        mock.tcp->close_window(window, false);
    }
    CHECK_EQ(ones & zeroes, UINT32_MAX);
}

TEST(a_put_stops_where_its_region_is_freed)
{
    struct mock_peer *peer = mock_connect();
    struct vbi_key_entry *region = mock_region(REGION_BYTES, ALL);
    mock_send(peer, request(VBI_TCP_WRITE, region, 0, 80), text, 40);
    mock_poll();
    CHECK_MEM(region->base, text, 40);
    vbi_key_remove(&mock.domain->keys, region, false);
    mock_write(peer, text, 40);
    CHECK_EQ(mock_expect(peer, VBI_TCP_NAK, NULL).ack, 0);
    CHECK_MEM(region->base + 40, zeros, 40);
    mock_region_free(region);
}

TEST(a_get_whose_region_is_freed_meanwhile_is_refused_and_shows_nothing_newer)
{
    struct mock_peer *peer = mock_connect();
    struct vbi_key_entry *region = mock_region(LONG_BYTES, ALL);
    uint8_t *answer = malloc(LONG_BYTES);
    mock_send(peer, request(VBI_TCP_READ, region, 0, LONG_BYTES), NULL, 0);
    mock_poll();
    vbi_key_remove(&mock.domain->keys, region, false);
    memset(region->base, 'x', LONG_BYTES);
    mock_expect(peer, VBI_TCP_RESPONSE, answer);
    CHECK(!memchr(answer, 'x', LONG_BYTES));
    CHECK_EQ(mock_expect(peer, VBI_TCP_NAK, NULL).ack, 0);
    mock_region_free(region);
    free(answer);
}

TEST(a_window_on_memory_that_is_not_mapped_is_refused)
{
    void *hole = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct mock_peer *peer = mock_connect();
    struct vbi_memory_window *window = mock_bind(peer, VBI_BIND_FOR_READS, hole, 4096);
    mock_send(peer, by_window(VBI_TCP_READ, window, hole, 4096), NULL, 0);
    CHECK_EQ(mock_expect(peer, VBI_TCP_NAK, NULL).ack, 0);
    mock.tcp->close_window(window, false);
}

TEST(a_malformed_record_ends_its_own_link_alone)
{
    static const uint8_t heads[][VBI_TCP_HEAD_MAX] = {
        {0},
        {VBI_TCP_NAK + 1},
        {VBI_TCP_ACK, 0x80},
        {VBI_TCP_ACK, [2] = 1},
        {VBI_TCP_ACK, [4] = 1},
        {VBI_TCP_SEND, [4] = VBI_FRAME_HEAD - 1},
        {VBI_TCP_SEND, [4] = VBI_FRAME_HEAD + 1, VBI_TCP_BODY_MAX >> 8},
        {VBI_TCP_FETCH_ADD, [4] = 4},
        {VBI_TCP_FETCH_ADD, VBI_TCP_BY_WINDOW, [4] = 8},
    };
    struct mock_peer *bystander = mock_connect();
    for (size_t i = 0; i < COUNT(heads); i++) {
        struct mock_peer *peer = mock_connect();
        mock_write(peer, heads[i], sizeof heads[i]);
        send_frame(bystander);
        expect_failure(peer, VBI_PEER_VIOLATED, "unknown kind or the wrong length");
        CHECK_EQ(bystander->frames, i + 1);
    }
}

TEST(answers_must_match_what_was_asked)
{
    static const struct {
        bool has_read;
        struct vbi_tcp_head answer;
        const char *cause;
    } cases[] = {
        {false, {VBI_TCP_ACK, .ack = 1}, "cannot have carried out"},
        {true, {VBI_TCP_ACK, .ack = 1}, "cannot have carried out"},
        {false, {VBI_TCP_RESPONSE, .len = 8}, "not asked for"},
        {true, {VBI_TCP_RESPONSE, .len = 7}, "not asked for"},
        {true, {VBI_TCP_RESPONSE, .len = 9}, "not asked for"},
        {false, {.type = VBI_TCP_NAK}, "was not made"},
    };
    uint8_t sink[16] = {0};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct mock_peer *peer = mock_connect();
        if (cases[i].has_read)
            mock_post(peer, VBI_READ, sink, 8);
        peer->ack = cases[i].answer.ack;
        mock_send(peer, cases[i].answer, text, cases[i].answer.len);
        expect_failure(peer, VBI_PEER_VIOLATED, cases[i].cause);
        CHECK_EQ(mock_completed(peer), 0);
        CHECK_MEM(sink, zeros, sizeof sink);
    }
}

TEST(a_refusal_names_its_request_and_completes_those_before)
{
    struct mock_peer *peer = mock_connect();
    for (int i = 0; i < 3; i++)
        mock_post(peer, VBI_WRITE, (void *)text, 40);
    peer->ack = 1;
    mock_send(peer, (struct vbi_tcp_head){.type = VBI_TCP_NAK}, NULL, 0);
    expect_failure(peer, VBI_ACCESS_REFUSED, "refused access");
    CHECK_EQ(mock_completed(peer), 1);
    CHECK_EQ(peer->lane->queue->failed_id, peer->first_id + 1);
}

/* As the service thread polls: frames wait for the program. */
static void serve_without_delivering(void)
{
    while (mock.tcp->poll(mock.iface, VBI_DRAIN_SENDS))
        continue;
}

TEST(a_peer_cannot_make_us_hold_more_frames_than_its_credits)
{
    struct mock_peer *peer = mock_connect();
    for (int i = 0; i < 2 * VBI_TCP_CREDITS; i++) {
        send_frame(peer);
        serve_without_delivering();
    }
    expect_failure(peer, VBI_PEER_VIOLATED, "credits");
    CHECK_EQ(peer->frames, VBI_TCP_CREDITS + VBI_TCP_RESERVE + VBI_RESERVE_ONCE);
}

static void send_long_frames(struct mock_peer *peer, unsigned count)
{
    while (count--) {
        mock_send(peer, (struct vbi_tcp_head){VBI_TCP_SEND, .len = VBI_TCP_BODY_MAX}, zeros,
                  VBI_TCP_BODY_MAX);
        serve_without_delivering();
    }
}

TEST(a_peer_cannot_make_us_hold_much_more_than_its_window)
{
    const unsigned window = MIB / VBI_TCP_BODY_MAX;
    struct mock_peer *peer = mock_connect();
    peer->link->unread_max = MIB;
    for (int i = 0; i < 3; i++) {
        send_long_frames(peer, window);
        mock_poll();
    }
    CHECK_EQ(peer->frames, 3 * window);
    peer->frames = 0;
    send_long_frames(peer, 2 * window);
    expect_failure(peer, VBI_PEER_VIOLATED, "window");
    CHECK_RANGE(peer->frames, window, window * 5 / 4);
}

TEST(a_peer_that_is_refused_and_never_closes_is_given_up_after_the_timeout)
{
    struct mock_peer *peer = mock_connect();
    int64_t due_at = mock.now + vbi_tcp_iface(mock.iface)->timeout_ns;
    expect_refused(peer, (struct vbi_tcp_head){VBI_TCP_READ, .len = 8, .key = 1});
    CHECK_EQ(mock.tcp->arm(mock.iface), due_at);
    mock.now = due_at - 1;
    mock_poll();
    CHECK_EQ(peer->lane->queue->failure, VBI_WORKING);
    mock.now = due_at;
    expect_failure(peer, VBI_PATH_FAILED, "did not close");
    CHECK_EQ(mock.tcp->arm(mock.iface), VBI_NEVER);
}

TEST(the_socket_of_a_failed_handshake_closes_before_its_link_is_freed)
{
    int fds[2];
    struct vbi_link *link;
    OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
    OK(mock.tcp->create(mock.iface, &(struct vbi_link_plan){.is_main = true}, &link));
    OK(vbi_tcp_attach(link, fds[0]));
    mock.tcp->abandon(link);
    CHECK_EQ(read(fds[1], &(char){0}, 1), 0);
    mock_poll();
    vbi_link_discard(link);
    close(fds[1]);
}

TEST(a_peer_that_asks_and_never_reads_cannot_make_answers_pile_up)
{
    struct mock_peer *peer = mock_connect();
    struct vbi_key_entry *region = mock_region(LONG_BYTES, ALL);
    for (int i = 0; i < VBI_TCP_REQUESTS_MAX; i++)
        mock_send(peer, request(VBI_TCP_READ, region, 0, LONG_BYTES), NULL, 0);
    mock_poll();
    CHECK_EQ(peer->lane->queue->failure, VBI_WORKING);
    mock_send(peer, request(VBI_TCP_READ, region, 0, LONG_BYTES), NULL, 0);
    expect_failure(peer, VBI_PEER_VIOLATED, "more requests open");
    mock_region_free(region);
}

TEST(writing_to_a_peer_that_has_closed_raises_no_signal_and_loses_none_of_its_records)
{
    struct mock_peer *peer = mock_connect();
    send_frame(peer);
    close(peer->fd);
    peer->fd = -1;
    mock_post(peer, VBI_WRITE, (void *)text, 40);
    expect_failure(peer, VBI_PATH_FAILED, "closed");
    CHECK_EQ(peer->frames, 1);
}

TEST(a_revoked_peer_reaches_no_more_memory)
{
    struct mock_peer *peer = mock_connect();
    struct vbi_key_entry *region = mock_region(REGION_BYTES, ALL);
    peer->link->session = peer;
    mock_send(peer, request(VBI_TCP_WRITE, region, 0, 40), text, 40);
    mock.tcp->revoke(mock.iface, peer);
    mock_poll();
    CHECK_MEM(region->base, zeros, 40);
    mock_region_free(region);
}
