/* Profiles in the launcher's PMIx store. The library is loaded only when a launcher is there. */
#include "group/job.h"

#ifndef VBI_HAS_PMIX

int vbi_pmix_open(struct vbi_job *job, struct vbi_exchange **out)
{
    (void)job, (void)out;
    return vbi_fail(VB_ENOTSUP, "pmix",
                    "the launcher offers PMIx, but this Verbena was built without PMIx; install "
                    "its headers (libpmix-dev on Debian) and rebuild Verbena, or set "
                    "VERBENA_RENDEZVOUS, VERBENA_RANK and VERBENA_SIZE");
}

#else

#include <dlfcn.h>
#include <pmix.h>
#include <signal.h>
#include <sys/prctl.h>
#include <verbena/group.h>

static struct {
    __typeof__(PMIx_Init) *init;
    __typeof__(PMIx_Finalize) *finalize;
    __typeof__(PMIx_Put) *put;
    __typeof__(PMIx_Commit) *commit;
    __typeof__(PMIx_Get) *get;
    __typeof__(PMIx_Get_nb) *get_nb;
    __typeof__(PMIx_Error_string) *error_string;
} calls;
static bool is_loaded;
static atomic_uint joins;
/* PMIx counts its users, but one that starts or ends must not meet another. */
static pthread_mutex_t users_lock = PTHREAD_MUTEX_INITIALIZER;

/* One PMIx_Get_nb() request. PMIx's thread completes it, perhaps after the group has gone. */
struct request {
    atomic_int references;
    atomic_bool is_complete;
    pmix_proc_t proc;
    pmix_info_t refresh;
    pmix_key_t key;
    size_t len;
    uint8_t bytes[VBI_ENTRY_MAX];
};

struct store {
    struct vbi_exchange exchange;
    pmix_proc_t self;
    pmix_key_t key;
    struct vbi_job job;
    struct request *requests[];
};

static void load(void)
{
    static const char *const names[] = {"PMIx_Init",        "PMIx_Finalize", "PMIx_Put",
                                        "PMIx_Commit",      "PMIx_Get",      "PMIx_Get_nb",
                                        "PMIx_Error_string"};
    void *found[VBI_COUNT(names)];
    _Static_assert(sizeof found == sizeof calls, "a name for each call");
    void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL); /* Its plug-ins need that. */
    for (size_t i = 0; i < VBI_COUNT(names); i++)
        if (!library || !(found[i] = dlsym(library, names[i])))
            return;
    memcpy(&calls, found, sizeof calls);
    is_loaded = true;
}

/*
 * PMIx's threads inherit this one's name and signal mask. By the name, deadlock detection tells
 * them from the program's own; and the program's signals are not for them.
 */
static pmix_status_t initialize(pmix_proc_t *self)
{
    char name[16] = "";
    sigset_t all, mask;
    sigfillset(&all);
    pthread_mutex_lock(&users_lock);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, "verbena-pmix");
    pmix_status_t status = calls.init(self, NULL, 0);
    prctl(PR_SET_NAME, name);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_mutex_unlock(&users_lock);
    return status;
}

static void finalize(void)
{
    pthread_mutex_lock(&users_lock);
    calls.finalize(NULL, 0);
    pthread_mutex_unlock(&users_lock);
}

static int fail(const char *what, pmix_status_t status)
{
    return vbi_fail(VB_ESYSTEM, "pmix", "cannot %s through PMIx: %s", what,
                    calls.error_string(status));
}

static int publish(struct vbi_exchange *exchange, const struct vbi_job *job, const uint8_t *profile,
                   size_t len)
{
    struct store *store = VBI_OWNER(exchange, struct store, exchange);
    uint8_t entry[VBI_ENTRY_MAX];
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT,
                          .data.bo = {(char *)entry, vbi_entry_write(job, profile, len, entry)}};
    pmix_status_t status = calls.put(PMIX_GLOBAL, store->key, &value);
    if (status == PMIX_SUCCESS)
        status = calls.commit();
    return status == PMIX_SUCCESS ? 0 : fail("publish this rank's profile", status);
}

