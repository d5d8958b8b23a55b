#include "mock_card.h"

#include "fuzz.h"

#include "protocol/progress.h"
#include "transport/verbs/iface.h"

#include <errno.h>
#include <limits.h>
#include <sanitizer/asan_interface.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A request, which then becomes its own completion. */
struct entry {
    struct vbi_node node;
    struct ibv_wc wc;
    struct ibv_sge sge, second_sge;
    bool is_signalled, fetches;
};

struct queue {
    struct vbi_list entries;
    unsigned count, capacity;
};

struct cq {
    struct ibv_cq verbs;
    struct queue completions;
};

struct srq {
    struct ibv_srq verbs;
    struct ibv_cq *xrc_cq;
    struct queue receives;
};

struct qp {
    struct ibv_qp verbs;
    struct vbi_node node; /* of an XRC receive queue pair */
    struct queue sends, receives;
    size_t inline_bytes, send_bytes;
    bool signals_all;
};

struct mr {
    struct ibv_mr verbs;
    struct vbi_node node;
};

struct mw {
    struct ibv_mw verbs;
    struct vbi_node node;
    const struct ibv_mr *region; /* while it is bound */
    uint32_t key;
};

static struct verbs_context card;
static struct vbi_list regions, windows, xrc_receivers;
static struct ibv_qp *last_qp;
static uint32_t objects, last_number;

static void *create(size_t size)
{
    void *object = calloc(1, size);
    CHECK(object);
    objects++;
    return object;
}

static int destroy(void *object)
{
    objects--;
    free(object);
    return 0;
}

static void queue_init(struct queue *queue, unsigned capacity)
{
    vbi_list_init(&queue->entries);
    queue->capacity = capacity;
}

static void push(struct queue *queue, struct entry *entry)
{
    CHECK(++queue->count <= queue->capacity);
    vbi_append(&queue->entries, &entry->node);
}

static struct entry *pop(struct queue *queue)
{
    queue->count -= queue->count > 0;
    return VBI_TAKE(&queue->entries, struct entry, node);
}

static void empty(struct queue *queue)
{
    for (struct entry *entry; (entry = pop(queue));)
        destroy(entry);
}

static void *bytes_of(struct ibv_sge sge)
{
    return (void *)(uintptr_t)sge.addr;
}

static void require_registered(struct ibv_sge sge)
{
    VBI_EACH (mr, &regions, struct mr, node) {
        size_t offset = sge.addr - (uintptr_t)mr->verbs.addr;
        if (mr->verbs.lkey == sge.lkey && offset <= mr->verbs.length &&
            sge.length <= mr->verbs.length - offset)
            return;
    }
    CHECK(!"the memory is registered");
}

static void complete(struct ibv_cq *cq, const struct qp *qp, struct entry *entry,
                     enum ibv_wc_status status)
{
    entry->wc.status = status;
    entry->wc.qp_num = qp->verbs.qp_num;
    push(&((struct cq *)cq)->completions, entry);
}

void card_break(struct ibv_qp *verbs, enum ibv_wc_status status)
{
    struct qp *qp = (struct qp *)verbs;
    verbs->state = IBV_QPS_ERR;
    for (struct entry *entry; (entry = pop(&qp->sends)); status = IBV_WC_WR_FLUSH_ERR)
        complete(verbs->send_cq, qp, entry, status);
    for (struct entry *entry; (entry = pop(&qp->receives));)
        complete(verbs->recv_cq, qp, entry, IBV_WC_WR_FLUSH_ERR);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    struct mw *mw = create(sizeof *mw);
    mw->verbs = (struct ibv_mw){.context = pd->context, .rkey = ++last_number << 8, .type = type};
    vbi_append(&windows, &mw->node);
    return &mw->verbs;
}

static int dealloc_mw(struct ibv_mw *mw)
{
    vbi_unlist(&((struct mw *)mw)->node);
    return destroy(mw);
}

/* At posting, which is enough to show that binds and invalidations alternate. */
static void change_window(const struct ibv_send_wr *wr)
{
    bool binds = wr->opcode == IBV_WR_BIND_MW;
    CHECK(!wr->num_sge && !(binds && wr->imm_data));
    VBI_EACH (mw, &windows, struct mw, node) {
        if (binds ? &mw->verbs != wr->bind_mw.mw : mw->key != wr->invalidate_rkey)
            continue;
        CHECK(binds == !mw->region && (!binds || !mw->key || mw->key == mw->verbs.rkey));
        mw->region = binds ? wr->bind_mw.bind_info.mr : NULL;
        mw->key = binds ? wr->bind_mw.rkey : mw->key;
        return;
    }
    CHECK(!"the window exists");
}

