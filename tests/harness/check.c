#include "check.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* These exist only in programs that link the library, and in fuzz targets. */
__attribute__((weak)) const char *vb_error(void);
__attribute__((weak)) const char *vb_error_id(void);
__attribute__((weak)) int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

static const char *process_name;

/* This thread's last check in a test, and its last check in a helper since then. */
static _Thread_local const char *volatile test_place, *volatile helper_place;

void check_note_test(const char *place)
{
    test_place = place;
    helper_place = NULL;
}

void check_note_helper(const char *place)
{
    helper_place = place;
}

struct report {
    struct iovec words[16];
    int count;
};

/* The list ends in NULL. */
static void add(struct report *report, const char *const *words)
{
    for (; *words; words++)
        report->words[report->count++] = (struct iovec){(void *)*words, strlen(*words)};
}

/* One write keeps the reports of a job's ranks apart. It is safe in a signal handler. */
static void print_failure(const char *place, const char *text, const char *const *cause)
{
    const char *name = process_name ? process_name : program_invocation_short_name;
    struct report report = {0};
    add(&report, (const char *[]){place, ": ", name, ": ", text, "\n", NULL});
    if (test_place && strcmp(test_place, place) != 0)
        add(&report, (const char *[]){"  the test's last check: ", test_place, "\n", NULL});
    add(&report, cause);
    if (writev(STDERR_FILENO, report.words, report.count) < 0)
        return;
}

static void on_timeout(int signal)
{
    (void)signal;
    const char *place = helper_place ? helper_place : test_place;
    print_failure(place ? place : "at the start", "timed out", (const char *[]){NULL});
    _exit(1);
}

void check_begin(const char *name)
{
    process_name = name;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timeout}, NULL);
}

void check_fail(const char *place, const char *format, ...)
{
    int error = errno;
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (vb_error && vb_error_id && *vb_error())
        print_failure(
            place, text,
            (const char *[]){"  vb_error(): [", vb_error_id(), "] ", vb_error(), "\n", NULL});
    else
        print_failure(place, text,
                      (const char *[]){error ? "  errno: " : NULL, strerror(error), "\n", NULL});
    if (LLVMFuzzerTestOneInput)
        abort(); /* libFuzzer saves the input only after a crash */
    _exit(1);
}

void check_equal(const char *place, const char *what, int64_t value, int64_t expected)
{
    if (value != expected)
        check_fail(place, "%s is %" PRId64 ", not %" PRId64, what, value, expected);
}

void check_range(const char *place, const char *what, int64_t value, int64_t low, int64_t high)
{
    if (value < low || value > high)
        check_fail(place, "%s is %" PRId64 ", not from %" PRId64 " to %" PRId64, what, value, low,
                   high);
}

void check_string(const char *place, const char *what, const char *text, const char *expected)
{
    if (!text || strcmp(text, expected) != 0)
        check_fail(place, "%s is '%s', not '%s'", what, text ? text : "(null)", expected);
}

void check_contains(const char *place, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        check_fail(place, "'%s' does not contain '%s'", text ? text : "(null)", part);
}

void check_bytes(const char *place, const char *what, const void *bytes, const void *expected,
                 size_t len)
{
    const uint8_t *got = bytes, *wanted = expected;
    for (size_t i = 0; i < len; i++)
        if (got[i] != wanted[i])
            check_fail(place, "byte %zu of %s is %#x, not %#x", i, what, got[i], wanted[i]);
}

int check_ok(const char *place, const char *call, int rc)
{
    if (rc < 0)
        check_fail(place, "%s failed with %d", call, rc);
    return rc;
}

void check_errno(const char *place, const char *call, int64_t rc, int error)
{
    if (rc != -1 || errno != error)
        check_fail(place, "%s gave %" PRId64 ", not -1 with errno '%s'", call, rc, strerror(error));
}
