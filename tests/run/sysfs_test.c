/* sysfs, by every call and kind of path that reaches it. It runs on sysfs.yaml. */
#include "harness/harness.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define CARD "/sys/class/infiniband/hca0"
#define FUNCTION "/sys/devices/pcifab0:00/fab0:00:00.0"
#define SECOND_FUNCTION "/sys/devices/pcifab0:00/fab0:00:01.0"
#define REAL_CARD FUNCTION "/infiniband/hca0"

static const char *line_in(int fd)
{
    static char line[1024];
    ssize_t length = pread(fd, line, sizeof line, 0);
    CHECK(length > 0 && line[length - 1] == '\n');
    line[length - 1] = '\0';
    return line;
}

static const char *line_at(int at, const char *path)
{
    int fd = openat(at, path, O_RDONLY);
    if (fd < 0)
        FAIL("%s: %s", path, strerror(errno));
    const char *line = line_in(fd);
    close(fd);
    return line;
}

static const char *line_of(const char *path)
{
    return line_at(AT_FDCWD, path);
}

static void expect_resolves(const char *path, const char *expected)
{
    char buffer[PATH_MAX], *made = canonicalize_file_name(path);
    CHECK(made);
    CHECK_STR(made, expected);
    CHECK_STR(realpath(path, buffer), expected);
    free(made);
}

static void expect_link(const char *path, const char *expected)
{
    char target[PATH_MAX] = "";
    CHECK_EQ(readlink(path, target, sizeof target - 1), strlen(expected));
    CHECK_STR(target, expected);
}

static void expect_open_fails(const char *path, int flags, int error)
{
    CHECK_EQ(open(path, flags, 0600), -1);
    CHECK_EQ(errno, error);
}

static void shell(const char *command)
{
    CHECK_EQ(system(command), 0); /* NOLINT(cert-env33-c): the command is the test's own */
}

TEST(the_files_show_the_topology)
{
    CHECK_STR(line_of(CARD "/ports/1/rate"), "200 Gb/sec (4X HDR)");
    CHECK_STR(line_of(CARD "/ports/1/lid"), "0x40");
    CHECK_STR(line_of(CARD "/ports/1/lid_mask_count"), "2");
    CHECK_STR(line_of(CARD "/device/numa_node"), "0");
    CHECK_STR(line_of("/sys/class/infiniband/roce0/device/numa_node"), "-1");
    CHECK_STR(line_of("/sys/kernel/config/rdma_cm/roce0/ports/1/default_roce_tos"), "106");
}

TEST(the_mask_of_local_cpus_matches_their_list)
{
    char list[1024];
    long listed = 0;
    snprintf(list, sizeof list, "%s", line_of("/sys/class/infiniband/roce0/device/local_cpulist"));
    CHECK_STR(list, line_of("/sys/devices/system/cpu/online"));
    for (const char *at = line_of("/sys/class/infiniband/roce0/device/local_cpus"); *at; at++)
        listed += __builtin_popcountl(strtoul((char[]){*at, 0}, NULL, 16));
    CHECK_EQ(listed, sysconf(_SC_NPROCESSORS_ONLN));
}

TEST(the_files_agree_with_the_verbs)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = ibv_open_device(devices[0]);
    struct ibv_device_attr card;
    struct ibv_port_attr port;
    CHECK_EQ(ibv_query_device(context, &card), 0);
    CHECK_EQ(ibv_query_port(context, 1, &port), 0);
    CHECK_STR(line_of(CARD "/fw_ver"), card.fw_ver);
    CHECK_EQ(strtoul(line_of(CARD "/ports/1/cap_mask"), NULL, 0), port.port_cap_flags);
    expect_resolves(devices[0]->ibdev_path, REAL_CARD);
    expect_resolves(devices[0]->dev_path, FUNCTION "/infiniband_verbs/uverbs0");
    ibv_close_device(context);
    ibv_free_device_list(devices);
}

TEST(class_entries_are_links_into_sys_devices)
{
    struct stat status;
    CHECK(lstat(CARD, &status) == 0 && S_ISLNK(status.st_mode));
    CHECK(lstat(CARD "/", &status) == 0 && S_ISDIR(status.st_mode));
    expect_link(CARD, "../../devices/pcifab0:00/fab0:00:00.0/infiniband/hca0");
    expect_resolves(CARD "/device", FUNCTION);
    expect_resolves(CARD "/subsystem", "/sys/class/infiniband");
    expect_resolves("/sys/class/net/ib0/device/infiniband/hca0", REAL_CARD);
    expect_resolves("/sys/bus/pci/devices/fab0:00:00.0", FUNCTION);
    expect_resolves("/dev/infiniband/uverbs0", "/dev/infiniband/uverbs0");
    CHECK(lstat("/dev/infiniband/uverbs0", &status) == 0 && S_ISCHR(status.st_mode));
}

