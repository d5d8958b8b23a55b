/* Profiles in the launcher's PMIx store. The library is loaded only when a launcher is there. */
#include "group/job.h"

#include <dlfcn.h>
#include <pmix.h>
#include <verbena/group.h>

static struct {
    __typeof__(PMIx_Init) *init;
    __typeof__(PMIx_Finalize) *finalize;
    __typeof__(PMIx_Put) *put;
    __typeof__(PMIx_Commit) *commit;
    __typeof__(PMIx_Get) *get;
    __typeof__(PMIx_Get_nb) *get_later;
    __typeof__(PMIx_Error_string) *error_string;
} calls;
static bool is_loaded;
static atomic_uint joins;

/* One question to the server. PMIx's thread answers it, perhaps after the group has gone. */
struct question {
    atomic_int holders;
    atomic_bool is_answered;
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
    struct question *questions[];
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

static void let_go(struct question *question)
{
    if (question && --question->holders == 0)
        free(question);
}

static void on_answer(pmix_status_t status, pmix_value_t *value, void *argument)
{
    struct question *question = argument;
    if (status == PMIX_SUCCESS && value && value->type == PMIX_BYTE_OBJECT &&
        value->data.bo.size <= sizeof question->bytes)
        memcpy(question->bytes, value->data.bo.bytes, question->len = value->data.bo.size);
    question->is_answered = true;
    let_go(question);
}

static int ask(struct store *store, uint32_t rank, bool again)
{
    struct question *question = calloc(1, sizeof *question);
    if (!question)
        return vbi_no_memory();
    question->holders = 2;
    question->proc = store->self;
    question->proc.rank = rank;
    question->refresh =
        (pmix_info_t){PMIX_GET_REFRESH_CACHE, .value = {PMIX_BOOL, .data.flag = true}};
    memcpy(question->key, store->key, sizeof question->key);
    pmix_status_t status =
        calls.get_later(&question->proc, question->key, again ? &question->refresh : NULL, again,
                        on_answer, question);
    if (status != PMIX_SUCCESS) {
        free(question);
        return fail("ask for a rank's profile", status);
    }
    store->questions[rank] = question;
    return VB_EAGAIN;
}

/* The server may say "not found" until the rank has published; the session's deadline ends that. */
static int fetch(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX])
{
    struct store *store = VBI_OWNER(directory, struct store, exchange.directory);
    struct question *question = store->questions[rank];
    if (!question)
        return ask(store, rank, false);
    if (!question->is_answered)
        return VB_EAGAIN;
    struct vbi_wire in = vbi_reader(question->bytes, question->len);
    int rc = question->len ? vbi_entry_take(&store->job, &in, rank, bytes) : 0;
    let_go(question);
    store->questions[rank] = NULL;
    return rc ? rc : ask(store, rank, true);
}

static void close_store(struct vbi_directory *directory)
{
    struct store *store = VBI_OWNER(directory, struct store, exchange.directory);
    calls.finalize(NULL, 0);
    for (uint32_t rank = 0; rank < store->job.size; rank++)
        let_go(store->questions[rank]);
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
    pmix_status_t status = calls.init(&self, NULL, 0);
    if (status != PMIX_SUCCESS)
        return fail("reach the launcher", status);
    int rc = read_size(self, &job->size);
    struct store *store =
        rc < 0 ? NULL : calloc(1, sizeof *store + job->size * sizeof store->questions[0]);
    if (!store) {
        calls.finalize(NULL, 0);
        return rc < 0 ? rc : vbi_no_memory();
    }
    job->rank = self.rank;
    store->exchange = (struct vbi_exchange){{fetch, close_store}, publish};
    store->self = self;
    store->job = *job;
    snprintf(store->key, sizeof store->key, "verbena.profile.%u", ++joins);
    *out = &store->exchange;
    return 0;
}
