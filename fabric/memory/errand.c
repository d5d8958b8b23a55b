#include "memory/errand.h"

#include "base/wait.h"
#include "memory/guard.h"
#include "shared/heap.h"
#include "shared/service.h"
#include "shared/visit.h"

enum {
    BUFFER_BYTES = 128 << 10,
    PATIENCE_MS = 20 /* after that the request waits in its queue, and the caller goes on */
};

enum errand_kind {
    WRITE,
    READ,
    FETCH_ADD,
    COMPARE_SWAP
};

static struct lock running;
static _Thread_local char *thread_buffer;
static pthread_key_t thread_exit;

bool errand_is_asked(struct visitor *visitor)
{
    return visitor->errand.state == ERRAND_ASKED;
}

/* Returns false if the visit has been revoked. */
static bool perform(struct visitor *visitor)
{
    struct errand *errand = &visitor->errand;
    char *memory = (char *)errand->address;
    struct iovec buffer = {arena + errand->buffer, errand->length};
    if (errand->kind == WRITE)
        return store_tail_last(visitor, &(struct cursor){&buffer, 0}, memory, buffer.iov_len);
    if (errand->kind == READ) {
        memcpy(buffer.iov_base, memory, buffer.iov_len);
    } else {
        struct atomic_op op = {errand->kind == COMPARE_SWAP, errand->operand, errand->swap};
        errand->operand = atomic_op_apply(&op, memory);
    }
    return true;
}

void errands_run(void)
{
    lock_take(&running);
    TABLE_EACH (visitor, visitors, TABLE_VISITORS) {
        struct errand *errand = &visitor->errand;
        if (!errand_is_asked(visitor) || visitor->target != model_self ||
            !swap_if(&errand->state, ERRAND_ASKED, ERRAND_RUNNING))
            continue;
        bool valid = visitor->target == model_self && !visit_is_revoked(visitor) &&
                     model_alive(visitor->owner);
        errand->state = valid && perform(visitor) ? ERRAND_FINISHED : ERRAND_IDLE;
        TELL_VALGRIND(MAKE_MEM_DEFINED, errand, sizeof(*errand));
        futex_wake(&errand->state);
    }
    lock_release(&running);
}

void errands_await(void)
{
    lock_take(&running);
    lock_release(&running);
}

static bool ask(struct visitor *visitor, model_id target, enum errand_kind kind, uint64_t address)
{
    struct errand *errand = &visitor->errand;
    errand->kind = kind;
    errand->address = address;
    errand->state = ERRAND_ASKED;
    service_call(target, CALL_ERRAND);

    uint64_t deadline_ns = monotonic_ns() + PATIENCE_MS * MS;
    for (uint32_t state; (state = errand->state) == ERRAND_ASKED || state == ERRAND_RUNNING;) {
        if (!model_alive(target)) {
            errand->state = ERRAND_IDLE; /* Or the next process that it visits would run it. */
            return false;
        }
        if (monotonic_ns() > deadline_ns && errand_cancel(visitor))
            return false;
        errands_run(); /* The target may be waiting for us in the same way. */
        futex_wait(&errand->state, state, MS);
    }
    return errand->state == ERRAND_FINISHED;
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

enum copy_result errand_copy(struct visitor *visitor, enum direction direction,
                             const struct place *place, struct cursor *local, size_t length)
{
    struct errand *errand = &visitor->errand;
    char *buffer = get_buffer();
    if (!buffer)
        return COPY_INTERRUPTED;
    errand->buffer = arena_offset(buffer);

    for (size_t done = 0, piece; done < length; done += piece) {
        errand->length = piece = smaller(length - done, BUFFER_BYTES);
        if (direction == TO_PEER)
            cursor_copy(local, TO_PEER, buffer, piece);
        if (!ask(visitor, place->owner, direction == TO_PEER ? WRITE : READ, place->address + done))
            return COPY_INTERRUPTED;
        if (direction == FROM_PEER)
            cursor_copy(local, FROM_PEER, buffer, piece);
    }
    return COPY_DONE;
}

enum copy_result errand_atomic(struct visitor *visitor, const struct place *place,
                               const struct atomic_op *op, uint64_t *old)
{
    visitor->errand.operand = op->operand;
    visitor->errand.swap = op->swap;
    if (!ask(visitor, place->owner, op->swaps ? COMPARE_SWAP : FETCH_ADD, place->address))
        return COPY_INTERRUPTED;
    *old = visitor->errand.operand;
    return COPY_DONE;
}

void errands_forget(void)
{
    running = (struct lock){0};
    thread_buffer = NULL;
}
