/* A close succeeds though the card's acknowledgement never comes. These run on node-a. */
#include "posts.h"
#include "support/support.h"

#include <dlfcn.h>
#include <stdatomic.h>

enum {
    LATE_MS = 60,
    HEAD_BYTES = 28 /* the datagram's header and the start of its message */
};

static atomic_bool loses_acknowledgements, is_cut_off, delays_next_control;

static struct late_send {
    struct ibv_qp *qp;
    struct ibv_send_wr wr;
    struct ibv_sge sge;
} late;
static pthread_t late_poster;
static pthread_mutex_t late_lock = PTHREAD_MUTEX_INITIALIZER;

static void *post_late(void *unused)
{
    struct ibv_send_wr *bad;
    sleep_ms(LATE_MS);
    pthread_mutex_lock(&late_lock);
    if (late.qp)
        real_post_send(late.qp, &late.wr, &bad);
    pthread_mutex_unlock(&late_lock);
    return unused;
}

/* Destroying a queue pair drops what the card has not sent yet. */
__attribute__((visibility("default"))) int ibv_destroy_qp(struct ibv_qp *qp)
{
    pthread_mutex_lock(&late_lock);
    if (late.qp == qp)
        late.qp = NULL;
    pthread_mutex_unlock(&late_lock);
    return ((int (*)(struct ibv_qp *))dlsym(RTLD_NEXT, "ibv_destroy_qp"))(qp);
}

static bool is_control(const struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
    return qp->qp_type == IBV_QPT_UD || (wr->opcode == IBV_WR_SEND && wr->sg_list->length >= 4 &&
                                         !memcmp((void *)(uintptr_t)wr->sg_list->addr, "VRBN", 4));
}

static int post_or_lose(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    if (!is_control(qp, wr) && loses_acknowledgements)
        wr->send_flags &= ~IBV_SEND_SIGNALED;
    if (qp->qp_type == IBV_QPT_UD && is_cut_off)
        memset((void *)(uintptr_t)wr->sg_list->addr, 0, HEAD_BYTES);
    if (!is_control(qp, wr) || !atomic_exchange(&delays_next_control, false))
        return real_post_send(qp, wr, bad);
    pthread_mutex_lock(&late_lock);
    late = (struct late_send){qp, *wr, *wr->sg_list};
    late.wr.sg_list = &late.sge;
    pthread_mutex_unlock(&late_lock);
    late_poster = thread_start(post_late, NULL);
    return 0;
}

ROLE(accepting_closer)
{
    post_hook = post_or_lose;
    struct end end = serve(NULL);
    peer_barrier(parent);
    loses_acknowledgements = true;
    send_tagged(end.ep, 20, 1);
    OK(vb_close(end.ctx));
}

static struct end dial_closer(struct peer **closer)
{
    post_hook = post_or_lose;
    *closer = peer_start_on("node-b", accepting_closer);
    return dial(*closer, VB_OPTIONS(.ports = "mlx5_0:1"));
}

static void read_to_the_end(vb_ep *ep)
{
    recv_tagged(ep, 20, 1);
    FAILS(vb_recv(ep, NULL, 0, NULL, NULL), VB_ECLOSED);
}

TEST(an_accepting_end_hears_that_all_arrived_once_its_only_rail_is_back)
{
    struct peer *closer;
    struct end end = dial_closer(&closer);
    is_cut_off = true;
    peer_barrier(closer);
    read_to_the_end(end.ep);
    fault("port-down node-a/mlx5_0:1");
    OK(vb_ep_close(end.ep, NULL));
    sleep_ms(300);
    is_cut_off = false;
    fault("clear");
    peer_join(closer);
    OK(vb_close(end.ctx));
}

TEST(a_bye_that_the_card_sends_late_still_arrives)
{
    struct peer *closer;
    struct end end = dial_closer(&closer);
    delays_next_control = true;
    peer_barrier(closer);
    read_to_the_end(end.ep);
    OK(vb_close(end.ctx));
    thread_join(late_poster);
    peer_join(closer);
}
