/* One group whose ranks use all three transports. These tests run on hosts.yaml. */
#include "../group/patterns.h"
#include "support/support.h"

enum {
    RANKS = 5,
    DATA_BYTES = 300 * 1000
};

static const char *const hosts[RANKS] = {"node-a", "node-a", "node-b", "node-c", "node-c"};

static struct rank self;

static void start_job(void (*role)(void), struct peer *ranks[RANKS])
{
    make_rendezvous();
    for (int i = 0; i < RANKS; i++)
        peer_send(ranks[i] = peer_start_on(hosts[i], role), i);
}

static void run_job(void (*role)(void))
{
    struct peer *ranks[RANKS];
    start_job(role, ranks);
    for (int i = 0; i < RANKS; i++)
        peer_join(ranks[i]);
}

static void join(void)
{
    self = (struct rank){.rank = (int)peer_recv(parent), .size = RANKS};
    OK(vb_open(NULL, &self.ctx));
    OK(vb_group_join(self.ctx, VB_GROUP_OPTIONS(.rank = self.rank, .ranks = RANKS), &self.group));
}

static void leave(void)
{
    OK(vb_barrier(self.group, NULL));
    OK(vb_close(self.ctx));
}

static vb_ep *ep_of(int rank)
{
    vb_ep *ep;
    OK(vb_group_ep(self.group, rank, &ep));
    return ep;
}

static bool has_card(int rank)
{
    return strcmp(hosts[rank], "node-c") != 0;
}

static const char *transport_to(int rank)
{
    if (!strcmp(hosts[rank], hosts[self.rank]))
        return "shm";
    return has_card(rank) && has_card(self.rank) ? "rdma" : "tcp";
}

ROLE(rank_that_calls_collectives)
{
    static const size_t lens[] = {8, 5 * KIB, 100 * KIB};
    join();
    for (size_t i = 0; i < 2 * COUNT(lens); i++) {
        struct trial trial = trial_open(&self, lens[i / 2], i % 2);
        for (trial.root = (int)i % RANKS; trial.round < PATTERNS; trial.round++)
            OK(patterns[trial.round].run(&trial));
        trial_close(&trial);
    }
    for (int rank = 0; rank < RANKS; rank++) {
        expect_echo(ep_of(rank), 100, 1); /* Each sends the same. */
        CHECK_STR(info_of(ep_of(rank))->transport, transport_to(rank));
    }
    leave();
}

TEST(each_pair_of_ranks_has_its_best_transport_and_collectives_span_them)
{
    run_job(rank_that_calls_collectives);
}

ROLE(rank_that_calls_barriers_until_one_fails)
{
    char name[32];
    int rc;
    join();
    snprintf(name, sizeof name, "rank %d", (int)peer_recv(parent));
    OK(vb_barrier(self.group, NULL));
    peer_send(parent, 0);
    while ((rc = vb_barrier(self.group, NULL)) == 0)
        continue;
    FAILS(rc, VB_EPEER);
    CHECK_CONTAINS(vb_error(), name);
    vb_close(self.ctx);
}

static void expect_named_once_killed(int victim)
{
    struct peer *ranks[RANKS];
    shorten_timeout(); /* Under udcm nothing else shows that a rank has died. */
    start_job(rank_that_calls_barriers_until_one_fails, ranks);
    for (int i = 0; i < RANKS; i++)
        peer_send(ranks[i], victim);
    for (int i = 0; i < RANKS; i++)
        peer_recv(ranks[i]);
    peer_kill(ranks[victim]);
    for (int i = 0; i < RANKS; i++)
        if (i != victim)
            peer_join(ranks[i]);
}

TEST(every_survivor_names_a_killed_rank_that_used_all_three)
{
    expect_named_once_killed(1);
}

TEST(every_survivor_names_a_killed_rank_that_had_no_card)
{
    expect_named_once_killed(3);
}

/* Each rank's region, in allocated memory or in its own: a word, and then the data. */
static struct {
    vb_mem *mem;
    uint8_t keys[RANKS][VB_KEY_MAX];
    _Alignas(uint64_t) uint8_t own[sizeof(uint64_t) + DATA_BYTES];
} exposed;

/* A key's length depends on the cards of its host, so all travel at the greatest. */
static void expose(bool allocates)
{
    const vb_mem_options *options = VB_MEM_OPTIONS(.flags = MEM_ALL);
    uint8_t key[VB_KEY_MAX] = {0};
    size_t len;
    OK(allocates
           ? vb_mem_alloc(self.ctx, sizeof exposed.own, options, &exposed.mem)
           : vb_mem_register(self.ctx, exposed.own, sizeof exposed.own, options, &exposed.mem));
    const void *own = vb_mem_key(exposed.mem, &len);
    memcpy(key, own, len);
    OK(vb_all_gather(self.group, key, exposed.keys, VB_KEY_MAX, NULL));
}