TEST(a_card_with_two_ports_lies_one_level_down)
{
    expect_resolves("/sys/class/infiniband/roce0/../..", SECOND_FUNCTION "/multiport");
    expect_resolves("/sys/class/infiniband/roce0/device", SECOND_FUNCTION);
    expect_resolves("/sys/class/infiniband/roce0/subsystem", "/sys/class/infiniband");
    CHECK_STR(line_of(SECOND_FUNCTION "/infiniband/roce0/ports/2/state"), "4: ACTIVE");
}

TEST(dots_and_slashes_lead_where_the_kernel_would)
{
    CHECK_STR(line_of("//sys/./class//infiniband/hca0/./ports/1/../1/lid"), "0x40");
    CHECK_STR(line_of("/dev/../sys/class/misc/../infiniband/hca0/ports/1/lid"), "0x40");
    CHECK_STR(line_of("/proc/self/root" CARD "/ports/1/lid"), "0x40");
    expect_resolves(CARD "/..", FUNCTION "/infiniband");
    expect_resolves("/sys/class/infiniband/..", "/sys/class");
    expect_resolves(CARD "/device/../../system/cpu", "/sys/devices/system/cpu");
}

TEST(wrong_paths_and_writes_give_the_kernels_errors)
{
    char buffer[PATH_MAX];
    expect_open_fails("/sys/class/infiniband/none/../hca0", O_RDONLY, ENOENT);
    expect_open_fails(CARD "/fw_ver/..", O_RDONLY, ENOTDIR);
    expect_open_fails(CARD "/fw_ver/", O_RDONLY, ENOTDIR);
    expect_open_fails(CARD, O_RDONLY | O_NOFOLLOW, ELOOP);
    expect_open_fails(CARD "/fw_ver", O_WRONLY, EACCES);
    expect_open_fails(CARD "/new", O_WRONLY | O_CREAT, EACCES);
    expect_open_fails("/dev/infiniband/uverbs9", O_RDWR, ENOENT);
    CHECK(!fopen(CARD "/fw_ver", "w") && errno == EACCES);
    CHECK(!realpath(CARD "/none", buffer) && errno == ENOENT);
}

TEST(nothing_can_be_changed)
{
    char pattern[] = "newXXXXXX";
    int port = open(CARD "/ports/1", O_RDONLY);
    CHECK_EQ(chdir(CARD "/ports/1"), 0);
    FAILS_ERRNO(unlink("state"), EACCES);
    FAILS_ERRNO(unlinkat(port, "state", 0), EACCES);
    FAILS_ERRNO(remove(CARD), EACCES);
    FAILS_ERRNO(unlink("none"), ENOENT);
    FAILS_ERRNO(mkdir("new", 0700), EACCES);
    FAILS_ERRNO(mkdir("gids", 0700), EEXIST);
    FAILS_ERRNO(symlink("state", "new"), EACCES);
    FAILS_ERRNO(link("state", "new"), EACCES);
    FAILS_ERRNO(rename("state", "lid"), EACCES);
    FAILS_ERRNO(creat("state", 0600), EACCES);
    FAILS_ERRNO(mkstemp(pattern), EACCES);
    FAILS_ERRNO(chmod("state", 0600), EPERM);
    CHECK_STR(line_of("state"), "4: ACTIVE");
    CHECK_EQ(chdir("/"), 0);
    close(port);
}

