#include "transport/verbs/ud.h"

#include "discover/cgroup.h"
#include "discover/channels.h"
#include "discover/verbs.h"
#include "transport/verbs/card.h"
#include "transport/verbs/qp.h"

enum {
    GRH_BYTES = 40, /* come before the payload of every datagram */
    IPV4_AT = 20,
    IPV4_SOURCE_AT = IPV4_AT + 12,
    CACHE_LINE = 64,
    SHARED_CQ_ENTRIES = 4096,
};

struct vbi_ud_address {
    struct ibv_ah *ah;
    uint32_t qpn, qkey, refs;
};

/* What a wr_id points to. */
struct slot {
    struct vbi_ud *ud;
    uint8_t *bytes;
    uint32_t capacity;
    uint32_t posted_as; /* of a receive: the count of posts when it was posted */
    bool is_busy;       /* a send */
    struct vbi_ud_address *to;
};

struct vbi_ud {
    struct vbi_ud_plan plan;
    struct vbi_path path; /* the plan's, kept for a repair */
    struct ibv_qp *qp;
    struct vbi_cq *send_cq, *receive_cq, own_cqs[2];
    struct vbi_health health;
    struct vbi_node node; /* in its iface's list */
    struct vbi_region region;
    uint32_t sends_open, posts;
    uint32_t failed_polls; /* that have not been made good */
    bool is_attached;
    union ibv_gid group;
    uint16_t group_lid;
    struct slot slots[]; /* the sends, and then the receives */
};

static struct ibv_sge sge_of(const struct slot *slot, uint32_t len)
{
    return (struct ibv_sge){(uintptr_t)slot->bytes, len,
                            vbi_region_lkey(&slot->ud->region, slot->ud->plan.device, slot->bytes)};
}

static int post_receive(struct slot *slot)
{
    struct ibv_sge sge = sge_of(slot, slot->capacity);
    struct ibv_recv_wr *refused, wr = {.wr_id = (uintptr_t)slot, .sg_list = &sge, .num_sge = 1};
    slot->posted_as = slot->ud->posts++;
    int err = ibv_post_recv(slot->ud->qp, &wr, &refused);
    return err ? vbi_fail_errno(err, "cannot post receive buffers on %s",
                                slot->ud->plan.device->name)
               : 0;
}

/* RoCE v2 over IPv4 puts its IP header in the second half of the GRH, and junk in the first. */
static bool holds_ipv4_header(const uint8_t grh[GRH_BYTES])
{
    uint32_t sum = 0;
    for (unsigned i = IPV4_AT; i < GRH_BYTES; i += 2)
        sum += (uint32_t)grh[i] << 8 | grh[i + 1];
    return grh[0] >> 4 != 6 || (grh[IPV4_AT] == 0x45 && sum % UINT16_MAX == 0);
}

static void deliver(const struct slot *slot, const struct ibv_wc *wc)
{
    const struct vbi_ud_plan *plan = &slot->ud->plan;
    size_t skip = plan->is_rc ? 0 : GRH_BYTES;
    if (wc->byte_len < skip)
        return;
    struct vbi_datagram datagram = {
        .bytes = slot->bytes + skip,
        .len = wc->byte_len - skip,
        .source_qpn = wc->src_qp,
        .immediate = wc->wc_flags & IBV_WC_WITH_IMM ? be32toh(wc->imm_data) : 0,
        .source_lid = wc->slid,
        .has_grh = skip && (plan->is_roce || wc->wc_flags & IBV_WC_GRH)};
    if (datagram.has_grh && plan->is_roce && holds_ipv4_header(slot->bytes)) {
        datagram.source_gid[10] = datagram.source_gid[11] = 0xff;
        memcpy(datagram.source_gid + 12, slot->bytes + IPV4_SOURCE_AT, 4);
    } else if (datagram.has_grh) {
        memcpy(datagram.source_gid, slot->bytes + offsetof(struct ibv_grh, sgid), 16);
    }
    plan->events->received(plan->owner, &datagram);
}

/* A failed poll may have lost a completion. Its buffer is one that later ones have long passed. */
static void repost_lost(struct vbi_ud *ud, const struct slot *completed)
{
    struct slot *slot = ud->slots + ud->plan.sends;
    for (uint32_t i = 0; i < ud->plan.receives && ud->failed_polls; i++, slot++) {
        if ((int32_t)(completed->posted_as - slot->posted_as) > (int32_t)ud->plan.receives / 2) {
            ud->failed_polls--;
            post_receive(slot);
        }
    }
}

