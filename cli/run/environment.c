#include "run/environment.h"

#include "cli.h"
#include "model/fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define LIBRARY "libibverbs.so.1"

bool path_beside_command(const char *relative, char path[PATH_MAX])
{
    char command[PATH_MAX];
    if (!realpath("/proc/self/exe", command))
        return false;
    *strrchr(command, '/') = '\0';
    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%s/%s", command, relative) < PATH_MAX;
}

bool environment_set(const char *name, const char *value)
{
    if (setenv(name, value, 1) == 0)
        return true;
    cli_fail("cannot set %s: %s", name, strerror(errno));
    return false;
}

/* Add to a list separated by colons, unless an enclosing run has done so. */
static bool extend(const char *name, const char *item, bool in_front)
{
    const char *old = getenv(name);
    char *joined;
    if (!old || !*old)
        return environment_set(name, item);
    if (in_front ? strcspn(old, ":") == strlen(item) && strstr(old, item) == old
                 : strstr(old, item) != NULL)
        return true;
    if (asprintf(&joined, "%s:%s", in_front ? item : old, in_front ? old : item) < 0) {
        cli_fail("out of memory");
        return false;
    }
    bool ok = environment_set(name, joined);
    free(joined);
    return ok;
}

static bool find_library(char folder[PATH_MAX], char library[PATH_MAX])
{
    static const char *const needed[] = {"libibverbs-stock.so", LIBRARY};
    char relative[PATH_MAX] = VERBENA_BIN_TO_LIB "/verbena";
    if (!path_beside_command(VERBENA_BIN_TO_LIB "/verbena", relative) ||
        !realpath(relative, folder)) {
        cli_fail("cannot find the software fabric in %s: %s", relative, strerror(errno));
        return false;
    }
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++) {
        snprintf(library, PATH_MAX, "%.4000s/%s", folder, needed[i]);
        if (access(library, R_OK)) {
            cli_fail("cannot read %s: %s; are Verbena and libibverbs installed in full?", library,
                     strerror(errno));
            return false;
        }
    }
    if (!strpbrk(folder, ":;"))
        return true;
    cli_fail("the loader cannot use %s, which has ':' or ';' in its path; move it", folder);
    return false;
}

/*
 * LD_PRELOAD puts the fabric ahead of libc, and LD_LIBRARY_PATH serves dlopen("libibverbs.so").
 * LD_PRELOAD splits at spaces, so a path with one is left for the loader to find.
 */
bool environment_preload_fabric(const char *directory)
{
    char folder[PATH_MAX], library[PATH_MAX];
    return find_library(folder, library) && extend("LD_LIBRARY_PATH", folder, true) &&
           extend("LD_PRELOAD", strchr(library, ' ') ? LIBRARY : library, false) &&
           extend("ASAN_OPTIONS", "verify_asan_link_order=0", false) &&
           environment_set(MODEL_ENV_FABRIC, directory);
}

/* Otherwise the processes of one host would use shared memory, and leave the fabric idle. */
bool environment_default_to_rdma(void)
{
    const char *transports = getenv("VERBENA_TRANSPORTS");
    return (transports && *transports) || environment_set("VERBENA_TRANSPORTS", "rdma");
}

bool environment_explain(const char *file)
{
    char path[PATH_MAX];
    if (!file || strcmp(file, "-") == 0)
        return environment_set(MODEL_ENV_EXPLAIN, "-");
    int fd = open(file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0) {
        cli_fail("cannot write explanations to %s: %s", file, strerror(errno));
        return false;
    }
    close(fd);
    /* The program may change its directory. */
    return environment_set(MODEL_ENV_EXPLAIN, *file == '/' || !realpath(file, path) ? file : path);
}

bool environment_enter_host(const struct model_host *host)
{
    struct rlimit limit = {host->memlock_bytes, host->memlock_bytes};
    /* An ordinary user cannot raise the hard limit; the fabric then answers getrlimit() itself. */
    if (host->memlock_bytes != MODEL_NO_MEMLOCK) {
        setrlimit(RLIMIT_MEMLOCK, &limit);
        /* The limit binds root too, which would regain the capability from the bounding set. */
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_LOWER, CAP_IPC_LOCK, 0, 0);
        prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK, 0, 0, 0);
    }
    if (host->is_machine)
        return unsetenv(MODEL_ENV_HOST) == 0;
    return environment_set(MODEL_ENV_HOST, host->name);
}
