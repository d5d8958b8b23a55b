/*
 * Seeded chaos, on node-a of a topology: workers run verified mixes and collective calls
 * with each other under random faults. A round is gentle, and then nothing may fail, or harsh, and
 * then it may but no byte may be wrong. After either, new connections work and nothing has leaked.
 *
 * With no fabric, all workers share this host. TEST_MIXED says that they use all three transports.
 * It runs rounds for TEST_SOAK_SECONDS, or else one.
 */
#include "chaos_job.h"
#include "support/broken_sockets.h"
#include "support/mix.h"
#include "support/support.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

enum {
    WORKERS = 4,
    DIALS = 2, /* to the next workers in a ring */
    SESSIONS_MAX = 64,
    FIRST_PORT = 7000, /* Each virtual host has ports of its own. */
    FAULTS_PER_ROUND = 6,
    REDIAL_MS = 20,
    GOAL_MAX = 3000, /* operations of one session */
};

/* A worker replies to each command once it has carried it out. */
enum command {
    GENTLE,
    HARSH,
    RECONNECT, /* finish a new session with each neighbour */
    DRAIN,
    MEASURE,
    QUIT
};

/*
 * Two share a host, and so an XRC domain or memory. The first is never killed, so that its leaks
 * add up.
 */
static const char *const hosts[WORKERS] = {"node-a", "node-b", "node-b", "node-c"};

struct session {
    vb_ep *ep;
    struct mix *mix;
    uint64_t goal;
    bool must_succeed, is_reconnect;
    int64_t dial_at;
};

struct usage {
    int64_t heap_bytes;
    int mappings, descriptors, threads;
};

/* For pools that only grow, to a bound. The fabric keeps up to 61 descriptors to wake others. */
static const struct usage slack = {4 * MIB, 200, 64, 1};

static struct {
    struct end end;
    unsigned index;
    uint64_t random;
    enum command command;
    bool is_harsh;
    struct session sessions[SESSIONS_MAX]; /* the dialled ones first */
    unsigned reconnected;
    struct usage first;
} self;

/* The larger size exceeds the window for unregistered memory several times. */
static size_t mix_bytes(void)
{
    return test_seed() % 3 ? 40 * KIB : 600 * KIB;
}

static void session_start(struct session *session, vb_ep *ep, bool is_dialled)
{
    session->ep = ep;
    session->mix = mix_start(self.end.ctx, ep, draw(&self.random), mix_bytes());
    session->is_reconnect = is_dialled && self.command == RECONNECT;
    session->must_succeed = !self.is_harsh || session->is_reconnect;
    session->goal = session->is_reconnect ? 100
                    : is_dialled          ? draw(&self.random) % GOAL_MAX
                                          : GOAL_MAX;
}

static unsigned neighbour(unsigned i)
{
    return (self.index + 1 + i) % WORKERS;
}

/* No fault may change it. Where transports are mixed, the last worker's host has no card. */
static const char *transport_to(unsigned worker)
{
    if (!getenv("TEST_MIXED"))
        return test_transport();
    if (!strcmp(hosts[worker], hosts[self.index]))
        return "shm";
    return worker == WORKERS - 1 || self.index == WORKERS - 1 ? "tcp" : "rdma";
}

static void session_dial(unsigned i)
{
    unsigned to = neighbour(i);
    vb_ep *ep;
    OK(vb_connect(self.end.ctx, target_of(has_fabric() ? hosts[to] : own_host(), FIRST_PORT + to),
                  VB_EP_OPTIONS(.flags = VB_ASYNC), &ep));
    session_start(&self.sessions[i], ep, true);
}

static void session_accept(const vb_event *request)
{
    struct session *session = &self.sessions[DIALS];
    while (session->mix)
        CHECK(++session < self.sessions + SESSIONS_MAX);
    vb_ep *ep;
    int rc = vb_accept(request->listener, VB_OP(.flags = VB_ASYNC, .value = request->value), &ep);
    if (rc == 0 || !self.is_harsh)
        OK(rc), session_start(session, ep, false);
}

static void session_step(struct session *session)
{
    if (mix_progress(session->mix) >= session->goal ||
        (self.command >= RECONNECT && !session->is_reconnect && session < self.sessions + DIALS))
        mix_stop(session->mix);
    if (!mix_is_over(session->mix)) {
        mix_step(session->mix);
        return;
    }
    const char *transport = info_of(session->ep)->transport;
    if (*transport && session < self.sessions + DIALS)
        CHECK_STR(transport, transport_to(neighbour(session - self.sessions)));
    char cause[256];
    int rc = mix_close(session->mix, cause);
    if (rc < 0 && session->must_succeed)
        FAIL("a session of worker %u failed with %d: %s", self.index, rc, cause);
    self.reconnected |= session->is_reconnect ? 1u << (session - self.sessions) : 0;
    *session = (struct session){.dial_at = rc < 0 ? now_ms() + REDIAL_MS : 0};
}

static bool wants_dial(unsigned i)
{
    bool is_due =
        self.command <= HARSH || (self.command == RECONNECT && !(self.reconnected & 1u << i));
    return is_due && now_ms() >= self.sessions[i].dial_at;
}

