#include "connect/control.h"

#include "connect/fragment.h"
#include "connect/rail.h"
#include "discover/channels.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>

#define QKEY 0x5652424e
#define SEND_PATIENCE_NS (20 * VBI_MS)
#define CLOSING_PATIENCE_NS (200 * VBI_MS)
#define REARM_NS (10 * VBI_MS)
enum {
    GRH_BYTES = 40,
    IPV4_AT = 20,
    IPV4_SOURCE_AT = IPV4_AT + 12,
    SMALL_SEND_BYTES = 512,
    SENDS_MAX = 16,
    RECEIVES_MAX = 128,
    /* iWARP cannot wait for a buffer. At most a ping, a pong, a rejection and a farewell are out.
     */
    RC_RECEIVES = 4,
    RC_SENDS = 4,
};

struct vbi_destination {
    struct ibv_ah *ah;
    uint32_t qpn, refs;
};

struct vbi_control {
    struct vbi_node node;
    struct vbi_card *card;
    struct vbi_rail *rail; /* of an RC queue pair */
    uint8_t port;
    bool is_roce;
    uint16_t pkey_index;
    struct ibv_qp *qp;
    struct ibv_cq *receive_cq, *send_cq;
    struct vbi_timer rearm;
    struct vbi_region region;
    uint32_t receive_count, receive_bytes, send_count;
    uint32_t failed_polls;                   /* that have not been made good */
    uint32_t posts, posted_as[RECEIVES_MAX]; /* by buffer: the count of posts when it was posted */
    struct send_slot {
        uint8_t *bytes;
        uint32_t capacity;
        bool is_busy;
        struct vbi_destination *destination;
    } sends[SENDS_MAX];
};

static uint32_t lkey_of(const struct vbi_control *control)
{
    return control->region.mrs[control->card->device->index]->lkey;
}

static uint8_t *receive_buffer(const struct vbi_control *control, uint32_t index)
{
    return control->region.base + (size_t)index * control->receive_bytes;
}

static int post_receive(struct vbi_control *control, uint32_t index)
{
    struct ibv_sge sge = {(uintptr_t)receive_buffer(control, index), control->receive_bytes,
                          lkey_of(control)};
    struct ibv_recv_wr *bad, wr = {.wr_id = index, .sg_list = &sge, .num_sge = 1};
    control->posted_as[index] = control->posts++;
    return ibv_post_recv(control->qp, &wr, &bad);
}

/* RoCE v2 over IPv4 leaves junk in the first half of the GRH's place, and its header in the rest.
 */
static bool holds_ipv4_header(const uint8_t grh[GRH_BYTES])
{
    uint32_t sum = 0;
    for (unsigned i = IPV4_AT; i < GRH_BYTES; i += 2)
        sum += (uint32_t)grh[i] << 8 | grh[i + 1];
    return grh[0] >> 4 != 6 || (grh[IPV4_AT] == 0x45 && sum % UINT16_MAX == 0);
}

/* On InfiniBand a sender may leave the GRH out, so the LID counts there. */
static void read_source(const struct vbi_control *control, const struct ibv_wc *wc,
                        const uint8_t grh[GRH_BYTES], uint8_t source[16])
{
    memset(source, 0, 16);
    if (!control->is_roce) {
        memcpy(source, &wc->slid, sizeof wc->slid);
    } else if (holds_ipv4_header(grh)) {
        source[10] = source[11] = 0xff;
        memcpy(source + 12, grh + IPV4_SOURCE_AT, 4);
    } else {
        memcpy(source, grh + offsetof(struct ibv_grh, sgid), 16);
    }
}

/* A failed poll may have lost a completion. Its buffer is one that later ones have long passed. */
static void repost_lost(struct vbi_control *control, uint32_t completed)
{
    for (uint32_t i = 0; i < control->receive_count && control->failed_polls; i++) {
        int32_t behind = (int32_t)(control->posted_as[completed] - control->posted_as[i]);
        if (behind > (int32_t)control->receive_count / 2) {
            control->failed_polls--;
            post_receive(control, i);
        }
    }
}