static void withdraw(void)
{
    OK(vb_barrier(self.group, NULL));
    OK(vb_mem_free(exposed.mem));
}

static uint64_t fetch_add(int owner, uint64_t addend)
{
    uint64_t old;
    OK(vb_fetch_add(ep_of(owner), addend, &old, exposed.keys[owner], 0, NULL));
    return old;
}

ROLE(rank_that_adds_to_every_word)
{
    size_t count = scaled(20, 200, 5000);
    join();
    for (int allocates = 0; allocates < 2; allocates++) {
        expose(allocates);
        for (size_t i = 0; i < RANKS * count; i++)
            fetch_add((int)(i / count), 1);
        OK(vb_barrier(self.group, NULL));
        for (int owner = 0; owner < RANKS; owner++)
            CHECK_EQ(fetch_add(owner, 0), RANKS * count);
        withdraw();
    }
    leave();
}

TEST(all_ranks_count_exactly_on_hosts_with_and_without_a_card)
{
    run_job(rank_that_adds_to_every_word);
}

/* How the reader learns that the writer's put is in the owner's memory. */
enum evidence {
    BY_FLUSH,        /* and then a message from the writer */
    BY_NOTIFICATION, /* to the owner, who then sends a message */
    BY_MESSAGE,      /* likewise */
    BY_ATOMIC,       /* on the owner's word, which the reader watches */
    EVIDENCES
};

struct relay {
    int writer, owner, reader;
    enum evidence evidence;
    size_t len;
    uint64_t tag;
};

static uint8_t bytes[DATA_BYTES];

static void write_and_tell(const struct relay *relay)
{
    vb_ep *owner = ep_of(relay->owner);
    bool notifies = relay->evidence == BY_NOTIFICATION;
    fill(bytes, relay->len, relay->tag);
    OK(vb_put(owner, bytes, relay->len, exposed.keys[relay->owner], sizeof(uint64_t),
              VB_OP(.flags = VB_ASYNC | VB_QUIET | (notifies ? VB_NOTIFY : 0),
                    .value = notifies ? relay->tag : 0)));
    if (relay->evidence == BY_FLUSH) {
        OK(vb_flush(owner, NULL));
        send_tagged(ep_of(relay->reader), 8, relay->tag);
    } else if (relay->evidence == BY_MESSAGE) {
        send_tagged(owner, 8, relay->tag);
    } else if (relay->evidence == BY_ATOMIC) {
        fetch_add(relay->owner, 1);
    }
    OK(vb_flush(owner, NULL));
}

static void pass_on(const struct relay *relay)
{
    if (relay->evidence == BY_NOTIFICATION)
        CHECK_EQ(AWAIT(&(struct end){.ctx = self.ctx}, VB_EV_NOTIFY).value, relay->tag);
    else if (relay->evidence == BY_MESSAGE)
        recv_tagged(ep_of(relay->writer), 8, relay->tag);
    else
        return;
    send_tagged(ep_of(relay->reader), 8, relay->tag);
}

static void hear_and_read(const struct relay *relay)
{
    if (relay->evidence == BY_ATOMIC) {
        while (!fetch_add(relay->owner, 0))
            continue;
    } else {
        recv_tagged(ep_of(relay->evidence == BY_FLUSH ? relay->writer : relay->owner), 8,
                    relay->tag);
    }
    OK(vb_get(ep_of(relay->owner), bytes, relay->len, exposed.keys[relay->owner], sizeof(uint64_t),
              NULL));
    verify(bytes, relay->len, relay->tag);
    if (relay->evidence == BY_ATOMIC)
        CHECK_EQ(fetch_add(relay->owner, -1), 1);
}

static void relay_in_each_way(int writer, int owner, int reader)
{
    static const size_t lens[] = {8, 3000, DATA_BYTES};
    static uint64_t tag;
    for (enum evidence evidence = 0; evidence < EVIDENCES; evidence++) {
        struct relay relay = {writer, owner, reader, evidence, lens[tag % COUNT(lens)], tag};
        tag++;
        if (self.rank == writer)
            write_and_tell(&relay);
        else if (self.rank == owner)
            pass_on(&relay);
        else if (self.rank == reader)
            hear_and_read(&relay);
        OK(vb_barrier(self.group, NULL));
    }
}

/* Of two ranks on one host, one allocates its region and the other registers its own memory. */
ROLE(rank_that_relays)
{
    join();
    expose(self.rank % 2);
    for (int i = 0; i < RANKS * RANKS * RANKS; i++) {
        int writer = i % RANKS, owner = i / RANKS % RANKS, reader = i / RANKS / RANKS;
        if (writer != owner && owner != reader && reader != writer)
            relay_in_each_way(writer, owner, reader);
    }
    withdraw();
    leave();
}

TEST(a_third_rank_that_hears_of_a_put_reads_its_data_whatever_the_transports)
{
    run_job(rank_that_relays);
}
