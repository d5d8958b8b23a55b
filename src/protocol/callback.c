#include "protocol/callback.h"

void vbi_callback_schedule_at(struct vbi_worker *worker, struct vbi_callback *callback, int64_t at)
{
    struct vbi_callbacks *callbacks = &worker->callbacks;
    callback->at = at;
    vbi_append_once(&callbacks->timed, &callback->timer_node);
    callbacks->next_at = VBI_MIN(callbacks->next_at, at);
}

void vbi_callback_cancel(struct vbi_callback *callback)
{
    vbi_unlist(&callback->node);
    vbi_unlist(&callback->timer_node);
}

void vbi_callbacks_expire(struct vbi_worker *worker)
{
    struct vbi_callbacks *callbacks = &worker->callbacks;
    int64_t now = vbi_now();
    if (now < callbacks->next_at)
        return;
    callbacks->next_at = VBI_NEVER;
    VBI_EACH_SAFE (callback, &callbacks->timed, struct vbi_callback, timer_node) {
        if (callback->at > now) {
            callbacks->next_at = VBI_MIN(callbacks->next_at, callback->at);
        } else {
            vbi_unlist(&callback->timer_node);
            vbi_callback_schedule(worker, callback);
        }
    }
}

void vbi_callbacks_run(struct vbi_worker *worker)
{
    struct vbi_callbacks *callbacks = &worker->callbacks;
    if (callbacks->are_running)
        return;
    struct vbi_last_error outcome; /* of the call that happens to run them */
    vbi_error_set_aside(&outcome);
    callbacks->are_running = true;
    for (struct vbi_callback *callback;
         (callback = VBI_TAKE(&callbacks->due, struct vbi_callback, node));)
        callback->run(callback);
    callbacks->are_running = false;
    vbi_error_put_back(&outcome);
}
