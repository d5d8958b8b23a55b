#include "connect/control.h"

#include "connect/fragment.h"

#include <sched.h>
#include <sys/epoll.h>

#define SEND_PATIENCE_NS (20 * VBI_MS)
#define CLOSING_PATIENCE_NS (200 * VBI_MS)
#define REARM_NS (10 * VBI_MS)

enum {
    UD_SENDS = 16,
    UD_RECEIVES_MIN = 8,
    UD_RECEIVES_MAX = 128,
    MEMLOCK_SHARE = 16, /* a datagram that finds no buffer is sent again, so a small one will do */
    /* iWARP cannot wait for a buffer. Besides the message at hand, at most a ping, a pong, a
     * rejection and a BYE are out. */
    RC_RECEIVES = 5,
    RC_SENDS = 4,
    /* A full-size probe or proof follows a message whose acknowledgement may be late. */
    PROBE_SENDS = 1,
};

static void on_received(void *owner, const struct vbi_datagram *datagram)
{
    struct vbi_control *control = owner;
    struct vbi_agent *agent = control->card->agent;
    uint8_t bytes[VBI_MESSAGE_MAX];
    size_t len = control->wireup
                     ? datagram->len
                     : vbi_reassemble(agent->reassembly, datagram->bytes, datagram->len, bytes);
    struct vbi_message message;
    if (!len || vbi_message_read(control->wireup ? datagram->bytes : bytes, len, &message) < 0)
        return;
    /* On InfiniBand a sender may leave the GRH out, so the LID counts there. */
    if (control->is_roce)
        memcpy(message.source, datagram->source_gid, sizeof message.source);
    else
        memcpy(message.source, &datagram->source_lid, sizeof datagram->source_lid);
    agent->events->received(agent, control->wireup, &message);
}

/* For as long as the card will not raise events, a timer stands in for them. */
static void arm_and_poll(struct vbi_timer *timer)
{
    struct vbi_control *control = VBI_OWNER(timer, struct vbi_control, rearm);
    if (!vbi_ud_arm(control->ud) && !control->card->is_dead)
        vbi_timer_set(&control->card->agent->loop, timer, vbi_now() + REARM_NS);
    vbi_ud_receive(control->ud);
}

static void on_completions(struct vbi_watch *watch)
{
    struct vbi_card_watch *card = VBI_OWNER(watch, struct vbi_card_watch, completions);
    struct vbi_control *control = vbi_ud_channel_take(card->channel);
    if (control)
        arm_and_poll(&control->rearm);
    else if (card->is_dead)
        vbi_unwatch(&card->agent->loop, watch);
}

int vbi_control_create(struct vbi_agent *agent, struct vbi_device *device,
                       const struct vbi_path *path, struct vbi_wireup *wireup,
                       struct vbi_control **out)
{
    static const struct vbi_ud_events events = {.received = on_received};
    struct vbi_card_watch *card = &agent->cards[device->index];
    card->completions.ready = on_completions;
    VBI_TRY(card->channel ? 0 : vbi_ud_channel_open(device, &card->channel, &card->completions.fd));
    VBI_TRY(vbi_watch(&agent->loop, &card->completions, EPOLLIN));
    struct vbi_control *control = malloc(sizeof *control);
    if (!control)
        return vbi_no_memory();
    const vb_port *port = vbi_agent_port(agent, device->index, path->port);
    *control = (struct vbi_control){.card = card,
                                    .wireup = wireup,
                                    .path = *path,
                                    .is_roce = port && port->link == VB_LINK_ROCE,
                                    .rearm.fire = arm_and_poll};
    struct vbi_domain *domain = agent->worker->domain;
    size_t affordable = vbi_memlock_room() / MEMLOCK_SHARE /
                        VBI_MAX(vbi_domain_cards_in_use(domain), 1) / (VBI_MESSAGE_MAX + 64);
    if (device->is_standby && port && port->problem)
        affordable = 0;
    struct vbi_ud_plan plan = {
        .domain = domain,
        .device = device,
        .path = path,
        .qkey = VBI_CONTROL_QKEY,
        .is_roce = control->is_roce,
        .is_rc = wireup,
        .receives = wireup ? RC_RECEIVES : VBI_CLAMP(affordable, UD_RECEIVES_MIN, UD_RECEIVES_MAX),
        .sends = wireup ? RC_SENDS + (device->iwarp ? 0 : PROBE_SENDS) : UD_SENDS,
        .short_sends = (wireup ? RC_SENDS : UD_SENDS) / 4 * 3,
        .max_len = VBI_MESSAGE_MAX,
        .channel = card->channel,
        .events = &events,
        .owner = control};
    int rc = vbi_ud_open(&plan, &control->ud);
    if (rc < 0)
        free(control);
    else
        *out = control;
    return rc;
}

