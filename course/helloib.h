/* What the lessons share. Lesson 2 explains the first three parts, and lesson 3 the last. */
#ifndef HELLOIB_H
#define HELLOIB_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Print each line at once, even into a pipe, so that output and errors stay in order. */
__attribute__((constructor)) static void print_by_line(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
}

/* ---- Errors: a lesson stops at the first one. ---- */

static inline _Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "%.*s: %s\n", (int)strcspn(what, "("), what, why);
    _exit(1);
}

/* Calls fail in three ways: with NULL and errno, with -1 and errno, or with the error itself. */
#define NEW(call) checked_object(call, #call)
#define TRY(call) checked_status(call, #call)

static inline void *checked_object(void *object, const char *call)
{
    if (!object)
        die(call, strerror(errno));
    return object;
}

static inline void checked_status(int status, const char *call)
{
    if (status)
        die(call, strerror(status > 0 ? status : errno));
}

/* Verbena's calls fail in one way. */
#define MUST(call) ((call) < 0 ? die(#call, vb_error()) : (void)0)

/* ---- A card and its queue pairs. ---- */

enum {
    DEPTH = 64,              /* requests that a queue holds */
    MEMORY_BYTES = 64 << 10, /* of registered memory */
    QKEY = 0x01234567,       /* a datagram is dropped unless its Q_Key matches */
};

/* What a peer must know to reach a queue pair. */
struct address {
    union ibv_gid gid;
    uint32_t qp_num;
    uint16_t lid;
    uint8_t mtu;   /* an enum ibv_mtu */
    uint8_t reads; /* RDMA READs in flight at once */
};

struct node {
    struct ibv_context *card;
    struct ibv_device_attr limits;
    struct ibv_pd *pd;
    struct ibv_cq *sent, *received;
    struct ibv_comp_channel *channel; /* see lesson 6 */
    struct ibv_mr *mr;
    char *memory;
    struct address address;
    uint8_t port, gid_index;
    uint8_t timeout, retries; /* see lesson 12 */
};

/* InfiniBand needs only GID 0. On RoCE the best is of version 2 and holds an IPv4 address. */
static inline void choose_gid(struct node *node, int table_length)
{
    int best = -1;
    for (int index = 0; index < table_length; index++) {
        struct ibv_gid_entry entry;
        if (ibv_query_gid_ex(node->card, node->port, index, &entry, 0))
            continue;
        int score = (entry.gid_type == IBV_GID_TYPE_ROCE_V2) +
                    IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&entry.gid);
        if (score > best) {
            best = score;
            node->gid_index = index;
            node->address.gid = entry.gid;
        }
    }
}

/* Take the card's first active port. */
static inline bool choose_port(struct node *node)
{
    TRY(ibv_query_device(node->card, &node->limits));
    for (node->port = 1; node->port <= node->limits.phys_port_cnt; node->port++) {
        struct ibv_port_attr port;
        TRY(ibv_query_port(node->card, node->port, &port));
        if (port.state == IBV_PORT_ACTIVE) {
            node->address = (struct address){.lid = port.lid, .mtu = port.active_mtu, .reads = 1};
            choose_gid(node, port.gid_tbl_len);
            return true;
        }
    }
    return false;
}

/* Open the first InfiniBand or RoCE card that has an active port. */
static inline void open_card(struct node *node)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    for (int i = 0; devices && devices[i]; i++) {
        node->card = NEW(ibv_open_device(devices[i]));
        if (devices[i]->transport_type == IBV_TRANSPORT_IB && choose_port(node)) {
            ibv_free_device_list(devices);
            return;
        }
        TRY(ibv_close_device(node->card));
    }
    die("open_card", "no InfiniBand or RoCE port is active; with no card, use `verbena run`");
}