static void on_receive(struct vbi_control *control, const struct ibv_wc *wc)
{
    struct vbi_agent *agent = control->card->agent;
    uint8_t bytes[VBI_MESSAGE_MAX];
    const uint8_t *packet = receive_buffer(control, wc->wr_id);
    size_t len = 0;
    if (wc->status == IBV_WC_WR_FLUSH_ERR)
        return;
    if (wc->status == IBV_WC_SUCCESS && control->rail)
        memcpy(bytes, packet, len = wc->byte_len);
    else if (wc->status == IBV_WC_SUCCESS && wc->byte_len > GRH_BYTES)
        len =
            vbi_reassemble(agent->reassembly, packet + GRH_BYTES, wc->byte_len - GRH_BYTES, bytes);
    struct vbi_message message;
    bool is_message = len && vbi_message_read(bytes, len, &message) == 0;
    if (is_message && !control->rail)
        read_source(control, wc, packet, message.source);
    repost_lost(control, wc->wr_id);
    post_receive(control, wc->wr_id);
    if (is_message)
        vbi_rail_dispatch(agent, control->rail, &message);
}

/* Whatever arrives meanwhile raises another event, so a flood cannot keep the thread here. */
void vbi_control_poll(struct vbi_control *control)
{
    struct ibv_wc wc;
    for (uint32_t i = 0; i < control->receive_count; i++) {
        int count = ibv_poll_cq(control->receive_cq, 1, &wc);
        if (count == 0)
            break;
        if (count > 0)
            on_receive(control, &wc);
        else
            control->failed_polls++;
    }
}

/* For as long as the card will not raise events, a timer stands in for them. */
static void arm_and_poll(struct vbi_timer *timer)
{
    struct vbi_control *control = VBI_OWNER(timer, struct vbi_control, rearm);
    timer->fire = arm_and_poll;
    if (ibv_req_notify_cq(control->receive_cq, 0) && !control->card->is_dead)
        vbi_timer_set(&control->card->agent->loop, timer, vbi_now() + REARM_NS);
    vbi_control_poll(control);
}

static void on_completions(struct vbi_watch *watch)
{
    struct vbi_card *card = VBI_OWNER(watch, struct vbi_card, completions);
    struct ibv_cq *cq;
    void *context;
    if (ibv_get_cq_event(card->channel, &cq, &context)) {
        if (card->is_dead)
            vbi_unwatch(&card->agent->loop, watch);
        return;
    }
    ibv_ack_cq_events(cq, 1);
    arm_and_poll(&((struct vbi_control *)context)->rearm);
}

static int open_channel(struct vbi_card *card)
{
    if (!card->channel && !(card->channel = vbi_create_comp_channel(card->device->context)))
        return vbi_fail_errno(errno, "cannot create a completion channel");
    card->completions = (struct vbi_watch){card->channel->fd, on_completions};
    fcntl(card->channel->fd, F_SETFL, O_NONBLOCK);
    return vbi_watch(&card->agent->loop, &card->completions, EPOLLIN);
}

static int make_buffers(struct vbi_control *control, uint32_t large_sends)
{
    size_t receives = (size_t)control->receive_count * control->receive_bytes;
    size_t sends =
        large_sends * VBI_MESSAGE_MAX + (control->send_count - large_sends) * SMALL_SEND_BYTES;
    int rc = vbi_region_map(&control->region, control->card->agent->engine->domain,
                            receives + sends, IBV_ACCESS_LOCAL_WRITE);
    if (rc < 0)
        return rc;
    uint8_t *at = control->region.base + receives;
    for (uint32_t i = 0; i < control->send_count; at += control->sends[i++].capacity) {
        control->sends[i].bytes = at;
        control->sends[i].capacity =
            i + large_sends < control->send_count ? SMALL_SEND_BYTES : VBI_MESSAGE_MAX;
    }
    return vbi_region_pin(&control->region, control->card->device);
}

static int make_queue_pair(struct vbi_control *control, enum ibv_qp_type type)
{
    struct vbi_card *card = control->card;
    struct ibv_context *context = card->device->context;
    int rc = open_channel(card);
    if (rc < 0)
        return rc;
    control->receive_cq =
        ibv_create_cq(context, (int)control->receive_count, control, card->channel, 0);
    if (control->receive_cq)
        control->send_cq = ibv_create_cq(context, (int)control->send_count, NULL, NULL, 0);
    if (!control->send_cq)
        return vbi_fail_to_create(errno, "a completion queue", card->device);
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = type,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = card->device->pd,
        .send_cq = control->send_cq,
        .recv_cq = control->receive_cq,
        .cap = {control->send_count, control->receive_count, 1, 1, 0},
        .sq_sig_all = 1,
    };
    return vbi_qp_create(card->device, &attr, &control->qp);
}