static void free_send(struct slot *slot)
{
    vbi_ud_address_drop(slot->to);
    slot->to = NULL;
    slot->ud->sends_open -= slot->is_busy;
    slot->is_busy = false;
}

/* A card that is removed flushes its queues, and may do so before its event has been read. */
static void report_failure(const struct vbi_ud *ud, int code)
{
    if (vbi_device_has_gone(ud->plan.device))
        code = vbi_fail(VB_ENODEV, "device-failed", "%s has gone", ud->plan.device->name);
    ud->plan.events->failed(ud->plan.owner, code);
}

static int complete_one(struct slot *slot, const struct ibv_wc *wc)
{
    struct vbi_ud *ud = slot->ud;
    bool is_send = slot < ud->slots + ud->plan.sends;
    /* A packet from a port with a larger MTU is only one more that is lost. */
    if (wc->status != IBV_WC_SUCCESS && (is_send || wc->status != IBV_WC_LOC_LEN_ERR) &&
        ud->plan.events->failed)
        return vbi_fail(VB_ESYSTEM, "device-failed", "the queue pair on %s failed: %s",
                        ud->plan.device->name, ibv_wc_status_str(wc->status));
    if (is_send) {
        free_send(slot);
        /* A failed datagram halts the send queue, and it serves every peer of the port. */
        if (wc->status != IBV_WC_SUCCESS && !ud->plan.is_rc)
            ibv_modify_qp(ud->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE);
        if (ud->plan.events->sent)
            ud->plan.events->sent(ud->plan.owner);
        return 0;
    }
    if (wc->status == IBV_WC_WR_FLUSH_ERR)
        return 0;
    if (wc->status == IBV_WC_SUCCESS)
        deliver(slot, wc);
    repost_lost(ud, slot);
    return post_receive(slot);
}

static void complete(struct vbi_cq *cq, const struct ibv_wc *wcs, int count)
{
    for (int i = 0; i < count; i++) {
        struct slot *slot = (struct slot *)(uintptr_t)wcs[i].wr_id;
        int rc = slot->ud->qp ? complete_one(slot, &wcs[i]) : 0;
        if (rc < 0 && slot->ud->plan.events->failed)
            report_failure(slot->ud, rc);
    }
    if (count >= 0)
        return;
    VBI_EACH (ud, &cq->card->iface->datagram_queues, struct vbi_ud, node) {
        if (ud->receive_cq == cq)
            report_failure(
                ud,
                vbi_fail(VB_ESYSTEM, "card",
                         "%s fails to report what has become of its packets; see the kernel's log",
                         ud->plan.device->name));
    }
}

/* Whatever arrives meanwhile raises another event, so a flood cannot keep the thread here. */
void vbi_ud_receive(struct vbi_ud *ud)
{
    struct ibv_wc wc;
    for (uint32_t i = 0; i < ud->plan.receives; i++) {
        int count = ibv_poll_cq(ud->receive_cq->cq, 1, &wc);
        if (count == 0)
            break;
        if (count > 0)
            complete(ud->receive_cq, &wc, 1);
        else
            ud->failed_polls++;
    }
}

void vbi_ud_reap(struct vbi_ud *ud)
{
    struct ibv_wc wcs[VBI_POLL_BATCH];
    int count = ibv_poll_cq(ud->send_cq->cq, VBI_POLL_BATCH, wcs);
    if (count > 0)
        complete(ud->send_cq, wcs, count);
    /* Their completions may be lost. A datagram spoilt by reusing its slot is only sent again. */
    for (uint32_t i = 0; count < 0 && i < ud->plan.sends; i++)
        free_send(&ud->slots[i]);
}

static int make_buffers(struct vbi_ud *ud)
{
    const struct vbi_ud_plan *plan = &ud->plan;
    size_t total = 0;
    for (uint32_t i = 0; i < plan->sends + plan->receives; i++) {
        uint32_t capacity = i < plan->short_sends ? VBI_UD_SHORT_LEN : plan->max_len;
        capacity += i < plan->sends || plan->is_rc ? 0 : GRH_BYTES;
        ud->slots[i] = (struct slot){.ud = ud, .bytes = (uint8_t *)total, .capacity = capacity};
        total += VBI_ROUND_UP(capacity, CACHE_LINE);
    }
    int rc = vbi_region_map_buffers(&ud->region, plan->domain, total, plan->max_len + GRH_BYTES, 0,
                                    plan->device);
    for (uint32_t i = 0; i < plan->sends + plan->receives && rc == 0; i++)
        ud->slots[i].bytes = ud->region.base + (size_t)ud->slots[i].bytes;
    return rc;
}