static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    struct qp *qp = (struct qp *)verbs;
    for (*bad = NULL; wr; wr = wr->next) {
        struct entry *entry = create(sizeof *entry);
        entry->wc.wr_id = wr->wr_id;
        entry->is_signalled = qp->signals_all || wr->send_flags & IBV_SEND_SIGNALED;
        entry->fetches = wr->opcode >= IBV_WR_RDMA_READ && wr->opcode < IBV_WR_LOCAL_INV;
        if (wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV)
            change_window(wr);
        struct ibv_sge sge = wr->num_sge ? *wr->sg_list : (struct ibv_sge){0};
        entry->second_sge = wr->num_sge > 1 ? wr->sg_list[1] : (struct ibv_sge){0};
        CHECK(wr->opcode != IBV_WR_SEND || sge.length + entry->second_sge.length <= qp->send_bytes);
        if (wr->send_flags & IBV_SEND_INLINE)
            CHECK(sge.length <= qp->inline_bytes);
        else
            entry->sge = sge;
        push(&qp->sends, entry);
    }
    if (verbs->state == IBV_QPS_ERR)
        card_break(verbs, IBV_WC_WR_FLUSH_ERR);
    if (verbs->qp_type == IBV_QPT_UD) /* A UD send completes at once. */
        card_work(verbs, UINT_MAX);
    return 0;
}

uint64_t card_work(struct ibv_qp *verbs, unsigned count)
{
    struct qp *qp = (struct qp *)verbs;
    uint64_t fetched = 0;
    for (struct entry *entry; count-- && (entry = pop(&qp->sends));) {
        if (entry->sge.length)
            require_registered(entry->sge);
        if (entry->second_sge.length)
            require_registered(entry->second_sge);
        if (entry->fetches) {
            memset(bytes_of(entry->sge), 'r', entry->sge.length);
            fetched += entry->sge.length;
        }
        if (entry->is_signalled)
            complete(verbs->send_cq, qp, entry, IBV_WC_SUCCESS);
        else
            destroy(entry);
    }
    return fetched;
}

/* A posted buffer belongs to the card, so ASan reports any access to it. */
static void post_receives(struct queue *queue, struct ibv_recv_wr *wr)
{
    for (; wr; wr = wr->next) {
        require_registered(*wr->sg_list);
        VBI_EACH (other, &queue->entries, struct entry, node)
            CHECK(other->sge.addr != wr->sg_list->addr);
        struct entry *entry = create(sizeof *entry);
        entry->wc.wr_id = wr->wr_id;
        entry->sge = *wr->sg_list;
        ASAN_POISON_MEMORY_REGION(bytes_of(entry->sge), entry->sge.length);
        push(queue, entry);
    }
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    *bad = NULL;
    post_receives(&((struct qp *)qp)->receives, wr);
    if (qp->state == IBV_QPS_ERR)
        card_break(qp, IBV_WC_WR_FLUSH_ERR);
    return 0;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    *bad = NULL;
    post_receives(&((struct srq *)srq)->receives, wr);
    return 0;
}

bool card_deliver(struct ibv_qp *verbs, const void *bytes, size_t len, struct ibv_wc wc)
{
    struct qp *qp = (struct qp *)verbs;
    struct queue *receives = verbs->srq ? &((struct srq *)verbs->srq)->receives : &qp->receives;
    struct entry *entry = verbs->state == IBV_QPS_RTS ? pop(receives) : NULL;
    if (!entry)
        return false;
    require_registered(entry->sge);
    bool fits = len <= entry->sge.length;
    if (fits) {
        /* The head of a frame is loaded before its length is looked at. */
        ASAN_UNPOISON_MEMORY_REGION(bytes_of(entry->sge), VBI_MAX(len, sizeof(uint64_t)));
        memcpy(bytes_of(entry->sge), bytes, len);
    }
    wc.wr_id = entry->wc.wr_id;
    wc.byte_len = len;
    entry->wc = wc;
    complete(verbs->recv_cq ? verbs->recv_cq : ((struct srq *)verbs->srq)->xrc_cq, qp, entry,
             fits ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR);
    if (!fits && verbs->qp_type != IBV_QPT_UD)
        card_break(verbs, IBV_WC_WR_FLUSH_ERR);
    return true;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
    int count = 0;
    for (struct entry *entry; count < most && (entry = pop(&((struct cq *)cq)->completions));) {
        wcs[count++] = entry->wc;
        destroy(entry);
    }
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    (void)cq, (void)solicited_only;
    return 0;
}

