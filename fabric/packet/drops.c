#include "packet/drops.h"

#include "model/files.h"

#include <errno.h>
#include <string.h>

/* A reader may see halves of two sources, which only spoils a message. */
static struct counts {
    _Atomic uint64_t count, source[2];
} * counts;

int drops_open(void)
{
    size_t size = DROP_CAUSE_COUNT * sizeof *counts;
    if (!counts && !(counts = model_file_map(0, "dropped-packets", size, true)))
        return errno;
    return model_reserve(counts, size);
}

void drops_add(enum drop_cause cause, struct model_ip source)
{
    uint64_t words[2];
    memcpy(words, &source, sizeof words);
    counts[cause].source[0] = words[0];
    counts[cause].source[1] = words[1];
    counts[cause].count++;
}

struct drops drops_read(enum drop_cause cause)
{
    struct drops drops = {.count = counts[cause].count};
    uint64_t words[2] = {counts[cause].source[0], counts[cause].source[1]};
    memcpy(&drops.last_source, words, sizeof words);
    return drops;
}
