/* A request that is in flight when its target calls exec never touches the new program's memory. */
#include "stepper.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    BYTES = 4096,
    OLD_SEED = 1,
    NEW_SEED = 2
};

static enum ibv_wr_opcode opcode;
static int between[2]; /* the sender's and the target's ends of a socket */

/* Both of the target's programs have memory at this address. */
static uint8_t *map_target(unsigned seed)
{
    uint8_t *memory = mmap((void *)(1UL << 36), BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    CHECK(memory != MAP_FAILED);
    fill(memory, BYTES, seed);
    return memory;
}

static void run_old_program(int socket)
{
    struct end *end = end_create((struct end_options){0});
    end->buffer = map_target(OLD_SEED);
    end->mr = register_mr(end->device, end->buffer, BYTES, ALL_ACCESS);
    connect_over(between[1], end);
    socket_barrier(socket);
    CHECK(dup2(socket, STDIN_FILENO) == STDIN_FILENO);
    execl("/proc/self/exe", "verbs_execs", "--role", "new_program", NULL);
    abort();
}

ROLE(new_program)
{
    uint8_t *memory = map_target(NEW_SEED);
    socket_barrier(STDIN_FILENO);
    socket_barrier(STDIN_FILENO);
    CHECK(is_filled(memory, BYTES, NEW_SEED));
}

static void run_sender(int socket)
{
    (void)socket;
    struct end *end = end_create((struct end_options){0});
    end->attr.timeout = 1;
    connect_over(between[0], end);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
    stepper_begin();
    post(end, opcode, 8);
    stepper_end();
    next_completion(end->cq);
    CHECK(!is_filled(end->buffer, 8, NEW_SEED));
}

static void exec_at_each_system_call(enum ibv_wr_opcode what)
{
    opcode = what;
    bool is_midway = true;
    for (unsigned calls = 1; is_midway; calls++) {
        CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, between) == 0);
        struct child target = child_start(run_old_program), sender = child_start(run_sender);
        close(between[0]);
        close(between[1]);
        is_midway = step_through_calls(sender, calls);
        CHECK(is_midway || calls > 2); /* The copy itself is a system call. */
        socket_barrier(target.socket);
        socket_barrier(target.socket);
        stepper_release(sender);
        child_join(sender);
        socket_barrier(target.socket);
        child_join(target);
    }
}

TEST(a_write_does_not_reach_the_new_program)
{
    exec_at_each_system_call(IBV_WR_RDMA_WRITE);
}

TEST(a_read_does_not_come_from_the_new_program)
{
    exec_at_each_system_call(IBV_WR_RDMA_READ);
}

TEST(an_atomic_does_not_act_on_the_new_program)
{
    exec_at_each_system_call(IBV_WR_ATOMIC_FETCH_AND_ADD);
}
