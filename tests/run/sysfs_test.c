/* sysfs, by every call and kind of path that reaches it. It runs on sysfs.yaml. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define CARD "/sys/class/infiniband/hca0"
#define FUNCTION "/sys/devices/pcifab0:00/fab0:00:00.0"
#define SECOND_FUNCTION "/sys/devices/pcifab0:00/fab0:00:01.0"
#define REAL_CARD FUNCTION "/infiniband/hca0"

static const char *line_in(int fd)
{
    static char line[1024];
    ssize_t length = pread(fd, line, sizeof line, 0);
    assert_true(length > 0 && line[length - 1] == '\n');
    line[length - 1] = '\0';
    return line;
}

static const char *line_at(int at, const char *path)
{
    int fd = openat(at, path, O_RDONLY);
    if (fd < 0)
        fail_msg("%s: %s", path, strerror(errno));
    const char *line = line_in(fd);
    close(fd);
    return line;
}

static const char *line_of(const char *path)
{
    return line_at(AT_FDCWD, path);
}

static void assert_resolves(const char *path, const char *expected)
{
    char buffer[PATH_MAX], *made = canonicalize_file_name(path);
    assert_non_null(made);
    assert_string_equal(made, expected);
    assert_string_equal(realpath(path, buffer), expected);
    free(made);
}

static void assert_link(const char *path, const char *expected)
{
    char target[PATH_MAX] = "";
    assert_int_equal(readlink(path, target, sizeof target - 1), strlen(expected));
    assert_string_equal(target, expected);
}

static void assert_open_fails(const char *path, int flags, int error)
{
    assert_int_equal(open(path, flags, 0600), -1);
    assert_int_equal(errno, error);
}

static void inject(const char *command)
{
    assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c): the command is the test's own */
}

TEST(the_files_show_the_topology)
{
    assert_string_equal(line_of(CARD "/ports/1/rate"), "200 Gb/sec (4X HDR)");
    assert_string_equal(line_of(CARD "/ports/1/lid"), "0x40");
    assert_string_equal(line_of(CARD "/ports/1/lid_mask_count"), "2");
    assert_string_equal(line_of(CARD "/device/numa_node"), "0");
    assert_string_equal(line_of("/sys/class/infiniband/roce0/device/numa_node"), "-1");
    assert_string_equal(line_of("/sys/kernel/config/rdma_cm/roce0/ports/1/default_roce_tos"),
                        "106");
}

TEST(the_mask_of_local_cpus_matches_their_list)
{
    char list[1024];
    long listed = 0;
    snprintf(list, sizeof list, "%s", line_of("/sys/class/infiniband/roce0/device/local_cpulist"));
    assert_string_equal(list, line_of("/sys/devices/system/cpu/online"));
    for (const char *at = line_of("/sys/class/infiniband/roce0/device/local_cpus"); *at; at++)
        listed += __builtin_popcountl(strtoul((char[]){*at, 0}, NULL, 16));
    assert_int_equal(listed, sysconf(_SC_NPROCESSORS_ONLN));
}

TEST(the_files_agree_with_the_verbs)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = ibv_open_device(devices[0]);
    struct ibv_device_attr card;
    struct ibv_port_attr port;
    assert_int_equal(ibv_query_device(context, &card), 0);
    assert_int_equal(ibv_query_port(context, 1, &port), 0);
    assert_string_equal(line_of(CARD "/fw_ver"), card.fw_ver);
    assert_int_equal(strtoul(line_of(CARD "/ports/1/cap_mask"), NULL, 0), port.port_cap_flags);
    assert_resolves(devices[0]->ibdev_path, REAL_CARD);
    assert_resolves(devices[0]->dev_path, FUNCTION "/infiniband_verbs/uverbs0");
    ibv_close_device(context);
    ibv_free_device_list(devices);
}

TEST(class_entries_are_links_into_sys_devices)
{
    struct stat status;
    assert_true(lstat(CARD, &status) == 0 && S_ISLNK(status.st_mode));
    assert_true(lstat(CARD "/", &status) == 0 && S_ISDIR(status.st_mode));
    assert_link(CARD, "../../devices/pcifab0:00/fab0:00:00.0/infiniband/hca0");
    assert_resolves(CARD "/device", FUNCTION);
    assert_resolves(CARD "/subsystem", "/sys/class/infiniband");
    assert_resolves("/sys/class/net/ib0/device/infiniband/hca0", REAL_CARD);
    assert_resolves("/sys/bus/pci/devices/fab0:00:00.0", FUNCTION);
    assert_resolves("/dev/infiniband/uverbs0", "/dev/infiniband/uverbs0");
    assert_true(lstat("/dev/infiniband/uverbs0", &status) == 0 && S_ISCHR(status.st_mode));
}

TEST(a_card_with_two_ports_lies_one_level_down)
{
    assert_resolves("/sys/class/infiniband/roce0/../..", SECOND_FUNCTION "/multiport");
    assert_resolves("/sys/class/infiniband/roce0/device", SECOND_FUNCTION);
    assert_resolves("/sys/class/infiniband/roce0/subsystem", "/sys/class/infiniband");
    assert_string_equal(line_of(SECOND_FUNCTION "/infiniband/roce0/ports/2/state"), "4: ACTIVE");
}

