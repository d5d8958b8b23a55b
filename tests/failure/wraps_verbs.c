/* Verbs and rdma_cm. The verbs that are inline functions are replaced in each card's table. */
#include "wraps.h"

#include <rdma/rdma_cma.h>
#include <stdatomic.h>

typedef struct ibv_context context;
typedef struct ibv_pd pd;
typedef struct ibv_qp qp;
typedef struct rdma_cm_id id;

// clang-format off
MAKES(ibv_get_device_list, struct ibv_device **, NULL, ENOMEM, (int *count), (count))
FREES(ibv_free_device_list, struct ibv_device **)
DESTROYS(ibv_close_device, context *)
MAY_FAIL(ibv_query_device, EIO, EIO, (context *card, void *attr), (card, attr))
MAY_FAIL(ibv_query_gid, -1, EIO, (context *card, uint8_t port, int index, void *gid),
         (card, port, index, gid))
MAY_FAIL(ibv_query_pkey, -1, EIO, (context *card, uint8_t port, int index, void *pkey),
         (card, port, index, pkey))
MAKES(ibv_alloc_pd, pd *, NULL, ENOMEM, (context *card), (card))
DESTROYS(ibv_dealloc_pd, pd *)
MAKES(ibv_reg_mr_iova2, struct ibv_mr *, NULL, ENOMEM,
      (pd *domain, void *base, size_t len, uint64_t iova, unsigned access),
      (domain, base, len, iova, access))
DESTROYS(ibv_dereg_mr, struct ibv_mr *)
MAKES(ibv_create_comp_channel, struct ibv_comp_channel *, NULL, EMFILE, (context *card), (card))
DESTROYS(ibv_destroy_comp_channel, struct ibv_comp_channel *)
MAKES(ibv_create_cq, struct ibv_cq *, NULL, ENOMEM,
      (context *card, int entries, void *user, struct ibv_comp_channel *channel, int vector),
      (card, entries, user, channel, vector))
DESTROYS(ibv_destroy_cq, struct ibv_cq *)
MAKES(ibv_create_srq, struct ibv_srq *, NULL, ENOMEM, (pd *domain, void *attr), (domain, attr))
DESTROYS(ibv_destroy_srq, struct ibv_srq *)
MAKES(ibv_create_qp, qp *, NULL, ENOMEM, (pd *domain, void *attr), (domain, attr))
MAY_FAIL(ibv_modify_qp, EIO, EIO, (qp *pair, void *attr, int mask), (pair, attr, mask))
DESTROYS(ibv_destroy_qp, qp *)
MAKES(ibv_create_ah, struct ibv_ah *, NULL, ENOMEM, (pd *domain, void *attr), (domain, attr))
DESTROYS(ibv_destroy_ah, struct ibv_ah *)
MAY_FAIL(ibv_attach_mcast, ENOMEM, ENOMEM, (qp *pair, const void *gid, uint16_t lid),
         (pair, gid, lid))

MAKES(rdma_create_event_channel, struct rdma_event_channel *, NULL, EMFILE, (void), ())
FREES(rdma_destroy_event_channel, struct rdma_event_channel *)
DESTROYS(rdma_destroy_id, id *)
MAY_FAIL(rdma_set_option, -1, ENOMEM, (id *own, int level, int name, void *value, size_t len),
         (own, level, name, value, len))
MAY_FAIL(rdma_bind_addr, -1, ENOMEM, (id *own, void *address), (own, address))
MAY_FAIL(rdma_listen, -1, ENOMEM, (id *own, int backlog), (own, backlog))
MAY_FAIL(rdma_resolve_addr, -1, ENOMEM, (id *own, void *from, void *to, int ms), (own, from, to, ms))
MAY_FAIL(rdma_resolve_route, -1, ENOMEM, (id *own, int ms), (own, ms))
MAY_FAIL(rdma_init_qp_attr, -1, EINVAL, (id *own, void *attr, int *mask), (own, attr, mask))
MAY_FAIL(rdma_connect, -1, ENOMEM, (id *own, void *offer), (own, offer))
MAY_FAIL(rdma_accept, -1, ENOMEM, (id *own, void *offer), (own, offer))
MAY_FAIL(rdma_establish, -1, ENOMEM, (id *own), (own))
MAY_FAIL(rdma_reject, -1, ENOMEM, (id *own, const void *data, uint8_t len), (own, data, len))
MAY_FAIL(rdma_join_multicast_ex, -1, ENOMEM, (id *own, void *attr, void *user), (own, attr, user))
// clang-format on

WRAP(_ibv_query_gid_table, ssize_t,
     (context * card, void *entries, size_t count, uint32_t flags, size_t entry_bytes))
{
    if (should_fail("ibv_query_gid_table", EIO))
        return -EIO;
    return __real__ibv_query_gid_table(card, entries, count, flags, entry_bytes);
}

