/* Opening devices, and destroying a test's objects when it ends. */
#include "fixture.h"

#include <arpa/inet.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_OBJECTS = 4096,
    MAX_DEVICES = 16,
    WAIT_LIMIT_MS = 60000
};

static struct fixture {
    struct {
        enum object_kind kind;
        void *object;
    } objects[MAX_OBJECTS];
    size_t count;
    struct device devices[MAX_DEVICES];
} fixture;

/* Children of these tests open a device, which starts threads after a fork. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "die_after_fork=0";
}

void *fixture_keep(enum object_kind kind, void *object)
{
    if (!object)
        FAIL("cannot create an object of kind %d", kind);
    CHECK(fixture.count < MAX_OBJECTS);
    fixture.objects[fixture.count].kind = kind;
    fixture.objects[fixture.count++].object = object;
    return object;
}

static int destroy(enum object_kind kind, void *object)
{
    switch (kind) {
    case OBJECT_CONTEXT:
        return ibv_close_device(object);
    case OBJECT_PD:
        return ibv_dealloc_pd(object);
    case OBJECT_MR:
        return ibv_dereg_mr(object);
    case OBJECT_MW:
        return ibv_dealloc_mw(object);
    case OBJECT_CHANNEL:
        return ibv_destroy_comp_channel(object);
    case OBJECT_CQ:
        return ibv_destroy_cq(object);
    case OBJECT_SRQ:
        return ibv_destroy_srq(object);
    case OBJECT_QP:
        return ibv_destroy_qp(object);
    case OBJECT_AH:
        return ibv_destroy_ah(object);
    case OBJECT_XRCD:
        return ibv_close_xrcd(object);
    default:
        free(object);
        return 0;
    }
}

void fixture_destroy(void *object)
{
    for (size_t i = 0; i < fixture.count; i++) {
        if (fixture.objects[i].object != object)
            continue;
        CHECK_EQ(destroy(fixture.objects[i].kind, object), 0);
        fixture.objects[i].object = NULL;
        return;
    }
    FAIL("the fixture does not own this object");
}

void fixture_forget(void)
{
    memset(&fixture, 0, sizeof(fixture));
}

void fixture_clear(void)
{
    for (size_t i = fixture.count; i--;)
        if (fixture.objects[i].object)
            CHECK_EQ(destroy(fixture.objects[i].kind, fixture.objects[i].object), 0);
    fixture_forget();
}

TEARDOWN(destroy_everything)
{
    fixture_clear();
}

uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool keep_waiting(uint64_t since_ms)
{
    usleep(50);
    return now_ms() - since_ms < WAIT_LIMIT_MS;
}

bool on_rxe(void)
{
    return !strncmp(device_open(0)->context->device->name, "rxe", 3);
}

static struct ibv_ah_attr own_address(struct device *device)
{
    struct ibv_ah_attr address = {.dlid = device->port.lid, .port_num = 1, .grh.hop_limit = 64};
    address.is_global = device->port.link_layer == IBV_LINK_LAYER_ETHERNET;
    for (int index = 0; index < device->port.gid_tbl_len && index < UINT8_MAX; index++) {
        struct ibv_gid_entry entry;
        if (ibv_query_gid_ex(device->context, 1, index, &entry, 0))
            continue;
        address.grh.dgid = entry.gid;
        address.grh.sgid_index = index;
        if (entry.gid_type == IBV_GID_TYPE_IB ||
            (entry.gid_type == IBV_GID_TYPE_ROCE_V2 && !entry.gid.global.subnet_prefix))
            break;
    }
    const char *mirror = getenv("TEST_MIRROR");
    CHECK(!mirror || inet_pton(AF_INET, mirror, &address.grh.dgid.raw[12]) == 1);
    return address;
}

struct device *device_open(unsigned index)
{
    struct device *device = &fixture.devices[index];
    if (device->context)
        return device;
    int count;
    struct ibv_device **list = ibv_get_device_list(&count);
    CHECK(list && (int)index < count);
    device->context = fixture_keep(OBJECT_CONTEXT, ibv_open_device(list[index]));
    ibv_free_device_list(list);
    device->pd = fixture_keep(OBJECT_PD, ibv_alloc_pd(device->context));
    CHECK_EQ(ibv_query_port(device->context, 1, &device->port), 0);
    device->address = own_address(device);
    return device;
}

struct ibv_mr *register_mr(struct device *device, void *memory, size_t bytes, unsigned access)
{
    return fixture_keep(OBJECT_MR, ibv_reg_mr(device->pd, memory, bytes, access));
}

struct ibv_srq *create_srq(struct device *device, unsigned depth)
{
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = depth, .max_sge = 1}};
    return fixture_keep(OBJECT_SRQ, ibv_create_srq(device->pd, &attr));
}

bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

struct ibv_async_event await_event(struct device *device, enum ibv_event_type type)
{
    struct ibv_async_event event;
    do {
        CHECK(is_readable(device->context->async_fd, WAIT_LIMIT_MS));
        CHECK(ibv_get_async_event(device->context, &event) == 0);
        ibv_ack_async_event(&event);
    } while (event.event_type != type);
    return event;
}

static uint8_t pattern(size_t index, unsigned seed)
{
    return index * 31 + index / 251 + seed * 7 + 1;
}

void fill(uint8_t *bytes, size_t length, unsigned seed)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = pattern(i, seed);
}

bool is_filled(const uint8_t *bytes, size_t length, unsigned seed)
{
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != pattern(i, seed))
            return false;
    return true;
}
