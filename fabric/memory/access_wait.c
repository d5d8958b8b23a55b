#include "memory/access_wait.h"

#include "memory/proxy.h"
#include "shared/remote_access.h"

enum {
    TURNS_BEFORE_ASKING = 72, /* whether an accessor is suspended, which takes system calls */
    REVOKE_AFTER_MS = 20,     /* makes a long copy stop at its next piece */
    GIVE_UP_AFTER_MS = 5000   /* its process is frozen, or in another pid namespace */
};

/* Returns whether the access is over, rather than only revoked. */
static bool await_access(struct accessor *accessor, uint32_t sequence)
{
    uint64_t start_ns = monotonic_ns();
    for (unsigned turn = 0; !access_is_over(accessor, sequence); turn++) {
        uint64_t waited_ms = (monotonic_ns() - start_ns) / MS;
        if (waited_ms >= REVOKE_AFTER_MS && accessor->revoked != sequence)
            access_revoke(accessor, sequence);
        if (waited_ms >= GIVE_UP_AFTER_MS ||
            (turn >= TURNS_BEFORE_ASKING && access_is_harmless(accessor, sequence)))
            break;
        if (proxy_is_requested(accessor))
            proxy_serve();
        back_off(turn);
    }
    proxy_await();
    return access_is_over(accessor, sequence);
}

enum concern {
    ABOUT_QP,
    ABOUT_KEY,
    ABOUT_MEMORY,
    ABOUT_ALL
};

static bool concerns(struct accessor *accessor, enum concern concern, uint32_t value)
{
    if ((concern == ABOUT_KEY || concern == ABOUT_MEMORY) && accessor->owner == model_self)
        return true;
    if (accessor->target != model_self)
        return false;
    return concern >= ABOUT_MEMORY ||
           value == (concern == ABOUT_KEY ? accessor->key : accessor->number);
}

static bool await_accessors(enum concern concern, uint32_t value)
{
    bool all_left = true;
    TABLE_EACH (accessor, accessors, TABLE_ACCESSORS) {
        uint32_t sequence = accessor->sequence;
        if ((sequence & 1) && concerns(accessor, concern, value))
            all_left &= await_access(accessor, sequence);
    }
    return all_left;
}

void accessors_await_qp(uint32_t number)
{
    await_accessors(ABOUT_QP, number);
}

void accessors_await_key(uint32_t key)
{
    await_accessors(ABOUT_KEY, key);
}

void accessors_await_memory(void)
{
    /* Two threads that are both in an access would wait for each other. */
    if (!this_accessor || !(READ_ONCE(this_accessor->sequence) & 1))
        await_accessors(ABOUT_MEMORY, 0);
}

bool accessors_await_all(void)
{
    return await_accessors(ABOUT_ALL, 0);
}
