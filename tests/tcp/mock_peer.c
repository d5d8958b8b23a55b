#include "mock_peer.h"

#include "transport/tcp/tcp.h"

#include <sys/epoll.h>
#include <sys/socket.h>

enum {
    PEERS_MAX = 256
};

struct mock mock;
static struct mock_peer *peers[PEERS_MAX];
static unsigned peer_count;

/* What the linker puts in place of the library's calls */

// NOLINTBEGIN(bugprone-reserved-identifier)
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(int64_t, vbi_now, void)
{
    return mock.now;
}

WRAP(int, vbi_thread_start, pthread_t *thread, void *(*body)(void *), void *argument)
{
    (void)body, (void)argument;
    *thread = pthread_self();
    return 0;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
    (void)thread, (void)result;
    return 0;
}

WRAP(int, pthread_setname_np, pthread_t thread, const char *name)
{
    (void)thread, (void)name;
    return 0;
}

static ssize_t count_in_place(const struct iovec *parts, ssize_t moved)
{
    for (size_t left = VBI_MAX(moved, 0); left; parts++) {
        size_t len = VBI_MIN(left, parts->iov_len);
        if ((uintptr_t)parts->iov_base - (uintptr_t)mock.watched.iov_base < mock.watched.iov_len)
            mock.calls.bytes_in_place += len;
        left -= len;
    }
    return moved;
}

WRAP(ssize_t, send, int fd, const void *bytes, size_t len, int flags)
{
    mock.calls.writes++;
    return count_in_place(&(struct iovec){(void *)bytes, len}, __real_send(fd, bytes, len, flags));
}

WRAP(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags)
{
    mock.calls.writes++;
    return count_in_place(message->msg_iov, __real_sendmsg(fd, message, flags));
}

WRAP(ssize_t, recv, int fd, void *bytes, size_t len, int flags)
{
    mock.calls.reads++;
    return __real_recv(fd, bytes, len, flags);
}

WRAP(ssize_t, recvmsg, int fd, struct msghdr *message, int flags)
{
    mock.calls.reads++;
    return count_in_place(message->msg_iov, __real_recvmsg(fd, message, flags));
}

WRAP(int, epoll_wait, int fd, struct epoll_event *events, int max, int timeout_ms)
{
    mock.calls.epolls++;
    return __real_epoll_wait(fd, events, max, timeout_ms);
}

static ssize_t send_uncounted(int fd, const void *bytes, size_t len)
{
    return __real_send(fd, bytes, len, MSG_NOSIGNAL);
}
// NOLINTEND(bugprone-reserved-identifier)

/* The iface */

static void on_received(struct vbi_lane *lane, struct vbi_frame *frame)
{
    struct mock_peer *peer = lane->link->owner;
    CHECK_RANGE(frame->len, VBI_FRAME_HEAD, sizeof peer->frame);
    memcpy(peer->frame, frame->bytes, frame->len);
    peer->frame_len = frame->len;
    peer->frames++;
    vbi_frame_return(frame);
}

static void on_completed(void *owner, struct vbi_link *link, struct vbi_send_queue *queue)
{
    (void)owner, (void)link;
    CHECK(queue->completed <= queue->posted);
}

static void on_failed(void *owner, struct vbi_link *link)
{
    (void)owner;
    CHECK(link->lanes->queue->failure && link->lanes->queue->failure_text);
}

static void on_closed(struct vbi_link *link)
{
    ((struct mock_peer *)link->owner)->link = NULL;
}

void mock_open(void)
{
    static const struct vbi_iface_events events = {on_received, on_completed, on_failed, NULL,
                                                   on_closed};
    static const atomic_bool never;
    struct vbi_iface_terms terms = {&events, .wake_fd = -1, .epoll_fd = epoll_create1(0),
                                    .has_sleeper = &never};
    mock = (struct mock){.now = 1000 * VBI_MS};
    OK(vbi_domain_create(&mock.domain));
    OK(vbi_tcp_open(mock.domain, &terms, 10000 * VBI_MS, &mock.iface));
    mock.tcp = mock.iface->transport;
}

void mock_close(void)
{
    int epoll_fd = mock.iface->terms.epoll_fd;
    for (unsigned i = 0; i < peer_count; i++)
        vbi_link_discard(peers[i]->link);
    mock.tcp->poll(mock.iface, VBI_POLL_LAST);
    while (peer_count) {
        struct mock_peer *peer = peers[--peer_count];
        CHECK(!peer->link);
        close(peer->fd);
        free(peer);
    }
    mock.tcp->close(mock.iface);
    vbi_domain_free(mock.domain);
    close(epoll_fd);
}

