/*
 * The integration suite's harness. It knows the library only through <verbena.h>, so the same
 * tests run on the software fabric, on the kernel's drivers and on cards.
 *
 * Each test runs in a process of its own, under one deadline. It either holds both ends of a
 * connection (a pair), or starts peers: further processes that each play a role.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include "harness/check.h"
#include "harness/ends.h"
#include "harness/measure.h"
#include "harness/pattern.h"
#include "harness/peers.h"

#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* A function that a process of the suite can be started to run. */
struct part {
    struct part *next;
    const char *name;
    const char *file; /* names the suite of a test; NULL for a role */
    void (*run)(void);
};

void part_register(struct part *part);

#define PART_(name, file)                                          \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        static struct part part = {NULL, #name, file, name};       \
        part_register(&part);                                      \
    }                                                              \
    static void name(void)
#define TEST(name) PART_(name, __FILE__)
#define ROLE(name) PART_(name, NULL)

/* The name of the part that @run is. */
const char *part_name(void (*run)(void));

/* This host as its peers dial it: TEST_HOST, by default the loopback address. */
const char *own_host(void);

/* TEST_SEED, by default 1. */
uint64_t test_seed(void);

/* One of three figures, as TEST_SCALE is "small" (emulated machines), unset or "large". */
size_t scaled(size_t small, size_t usual, size_t large);

/* Give this process @seconds from now, in place of the usual deadline. */
void allow_seconds(unsigned seconds);

/* Shorten VERBENA_TIMEOUT_MS for contexts and peers that start from now on, and give its value. */
int be_impatient(void);

#endif
