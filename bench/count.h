/* Both endpoints of one library, in one thread, so that callgrind can count their instructions. */
#ifndef BENCH_COUNT_H
#define BENCH_COUNT_H

void count_connect(void);

enum {
    COUNT_WINDOW = 16
};

/* Send @count messages of 8 bytes from end @from, 0 or 1, and receive them at the other. */
typedef void count_messages(int from, int count);

/* The ways of doing so that the library has. The last has no name. */
extern const struct count_style {
    const char *name;
    count_messages *messages;
    int at_once;
} count_styles[];

/* Make progress at both ends, as a waiting program would: reap completions, for example. */
void count_progress(void);

#endif