static int start_receiving(struct vbi_control *control)
{
    int err = ibv_req_notify_cq(control->receive_cq, 0);
    for (uint32_t i = 0; i < control->receive_count && !err; i++)
        err = post_receive(control, i);
    return err ? vbi_fail_errno(err, "cannot post receive buffers on %s",
                                control->card->device->name)
               : 0;
}

static int build(struct vbi_control *control, struct vbi_control **out)
{
    struct vbi_rail *rail = control->rail;
    int rc = make_buffers(control, rail ? 1 : control->send_count / 4);
    if (rc == 0)
        rc = make_queue_pair(control, rail ? IBV_QPT_RC : IBV_QPT_UD);
    if (rc == 0)
        rc = rail ? vbi_qp_init(control->qp, rail->device, &rail->path)
                  : vbi_qp_start_ud(control->qp, control->card->device, control->port,
                                    control->pkey_index, QKEY);
    if (rc == 0)
        rc = start_receiving(control);
    if (rc < 0)
        vbi_control_destroy(control);
    else
        *out = control;
    return rc;
}

int vbi_control_of_port(struct vbi_agent *agent, struct vbi_device *device, uint8_t port,
                        uint16_t pkey_index, struct vbi_control **out)
{
    VBI_EACH (control, &agent->controls, struct vbi_control, node) {
        if (control->card->device == device && control->port == port &&
            control->pkey_index == pkey_index) {
            *out = control;
            return 0;
        }
    }
    struct vbi_control *control = malloc(sizeof *control);
    if (!control || (!agent->reassembly && !(agent->reassembly = vbi_reassembly_create()))) {
        free(control);
        return vbi_no_memory();
    }
    /* A datagram that finds no buffer is sent again, so a small share of the memlock will do. */
    enum {
        BYTES = VBI_MESSAGE_MAX + 64,
        SHARE = 16
    };
    size_t affordable = vbi_memlock_room() / SHARE / agent->engine->domain->device_count / BYTES;
    const vb_port *described = vbi_agent_port(agent, device->index, port);
    *control = (struct vbi_control){.card = &agent->cards[device->index],
                                    .port = port,
                                    .is_roce = described && described->link == VB_LINK_ROCE,
                                    .pkey_index = pkey_index,
                                    .receive_count = VBI_CLAMP(affordable, 8, RECEIVES_MAX),
                                    .receive_bytes = BYTES,
                                    .send_count = SENDS_MAX};
    vbi_append(&agent->controls, &control->node);
    return build(control, out);
}

int vbi_control_create_rc(struct vbi_rail *rail, struct vbi_control **out)
{
    struct vbi_control *control = malloc(sizeof *control);
    if (!control)
        return vbi_no_memory();
    *control = (struct vbi_control){.card = &rail->agent->cards[rail->device->index],
                                    .rail = rail,
                                    .receive_count = RC_RECEIVES,
                                    .receive_bytes = VBI_MESSAGE_MAX,
                                    .send_count = RC_SENDS};
    return build(control, out);
}

uint32_t vbi_control_qpn(const struct vbi_control *control)
{
    return control->qp->qp_num;
}

int vbi_destination_create(struct vbi_control *control, const struct vbi_path *path, uint32_t qpn,
                           struct vbi_destination **out)
{
    struct vbi_destination *destination = malloc(sizeof *destination);
    if (!destination)
        return vbi_no_memory();
    struct ibv_ah_attr attr = path->ah;
    *destination =
        (struct vbi_destination){ibv_create_ah(control->card->device->pd, &attr), qpn, 1};
    if (!destination->ah) {
        int rc = vbi_fail_errno(errno, "cannot address the peer's port");
        free(destination);
        return rc;
    }
    *out = destination;
    return 0;
}

void vbi_destination_drop(struct vbi_destination *destination)
{
    if (!destination || --destination->refs)
        return;
    ibv_destroy_ah(destination->ah);
    free(destination);
}

static void free_slot(struct send_slot *slot)
{
    vbi_destination_drop(slot->destination);
    slot->destination = NULL;
    slot->is_busy = false;
}

