/* Small stacks, and a main thread that ends first. It runs with --strict on alpha of lab.yaml. */
#include "harness/harness.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GUARD_BYTES = 1 << 20,
    CALL_BYTES = 12288, /* beyond the kernel's signal frame */
    WAIT_LIMIT_S = 60,
    ATEXIT_STATUS = 7
};

/* These are the first lookups, so the fabric also writes its sysfs files on this stack. */
static void use_paths(int signal)
{
    char target[256];
    struct stat status;
    glob_t found;
    (void)signal;
    bool works = stat("/sys/class/net/lo/mtu", &status) == 0 && opendir("/sys/class") &&
                 readlink("/proc/self/cwd", target, sizeof target) > 0 &&
                 realpath("/proc/sys/net", NULL) && open("/proc/net/route", O_RDONLY) >= 0 &&
                 open("/sys/class/infiniband/hca0/ports/1/state", O_RDONLY) >= 0 &&
                 glob("/dev/infiniband/*", 0, NULL, &found) == 0;
    _exit(!works);
}

static void expect_exits(pid_t child, int code)
{
    int status;
    for (int waited_ms = 0; !waitpid(child, &status, WNOHANG); usleep(1000))
        if (++waited_ms == WAIT_LIMIT_S * 1000)
            kill(child, SIGKILL);
    CHECK(WIFEXITED(status));
    CHECK_EQ(WEXITSTATUS(status), code);
}

TEST(paths_work_on_a_small_stack)
{
    pid_t child = fork();
    if (!child) {
        size_t size = sysconf(_SC_MINSIGSTKSZ) + CALL_BYTES;
        char *guard = mmap(NULL, GUARD_BYTES + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(guard + GUARD_BYTES, size, PROT_READ | PROT_WRITE);
        if (sigaltstack(&(stack_t){.ss_sp = guard + GUARD_BYTES, .ss_size = size}, NULL))
            _exit(2);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = use_paths, .sa_flags = SA_ONSTACK},
                  NULL);
        raise(SIGUSR1);
        _exit(3);
    }
    expect_exits(child, 0);
}

static _Atomic bool has_worked;

static void *work(void *unused)
{
    usleep(200000);
    has_worked = true;
    return unused;
}

static void exit_with_status(void)
{
    _exit(has_worked ? ATEXIT_STATUS : 1);
}

TEST(the_process_ends_with_the_programs_last_thread)
{
    for (int uses_verbs = 0; uses_verbs < 2; uses_verbs++) {
        pid_t child = fork();
        if (!child) {
            pthread_t worker;
            struct sockaddr_in own = {.sin_family = AF_INET,
                                      .sin_port = htons(7000),
                                      .sin_addr = {inet_addr("10.9.0.2")}};
            if (uses_verbs ? !ibv_open_device(ibv_get_device_list(NULL)[0])
                           : connect(socket(AF_INET, SOCK_DGRAM, 0), (void *)&own, sizeof own))
                _exit(2);
            atexit(exit_with_status);
            pthread_create(&worker, NULL, work, NULL);
            pthread_exit(NULL);
        }
        expect_exits(child, ATEXIT_STATUS);
    }
}
