/*
 * Start the ranks of one seeded run, inject faults while they work, and check the result.
 * tests/model/seeds runs it in a fabric whose hosts are node-a to node-d, or with no fabric.
 *
 * usage: model SEED rails|cards|mixed ib|roce|iwarp DIRECTORY
 *        model SEED native shm|tcp DIRECTORY
 */
#include "random.h"
#include "run.h"
#include "support/broken_sockets.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FAULTS = 8,
    BREAK_MS = 20,   /* for a signal to be handled */
    HANG_MS = 90000, /* without a line of history: several timeouts */
};

enum plan {
    NO_FAULTS,
    SHORT_FAULTS,
    KILL,
};

struct run *run;
static pid_t launchers[RANKS_MAX];
static int running, victim = -1;
static bool is_native, is_mixed;

static void map_run(int fd, int rank)
{
    run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    NEED(run != MAP_FAILED);
    model = &run->model;
    report_start(&run->history, rank);
}

/* The child is killed when this process ends. */
static pid_t spawn(const char *const argv[])
{
    pid_t pid = fork();
    NEED(pid >= 0);
    if (pid)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(argv[0], (char *const *)argv);
    _exit(127);
}

static void start_rank(int rank, int fd)
{
    char self[PATH_MAX], rank_text[16], fd_text[16];
    NEED(realpath("/proc/self/exe", self));
    snprintf(rank_text, sizeof rank_text, "%d", rank);
    snprintf(fd_text, sizeof fd_text, "%d", fd);
    const char *here[] = {self, "--rank", rank_text, fd_text, NULL};
    const char *there[] = {"verbena", "run", "--host", run->ranks[rank].host,
                           "--",      self,  "--rank", rank_text,
                           fd_text,   NULL};
    launchers[rank] = spawn(is_native ? here : there);
    running++;
}

static void reap(int rank)
{
    int status;
    if (!launchers[rank] || waitpid(launchers[rank], &status, WNOHANG) <= 0)
        return;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    launchers[rank] = 0;
    running--;
    if (code == EXIT_BROKEN || code == EXIT_CANNOT_RUN)
        exit(code);
    if (rank == victim && code == 128 + SIGKILL) {
        model->ranks[rank].is_dead = true;
        note("rank %d is dead", rank);
    } else if (code) {
        report(RULE_CRASH, subject("rank %d:", rank), "it ended with status %d", code);
        exit(EXIT_CANNOT_RUN);
    }
}

/* Let a millisecond pass. */
static void watch(void)
{
    static unsigned last_count, still_ms;
    usleep(1000);
    for (int rank = 0; rank < model->size; rank++)
        reap(rank);
    unsigned count = run->history.count;
    still_ms = count == last_count ? still_ms + 1 : 0;
    last_count = count;
    if (still_ms < HANG_MS)
        return;
    for (int rank = 0; rank < model->size; rank++)
        print_history(subject("rank %d:", rank), 12);
    report(RULE_PROGRESS, "the run", "has stopped; above are the last calls of each rank");
    exit(EXIT_CANNOT_RUN);
}

static void inject(const char *spec)
{
    int status;
    note("%s", spec);
    pid_t pid = spawn((const char *[]){"verbena", "fault", spec, NULL});
    NEED(waitpid(pid, &status, 0) == pid && status == 0);
    const char *standing = getenv("TEST_STANDING_FAULT");
    if (standing && strcmp(spec, "clear") == 0)
        inject(standing);
}

static void cut_a_path(void)
{
    char spec[64], cure[64] = "clear";
    const char *host = run->ranks[pick(model->size)].host;
    const char *other = run->ranks[pick(model->size)].host;
    unsigned rail = one_in(3), hold_ms = one_in(6) ? 600 : 10 + pick(80);
    if (is_mixed && !strcmp(host, "node-c")) { /* It has no card. */
        snprintf(spec, sizeof spec, "partition node-a %s", host);
    } else if (one_in(3) && strcmp(host, other) != 0) {
        snprintf(spec, sizeof spec, "partition %s %s", host, other);
    } else {
        unsigned card = model->has_two_cards ? rail : 0, port = 1 + rail - card;
        snprintf(spec, sizeof spec, "port-down %s/mlx5_%u:%u", host, card, port);
        snprintf(cure, sizeof cure, "port-up %s/mlx5_%u:%u", host, card, port);
    }
    model->faults++;
    inject(spec);
    while (hold_ms--)
        watch();
    inject(cure);
    model->faults++;
}