static void reap_sends(struct vbi_control *control)
{
    struct ibv_wc wcs[SENDS_MAX];
    bool has_failed = false;
    int count = ibv_poll_cq(control->send_cq, SENDS_MAX, wcs);
    /* Their completions may be lost. A datagram spoilt by reusing its slot is only sent again. */
    for (uint32_t i = 0; count < 0 && i < control->send_count; i++)
        free_slot(&control->sends[i]);
    for (int i = 0; i < count; i++) {
        free_slot(&control->sends[wcs[i].wr_id]);
        has_failed |= wcs[i].status != IBV_WC_SUCCESS;
    }
    /* A failed datagram halts the send queue, and it serves every peer of the port. */
    if (has_failed && !control->rail)
        ibv_modify_qp(control->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE);
}

/* A free slot of @len bytes; or with a @len of 0, wait for all to be free. NULL on giving up. */
static struct send_slot *await_slot(struct vbi_control *control, size_t len, int64_t span_ns)
{
    for (int64_t deadline = vbi_now() + span_ns; vbi_now() < deadline; sched_yield()) {
        bool any_busy = false;
        reap_sends(control);
        for (struct send_slot *slot = control->sends; slot < control->sends + control->send_count;
             slot++) {
            if (len && !slot->is_busy && slot->capacity >= len)
                return slot;
            any_busy |= slot->is_busy;
        }
        if (!any_busy || control->card->is_dead)
            break;
    }
    return NULL;
}

static void send_packet(struct vbi_control *control, struct vbi_destination *destination,
                        const uint8_t *bytes, size_t len)
{
    struct send_slot *slot = await_slot(control, len, SEND_PATIENCE_NS);
    if (!slot)
        return;
    struct ibv_sge sge = {(uintptr_t)memcpy(slot->bytes, bytes, len), len, lkey_of(control)};
    struct ibv_send_wr *bad,
        wr = {.wr_id = slot - control->sends, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND};
    if (destination) {
        wr.wr.ud.ah = destination->ah;
        wr.wr.ud.remote_qpn = destination->qpn;
        wr.wr.ud.remote_qkey = QKEY;
    }
    slot->is_busy = ibv_post_send(control->qp, &wr, &bad) == 0;
    if (slot->is_busy && destination) {
        slot->destination = destination;
        destination->refs++;
    }
}

void vbi_control_send(struct vbi_control *control, struct vbi_destination *destination,
                      uint32_t mtu, const struct vbi_message *message)
{
    uint8_t bytes[VBI_MESSAGE_MAX], packet[VBI_MESSAGE_MAX];
    bool fills_packet =
        !control->rail && (message->type == VBI_MSG_PROBE || message->type == VBI_MSG_PROOF);
    size_t len = vbi_message_write(message, fills_packet ? mtu - VBI_FRAGMENT_HEAD : 0, bytes);
    if (len && control->rail)
        send_packet(control, NULL, bytes, len);
    for (unsigned i = 0; !control->rail && i < vbi_fragment_count(len, mtu); i++)
        send_packet(control, destination, packet, vbi_fragment_write(bytes, len, mtu, i, packet));
}

void vbi_control_flush(struct vbi_control *control)
{
    await_slot(control, 0, SEND_PATIENCE_NS);
}

void vbi_controls_flush(struct vbi_agent *agent)
{
    VBI_EACH (control, &agent->controls, struct vbi_control, node)
        await_slot(control, 0, CLOSING_PATIENCE_NS);
}

void vbi_control_destroy(struct vbi_control *control)
{
    if (control->qp) {
        vbi_control_flush(control); /* A farewell may still be on its way out. */
        ibv_destroy_qp(control->qp);
    }
    for (uint32_t i = 0; i < control->send_count; i++)
        free_slot(&control->sends[i]);
    if (control->send_cq)
        ibv_destroy_cq(control->send_cq);
    if (control->receive_cq)
        ibv_destroy_cq(control->receive_cq);
    vbi_timer_cancel(&control->card->agent->loop, &control->rearm);
    vbi_region_free(&control->region);
    vbi_unlist(&control->node);
    free(control);
}

void vbi_controls_close(struct vbi_agent *agent)
{
    for (struct vbi_control *control;
         (control = VBI_TAKE(&agent->controls, struct vbi_control, node));)
        vbi_control_destroy(control);
    for (int i = 0; i < VBI_DEVICES_MAX; i++)
        if (agent->cards[i].channel)
            vbi_destroy_comp_channel(agent->cards[i].channel);
    free(agent->reassembly);
}
