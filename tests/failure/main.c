/*
 * usage: failure SCENARIO once|lasting    fail each call site in turn, once or from then on
 *        failure SCENARIO descriptors     raise that limit one by one, until it is enough
 *        failure SCENARIO                 run it once, and print how it went
 *
 * Every run must end, with clear errors or none, and leave nothing behind.
 */
#include "injection.h"
#include "leaks.h"
#include "scenarios.h"
#include "support/support.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RUNS_AT_ONCE = 8, /* most of their time is spent waiting */
    RUN_SECONDS = 60,
    DESCRIPTORS_MAX = 100,
    /* How a run ends, if all is in order. */
    FINISHED = 0,
    INJECTED = 10,
    CUT_SHORT
};

static const struct scenario *scenario;
static pthread_barrier_t start;

static void *run_first(void *result)
{
    pthread_barrier_wait(&start);
    *(bool *)result = scenario->first();
    return NULL;
}

static void *run_second(void *result)
{
    pthread_barrier_wait(&start);
    *(bool *)result = !scenario->second || scenario->second();
    return NULL;
}

/* Calls @prepare between the suite's own set-up and the scenario's. */
static bool run_scenario(void (*prepare)(void))
{
    char folder[256];
    pthread_t threads[2]; /* which exit, so that what the library keeps for each must go too */
    bool first, second;
    snprintf(folder, sizeof folder, "%s/job.XXXXXX", getenv("VERBENA_TMPDIR"));
    CHECK(mkdtemp(folder) && setenv("VERBENA_RENDEZVOUS", folder, 1) == 0);
    check_begin(scenario->name);
    const char *seconds = getenv("TEST_SECONDS");
    alarm(seconds ? strtoul(seconds, NULL, 10) : RUN_SECONDS);
    pthread_barrier_init(&start, NULL, 3);
    CHECK(pthread_create(&threads[0], NULL, run_first, &first) == 0);
    CHECK(pthread_create(&threads[1], NULL, run_second, &second) == 0);
    leaks_start();
    prepare();
    pthread_barrier_wait(&start);
    CHECK(pthread_join(threads[0], NULL) == 0 && pthread_join(threads[1], NULL) == 0);
    leaks_expect_none();
    return first && second;
}

static bool is_lasting;

static void arm(void)
{
    injection_arm(is_lasting);
}

static int run_with_injection(void)
{
    bool is_finished = run_scenario(arm);
    if (!is_finished && (!injection_has_fired() || (scenario->tries_again && !is_lasting)))
        FAIL("it did not come to its end:%s", scenario_errors());
    return injection_has_fired() ? INJECTED : FINISHED;
}

static void launch(int (*run)(void))
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0)
        _exit(run());
}

static int await_run(pid_t *pid)
{
    int status;
    CHECK((*pid = wait(&status)) > 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Start runs until they reach no new call site. A run that fails does not stop the others. */
static int fail_each_call_site(void)
{
    int running = 0, failures = 0;
    pid_t pid;
    injection_prepare();
    for (bool has_more = true; has_more || running; running--) {
        for (; has_more && running < RUNS_AT_ONCE; running++)
            launch(run_with_injection);
        int status = await_run(&pid);
        bool is_wrong = status != FINISHED && status != INJECTED;
        if (is_wrong)
            fprintf(stderr, "a run ended with status %d\n", status);
        has_more &= (is_wrong ? injection_report(pid) : status == INJECTED);
        failures += is_wrong;
    }
    printf("%u call sites were failed, and %d runs went wrong\n", injection_count(), failures);
    return failures || !injection_count();
}

static rlim_t descriptors;

static void lower_limit(void)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors, descriptors}) == 0);
}

static int run_short_of_descriptors(void)
{
    if (run_scenario(lower_limit))
        return FINISHED;
    CHECK_CONTAINS(scenario_errors(), "ulimit -n");
    return CUT_SHORT;
}

static int raise_descriptors(void)
{
    pid_t pid;
    int status = CUT_SHORT;
    for (descriptors = 3; status == CUT_SHORT && descriptors < DESCRIPTORS_MAX; descriptors++) {
        launch(run_short_of_descriptors);
        status = await_run(&pid);
    }
    printf("with %d descriptors, the run ended with status %d\n", (int)descriptors - 1, status);
    return status != FINISHED || descriptors == 4;
}

static void do_nothing(void)
{
}

static int run_as_it_is(void)
{
    bool is_finished = run_scenario(do_nothing);
    printf("%s%s\n", is_finished ? "finished" : "cut short", scenario_errors());
    return 0;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 2 && (scenario = scenario_find(argv[1])) && getenv("VERBENA_TMPDIR"));
    CHECK(setenv("VERBENA_JOIN_TIMEOUT_MS", "2000", 1) == 0);
    CHECK(setenv("VERBENA_TIMEOUT_MS", "2000", 1) == 0 && setenv("VERBENA_SPIN_US", "0", 1) == 0);
    if (argc == 2)
        return run_as_it_is();
    if (!strcmp(argv[2], "descriptors"))
        return raise_descriptors();
    is_lasting = !strcmp(argv[2], "lasting");
    CHECK(is_lasting || !strcmp(argv[2], "once"));
    scenario_attempts = is_lasting ? 1 : 4;
    return fail_each_call_site();
}
