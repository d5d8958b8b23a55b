/*
 * A real context, as listener and as rank, whose peers put anything in the private data of
 * rdma_cm's connects, accepts and rejects. The data starts out valid. The input truncates or pads
 * it, and flips some bytes. Valid messages then continue the handshake with what was parsed.
 *
 * What a peer said must stay in range and printable, and nothing may remain once it falls silent.
 */
#include "fuzz.h"
#include "mock_card.h"
#include "mock_cm.h"
#include "mock_host.h"

#include "connect/describe.h"
#include "connect/methods/methods.h"
#include "connect/methods/rdmacm.h"
#include "discover/verbs.h"
#include "group/group.h"

#include <verbena.h>

enum {
    TIMEOUT_MS = 1000,
    RANKS = 4
};

static struct fuzz {
    struct vbi_wire in;
    vb_ctx *ctx;
    vb_listener *listener;
    vb_group *group;
    struct vbi_agent *agent;
    bool is_iwarp;
    uint8_t data[UINT8_MAX];
} fuzz;

static uint32_t next(size_t width)
{
    return vbi_get_number(&fuzz.in, width);
}

int mock_host_fetch_profile(uint8_t bytes[VBI_PROFILE_MAX])
{
    return (int)vbi_describe(fuzz.agent, &fuzz.group->service->terms, 1, true, bytes);
}

static struct vbi_wire begin_data(size_t skipped)
{
    memset(fuzz.data, 0, sizeof fuzz.data);
    struct vbi_wire out = vbi_writer(fuzz.data + skipped, sizeof fuzz.data - skipped);
    vbi_write_magic(&out);
    return out;
}

/* The low bits of @choice count the flips, and the next lets the input give the length. */
static struct rdma_conn_param mutate(const struct vbi_wire *out, unsigned choice)
{
    size_t len = (size_t)(out->at - fuzz.data);
    for (unsigned flips = choice % 8; flips; flips--) {
        size_t at = next(1) % len;
        fuzz.data[at] ^= next(1);
    }
    return (struct rdma_conn_param){.private_data = fuzz.data,
                                    .private_data_len = choice & 8 ? next(1) : len,
                                    .initiator_depth = 1};
}

static struct rdma_conn_param make_cm_data(uint64_t wireup, unsigned lane, unsigned choice)
{
    struct vbi_wire out = begin_data(2);
    vbi_put_number(&out, wireup, 8);
    vbi_put_number(&out, 5, 4); /* the control queue pair */
    vbi_put_number(&out, 1024, 2);
    vbi_put_number(&out, 1, 1); /* the main rail */
    vbi_put_number(&out, 2, 1); /* its lanes */
    vbi_put_number(&out, lane, 1);
    struct rdma_cm_event event = {.param.conn = mutate(&out, choice)};
    struct vbi_cm_data cm_data;
    CHECK(vbi_cm_data_read(&event, &cm_data) < 0 || cm_data.control_qpn < 0xffffff);
    return event.param.conn;
}

static void peer_connects(unsigned choice)
{
    unsigned who = next(1);
    struct rdma_cm_id *listener = cm_find(CM_LISTENING, who >> 6);
    cm_raise(
        (struct rdma_cm_event){.id = cm_spawn(listener, who % 2),
                               .listen_id = listener,
                               .event = RDMA_CM_EVENT_CONNECT_REQUEST,
                               .param.conn = make_cm_data(2 + 2 * (who % 4), who / 4 % 16, choice)},
        CM_REQUESTED);
}

/* The oldest id that waits for the peer's answer, once the kernel has resolved what it was asked.
 */
static struct rdma_cm_id *await_connecting(void)
{
    for (struct rdma_cm_id *id; (id = cm_find(CM_RESOLVING_ADDRESS, 0));)
        cm_raise((struct rdma_cm_event){.id = id, .event = RDMA_CM_EVENT_ADDR_RESOLVED}, CM_IDLE);
    for (struct rdma_cm_id *id; (id = cm_find(CM_RESOLVING_ROUTE, 0));)
        cm_raise((struct rdma_cm_event){.id = id, .event = RDMA_CM_EVENT_ROUTE_RESOLVED}, CM_IDLE);
    return cm_find(CM_CONNECTING, 0);
}

static void peer_accepts(unsigned choice)
{
    struct rdma_cm_id *id = await_connecting();
    if (!id)
        return;
    const struct vbi_cm_id *ours = id->context;
    cm_raise((struct rdma_cm_event){.id = id,
                                    .event = fuzz.is_iwarp ? RDMA_CM_EVENT_ESTABLISHED
                                                           : RDMA_CM_EVENT_CONNECT_RESPONSE,
                                    .param.conn = make_cm_data(ours->wireup->name, 0, choice)},
             CM_CONNECTED);
}

static void peer_rejects(unsigned choice)
{
    struct rdma_cm_id *id = await_connecting();
    if (!id)
        return;
    struct vbi_wire out = begin_data(0);
    vbi_put_number(&out, VBI_WHY_DECLINED, 1);
    vbi_put_blob(&out, "not now", 7);
    int status = (int)next(1) - 128;
    cm_raise((struct rdma_cm_event){.id = id,
                                    .event = RDMA_CM_EVENT_REJECTED,
                                    .status = status,
                                    .param.conn = mutate(&out, choice)},
             CM_OVER);
}

static void peer_disconnects(unsigned choice)
{
    struct rdma_cm_id *id = cm_find(CM_CONNECTED, choice);
    if (id)
        cm_raise((struct rdma_cm_event){.id = id, .event = RDMA_CM_EVENT_DISCONNECTED}, CM_OVER);
}

