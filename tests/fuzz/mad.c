/*
 * The connection manager's MADs, and the fabric's rdma_cm behind them. An input is tried as one
 * MAD, and then read as a script of MADs that arrive, calls of the program, and time that passes.
 */
#include "cm/bind.h"
#include "cm/connect.h"
#include "cm/connection.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/resolve.h"
#include "fuzz.h"
#include "mock_wire.h"
#include "model/wire.h"

enum {
    PORT = 7000,
    BACKLOG = 2,
    LISTENERS = 2,
    MAX_STEPS = 64
};

static struct script {
    const uint8_t *at, *end;
    struct cm_id *ids[LISTENERS + MAX_STEPS]; /* those that the program knows, or NULL */
    unsigned seen[LISTENERS + MAX_STEPS];     /* the events of each, as bits */
    unsigned count;
} script;

static struct cm_channel *channel;

static uint8_t next(void)
{
    return script.at < script.end ? *script.at++ : 0;
}

static struct model_ip peer_address(unsigned number)
{
    return model_ip_v4(0x7f000002 + number % 2);
}

static void round_trip(const uint8_t bytes[MAD_BYTES])
{
    struct mad mad, again;
    struct mad_ip_header header;
    uint8_t first[MAD_BYTES], second[MAD_BYTES];
    if (!mad_parse_bytes(bytes, &mad))
        return;
    mad_parse_ip_header(&mad, &header);
    struct packet packet = mad_write(&mad, first);
    CHECK(mad_parse(&packet, &again));
    mad_write(&again, second);
    CHECK_MEM(second, first, MAD_BYTES);
    for (unsigned i = 0; i < MAD_BYTES; i++)
        CHECK_EQ(first[i] & ~bytes[i], 0);
}

static struct cm_id *adopt(struct cm_id *id)
{
    script.ids[script.count++] = id;
    return id;
}

static struct cm_id *new_id(bool is_datagram)
{
    struct cm_id *id =
        is_datagram ? cm_id_new(RDMA_PS_UDP, IBV_QPT_UD) : cm_id_new(RDMA_PS_TCP, IBV_QPT_RC);
    id->uid = script.count + 1;
    cm_move_id(id, channel);
    return adopt(id);
}

/* A valid MAD, for a new connection or that of an id, in which the script then changes bytes. */
static void arrive(void)
{
    enum mad_type type = next() % MAD_TYPE_COUNT;
    const struct cm_id *id = cm_id_at(next() % (cm_handle_limit() + 1));
    uint8_t number = next(), bytes[MAD_BYTES];
    struct udp_route from = {.address = peer_address(number >> 7)};
    struct mad mad = {.type = type,
                      .local_id =
                          id && id->peer.communication_id ? id->peer.communication_id : number % 8U,
                      .remote_id = id ? id->local.communication_id : 0,
                      .service_id = (type == MAD_REQ ? RDMA_PS_TCP : RDMA_PS_UDP) << 16 | PORT,
                      .qpn = type == MAD_DREQ && id ? id->local.qpn : 1 + number / 8U % 4,
                      .subject = number % 3,
                      .local_gid = from.address,
                      .remote_gid = model_wire_address(),
                      .mtu = IBV_MTU_1024};
    mad_write_ip_header(&(struct mad_ip_header){from.address, model_wire_address(), 1}, &mad);
    struct packet packet = mad_write(&mad, bytes);
    for (unsigned changes = next() % 4; changes; changes--) {
        uint8_t offset = next();
        bytes[offset] = next();
    }
    round_trip(bytes);
    mock_wire.sent = 0;
    mock_wire.receive(&packet, &from);
    mock_wire_run(0);
    CHECK_RANGE(mock_wire.sent, 0, 1);
    CHECK(!mock_wire.sent || model_ip_equal(mock_wire.last_route.address, from.address));
}

