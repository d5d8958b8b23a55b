/*
 * A peer may die at any instruction. To everyone else, one that is stopped there looks the same. So
 * this steps a peer through its calls, and at each step checks that the others are served.
 */
#include "support/support.h"

#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static const size_t lengths[] = {8, 40, 100};

/* Its region is not allocated, since a restartable sequence cannot be stepped through. */
ROLE(stepped)
{
    uint8_t key[VB_KEY_MAX], bytes[COUNT(lengths)][100];
    struct end end = serve(NULL);
    for (size_t i = 0; i < COUNT(lengths); i++)
        fill(bytes[i], lengths[i], i);
    recv_key(end.ep, key);
    peer_send(parent, getpid());
    peer_recv(parent);
    raise(SIGUSR1);
    for (size_t i = 0; i < COUNT(lengths); i++)
        vb_send(end.ep, bytes[i], lengths[i], NULL);
    vb_fetch_add(end.ep, 1, NULL, key, 0, VB_OP(.flags = VB_ASYNC | VB_QUIET));
    raise(SIGUSR2);
}

static int await_stop(pid_t pid)
{
    int status;
    CHECK_EQ(waitpid(pid, &status, 0), pid);
    CHECK(WIFSTOPPED(status));
    return WSTOPSIG(status);
}

/* Give how many messages came from the stepped peer; each must be its next, and whole. */
static size_t take_events(struct pair *pair, int timeout_ms, size_t received, bool *has_other)
{
    vb_event event;
    while (OK(vb_poll(pair->server.ctx, &event, 1, timeout_ms))) {
        CHECK_EQ(event.kind, VB_EV_MESSAGE);
        if (event.ep == pair->server.ep) {
            *has_other = true;
            continue;
        }
        CHECK(received < COUNT(lengths));
        CHECK_EQ(event.len, lengths[received]);
        verify(event.data, event.len, received++);
    }
    return received;
}

TEST(a_peer_that_stops_at_any_instruction_holds_up_nobody)
{
    struct pair pair;
    vb_ep *ep;
    vb_mem *mem;
    static uint64_t words[2];
    allow_seconds(200); /* Each step waits for two turns on a processor. */
    pair_connect(&pair);
    struct peer *peer = peer_start(stepped);
    OK(vb_connect(pair.server.ctx, target_of(peer_host(peer), peer_recv(peer)), NULL, &ep));
    OK(vb_mem_register(pair.server.ctx, words, sizeof words, VB_MEM_OPTIONS(.flags = MEM_ALL),
                       &mem));
    send_key(ep, mem);
    pid_t pid = (pid_t)peer_recv(peer);
    CHECK(!ptrace(PTRACE_SEIZE, pid, 0, 0));
    peer_send(peer, 0);
    CHECK_EQ(await_stop(pid), SIGUSR1);

    size_t received = 0, steps = 0;
    for (int signal = 0; signal != SIGUSR2; steps++) {
        bool has_other = false;
        received = take_events(&pair, VB_ARM, received, &has_other);
        CHECK(!ptrace(PTRACE_SINGLESTEP, pid, 0, 0));
        signal = await_stop(pid);
        OK(vb_send(pair.client.ep, "x", 1, NULL));
        CHECK_EQ(poll(&(struct pollfd){vb_fd(pair.server.ctx), POLLIN, 0}, 1, 0), 1);
        OK(vb_fetch_add(pair.client.ep, 1, NULL, vb_mem_key(mem, NULL), 8, NULL));
        received = take_events(&pair, 0, received, &has_other);
        CHECK(has_other);
    }
    CHECK_EQ(received, COUNT(lengths));
    CHECK_EQ(words[0], 1);
    CHECK_EQ(words[1], steps);
    peer_kill(peer);
    FAILS(vb_send(ep, "x", 1, NULL), VB_EPEER);
    expect_working(&pair);
    vb_close(pair.server.ctx);
    OK(vb_close(pair.client.ctx));
}
