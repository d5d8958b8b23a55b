/*
 * The private thread: descriptors to watch, and timers.
 *
 * It holds `lock` except while it sleeps. Other threads take the same lock to touch what the
 * private thread owns, so all of that runs one step at a time.
 */
#pragma once

#include "base/map.h"
#include "base/util.h"

#include <pthread.h>
#include <sys/epoll.h>

/* `ready` may be called for nothing, so the descriptor must not block. */
struct vbi_watch {
    int fd;
    void (*ready)(struct vbi_watch *watch);
};

struct vbi_timer {
    void (*fire)(struct vbi_timer *timer);
    int64_t at;
    struct vbi_timer *child, *sibling, **place; /* in a pairing heap; place is NULL when idle */
};

struct vbi_loop;
typedef void vbi_stall_hook(struct vbi_loop *loop, int64_t span_ns);

struct vbi_loop {
    pthread_mutex_t lock;
    pthread_cond_t stepped; /* after each round */
    pthread_t thread;
    bool is_running, must_stop;
    int epoll_fd, kick_fd;
    struct vbi_map watches;
    struct vbi_timer *soonest;
    int64_t sleeps_until;
    int64_t stall_ns; /* a timer this late means that the process itself was stopped */
    vbi_stall_hook *stalled;
    uint64_t jitter;
};

/* After a failure too, vbi_loop_close() must follow. */
int vbi_loop_open(struct vbi_loop *loop, int64_t stall_ns, vbi_stall_hook *stalled);
int vbi_loop_start(struct vbi_loop *loop);
void vbi_loop_stop(struct vbi_loop *loop);
void vbi_loop_close(struct vbi_loop *loop);

void vbi_loop_enter(struct vbi_loop *loop);
void vbi_loop_leave(struct vbi_loop *loop);

/* With the lock, which this releases meanwhile: wait for the end of a round, or for @deadline. */
void vbi_loop_await_round(struct vbi_loop *loop, int64_t deadline);

/* Start watching for @events, or change them. */
int vbi_watch(struct vbi_loop *loop, struct vbi_watch *watch, uint32_t events);
void vbi_unwatch(struct vbi_loop *loop, struct vbi_watch *watch);

/* Setting a timer that is set moves it. */
void vbi_timer_set(struct vbi_loop *loop, struct vbi_timer *timer, int64_t at);
void vbi_timer_cancel(struct vbi_loop *loop, struct vbi_timer *timer);

/* Between three and five quarters of @span_ns, so that peers do not act in step. */
int64_t vbi_jitter(struct vbi_loop *loop, int64_t span_ns);

/* Start a thread that takes none of the program's signals. */
int vbi_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
