/*
 * The checks of every test program. They work in any thread or process: a failed check prints its
 * place and the values, and ends the process.
 */
#ifndef HARNESS_CHECK_H
#define HARNESS_CHECK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FAIL(...) check_fail(PLACE_, __VA_ARGS__)
#define CHECK(condition) (HERE(), (condition) ? (void)0 : FAIL("%s is false", #condition))

/* Integers. The range includes both bounds. */
#define CHECK_EQ(value, expected) (HERE(), check_equal(PLACE_, #value, value, expected))
#define CHECK_RANGE(value, low, high) (HERE(), check_range(PLACE_, #value, value, low, high))

/* Strings and bytes. */
#define CHECK_STR(text, expected) (HERE(), check_string(PLACE_, #text, text, expected))
#define CHECK_CONTAINS(text, part) (HERE(), check_contains(PLACE_, text, part))
#define CHECK_MEM(bytes, expected, len) (HERE(), check_bytes(PLACE_, #bytes, bytes, expected, len))

/* A call's result is not negative, and OK() returns it; or it is @code; or -1 with that errno. */
#define OK(call) (HERE(), check_ok(PLACE_, #call, call))
#define FAILS(call, code) (HERE(), check_equal(PLACE_, #call, call, code))
#define FAILS_ERRNO(call, error) (HERE(), check_errno(PLACE_, #call, call, error))

/*
 * Record this line, as every check does. A timeout reports the last line recorded. Helpers that are
 * compiled with TEST_SUPPORT record theirs separately, so that a report also has the test's line.
 */
#ifdef TEST_SUPPORT
#define HERE() check_note_helper(PLACE_)
#else
#define HERE() check_note_test(PLACE_)
#endif

/* Name this process in reports, and make SIGALRM fail it as timed out. */
void check_begin(const char *name);

/* The rest serves the macros. */
#define QUOTE_(line) #line
#define AT_LINE_(line) __FILE__ ":" QUOTE_(line)
#define PLACE_ AT_LINE_(__LINE__)

void check_note_test(const char *place);
void check_note_helper(const char *place);
__attribute__((noreturn, format(printf, 2, 3))) void check_fail(const char *place,
                                                                const char *format, ...);
void check_equal(const char *place, const char *what, int64_t value, int64_t expected);
void check_range(const char *place, const char *what, int64_t value, int64_t low, int64_t high);
void check_string(const char *place, const char *what, const char *text, const char *expected);
void check_contains(const char *place, const char *text, const char *part);
void check_bytes(const char *place, const char *what, const void *bytes, const void *expected,
                 size_t len);
int check_ok(const char *place, const char *call, int rc);
void check_errno(const char *place, const char *call, int64_t rc, int error);

#endif
