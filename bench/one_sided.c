/*
 * Puts and gets of pieces that are scattered at random over a region at each end.
 *
 * usage: bench_one_sided_LIBRARY CPUS PIECES TIME_MS WAY[,WAY...] SIZE...
 *
 * With a TIME_MS of 0, counted_pieces() moves them once, for callgrind to count. The regions are
 * memfds, which the software fabric maps. In private memory each request would cost a system call,
 * and hide all that the libraries do.
 *
 * Short pieces have several lists, which take turns and together cover the regions. One list alone
 * would stay in the cache or not, as the machine's other users allow.
 */
#include "one_sided.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    REGION_BYTES = 32 << 20, /* If the pieces need more, they use its places again. */
    WORD = sizeof(uint64_t),
    NAP_US = 200,
    LISTS_MAX = 8
};

static uint64_t *region;
static struct piece *pieces;
static size_t count, lists, next_list;
static const struct way *way;
static void (*library_progress)(void);

static void map_region(void)
{
    int fd = memfd_create("region", 0);
    if (fd < 0 || ftruncate(fd, REGION_BYTES) < 0 ||
        (region = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd,
                       0)) == MAP_FAILED)
        harness_fail("memfd", strerror(errno));
}

/* Both ranks draw the same numbers. */
static uint32_t *shuffled(size_t places)
{
    uint32_t *order = calloc(places, sizeof *order);
    if (!order)
        harness_fail("calloc", strerror(errno));
    for (size_t i = 0; i < places; i++) {
        size_t other = (size_t)lrand48() % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

static void scatter(size_t size)
{
    size_t places = REGION_BYTES / size;
    uint32_t *here = shuffled(places), *there = shuffled(places);
    lists = places / count < 1 ? 1 : places / count > LISTS_MAX ? LISTS_MAX : places / count;
    for (size_t i = 0; i < lists * count; i++)
        pieces[i] = (struct piece){(char *)region + here[i % places] * size,
                                   there[i % places] * size, size};
    free(here);
    free(there);
}

/* Each word of a piece holds its offset at rank 1, plus a number that differs for each run. */
static void fill_or_check(bool fills, uint64_t run)
{
    for (size_t i = 0; i < count && i < REGION_BYTES / pieces->len; i++) {
        uint64_t *words = pair_rank ? region + pieces[i].offset / WORD : pieces[i].local;
        for (size_t at = 0; at < pieces[i].len / WORD; at++) {
            uint64_t value = run * REGION_BYTES + pieces[i].offset + at * WORD;
            if (fills)
                words[at] = value;
            else if (words[at] != value)
                harness_fail(way->name, "a piece has not arrived");
        }
    }
}

/* The target has nothing to do but answer the set-up. */
static void progress_and_nap(void)
{
    if (library_progress)
        library_progress();
    usleep(NAP_US);
}

static void move_often(size_t size, uint64_t iters)
{
    (void)size;
    while (iters--)
        way->move(pieces + next_list++ % lists * count, count);
}

static void counted_pieces(void)
{
    way->move(pieces, count);
}

static uint64_t alone(uint64_t ns)
{
    return ns;
}

static void measure(uint64_t time_ms)
{
    void (*volatile counted)(void) = counted_pieces; /* not inlined: callgrind needs its name */
    if (time_ms) {
        harness_measure(&(struct harness){way->name, pieces->len, move_often, alone, true, 1},
                        time_ms);
    } else {
        move_often(0, 2);
        counted();
    }
}

static void run_ways(char *names, uint64_t time_ms)
{
    static uint64_t run;
    for (const char *name; (name = strsep(&names, ","));) {
        for (way = ways; way->name && strcmp(way->name, name) != 0;)
            way++;
        if (!way->name)
            harness_fail(name, "no such way");
        bool is_source = way->gets == pair_rank;
        run++;
        next_list = 0; /* That one is checked. */
        if (is_source)
            fill_or_check(true, run);
        pair_max(0);
        if (!pair_rank)
            measure(time_ms);
        pair_max(0);
        if (!is_source)
            fill_or_check(false, run);
        pair_max(0);
    }
}

int main(int argc, char **argv)
{
    count = argc > 5 ? strtoull(argv[2], NULL, 10) : 0;
    if (!count)
        harness_fail("usage", "CPUS PIECES TIME_MS WAY[,WAY...] SIZE...");
    pair_start(argv[1]);
    map_region();
    one_sided_connect(region, REGION_BYTES);
    library_progress = pair_progress;
    pair_progress = progress_and_nap;
    pieces = harness_memory(LISTS_MAX * count * sizeof *pieces);
    for (int i = 5; i < argc; i++) {
        size_t size = strtoull(argv[i], NULL, 10);
        if (!size || size % WORD || size > REGION_BYTES)
            harness_fail(argv[i], "a size is a multiple of 8, up to 32 MiB");
        scatter(size);
        run_ways(strdupa(argv[4]), strtoull(argv[3], NULL, 10));
    }
    _Exit(0); /* No library's closing is measured. */
}
