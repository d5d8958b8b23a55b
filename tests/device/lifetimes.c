/* Device memory that comes and goes during traffic, and a peer that dies during transfers. */
#include "gpu.h"

#include <stdatomic.h>
#include <unistd.h>

#define LONG_BYTES (300 * KIB)

static struct pair pair;
static atomic_bool is_done;

static void *register_and_free(void *unused)
{
    for (int i = 0; i < 40; i++) {
        struct memory memory = gpu_alloc(i % 2 ? pair.client.ctx : pair.server.ctx, 8, 0);
        memory_free(&memory);
    }
    is_done = true;
    return unused;
}

TEST(host_messages_flow_while_another_thread_registers_and_frees)
{
    pair_connect(&pair);
    pthread_t thread = thread_start(register_and_free, NULL);
    for (uint64_t tag = 0; !is_done; tag++) {
        send_tagged(pair.client.ep, 8, tag);
        recv_tagged(pair.server.ep, 8, tag);
    }
    thread_join(thread);
    pair_close(&pair);
}

ROLE(peer_that_dies)
{
    struct end end = serve(NULL);
    recv_tagged(end.ep, 8, 1);
    _exit(0);
}

TEST(a_dead_peer_ends_each_transfer_and_frees_the_region)
{
    struct peer *peer = peer_start(peer_that_dies);
    struct end end = dial(peer, NULL);
    struct memory memory = gpu_alloc(end.ctx, 2 * LONG_BYTES, MEM_ALL);
    fill(memory.view, 8, 1);
    OK(vb_recv(end.ep, memory.at + LONG_BYTES, LONG_BYTES, NULL, ASYNC));
    OK(vb_send(end.ep, memory.at, LONG_BYTES, VB_OP(.flags = VB_ASYNC | VB_TAGGED)));
    vb_send(end.ep, memory.at, 8, NULL); /* The peer may die before its card has confirmed this. */
    AWAIT_STATUS(&end, VB_EV_DONE, VB_EPEER);
    AWAIT_STATUS(&end, VB_EV_DONE, VB_EPEER);
    memory_free(&memory);
    peer_join(peer);
    vb_close(end.ctx);
}
