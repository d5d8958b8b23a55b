/* One library's two ends, both in this thread, for callgrind to count. */
#ifndef BENCH_COUNT_H
#define BENCH_COUNT_H

void count_connect(void);

/* Send 8 bytes from end @from, 0 or 1, and receive them at the other. */
void count_message(int from);

/* Let both ends catch up on what they would do while waiting, such as reaping completions. */
void count_catch_up(void);

#endif
