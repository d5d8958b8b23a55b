#include "model/process.h"

#include "base/scratch.h"
#include "base/thread.h"
#include "model/explain.h"
#include "model/faults.h"
#include "model/files.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_WATCHERS = 8,
    LAST_THREAD_CHECK_NS = 50000000
};

#define CAPTURE_LINK "capture"

model_id model_self;

static struct mutex join_lock = MUTEX_INITIALIZER;
static _Atomic(void (*)(void)) watchers[MAX_WATCHERS];
static pthread_key_t main_thread_key;
static _Atomic bool main_has_ended;

/* How the member thread returns its slot to model_join(). Guarded by join_lock. */
static struct {
    sem_t done;
    model_id id;
    int error;
} claim;

static struct model_process *process_of(model_id id)
{
    return &model_state->processes[model_slot(id)];
}

static model_id successor(model_id id)
{
    id += MODEL_MAX_PROCESSES;
    return id < MODEL_MAX_PROCESSES ? id + MODEL_MAX_PROCESSES : id;
}

static unsigned slots_in_use(void)
{
    return atomic_load(&model_state->process_count);
}

/* Change the id before taking the mutex, or the slot's dead owner would appear alive again. */
static model_id take_dead_slot(struct model_process *process)
{
    model_id id = atomic_load(&process->id);
    if (!id || model_slot_is_held(process) ||
        !atomic_compare_exchange_strong(&process->id, &id, successor(id)))
        return 0;
    int result = pthread_mutex_trylock(&process->liveness);
    if (result == EOWNERDEAD)
        result = pthread_mutex_consistent(&process->liveness);
    /* Skip an id, because a competing process may still advance the one that it read by one. */
    return result ? 0 : successor(successor(atomic_load(&process->id)));
}

static model_id take_fresh_slot(void)
{
    uint32_t slot = slots_in_use();
    do {
        if (slot == MODEL_MAX_PROCESSES ||
            model_reserve(&model_state->processes[slot], sizeof(struct model_process)))
            return 0;
    } while (!atomic_compare_exchange_weak(&model_state->process_count, &slot, slot + 1));

    pthread_mutexattr_t attributes;
    pthread_mutex_t *liveness = &model_state->processes[slot].liveness;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    int error = pthread_mutex_init(liveness, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return error || pthread_mutex_trylock(liveness) ? 0 : successor(slot);
}

static void remove_files(model_id id)
{
    char path[PATH_MAX];
    model_file_path(id, "", path);
    model_remove_tree(path);
}

void model_sweep(void)
{
    for (unsigned slot = 0, count = slots_in_use(); slot < count; slot++) {
        struct model_process *process = &model_state->processes[slot];
        model_id owner = atomic_load(&process->files_of);
        if (owner && !model_alive(owner)) {
            remove_files(owner);
            atomic_compare_exchange_strong(&process->files_of, &owner, 0);
        }
    }
}

static uint64_t my_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) ? 0 : status.st_ino;
}

static int publish_capture_socket(model_id id)
{
    char link[PATH_MAX];
    model_file_path(id, CAPTURE_LINK, link);
    if (symlink(model_capture_socket(), link))
        return errno;
    process_of(id)->captured = id;
    model_state->has_captures = true;
    return 0;
}

bool model_capture_socket_of(model_id id, char path[PATH_MAX])
{
    if (!model_is_captured(id))
        return false;
    SCRATCH_PATH(link);
    model_file_path(id, CAPTURE_LINK, link);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length > 0)
        path[length] = '\0';
    return length > 0;
}

void model_end_capture_of(model_id id)
{
    cas32(&process_of(id)->captured, id, 0);
}

static int claim_slot(model_id *out)
{
    model_id id = 0;
    for (unsigned slot = 0; !id && slot < slots_in_use(); slot++)
        id = take_dead_slot(&model_state->processes[slot]);
    if (!id && !(id = take_fresh_slot()))
        return ENOMEM;

    struct model_process *process = process_of(id);
    atomic_store(&process->pid, getpid());
    atomic_store(&process->pid_namespace, my_pid_namespace());
    atomic_store(&process->id, id);
    model_id previous = atomic_exchange(&process->files_of, id);
    if (previous)
        remove_files(previous);

    char path[PATH_MAX];
    model_file_path(id, "", path);
    if (model_make_directory(path) && errno != EEXIST)
        return errno;
    *out = id;
    return model_capture_socket() ? publish_capture_socket(id) : 0;
}

static void *member_thread(void *unused)
{
    uint32_t seen = model_changes();
    int error = claim.error = claim_slot(&claim.id);
    sem_post(&claim.done);
    if (error)
        return unused;
    for (;;) {
        /* A process exits when its last thread ends. The fabric's threads must not prevent that. */
        if (main_has_ended && only_fabric_threads_remain())
            exit(0);
        futex_wait(&model_state->faults.changes, seen,
                   main_has_ended ? LAST_THREAD_CHECK_NS : NO_DEADLINE);
        if (seen == model_changes())
            continue;
        seen = model_changes();
        for (unsigned i = 0; i < MAX_WATCHERS; i++) {
            void (*changed)(void) = atomic_load(&watchers[i]);
            if (changed)
                changed();
        }
    }
}

/* Runs if the main thread calls pthread_exit(). */
static void note_end_of_main(void *unused)
{
    (void)unused;
    mutex_lock(&join_lock);
    main_has_ended = true;
    if (model_self)
        model_announce();
    mutex_unlock(&join_lock);
}

static void after_fork(void)
{
    main_has_ended = false;
    pthread_setspecific(main_thread_key, &main_thread_key);
    model_self = 0;
    pthread_mutex_init(&join_lock.mutex, NULL);
}

/* Registered at load. Any later, another thread could fork while this one holds join_lock. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_key_create(&main_thread_key, note_end_of_main);
    pthread_setspecific(main_thread_key, &main_thread_key);
    pthread_atfork(NULL, NULL, after_fork);
}

static int become_member(void)
{
    model_sweep();
    sem_init(&claim.done, 0, 0);
    int error = thread_start(member_thread, NULL, "verbena-member");
    while (!error && sem_wait(&claim.done))
        continue;
    if (error || (error = claim.error))
        return model_refuse(error, "cannot join the fabric in %s: out of threads, space or slots",
                            model_directory());
    __atomic_store_n(&model_self, claim.id, __ATOMIC_RELEASE);
    return 0;
}

int model_join(void)
{
    if (__atomic_load_n(&model_self, __ATOMIC_ACQUIRE))
        return 0;
    int error = model_attach();
    if (error)
        return error;
    mutex_lock(&join_lock);
    if (!model_self)
        error = become_member();
    mutex_unlock(&join_lock);
    return error;
}

pid_t model_pid(model_id id)
{
    const struct model_process *process = process_of(id);
    pid_t pid = atomic_load(&process->pid);
    bool visible = process->pid_namespace == process_of(model_self)->pid_namespace;
    return visible && model_alive(id) ? pid : 0;
}

pid_t model_thread_id(model_id id)
{
    int word = __atomic_load_n(&process_of(id)->liveness.__data.__lock, __ATOMIC_ACQUIRE);
    return model_pid(id) ? word & FUTEX_TID_MASK : 0;
}

pid_t model_common_ancestor(void)
{
    return model_state->launcher_pid;
}

void model_watch(void (*changed)(void))
{
    for (unsigned i = 0; i < MAX_WATCHERS; i++) {
        void (*found)(void) = NULL;
        if (atomic_compare_exchange_strong(&watchers[i], &found, changed) || found == changed)
            return;
    }
}