TEST(dots_and_slashes_lead_where_the_kernel_would)
{
    assert_string_equal(line_of("//sys/./class//infiniband/hca0/./ports/1/../1/lid"), "0x40");
    assert_string_equal(line_of("/dev/../sys/class/misc/../infiniband/hca0/ports/1/lid"), "0x40");
    assert_string_equal(line_of("/proc/self/root" CARD "/ports/1/lid"), "0x40");
    assert_resolves(CARD "/..", FUNCTION "/infiniband");
    assert_resolves("/sys/class/infiniband/..", "/sys/class");
    assert_resolves(CARD "/device/../../system/cpu", "/sys/devices/system/cpu");
}

TEST(wrong_paths_and_writes_give_the_kernels_errors)
{
    char buffer[PATH_MAX];
    assert_open_fails("/sys/class/infiniband/none/../hca0", O_RDONLY, ENOENT);
    assert_open_fails(CARD "/fw_ver/..", O_RDONLY, ENOTDIR);
    assert_open_fails(CARD "/fw_ver/", O_RDONLY, ENOTDIR);
    assert_open_fails(CARD, O_RDONLY | O_NOFOLLOW, ELOOP);
    assert_open_fails(CARD "/fw_ver", O_WRONLY, EACCES);
    assert_open_fails(CARD "/new", O_WRONLY | O_CREAT, EACCES);
    assert_open_fails("/dev/infiniband/uverbs9", O_RDWR, ENOENT);
    assert_true(!fopen(CARD "/fw_ver", "w") && errno == EACCES);
    assert_true(!realpath(CARD "/none", buffer) && errno == ENOENT);
}

#define assert_refused(call, error) assert_true((call) == -1 && errno == (error))

TEST(nothing_can_be_changed)
{
    char pattern[] = "newXXXXXX";
    int port = open(CARD "/ports/1", O_RDONLY);
    assert_int_equal(chdir(CARD "/ports/1"), 0);
    assert_refused(unlink("state"), EACCES);
    assert_refused(unlinkat(port, "state", 0), EACCES);
    assert_refused(remove(CARD), EACCES);
    assert_refused(unlink("none"), ENOENT);
    assert_refused(mkdir("new", 0700), EACCES);
    assert_refused(mkdir("gids", 0700), EEXIST);
    assert_refused(symlink("state", "new"), EACCES);
    assert_refused(link("state", "new"), EACCES);
    assert_refused(rename("state", "lid"), EACCES);
    assert_refused(creat("state", 0600), EACCES);
    assert_refused(mkstemp(pattern), EACCES);
    assert_refused(chmod("state", 0600), EPERM);
    assert_string_equal(line_of("state"), "4: ACTIVE");
    assert_int_equal(chdir("/"), 0);
    close(port);
}

