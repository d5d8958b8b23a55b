/*
 * Messages for callgrind to count. The software fabric delivers inside the call that sends, so
 * with both ends in one thread no poll is empty.
 *
 * usage: valgrind --tool=callgrind --toggle-collect=counted_messages bench_count_LIBRARY MESSAGES
 * STYLE
 */
#include "count.h"

#include <stdlib.h>
#include <string.h>

enum {
    WARM_UP_MESSAGES = 4096
};

static const struct count_style *style = count_styles;

static void exchange(long messages)
{
    for (long i = 0; i < messages / style->at_once; i++)
        style->messages(i % 2 != 0, style->at_once);
}

static void counted_messages(long messages)
{
    exchange(messages);
    count_progress();
}

int main(int argc, char **argv)
{
    void (*volatile counted)(long) = counted_messages; /* not inlined: callgrind needs its name */
    while (argc == 3 && style->name && strcmp(style->name, argv[2]) != 0)
        style++;
    if (argc != 3 || !style->name)
        return 2;
    count_connect();
    exchange(WARM_UP_MESSAGES);
    counted(strtol(argv[1], NULL, 10));
    _Exit(0); /* closing either end would wait for the other, which shares its thread */
}