/* Returns how many sessions are open. */
static unsigned work(void)
{
    vb_event events[32];
    unsigned open = 0;
    for (unsigned i = 0; i < SESSIONS_MAX; i++) {
        if (self.sessions[i].mix)
            session_step(&self.sessions[i]);
        else if (i < DIALS && wants_dial(i))
            session_dial(i);
        open += self.sessions[i].mix != NULL;
    }
    int count = OK(vb_poll(self.end.ctx, events, COUNT(events), 1));
    for (const vb_event *event = events; event < events + count; event++)
        (event->kind == VB_EV_REQUEST ? session_accept : mix_handle)(event);
    return open + count;
}

static struct usage measure(void)
{
    return (struct usage){heap_bytes(), mapping_count(), descriptor_count(), thread_count()};
}

static bool is_flat(struct usage now)
{
    return now.heap_bytes <= self.first.heap_bytes + slack.heap_bytes &&
           now.mappings <= self.first.mappings + slack.mappings &&
           now.descriptors <= self.first.descriptors + slack.descriptors &&
           now.threads <= self.first.threads + slack.threads;
}

static void print_usage(const char *when, struct usage held)
{
    printf("worker %u holds %s: %" PRId64 " KiB of heap, %d mappings, %d descriptors, %d threads\n",
           self.index, when, held.heap_bytes / 1024, held.mappings, held.descriptors, held.threads);
    fflush(stdout);
}

/* Closed connections are freed a little later. The first round gives the baseline. */
static void expect_flat(void)
{
    if (!self.first.threads)
        self.first = measure();
    for (int64_t until = now_ms() + 10000; !is_flat(measure()); work()) {
        if (now_ms() < until)
            continue;
        print_usage("at first", self.first);
        print_usage("now", measure());
        FAIL("worker %u leaks", self.index);
    }
}

/* A restarted worker gets round 0, and so does not join the round's job. */
static void handle_command(enum command command, unsigned round)
{
    self.command = command;
    if (command <= HARSH)
        self.is_harsh = command == HARSH;
    for (unsigned i = 0; i < SESSIONS_MAX; i++)
        self.sessions[i].must_succeed &= command != HARSH;
    if (command <= HARSH && round)
        chaos_job_start((struct chaos_job){self.end.ctx, self.index, WORKERS, round,
                                           draw(&self.random), self.is_harsh});
    for (self.reconnected = 0;
         command == RECONNECT && (!chaos_job_stop() || self.reconnected != (1 << DIALS) - 1);)
        work();
    while ((command == DRAIN || command == MEASURE) && work())
        continue;
    if (command == MEASURE)
        expect_flat();
}

ROLE(chaos_worker)
{
    self.index = peer_recv(parent);
    self.random = peer_recv(parent);
    self.is_harsh = peer_recv(parent);
    self.command = DRAIN;
    allow_broken_sockets(self.random);
    /* While a fault blocks one send, all that the other sessions will send must fit. */
    OK(vb_open(
        VB_OPTIONS(.zero_copy_bytes = 8 * KIB, .stripe_bytes = 8 * KIB, .intake_bytes = 1024 * MIB),
        &self.end.ctx));
    OK(vb_listen(self.end.ctx, listen_address(FIRST_PORT + self.index), NULL, &self.end.listener));
    while (self.command != QUIT) {
        allow_seconds(60);
        peer_send(parent, 0);
        while (!peer_has_sent(parent))
            work();
        enum command command = peer_recv(parent);
        handle_command(command, peer_recv(parent));
    }
    if (self.index == 0) {
        print_usage("after the first round", self.first);
        print_usage("after the last", measure());
    }
    OK(vb_close(self.end.ctx));
}

struct chaos {
    struct peer *workers[WORKERS];
    uint64_t random;
    int timeout_ms;
    unsigned round;
};

static unsigned pick(struct chaos *chaos, unsigned count)
{
    return draw(&chaos->random) % count;
}

static void start_worker(struct chaos *chaos, unsigned i, bool is_harsh)
{
    struct peer *worker = chaos->workers[i] = peer_start_on(hosts[i], chaos_worker);
    peer_send(worker, i);
    peer_send(worker, draw(&chaos->random));
    peer_send(worker, is_harsh);
    peer_recv(worker);
}

static void send_command(struct peer *worker, enum command command, unsigned round)
{
    peer_send(worker, command);
    peer_send(worker, round);
}

static void command_all(struct chaos *chaos, enum command command)
{
    for (unsigned i = 0; i < WORKERS; i++)
        send_command(chaos->workers[i], command, chaos->round);
    for (unsigned i = 0; i < WORKERS; i++)
        peer_recv(chaos->workers[i]);
}

static const char *host_with_card(struct chaos *chaos)
{
    return hosts[pick(chaos, getenv("TEST_MIXED") ? WORKERS - 1 : WORKERS)];
}

static void drop_a_port(struct chaos *chaos)
{
    fault("port-down %s/mlx5_0:%u", host_with_card(chaos), 1 + pick(chaos, 2));
    sleep_ms((int)pick(chaos, 4) ? 100 : 800);
}

