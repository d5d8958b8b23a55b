/* Two processes, for programs that have no launcher. */
#ifndef BENCH_PAIR_H
#define BENCH_PAIR_H

#include "harness.h"

#include <netinet/in.h>

/* 0 in the process that measures and prints, and 1 in the other. */
extern int pair_rank;

/* If set, it is called while one process waits for the other. */
extern void (*pair_progress)(void);

/*
 * Fork, and pin rank 0 to the first of @cpus, "A,B", and rank 1 to the second. For two hosts, run
 * the program twice instead: with "listen" it prints a port, and the other gives "HOST:PORT".
 */
void pair_start(const char *cpus);

/* Pin this thread to the first of @cpus, or if @which is 1 to the second. */
void pair_pin(const char *cpus, int which);

/* The address at which the other process reaches this one. */
struct in_addr pair_own_address(void);

/* Give @out to the other process, and take what it gives. */
void pair_swap(const void *out, size_t out_len, void *in, size_t in_len);

uint64_t pair_max(uint64_t value);

/* Measure each of the comma-separated @names. @patterns ends with one that has no name. */
void pair_measure(const struct harness *patterns, char *names, size_t size, uint64_t time_ms);

#endif
