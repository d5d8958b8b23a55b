/*
 * Measure the machine's copy bandwidth: within a process, and into another one.
 *
 * usage: bench_copy memcpy|process_vm_writev TIME_MS SIZE
 */
#include "harness.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

static char *from, *to;
static pid_t child;

static uint64_t single_process(uint64_t ns)
{
    return ns;
}

static void copy_here(size_t size, uint64_t iters)
{
    void *(*volatile copy)(void *, const void *, size_t) =
        memcpy; /* so that no copy is optimised out */
    while (iters--)
        copy(to, from, size);
}

static void copy_to_child(size_t size, uint64_t iters)
{
    const struct iovec local = {from, size}, remote = {to, size};
    while (iters--)
        if (process_vm_writev(child, &local, 1, &remote, 1, 0) != (ssize_t)size)
            harness_fail("process_vm_writev", strerror(errno));
}

int main(int argc, char **argv)
{
    if (argc != 4)
        harness_fail("usage", "memcpy|process_vm_writev TIME_MS SIZE");
    size_t size = strtoull(argv[3], NULL, 10);
    from = harness_memory(size);
    to = harness_memory(size);
    bool is_local = strcmp(argv[1], "memcpy") == 0;
    if (!is_local && (child = fork()) < 0)
        harness_fail("fork", strerror(errno));
    if (!is_local && child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        return 0;
    }
    harness_measure(&(struct harness){argv[1], size, is_local ? copy_here : copy_to_child,
                                      single_process, true, 1},
                    strtoull(argv[2], NULL, 10));
    return 0;
}
