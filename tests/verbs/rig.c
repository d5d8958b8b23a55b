/* Devices and the life of test objects. */
#include "rig.h"

#include <poll.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_THINGS = 4096,
    MAX_DEVICES = 8,
    PATIENCE_MS = 60000
};

static struct rig {
    struct {
        enum thing thing;
        void *object;
    } things[MAX_THINGS];
    size_t count;
    struct device devices[MAX_DEVICES];
} rig;

/* Children of these tests open a device, which starts threads after a fork. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "die_after_fork=0";
}

void *rig_keep(enum thing thing, void *object)
{
    if (!object)
        FAIL("cannot create an object of kind %d", thing);
    CHECK(rig.count < MAX_THINGS);
    rig.things[rig.count].thing = thing;
    rig.things[rig.count++].object = object;
    return object;
}

static int destroy(enum thing thing, void *object)
{
    switch (thing) {
    case THING_CONTEXT:
        return ibv_close_device(object);
    case THING_PD:
        return ibv_dealloc_pd(object);
    case THING_MR:
        return ibv_dereg_mr(object);
    case THING_MW:
        return ibv_dealloc_mw(object);
    case THING_CHANNEL:
        return ibv_destroy_comp_channel(object);
    case THING_CQ:
        return ibv_destroy_cq(object);
    case THING_SRQ:
        return ibv_destroy_srq(object);
    case THING_QP:
        return ibv_destroy_qp(object);
    case THING_AH:
        return ibv_destroy_ah(object);
    case THING_XRCD:
        return ibv_close_xrcd(object);
    default:
        free(object);
        return 0;
    }
}

void rig_destroy(void *object)
{
    for (size_t i = 0; i < rig.count; i++) {
        if (rig.things[i].object != object)
            continue;
        CHECK_EQ(destroy(rig.things[i].thing, object), 0);
        rig.things[i].object = NULL;
        return;
    }
    FAIL("the fixture does not own this object");
}

void rig_forget(void)
{
    memset(&rig, 0, sizeof(rig));
}

void rig_clear(void)
{
    for (size_t i = rig.count; i--;)
        if (rig.things[i].object)
            CHECK_EQ(destroy(rig.things[i].thing, rig.things[i].object), 0);
    rig_forget();
}

TEARDOWN(destroy_everything)
{
    rig_clear();
}

uint64_t rig_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool rig_pause(uint64_t since_ms)
{
    usleep(50);
    return rig_now_ms() - since_ms < PATIENCE_MS;
}

bool on_rxe(void)
{
    return !strncmp(rig_device(0)->context->device->name, "rxe", 3);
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
    return address;
}

struct device *rig_device(unsigned index)
{
    struct device *device = &rig.devices[index];
    if (device->context)
        return device;
    int count;
    struct ibv_device **list = ibv_get_device_list(&count);
    CHECK(list && (int)index < count);
    device->context = rig_keep(THING_CONTEXT, ibv_open_device(list[index]));
    ibv_free_device_list(list);
    device->pd = rig_keep(THING_PD, ibv_alloc_pd(device->context));
    CHECK_EQ(ibv_query_port(device->context, 1, &device->port), 0);
    device->address = own_address(device);
    return device;
}

struct ibv_mr *rig_register(struct device *device, void *memory, size_t bytes, unsigned access)
{
    return rig_keep(THING_MR, ibv_reg_mr(device->pd, memory, bytes, access));
}

struct ibv_srq *rig_srq(struct device *device, unsigned depth)
{
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = depth, .max_sge = 1}};
    return rig_keep(THING_SRQ, ibv_create_srq(device->pd, &attr));
}

bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

struct ibv_async_event await_event(struct device *device, enum ibv_event_type type)
{
    struct ibv_async_event event;
    do {
        CHECK(is_readable(device->context->async_fd, PATIENCE_MS));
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
