/* usage: integration SUITE|TEST...    A suite is a file of this folder, without its ".c". */
#include "harness/harness.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    TESTS_MAX = 512
};

static struct part *parts, **parts_end = &parts;

void part_register(struct part *part)
{
    *parts_end = part;
    parts_end = &part->next;
}

const char *part_name(void (*run)(void))
{
    for (const struct part *part = parts; part; part = part->next)
        if (part->run == run)
            return part->name;
    FAIL("a peer must be defined with ROLE()");
}

static const char *setting(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

const char *own_host(void)
{
    return setting("TEST_HOST", "127.0.0.1");
}

uint64_t test_seed(void)
{
    return strtoull(setting("TEST_SEED", "1"), NULL, 0);
}

size_t scaled(size_t small, size_t usual, size_t large)
{
    const char *scale = setting("TEST_SCALE", "");
    return !strcmp(scale, "small") ? small : !strcmp(scale, "large") ? large : usual;
}

void allow_seconds(unsigned seconds)
{
    alarm(seconds);
}

int be_impatient(void)
{
    int timeout_ms = (int)scaled(2000, 1000, 1000);
    char text[16];
    snprintf(text, sizeof text, "%d", timeout_ms);
    CHECK(setenv("VERBENA_TIMEOUT_MS", text, 1) == 0);
    return timeout_ms;
}

static int play(const char *name)
{
    const struct part *part = parts;
    while (part && strcmp(part->name, name) != 0)
        part = part->next;
    CHECK(part);
    check_begin(name);
    allow_seconds(strtoul(setting("TEST_SECONDS", scaled(1, 0, 1) ? "240" : "60"), NULL, 10));
    struct rlimit files;
    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0);
    peers_enter();
    part->run();
    peers_check_all_ended();
    return 0;
}

static void run_in_a_process(void **state)
{
    const struct part *part = *state;
    int status = peer_wait(peer_start(part->run));
    if (status)
        fail_msg("it ended with status %d; TEST_SEED=%" PRIu64, status, test_seed());
}

static bool is_selected(const struct part *part, const char *word)
{
    if (!part->file)
        return false;
    const char *suite = strrchr(part->file, '/') + 1;
    size_t len = strlen(word);
    return !strcmp(part->name, word) || (!strncmp(suite, word, len) && suite[len] == '.');
}

int main(int argc, char **argv)
{
    if (argc == 3 && !strcmp(argv[1], PLAY_OPTION))
        return play(argv[2]);

    static struct CMUnitTest tests[TESTS_MAX];
    size_t count = 0;
    for (char **word = argv + 1; *word; word++) {
        size_t before = count;
        for (struct part *part = parts; part && count < TESTS_MAX; part = part->next)
            if (is_selected(part, *word))
                tests[count++] =
                    (struct CMUnitTest){part->name, run_in_a_process, NULL, NULL, part};
        if (count == before)
            check_fail("there is no suite or test called %s", *word);
    }
    if (!count)
        check_fail("usage: integration SUITE|TEST...");
    setvbuf(stdout, NULL, _IOLBF, 0);
    return _cmocka_run_group_tests("integration", tests, count, NULL, NULL) != 0;
}
