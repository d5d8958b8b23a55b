#include "support/support.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *setting(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

const char *own_host(void)
{
    return setting("TEST_HOST", "127.0.0.1");
}

const char *test_transport(void)
{
    return setting("TEST_TRANSPORT", "rdma");
}

bool is_over_rdma(void)
{
    return !strcmp(test_transport(), "rdma");
}

bool has_fabric(void)
{
    return getenv("VERBENA_FABRIC");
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

int shorten_timeout(void)
{
    int timeout_ms = (int)scaled(3000, 1000, 1000);
    char text[16];
    snprintf(text, sizeof text, "%d", timeout_ms);
    CHECK(setenv("VERBENA_TIMEOUT_MS", text, 1) == 0);
    CHECK(setenv("VERBENA_JOIN_TIMEOUT_MS", text, 1) == 0);
    return timeout_ms;
}

SETUP(set_limits)
{
    allow_seconds(strtoul(setting("TEST_SECONDS", scaled(1, 0, 1) ? "240" : "60"), NULL, 10));
    struct rlimit files;
    OK(getrlimit(RLIMIT_NOFILE, &files));
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}));
    if (getenv("TEST_SEED") && !role_argument)
        printf("TEST_SEED=%" PRIu64 "\n", test_seed());
}
