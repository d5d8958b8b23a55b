/* Rank 1 reads, writes and adds in rank 0's memory, while rank 0 sleeps. */
#include "../helloib.h"

struct shared {
    uint64_t counter;
    char text[32];
};

/* With these two numbers, a connected peer can reach a region. */
struct remote_region {
    uint64_t address, rkey;
};

static void respond(struct node *node)
{
    static struct shared shared = {.counter = 41, .text = "old text"};
    int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    struct ibv_mr *mr =
        NEW(ibv_reg_mr(node->pd, &shared, sizeof shared, rights | IBV_ACCESS_REMOTE_ATOMIC));
    struct remote_region region = {(uintptr_t)&shared, mr->rkey};

    swap(1, &region, sizeof region);
    barrier(); /* asleep in read(), with no receive posted and no queue polled */
    printf("the owner finds \"%s\" and the count %d\n", shared.text, (int)shared.counter);
    TRY(ibv_dereg_mr(mr));
}

static void issue_requests(struct node *node, struct ibv_qp *qp)
{
    struct shared *copy = (struct shared *)node->memory;
    struct remote_region region = {0};
    swap(0, &region, sizeof region);

    struct ibv_send_wr request = {
        .opcode = IBV_WR_RDMA_READ,
        .wr.rdma = {region.address + offsetof(struct shared, text), region.rkey},
    };
    post(node, qp, copy->text, sizeof copy->text, request);
    await(node->sent);
    printf("the requester reads \"%s\"\n", copy->text);

    request.opcode = IBV_WR_RDMA_WRITE;
    post(node, qp, copy->text, sprintf(copy->text, "new text") + 1, request);
    await(node->sent);

    struct ibv_send_wr add = {
        .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
        .wr.atomic = {.remote_addr = region.address, .compare_add = 1, .rkey = region.rkey},
    };
    post(node, qp, &copy->counter, sizeof copy->counter, add);
    await(node->sent);
    printf("the requester adds 1 to %d\n", (int)copy->counter);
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
        respond(&node);
    else
        issue_requests(&node, qp);
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
