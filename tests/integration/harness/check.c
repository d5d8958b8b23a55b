#include "harness/harness.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static const char *process_name = "integration";

/* The latest place in a test, and then those in the harness since. */
static const char *_Atomic test_place = "the start", *_Atomic harness_place = "";

void check_at(const char *place)
{
    bool is_harness = strstr(place, "/harness/");
    if (!is_harness)
        atomic_store_explicit(&test_place, place, memory_order_relaxed);
    atomic_store_explicit(&harness_place, is_harness ? place : "", memory_order_relaxed);
}

static void say(const char *text)
{
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        _exit(1);
}

static _Noreturn void report(const char *what)
{
    const char *words[] = {process_name, " at ", test_place, " ", harness_place, ": ", what, "\n"};
    for (size_t i = 0; i < COUNT(words); i++)
        say(words[i]);
    _exit(1);
}

static void on_deadline(int signal)
{
    (void)signal;
    report("the deadline passed");
}

void check_begin(const char *name)
{
    process_name = name;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_deadline}, NULL);
}

void check_fail(const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    report(text);
}

void check_range(const char *what, int64_t value, int64_t low, int64_t high)
{
    if (value < low || value > high)
        check_fail("%s is %" PRId64 ", not from %" PRId64 " to %" PRId64, what, value, low, high);
}

void check_equal(const char *what, int64_t value, int64_t expected)
{
    if (value != expected)
        check_fail("%s is %" PRId64 ", not %" PRId64, what, value, expected);
}

int check_ok(const char *call, int rc)
{
    if (rc < 0)
        check_fail("%s gave %d [%s]: %s", call, rc, vb_error_id(), vb_error());
    return rc;
}

void check_code(const char *call, int rc, int code)
{
    if (rc != code)
        check_fail("%s gave %d, not %d (%s); the last failure: %s", call, rc, code,
                   vb_strerror(code), vb_error());
}

void check_says(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        check_fail("'%s' does not say '%s'", text ? text : "(null)", part);
}
