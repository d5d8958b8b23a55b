#include "cm/ids.h"

#include "base/hash.h"
#include "base/thread.h"
#include "model/process.h"

#include <stdlib.h>

const char *cm_call = "";

static struct mutex lock = MUTEX_INITIALIZER;
static _Thread_local bool holds_lock;

void cm_lock(void)
{
    mutex_lock(&lock);
    holds_lock = true;
}

void cm_unlock(void)
{
    holds_lock = false;
    mutex_unlock(&lock);
}

bool cm_holds_lock(void)
{
    return holds_lock;
}

static struct cm_id *table[CM_MAX_IDS];
static uint32_t handle_limit, lowest_free;

struct cm_id *cm_id_new(uint16_t port_space, uint8_t qp_type)
{
    static uint64_t serial;
    while (lowest_free < handle_limit && table[lowest_free])
        lowest_free++;
    struct cm_id *id = lowest_free < CM_MAX_IDS ? malloc(sizeof *id) : NULL;
    if (!id)
        return NULL;
    uint64_t token = ++serial * CM_MAX_IDS + lowest_free;
    uint64_t hash = hash_mix(token ^ (uint64_t)model_self << 32);
    *id = (struct cm_id){
        .handle = lowest_free,
        .port_space = port_space,
        .qp_type = qp_type,
        .local = {.port_index = MODEL_NONE,
                  .pkey = MODEL_DEFAULT_PKEY,
                  .process = model_self,
                  .token = token,
                  .psn = hash & CM_PSN_MASK,
                  .communication_id = hash >> 32,
                  .transaction = hash_mix(hash)},
        .peer.port_index = MODEL_NONE,
        .tcp_socket = -1,
    };
    if (id->handle == handle_limit)
        handle_limit++;
    return table[id->handle] = id;
}

void cm_id_free(struct cm_id *id)
{
    table[id->handle] = NULL;
    if (id->handle < lowest_free)
        lowest_free = id->handle;
    while (handle_limit > lowest_free && !table[handle_limit - 1])
        handle_limit--;
    free(id);
}

struct cm_id *cm_id_at(uint32_t handle)
{
    return handle < handle_limit ? table[handle] : NULL;
}

struct cm_id *cm_id_with_token(uint64_t token)
{
    struct cm_id *id = cm_id_at(token % CM_MAX_IDS);
    return id && id->local.token == token ? id : NULL;
}

uint32_t cm_handle_limit(void)
{
    return handle_limit;
}

int cm_refuse_state(const struct cm_id *id, const char *wanted)
{
    static const char *const states[CM_STATE_COUNT] = {
        [CM_IDLE] = "is not bound",
        [CM_BOUND] = "is bound, and has resolved no address",
        [CM_LISTENING] = "is listening",
        [CM_ADDR_QUERY] = "is still resolving an address",
        [CM_ADDR_RESOLVED] = "has resolved an address, but no route",
        [CM_ROUTE_QUERY] = "is still resolving a route",
        [CM_ROUTE_RESOLVED] = "has resolved a route",
        [CM_REQUEST_SENT] = "is waiting for an answer to rdma_connect",
        [CM_REQUEST_RECEIVED] = "is a request, not yet accepted",
        [CM_REPLY_SENT] = "has been accepted",
        [CM_REPLY_RECEIVED] = "is waiting for rdma_establish",
        [CM_ESTABLISHED] = "is connected",
        [CM_DISCONNECT_SENT] = "is disconnecting",
        [CM_DISCONNECT_RECEIVED] = "has been disconnected by its peer",
        [CM_TIMEWAIT] = "is disconnected",
        [CM_CLOSED] = "is finished with, and cannot be used again",
        [CM_REMOVED] = "has lost its device",
    };
    return cm_refuse(EINVAL, "the id must be %s, but it %s", wanted, states[id->state]);
}

void cm_ids_after_fork(void)
{
    for (; handle_limit; handle_limit--) {
        free(table[handle_limit - 1]);
        table[handle_limit - 1] = NULL;
    }
    lowest_free = 0;
}