void card_open(struct vbi_worker *worker, bool is_iwarp, const char *text, struct vbi_tuning tuning,
               const struct vbi_hooks *hooks)
{
    vb_port port = {.link = is_iwarp ? VB_LINK_IWARP : VB_LINK_IB, .capabilities = CARD_CAN};
    vb_device device = {.name = CARD_NAME, .ports = &port};
    struct vbi_domain *domain;
    struct vbi_queues queues;
    port.device = &device;
    CHECK(vbi_queues_parse(text, &queues) == 0 && vbi_domain_create(&domain) == 0);
    CHECK(vbi_verbs_open_devices(domain, &(vb_host){.devices = &device}, NULL) == 0);
    tuning.largest_frame = queues.at[queues.count - 1].size;
    CHECK(vbi_worker_open(worker, domain, &tuning, hooks) == 0);
    struct vbi_iface_terms terms = vbi_iface_terms(worker);
    CHECK(vbi_verbs_open(domain, &queues, false, &terms, &worker->ifaces[VBI_VERBS]) == 0);
}

struct vbi_link *card_connect(struct vbi_worker *worker, struct vbi_link_plan plan,
                              struct vbi_link_offer offer)
{
    struct vbi_iface *iface = worker->ifaces[VBI_VERBS];
    struct vbi_link *link = NULL;
    plan.device = worker->domain->devices[0];
    plan.is_dialler = true;
    CHECK(iface->transport->create(iface, &plan, &link) == 0);
    offer.lane_count = VBI_MIN(offer.lane_count, link->lane_count);
    if (!offer.address.len)
        offer.address = card_address(0);
    link->peer = offer;
    int rc = vbi_link_offer_check(&link->own, &offer, plan.is_main);
    if (rc == 0)
        rc = iface->transport->connect(link, true);
    if (rc == 0)
        return link;
    CHECK(failed_as(rc, rc == VB_EAGAIN ? "again" : "protocol"));
    vbi_link_discard(link);
    return NULL;
}

struct vbi_link_address card_address(uint32_t chosen_qpn)
{
    enum {
        AT_READS = 16,
        AT_LANES,
        AT_XRC = AT_LANES + 1 + 4 * VBI_QUEUES_MAX
    };
    struct vbi_link_address address = {
        AT_XRC + 16, {[AT_READS] = 1, [AT_LANES] = VBI_QUEUES_MAX, [AT_XRC + 12] = 1}};
    vbi_store32(address.bytes + AT_XRC + 8, chosen_qpn);
    return address;
}

struct ibv_qp *card_last_qp(void)
{
    return last_qp;
}

void card_require_closed(void)
{
    CHECK(objects == 0);
}

void card_limit_sends(struct ibv_qp *qp, size_t len)
{
    ((struct qp *)qp)->send_bytes = len;
}

unsigned card_buffers_posted(struct ibv_srq *srq)
{
    return ((struct srq *)srq)->receives.count;
}

struct ibv_device **ibv_get_device_list(int *count)
{
    static struct ibv_device device = {.name = CARD_NAME}, *list[] = {&device, NULL};
    CHECK(!count);
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    (void)list;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *owner, struct ibv_xrcd_init_attr *attr)
{
    (void)attr;
    struct ibv_xrcd *xrcd = create(sizeof *xrcd);
    xrcd->context = owner;
    return xrcd;
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
    return destroy(xrcd);
}

static struct ibv_srq *create_srq_ex(struct ibv_context *owner, struct ibv_srq_init_attr_ex *attr)
{
    (void)owner;
    struct ibv_srq *srq = ibv_create_srq(attr->pd, &(struct ibv_srq_init_attr){.attr = attr->attr});
    ((struct srq *)srq)->xrc_cq = attr->cq;
    return srq;
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
    *number = srq->handle;
    return 0;
}

static struct ibv_qp *create_xrc_receiver(struct ibv_context *owner,
                                          struct ibv_qp_init_attr_ex *attr)
{
    CHECK(attr->qp_type == IBV_QPT_XRC_RECV);
    struct ibv_qp *qp = ibv_create_qp(&(struct ibv_pd){.context = owner},
                                      &(struct ibv_qp_init_attr){.qp_type = attr->qp_type});
    vbi_append(&xrc_receivers, &((struct qp *)qp)->node);
    return qp;
}

static struct ibv_qp *open_qp(struct ibv_context *owner, struct ibv_qp_open_attr *attr)
{
    VBI_EACH (held, &xrc_receivers, struct qp, node) {
        if (held->verbs.qp_num != attr->qp_num)
            continue;
        struct ibv_qp *qp =
            create_xrc_receiver(owner, &(struct ibv_qp_init_attr_ex){.qp_type = attr->qp_type});
        qp->qp_num = attr->qp_num;
        return qp;
    }
    errno = EINVAL;
    return NULL;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    card = (struct verbs_context){.sz = sizeof card,
                                  .open_xrcd = open_xrcd,
                                  .close_xrcd = close_xrcd,
                                  .create_srq_ex = create_srq_ex,
                                  .get_srq_num = get_srq_num,
                                  .create_qp_ex = create_xrc_receiver,
                                  .open_qp = open_qp};
    card.context = (struct ibv_context){.device = device,
                                        .ops = {.post_send = post_send,
                                                .post_recv = post_recv,
                                                .post_srq_recv = post_srq_recv,
                                                .poll_cq = poll_cq,
                                                .alloc_mw = alloc_mw,
                                                .dealloc_mw = dealloc_mw,
                                                .req_notify_cq = req_notify_cq},
                                        .cmd_fd = -1,
                                        .async_fd = eventfd(0, EFD_CLOEXEC),
                                        .abi_compat = __VERBS_ABI_IS_EXTENDED};
    vbi_list_init(&regions);
    vbi_list_init(&windows);
    vbi_list_init(&xrc_receivers);
    last_number = 0;
    return &card.context;
}

