/* Rank 1 reads, writes and adds in rank 0's memory, while rank 0 sleeps. */
#include "../helloib.h"

struct board {
    uint64_t visits;
    char notice[32];
};

/* With these two numbers, a connected peer can reach a region. */
struct ticket {
    uint64_t address, rkey;
};

static void own(struct node *node)
{
    static struct board board = {.visits = 41, .notice = "room to let"};
    int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    struct ibv_mr *mr =
        NEW(ibv_reg_mr(node->pd, &board, sizeof board, rights | IBV_ACCESS_REMOTE_ATOMIC));
    struct ticket ticket = {(uintptr_t)&board, mr->rkey};

    swap(1, &ticket, sizeof ticket);
    barrier(); /* asleep in read(), with no receive posted and no queue polled */
    printf("the owner finds \"%s\" and %d visits\n", board.notice, (int)board.visits);
    TRY(ibv_dereg_mr(mr));
}

static void visit(struct node *node, struct ibv_qp *qp)
{
    struct board *copy = (struct board *)node->memory;
    struct ticket ticket = {0};
    swap(0, &ticket, sizeof ticket);

    struct ibv_send_wr request = {
        .opcode = IBV_WR_RDMA_READ,
        .wr.rdma = {ticket.address + offsetof(struct board, notice), ticket.rkey},
    };
    post(node, qp, copy->notice, sizeof copy->notice, request);
    await(node->sent);
    printf("the visitor reads \"%s\"\n", copy->notice);

    request.opcode = IBV_WR_RDMA_WRITE;
    post(node, qp, copy->notice, sprintf(copy->notice, "taken") + 1, request);
    await(node->sent);

    struct ibv_send_wr add = {
        .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
        .wr.atomic = {.remote_addr = ticket.address, .compare_add = 1, .rkey = ticket.rkey},
    };
    post(node, qp, &copy->visits, sizeof copy->visits, add);
    await(node->sent);
    printf("the visitor adds 1 to %d\n", (int)copy->visits);
    barrier();
}

int main(void)
{
    int me = spawn(2);
    struct node node = open_node();
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);

    if (node.limits.atomic_cap == IBV_ATOMIC_NONE)
        die("this card", "it has no atomics");
    pair_up(&node, qp, 1 - me);
    if (me == 0)
        own(&node);
    else
        visit(&node, qp);
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
