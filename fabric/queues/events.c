#include "queues/events.h"

#include "base/raw.h"

#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* The context's async_fd is an eventfd that counts these. */
struct event {
    struct event *next;
    struct object *object;
    struct ibv_async_event ibv;
};

static struct lock lock;

/* The list is circular, and context->events points to its newest event. */
static void append(struct context *context, struct event *event)
{
    struct event *newest = context->events;
    event->next = newest ? newest->next : event;
    if (newest)
        newest->next = event;
    context->events = event;
}

static struct event *take_oldest(struct event **ring)
{
    struct event *oldest = *ring ? (*ring)->next : NULL;
    if (oldest == *ring)
        *ring = NULL;
    else
        (*ring)->next = oldest->next;
    return oldest;
}

void event_raise(struct object *object, struct ibv_async_event ibv)
{
    struct event *event = malloc(sizeof(*event));
    if (!event)
        return;
    *event = (struct event){.object = object, .ibv = ibv};
    lock_take(&lock);
    append(object->context, event);
    raw_write(object->context->verbs.context.async_fd, &(uint64_t){1}, sizeof(uint64_t));
    lock_release(&lock);
}

int event_take(struct context *context, struct ibv_async_event *ibv)
{
    struct event *event = NULL;
    while (!event) {
        uint64_t one;
        if (read(context->verbs.context.async_fd, &one, sizeof(one)) < 0)
            return -1;
        lock_take(&lock);
        event = take_oldest(&context->events);
        if (event)
            event->object->async_events_taken++;
        lock_release(&lock);
    }
    *ibv = event->ibv;
    free(event);
    return 0;
}

uint32_t events_withdraw(struct object *object)
{
    struct context *context = object->context;
    lock_take(&lock);
    struct event *all = context->events;
    context->events = NULL;
    for (struct event *event; (event = take_oldest(&all));) {
        if (event->object != object) {
            append(context, event);
            continue;
        }
        /* If a reader has already taken this count, it finds no event and reads again. */
        struct iovec count = {&(uint64_t){0}, sizeof(uint64_t)};
        preadv2(context->verbs.context.async_fd, &count, 1, -1, RWF_NOWAIT);
        free(event);
    }
    uint32_t taken = object->async_events_taken;
    lock_release(&lock);
    return taken;
}

void events_after_fork(void)
{
    lock = (struct lock){0};
}
