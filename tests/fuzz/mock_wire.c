#include "mock_wire.h"

#include "cm/messages.h"
#include "control/qp.h"
#include "control/service_thread.h"
#include "engine/qp_state.h"
#include "engine/wire.h"
#include "harness/check.h"
#include "model/files.h"
#include "model/process.h"
#include "udp/final.h"
#include "udp/unreachable.h"

#include <stdlib.h>

enum {
    MAX_QUEUED = 1024
};

struct mock_wire mock_wire;

static const struct cm_message_handlers *handlers;
static uint64_t now_ms = 1;
static unsigned queued;
static struct {
    struct cm_message message;
    uint64_t due_ms;
} queue[MAX_QUEUED];

static void remove_fabric(void)
{
    model_remove_tree(model_directory());
}

void mock_wire_start(void)
{
    static struct model_state state;
    struct model_topology *topology = &state.topology;
    char directory[] = "/dev/shm/verbena-fuzz-XXXXXX";
    CHECK(mkdtemp(directory) && model_set_directory(directory) == 0);
    atexit(remove_fabric);
    topology->has_wire = true;
    topology->hosts[0] = (struct model_host){.is_machine = true, .ports.count = 1};
    topology->addresses[0].ip = model_ip_loopback(true);
    topology->gids[0] = (struct model_gid){model_ip_to_gid(topology->addresses[0].ip), true,
                                           IBV_GID_TYPE_ROCE_V2, 1};
    topology->ports[0] = (struct model_port){.link = MODEL_ROCE,
                                             .mtu = IBV_MTU_1024,
                                             .speed_mbps = MODEL_DEFAULT_SPEED_MBPS,
                                             .pkey_count = 1,
                                             .pkeys = {MODEL_DEFAULT_PKEY},
                                             .gids.count = 1,
                                             .fixed_gids = 1};
    state.processes[0].id = model_self = MODEL_MAX_PROCESSES;
    state.processes[0].liveness.__data.__lock = 1;
    model_state = &state;
}

const struct model_host *__wrap_model_my_host(void);
const struct model_host *__wrap_model_my_host(void)
{
    return model_host_at(0);
}

void mock_wire_run(uint64_t ms)
{
    unsigned kept = 0;
    now_ms += ms;
    for (unsigned i = 0; i < queued; i++) {
        if (queue[i].due_ms <= now_ms)
            handlers->receive(&queue[i].message);
        else
            queue[kept++] = queue[i];
    }
    queued = kept;
    if (ms)
        mock_wire.is_ticking = handlers->tick() || queued;
}

/* In place of cm/messages.c. */

int cm_start_messages(const struct cm_message_handlers *given)
{
    handlers = given;
    return 0;
}

void cm_post(const struct cm_message *message, unsigned delay_ms)
{
    CHECK(message->to.process == model_self && queued < MAX_QUEUED);
    queue[queued].message = *message;
    queue[queued++].due_ms = now_ms + delay_ms;
}

void cm_try_to_post(const struct cm_message *message)
{
    cm_post(message, 0);
}

uint64_t cm_now_ms(void)
{
    return now_ms;
}

void cm_tick_by(uint64_t time_ms)
{
    (void)time_ms;
}

/* clang-format off */
void cm_retry_messages(void) {}
void cm_start_ticking(void) {}
void cm_tick_now(void) {}
void cm_messages_after_fork(void) {}
/* clang-format on */

/* In place of udp/. */

uint8_t *udp_add(struct udp_batch *batch, const struct udp_route *to, const struct packet *packet)
{
    (void)batch;
    CHECK(mad_parse(packet, &mock_wire.last_sent));
    mock_wire.last_route = *to;
    mock_wire.sent++;
    return NULL;
}

void udp_flush(struct udp_batch *batch)
{
    (void)batch;
}

void udp_on_unreachable(void (*handle)(const struct packet *, const struct udp_route *, int))
{
    mock_wire.unreachable = handle;
}

bool final_packet_set(struct final_packet **slot, const struct udp_route *to,
                      const struct packet *packet)
{
    struct mad mad;
    (void)to;
    CHECK(mad_parse(packet, &mad));
    CHECK(mad.type == MAD_REJ || mad.type == MAD_DREQ || mad.type == MAD_DREP ||
          (mad.type == MAD_SIDR_REP && mad.reason == MAD_SIDR_REJECTED));
    mock_wire.final_packets += !*slot;
    *slot = (struct final_packet *)&mock_wire;
    return true;
}

void final_packet_drop(struct final_packet **slot)
{
    mock_wire.final_packets -= *slot != NULL;
    *slot = NULL;
}

/* In place of the device. */

void wire_on_management(void (*receive)(const struct packet *, const struct udp_route *))
{
    mock_wire.receive = receive;
}

bool qp_has_unpolled(uint32_t qpn)
{
    (void)qpn;
    return mock_wire.has_unpolled;
}

int iwarp_connect(const struct model_port *local, uint32_t qpn, const struct model_port *peer,
                  uint32_t peer_qpn, struct frame_route route, bool initiator, uint8_t ord,
                  uint8_t ird)
{
    (void)local, (void)qpn, (void)peer, (void)peer_qpn, (void)route;
    (void)initiator, (void)ord, (void)ird;
    FAIL("a wire has no iWARP");
}

void iwarp_close(const struct model_port *local, uint32_t qpn)
{
    (void)local, (void)qpn;
    FAIL("a wire has no iWARP");
}

void iwarp_on_failure(void (*failed)(const struct model_port *, uint32_t))
{
    (void)failed;
}

/* clang-format off */
int wire_start(void) { return 0; }
int service_start(void) { return 0; }
void wire_drain(void) {}
void control_lock(void) {}
void control_unlock(void) {}
/* clang-format on */