/* If the machine lacks one of these directories, the fabric supplies it. */
TEST(directories_on_the_way_are_found_from_their_parents)
{
    static const char *const places[][2] = {{"/sys/kernel", "config"},
                                            {"/sys/bus", "./pci"},
                                            {"/sys/class", "misc"},
                                            {"/sys/devices/virtual", "misc"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        struct stat status, above;
        int parent = open(places[i][0], O_RDONLY);
        CHECK_EQ(fstatat(parent, places[i][1], &status, AT_SYMLINK_NOFOLLOW), 0);
        CHECK(S_ISDIR(status.st_mode));
        int child = openat(parent, places[i][1], O_RDONLY);
        CHECK_EQ(fstat(parent, &status), 0);
        CHECK_EQ(fstatat(child, "..", &above, 0), 0);
        CHECK(above.st_dev == status.st_dev && above.st_ino == status.st_ino);
        close(child);
        close(parent);
    }
}

TEST(relative_paths_start_above_or_inside)
{
    char name[64];
    int class = open("/sys/class", O_RDONLY), port = open(CARD "/ports/1", O_PATH);
    CHECK_STR(line_at(class, "infiniband/hca0/ports/1/lid"), "0x40");
    CHECK_STR(line_at(port, "counters/port_xmit_data"), "0");
    CHECK_EQ(faccessat(port, "../../device/../../system/cpu/online", R_OK, 0), 0);
    snprintf(name, sizeof name, "/proc/self/fd/%d", port);
    expect_link(name, REAL_CARD "/ports/1");
    close(class);
    close(port);
}

TEST(the_working_directory_can_be_inside)
{
    char buffer[PATH_MAX];
    CHECK_EQ(chdir("/sys") || chdir("class/infiniband") || chdir("hca0"), 0);
    CHECK_STR(getcwd(buffer, sizeof buffer), REAL_CARD);
    CHECK(!getcwd(buffer, 8) && errno == ERANGE);
    expect_resolves("device", FUNCTION);
    shell("test \"$(/bin/pwd)\" = " REAL_CARD " && test -e ../../../../system/cpu/online");
    CHECK_EQ(chdir("device/../.."), 0);
    CHECK_STR(getcwd(buffer, sizeof buffer), "/sys/devices");
    CHECK_EQ(chdir("/"), 0);
}

TEST(what_is_open_shows_a_later_fault)
{
    int port = open(CARD "/ports/1", O_RDONLY), file = openat(port, "state", O_RDONLY);
    FILE *stream = fopen(CARD "/ports/1/state", "r");
    char line[32];
    CHECK_STR(line_in(file), "4: ACTIVE");
    CHECK_STR(fgets(line, sizeof line, stream), "4: ACTIVE\n");
    fault("port-down hca0:1");
    CHECK_STR(line_at(port, "state"), "1: DOWN");
    CHECK_STR(line_at(port, "counters/link_downed"), "1");
    CHECK_STR(line_in(file), "1: DOWN");
    rewind(stream);
    CHECK_STR(fgets(line, sizeof line, stream), "1: DOWN\n");
    fault("clear");
    CHECK_EQ(lseek(file, 0, SEEK_SET), 0);
    CHECK_EQ(read(file, line, sizeof line), strlen("4: ACTIVE\n"));
    fclose(stream);
    close(file);
    close(port);
}

static int is_rdma(const struct dirent *entry)
{
    return strncmp(entry->d_name, "infiniband", strlen("infiniband")) == 0 &&
           !strstr(entry->d_name, "mad");
}

TEST(the_directories_above_list_them_beside_their_own)
{
    struct dirent **entries;
    glob_t found;
    CHECK_EQ(scandir("/sys/class", &entries, is_rdma, alphasort), 2);
    CHECK_STR(entries[1]->d_name, "infiniband_verbs");
    free(entries[0]);
    free(entries[1]);
    free(entries);
    CHECK_EQ(glob("/sys/cl*/infini*d/*/fw_ver", 0, NULL, &found), 0);
    CHECK_EQ(glob("/dev/inf*/rdma_c[m]", GLOB_APPEND, NULL, &found), 0);
    CHECK_EQ(glob("/dev/nul[l]", GLOB_APPEND, NULL, &found), 0);
    CHECK_EQ(found.gl_pathc, 4);
    CHECK_STR(found.gl_pathv[0], CARD "/fw_ver");
    globfree(&found);
}

static const char *wanted;
static int seen;

static int note(const char *path, const struct stat *status, int type, struct FTW *place)
{
    if (strcmp(path, wanted) == 0)
        seen += type == FTW_F && S_ISREG(status->st_mode) && !strcmp(path + place->base, "lid");
    return 0;
}

static void expect_walks_find(const char *start, const char *path)
{
    wanted = path;
    seen = 0;
    CHECK_EQ(nftw(start, note, 8, FTW_PHYS), 0);
    CHECK_EQ(seen, 1);
    for (int options = 0; options <= FTS_NOCHDIR; options += FTS_NOCHDIR) {
        FTS *walk = fts_open((char *[]){(char *)start, NULL}, FTS_PHYSICAL | options, NULL);
        for (const FTSENT *entry; (entry = fts_read(walk));) {
            CHECK_EQ(entry->fts_pathlen, strlen(entry->fts_path));
            if (entry->fts_info == FTS_D)
                fts_children(walk, 0);
            if (strcmp(entry->fts_path, path) == 0)
                seen += strcmp(line_of(entry->fts_accpath), "0x40") == 0;
        }
        fts_close(walk);
    }
    CHECK_EQ(seen, 3);
}

TEST(tree_walks_report_the_callers_own_paths)
{
    expect_walks_find(CARD "/ports", CARD "/ports/1/lid");
    CHECK_EQ(chdir("/sys/class"), 0);
    expect_walks_find("infiniband/hca0/ports", "infiniband/hca0/ports/1/lid");
    CHECK_EQ(chdir(CARD), 0);
    expect_walks_find(".", "./ports/1/lid");
    CHECK_EQ(chdir("/"), 0);
}

/* Removing the fabric's directory must never follow its dev/ into the machine's /dev. */
TEST(the_fabrics_own_directory_is_left_as_it_is)
{
    char pattern[PATH_MAX];
    glob_t found;
    CHECK_EQ(access("/dev/infiniband", F_OK), 0);
    snprintf(pattern, sizeof pattern, "%s/view.*/dev", getenv("VERBENA_FABRIC"));
    CHECK_EQ(glob(pattern, 0, NULL, &found), 0);
    int dev = open(found.gl_pathv[0], O_RDONLY);
    CHECK_EQ(faccessat(dev, "null", F_OK, 0), -1);
    CHECK_EQ(faccessat(dev, "infiniband/../null", F_OK, 0), -1);
    close(dev);
    globfree(&found);
}

TEST(find_climbs_back_the_way_it_came)
{
    shell("find /sys/kernel/config " CARD "/ \"$VERBENA_FABRIC\"/view.* " CARD "/ >/dev/null");
}
