#include "memory/proxy.h"

#include "memory/guard.h"
#include "shared/heap.h"
#include "shared/remote_access.h"
#include "shared/service.h"

enum {
    BUFFER_BYTES = 128 << 10,
    TIMEOUT_MS = 20 /* then the work request is queued for a retry, so that the caller can go on */
};

enum proxy_kind {
    WRITE,
    READ,
    FETCH_ADD,
    COMPARE_SWAP
};

static struct lock running;
static _Thread_local char *thread_buffer;
static pthread_key_t thread_exit;

bool proxy_is_requested(struct accessor *accessor)
{
    return accessor->proxy.state == PROXY_REQUESTED;
}

/* Returns false if the access has been revoked. */
static bool perform(struct accessor *accessor)
{
    struct proxy_request *proxy = &accessor->proxy;
    char *memory = (char *)proxy->address;
    struct iovec buffer = {arena + proxy->buffer, proxy->length};
    if (proxy->kind == WRITE)
        return store_tail_last(accessor, &(struct cursor){&buffer, 0}, memory, buffer.iov_len);
    if (proxy->kind == READ) {
        memcpy(buffer.iov_base, memory, buffer.iov_len);
    } else {
        struct atomic_op op = {proxy->kind == COMPARE_SWAP, proxy->operand, proxy->swap};
        proxy->operand = atomic_op_apply(&op, memory);
    }
    return true;
}

void proxy_serve(void)
{
    lock_take(&running);
    TABLE_EACH (accessor, accessors, TABLE_ACCESSORS) {
        struct proxy_request *proxy = &accessor->proxy;
        if (!proxy_is_requested(accessor) || accessor->target != model_self ||
            !cas32(&proxy->state, PROXY_REQUESTED, PROXY_RUNNING))
            continue;
        bool valid = accessor->target == model_self && !access_is_revoked(accessor) &&
                     model_alive(accessor->owner);
        proxy->state = valid && perform(accessor) ? PROXY_FINISHED : PROXY_IDLE;
        TELL_VALGRIND(MAKE_MEM_DEFINED, proxy, sizeof(*proxy));
        futex_wake(&proxy->state);
    }
    lock_release(&running);
}

void proxy_await(void)
{
    lock_take(&running);
    lock_release(&running);
}

static bool ask(struct accessor *accessor, model_id target, enum proxy_kind kind, uint64_t address)
{
    struct proxy_request *proxy = &accessor->proxy;
    proxy->kind = kind;
    proxy->address = address;
    proxy->state = PROXY_REQUESTED;
    service_request(target, TASK_PROXY);

    uint64_t deadline_ns = monotonic_ns() + TIMEOUT_MS * MS;
    for (uint32_t state; (state = proxy->state) == PROXY_REQUESTED || state == PROXY_RUNNING;) {
        if (!model_alive(target)) {
            proxy->state = PROXY_IDLE; /* Or this thread's next target would run it. */
            return false;
        }
        if (monotonic_ns() > deadline_ns && proxy_cancel(accessor))
            return false;
        proxy_serve(); /* The target may be waiting for us in the same way. */
        futex_wait(&proxy->state, state, MS);
    }
    return proxy->state == PROXY_FINISHED;
}

static void retire_buffer(void *unused)
{
    (void)unused;
    heap_retire(thread_buffer, BUFFER_BYTES);
    thread_buffer = NULL;
}

static void watch_thread_exits(void)
{
    pthread_key_create(&thread_exit, retire_buffer);
}

static char *get_buffer(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!thread_buffer) {
        thread_buffer = heap_alloc(BUFFER_BYTES);
        pthread_once(&once, watch_thread_exits);
        pthread_setspecific(thread_exit, thread_buffer);
    }
    return thread_buffer;
}

enum copy_result proxy_copy(struct accessor *accessor, enum direction direction,
                            const struct place *place, struct cursor *local, size_t length)
{
    struct proxy_request *proxy = &accessor->proxy;
    char *buffer = get_buffer();
    if (!buffer)
        return COPY_INTERRUPTED;
    proxy->buffer = arena_offset(buffer);

    for (size_t done = 0, piece; done < length; done += piece) {
        proxy->length = piece = min_u64(length - done, BUFFER_BYTES);
        if (direction == TO_PEER)
            cursor_copy(local, TO_PEER, buffer, piece);
        if (!ask(accessor, place->owner, direction == TO_PEER ? WRITE : READ,
                 place->address + done))
            return COPY_INTERRUPTED;
        if (direction == FROM_PEER)
            cursor_copy(local, FROM_PEER, buffer, piece);
    }
    return COPY_DONE;
}

enum copy_result proxy_atomic(struct accessor *accessor, const struct place *place,
                              const struct atomic_op *op, uint64_t *old)
{
    accessor->proxy.operand = op->operand;
    accessor->proxy.swap = op->swap;
    if (!ask(accessor, place->owner, op->swaps ? COMPARE_SWAP : FETCH_ADD, place->address))
        return COPY_INTERRUPTED;
    *old = accessor->proxy.operand;
    return COPY_DONE;
}

void proxy_after_fork(void)
{
    running = (struct lock){0};
    thread_buffer = NULL;
}
