/* A queue pair with all that it needs, in raw verbs, as a program with its own data path has. */
#ifndef TESTS_DISCOVER_QUEUE_H
#define TESTS_DISCOVER_QUEUE_H

#include "harness/check.h"

#include <verbena_verbs.h>

enum {
    QUEUE_MESSAGE_BYTES = 8192, /* several packets, so that a wrong MTU shows */
    QUEUE_GRH_BYTES = 40
};

struct queue {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_mr *mr;
    struct ibv_qp *qp;
    struct ibv_ah *ah; /* of a UD queue pair */
    uint32_t peer_qp_num;
    uint8_t out[QUEUE_MESSAGE_BYTES], in[QUEUE_MESSAGE_BYTES];
};

void queue_open(struct queue *queue, const char *device, enum ibv_qp_type type);
void queue_close(struct queue *queue);

void queue_post_receive(struct queue *queue);

/* Send @len bytes that depend on @seed, or wait for them and check them. */
void queue_send(struct queue *queue, uint32_t len, unsigned seed);
void queue_expect(struct queue *queue, uint32_t len, unsigned seed);

#endif