/* The machine may lack the directory, and each is then the fabric's. */
TEST(directories_on_the_way_are_found_from_their_parents)
{
    static const char *const places[][2] = {{"/sys/kernel", "config"},
                                            {"/sys/bus", "./pci"},
                                            {"/sys/class", "misc"},
                                            {"/sys/devices/virtual", "misc"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        struct stat status, above;
        int parent = open(places[i][0], O_RDONLY);
        assert_int_equal(fstatat(parent, places[i][1], &status, AT_SYMLINK_NOFOLLOW), 0);
        assert_true(S_ISDIR(status.st_mode));
        int child = openat(parent, places[i][1], O_RDONLY);
        assert_int_equal(fstat(parent, &status), 0);
        assert_int_equal(fstatat(child, "..", &above, 0), 0);
        assert_true(above.st_dev == status.st_dev && above.st_ino == status.st_ino);
        close(child);
        close(parent);
    }
}

TEST(relative_paths_start_above_or_inside)
{
    char name[64];
    int class = open("/sys/class", O_RDONLY), port = open(CARD "/ports/1", O_PATH);
    assert_string_equal(line_at(class, "infiniband/hca0/ports/1/lid"), "0x40");
    assert_string_equal(line_at(port, "counters/port_xmit_data"), "0");
    assert_int_equal(faccessat(port, "../../device/../../system/cpu/online", R_OK, 0), 0);
    snprintf(name, sizeof name, "/proc/self/fd/%d", port);
    assert_link(name, REAL_CARD "/ports/1");
    close(class);
    close(port);
}

TEST(the_working_directory_can_be_inside)
{
    char buffer[PATH_MAX];
    assert_int_equal(chdir("/sys") || chdir("class/infiniband") || chdir("hca0"), 0);
    assert_string_equal(getcwd(buffer, sizeof buffer), REAL_CARD);
    assert_true(!getcwd(buffer, 8) && errno == ERANGE);
    assert_resolves("device", FUNCTION);
    inject("test \"$(/bin/pwd)\" = " REAL_CARD " && test -e ../../../../system/cpu/online");
    assert_int_equal(chdir("device/../.."), 0);
    assert_string_equal(getcwd(buffer, sizeof buffer), "/sys/devices");
    assert_int_equal(chdir("/"), 0);
}

TEST(what_is_open_shows_a_later_fault)
{
    int port = open(CARD "/ports/1", O_RDONLY), file = openat(port, "state", O_RDONLY);
    FILE *stream = fopen(CARD "/ports/1/state", "r");
    char line[32];
    assert_string_equal(line_in(file), "4: ACTIVE");
    assert_string_equal(fgets(line, sizeof line, stream), "4: ACTIVE\n");
    inject("verbena fault port-down hca0:1");
    assert_string_equal(line_at(port, "state"), "1: DOWN");
    assert_string_equal(line_at(port, "counters/link_downed"), "1");
    assert_string_equal(line_in(file), "1: DOWN");
    rewind(stream);
    assert_string_equal(fgets(line, sizeof line, stream), "1: DOWN\n");
    inject("verbena fault clear");
    assert_int_equal(lseek(file, 0, SEEK_SET), 0);
    assert_int_equal(read(file, line, sizeof line), strlen("4: ACTIVE\n"));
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
    assert_int_equal(scandir("/sys/class", &entries, is_rdma, alphasort), 2);
    assert_string_equal(entries[1]->d_name, "infiniband_verbs");
    free(entries[0]);
    free(entries[1]);
    free(entries);
    assert_int_equal(glob("/sys/cl*/infini*d/*/fw_ver", 0, NULL, &found), 0);
    assert_int_equal(glob("/dev/inf*/rdma_c[m]", GLOB_APPEND, NULL, &found), 0);
    assert_int_equal(glob("/dev/nul[l]", GLOB_APPEND, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 4);
    assert_string_equal(found.gl_pathv[0], CARD "/fw_ver");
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

static void assert_walks_find(const char *start, const char *path)
{
    wanted = path;
    seen = 0;
    assert_int_equal(nftw(start, note, 8, FTW_PHYS), 0);
    assert_int_equal(seen, 1);
    for (int options = 0; options <= FTS_NOCHDIR; options += FTS_NOCHDIR) {
        FTS *walk = fts_open((char *[]){(char *)start, NULL}, FTS_PHYSICAL | options, NULL);
        for (const FTSENT *entry; (entry = fts_read(walk));) {
            assert_int_equal(entry->fts_pathlen, strlen(entry->fts_path));
            if (entry->fts_info == FTS_D)
                fts_children(walk, 0);
            if (strcmp(entry->fts_path, path) == 0)
                seen += strcmp(line_of(entry->fts_accpath), "0x40") == 0;
        }
        fts_close(walk);
    }
    assert_int_equal(seen, 3);
}

TEST(tree_walks_report_the_callers_own_paths)
{
    assert_walks_find(CARD "/ports", CARD "/ports/1/lid");
    assert_int_equal(chdir("/sys/class"), 0);
    assert_walks_find("infiniband/hca0/ports", "infiniband/hca0/ports/1/lid");
    assert_int_equal(chdir(CARD), 0);
    assert_walks_find(".", "./ports/1/lid");
    assert_int_equal(chdir("/"), 0);
}

/* Whoever removes the fabric's directory must not be led from its dev/ to the machine's. */
TEST(the_fabrics_own_directory_is_left_as_it_is)
{
    char pattern[PATH_MAX];
    glob_t found;
    assert_int_equal(access("/dev/infiniband", F_OK), 0);
    snprintf(pattern, sizeof pattern, "%s/view.*/dev", getenv("VERBENA_FABRIC"));
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    int dev = open(found.gl_pathv[0], O_RDONLY);
    assert_int_equal(faccessat(dev, "null", F_OK, 0), -1);
    assert_int_equal(faccessat(dev, "infiniband/../null", F_OK, 0), -1);
    close(dev);
    globfree(&found);
}

TEST(find_climbs_back_the_way_it_came)
{
    inject("find /sys/kernel/config " CARD "/ \"$VERBENA_FABRIC\"/view.* " CARD "/ >/dev/null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_files_show_the_topology),
        cmocka_unit_test(the_mask_of_local_cpus_matches_their_list),
        cmocka_unit_test(the_files_agree_with_the_verbs),
        cmocka_unit_test(class_entries_are_links_into_sys_devices),
        cmocka_unit_test(a_card_with_two_ports_lies_one_level_down),
        cmocka_unit_test(dots_and_slashes_lead_where_the_kernel_would),
        cmocka_unit_test(wrong_paths_and_writes_give_the_kernels_errors),
        cmocka_unit_test(nothing_can_be_changed),
        cmocka_unit_test(directories_on_the_way_are_found_from_their_parents),
        cmocka_unit_test(relative_paths_start_above_or_inside),
        cmocka_unit_test(the_working_directory_can_be_inside),
        cmocka_unit_test(what_is_open_shows_a_later_fault),
        cmocka_unit_test(the_directories_above_list_them_beside_their_own),
        cmocka_unit_test(tree_walks_report_the_callers_own_paths),
        cmocka_unit_test(the_fabrics_own_directory_is_left_as_it_is),
        cmocka_unit_test(find_climbs_back_the_way_it_came),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
