/*
 * Packets at a real membership's queue pair. After a byte of options, each is
 *
 *   flags (1)  immediate data (4)  source (4)  routing header and payload, behind a 16-bit length
 *
 * and must be delivered as it came, or else be counted as withheld, unless it is malformed.
 */
#include "fuzz.h"
#include "mock_card.h"

#include "multicast/traffic.h"
#include "protocol/close.h"
#include "protocol/events.h"
#include "protocol/loans.h"
#include "protocol/progress.h"

enum {
    GRH_BYTES = 40,
    MTU = 256,
    OWN_QPN = 7
};

static struct vbi_worker worker;
static struct vbi_membership member;
static uint8_t own_gid[1][16] = {{[10] = 0xff, 0xff, 10, 0, 0, 1}};

static void ignore(struct vbi_conn *conn)
{
    (void)conn;
}

static void join(unsigned choice)
{
    static const struct vbi_hooks hooks = {.ended = ignore, .destroy = ignore};
    card_open(&worker, false, "S,512,8", (struct vbi_tuning){0}, &hooks);
    member = (struct vbi_membership){
        .options = {.hear = choice / 2 % 3, .buffers = 4},
        .port = {.is_infiniband = !(choice & 1), .host_gids = own_gid, .host_gid_count = 1},
        .join = {.device = worker.domain->devices[0], .grant.path.mtu = MTU}};
    vbi_conn_init(&member.ep.conn, &worker);
    member.ep.conn.events.ep = &member.ep;
    member.ep.conn.is_multicast = true;
    CHECK(vbi_traffic_open(&member, false) == 0);
    member.info.qpn = OWN_QPN;
    memcpy(member.info.gid, own_gid, sizeof own_gid);
}

static void check_message(const vb_event *event, const struct ibv_wc *wc, const uint8_t *packet,
                          size_t len)
{
    const vb_source *source = event->source;
    CHECK(event->kind == VB_EV_MESSAGE && event->len == len - GRH_BYTES);
    CHECK(memcmp(event->data, packet + GRH_BYTES, event->len) == 0);
    CHECK(source->qpn == wc->src_qp && source->sequence < 1 << 24);
    CHECK(!source->is_numbered || wc->wc_flags & IBV_WC_WITH_IMM);
    CHECK(source->is_own_host == !memcmp(source->gid, own_gid, sizeof own_gid));
    CHECK(source->is_self == (source->is_own_host && source->qpn == OWN_QPN));
    CHECK(member.options.hear != VB_HEAR_OTHERS || !source->is_self);
    CHECK(member.options.hear != VB_HEAR_OTHER_HOSTS || !source->is_own_host);
}

static void try_packet(struct vbi_wire *in)
{
    size_t len;
    struct ibv_wc wc = {.wc_flags = vbi_get_number(in, 1)};
    VBI_GET(in, wc.imm_data);
    VBI_GET(in, wc.src_qp);
    const uint8_t *packet = vbi_get_blob(in, UINT16_MAX, &len);
    uint64_t withheld = member.info.withheld;
    CHECK(card_deliver(card_last_qp(), packet, len, wc));
    vbi_progress_fully(&worker);

    vb_event events[2];
    int count = vbi_events_collect(&worker, events, 2);
    bool is_whole = (wc.wc_flags & IBV_WC_GRH || !member.port.is_infiniband) && len >= GRH_BYTES &&
                    len <= GRH_BYTES + MTU;
    CHECK(count + member.info.withheld - withheld == is_whole);
    if (count)
        check_message(events, &wc, packet, len);
    vbi_loans_return(&worker.loans);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    struct vbi_wire in = vbi_reader(bytes, len);
    join(vbi_get_number(&in, 1));
    while (!in.bad)
        try_packet(&in);
    vbi_ud_close(member.ud);
    vbi_ud_address_drop(member.group);
    vbi_conn_end(&member.ep.conn, VB_ECANCELED, NULL);
    vbi_worker_run(&worker);
    vbi_conn_drop(&member.ep.conn);
    vbi_worker_close(&worker);
    card_require_closed();
    return 0;
}
