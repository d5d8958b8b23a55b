/* Of workers 1 to 3, those named fall silent. Rank 0 prints which, a line each. */
#include "../helloib.h"

static bool is_alive(struct node *node, struct ibv_qp *qp)
{
    /* Your turn: an idle queue pair stays in RTS for ever. A write of 0 bytes needs no key. */
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    TRY(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
    (void)node;
    return attr.qp_state == IBV_QPS_RTS;
}

int main(int argc, char **argv)
{
    int me = spawn(4);
    struct node node = open_node();
    node.retries = 2;

    for (int worker = 1; worker <= 3; worker++) {
        if (me != 0 && me != worker)
            continue;
        struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);
        pair_up(&node, qp, me ? 0 : worker);
        for (int i = 1; me && i < argc; i++)
            if (atoi(argv[i]) == me) /* as good as a crash: it answers nothing from now on */
                TRY(ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                                  IBV_QP_STATE));
        swap(me ? 0 : worker, &(char){0}, 1);
        if (me == 0 && !is_alive(&node, qp))
            printf("%d\n", worker);
        swap(me ? 0 : worker, &(char){0}, 1);
        TRY(ibv_destroy_qp(qp));
    }
    close_node(&node);
}
