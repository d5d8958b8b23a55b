/* Time, and what this process holds. */
#ifndef SUPPORT_MEASURE_H
#define SUPPORT_MEASURE_H

#include <stddef.h>
#include <stdint.h>

/* How late a deadline may be seen to pass on a busy machine: less than the default timeout. */
#define LATENESS_MS 7000

int64_t now_ms(void);
void sleep_ms(int ms);

/* Zeroed memory. The test fails if there is none. */
__attribute__((returns_nonnull)) void *allocate(size_t bytes);

int64_t heap_bytes(void);
int mapping_count(void);
int descriptor_count(void);
int thread_count(void);

#endif