static void break_sockets(void)
{
    int rank = (int)pick(model->size);
    if (!launchers[rank] || model->ranks[rank].is_closing || rank == victim)
        return;
    model->faults++;
    note("reset TCP connections of rank %d", rank);
    kill(run->ranks[rank].pid, BREAK_SOCKETS);
    for (int ms = 0; ms < BREAK_MS; ms++)
        watch();
    model->faults++;
}

/* Shared memory has no path that can fail. */
static void inject_random_fault(void)
{
    if (model->has_tcp && (is_native || one_in(2)))
        break_sockets();
    else if (!is_native)
        cut_a_path();
}

/* Faults are tied to steps, not to the clock, so that a slow machine sees as many. */
static void disturb(enum plan plan)
{
    int pacer = (int)pick(model->size);
    unsigned kill_at = plan == KILL ? pick(FAULTS) : FAULTS;
    for (unsigned i = 0; i < FAULTS; i++) {
        unsigned step = 1 + i * (STEPS / FAULTS) + pick(STEPS / FAULTS - 1);
        while (run->ranks[pacer].step < step)
            watch();
        if (i == kill_at) {
            /* A rank that has been reaped may have given its process id to another. */
            int rank = (pacer + 1 + (int)pick(model->size - 1)) % model->size;
            if (model->ranks[rank].is_closing)
                continue;
            victim = rank;
            note("kill -9 rank %d", victim);
            kill(run->ranks[victim].pid, SIGKILL);
        } else if (plan == SHORT_FAULTS || one_in(3)) {
            inject_random_fault();
        }
    }
}

static void pair_ranks(void)
{
    for (int a = 0; a < model->size; a++)
        for (int b = a + 1; b < model->size; b++)
            for (int end = 0; end < 2; end++) {
                struct side *side = &model->sides[model->side_count++];
                side->rank = end ? b : a;
                side->peer = end ? a : b;
                side->is_connected = true; /* Ranks wait for a path. */
            }
    for (int id = 0; id < SIDES_MAX; id++)
        model->sides[id].id = id;
}

/* Two ranks on one host share an XRC domain, or memory. */
static void place_ranks(void)
{
    int hosts = model->size - (one_in(3) || is_mixed);
    for (int rank = 0; rank < model->size; rank++) {
        char *host = run->ranks[rank].host;
        if (is_native)
            snprintf(host, sizeof run->ranks[rank].host, "127.0.0.1");
        else
            snprintf(host, sizeof run->ranks[rank].host, "node-%c", 'a' + rank % hosts);
    }
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "--rank") == 0) {
        int rank = (int)strtol(argv[2], NULL, 10);
        map_run((int)strtol(argv[3], NULL, 10), rank);
        allow_broken_sockets(run->seed + rank);
        rank_run(rank);
        return 0;
    }
    if (argc != 5) {
        fprintf(stderr, "usage: model SEED rails|cards|mixed|native LINK DIRECTORY\n");
        return EXIT_CANNOT_RUN;
    }
    int fd = memfd_create("model", 0);
    NEED(fd >= 0 && ftruncate(fd, sizeof *run) == 0);
    map_run(fd, -1);
    run->seed = strtoull(argv[1], NULL, 10);
    NEED(snprintf(run->rendezvous, sizeof run->rendezvous, "%s", argv[4]) <
         (int)sizeof run->rendezvous);
    random_start(run->seed, RANKS_MAX, 0);

    static const enum plan plans[] = {NO_FAULTS, SHORT_FAULTS, KILL, SHORT_FAULTS, KILL};
    enum plan plan = plans[run->seed % COUNT(plans)];
    is_native = strcmp(argv[2], "native") == 0;
    is_mixed = strcmp(argv[2], "mixed") == 0;
    model->has_tcp = is_mixed || strcmp(argv[3], "tcp") == 0;
    model->size = 3 + (pick(2) || is_mixed);
    model->is_harsh = plan == KILL;
    model->has_two_cards = strcmp(argv[2], "cards") == 0;
    model->is_strict = getenv("VERBENA_STRICT");
    model->is_iwarp = strcmp(argv[3], "iwarp") == 0;
    pair_ranks();
    place_ranks();
    for (int rank = 0; rank < model->size; rank++)
        start_rank(rank, fd);
    if (plan != NO_FAULTS)
        disturb(plan);
    while (running)
        watch();
    model_check_closes();

    unsigned messages = 0, puts = 0;
    for (int id = 0; id < model->side_count; id++) {
        messages += model->sides[id].received;
        puts += model->sides[id].puts_accepted;
    }
    printf("%d ranks, %d connections, %u messages, %u puts, %u faults%s\n", model->size,
           model->side_count / 2, messages, puts, model->faults / 2, victim < 0 ? "" : ", 1 kill");
    return 0;
}
