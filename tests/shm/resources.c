/* What shm costs: system calls, memory, and what it leaves behind. */
#include "support/support.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Any other call of this thread's kills the process with SIGSYS. */
static void allow_only_the_clock_and_exit(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter}));
}

static void pass_messages(vb_ep *from, vb_ep *to, vb_ctx *to_ctx)
{
    static char bytes[4096];
    for (size_t len = 1; len <= sizeof bytes; len *= 8) {
        size_t got;
        vb_event event;
        OK(vb_send(from, bytes, len, NULL));
        OK(vb_recv(to, bytes, sizeof bytes, &got, NULL));
        CHECK_EQ(got, len);
        OK(vb_send(from, bytes, len, NULL));
        CHECK_EQ(vb_poll(to_ctx, &event, 1, 0), 1);
        CHECK_EQ(event.len, len);
    }
}

ROLE(both_ends_without_system_calls)
{
    struct pair pair;
    pair_connect(&pair);
    for (int round = 0; round < 3000; round++) {
        if (round == 1000)
            allow_only_the_clock_and_exit();
        pass_messages(pair.client.ep, pair.server.ep, pair.server.ctx);
        pass_messages(pair.server.ep, pair.client.ep, pair.client.ctx);
    }
    _exit(0);
}

/*
 * The progress thread rightly takes over from a thread that has lost its processor, which then
 * waits for the lock. A call that messages need would kill every attempt.
 */
TEST(small_messages_need_no_system_call)
{
    int status = 128 + SIGSYS;
    for (int attempt = 0; attempt < 10 && status == 128 + SIGSYS; attempt++)
        status = peer_wait(peer_start(both_ends_without_system_calls));
    CHECK_EQ(status, 0);
}

/* Add up the mappings whose line in smaps contains @name. */
static void measure_mappings(const char *name, int *count, long *resident_kib)
{
    FILE *file = fopen("/proc/self/smaps", "r");
    CHECK(file);
    *count = 0;
    *resident_kib = 0;
    bool is_wanted = false;
    for (char line[512]; fgets(line, sizeof line, file);) {
        if (strstr(line, name)) {
            is_wanted = true;
            ++*count;
        } else if (is_wanted && !strncmp(line, "Rss:", 4)) {
            is_wanted = false;
            *resident_kib += strtol(line + 4, NULL, 10);
        }
    }
    fclose(file);
}

static void connect_again(struct pair *pair, vb_ep **client, vb_ep **server)
{
    OK(vb_connect(pair->client.ctx, pair->target, NULL, client));
    OK(vb_accept(pair->server.listener, NULL, server));
}

TEST(memory_grows_with_the_peers_that_are_used_and_goes_with_them)
{
    enum {
        PEERS = 50
    };
    struct pair pair;
    vb_ep *clients[PEERS], *servers[PEERS];
    int count, descriptors = descriptor_count();
    long kib;
    pair_listen(&pair, (struct pair_options){0});
    measure_mappings("memfd:verbena-", &count, &kib);
    CHECK_EQ(count, 0);
    for (int i = 0; i < PEERS; i++) {
        connect_again(&pair, &clients[i], &servers[i]);
        send_tagged(clients[i], 8, i);
        recv_tagged(servers[i], 8, i);
    }
    /* Both ends are here, and each sees two segments. A read maps up to 64 KiB that exist. */
    measure_mappings("memfd:verbena-shm", &count, &kib);
    CHECK_EQ(count, 4LL * PEERS);
    CHECK_RANGE(kib, 1, 4LL * PEERS * 2 * (sysconf(_SC_PAGESIZE) / 1024));
    measure_mappings("/dev/shm/", &count, &kib);
    CHECK_EQ(count, 0);

    for (int i = 0; i < PEERS; i++) {
        OK(vb_ep_close(clients[i], NULL));
        OK(vb_ep_close(servers[i], NULL));
    }
    expect_no_event(&pair.client);
    measure_mappings("memfd:verbena-shm", &count, &kib);
    CHECK_EQ(count, 0);
    pair_close(&pair);
    measure_mappings("memfd:verbena", &count, &kib);
    CHECK_EQ(count, 0);
    CHECK_EQ(descriptor_count(), descriptors);
}

TEST(a_limit_on_the_size_of_files_is_named)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){0});
    struct rlimit before, small;
    CHECK(!getrlimit(RLIMIT_FSIZE, &before));
    small = (struct rlimit){MIB, before.rlim_max};
    CHECK(!setrlimit(RLIMIT_FSIZE, &small));
    CHECK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep) < 0);
    CHECK(!setrlimit(RLIMIT_FSIZE, &before));
    CHECK_CONTAINS(vb_error(), "ulimit -f");
    connect_again(&pair, &pair.client.ep, &pair.server.ep);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(regions_that_a_peer_has_freed_do_not_stay_mapped)
{
    struct pair pair;
    pair_connect(&pair);
    int mappings = mapping_count();
    for (int i = 0; i < 200; i++) {
        struct region region = region_alloc(pair.server.ctx, 8 * MIB, VB_MEM_GET);
        for (uint64_t word, gets = 0; gets < 2; gets++)
            OK(vb_get(pair.client.ep, &word, sizeof word, region.key, 0, NULL));
        OK(vb_mem_free(region.mem));
    }
    CHECK_RANGE(mapping_count() - mappings, 0, 20);
    pair_close(&pair);
}