/* Make the PD, CQs and MR that a queue pair needs. */
static inline struct node open_node(void)
{
    struct node node = {.timeout = 14, .retries = 6};
    open_card(&node);
    node.pd = NEW(ibv_alloc_pd(node.card));
    node.channel = NEW(ibv_create_comp_channel(node.card));
    node.sent = NEW(ibv_create_cq(node.card, 4 * DEPTH, NULL, NULL, 0));
    node.received = NEW(ibv_create_cq(node.card, 4 * DEPTH, NULL, node.channel, 0));
    node.memory = NEW(calloc(1, MEMORY_BYTES));
    node.mr = NEW(ibv_reg_mr(node.pd, node.memory, MEMORY_BYTES, IBV_ACCESS_LOCAL_WRITE));
    return node;
}

/* Destroy the node's queue pairs first. */
static inline void close_node(struct node *node)
{
    TRY(ibv_dereg_mr(node->mr));
    free(node->memory);
    TRY(ibv_destroy_cq(node->received));
    TRY(ibv_destroy_cq(node->sent));
    TRY(ibv_destroy_comp_channel(node->channel));
    TRY(ibv_dealloc_pd(node->pd));
    TRY(ibv_close_device(node->card));
}

/* RESET -> INIT: tie a queue pair to a port. From now on it takes receives. */
static inline struct ibv_qp *init_qp(const struct node *node, struct ibv_qp *qp)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = node->port,
        .qkey = QKEY,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                           (node->limits.atomic_cap ? IBV_ACCESS_REMOTE_ATOMIC : 0),
    };
    int rights = qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    TRY(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | rights));
    return qp;
}

