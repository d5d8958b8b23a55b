/* Six steps that each depend on an order. Without its cure, each has a classic mistake. */
#include "../helloib.h"

#include <sys/mman.h>

/* One process plays both ends, so "remote" memory is ours too, and easy to check. */
static struct record {
    uint64_t header, value, copy, is_ready;
} * local, *remote;
static struct node node;
static struct ibv_qp *data, *control;
static struct ibv_mr *target;
static int outstanding;

/* Post a request, and do not wait. */
static void start(struct ibv_qp *qp, enum ibv_wr_opcode opcode, void *here, void *there,
                  uint32_t length, unsigned flags)
{
    struct ibv_send_wr request = {
        .opcode = opcode, .send_flags = flags, .wr.rdma = {(uintptr_t)there, target->rkey}};
    post(&node, qp, here, length, request);
    outstanding++;
}

/* Poll the completions of all that was started. */
static void finish(void)
{
    for (; outstanding; outstanding--)
        await(node.sent);
}

static bool reuse(void)
{
    local->value = 42;
    start(data, IBV_WR_RDMA_WRITE, &local->value, &remote->value, 8, 0);
    finish(); /* cure */
    local->value = 43;
    finish();
    return remote->value == 42;
}

static bool early(void)
{
    remote->value = 42;
    start(data, IBV_WR_RDMA_READ, &local->value, &remote->value, 8, 0);
    finish(); /* cure */
    return local->value == 42;
}

static bool fence(void)
{
    unsigned flags = 0;
    remote->value = 42;
    start(data, IBV_WR_RDMA_READ, &local->value, &remote->value, 8, 0);
    flags = IBV_SEND_FENCE; /* cure */
    start(data, IBV_WR_RDMA_WRITE, &local->value, &remote->copy, 8, flags);
    finish();
    return remote->copy == 42;
}

static bool two_qps(void)
{
    post_receive(&node, control, &local->header, 8);
    local->value = 42;
    start(data, IBV_WR_RDMA_WRITE, &local->value, &remote->value, 8, 0);
    finish(); /* cure */
    start(control, IBV_WR_SEND, &local->is_ready, NULL, 8, 0);

    await(node.received); /* Now we play the peer. */
    return remote->value == 42;
}

static bool last_byte(void)
{
    uint32_t length = sizeof *local;
    *local = (struct record){.value = 42, .is_ready = 1};
    length -= sizeof local->is_ready; /* cure */
    start(data, IBV_WR_RDMA_WRITE, local, remote, length, 0);
    start(data, IBV_WR_RDMA_WRITE, &local->is_ready, &remote->is_ready, 8, 0); /* cure */

    while (!__atomic_load_n(&remote->is_ready, __ATOMIC_ACQUIRE)) /* Now we play the peer. */
        continue;
    return remote->value == 42;
}

/* Put fresh pages at `remote`, or anywhere while that is NULL. */
static void map_remote(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (remote ? MAP_FIXED : 0);
    remote = mmap(remote, sizeof *remote, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (remote == MAP_FAILED)
        die("mmap", strerror(errno));
}

static void register_remote(void)
{
    int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    target = NEW(ibv_reg_mr(node.pd, remote, sizeof *remote, rights));
}

static bool remap(void)
{
    TRY(ibv_dereg_mr(target)); /* cure */
    map_remote();
    register_remote(); /* cure */
    local->value = 42;
    start(data, IBV_WR_RDMA_WRITE, &local->value, &remote->value, 8, 0);
    finish();
    return remote->value == 42;
}

/* Timing decides whether a wrong order shows, so one try is too few. */
static bool always_works(bool (*step)(void))
{
    bool works = true;
    for (int round = 0; works && round < 10; round++) {
        *local = *remote = (struct record){0};
        works = step();
        finish();
    }
    return works;
}

int main(int argc, char **argv)
{
    static const struct step {
        const char *name;
        bool (*run)(void);
    } steps[] = {{"reuse", reuse},         {"early", early}, {"fence", fence}, {"two-qps", two_qps},
                 {"last-byte", last_byte}, {"remap", remap}, {NULL, NULL}};
    const struct step *step = steps;
    while (step->name && (argc != 2 || strcmp(argv[1], step->name) != 0))
        step++;
    if (!step->name)
        die("usage", "raw reuse|early|fence|two-qps|last-byte|remap");

    node = open_node();
    local = (struct record *)node.memory;
    map_remote();
    register_remote();
    data = make_qp(&node, IBV_QPT_RC, NULL);
    control = make_qp(&node, IBV_QPT_RC, NULL);
    connect_qp(&node, data, address_of(&node, data));
    connect_qp(&node, control, address_of(&node, control));

    bool works = always_works(step->run);
    printf("%s: the value is %s\n", step->name, works ? "right" : "WRONG");

    TRY(ibv_destroy_qp(control));
    TRY(ibv_destroy_qp(data));
    TRY(ibv_dereg_mr(target));
    close_node(&node);
    return !works;
}
