#include "base/thread.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>

static struct vbi_thread unknown;
static pthread_key_t exit_key;
_Thread_local struct vbi_thread *vbi_self = &unknown;

static void on_exit_of_thread(void *record)
{
    struct vbi_thread *thread = record;
    vbi_self = &unknown;
    thread->has_exited = true;
    vbi_thread_drop(thread);
}

/* A child must pass no lock of its parent's unchecked. */
static void in_child(void)
{
    if (vbi_self == &unknown)
        return;
    pthread_setspecific(exit_key, NULL);
    on_exit_of_thread(vbi_self);
}

static void prepare(void)
{
    pthread_key_create(&exit_key, on_exit_of_thread);
    pthread_atfork(NULL, NULL, in_child);
}

int vbi_thread_know(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (vbi_self != &unknown)
        return 0;
    pthread_once(&once, prepare);
    struct vbi_thread *thread = malloc(sizeof *thread);
    if (!thread || pthread_setspecific(exit_key, thread)) {
        free(thread);
        return vbi_no_memory();
    }
    *thread = (struct vbi_thread){.refs = 1, .id = gettid()};
    sem_init(&thread->wakeup, 0, 0);
    vbi_self = thread;
    return 0;
}

struct vbi_thread *vbi_thread_hold(struct vbi_thread *thread)
{
    thread->refs++;
    return thread;
}

void vbi_thread_drop(struct vbi_thread *thread)
{
    if (!thread || --thread->refs || thread == &unknown)
        return;
    free(thread);
}

bool vbi_thread_sleep(int64_t deadline)
{
    const struct timespec until = {deadline / (1000 * VBI_MS), deadline % (1000 * VBI_MS)};
    return sem_clockwait(&vbi_self->wakeup, CLOCK_MONOTONIC, &until) && errno == EINTR;
}

bool vbi_thread_take_wakeup(void)
{
    return !sem_trywait(&vbi_self->wakeup);
}

void vbi_thread_wake(struct vbi_thread *thread)
{
    sem_post(&thread->wakeup);
}

/* A program's threads may bear this name too, but then they take signals. */
static bool runs_no_user_code(const char *id)
{
    char path[300], line[128];
    snprintf(path, sizeof path, "/proc/self/task/%s/status", id);
    FILE *status = fopen(path, "re");
    if (!status)
        return errno == ENOENT;
    bool has_our_name = false, blocks_signals = false, has_exited = false;
    while (fgets(line, sizeof line, status)) {
        has_our_name |= !strncmp(line, "Name:\tverbena", strlen("Name:\tverbena"));
        has_exited |= !strncmp(line, "State:\tZ", strlen("State:\tZ"));
        if (!strncmp(line, "SigBlk:", strlen("SigBlk:")))
            blocks_signals = strtoull(line + strlen("SigBlk:"), NULL, 16) >> (SIGWINCH - 1) & 1;
    }
    fclose(status);
    return has_exited || (has_our_name && blocks_signals);
}

bool vbi_program_has_other_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return true;
    unsigned count = 0;
    for (const struct dirent *task; count < 2 && (task = readdir(tasks));)
        count += task->d_name[0] != '.' && !runs_no_user_code(task->d_name);
    closedir(tasks);
    return count > 1;
}
