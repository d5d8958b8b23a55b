/*
 * Packets at a real membership's queue pair. After a byte of options, each is
 *
 *   flags (1)  immediate data (4)  source (4)  routing header and payload, behind a 16-bit length
 *
 * and must be delivered as it came, or else be counted as withheld, unless the card spoilt it.
 */
#include "card.h"
#include "fuzz.h"

#include "multicast/membership.h"
#include "transport/events.h"

enum {
    MTU = 256,
    OWN_QPN = 7
};

static struct vbi_engine engine;
static struct vbi_membership member;
static uint8_t own_gid[1][16] = {{[10] = 0xff, 0xff, 10, 0, 0, 1}};

static void ignore(struct vbi_conn *conn)
{
    (void)conn;
}

static void join(unsigned choice)
{
    static const struct vbi_hooks hooks = {.ended = ignore, .destroy = ignore};
    struct vbi_tuning tuning = {0};
    memset(&engine, 0, sizeof engine);
    vbi_queues_default_shared(&tuning.queues, 'S', 0);
    REQUIRE(vbi_engine_open(&engine, card_open(false), &tuning, &hooks) == 0);
    member = (struct vbi_membership){.options.hear = choice / 2 % 3,
                                     .place = {.device = engine.domain->devices,
                                               .mtu = MTU,
                                               .host_gids = own_gid,
                                               .host_gid_count = 1},
                                     .info.qpn = OWN_QPN};
    memcpy(member.info.gid, own_gid, sizeof own_gid);
    memcpy(member.info.mgid, own_gid, choice & 1 ? sizeof own_gid : 0);
    vbi_conn_init(&member.ep.conn, &engine);
    member.ep.conn.ep = &member.ep;
    member.ep.conn.has_sources = true;
    struct vbi_tap_plan plan = {&member.place, &vbi_traffic_events, .buffers = 4};
    REQUIRE(vbi_tap_open(&member.tap, &engine, &plan, &(struct vbi_grant){0}) == 0);
}

static void check_message(const vb_event *event, const struct ibv_wc *wc, const uint8_t *packet,
                          size_t len)
{
    const vb_source *source = event->source;
    REQUIRE(event->kind == VB_EV_MESSAGE && event->len == len - VBI_GRH_BYTES);
    REQUIRE(memcmp(event->data, packet + VBI_GRH_BYTES, event->len) == 0);
    REQUIRE(source->qpn == wc->src_qp && source->sequence < 1 << 24);
    REQUIRE(!source->is_numbered || wc->wc_flags & IBV_WC_WITH_IMM);
    REQUIRE(source->is_own_host == !memcmp(source->gid, own_gid, sizeof own_gid));
    REQUIRE(source->is_self == (source->is_own_host && source->qpn == OWN_QPN));
    REQUIRE(member.options.hear != VB_HEAR_OTHERS || !source->is_self);
    REQUIRE(member.options.hear != VB_HEAR_OTHER_HOSTS || !source->is_own_host);
}

static void try_packet(struct vbi_reader *in)
{
    size_t len;
    struct ibv_wc wc = {.wc_flags = vbi_get_number(in, 1)};
    VBI_GET(in, wc.imm_data);
    VBI_GET(in, wc.src_qp);
    const uint8_t *packet = vbi_get_blob(in, UINT16_MAX, &len);
    uint64_t withheld = member.info.withheld;
    REQUIRE(card_deliver(member.tap.qp, packet, len, wc));
    vbi_progress_fully(&engine);

    vb_event events[2];
    int count = vbi_events_collect(&engine, events, 2);
    bool is_whole = wc.wc_flags & IBV_WC_GRH && len >= VBI_GRH_BYTES && len <= VBI_GRH_BYTES + MTU;
    REQUIRE(count + member.info.withheld - withheld == is_whole);
    if (count)
        check_message(events, &wc, packet, len);
    vbi_loans_return(&engine.loans);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    struct vbi_reader in = vbi_reader(bytes, len);
    join(vbi_get_number(&in, 1));
    while (!in.bad)
        try_packet(&in);
    vbi_tap_close(&member.tap);
    vbi_conn_end(&member.ep.conn, VB_ECANCELED, NULL);
    vbi_engine_settle(&engine);
    vbi_conn_drop(&member.ep.conn);
    vbi_engine_close(&engine);
    card_require_closed();
    return 0;
}