struct mock_peer *mock_connect(void)
{
    int fds[2];
    struct mock_peer *peer = calloc(1, sizeof *peer);
    CHECK(peer && peer_count < PEERS_MAX);
    OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
    OK(mock.tcp->create(mock.iface, &(struct vbi_link_plan){.is_main = true}, &peer->link));
    peer->link->peer = peer->link->own;
    OK(vbi_tcp_attach(peer->link, fds[0]));
    OK(mock.tcp->connect(peer->link, true));
    peer->link->owner = peer;
    mock.tcp->start(peer->link, 0);
    peer->fd = fds[1];
    peer->lane = peer->link->lanes;
    peer->first_id = peer->lane->queue->posted;
    return peers[peer_count++] = peer;
}

static bool poll_once(void)
{
    return mock.tcp->poll(mock.iface, VBI_POLL_FULLY) > 0;
}

void mock_poll(void)
{
    while (poll_once())
        continue;
}

struct vbi_key_entry *mock_region(size_t len, unsigned access)
{
    struct vbi_key_entry *region = malloc(sizeof *region);
    CHECK(region);
    *region = (struct vbi_key_entry){.base = calloc(1, len), .len = len, .access = access};
    CHECK(region->base);
    OK(vbi_key_add(&mock.domain->keys, region));
    return region;
}

void mock_region_free(struct vbi_key_entry *region)
{
    vbi_key_remove(&mock.domain->keys, region, false);
    free(region->base);
    free(region);
}

void mock_post(struct mock_peer *peer, enum vbi_opcode opcode, void *bytes, size_t len)
{
    static const struct vbi_region anywhere;
    struct vbi_request request = {opcode, VBI_SIGNAL, .secret = 1,
                                  .pieces = {{bytes, len, &anywhere.on[VBI_HOST_DEVICE]}}};
    mock.tcp->post(peer->lane, &request);
}

struct vbi_memory_window *mock_bind(struct mock_peer *peer, enum vbi_opcode opcode, void *bytes,
                                    size_t len)
{
    struct vbi_request request = {opcode, .pieces = {{bytes, len, NULL}},
                                  .window = mock.tcp->open_window(peer->link)};
    CHECK(request.window);
    mock.tcp->post(peer->lane, &request);
    return request.window;
}

/* The peers */

void mock_write(struct mock_peer *peer, const void *bytes, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t sent = send_uncounted(peer->fd, (const uint8_t *)bytes + done, len - done);
        if (sent < 0 && errno != EAGAIN)
            return;
        if (sent < 0)
            CHECK(poll_once()); /* A link never stops reading. */
        done += VBI_MAX(sent, 0);
    }
}

void mock_send(struct mock_peer *peer, struct vbi_tcp_head head, const void *payload, size_t len)
{
    uint8_t bytes[VBI_TCP_HEAD_MAX];
    head.ack = peer->ack;
    mock_write(peer, bytes, vbi_tcp_head_write(bytes, &head));
    mock_write(peer, payload, len);
}

bool mock_read(struct mock_peer *peer, void *bytes, size_t len)
{
    static uint8_t dropped[VBI_TCP_SCRATCH_BYTES];
    for (size_t done = 0, idle = 0; done < len;) {
        ssize_t got = bytes ? read(peer->fd, (uint8_t *)bytes + done, len - done)
                            : read(peer->fd, dropped, VBI_MIN(len - done, sizeof dropped));
        if (got > 0) {
            done += got;
            idle = 0;
        } else if (got == 0 || errno != EAGAIN || (!poll_once() && idle++)) {
            return false;
        }
    }
    return true;
}

struct vbi_tcp_head mock_expect(struct mock_peer *peer, enum vbi_tcp_type type, void *payload)
{
    uint8_t bytes[VBI_TCP_HEAD_MAX];
    struct vbi_tcp_head head;
    CHECK(mock_read(peer, bytes, VBI_TCP_HEAD_MIN));
    CHECK_EQ(bytes[0], type);
    /* A short WRITE's bytes count as part of its head. */
    unsigned head_len = vbi_tcp_head_len(bytes);
    if (head_len < VBI_TCP_HEAD_MAX)
        head_len = vbi_tcp_head_len((uint8_t[VBI_TCP_HEAD_MIN]){type});
    CHECK(mock_read(peer, bytes + VBI_TCP_HEAD_MIN, head_len - VBI_TCP_HEAD_MIN));
    CHECK(vbi_tcp_head_read(bytes, &head));
    if (type == VBI_TCP_SEND || type == VBI_TCP_WRITE || type == VBI_TCP_RESPONSE)
        CHECK(mock_read(peer, payload, head.len));
    return head;
}
