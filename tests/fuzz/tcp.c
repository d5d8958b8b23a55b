/*
 * A peer's bytes on a link of the tcp transport, while the program posts requests, binds windows
 * and frees regions. The input is a list of steps, each a byte and its arguments.
 *
 * Keys are random, so a step can also build a record that has the right key for some memory. Each
 * piece of memory is a block of the heap, so ASan sees any access beyond it or after its end.
 */
#include "fuzz.h"

#include "tcp/mock_peer.h"

#include <sys/socket.h>

enum step {
    RAW_BYTES,
    RECORD,
    PAYLOAD,
    POLL,
    PEER_READS,
    POST,
    CLOSE_MEMORY,
    WAIT,
    RECEIVE,
    STEPS
};

enum {
    REGIONS = 4,
    MEMORIES = REGIONS + 2, /* the others are windows */
    SINKS_MAX = 64,
    SMALL_BYTES = 64,
    LARGE_BYTES = 70 * 1000, /* more than one read takes */
    SOCKET_BYTES = 4096,
};

static const struct plan {
    size_t len;
    unsigned access;
} plans[MEMORIES] = {
    {SMALL_BYTES, VBI_ACCESS_READ | VBI_ACCESS_WRITE | VBI_ACCESS_ATOMIC},
    {LARGE_BYTES, VBI_ACCESS_READ | VBI_ACCESS_WRITE},
    {SMALL_BYTES, VBI_ACCESS_READ},
    {SMALL_BYTES, 0},
    {LARGE_BYTES, VBI_ACCESS_READ},
    {SMALL_BYTES, VBI_ACCESS_WRITE},
};

static struct memory {
    struct vbi_key_entry *region;
    struct vbi_memory_window *window;
    uint8_t *bytes; /* NULL once it is closed */
    uint64_t key, address;
} memories[MEMORIES];

static struct mock_peer *peer;
static uint8_t *sinks[SINKS_MAX];
static unsigned sink_count;
static const uint8_t zeros[LARGE_BYTES];
static uint8_t filler[LARGE_BYTES];

static void open_memory(unsigned i)
{
    struct memory *memory = &memories[i];
    if (i < REGIONS) {
        memory->region = mock_region(plans[i].len, plans[i].access);
        memory->bytes = memory->region->base;
        memory->key = memory->region->secret;
    } else {
        bool is_read = plans[i].access == VBI_ACCESS_READ;
        memory->bytes = exact_copy(zeros, plans[i].len);
        memory->window = mock_bind(peer, is_read ? VBI_BIND_FOR_READS : VBI_BIND_FOR_WRITES,
                                   memory->bytes, plans[i].len);
        memory->key = memory->window->rkey;
    }
    memory->address = (uintptr_t)memory->bytes;
}

static void close_memory(unsigned i)
{
    struct memory *memory = &memories[i];
    if (!memory->bytes)
        return;
    if (!(plans[i].access & VBI_ACCESS_WRITE))
        CHECK(!memcmp(memory->bytes, zeros, plans[i].len));
    if (i < REGIONS) {
        mock_region_free(memory->region);
    } else {
        mock.tcp->close_window(memory->window, false);
        free(memory->bytes);
    }
    memory->bytes = NULL;
}

/* One byte, which is mostly a short length. */
static size_t get_len(struct vbi_wire *in)
{
    static const size_t long_ones[] = {VBI_TCP_LONG_BYTES, VBI_FRAME_HEAD + VBI_TCP_BODY_MAX,
                                       LARGE_BYTES / 2, LARGE_BYTES};
    size_t len = vbi_get_number(in, 1);
    return len < 256 - VBI_COUNT(long_ones) ? len : long_ones[255 - len];
}

static void send_record(struct vbi_wire *in)
{
    struct vbi_tcp_head head = {.type = VBI_TCP_SEND + vbi_get_number(in, 1) % VBI_TCP_NAK};
    head.flags = vbi_get_number(in, 1) % 4;
    head.len = get_len(in);
    peer->ack += vbi_get_number(in, 1) % 4;
    const struct memory *memory = &memories[vbi_get_number(in, 1) % MEMORIES];
    head.key = memory->key;
    head.address = memory->address + (int8_t)vbi_get_number(in, 1);
    head.operand = head.desired = 1;
    mock_send(peer, head, NULL, 0);
}

static void post(struct vbi_wire *in)
{
    enum vbi_opcode opcode = vbi_get_number(in, 1) % (VBI_COMPARE_SWAP + 1);
    size_t len = get_len(in);
    if (sink_count == SINKS_MAX || !vbi_lane_has_room(peer->lane))
        return;
    if (opcode >= VBI_FETCH_ADD)
        len = VBI_TCP_WORD;
    mock_post(peer, opcode, sinks[sink_count++] = exact_copy(zeros, len), len);
}

static void receive(size_t capacity)
{
    struct vbi_expected_frame expected = {vbi_load64(filler), exact_copy(zeros, capacity),
                                          capacity};
    CHECK(mock.tcp->receive(peer->lane, &expected) <= (int64_t)capacity);
    free(expected.body);
}

static void take_step(struct vbi_wire *in)
{
    size_t len;
    const uint8_t *bytes;
    switch ((enum step)(vbi_get_number(in, 1) % STEPS)) {
    case RAW_BYTES:
        bytes = vbi_get_blob(in, UINT16_MAX, &len);
        mock_write(peer, bytes, len);
        break;
    case RECORD:
        send_record(in);
        break;
    case PAYLOAD:
        mock_write(peer, filler, get_len(in));
        break;
    case POLL:
        mock.tcp->poll(mock.iface, vbi_get_number(in, 1) % VBI_POLL_LAST);
        break;
    case PEER_READS:
        mock_read(peer, NULL, get_len(in));
        break;
    case POST:
        post(in);
        break;
    case CLOSE_MEMORY:
        close_memory(vbi_get_number(in, 1) % MEMORIES);
        break;
    case RECEIVE:
        receive(get_len(in));
        break;
    default:
        mock.now += VBI_TCP_AWAY_NS;
        mock.tcp->confirm(peer->lane);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    if (!filler[0])
        memset(filler, 0xa5, sizeof filler);
    mock_open();
    peer = mock_connect();
    OK(setsockopt(vbi_tcp_link(peer->link)->fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES},
                  sizeof(int)));
    for (unsigned i = 0; i < MEMORIES; i++)
        open_memory(i);
    for (struct vbi_wire in = vbi_reader(bytes, len); in.at < in.end && !in.bad;)
        take_step(&in);
    mock_poll();

    /* Whatever that peer has done, another is served. */
    struct mock_peer *other = mock_connect();
    mock_send(other, (struct vbi_tcp_head){VBI_TCP_SEND, .len = SMALL_BYTES}, filler, SMALL_BYTES);
    mock_poll();
    CHECK_EQ(other->frames, 1);

    for (unsigned i = 0; i < MEMORIES; i++)
        close_memory(i);
    mock_close();
    while (sink_count)
        free(sinks[--sink_count]);
    return 0;
}
