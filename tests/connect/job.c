/*
 * A rank that exchanges a message with every rank, itself too, and checks how it was connected.
 *
 * usage: connect_job METHOD [hosts=N] [absent=RANK] [busy=RANK]
 *   METHOD   that every endpoint must report, or "any"
 *   hosts    there must be so many XRC send queue pairs
 *   absent   that rank never joins, and the others must name it
 *   busy     that rank makes no call for longer than the timeout, and must still answer
 */
#include "api/endpoint.h"
#include "harness/check.h"
#include "transport/verbs/link.h"
#include "transport/verbs/recv_queue.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <verbena.h>

static vb_ctx *ctx;
static vb_group *group;

static int number_of(const char *text)
{
    return text ? (int)strtol(text, NULL, 10) : -1;
}

static int argument(char **argv, const char *name)
{
    for (; *argv; argv++)
        if (!strncmp(*argv, name, strlen(name)))
            return number_of(*argv + strlen(name));
    return -1;
}

static vb_ep *ep_of(int rank)
{
    vb_ep *ep;
    OK(vb_group_ep(group, rank, &ep));
    return ep;
}

/* The sends are posted before any connection exists, and must wait in their endpoints. */
static void exchange(void)
{
    int rank = vb_group_rank(group), size = vb_group_size(group), received;
    for (int i = 0; i < size; i++)
        OK(vb_send(ep_of((rank + i) % size), &rank, sizeof rank,
                   VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    for (int i = 0; i < size; i++) {
        OK(vb_recv(ep_of(i), &received, sizeof received, NULL, NULL));
        CHECK_EQ(received, i);
    }
    for (int i = 0; i < size; i++)
        OK(vb_flush(ep_of(i), NULL));
}

/* A barrier, so that no rank exits and destroys queue pairs while another counts its own. */
static void barrier(void)
{
    int rank = vb_group_rank(group), size = vb_group_size(group);
    char nothing;
    if (rank)
        OK(vb_send(ep_of(0), "", 0, NULL));
    for (int i = rank ? 0 : 1; i < (rank ? 1 : size); i++)
        OK(vb_recv(ep_of(i), &nothing, 0, NULL, NULL));
    for (int i = 1; i < size && !rank; i++)
        OK(vb_send(ep_of(i), "", 0, NULL));
}

static int count_xrc_senders(void)
{
    int count = 0;
    struct vbi_verbs_iface *iface = vbi_verbs_iface(ctx->worker.ifaces[VBI_VERBS]);
    pthread_mutex_lock(&iface->setup_lock);
    for (int i = 0; i < VBI_DEVICES_MAX && iface->cards[i]; i++)
        VBI_EACH (sq, &iface->cards[i]->xrc_senders, struct vbi_sq, xrc_node)
            count += sq->qp->qp_type == IBV_QPT_XRC_SEND;
    pthread_mutex_unlock(&iface->setup_lock);
    vbi_worker_acquire(&ctx->worker);
    VBI_EACH (conn, &ctx->worker.conns, struct vbi_conn, node)
        CHECK(!conn->rail_count || vbi_link_uses_xrc(conn->rails[0]->link));
    vbi_worker_release(&ctx->worker);
    return count;
}

static void check_connections(const char *method, int hosts)
{
    for (int i = 0; i < vb_group_size(group); i++) {
        const vb_ep_info *info;
        OK(vb_ep_query(ep_of(i), &info));
        CHECK_EQ(info->rank, i);
        if (strcmp(method, "any") != 0)
            CHECK_STR(info->method, method);
    }
    if (hosts > 0)
        CHECK_EQ(count_xrc_senders(), hosts);
}

static void expect_absence(int joined, int absent)
{
    char name[32];
    snprintf(name, sizeof name, "rank %d ", absent);
    int rc = joined < 0 ? joined : vb_send(ep_of(absent), "x", 1, NULL);
    CHECK_EQ(rc, VB_ETIMEDOUT);
    CHECK_STR(vb_error_id(), "rank-missing");
    CHECK_CONTAINS(vb_error(), name);
}

/* Rank 0 finishes its send while the other makes no call at all. */
static void exchange_with_busy_rank(int busy)
{
    char byte = 'b';
    int64_t timeout_ns = ctx->agent.timeout_ns, start = vbi_now();
    if (vb_group_rank(group) == busy) {
        usleep((useconds_t)(2 * timeout_ns / VBI_US));
        OK(vb_recv(ep_of(0), &byte, 1, NULL, NULL));
    } else if (vb_group_rank(group) == 0) {
        OK(vb_send(ep_of(busy), &byte, 1, NULL));
        OK(vb_flush(ep_of(busy), NULL));
        CHECK(vbi_now() - start < 3 * timeout_ns / 2);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    int absent = argument(argv, "absent="), busy = argument(argv, "busy=");
    const char *rank = getenv("VERBENA_RANK");
    if (absent >= 0 && absent == number_of(rank ? rank : getenv("PMIX_RANK")))
        return 0;
    OK(vb_open(NULL, &ctx));
    int joined = vb_group_join(ctx, NULL, &group);
    if (absent >= 0) {
        expect_absence(joined, absent);
        vb_close(ctx);
        return 0;
    }
    OK(joined);
    static char name[32];
    snprintf(name, sizeof name, "rank %d", vb_group_rank(group));
    check_begin(name);
    if (busy >= 0)
        exchange_with_busy_rank(busy);
    exchange();
    check_connections(argv[1], argument(argv, "hosts="));
    barrier();
    int size = vb_group_rank(group) ? 0 : vb_group_size(group);
    OK(vb_close(ctx));
    if (size)
        printf("%d ranks connected\n", size);
    return 0;
}
