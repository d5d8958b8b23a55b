/* Checks that work in any thread or process. A failure ends the process, and so the test. */
#ifndef HARNESS_CHECK_H
#define HARNESS_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#define TEXT_(line) #line
#define AT_(line) __FILE__ ":" TEXT_(line)

/* The check under way, which is what a failure or a missed deadline reports. */
void check_at(const char *place);
#define HERE() check_at(AT_(__LINE__))

__attribute__((noreturn, format(printf, 1, 2))) void check_fail(const char *format, ...);
#define FAIL(...) (HERE(), check_fail(__VA_ARGS__))

#define CHECK(condition) (HERE(), (condition) ? (void)0 : FAIL("%s is false", #condition))

void check_range(const char *what, int64_t value, int64_t low, int64_t high);
void check_equal(const char *what, int64_t value, int64_t expected);
#define CHECK_EQ(value, expected) (HERE(), check_equal(#value, value, expected))
#define CHECK_RANGE(value, low, high) (HERE(), check_range(#value, value, low, high))

/* A call of the library succeeds, and this gives its result; or it fails with @code. */
int check_ok(const char *call, int rc);
void check_code(const char *call, int rc, int code);
#define OK(call) (HERE(), check_ok(#call, call))
#define FAILS(call, code) (HERE(), check_code(#call, call, code))

void check_says(const char *text, const char *part);
#define SAYS(text, part) (HERE(), check_says(text, part))

/* Name this process in reports, and end it with one when SIGALRM comes. */
void check_begin(const char *name);

#endif
