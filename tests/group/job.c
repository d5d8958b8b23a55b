#include "job.h"

#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RANKS_MAX = 128,
    LONG_TIMEOUT_MS = 60000,
    HANG_S = 200,
};

struct counter {
    atomic_int arrivals;
};

static char pretended_host[32];

/* It takes the place of libc's for the library, which tells hosts apart by their names. */
__attribute__((visibility("default"))) int gethostname(char *name, size_t len)
{
    struct utsname names;
    uname(&names);
    snprintf(name, len, "%s", *pretended_host ? pretended_host : names.nodename);
    return 0;
}

static void use_first_cpu(void)
{
    cpu_set_t cpus;
    CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    int first = 0;
    while (!CPU_ISSET(first, &cpus))
        first++;
    CPU_ZERO(&cpus);
    CPU_SET(first, &cpus);
    CHECK_EQ(sched_setaffinity(0, sizeof cpus, &cpus), 0);
}

static void place_rank(const struct job *job, int rank)
{
    const char *hosts = getenv("TEST_HOSTS");
    if (job->is_crowded)
        use_first_cpu();
    else if (hosts)
        snprintf(pretended_host, sizeof pretended_host, "host%ld", rank % strtol(hosts, NULL, 10));
}

static void name_process(int rank)
{
    static char name[32];
    snprintf(name, sizeof name, "rank %d", rank);
    check_begin(name);
}

bool error_says(const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return strstr(vb_error(), text);
}

int job_arrivals(const struct rank *self)
{
    return self->counter->arrivals;
}

void job_arrive(const struct rank *self)
{
    self->counter->arrivals++;
}

void job_await(const struct rank *self, int total)
{
    while (job_arrivals(self) < total)
        usleep(2000);
}

static void run_rank(const struct job *job, const vb_group_options *options,
                     struct counter *counter)
{
    struct rank self = {.options = options, .argument = job->argument, .counter = counter};
    alarm(HANG_S);
    OK(vb_open(VB_OPTIONS(.timeout_ms = job->timeout_ms ? job->timeout_ms : LONG_TIMEOUT_MS,
                          .intake_bytes = job->intake_bytes),
               &self.ctx));
    OK(vb_group_join(self.ctx, options, &self.group));
    self.rank = vb_group_rank(self.group);
    name_process(self.rank);
    self.size = vb_group_size(self.group);
    job->run(&self);
    CHECK(vb_close(self.ctx) == 0 || job->may_close_badly);
}

void job_run_launched(void (*part)(const struct rank *self))
{
    run_rank(&(struct job){.run = part}, NULL, NULL);
}

static pid_t start_rank(const struct job *job, int rank, const char *folder,
                        struct counter *counter)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    name_process(rank);
    place_rank(job, rank);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_rank(job,
             VB_GROUP_OPTIONS(.rendezvous = folder, .key = "the key of a test's job", .rank = rank,
                              .ranks = job->size, .timeout_ms = LONG_TIMEOUT_MS),
             counter);
    exit(0);
}

/* After one failure the other ranks are killed, since they may wait for it in job_await(). */
static bool reap(const struct job *job, pid_t *pids)
{
    bool all_passed = true;
    for (int left = job->size - job->has_victim; left && all_passed;) {
        int status, rank = 0;
        pid_t pid = wait(&status);
        while (rank < job->size - 1 && pids[rank] != pid)
            rank++;
        pids[rank] = 0;
        if (job->has_victim && rank == job->victim)
            continue;
        left--;
        all_passed = pid > 0 && status == 0;
        if (!all_passed)
            fprintf(stderr, "rank %d of %d ended with status %#x\n", rank, job->size, status);
    }
    for (int rank = 0; rank < job->size; rank++)
        if (pids[rank] > 0 && kill(pids[rank], SIGKILL) == 0)
            waitpid(pids[rank], NULL, 0);
    return all_passed;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

bool job_run(struct job job)
{
    char folder[] = "/tmp/verbena-job-XXXXXX";
    pid_t pids[RANKS_MAX] = {0};
    struct counter *counter =
        mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (counter == MAP_FAILED || job.size > RANKS_MAX || !mkdtemp(folder))
        return false;
    fflush(NULL);
    for (int rank = 0; rank < job.size; rank++)
        pids[rank] = start_rank(&job, rank, folder, counter);
    bool all_passed = reap(&job, pids);
    munmap(counter, sizeof *counter);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return all_passed;
}
