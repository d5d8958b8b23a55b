/* Tests that pass, fail and skip on purpose, for selftest.sh. */
#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static int setups;

SETUP(count_setups)
{
    setups++;
}

TEARDOWN(print_teardown)
{
    puts("torn down");
}

TEST(passes_every_check)
{
    CHECK_EQ(setups, 1);
    CHECK_RANGE(-1, -1, 1);
    CHECK_STR("ab", "ab");
    CHECK_CONTAINS("abc", "b");
    CHECK_MEM("ab", "ac", 1);
    CHECK_EQ(OK(7), 7);
    FAILS_ERRNO(close(-1), EBADF);
}

TEST(passes_with_fresh_globals)
{
    CHECK_EQ(setups, 1);
}

TEST(skips)
{
    test_skip("it needs a unicorn");
}

static void *fail_now(void *unused)
{
    CHECK(unused);
    return NULL;
}

TEST(fails_in_a_thread)
{
    pthread_t thread;
    pthread_create(&thread, NULL, fail_now, NULL);
    pthread_join(thread, NULL);
}

TEST(fails_by_a_signal)
{
    raise(SIGKILL);
}

TEST(fails_by_a_timeout)
{
    raise(SIGALRM);
}

/* Fails the check that the argument names. */
ROLE(fail_check)
{
    CHECK_EQ(strcmp(role_argument, "eq") == 0, 0);
    CHECK_RANGE(strcmp(role_argument, "range") == 0, -1, 0);
    CHECK_STR(strcmp(role_argument, "str") == 0 ? "ab" : "a", "a");
    CHECK_CONTAINS(strcmp(role_argument, "contains") == 0 ? NULL : "a", "a");
    CHECK_MEM("ab", "ac", strcmp(role_argument, "mem") == 0 ? 2 : 1);
    OK(strcmp(role_argument, "ok") == 0 ? -1 : 0);
    FAILS_ERRNO(close(-1), strcmp(role_argument, "errno") == 0 ? EIO : EBADF);
}