/* An iface's completion queues last as long as it does, so its UD queue pairs share them. */
static int find_cqs(struct vbi_ud *ud)
{
    const struct vbi_ud_plan *plan = &ud->plan;
    if (plan->channel) {
        struct ibv_context *context = vbi_verbs_device(plan->device)->context;
        ud->receive_cq = &ud->own_cqs[0];
        ud->send_cq = &ud->own_cqs[1];
        ud->receive_cq->cq = ibv_create_cq(context, (int)plan->receives, ud->receive_cq,
                                           (struct ibv_comp_channel *)plan->channel, 0);
        if (ud->receive_cq->cq)
            ud->send_cq->cq = ibv_create_cq(context, (int)plan->sends, ud->send_cq, NULL, 0);
        return ud->send_cq->cq ? 0 : vbi_fail_to_create(errno, "a completion queue", plan->device);
    }
    struct vbi_verbs_iface *iface = vbi_verbs_iface(plan->iface);
    struct vbi_card *card;
    pthread_mutex_lock(&iface->setup_lock);
    int rc = vbi_card_get(iface, plan->device, &card);
    if (rc == 0)
        rc = vbi_cq_reserve(card, &iface->receiving, complete, plan->sends + plan->receives,
                            SHARED_CQ_ENTRIES, 0, &ud->receive_cq);
    pthread_mutex_unlock(&iface->setup_lock);
    ud->send_cq = ud->receive_cq;
    vbi_append(&iface->datagram_queues, &ud->node);
    return rc;
}

static int create_qp(struct vbi_ud *ud)
{
    struct vbi_ud_plan *plan = &ud->plan;
    bool blocks = plan->blocks_loopback;
    struct ibv_qp_init_attr_ex attr = {
        .qp_context = plan->channel ? &ud->health : NULL, /* Else flushed requests tell. */
        .send_cq = ud->send_cq->cq,
        .recv_cq = ud->receive_cq->cq,
        .cap = {plan->sends, VBI_MAX(plan->receives, 1), 1, 1, plan->max_inline},
        .qp_type = plan->is_rc ? IBV_QPT_RC : IBV_QPT_UD,
        .sq_sig_all = 1,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (blocks ? IBV_QP_INIT_ATTR_CREATE_FLAGS : 0),
        .pd = vbi_verbs_device(plan->device)->pd,
        .create_flags = blocks ? IBV_QP_CREATE_BLOCK_SELF_MCAST_LB : 0};
    int rc = vbi_qp_create(plan->device, &attr, &ud->qp);
    plan->max_inline = VBI_MIN(plan->max_inline, attr.cap.max_inline_data);
    return rc < 0 && blocks && rc != VB_ELIMIT ? VB_ENOTSUP : rc;
}

/* It carries only messages. Access that a link's end revokes must not stay open through it. */
static int start_rc_qp(struct vbi_ud *ud)
{
    const struct vbi_device *device = ud->plan.device;
    VBI_TRY(vbi_qp_init(ud->qp, device, ud->plan.path));
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT};
    int err = device->iwarp ? 0 : ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS);
    return err ? vbi_fail_errno(err, "cannot start a queue pair on %s", device->name) : 0;
}

static int start_qp(struct vbi_ud *ud)
{
    const struct vbi_ud_plan *plan = &ud->plan;
    if (plan->is_rc)
        return start_rc_qp(ud);
    struct ibv_qp_attr attr = {
        .port_num = plan->path->port, .pkey_index = plan->path->pkey_index, .qkey = plan->qkey};
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++) {
        int err = ibv_modify_qp(ud->qp, &attr, vbi_qp_mask(IBV_QPT_UD, attr.qp_state));
        if (err)
            return vbi_fail_errno(err, "cannot start a UD queue pair on %s:%u", plan->device->name,
                                  attr.port_num);
    }
    return 0;
}