/* Make a queue pair, in state INIT. The shared receive queue is NULL until lesson 8. */
static inline struct ibv_qp *make_qp(const struct node *node, enum ibv_qp_type type,
                                     struct ibv_srq *srq)
{
    struct ibv_qp_init_attr attr = {
        .qp_type = type,
        .send_cq = node->sent,
        .recv_cq = node->received,
        .srq = srq,
        .cap = {.max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
    };
    return init_qp(node, NEW(ibv_create_qp(node->pd, &attr)));
}

static inline struct address address_of(const struct node *node, const struct ibv_qp *qp)
{
    struct address address = node->address;
    address.qp_num = qp->qp_num;
    return address;
}

/* The path to a peer's port. InfiniBand routes by the LID, and RoCE by the GID. */
static inline struct ibv_ah_attr path_to(const struct node *node, struct address peer)
{
    return (struct ibv_ah_attr){
        .port_num = node->port,
        .dlid = peer.lid,
        .is_global = 1,
        .grh = {.dgid = peer.gid, .sgid_index = node->gid_index, .hop_limit = 64},
    };
}

/* INIT -> RTR, ready to receive from one peer; then RTR -> RTS, ready to send to it. */
static inline void connect_qp(const struct node *node, struct ibv_qp *qp, struct address peer)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = path_to(node, peer),
        .dest_qp_num = peer.qp_num,
        .path_mtu = peer.mtu < node->address.mtu ? peer.mtu : node->address.mtu,
        .max_dest_rd_atomic = node->address.reads,
        .min_rnr_timer = 20, /* 10 ms */
    };
    TRY(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    attr.timeout = node->timeout;
    attr.retry_cnt = attr.rnr_retry = node->retries;
    attr.max_rd_atomic = peer.reads;
    TRY(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                          IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

/* A datagram queue pair has no one peer, so the same two steps ask for almost nothing. */
static inline struct ibv_qp *make_datagram_qp(const struct node *node)
{
    struct ibv_qp *qp = make_qp(node, IBV_QPT_UD, NULL);
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR};
    TRY(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
    attr.qp_state = IBV_QPS_RTS;
    TRY(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
    return qp;
}

/* ---- Work and its completion. Buffers lie in node->memory, and a wr_id is its buffer. ---- */

static inline void post_receive(const struct node *node, struct ibv_qp *qp, void *buffer,
                                uint32_t length)
{
    struct ibv_sge sge = {(uintptr_t)buffer, length, node->mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = (uintptr_t)buffer, .sg_list = &sge, .num_sge = 1}, *bad;
    TRY(ibv_post_recv(qp, &wr, &bad));
}

/* Post any kind of request to the send queue, and ask for a completion. */
static inline void post(const struct node *node, struct ibv_qp *qp, void *buffer, uint32_t length,
                        struct ibv_send_wr wr)
{
    struct ibv_sge sge = {(uintptr_t)buffer, length, node->mr->lkey};
    struct ibv_send_wr *bad;
    wr.wr_id = (uintptr_t)buffer;
    wr.sg_list = &sge;
    wr.num_sge = 1;
    wr.send_flags |= IBV_SEND_SIGNALED;
    TRY(ibv_post_send(qp, &wr, &bad));
}

static inline void post_send(const struct node *node, struct ibv_qp *qp, void *buffer,
                             uint32_t length)
{
    post(node, qp, buffer, length, (struct ibv_send_wr){.opcode = IBV_WR_SEND});
}

static inline double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Poll until a completion comes, good or bad. Returns false if none does. */
static inline bool poll_for(struct ibv_cq *cq, double limit_seconds, struct ibv_wc *wc)
{
    for (double end = seconds() + limit_seconds;; sched_yield()) {
        bool late = seconds() > end;
        int count = ibv_poll_cq(cq, 1, wc);
        if (count < 0)
            die("ibv_poll_cq", "the queue is broken");
        if (count || late)
            return count;
    }
}

/* Wait for a completion that must be good. */
static inline struct ibv_wc await(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    if (!poll_for(cq, 10, &wc))
        die("await", "nothing completed in 10 s");
    if (wc.status != IBV_WC_SUCCESS)
        die("await", ibv_wc_status_str(wc.status));
    return wc;
}

/* ---- Several processes, with an ordinary socket between each two. ---- */

enum {
    MAX_RANKS = 4
};
static int my_rank, ranks, sockets[MAX_RANKS][MAX_RANKS];

/* Wait for the children. The first to fail takes the others with it. */
static inline _Noreturn void supervise(pid_t *children)
{
    int status = 0;
    for (pid_t ended; !status && (ended = wait(&status)) > 0;)
        for (int rank = 0; rank < ranks; rank++)
            if (children[rank] == ended)
                children[rank] = 0;
    for (int rank = 0; rank < ranks; rank++)
        if (children[rank])
            kill(children[rank], SIGKILL);
    if (WIFSIGNALED(status))
        die("a rank", strsignal(WTERMSIG(status)));
    exit(status != 0);
}

/* Become `count` processes, and return each one's number, its rank. Call it before any verb. */
static inline int spawn(int count)
{
    pid_t children[MAX_RANKS] = {0};
    ranks = count;
    for (int a = 0; a < count; a++)
        for (int b = 0; b < a; b++) {
            int pair[2];
            TRY(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
            sockets[a][b] = pair[0];
            sockets[b][a] = pair[1];
        }
    for (my_rank = 0; my_rank < count; my_rank++) {
        children[my_rank] = fork();
        if (children[my_rank] < 0)
            die("fork", strerror(errno));
        if (children[my_rank] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL); /* Never outlive the supervisor. */
            return my_rank;
        }
    }
    supervise(children);
}

/* Exchange the bytes at `data` for the peer's. */
static inline void swap(int peer, void *data, size_t size)
{
    if (write(sockets[my_rank][peer], data, size) < 0 ||
        read(sockets[my_rank][peer], data, size) != (ssize_t)size)
        die("swap", "the two ranks are out of step");
}

/* Wait until every rank has come this far. */
static inline void barrier(void)
{
    char token = 0;
    for (int peer = 0; peer < ranks; peer++)
        if (peer != my_rank)
            swap(peer, &token, 1);
}

/* Exchange addresses with a peer, connect, and wait until it has connected too. */
static inline void pair_up(const struct node *node, struct ibv_qp *qp, int peer)
{
    struct address address = address_of(node, qp);
    swap(peer, &address, sizeof address);
    connect_qp(node, qp, address);
    swap(peer, &address, sizeof address);
}

#endif
