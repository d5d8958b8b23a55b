/* A host that only seems to have no card, or has no random numbers. It runs on plain-a. */
#include "choice.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <infiniband/verbs.h>
#include <sys/stat.h>
#include <unistd.h>

static int listing_error, sysfs_error, entropy_error;
static const char *pci_slots;

__typeof__(ibv_get_device_list) __real_ibv_get_device_list, __wrap_ibv_get_device_list;
__typeof__(opendir) __real_opendir, __wrap_opendir;
__typeof__(getentropy) __real_getentropy, __wrap_getentropy;
__typeof__(glob) __real_glob, __wrap_glob;

struct ibv_device **__wrap_ibv_get_device_list(int *count)
{
    errno = listing_error;
    return listing_error ? NULL : __real_ibv_get_device_list(count);
}

DIR *__wrap_opendir(const char *path)
{
    errno = sysfs_error;
    return sysfs_error && strstr(path, "/sys/") ? NULL : __real_opendir(path);
}

int __wrap_getentropy(void *bytes, size_t len)
{
    if (!entropy_error)
        return __real_getentropy(bytes, len);
    errno = entropy_error;
    return -1;
}

int __wrap_glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    return __real_glob(pci_slots ? pci_slots : pattern, flags, on_error, found);
}

static void expect_to_open(const char *transports)
{
    vb_ctx *ctx;
    OK(vb_open(VB_OPTIONS(.transports = transports), &ctx));
    OK(vb_close(ctx));
}

static void expect_unusable(const char *id, const char *cause)
{
    vb_ctx *ctx;
    FAILS(vb_open(NULL, &ctx), VB_ENODEV);
    expect_error(id, cause);
    CHECK_CONTAINS(vb_error(), "VERBENA_TRANSPORTS=shm,tcp");
    expect_to_open("shm,tcp");
}

TEST(a_listing_that_is_forbidden_does_not_show_that_there_is_no_card)
{
    listing_error = EPERM;
    expect_unusable("permission", "cannot tell whether");
    listing_error = ENOSYS;
    sysfs_error = EACCES;
    expect_unusable("permission", "cannot tell whether");
    sysfs_error = ENOENT;
    expect_to_open(NULL);
}

static void set_class(const char *class)
{
    FILE *file = fopen("class", "we");
    CHECK(file && fputs(class, file) >= 0 && fclose(file) == 0);
}

TEST(an_infiniband_card_with_no_driver_is_an_error_and_an_ethernet_card_is_none)
{
    char slot[] = "/tmp/verbena-slot-XXXXXX";
    CHECK(pci_slots = mkdtemp(slot));
    OK(chdir(slot));
    set_class("0x020000\n");
    expect_to_open(NULL);
    set_class("0x020700\n");
    expect_unusable("no-module", "has no RDMA driver");
    OK(mkdir("infiniband", 0700));
    expect_to_open(NULL);
    OK(rmdir("infiniband"));
    OK(unlink("class"));
    OK(rmdir(slot));
    pci_slots = NULL;
}

TEST(shm_and_tcp_do_not_open_without_random_numbers)
{
    vb_ctx *ctx;
    entropy_error = EPERM;
    FAILS(vb_open(VB_OPTIONS(.transports = "shm"), &ctx), VB_ESYSTEM);
    FAILS(vb_open(VB_OPTIONS(.transports = "tcp"), &ctx), VB_ESYSTEM);
    expect_error("system", "getrandom");
}