int ibv_query_device(struct ibv_context *queried, struct ibv_device_attr *limits)
{
    (void)queried;
    *limits = (struct ibv_device_attr){.max_qp_wr = 4096,
                                       .max_srq_wr = 4096,
                                       .max_cqe = 65536,
                                       .device_cap_flags = IBV_DEVICE_MEM_WINDOW_TYPE_2B};
    return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *owner)
{
    struct ibv_pd *pd = create(sizeof *pd);
    pd->context = owner;
    return pd;
}

int ibv_close_device(struct ibv_context *closed)
{
    CHECK(closed == &card.context);
    return close(closed->async_fd);
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return destroy(pd);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *base, size_t len, uint64_t iova,
                                unsigned access)
{
    (void)iova, (void)access;
    struct mr *mr = create(sizeof *mr);
    mr->verbs = (struct ibv_mr){.pd = pd, .addr = base, .length = len, .lkey = ++last_number};
    vbi_append(&regions, &mr->node);
    return &mr->verbs;
}

/* verbs.h calls this one if the compiler knows the flags. */
struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *base, size_t len, int access)
{
    return ibv_reg_mr_iova2(pd, base, len, (uintptr_t)base, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    VBI_EACH (mw, &windows, struct mw, node)
        CHECK(mw->region != mr);
    ASAN_UNPOISON_MEMORY_REGION(mr->addr, mr->length);
    vbi_unlist(&((struct mr *)mr)->node);
    return destroy(mr);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *owner)
{
    struct ibv_comp_channel *channel = create(sizeof *channel);
    *channel = (struct ibv_comp_channel){.context = owner, .fd = eventfd(0, EFD_CLOEXEC)};
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    close(channel->fd);
    return destroy(channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *owner, int entries, void *cq_context,
                             struct ibv_comp_channel *channel, int vector)
{
    (void)cq_context, (void)channel, (void)vector;
    struct cq *cq = create(sizeof *cq);
    cq->verbs = (struct ibv_cq){.context = owner, .cqe = entries};
    queue_init(&cq->completions, entries);
    return &cq->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    empty(&((struct cq *)cq)->completions);
    return destroy(cq);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct srq *srq = create(sizeof *srq);
    srq->verbs.context = pd->context;
    srq->verbs.handle = ++last_number;
    queue_init(&srq->receives, attr->attr.max_wr);
    return &srq->verbs;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    empty(&((struct srq *)srq)->receives);
    return destroy(srq);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    struct qp *qp = create(sizeof *qp);
    qp->verbs = (struct ibv_qp){.context = pd->context,
                                .send_cq = attr->send_cq,
                                .recv_cq = attr->recv_cq,
                                .srq = attr->srq,
                                .qp_num = ++last_number,
                                .state = IBV_QPS_RTS,
                                .qp_type = attr->qp_type};
    qp->inline_bytes = attr->cap.max_inline_data;
    qp->send_bytes = SIZE_MAX;
    qp->signals_all = attr->sq_sig_all;
    queue_init(&qp->sends, attr->cap.max_send_wr);
    queue_init(&qp->receives, attr->cap.max_recv_wr);
    return last_qp = &qp->verbs;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    if (mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR)
        card_break(qp, IBV_WC_WR_FLUSH_ERR);
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
                 struct ibv_qp_init_attr *init)
{
    (void)mask, (void)init;
    attr->qp_state = qp->state;
    return 0;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
    CHECK(mask == IBV_SRQ_LIMIT && attr->srq_limit <= ((struct srq *)srq)->receives.capacity);
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    vbi_unlist(&((struct qp *)qp)->node);
    empty(&((struct qp *)qp)->sends);
    empty(&((struct qp *)qp)->receives);
    return destroy(qp);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    (void)pd, (void)attr;
    return create(sizeof(struct ibv_ah));
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    return destroy(ah);
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    (void)qp, (void)gid, (void)lid;
    objects++;
    return 0;
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    (void)qp, (void)gid, (void)lid;
    objects--;
    return 0;
}
