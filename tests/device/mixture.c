/* Every operation, between every two kinds of memory, in every form and at every size. */
#include "gpu.h"

#define ROOM (600 * KIB)
enum {
    PARTS_MAX = 40,
    GAP = 8, /* bytes around each part, which nothing may write */
    UNTOUCHED = 0x5a,
};

enum kind {
    DMABUF,
    POINTER,
    HOST,
    OPEN_KINDS, /* Peers have the keys of those above. */
    CLOSED_DMABUF = OPEN_KINDS,
    UNREGISTERED,
    KINDS
};

enum operation {
    SEND_FIRST,
    RECEIVE_FIRST,
    PUT,
    GET,
    PUT_LIST,
    GET_LIST,
    OPERATIONS
};

struct side {
    struct end *end;
    struct memory memories[KINDS];
};

/* Where one end has the bytes of an operation. */
struct place {
    struct memory *memory;
    struct iovec parts[PARTS_MAX];
    size_t count;
    vb_op op;
};

static uint64_t state;
static struct pair pair;
static struct side sides[2];
static uint8_t expected[ROOM];

static size_t below(size_t limit)
{
    return draw(&state) % limit;
}

static size_t draw_length(void)
{
    static const size_t edges[] = {1,       8,        16,       32,        64,       216,
                                   4 * KIB, 32 * KIB, 64 * KIB, 256 * KIB, 512 * KIB};
    return below(2) ? edges[below(COUNT(edges))] - 1 + below(3) : below((size_t)1 << below(20));
}

static uint8_t *view_of(const struct place *place, size_t part)
{
    return place->memory->view + ((uint8_t *)place->parts[part].iov_base - place->memory->at);
}

/* Lay @len bytes out in @count parts, some of them empty. The call may or may not name the region.
 */
static void lay_out(struct place *place, struct memory *memory, size_t len, size_t count)
{
    *place = (struct place){.memory = memory, .count = count, .op = *VB_OP()};
    place->op.mem = below(2) ? memory->mem : NULL;
    size_t offset = GAP + below(5000);
    for (size_t i = 0; i < count; i++) {
        size_t part = i + 1 == count ? len : below(2 * len / (count - i) + 1);
        place->parts[i] = (struct iovec){memory->at + offset, part};
        memset(memory->view + offset - GAP, UNTOUCHED, part + 2 * GAP);
        offset += part + GAP;
        len -= part;
    }
}

static size_t draw_count(void)
{
    return below(3) ? 1 : 2 + below(below(3) ? 3 : PARTS_MAX - 1);
}

static void put_bytes(const struct place *place)
{
    for (size_t i = 0, at = 0; i < place->count; at += place->parts[i++].iov_len)
        memcpy(view_of(place, i), expected + at, place->parts[i].iov_len);
}

static void check_bytes_of(const struct place *place)
{
    for (size_t i = 0, at = 0; i < place->count; at += place->parts[i++].iov_len) {
        const uint8_t *bytes = view_of(place, i);
        CHECK_MEM(bytes, expected + at, place->parts[i].iov_len);
        CHECK_EQ(bytes[-1], UNTOUCHED);
        CHECK_EQ(bytes[place->parts[i].iov_len], UNTOUCHED);
    }
}

/* The arguments that follow the endpoint. */
#define BUFFER(place)                                                      \
    (place).count > 1 ? (void *)(place).parts : (place).parts[0].iov_base, \
        (place).count > 1 ? (place).count : (place).parts[0].iov_len

static const vb_op *with(struct place *place, uint32_t flags)
{
    place->op.flags = flags | (place->count > 1 ? VB_IOV : 0);
    return &place->op;
}

static void pass_message(struct side *from, struct side *to, size_t len, bool sends_first,
                         void (*meanwhile)(void))
{
    struct place source, sink;
    uint32_t tagged = below(2) ? VB_TAGGED : 0;
    size_t got = SIZE_MAX;
    lay_out(&source, &from->memories[below(KINDS)], len, draw_count());
    lay_out(&sink, &to->memories[below(KINDS)], len, draw_count());
    put_bytes(&source);
    if (sends_first) {
        OK(vb_send(from->end->ep, BUFFER(source), with(&source, tagged | VB_ASYNC | VB_QUIET)));
        meanwhile();
        OK(vb_recv(to->end->ep, BUFFER(sink), &got, with(&sink, tagged)));
        OK(vb_flush(from->end->ep, NULL));
    } else {
        OK(vb_recv(to->end->ep, BUFFER(sink), NULL, with(&sink, tagged | VB_ASYNC)));
        OK(vb_send(from->end->ep, BUFFER(source), with(&source, tagged | VB_ASYNC | VB_QUIET)));
        meanwhile();
        got = AWAIT(to->end, VB_EV_DONE).len;
        OK(vb_flush(from->end->ep, NULL));
    }
    CHECK_EQ(got, len);
    check_bytes_of(&sink);
}

