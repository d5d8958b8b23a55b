/*
 * Hardware watchpoints, through perf_event_open(). A watchpoint records whether the thread that set
 * it touches a few bytes. The kernel may refuse: in a container, or if perf_event_paranoid > 2.
 */
#ifndef FABRIC_BASE_WATCHPOINT_H
#define FABRIC_BASE_WATCHPOINT_H

#include <stdint.h>

enum {
    MAX_WATCHPOINTS = 4
};

struct watchpoint;

/* Watch the first bytes, up to 8, of the buffer from @start to @end; or return NULL. */
struct watchpoint *watchpoint_set(uintptr_t start, uintptr_t end);

/* The address of the code that has touched the bytes since the last call, or 0. For any thread. */
uintptr_t watchpoint_take(struct watchpoint *watchpoint);
void watchpoint_clear(struct watchpoint *watchpoint);

struct code_text {
    char text[128];
};

/* "FILE+0xOFFSET", as addr2line takes it; lasts until the end of the full expression. */
#define CODE_TEXT(address) (code_format(address).text)
struct code_text code_format(uintptr_t address);

/* Ignore this thread's touches between these two calls, which are the fabric's. They may nest. */
void watchpoints_pause(void);
void watchpoints_resume(void);

void watchpoints_after_fork(void);

#endif
