#include "memory/access_wait.h"

#include "base/wait.h"
#include "memory/errand.h"
#include "shared/visit.h"

enum {
    TURNS_BEFORE_ASKING = 72, /* whether a visitor is suspended, which takes system calls */
    REVOKE_AFTER_MS = 20,     /* makes a long copy stop at its next piece */
    GIVE_UP_AFTER_MS = 5000   /* frozen, or suspended in a pid namespace that we cannot see */
};

/* Returns whether the visit is over, rather than merely revoked. */
static bool await_visit(struct visitor *visitor, uint32_t sequence)
{
    uint64_t start_ns = monotonic_ns();
    for (unsigned turn = 0; !visit_is_over(visitor, sequence); turn++) {
        uint64_t waited_ms = (monotonic_ns() - start_ns) / MS;
        if (waited_ms >= REVOKE_AFTER_MS && visitor->revoked != sequence)
            visit_revoke(visitor, sequence);
        if (waited_ms >= GIVE_UP_AFTER_MS ||
            (turn >= TURNS_BEFORE_ASKING && visit_is_harmless(visitor, sequence)))
            break;
        if (errand_is_asked(visitor))
            errands_run();
        back_off(turn);
    }
    errands_await();
    return visit_is_over(visitor, sequence);
}

enum concern {
    ABOUT_NUMBER,
    ABOUT_KEY,
    ABOUT_MEMORY,
    ABOUT_ALL
};

static bool concerns(struct visitor *visitor, enum concern concern, uint32_t value)
{
    if ((concern == ABOUT_KEY || concern == ABOUT_MEMORY) && visitor->owner == model_self)
        return true;
    if (visitor->target != model_self)
        return false;
    return concern >= ABOUT_MEMORY ||
           value == (concern == ABOUT_KEY ? visitor->key : visitor->number);
}

static bool await_visitors(enum concern concern, uint32_t value)
{
    bool all_left = true;
    TABLE_EACH (visitor, visitors, TABLE_VISITORS) {
        uint32_t sequence = visitor->sequence;
        if ((sequence & 1) && concerns(visitor, concern, value))
            all_left &= await_visit(visitor, sequence);
    }
    return all_left;
}

void visitors_await_number(uint32_t number)
{
    await_visitors(ABOUT_NUMBER, number);
}

void visitors_await_key(uint32_t key)
{
    await_visitors(ABOUT_KEY, key);
}

void visitors_await_memory(void)
{
    /* Two threads in visits would wait for each other. */
    if (!this_visitor || !(PEEK(this_visitor->sequence) & 1))
        await_visitors(ABOUT_MEMORY, 0);
}

bool visitors_await_all(void)
{
    return await_visitors(ABOUT_ALL, 0);
}