static void access_memory(struct side *own, struct side *peer, size_t len, enum operation operation,
                          void (*meanwhile)(void))
{
    struct place local, remote;
    bool puts = operation == PUT || operation == PUT_LIST;
    lay_out(&local, &own->memories[below(KINDS)], len, draw_count());
    lay_out(&remote, &peer->memories[below(OPEN_KINDS)], len, 1);
    put_bytes(puts ? &local : &remote);
    const void *key = remote.memory->key;
    uint64_t offset = (uint8_t *)remote.parts[0].iov_base - remote.memory->at;
    uint32_t flags = below(2) ? VB_ASYNC | VB_QUIET : 0;
    vb_ep *ep = own->end->ep;
    if (operation == PUT || operation == GET) {
        OK(puts ? vb_put(ep, BUFFER(local), key, offset, with(&local, flags))
                : vb_get(ep, BUFFER(local), key, offset, with(&local, flags)));
    } else {
        vb_piece pieces[PARTS_MAX];
        for (size_t i = 0; i < local.count; offset += local.parts[i++].iov_len)
            pieces[i] = (vb_piece){local.parts[i].iov_base, offset, local.parts[i].iov_len};
        local.op.flags = flags;
        OK((puts ? vb_put_list : vb_get_list)(ep, pieces, local.count, key, &local.op));
    }
    meanwhile();
    OK(vb_flush(ep, NULL));
    check_bytes_of(puts ? &remote : &local);
}

static void open_side(struct side *side, struct end *end, const char *pci_address)
{
    uint32_t open = VB_MEM_GET | VB_MEM_PUT;
    *side = (struct side){end,
                          {[DMABUF] = gpu_alloc_at(end->ctx, ROOM, open, pci_address),
                           [POINTER] = gpu_alloc(end->ctx, ROOM, open | VB_MEM_DEVICE),
                           [HOST] = host_alloc(end->ctx, ROOM, open),
                           [CLOSED_DMABUF] = gpu_alloc_at(end->ctx, ROOM, 0, pci_address),
                           [UNREGISTERED] = host_alloc(NULL, ROOM, 0)}};
}

/* TEST_GPUS says that this is a host of the topology `gpus`. */
static void run(size_t rounds, void (*meanwhile)(void))
{
    state = test_seed();
    printf("TEST_SEED=%llu\n", (unsigned long long)state);
    pair_connect(&pair);
    open_side(&sides[0], &pair.client, getenv("TEST_GPUS") ? "fab0:94:00.0" : NULL);
    open_side(&sides[1], &pair.server, getenv("TEST_GPUS") ? "fab0:24:00.0" : NULL);
    for (size_t round = 0; round < rounds; round++) {
        size_t len = draw_length(), first = below(2);
        enum operation operation = below(2) ? below(PUT) : below(OPERATIONS);
        fill(expected, len, round);
        if (operation < PUT)
            pass_message(&sides[first], &sides[!first], len, operation == SEND_FIRST, meanwhile);
        else
            access_memory(&sides[first], &sides[!first], len, operation, meanwhile);
    }
    for (size_t i = 0; i < 2 * KINDS; i++)
        memory_free(&sides[i / KINDS].memories[i % KINDS]);
}

static void nothing(void)
{
}

TEST(every_operation_moves_the_right_bytes)
{
    run(scaled(100, 600, 20000), nothing);
    pair_close(&pair);
}

/* Now and then the one port that is down changes, to one that carries a rail. */
static void fail_a_port(void)
{
    if (below(12))
        return;
    const vb_rail *rail = info_of(pair.client.ep)->rails;
    while (rail->next && below(2))
        rail = rail->next;
    fault("clear");
    fault("port-down %s/%s:1", own_host(), rail->device);
}

TEST(every_operation_outlives_failing_ports)
{
    run(scaled(50, 200, 2000), fail_a_port);
    CHECK(info_of(pair.client.ep)->recoveries);
    fault("clear");
    pair_close(&pair);
}

/* Many are open at once in each direction, so they wait for credits, the window and each other. */
static void pass_stream(void (*meanwhile)(void))
{
    enum {
        MESSAGES = 150
    };
    struct end *ends[] = {&pair.client, &pair.server};
    size_t offsets[MESSAGES + 1] = {0};
    for (size_t i = 0; i < MESSAGES; i++)
        offsets[i + 1] = offsets[i] + draw_length();
    struct memory sources[2], sinks[2];
    for (int i = 0; i < 2; i++) {
        const char *pci_address = getenv("TEST_GPUS") ? "fab0:a4:00.0" : NULL;
        sources[i] = gpu_alloc_at(ends[i]->ctx, offsets[MESSAGES], i ? VB_MEM_GET : 0, pci_address);
        sinks[i] = gpu_alloc_at(ends[i]->ctx, offsets[MESSAGES], 0, pci_address);
        fill(sources[i].view, offsets[MESSAGES], i);
    }
    for (size_t i = 0; i < 4 * MESSAGES; i++) {
        size_t message = i / 2 % MESSAGES, at = offsets[message], len = offsets[message + 1] - at;
        vb_ep *ep = ends[i % 2]->ep;
        OK(i < 2 * MESSAGES ? vb_send(ep, sources[i % 2].at + at, len, QUIETLY)
                            : vb_recv(ep, sinks[i % 2].at + at, len, NULL, QUIETLY));
        if (i % 8 == 0)
            meanwhile();
    }
    for (int i = 0; i < 2; i++) {
        OK(vb_flush(ends[i]->ep, NULL));
        verify(sinks[i].view, offsets[MESSAGES], !i);
    }
    for (int i = 0; i < 2; i++) {
        memory_free(&sources[i]);
        memory_free(&sinks[i]);
    }
}

TEST(streams_of_messages_outlive_failing_ports)
{
    state = test_seed();
    printf("TEST_SEED=%llu\n", (unsigned long long)state);
    pair_connect(&pair);
    pass_stream(nothing);
    pass_stream(fail_a_port);
    fault("clear");
    pair_close(&pair);
}