/* Only RoCE has GIDs that move. */
static void move_gids(struct chaos *chaos)
{
    const char *link = getenv("TEST_LINK");
    if (!link || strcmp(link, "roce") != 0) {
        drop_a_port(chaos);
        return;
    }
    fault("gid-move %s/mlx5_0:%u", host_with_card(chaos), 1 + pick(chaos, 2));
    sleep_ms(100);
}

static void disturb_packets(struct chaos *chaos)
{
    static const char *const faults[] = {"loss 1%", "duplicate 5%", "reorder 5%"};
    fault("%s", faults[pick(chaos, COUNT(faults))]);
    sleep_ms(100);
}

static void break_sockets(struct chaos *chaos)
{
    peer_signal(chaos->workers[pick(chaos, WORKERS)], BREAK_SOCKETS);
    sleep_ms(100);
}

static void suspend_for(struct chaos *chaos, int ms)
{
    struct peer *worker = chaos->workers[pick(chaos, WORKERS)];
    peer_suspend(worker);
    sleep_ms(ms);
    peer_signal(worker, SIGCONT);
}

static void suspend_briefly(struct chaos *chaos)
{
    suspend_for(chaos, (int)pick(chaos, 100));
}

static void suspend_at_length(struct chaos *chaos)
{
    suspend_for(chaos, (int)pick(chaos, 3 * chaos->timeout_ms / 2));
}

static void cut_off_a_host(struct chaos *chaos)
{
    fault(pick(chaos, 2) ? "power-off %s" : "partition node-a %s", hosts[1 + pick(chaos, 3)]);
    sleep_ms((int)pick(chaos, 3 * chaos->timeout_ms / 2));
}

static void kill_a_worker(struct chaos *chaos)
{
    unsigned i = 1 + pick(chaos, WORKERS - 1);
    peer_kill(chaos->workers[i]);
    sleep_ms((int)pick(chaos, 50));
    start_worker(chaos, i, true);
    send_command(chaos->workers[i], HARSH, 0);
    peer_recv(chaos->workers[i]);
}

enum need {
    IS_HARSH = 1,
    HAS_FABRIC = 2,
    HAS_TCP = 4
};

static void inject_a_fault(struct chaos *chaos, unsigned allowed)
{
    static const struct {
        void (*inject)(struct chaos *);
        unsigned needs;
    } faults[] = {{drop_a_port, HAS_FABRIC},     {move_gids, HAS_FABRIC},
                  {disturb_packets, HAS_FABRIC}, {break_sockets, HAS_TCP},
                  {break_sockets, HAS_TCP},      {suspend_briefly, 0},
                  {kill_a_worker, IS_HARSH},     {kill_a_worker, IS_HARSH},
                  {kill_a_worker, IS_HARSH},     {cut_off_a_host, IS_HARSH | HAS_FABRIC},
                  {suspend_at_length, IS_HARSH}};
    unsigned i;
    do
        i = pick(chaos, COUNT(faults));
    while (faults[i].needs & ~allowed);
    faults[i].inject(chaos);
    if (faults[i].needs & HAS_FABRIC)
        fault("clear");
}

static void run_round(struct chaos *chaos, bool is_harsh)
{
    bool has_tcp = getenv("TEST_MIXED") || !strcmp(test_transport(), "tcp");
    allow_seconds(90);
    chaos->round++;
    command_all(chaos, is_harsh ? HARSH : GENTLE);
    for (int i = 0; i < FAULTS_PER_ROUND; i++) {
        sleep_ms((int)pick(chaos, 50));
        inject_a_fault(chaos, (is_harsh ? IS_HARSH : 0) | (has_fabric() ? HAS_FABRIC : 0) |
                                  (has_tcp ? HAS_TCP : 0));
    }
    for (enum command command = RECONNECT; command <= MEASURE; command++)
        command_all(chaos, command);
}

TEST(verified_workloads_survive_random_faults)
{
    struct chaos chaos = {.random = test_seed()};
    const char *seconds = getenv("TEST_SOAK_SECONDS");
    int64_t until = now_ms() + (seconds ? 1000 * strtoll(seconds, NULL, 10) : 0);
    bool is_harsh = pick(&chaos, 2);
    /* A gentle fault must end well within the timeout. */
    chaos.timeout_ms = shorten_timeout();
    if (seconds || !is_harsh)
        unsetenv("VERBENA_TIMEOUT_MS"), unsetenv("VERBENA_JOIN_TIMEOUT_MS"),
            chaos.timeout_ms = 10000;
    for (unsigned i = 0; i < WORKERS; i++)
        start_worker(&chaos, i, false);
    do {
        run_round(&chaos, is_harsh);
        is_harsh = pick(&chaos, 2);
    } while (now_ms() < until);
    for (unsigned i = 0; i < WORKERS; i++)
        send_command(chaos.workers[i], QUIT, 0);
    for (unsigned i = 0; i < WORKERS; i++)
        peer_join(chaos.workers[i]);
    printf("worker 0 has lived through %u rounds\n", chaos.round);
}
