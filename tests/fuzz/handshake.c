/*
 * A real context, as listener and as rank, whose peers say anything in the handshake and offer any
 * profile. Each message starts out valid, and the input flips some of its bytes.
 *
 * An unknown peer must use no resources. Once the peers fall silent, all state must be freed.
 */
#include "fuzz.h"
#include "mock_card.h"
#include "mock_host.h"

#include "connect/describe.h"
#include "connect/methods/methods.h"
#include "group/group.h"

#include <verbena.h>

enum {
    TIMEOUT_MS = 1000,
    BACKLOG = 3,
    RANKS = 4,
    EPS_MAX = 8
};

static struct fuzz {
    struct vbi_wire in;
    vb_ctx *ctx;
    vb_listener *listener;
    vb_group *group;
    struct vbi_agent *agent;
    vb_ep *accepted[EPS_MAX];
    unsigned accepted_count;
    int open_sends;
} fuzz;

static uint32_t next(size_t width)
{
    return vbi_get_number(&fuzz.in, width);
}

static void flip(uint8_t *bytes, size_t len, unsigned count)
{
    while (count--) {
        size_t at = next(1) % len;
        bytes[at] ^= next(1);
    }
}

/* The peers' hosts are like this one. */
static size_t write_profile(uint8_t bytes[VBI_PROFILE_MAX], unsigned flips)
{
    size_t len = vbi_describe(fuzz.agent, &fuzz.group->service->terms, 1, true, bytes);
    flip(bytes, len, flips);
    return len;
}

int mock_host_fetch_profile(uint8_t bytes[VBI_PROFILE_MAX])
{
    return (int)write_profile(bytes, next(1) % 8);
}

static struct vbi_message valid_message(unsigned type, const vb_port *port)
{
    struct vbi_message message = {.type = type,
                                  .link = {.max_message = VB_MESSAGE_MAX,
                                           .window = 4096,
                                           .card_count = 1,
                                           .address = card_address(0),
                                           .reserve = 2,
                                           .lane_count = 1,
                                           .lanes = {{.size = 128, .buffers = 4}}},
                                  .text = "peer"};
    vbi_port_name(&fuzz.ctx->agent, port, fuzz.ctx->worker.domain->devices[0], &message.to);
    message.from = message.to;
    return message;
}

static void deliver(const struct vbi_message *valid, unsigned flips)
{
    struct vbi_agent *agent = fuzz.agent;
    struct vbi_message message;
    uint8_t bytes[VBI_MESSAGE_MAX];
    size_t len = vbi_message_write(valid, 0, bytes);
    flip(bytes, len, flips);
    if (vbi_message_read(bytes, len, &message) < 0)
        return;
    bool is_stranger = !vbi_map_get(&agent->wireups.by_name, message.recipient) &&
                       !vbi_service_find(agent, message.token) &&
                       !vbi_map_get(&agent->accepted, message.session);
    unsigned sessions = vbi_list_count(&agent->sessions),
             links = vbi_verbs_iface(agent->iface)->link_count;
    vbi_udcm_receive(agent, NULL, &message);
    CHECK(!is_stranger || (vbi_list_count(&agent->sessions) == sessions &&
                           vbi_verbs_iface(agent->iface)->link_count == links));
}

static struct vbi_wireup *some_wireup(unsigned index)
{
    struct vbi_wireup *wireup = VBI_FIRST(&fuzz.agent->wireups.all, struct vbi_wireup, node);
    unsigned count = vbi_list_count(&fuzz.agent->wireups.all);
    for (index = count ? index % count : 0; wireup && index; index--)
        wireup = VBI_NEXT(&fuzz.agent->wireups.all, wireup, struct vbi_wireup, node);
    return wireup;
}

static void peer_requests(unsigned choice)
{
    unsigned who = next(1), how = next(1);
    struct vbi_message request = valid_message(VBI_MSG_REQUEST, mock_host_port(how >> 7));
    const struct vbi_service *listening =
        VBI_FIRST(&fuzz.agent->services, struct vbi_service, node);
    const struct vbi_wireup *main = choice & 8 ? some_wireup(next(1)) : NULL;
    request.token = who & 4 ? fuzz.group->service->token : listening->token;
    request.xrc_domain = vbi_verbs_xrc_domain(fuzz.agent->iface) && !(how & 64);
    request.incarnation = fuzz.agent->incarnation;
    request.rank = who % RANKS;
    request.session = main && main->session ? main->session->id : 1 + who % 8;
    request.main_rail = main ? main->name : 0;
    request.recipient = 2 + 2 * (who >> 3);
    request.flags = how % 8;
    request.attempt = 1 + how / 8 % 8;
    deliver(&request, choice % 8);
}

static void peer_sends_message(unsigned choice)
{
    uint8_t profile[VBI_PROFILE_MAX];
    unsigned what = next(1), how = next(1);
    const struct vbi_wireup *wireup = some_wireup(what >> 4);
    struct vbi_message message =
        valid_message(1 + what % 16 % (VBI_MSG_TYPES - 1), mock_host_port(0));
    message.recipient = wireup ? wireup->name : 0;
    message.link.address = card_address(
        wireup && wireup->link && wireup->uses_xrc ? wireup->link->lanes[0].address : 0);
    message.flags = how % 16;
    message.reason = how / 16;
    if (choice & 8)
        message.profile = (struct vbi_bytes){profile, write_profile(profile, 0)};
    deliver(&message, choice % 8);
}