static void release(struct request *request)
{
    if (request && --request->references == 0)
        free(request);
}

static void on_complete(pmix_status_t status, pmix_value_t *value, void *argument)
{
    struct request *request = argument;
    if (status == PMIX_SUCCESS && value && value->type == PMIX_BYTE_OBJECT &&
        value->data.bo.size <= sizeof request->bytes)
        memcpy(request->bytes, value->data.bo.bytes, request->len = value->data.bo.size);
    request->is_complete = true;
    release(request);
}

static int start_get(struct store *store, uint32_t rank, bool again)
{
    struct request *request = calloc(1, sizeof *request);
    if (!request)
        return vbi_no_memory();
    request->references = 2;
    request->proc = store->self;
    request->proc.rank = rank;
    request->refresh =
        (pmix_info_t){PMIX_GET_REFRESH_CACHE, .value = {PMIX_BOOL, .data.flag = true}};
    memcpy(request->key, store->key, sizeof request->key);
    pmix_status_t status =
        calls.get_nb(&request->proc, request->key, again ? &request->refresh : NULL, again,
                     on_complete, request);
    if (status != PMIX_SUCCESS) {
        free(request);
        return fail("ask for a rank's profile", status);
    }
    store->requests[rank] = request;
    return VB_EAGAIN;
}

/* The server may say "not found" until the rank has published; the session's deadline ends that. */
static int fetch(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX])
{
    struct store *store = VBI_OWNER(directory, struct store, exchange.directory);
    struct request *request = store->requests[rank];
    if (!request)
        return start_get(store, rank, false);
    if (!request->is_complete)
        return VB_EAGAIN;
    struct vbi_wire in = vbi_reader(request->bytes, request->len);
    int rc = request->len ? vbi_entry_take(&store->job, &in, rank, bytes) : 0;
    release(request);
    store->requests[rank] = NULL;
    return rc ? rc : start_get(store, rank, true);
}

static void close_store(struct vbi_directory *directory)
{
    struct store *store = VBI_OWNER(directory, struct store, exchange.directory);
    finalize();
    for (uint32_t rank = 0; rank < store->job.size; rank++)
        release(store->requests[rank]);
    free(store);
}

static int read_size(pmix_proc_t job, uint32_t *size)
{
    pmix_value_t *value = NULL;
    job.rank = PMIX_RANK_WILDCARD;
    pmix_status_t status = calls.get(&job, PMIX_JOB_SIZE, NULL, 0, &value);
    if (status != PMIX_SUCCESS)
        return fail("learn the job's size", status);
    *size = value->type == PMIX_UINT32 ? value->data.uint32 : 0;
    free(value);
    if (*size && *size <= VB_RANKS_MAX)
        return 0;
    return vbi_fail(VB_ELIMIT, "job-size", "the job has %u ranks, and a group takes 1 to %d", *size,
                    VB_RANKS_MAX);
}

int vbi_pmix_open(struct vbi_job *job, struct vbi_exchange **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!is_loaded)
        return vbi_fail(VB_ENOTSUP, "pmix",
                        "the launcher offers PMIx, but libpmix.so.2 cannot be loaded; install it "
                        "(libpmix2 on Debian), or set VERBENA_RENDEZVOUS");
    pmix_proc_t self;
    pmix_status_t status = initialize(&self);
    if (status != PMIX_SUCCESS)
        return fail("reach the launcher", status);
    int rc = read_size(self, &job->size);
    struct store *store =
        rc < 0 ? NULL : calloc(1, sizeof *store + job->size * sizeof store->requests[0]);
    if (!store) {
        finalize();
        return rc < 0 ? rc : vbi_no_memory();
    }
    job->rank = self.rank;
    store->exchange = (struct vbi_exchange){{.fetch = fetch, .close = close_store}, publish};
    store->self = self;
    store->job = *job;
    snprintf(store->key, sizeof store->key, "verbena.profile.%u", ++joins);
    *out = &store->exchange;
    return 0;
}

#endif
