#include "harness/harness.h"
#include "package.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define CARD "/sys/class/infiniband/vb0"

/* What stat() and its kin compiled to before glibc 2.33. */
#ifdef __x86_64__
#define STAT_VERSION 1
#define FIRST "GLIBC_2.2.5"
#define WITH_AT "GLIBC_2.4"
#else
#define STAT_VERSION 0
#define FIRST "GLIBC_2.17"
#define WITH_AT FIRST
#endif
#define OLD(name, version, ...) \
    int name(int, __VA_ARGS__); \
    __asm__(".symver " #name "," #name "@" version)

OLD(__xstat, FIRST, const char *, struct stat *);
OLD(__xstat64, FIRST, const char *, struct stat *);
OLD(__lxstat, FIRST, const char *, struct stat *);
OLD(__lxstat64, FIRST, const char *, struct stat *);
OLD(__fxstat, FIRST, int, struct stat *);
OLD(__fxstat64, FIRST, int, struct stat *);
OLD(__fxstatat, WITH_AT, int, const char *, struct stat *, int);
OLD(__fxstatat64, WITH_AT, int, const char *, struct stat *, int);

/* And what _FORTIFY_SOURCE makes of these. */
char *__realpath_chk(const char *path, char *out, size_t room);
ssize_t __readlink_chk(const char *path, char *out, size_t size, size_t room);
char *__getcwd_chk(char *out, size_t size, size_t room);

TEST(the_package_finds_the_fabrics_card)
{
    int count;
    ibv_free_device_list(ibv_get_device_list(&count));
    CHECK_EQ(count, 1);
}

TEST(its_provider_loads_and_is_refused)
{
    CHECK_EQ(provider_register_memory(), EOPNOTSUPP);
}

TEST(dlopen_finds_the_fabric_before_the_rpath)
{
    static const char *const names[] = {"libibverbs.so", "libibverbs.so.1"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        int count = 0;
        void *library = dlopen(names[i], RTLD_NOW);
        CHECK(library);
        __typeof__(ibv_get_device_list) *list = dlsym(library, "ibv_get_device_list");
        ibv_free_device_list(list(&count));
        CHECK_EQ(count, 1);
        dlclose(library);
    }
}

TEST(old_stat_calls_see_the_device_files_and_sysfs)
{
    struct stat s;
    int channel = open("/dev/infiniband/rdma_cm", O_RDWR), card = open(CARD, O_RDONLY);
    CHECK(!__xstat(STAT_VERSION, "/dev/infiniband/uverbs0", &s) && S_ISCHR(s.st_mode));
    CHECK(!__xstat64(STAT_VERSION, CARD, &s) && S_ISDIR(s.st_mode));
    CHECK(!__lxstat(STAT_VERSION, CARD, &s) && S_ISLNK(s.st_mode));
    CHECK(!__lxstat64(STAT_VERSION, CARD "/fw_ver", &s) && S_ISREG(s.st_mode));
    CHECK(!__fxstat(STAT_VERSION, channel, &s) && S_ISCHR(s.st_mode));
    CHECK(!__fxstat64(STAT_VERSION, channel, &s) && S_ISCHR(s.st_mode));
    CHECK(!__fxstatat(STAT_VERSION, AT_FDCWD, CARD, &s, 0) && S_ISDIR(s.st_mode));
    CHECK(!__fxstatat64(STAT_VERSION, card, "device/../../system", &s, 0) && S_ISDIR(s.st_mode));
    close(channel);
    close(card);
}

TEST(fortified_calls_see_sysfs)
{
    char resolved[PATH_MAX], other[PATH_MAX] = "";
    CHECK(__realpath_chk(CARD, resolved, sizeof resolved));
    CHECK(__readlink_chk(CARD, other, sizeof other - 1, sizeof other) > 0);
    CHECK_STR(other + strlen("../.."), resolved + strlen("/sys"));
    CHECK_EQ(chdir(CARD), 0);
    CHECK_STR(__getcwd_chk(other, sizeof other, sizeof other), resolved);
}