WRAP(rdma_create_id, int,
     (struct rdma_event_channel * channel, id **made, void *user, enum rdma_port_space space))
{
    int rc = should_fail("rdma_create_id", ENOMEM)
                 ? -1
                 : __real_rdma_create_id(channel, made, user, space);
    if (rc == 0)
        leaks_track("rdma_create_id", (uintptr_t)*made);
    return rc;
}

WRAP(rdma_get_cm_event, int, (struct rdma_event_channel * channel, struct rdma_cm_event **event))
{
    int rc =
        should_fail("rdma_get_cm_event", ENOMEM) ? -1 : __real_rdma_get_cm_event(channel, event);
    if (rc == 0 && (*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST)
        leaks_track("a connect request", (uintptr_t)(*event)->id);
    return rc;
}

static struct verbs_context real;
static atomic_bool breaks_send;

void break_next_send(void)
{
    breaks_send = true;
}

static int post_send(qp *pair, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    *bad = wr;
    if (pair->qp_type != IBV_QPT_UD && atomic_exchange(&breaks_send, false))
        return EIO;
    return should_fail("ibv_post_send", ENOMEM) ? ENOMEM
                                                : real.context.ops.post_send(pair, wr, bad);
}

static int post_recv(qp *pair, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    *bad = wr;
    return should_fail("ibv_post_recv", ENOMEM) ? ENOMEM
                                                : real.context.ops.post_recv(pair, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    *bad = wr;
    return should_fail("ibv_post_srq_recv", ENOMEM) ? ENOMEM
                                                    : real.context.ops.post_srq_recv(srq, wr, bad);
}

/* As on a card, a poll that fails loses the completions that it had taken. */
static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
    int count = real.context.ops.poll_cq(cq, most, wcs);
    return count > 0 && should_fail("ibv_poll_cq", EIO) ? -EIO : count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    return should_fail("ibv_req_notify_cq", EIO)
               ? EIO
               : real.context.ops.req_notify_cq(cq, solicited_only);
}

static int query_port(context *card, uint8_t port, struct ibv_port_attr *attr, size_t len)
{
    return should_fail("ibv_query_port", EIO) ? EIO : real.query_port(card, port, attr, len);
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
    return should_fail("ibv_get_srq_num", EIO) ? EIO : real.get_srq_num(srq, number);
}

#define MAKER(name, type, attr_type)                                                   \
    static type *name(context *card, attr_type *attr)                                  \
    {                                                                                  \
        type *made = should_fail("ibv_" #name, ENOMEM) ? NULL : real.name(card, attr); \
        if (made)                                                                      \
            leaks_track("ibv_" #name, (uintptr_t)made);                                \
        return made;                                                                   \
    }
MAKER(create_qp_ex, qp, struct ibv_qp_init_attr_ex)
MAKER(open_qp, qp, struct ibv_qp_open_attr)
MAKER(create_srq_ex, struct ibv_srq, struct ibv_srq_init_attr_ex)
MAKER(open_xrcd, struct ibv_xrcd, struct ibv_xrcd_init_attr)

static struct ibv_mw *alloc_mw(pd *domain, enum ibv_mw_type type)
{
    struct ibv_mw *made =
        should_fail("ibv_alloc_mw", ENOMEM) ? NULL : real.context.ops.alloc_mw(domain, type);
    if (made)
        leaks_track("ibv_alloc_mw", (uintptr_t)made);
    return made;
}

static int dealloc_mw(struct ibv_mw *window)
{
    leaks_untrack((uintptr_t)window);
    CHECK(real.context.ops.dealloc_mw(window) == 0);
    return 0;
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
    leaks_untrack((uintptr_t)xrcd);
    CHECK(real.close_xrcd(xrcd) == 0);
    return 0;
}

WRAP(ibv_open_device, context *, (struct ibv_device * device))
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    context *card = should_fail("ibv_open_device", ENOMEM) ? NULL : __real_ibv_open_device(device);
    if (!card)
        return NULL;
    leaks_track("ibv_open_device", (uintptr_t)card);
    struct verbs_context *table = verbs_get_ctx(card);
    pthread_mutex_lock(&lock);
    if (!real.sz) /* All cards here have one driver. */
        real = *table;
    pthread_mutex_unlock(&lock);
    card->ops.post_send = post_send;
    card->ops.post_recv = post_recv;
    card->ops.post_srq_recv = post_srq_recv;
    card->ops.poll_cq = poll_cq;
    card->ops.req_notify_cq = req_notify_cq;
    card->ops.alloc_mw = alloc_mw;
    card->ops.dealloc_mw = dealloc_mw;
    table->query_port = query_port;
    table->get_srq_num = get_srq_num;
    table->create_qp_ex = create_qp_ex;
    table->open_qp = open_qp;
    table->create_srq_ex = create_srq_ex;
    table->open_xrcd = open_xrcd;
    table->close_xrcd = close_xrcd;
    return card;
}