static void program_polls(unsigned choice)
{
    (void)choice;
    for (vb_event event; vb_poll(fuzz.ctx, &event, 1, 0) == 1;) {
        CHECK(event.kind != VB_EV_REQUEST || event.len <= VB_DATA_MAX);
        fuzz.open_sends -= event.kind == VB_EV_DONE;
        const vb_ep_info *info;
        if (!event.ep)
            continue;
        CHECK(vb_ep_query(event.ep, &info) == 0 && is_plain(info->peer));
        CHECK(!vb_ep_error(event.ep) || !strpbrk(vb_ep_error(event.ep), "\033\r\b\a"));
    }
}

static void program_answers(unsigned choice)
{
    if (choice & 1)
        vb_reject(fuzz.listener, "no", NULL);
    else if (fuzz.listener && fuzz.accepted_count < EPS_MAX)
        fuzz.accepted_count += vb_accept(fuzz.listener, VB_OP(.flags = VB_ASYNC),
                                         &fuzz.accepted[fuzz.accepted_count]) == 0;
}

static void program_sends(unsigned choice)
{
    vb_ep *ep = choice & 8 ? fuzz.accepted[choice % EPS_MAX] : NULL;
    if (!ep)
        CHECK(vb_group_ep(fuzz.group, choice % RANKS, &ep) == 0);
    fuzz.open_sends += vb_send(ep, "x", 1, VB_OP(.flags = VB_ASYNC)) == 0;
}

static void program_closes(unsigned choice)
{
    vb_ep **ep = &fuzz.accepted[choice % EPS_MAX];
    if (choice & 8)
        vb_ep_close(*ep, VB_OP(.flags = VB_ABORT));
    else if (*ep)
        vb_ep_close(*ep, VB_OP(.flags = VB_ASYNC)), fuzz.open_sends++;
    *ep = NULL;
}

static void time_passes(unsigned choice)
{
    mock_host_wait(&fuzz.agent->loop, choice * choice * TIMEOUT_MS * VBI_MS / 200);
}

static void card_fails(unsigned choice)
{
    for (unsigned i = 0; i < RANKS; i++) {
        const vb_ep *ep = choice & 1 ? fuzz.accepted[i] : fuzz.group->eps[i];
        if (ep && ep->conn.rail_count)
            card_break(vbi_sq_of(ep->conn.rails[0]->link->lanes)->qp, IBV_WC_RETRY_EXC_ERR);
    }
}

static void set_up(unsigned choice)
{
    mock_host_begin(choice & 1);
    const char *queues = choice & 8   ? "X,128,16:X,256,8"
                         : choice & 2 ? "P,128,4"
                                      : "S,128,8:S,256,4";
    CHECK(vb_open(VB_OPTIONS(.transports = "rdma", .methods = "udcm", .queues = queues,
                             .timeout_ms = TIMEOUT_MS),
                  &fuzz.ctx) == 0);
    fuzz.agent = &fuzz.ctx->agent;
    CHECK(vb_listen(fuzz.ctx, "127.0.0.1:0",
                    VB_EP_OPTIONS(.flags = choice & 4 ? VB_ASK : 0, .backlog = BACKLOG),
                    &fuzz.listener) == 0);
    CHECK(vb_group_join(fuzz.ctx, VB_GROUP_OPTIONS(.rendezvous = "/", .rank = 1, .ranks = RANKS),
                        &fuzz.group) == 0);
}

static void tear_down(void)
{
    for (int round = 0; round < 8; round++) {
        mock_host_wait(&fuzz.agent->loop, TIMEOUT_MS * VBI_MS);
        program_polls(0);
    }
    CHECK(vbi_list_empty(&fuzz.agent->wireups.all) && vbi_list_empty(&fuzz.agent->wireups.spent));
    CHECK(!fuzz.agent->quotas.handshakes && !fuzz.agent->windows.connects.used &&
          !fuzz.agent->discards);
    CHECK(!fuzz.agent->quotas.discards && vbi_list_empty(&fuzz.agent->quotas.all));
    CHECK(fuzz.open_sends == 0);
    vb_close(fuzz.ctx);
    card_require_closed();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    /* The high half of a byte picks the step, and the low half is its choice. */
    static void (*const steps[16])(unsigned choice) = {
        peer_requests,      peer_requests,      peer_sends_message, peer_sends_message,
        peer_sends_message, peer_sends_message, program_polls,      program_polls,
        program_sends,      program_closes,     program_answers,    program_answers,
        time_passes,        time_passes,        card_fails,         program_sends};
    fuzz = (struct fuzz){.in = vbi_reader(bytes, len)};
    set_up(next(1));
    for (unsigned step = next(1); !fuzz.in.bad; step = next(1)) {
        steps[step >> 4](step & 15);
        CHECK(VBI_FIRST(&fuzz.agent->services, struct vbi_service, node)->waiting <= BACKLOG);
    }
    tear_down();
    return 0;
}
