#include "run/job.h"

#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GRACE_SECONDS = 2 /* between SIGTERM and SIGKILL */
};

static const int awaited_signals[] = {SIGCHLD, SIGALRM, SIGHUP,  SIGINT,
                                      SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

struct supervisor {
    const struct job *job;
    pid_t *pids; /* by rank; 0 once reaped */
    unsigned running;
    int status;
    bool ending;
    sigset_t received, original_mask;
};

static void signal_all(const struct supervisor *supervisor, int number)
{
    for (unsigned rank = 0; rank < supervisor->job->size; rank++)
        if (supervisor->pids[rank])
            kill(supervisor->pids[rank], number);
}

static void end_job(struct supervisor *supervisor, int status)
{
    supervisor->status = status;
    supervisor->ending = true;
    signal_all(supervisor, SIGTERM);
    signal_all(supervisor, SIGCONT);
    alarm(GRACE_SECONDS);
}

static bool is_on_path(const char *name)
{
    const char *folder = getenv("PATH");
    for (folder = folder ? folder : "/bin:/usr/bin";; folder++) {
        char path[PATH_MAX];
        int len = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s%s%s", len, folder, len ? "/" : "", name);
        if (access(path, F_OK) == 0)
            return true;
        folder += len;
        if (!*folder)
            return false;
    }
}

static _Noreturn void exec_rank(const struct supervisor *supervisor, unsigned rank, pid_t parent)
{
    const struct job *job = supervisor->job;
    /* The launcher cannot forward SIGKILL, so have the kernel kill this rank when it dies. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent || !job->prepare(rank, job->context))
        _exit(RUN_FAILED);
    if (rank > 0 && !freopen("/dev/null", "r", stdin))
        _exit(RUN_FAILED);
    sigprocmask(SIG_SETMASK, &supervisor->original_mask, NULL);
    execvp(job->command[0], job->command);
    int error = errno;
    /* execvp() gives EACCES for a missing command too, if any folder of PATH cannot be searched. */
    if (error == EACCES && !strchr(job->command[0], '/') && !is_on_path(job->command[0]))
        error = ENOENT;
    cli_fail("cannot run %s: %s", job->command[0], strerror(error));
    _exit(error == ENOENT ? RUN_NOT_FOUND : RUN_CANNOT_EXECUTE);
}

static void start_ranks(struct supervisor *supervisor)
{
    pid_t parent = getpid();
    for (unsigned rank = 0; rank < supervisor->job->size; rank++) {
        pid_t pid = fork();
        if (pid == 0)
            exec_rank(supervisor, rank, parent);
        if (pid < 0) {
            cli_fail("cannot start rank %u: %s", rank, strerror(errno));
            end_job(supervisor, RUN_FAILED);
            return;
        }
        supervisor->pids[rank] = pid;
        supervisor->running++;
    }
}

/* Report how a rank ended, as a shell would, and that the other ranks are being stopped. */
static void report_failure(const struct supervisor *supervisor, unsigned rank, int wait_status)
{
    const struct job *job = supervisor->job;
    const char *suffix = supervisor->running ? "; ending the job" : "";
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    if (number == SIGPIPE || (number && sigismember(&supervisor->received, number)))
        return;
    if (number && job->size == 1)
        cli_fail("%s was killed by signal %d (%s)", job->command[0], number, strsignal(number));
    else if (number)
        cli_fail("rank %u was killed by signal %d (%s)%s", rank, number, strsignal(number), suffix);
    else if (job->size > 1)
        cli_fail("rank %u exited with status %d%s", rank, WEXITSTATUS(wait_status), suffix);
}

static void reap(struct supervisor *supervisor)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        unsigned rank = 0;
        while (rank < supervisor->job->size && supervisor->pids[rank] != pid)
            rank++;
        if (rank == supervisor->job->size)
            continue;
        supervisor->pids[rank] = 0;
        supervisor->running--;
        if (status == 0 || supervisor->ending)
            continue;
        report_failure(supervisor, rank, status);
        end_job(supervisor, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }
    supervisor->job->reaped();
}

static void handle_signal(struct supervisor *supervisor, const siginfo_t *info)
{
    int number = info->si_signo;
    if (number == SIGCHLD) {
        reap(supervisor);
    } else if (number == SIGALRM && supervisor->ending) {
        signal_all(supervisor, SIGKILL);
    } else {
        sigaddset(&supervisor->received, number);
        /* A signal from the terminal has already reached the whole process group. */
        if (info->si_code != SI_KERNEL || (number != SIGINT && number != SIGQUIT))
            signal_all(supervisor, number);
    }
}

/* Kill the orphans that we have adopted, except those that left the session. Returns how many. */
static unsigned kill_orphans(void)
{
    char word[16];
    unsigned killed = 0;
    FILE *children = fopen("/proc/thread-self/children", "re");
    while (children && fscanf(children, "%15s", word) == 1) {
        pid_t pid = strtol(word, NULL, 10);
        if (pid > 0 && getsid(pid) == getsid(0) && waitpid(pid, NULL, WNOHANG) == 0 &&
            kill(pid, SIGKILL) == 0)
            killed += waitpid(pid, NULL, 0) == pid;
    }
    if (children)
        fclose(children);
    return killed;
}

int job_run(const struct job *job)
{
    struct supervisor supervisor = {.job = job, .pids = calloc(job->size, sizeof(pid_t))};
    sigset_t awaited;
    if (!supervisor.pids) {
        cli_fail("out of memory");
        return RUN_FAILED;
    }
    sigemptyset(&supervisor.received);
    sigemptyset(&awaited);
    for (size_t i = 0; i < sizeof awaited_signals / sizeof *awaited_signals; i++)
        sigaddset(&awaited, awaited_signals[i]);
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, there would be no status to wait for */
    sigprocmask(SIG_BLOCK, &awaited, &supervisor.original_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    start_ranks(&supervisor);
    while (supervisor.running) {
        siginfo_t info;
        if (sigwaitinfo(&awaited, &info) > 0)
            handle_signal(&supervisor, &info);
    }
    /* A rank may be a script, whose programs would otherwise wait for the others for ever. */
    while (supervisor.ending && job->size > 1 && kill_orphans())
        continue;
    free(supervisor.pids);
    return supervisor.status;
}
