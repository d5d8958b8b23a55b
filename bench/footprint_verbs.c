#include "footprint.h"
#include "harness.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#undef ibv_reg_mr
#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum {
    PAGE = 4096,
    /* mlx5's parts of a WQE, in bytes */
    SEGMENT = 16,
    BLOCK = 64,
    BIND = 192,
    DATAGRAM = 64,
    SRQ_WQE = 32,
    CQE = 64,
    MAX_SRQ_WR = 32767,
};

struct object {
    const void *address;
    struct footprint cost;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *objects;
static struct footprint total;
static struct verbs_context real;

static int compare(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t)((const struct object *)a)->address;
    uintptr_t right = (uintptr_t)((const struct object *)b)->address;
    return (left > right) - (left < right);
}

static void add(const struct footprint *cost, size_t times)
{
    total.senders += times * cost->senders;
    total.buffer_bytes += times * cost->buffer_bytes;
    total.send_ring_bytes += times * cost->send_ring_bytes;
    total.other_ring_bytes += times * cost->other_ring_bytes;
}

static void *made(void *address, struct footprint cost)
{
    if (!address)
        return NULL;
    struct object *object = malloc(sizeof *object);
    if (!object)
        harness_fail("malloc", "out of memory");
    *object = (struct object){address, cost};
    pthread_mutex_lock(&lock);
    if (!tsearch(object, &objects, compare))
        harness_fail("tsearch", "out of memory");
    add(&cost, 1);
    pthread_mutex_unlock(&lock);
    return address;
}

static void *gone(void *address)
{
    pthread_mutex_lock(&lock);
    struct object **found = tfind(&(struct object){.address = address}, &objects, compare);
    struct object *object = found ? *found : NULL;
    if (object) {
        add(&object->cost, (size_t)-1);
        tdelete(object, &objects, compare);
    }
    pthread_mutex_unlock(&lock);
    free(object);
    return address;
}

struct footprint footprint_now(void)
{
    pthread_mutex_lock(&lock);
    struct footprint now = total;
    pthread_mutex_unlock(&lock);
    return now;
}

static size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static size_t power_of_two(size_t least)
{
    size_t value = least > 0;
    while (value < least)
        value *= 2;
    return value;
}

static struct footprint qp_cost(enum ibv_qp_type type, struct ibv_qp_cap cap, bool has_srq)
{
    if (type == IBV_QPT_XRC_RECV)
        return (struct footprint){0};
    size_t head = type == IBV_QPT_UD ? DATAGRAM : type == IBV_QPT_RC ? BIND : BIND + SEGMENT;
    size_t gathered = (size_t)cap.max_send_sge * SEGMENT;
    size_t inlined = round_up(4 + cap.max_inline_data, SEGMENT);
    size_t wqe = round_up(head + (gathered > inlined ? gathered : inlined), BLOCK);
    size_t receives = has_srq ? 0 : power_of_two(cap.max_recv_wr) * SEGMENT;
    size_t bytes = round_up(power_of_two(cap.max_send_wr * wqe) + receives, PAGE);
    return type == IBV_QPT_UD ? (struct footprint){.other_ring_bytes = bytes}
                              : (struct footprint){.senders = 1, .send_ring_bytes = bytes};
}

static struct footprint srq_cost(size_t max_wr)
{
    size_t wqes = 2 * max_wr + 1 > MAX_SRQ_WR ? max_wr + 1 : 2 * max_wr + 1;
    return (struct footprint){.other_ring_bytes = round_up(power_of_two(wqes) * SRQ_WQE, PAGE)};
}

static struct footprint region_cost(const void *base, size_t len)
{
    return (struct footprint){.buffer_bytes = round_up((uintptr_t)base % PAGE + len, PAGE)};
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *base, size_t len, int access)
{
    return made(REAL(ibv_reg_mr)(pd, base, len, access), region_cost(base, len));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *base, size_t len, uint64_t iova,
                                       unsigned access)
{
    return made(REAL(ibv_reg_mr_iova2)(pd, base, len, iova, access), region_cost(base, len));
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    struct footprint cost = qp_cost(attr->qp_type, attr->cap, attr->srq);
    return made(REAL(ibv_create_qp)(pd, attr), cost);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    struct footprint cost = qp_cost(attr->qp_type, attr->cap, attr->srq);
    return made(real.create_qp_ex(context, attr), cost);
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct footprint cost = srq_cost(attr->attr.max_wr);
    return made(REAL(ibv_create_srq)(pd, attr), cost);
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
    struct footprint cost = srq_cost(attr->attr.max_wr);
    return made(real.create_srq_ex(context, attr), cost);
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                    struct ibv_comp_channel *channel, int vector)
{
    size_t bytes = round_up(power_of_two((size_t)cqe + 1) * CQE, PAGE);
    return made(REAL(ibv_create_cq)(context, cqe, cq_context, channel, vector),
                (struct footprint){.other_ring_bytes = bytes});
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
    return REAL(ibv_dereg_mr)(gone(mr));
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
    return REAL(ibv_destroy_qp)(gone(qp));
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
    return REAL(ibv_destroy_srq)(gone(srq));
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
    return REAL(ibv_destroy_cq)(gone(cq));
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);
    struct verbs_context *extended = context ? verbs_get_ctx(context) : NULL;
    if (!extended)
        return context;
    if (!real.create_qp_ex)
        real = *extended;
    extended->create_qp_ex = create_qp_ex;
    extended->create_srq_ex = create_srq_ex;
    return context;
}
