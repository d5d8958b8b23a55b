/* Finding and mapping the fabric. */
#include "model/fabric.h"

#include "base/scratch.h"
#include "model/explain.h"
#include "model/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct model_state *model_state;

static const struct model_host *my_host;
static int attach_error;

/* The mapping keeps the file open, and so its shared lock, which stops the fabric's removal. */
static int map_state(int fd)
{
    struct stat status;
    while (flock(fd, LOCK_SH))
        if (errno != EINTR)
            return errno;
    if (fstat(fd, &status))
        return errno;
    if (status.st_nlink == 0)
        return ENOENT;
    if (status.st_uid != geteuid())
        return EACCES;
    if (status.st_size != sizeof *model_state)
        return EPROTO;
    struct model_state *state =
        mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (state == MAP_FAILED)
        return errno;
    if (state->format != MODEL_FORMAT) {
        munmap(state, sizeof *state);
        return EPROTO;
    }
    model_state = state;
    return 0;
}

static int open_state(void)
{
    SCRATCH_PATH(path);
    const char *host_name = model_virtual_host_name(), *directory = model_directory();
    int error = model_check_directory(directory);
    if (error)
        return error;
    snprintf(path, PATH_MAX, "%s/" MODEL_STATE_FILE, directory);
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return errno;
    error = map_state(fd);
    close(fd);
    if (!error)
        my_host = host_name ? model_find_host(model_topology(), host_name) : model_host_at(0);
    return error;
}

static void attach(void)
{
    int saved = errno;
    const char *host_name = model_virtual_host_name(), *directory = model_directory();
    if (!directory[0]) {
        attach_error = ENODEV;
        model_complain("this is the software fabric's libibverbs, but " MODEL_ENV_FABRIC
                       " is not set; start the program with `verbena run`");
    } else if ((attach_error = open_state())) {
        model_complain("cannot join the fabric in %s: %s", directory,
                       attach_error == EPROTO  ? "another version of Verbena made it"
                       : attach_error == EPERM ? "it is not a directory that only you can use"
                                               : strerror(attach_error));
    } else if (!my_host) {
        attach_error = ENODEV;
        model_complain("the fabric has no host named %s", host_name);
    }
    errno = saved;
}

int model_attach(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return attach_error;
}

int model_attach_directory(const char *path)
{
    int error = model_set_directory(path);
    return error ? error : open_state();
}

int model_observe_directory(const char *path)
{
    int error = model_set_directory(path);
    if (error)
        return error;
    model_state = model_file_map(0, MODEL_STATE_FILE, sizeof *model_state, false);
    return model_state ? 0 : errno;
}

void model_detach(void)
{
    if (model_state)
        munmap(model_state, sizeof *model_state);
    model_state = NULL;
}

const struct model_host *model_my_host(void)
{
    return my_host;
}

struct model_port_text model_port_format(const struct model_port *port)
{
    struct model_port_text out;
    snprintf(out.text, sizeof out.text, "%s/%s:%u", model_host_at(port->host)->name,
             model_device_at(port->device)->name, port->number);
    return out;
}
