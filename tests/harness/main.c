/* The main() of every test program. It selects tests and forks for each, and cmocka reports. */
#include "harness.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static const char usage[] =
    "usage: %s [--list | --no-fork] [PATTERN...]\n"
    "Run the tests that match a PATTERN, or all. A PATTERN is a glob for the name of a test, or\n"
    "of its source file without \".c\". ^PATTERN excludes tests. $TEST_ONLY narrows the choice.\n"
    "  --list     print their names\n"
    "  --no-fork  run them in this process, for a debugger\n";

enum {
    TESTS_MAX = 1024,
    WRONG_USAGE = 2,
    SKIPPED = 77
};

const char *role_argument;

static struct test_entry *entries, **entries_end = &entries;
static const struct test_entry *current;

/* cmocka replaces these handlers. A test gets the original ones, which may be a sanitizer's. */
static const int crash_signals[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
static struct sigaction crash_actions[COUNT(crash_signals)];

void test_register(struct test_entry *entry)
{
    *entries_end = entry;
    entries_end = &entry->next;
}

const char *role_name(void (*run)(void))
{
    for (const struct test_entry *entry = entries; entry; entry = entry->next)
        if (entry->kind == TEST_ROLE && entry->run == run)
            return entry->name;
    FAIL("a peer must be defined with ROLE()");
}

/* tools/run-tests looks for this prefix. */
void test_skip(const char *reason)
{
    printf("[  SKIPPED ] %s: %s\n", current->name, reason);
    fflush(stdout);
    _exit(SKIPPED);
}

static void run_hooks(enum test_kind kind)
{
    for (const struct test_entry *entry = entries; entry; entry = entry->next)
        if (entry->kind == kind)
            entry->run();
}

static void run_here(const struct test_entry *entry)
{
    current = entry;
    check_begin(entry->name);
    run_hooks(TEST_SETUP);
    entry->run();
    run_hooks(TEST_TEARDOWN);
}

static void run_in_a_child(void **state)
{
    int status;
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (size_t i = 0; i < COUNT(crash_signals); i++)
            sigaction(crash_signals[i], &crash_actions[i], NULL);
        run_here(*state);
        exit(0);
    }
    CHECK(pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid);
    if (WIFSIGNALED(status))
        fprintf(stderr, "the test was killed: %s\n", strsignal(WTERMSIG(status)));
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
        skip();
    if (status)
        fail();
}

static int run_role(const char *name, const char *argument)
{
    role_argument = argument ? argument : "";
    for (const struct test_entry *entry = entries; entry; entry = entry->next)
        if (entry->kind == TEST_ROLE && strcmp(entry->name, name) == 0) {
            run_here(entry);
            return 0;
        }
    fprintf(stderr, "there is no role called %s\n", name);
    return WRONG_USAGE;
}

static bool matches(const struct test_entry *entry, const char *pattern)
{
    char file[256];
    const char *base = basename(entry->file);
    snprintf(file, sizeof file, "%.*s", (int)strcspn(base, "."), base);
    return entry->kind == TEST_CASE &&
           (!fnmatch(pattern, entry->name, 0) || !strcmp(pattern, file));
}

/* Returns false if a pattern matches no test. */
static bool select_tests(char *const *patterns)
{
    for (struct test_entry *entry = entries; entry; entry = entry->next)
        entry->is_selected = entry->kind == TEST_CASE && (!*patterns || **patterns == '^');
    for (; *patterns; patterns++) {
        bool excludes = **patterns == '^', has_match = false;
        for (struct test_entry *entry = entries; entry; entry = entry->next)
            if (matches(entry, *patterns + excludes)) {
                entry->is_selected = !excludes;
                has_match = true;
            }
        if (!has_match) {
            fprintf(stderr, "no test matches %s\n", *patterns);
            return false;
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    const char *option = argc > 1 && argv[1][0] == '-' ? argv[1] : "";
    if (strcmp(option, "--role") == 0 && argc > 2)
        return run_role(argv[2], argv[3]);
    bool lists = strcmp(option, "--list") == 0, runs_here = strcmp(option, "--no-fork") == 0;
    if ((*option && !lists && !runs_here) || !select_tests(argv + 1 + !!*option)) {
        fprintf(stderr, usage, program_invocation_short_name);
        return WRONG_USAGE;
    }

    static struct CMUnitTest tests[TESTS_MAX];
    size_t count = 0;
    const char *only = getenv("TEST_ONLY");
    for (struct test_entry *entry = entries; entry; entry = entry->next) {
        CHECK(count < TESTS_MAX);
        if (entry->is_selected && (!only || !*only || matches(entry, only)))
            tests[count++] = (struct CMUnitTest){entry->name, run_in_a_child, NULL, NULL, entry};
    }
    if (!count) {
        puts("no test is selected");
        return SKIPPED;
    }

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], NULL, &crash_actions[i]);
    if (!*option)
        return _cmocka_run_group_tests(program_invocation_short_name, tests, count, NULL, NULL) !=
               0;
    for (size_t i = 0; i < count; i++) {
        puts(tests[i].name);
        if (runs_here)
            run_here(tests[i].initial_state);
    }
    return 0;
}