static int start_receiving(struct vbi_ud *ud)
{
    VBI_TRY(start_qp(ud));
    if (ud->plan.channel && !vbi_ud_arm(ud))
        return vbi_fail_errno(errno, "cannot arm a completion queue on %s", ud->plan.device->name);
    for (uint32_t i = 0; i < ud->plan.receives; i++)
        VBI_TRY(post_receive(&ud->slots[ud->plan.sends + i]));
    return 0;
}

static int start(struct vbi_ud *ud)
{
    VBI_TRY(make_buffers(ud));
    VBI_TRY(find_cqs(ud));
    VBI_TRY(create_qp(ud));
    return start_receiving(ud);
}

int vbi_ud_open(struct vbi_ud_plan *plan, struct vbi_ud **out)
{
    plan->receives =
        VBI_MIN(plan->receives, (uint32_t)vbi_verbs_device(plan->device)->limits.max_qp_wr);
    struct vbi_ud *ud = calloc(1, sizeof *ud + (plan->sends + plan->receives) * sizeof *ud->slots);
    if (!ud)
        return vbi_no_memory();
    ud->plan = *plan;
    ud->path = *plan->path;
    ud->plan.path = &ud->path;
    int rc = start(ud);
    if (rc < 0)
        vbi_ud_close(ud);
    else
        *out = ud;
    return rc;
}

static void detach(struct vbi_ud *ud)
{
    if (ud->is_attached)
        ibv_detach_mcast(ud->qp, &ud->group, ud->group_lid);
    ud->is_attached = false;
}

void vbi_ud_close(struct vbi_ud *ud)
{
    if (!ud)
        return;
    detach(ud);
    if (ud->qp)
        ibv_destroy_qp(ud->qp);
    ud->qp = NULL;
    vbi_unlist(&ud->node);
    if (ud->plan.iface && ud->receive_cq) {
        vbi_cq_drain(ud->receive_cq); /* Some cards keep a destroyed queue pair's completions. */
        pthread_mutex_lock(&vbi_verbs_iface(ud->plan.iface)->setup_lock);
        vbi_cq_release(ud->receive_cq, ud->plan.sends + ud->plan.receives);
        pthread_mutex_unlock(&vbi_verbs_iface(ud->plan.iface)->setup_lock);
    }
    for (int i = 0; i < 2; i++)
        if (ud->own_cqs[i].cq)
            ibv_destroy_cq(ud->own_cqs[i].cq);
    for (uint32_t i = 0; i < ud->plan.sends; i++)
        vbi_ud_address_drop(ud->slots[i].to);
    vbi_region_free(&ud->region);
    free(ud);
}

uint32_t vbi_ud_qpn(const struct vbi_ud *ud)
{
    return ud->qp->qp_num;
}

int vbi_ud_connect(struct vbi_ud *ud, const struct vbi_path *path, uint32_t peer_qpn, uint32_t psn)
{
    psn &= VBI_PSN_MASK;
    return vbi_qp_connect(
        ud->qp, ud->plan.device, path,
        &(struct vbi_qp_terms){
            .peer_qpn = peer_qpn, .peer_psn = psn, .psn = psn, .reads_in = 1, .reads_out = 1});
}

int vbi_ud_attach(struct vbi_ud *ud, const struct vbi_path *path, const char *name)
{
    const struct vbi_verbs_device *device = vbi_verbs_device(ud->plan.device);
    detach(ud);
    memcpy(ud->group.raw, path->peer_gid, sizeof ud->group.raw);
    int err = ibv_attach_mcast(ud->qp, &ud->group, ud->group_lid = path->peer_lid);
    ud->is_attached = !err;
    if (err == ENOMEM)
        return vbi_fail(VB_ELIMIT, "multicast-limit",
                        "%s has no room for one more member of %s: it holds %d groups of %d queue "
                        "pairs each; leave some",
                        device->base.name, name, device->limits.max_mcast_grp,
                        device->limits.max_mcast_qp_attach);
    return err ? vbi_fail_errno(err, "cannot attach a queue pair to %s", name) : 0;
}

int vbi_ud_address_create(const struct vbi_device *device, const struct vbi_path *path,
                          uint32_t qpn, uint32_t qkey, struct vbi_ud_address **out)
{
    struct ibv_ah_attr vector = vbi_path_vector(path);
    struct vbi_ud_address *address = malloc(sizeof *address);
    if (!address)
        return vbi_no_memory();
    *address =
        (struct vbi_ud_address){ibv_create_ah(vbi_verbs_device(device)->pd, &vector), qpn, qkey, 1};
    if (!address->ah) {
        int rc = vbi_fail_verb(errno, device->name, "cannot address the peer's port");
        free(address);
        return rc;
    }
    *out = address;
    return 0;
}

