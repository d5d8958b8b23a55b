/* Finding the limits of a cgroup, in folders that are laid out as the kernel's are. */
#include "discover/cgroup.h"
#include "harness/harness.h"

#include <ftw.h>
#include <sys/stat.h>

static const struct vbi_cgroup_need no_need;
static char top[64];

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void add_cgroup(const char *folder, const char *max, const char *current)
{
    char path[128];
    OK(mkdir(folder, 0700));
    snprintf(path, sizeof path, "%s/rdma.max", folder);
    put(path, max);
    snprintf(path, sizeof path, "%s/rdma.current", folder);
    put(path, current);
}

static void enter_folder(const char *cgroup, const char *mountinfo)
{
    strcpy(top, "/tmp/verbena-cgroup-XXXXXX");
    CHECK(mkdtemp(top));
    OK(chdir(top));
    put("cgroup", cgroup);
    put("mountinfo", mountinfo);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

TEARDOWN(remove_folder)
{
    if (*top)
        OK(nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}

TEST(the_cgroup_limit_with_least_room_is_found_among_the_ancestors)
{
    struct vbi_cgroup_limit limit;
    enter_folder("0::/jobs/7/step\n", "20 1 0:5 / proc rw - proc proc rw\n"
                                      "30 1 0:9 / unified rw shared:4 - cgroup2 cgroup2 rw\n");
    OK(mkdir("unified", 0700));
    add_cgroup("unified/jobs",
               "mlx5_10 hca_handle=0 hca_object=0 \nmlx5_1 hca_handle=max hca_object=500 \n",
               "mlx5_10 hca_handle=0 hca_object=0 \nmlx5_1 hca_handle=9 hca_object=500 \n");
    add_cgroup("unified/jobs/7",
               "mlx5_1 hca_handle=4 hca_object=400 \nmlx5_2 hca_handle=max hca_object=max \n",
               "mlx5_1 hca_handle=2 hca_object=100 \nmlx5_2 hca_handle=1 hca_object=7 \n");
    OK(mkdir("unified/jobs/7/step", 0700));
    CHECK(vbi_cgroup_find_limit(".", "mlx5_1", no_need, &limit));
    CHECK_STR(limit.file, "unified/jobs/rdma.max");
    CHECK_STR(limit.resource, "hca_object");
    CHECK(limit.max == 500 && limit.current == 500);
    CHECK(vbi_cgroup_find_limit(".", "mlx5_1", (struct vbi_cgroup_need){.handles = 3}, &limit));
    CHECK_STR(limit.file, "unified/jobs/7/rdma.max");
    CHECK_EQ(limit.spare, -1);
    CHECK(!vbi_cgroup_find_limit(".", "mlx5_2", no_need, &limit));
    CHECK(!vbi_cgroup_find_limit(".", "mlx5", no_need, &limit));
}

TEST(a_containers_cgroup_of_version_1_is_found_at_its_mount_point)
{
    struct vbi_cgroup_limit limit;
    enter_folder("5:cpu,cpuacct:/other\n4:pids,rdma:/docker/ab\n0::/init\n",
                 "29 1 0:7 /docker/ab cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
                 "30 1 0:8 /docker/a cpu ro - cgroup cgroup rw,pids,rdma\n"
                 "31 1 0:8 /docker/ab the\\040rdma ro - cgroup cgroup rw,pids,rdma\n");
    add_cgroup("cpu", "hca0 hca_handle=1 hca_object=max\n", "hca0 hca_handle=5 hca_object=0\n");
    add_cgroup("the rdma", "hca0 hca_handle=2 hca_object=max\n",
               "hca0 hca_handle=2 hca_object=9\n");
    CHECK(vbi_cgroup_find_limit(".", "hca0", no_need, &limit));
    CHECK_STR(limit.file, "the rdma/rdma.max");
    CHECK_STR(limit.resource, "hca_handle");
}

TEST(only_eagain_is_laid_to_a_cgroup)
{
    FAILS(vbi_fail_verb(EAGAIN, "absent0", "cannot open it"), VB_ELIMIT);
    CHECK_STR(vb_error_id(), "cgroup");
    CHECK_CONTAINS(vb_error(), "no such limit can be seen");
    FAILS(vbi_fail_verb(EPERM, "absent0", "cannot open it"), VB_EACCESS);
}

TEST(the_lowest_cpu_quota_is_found_among_the_ancestors_and_rounded_up)
{
    enter_folder("0::/job/rank\n", "30 1 0:9 / unified rw - cgroup2 cgroup2 rw\n");
    OK(mkdir("unified", 0700));
    OK(mkdir("unified/job", 0700));
    OK(mkdir("unified/job/rank", 0700));
    put("unified/job/rank/cpu.max", "max 100000\n");
    CHECK_EQ(vbi_cgroup_cpu_quota(".").cpus, 0);
    put("unified/job/cpu.max", "250000 100000\n");
    struct vbi_cpu_quota shared = vbi_cgroup_cpu_quota(".");
    CHECK_EQ(shared.cpus, 3);
    put("unified/job/rank/cpu.max", "50000 50000\n");
    struct vbi_cpu_quota own = vbi_cgroup_cpu_quota(".");
    CHECK(own.cpus == 1 && own.cgroup_id != shared.cgroup_id);
}

TEST(a_cpu_quota_of_version_1_is_found)
{
    enter_folder("3:cpuset:/\n2:cpu,cpuacct:/\n", "31 1 0:8 / cpu rw - cgroup x rw,cpu,cpuacct\n");
    OK(mkdir("cpu", 0700));
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    CHECK_EQ(vbi_cgroup_cpu_quota(".").cpus, 0);
    put("cpu/cpu.cfs_quota_us", "200000\n");
    CHECK_EQ(vbi_cgroup_cpu_quota(".").cpus, 2);
}