/* The message that one of the rails waits for. */
static void peer_goes_on(unsigned choice)
{
    static const uint8_t awaited[VBI_STATES] = {
        [VBI_AWAITING] = VBI_MSG_REQUEST,   [VBI_REQUESTED] = VBI_MSG_REPLY,
        [VBI_REPLIED] = VBI_MSG_PROBE,      [VBI_PROBING] = VBI_MSG_PROOF,
        [VBI_CONFIRMING] = VBI_MSG_CONFIRM, [VBI_READY] = VBI_MSG_PING};
    struct rdma_cm_id *id = cm_find(CM_CONNECTED, choice % 4);
    struct vbi_wireup *wireup = id ? ((struct vbi_cm_id *)id->context)->wireup : NULL;
    if (!wireup || !awaited[wireup->state])
        return;
    struct vbi_message message = {
        .type = awaited[wireup->state],
        .recipient = wireup->name,
        .session = wireup->name,
        .attempt = 1,
        .method = VBI_RDMACM,
        .token = VBI_FIRST(&fuzz.agent->services, struct vbi_service, node)->token,
        .data.at = fuzz.data,
        .link = {.max_message = VB_MESSAGE_MAX,
                 .window = 4096,
                 .card_count = 1,
                 .address = card_address(0),
                 .reserve = 2,
                 .lane_count = choice & 4 ? 1 : 2,
                 .lanes = {{.size = 128, .buffers = 4}, {.size = 256, .buffers = 4}}},
        .text = "peer"};
    vbi_port_name(&fuzz.ctx->agent, mock_host_port(0), fuzz.ctx->worker.domain->devices[0],
                  &message.from);
    vbi_udcm_receive(fuzz.agent, wireup, &message);
}

static void program_polls(unsigned choice)
{
    vb_ep *ep;
    for (vb_event event; vb_poll(fuzz.ctx, &event, 1, 0) == 1;)
        CHECK(!event.ep || !vb_ep_error(event.ep) || !strpbrk(vb_ep_error(event.ep), "\033\r\b\a"));
    if (choice & 1 && vb_accept(fuzz.listener, VB_OP(.flags = VB_ASYNC), &ep) == 0)
        vb_send(ep, "x", 1, VB_OP(.flags = VB_ASYNC));
}

static void program_dials(unsigned choice)
{
    vb_ep *ep;
    CHECK(vb_group_ep(fuzz.group, choice % RANKS, &ep) == 0);
    vb_send(ep, "x", 1, VB_OP(.flags = VB_ASYNC));
    mock_host_wait(&fuzz.agent->loop, VBI_MS);
}

static void time_passes(unsigned choice)
{
    mock_host_wait(&fuzz.agent->loop, choice * choice * TIMEOUT_MS * VBI_MS / 200);
}

static void check_rails(void)
{
    VBI_EACH (wireup, &fuzz.agent->wireups.all, struct vbi_wireup, node) {
        CHECK(!wireup->failure.text || is_plain(wireup->failure.text));
        if (!wireup->link)
            continue;
        CHECK(wireup->link->lane_count >= 1 && wireup->link->lane_count <= VBI_QUEUES_MAX);
        CHECK(wireup->path.mtu == vbi_mtu_bytes(vbi_mtu_fitting(wireup->path.mtu)));
    }
}

static void set_up(unsigned choice)
{
    fuzz.is_iwarp = choice & 2;
    mock_host_begin(choice & 1);
    mock_host_add_rdma_cm(fuzz.is_iwarp);
    CHECK(vb_open(VB_OPTIONS(.transports = "rdma", .methods = "rdmacm",
                             .queues = choice & 4 ? "P,128,4:P,256,4" : "S,128,8:S,256,4",
                             .timeout_ms = TIMEOUT_MS),
                  &fuzz.ctx) == 0);
    fuzz.agent = &fuzz.ctx->agent;
    cm_begin(fuzz.agent);
    /* TCP stays on the loopback, and the ports' addresses exist only for mock_cm.c. */
    CHECK(vb_listen(fuzz.ctx, "127.0.0.1:0", VB_EP_OPTIONS(.ports = CARD_NAME), &fuzz.listener) ==
          0);
    CHECK(vb_group_join(fuzz.ctx, VB_GROUP_OPTIONS(.rendezvous = "/", .rank = 1, .ranks = RANKS),
                        &fuzz.group) == 0);
}

static void tear_down(void)
{
    struct vbi_agent *agent = fuzz.agent;
    for (int round = 0; round < 8; round++) {
        mock_host_wait(&agent->loop, TIMEOUT_MS * VBI_MS);
        program_polls(0);
    }
    CHECK(vbi_list_empty(&agent->wireups.all) && vbi_list_empty(&agent->wireups.spent));
    CHECK(!agent->quotas.handshakes && !agent->quotas.discards &&
          vbi_list_empty(&agent->quotas.all));
    vb_close(fuzz.ctx);
    cm_require_closed();
    card_require_closed();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    /* The high half of a byte picks the step, and the low half is its choice. */
    static void (*const steps[8])(unsigned choice) = {peer_connects,    peer_accepts, peer_rejects,
                                                      peer_disconnects, peer_goes_on, program_polls,
                                                      program_dials,    time_passes};
    fuzz = (struct fuzz){.in = vbi_reader(bytes, len)};
    set_up(next(1));
    for (unsigned step = next(1); !fuzz.in.bad; step = next(1)) {
        steps[step / 16 % 8](step % 16);
        check_rails();
    }
    tear_down();
    return 0;
}
