#include "mock_host.h"

#include "fuzz.h"
#include "mock_card.h"

#include "discover/host.h"
#include "group/job.h"

/* The linker calls these, so no header declares them. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

static int64_t now;
static uint64_t draws;
static union vbi_sockaddr sockaddrs[2];
static vb_gid gids[2];
static vb_address addresses[2];
static vb_port ports[2];
static const vb_pkey pkey = {.value = UINT16_MAX};
static const vb_device device = {.name = CARD_NAME, .guid = 1, .ports = ports};
static vb_host host = {.devices = &device, .name = "node"};

void mock_host_begin(bool is_roce)
{
    now = 1000 * VBI_MS;
    draws = 0;
    host.cm_problem = "there is none";
    for (uint8_t i = 0; i < 2; i++) {
        gids[i] = (vb_gid){.raw = {[10] = 0xff, 0xff, 192, 0, 2, 1 + 128 * i},
                           .type = is_roce ? VB_GID_ROCE_V2 : VB_GID_IB};
        vbi_ip_to_sockaddr(gids[i].raw, 0, &sockaddrs[i]);
        addresses[i] = (vb_address){.port = &ports[i],
                                    .sockaddr = &sockaddrs[i].any,
                                    .interface = "net",
                                    .prefix_len = 25,
                                    .pkey = pkey.value};
        ports[i] = (vb_port){.next = i ? NULL : &ports[1],
                             .device = &device,
                             .gids = &gids[i],
                             .addresses = &addresses[i],
                             .pkeys = &pkey,
                             .guid = 1 + i,
                             .number = 1 + i,
                             .link = is_roce ? VB_LINK_ROCE : VB_LINK_IB,
                             .capabilities = CARD_CAN,
                             .mtu = 1024,
                             .pkey = pkey.value};
    }
}

void mock_host_add_rdma_cm(bool is_iwarp)
{
    host.cm_problem = NULL;
    for (unsigned i = 0; i < 2 && is_iwarp; i++)
        ports[i].link = VB_LINK_IWARP;
}

const vb_port *mock_host_port(unsigned index)
{
    return &ports[index];
}

void mock_host_wait(struct vbi_loop *loop, int64_t span_ns)
{
    int64_t end = now + span_ns;
    for (struct vbi_timer *timer; (timer = loop->soonest) && timer->at <= end;) {
        now = VBI_MAX(now, timer->at);
        vbi_timer_cancel(loop, timer);
        timer->fire(timer);
    }
    now = VBI_MAX(now, end);
}

int64_t __wrap_vbi_now(void)
{
    return now += VBI_US;
}

/* Nothing else runs, so a wait can only run out. */
int __wrap_sched_yield(void)
{
    now += 10 * VBI_MS;
    return 0;
}

uint64_t __wrap_vbi_random(void)
{
    return ++draws * 0x9e3779b97f4a7c15;
}

int __wrap_vb_discover(const vb_host **out)
{
    *out = &host;
    return 0;
}

int __wrap_vbi_discover_usable(const char *selector, const vb_host **out)
{
    return __wrap_vb_discover(out);
}

int __wrap_vbi_discover_network(const vb_host **out)
{
    return __wrap_vb_discover(out);
}

int __wrap_vbi_discover_for(const struct vbi_discovery_scope *scope, const vb_host **out)
{
    return __wrap_vb_discover(out);
}

void __wrap_vb_host_free(const vb_host *freed)
{
    CHECK(!freed || freed == &host);
}

int __wrap_vbi_loop_start(struct vbi_loop *loop)
{
    return 0;
}

int __wrap_vbi_background_start(struct vbi_worker *worker)
{
    return 0;
}

void __wrap_vbi_background_stop(struct vbi_worker *worker)
{
}

int __wrap_vbi_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    return vbi_fail(VB_ELIMIT, "threads", "there is only one here");
}

int __wrap_vbi_path_ask(const struct vbi_path_query *query, int timeout_ms,
                        struct vbi_path_record *record)
{
    *record = (struct vbi_path_record){.mtu = ports->mtu};
    return 0;
}

int __wrap_connect(int fd, const struct sockaddr *address, socklen_t len)
{
    CHECK(!"no address from an input is ever dialled");
}

static int fetch(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX])
{
    return mock_host_fetch_profile(bytes);
}

static void close_directory(struct vbi_directory *directory)
{
}

static int publish(struct vbi_exchange *exchange, const struct vbi_job *job, const uint8_t *profile,
                   size_t len)
{
    return 0;
}

int __wrap_vbi_folder_open(struct vbi_loop *loop, struct vbi_job *job, struct vbi_exchange **out)
{
    static struct vbi_exchange exchange = {{fetch, close_directory, 0}, publish};
    *out = &exchange;
    return 0;
}