int vbi_control_of_port(struct vbi_agent *agent, struct vbi_device *device, uint8_t port,
                        uint16_t pkey_index, struct vbi_control **out)
{
    VBI_EACH (control, &agent->controls, struct vbi_control, node) {
        if (control->card->device == device && control->path.port == port &&
            control->path.pkey_index == pkey_index) {
            *out = control;
            return 0;
        }
    }
    if (!agent->reassembly && !(agent->reassembly = vbi_reassembly_create()))
        return vbi_no_memory();
    VBI_TRY(vbi_control_create(
        agent, device, &(struct vbi_path){.port = port, .pkey_index = pkey_index}, NULL, out));
    vbi_append(&agent->controls, &(*out)->node);
    return 0;
}

bool vbi_control_is_sending(struct vbi_control *control, int64_t deadline)
{
    vbi_ud_reap(control->ud);
    return !vbi_ud_is_idle(control->ud) && !control->card->is_dead && vbi_now() < deadline;
}

static void send_packet(struct vbi_control *control, struct vbi_ud_address *to,
                        const uint8_t *bytes, size_t len)
{
    for (int64_t deadline = vbi_now() + SEND_PATIENCE_NS;; sched_yield()) {
        bool may_wait = vbi_control_is_sending(control, deadline);
        if (vbi_ud_send(control->ud, to, bytes, len, NULL) != VB_EAGAIN || !may_wait)
            return;
    }
}

void vbi_control_send(struct vbi_control *control, struct vbi_ud_address *to, uint32_t mtu,
                      const struct vbi_message *message)
{
    uint8_t bytes[VBI_MESSAGE_MAX], packet[VBI_MESSAGE_MAX];
    bool fills_packet = !control->card->device->iwarp &&
                        (message->type == VBI_MSG_PROBE || message->type == VBI_MSG_PROOF);
    size_t head = control->wireup ? 0 : VBI_FRAGMENT_HEAD;
    size_t len = vbi_message_write(message, fills_packet ? mtu - head : 0, bytes);
    if (len && control->wireup)
        send_packet(control, NULL, bytes, len);
    for (unsigned i = 0; !control->wireup && i < vbi_fragment_count(len, mtu); i++)
        send_packet(control, to, packet, vbi_fragment_write(bytes, len, mtu, i, packet));
}

static void flush(struct vbi_control *control, int64_t span_ns)
{
    for (int64_t deadline = vbi_now() + span_ns; vbi_control_is_sending(control, deadline);)
        sched_yield();
}

void vbi_control_flush(struct vbi_control *control)
{
    flush(control, SEND_PATIENCE_NS);
}

void vbi_controls_flush(struct vbi_agent *agent)
{
    VBI_EACH (control, &agent->controls, struct vbi_control, node)
        flush(control, CLOSING_PATIENCE_NS);
}

void vbi_control_destroy(struct vbi_control *control)
{
    if (!control->wireup)
        vbi_control_flush(control); /* A BYE may still be on its way out. */
    vbi_ud_close(control->ud);
    vbi_timer_cancel(&control->card->agent->loop, &control->rearm);
    free(control);
}

void vbi_controls_close(struct vbi_agent *agent)
{
    for (struct vbi_control *control;
         (control = VBI_TAKE(&agent->controls, struct vbi_control, node));)
        vbi_control_destroy(control);
    for (int i = 0; i < VBI_DEVICES_MAX; i++)
        vbi_ud_channel_close(agent->cards[i].channel);
    free(agent->reassembly);
}