static void bounce(void)
{
    uint8_t bytes[MAD_BYTES];
    struct packet packet = mad_write(&mock_wire.last_sent, bytes);
    mock_wire.unreachable(&packet, &mock_wire.last_route, next() % 2 ? ECONNREFUSED : EHOSTUNREACH);
    mock_wire_run(0);
}

static void connect_to_peer(void)
{
    struct cm_address target = {.family = AF_INET, .ip = peer_address(0), .port = PORT};
    struct cm_id *id = new_id(next() % 2);
    CHECK_EQ(cm_resolve_address(id, &(struct cm_address){0}, &target, 1), 0);
    CHECK_EQ(cm_resolve_route(id, 1), 0);
    CHECK_EQ(cm_connect(id, &(struct rdma_ucm_conn_param){.valid = true, .qp_num = id->uid}), 0);
}

/* Only a listener has the same event twice. */
static void take_event(void)
{
    struct rdma_ucm_event_resp report;
    if (cm_take_event(channel, &report))
        return;
    if (report.event == CM_EVENT_CONNECT_REQUEST) {
        struct cm_id *id = adopt(cm_id_at(report.id));
        CHECK(cm_is_datagram(id) || (id->path.mtu >= IBV_MTU_256 && id->path.mtu <= IBV_MTU_1024));
        return;
    }
    CHECK(!(script.seen[report.uid - 1] & 1U << report.event));
    script.seen[report.uid - 1] |= 1U << report.event;
}

static void destroy(unsigned index)
{
    if (script.ids[index])
        cm_destroy(script.ids[index]);
    script.ids[index] = NULL;
}

static void call(void)
{
    unsigned index = next() % script.count, choice = next() % 6;
    struct rdma_ucm_conn_param param = {.valid = choice, .qp_num = index + 1};
    struct cm_id *id = script.ids[index];
    if (!id)
        return;
    if (choice <= 1)
        cm_accept(id, index + 1, &param);
    else if (choice == 2)
        cm_reject(id, 0, "no", 2);
    else if (choice == 3)
        cm_disconnect(id);
    else if (choice == 4)
        cm_notify(id, IBV_EVENT_COMM_EST);
    else
        destroy(index);
}

static void pass_time(void)
{
    uint8_t choice = next();
    mock_wire.has_unpolled = choice & 0x80;
    mock_wire_run(UINT64_C(1) << choice % 18);
}

/* Strangers hold no more ids than the backlogs allow. */
static void check_bounds(void)
{
    unsigned unknown = 0;
    for (uint32_t handle = 0; handle < cm_handle_limit(); handle++)
        unknown += cm_id_at(handle) && !cm_id_at(handle)->channel;
    CHECK_RANGE(unknown, 0, LISTENERS * BACKLOG);
}

static void run_script(void)
{
    static void (*const steps[])(void) = {arrive,    take_event,      call,
                                          pass_time, connect_to_peer, bounce};
    struct cm_address any = {.family = AF_INET, .ip = model_ip_any(true), .port = PORT};
    for (unsigned i = 0; i < LISTENERS; i++) {
        CHECK_EQ(cm_bind(new_id(i), &any, true), 0);
        CHECK_EQ(cm_listen(script.ids[i], BACKLOG), 0);
    }
    for (unsigned i = 0; i < MAX_STEPS && script.at < script.end; i++) {
        steps[next() % COUNT_OF(steps)]();
        check_bounds();
    }
    for (unsigned i = 0; i < script.count; i++)
        destroy(i);
    mock_wire.has_unpolled = false;
    mock_wire_run(3 * (uint64_t)CM_TIMEOUT_MS);
    CHECK(!mock_wire.is_ticking && !mock_wire.final_packets && !cm_handle_limit());
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    if (!channel) {
        mock_wire_start();
        CHECK((channel = cm_channel_new(0)));
    }
    if (len >= MAD_BYTES)
        round_trip(bytes);
    script = (struct script){.at = bytes, .end = bytes + len};
    run_script();
    return 0;
}
