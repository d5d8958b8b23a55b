/*
 * How every C test is written. A program is a list of TEST()s, and main.c supplies its main():
 *
 *     TEST(a_port_with_no_listener_is_refused)
 *     {
 *         FAILS(vb_connect(ctx, target, NULL, &ep), VB_EREFUSED);
 *         CHECK_STR(vb_error_id(), "no-listener");
 *     }
 *
 * Each test runs in a process of its own, so it starts with fresh globals.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include "check.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define TEST(name) TEST_ENTRY_(TEST_CASE, name)

/* The code of another process that a test starts, as `PROGRAM --role NAME [ARGUMENT]`. */
#define ROLE(name) TEST_ENTRY_(TEST_ROLE, name)

/* These run before each test or role of the program, and after each that passes, in link order. */
#define SETUP(name) TEST_ENTRY_(TEST_SETUP, name)
#define TEARDOWN(name) TEST_ENTRY_(TEST_TEARDOWN, name)

/* End this test as skipped. CI fails on a skip. */
_Noreturn void test_skip(const char *reason);

/* In a role, its ARGUMENT or "". In a test, NULL. */
extern const char *role_argument;

/* The name of the ROLE() that @run is. */
const char *role_name(void (*run)(void));

/* Run `verbena fault` on the enclosing fabric. "clear" keeps the fault in TEST_STANDING_FAULT. */
__attribute__((format(printf, 1, 2))) void fault(const char *format, ...);

/* The rest serves the macros. */
struct test_entry {
    enum test_kind {
        TEST_CASE,
        TEST_ROLE,
        TEST_SETUP,
        TEST_TEARDOWN
    } kind;
    const char *name, *file;
    void (*run)(void);
    struct test_entry *next;
    bool is_selected;
};

void test_register(struct test_entry *entry);

#define TEST_ENTRY_(kind, name)                                                      \
    static void name(void);                                                          \
    __attribute__((constructor)) static void register_##name(void)                   \
    {                                                                                \
        static struct test_entry entry = {kind, #name, __FILE__, name, NULL, false}; \
        test_register(&entry);                                                       \
    }                                                                                \
    static void name(void)

#endif
