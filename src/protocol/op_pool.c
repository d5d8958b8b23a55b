#include "protocol/op_pool.h"

enum {
    POOLED_MAX = 8192 /* They stay until the context closes. */
};

bool vbi_op_pool_grow(struct vbi_worker *worker)
{
    struct vbi_op *op =
        !worker->spare_ops && worker->pooled_ops < POOLED_MAX ? malloc(sizeof *op) : NULL;
    if (op) {
        worker->pooled_ops++;
        vbi_op_pool_clear_and_put(worker, op);
    }
    return worker->spare_ops;
}

void vbi_op_pool_free(struct vbi_worker *worker)
{
    while (worker->spare_ops)
        free(vbi_op_pool_take(worker));
}