void vbi_ud_address_drop(struct vbi_ud_address *address)
{
    if (!address || --address->refs)
        return;
    ibv_destroy_ah(address->ah);
    free(address);
}

int vbi_ud_send(struct vbi_ud *ud, struct vbi_ud_address *to, const void *bytes, size_t len,
                const uint32_t *immediate)
{
    struct slot *slot = ud->slots;
    while (slot < ud->slots + ud->plan.sends && (slot->is_busy || slot->capacity < len))
        slot++;
    if (slot == ud->slots + ud->plan.sends)
        return VB_EAGAIN;
    bool is_inline = len <= ud->plan.max_inline;
    struct ibv_sge sge = sge_of(slot, len);
    sge.addr = (uintptr_t)(is_inline ? bytes : memcpy(slot->bytes, bytes, len));
    struct ibv_send_wr *refused, wr = {.wr_id = (uintptr_t)slot,
                                       .sg_list = &sge,
                                       .num_sge = len > 0,
                                       .opcode = immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND,
                                       .send_flags = is_inline ? IBV_SEND_INLINE : 0,
                                       .imm_data = immediate ? htobe32(*immediate) : 0};
    if (to) {
        wr.wr.ud.ah = to->ah;
        wr.wr.ud.remote_qpn = to->qpn;
        wr.wr.ud.remote_qkey = to->qkey;
    }
    int err = ibv_post_send(ud->qp, &wr, &refused);
    if (err)
        return vbi_fail_errno(err, "cannot send a datagram on %s", ud->plan.device->name);
    slot->is_busy = true;
    ud->sends_open++;
    if ((slot->to = to))
        to->refs++;
    return 0;
}

bool vbi_ud_is_idle(const struct vbi_ud *ud)
{
    return !ud->sends_open;
}

int vbi_ud_channel_open(const struct vbi_device *device, struct vbi_ud_channel **out, int *fd)
{
    struct ibv_comp_channel *channel = vbi_create_comp_channel(vbi_verbs_device(device)->context);
    if (!channel)
        return vbi_fail_verb(errno, device->name, "cannot create a completion channel");
    *fd = channel->fd;
    *out = (struct vbi_ud_channel *)channel;
    return 0;
}

void vbi_ud_channel_close(struct vbi_ud_channel *channel)
{
    if (channel)
        vbi_destroy_comp_channel((struct ibv_comp_channel *)channel);
}

void *vbi_ud_channel_take(struct vbi_ud_channel *channel)
{
    const struct vbi_cq *cq = vbi_take_cq_event((struct ibv_comp_channel *)channel);
    return cq ? VBI_OWNER(cq, struct vbi_ud, own_cqs)->plan.owner : NULL;
}

bool vbi_ud_arm(struct vbi_ud *ud)
{
    return (errno = ibv_req_notify_cq(ud->receive_cq->cq, 0)) == 0;
}

static bool has_failed_cq(const struct vbi_ud *ud)
{
    return ud->receive_cq->health.has_failed || ud->send_cq->health.has_failed;
}

bool vbi_ud_has_failed(const struct vbi_ud *ud)
{
    return ud->health.has_failed || has_failed_cq(ud);
}

static bool restart(struct vbi_ud *ud)
{
    if (ibv_modify_qp(ud->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE))
        return false;
    /* Some cards keep the completions from before the reset. */
    for (int i = 0; i < 2; i++)
        while (ibv_poll_cq(ud->own_cqs[i].cq, 1, &(struct ibv_wc){0}) > 0)
            continue;
    for (uint32_t i = 0; i < ud->plan.sends; i++)
        free_send(&ud->slots[i]);
    ud->failed_polls = 0;
    ud->health.has_failed = false;
    if (start_receiving(ud) == 0)
        return true;
    ud->health.has_failed = true;
    return false;
}

int vbi_ud_repair(struct vbi_ud **ud)
{
    struct vbi_ud *old = *ud;
    if (!has_failed_cq(old) && restart(old))
        return 0;
    VBI_TRY(vbi_ud_open(&old->plan, ud));
    vbi_ud_close(old);
    return 0;
}
