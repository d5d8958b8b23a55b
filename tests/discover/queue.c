#include "queue.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    WAIT_LIMIT_S = 60,
    DEPTH = 64
};

void queue_open(struct queue *queue, const char *device, enum ibv_qp_type type)
{
    *queue = (struct queue){0};
    struct ibv_device **list = ibv_get_device_list(NULL);
    CHECK(list);
    for (struct ibv_device **at = list; *at; at++)
        if (strcmp(ibv_get_device_name(*at), device) == 0)
            queue->context = ibv_open_device(*at);
    ibv_free_device_list(list);
    CHECK(queue->context);
    queue->pd = ibv_alloc_pd(queue->context);
    queue->cq = ibv_create_cq(queue->context, 2 * DEPTH, NULL, NULL, 0);
    CHECK(queue->pd && queue->cq);
    queue->mr = ibv_reg_mr(queue->pd, queue, sizeof *queue, IBV_ACCESS_LOCAL_WRITE);
    queue->qp = ibv_create_qp(queue->pd, &(struct ibv_qp_init_attr){.send_cq = queue->cq,
                                                                    .recv_cq = queue->cq,
                                                                    .cap = {DEPTH, DEPTH, 1, 1, 0},
                                                                    .qp_type = type,
                                                                    .sq_sig_all = 1});
    CHECK(queue->mr && queue->qp);
}

void queue_close(struct queue *queue)
{
    CHECK(ibv_destroy_qp(queue->qp) == 0);
    CHECK(!queue->ah || ibv_destroy_ah(queue->ah) == 0);
    CHECK(ibv_dereg_mr(queue->mr) == 0);
    CHECK(ibv_destroy_cq(queue->cq) == 0);
    CHECK(ibv_dealloc_pd(queue->pd) == 0);
    CHECK(ibv_close_device(queue->context) == 0);
}

void queue_post_receive(struct queue *queue)
{
    struct ibv_sge sge = {(uintptr_t)queue->in, sizeof queue->in, queue->mr->lkey};
    struct ibv_recv_wr *bad, wr = {.sg_list = &sge, .num_sge = 1};
    CHECK(ibv_post_recv(queue->qp, &wr, &bad) == 0);
}

static uint8_t pattern(uint32_t offset, unsigned seed)
{
    return offset % 251 + seed;
}

void queue_send(struct queue *queue, uint32_t len, unsigned seed)
{
    for (uint32_t i = 0; i < len; i++)
        queue->out[i] = pattern(i, seed);
    struct ibv_sge sge = {(uintptr_t)queue->out, len, queue->mr->lkey};
    struct ibv_send_wr *bad, wr = {.sg_list = &sge,
                                   .num_sge = 1,
                                   .opcode = IBV_WR_SEND,
                                   .wr.ud = {queue->ah, queue->peer_qp_num, VB_QKEY}};
    CHECK(ibv_post_send(queue->qp, &wr, &bad) == 0);
}

void queue_expect(struct queue *queue, uint32_t len, unsigned seed)
{
    struct ibv_wc wc = {0};
    for (time_t end = time(NULL) + WAIT_LIMIT_S; wc.opcode != IBV_WC_RECV; sched_yield()) {
        CHECK(ibv_poll_cq(queue->cq, 1, &wc) >= 0 && time(NULL) < end);
        CHECK(wc.status == IBV_WC_SUCCESS);
    }
    uint32_t start = queue->ah ? QUEUE_GRH_BYTES : 0;
    CHECK(wc.byte_len == start + len);
    for (uint32_t i = 0; i < len; i++)
        CHECK(queue->in[start + i] == pattern(i, seed));
}
