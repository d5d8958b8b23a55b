/* Whole endpoints over tcp: the service thread, unmapped buffers, and sockets that break. */
#include "support/support.h"

#include <dirent.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    QUIET_MS = 100
};

static void play_round_trips(struct pair *pair, int count)
{
    while (count--)
        expect_working(pair);
}

TEST(no_message_stays_behind_when_its_sender_makes_no_further_call)
{
    struct pair pair;
    pair_connect(&pair);
    for (uint64_t count = 1; count < 200; count += count / 4 + 1) {
        for (uint64_t i = 0; i < count; i++)
            OK(vb_send(pair.client.ep, &i, sizeof i, NULL));
        for (uint64_t i = 0, got; i < count; i++) {
            OK(vb_recv(pair.server.ep, &got, sizeof got, NULL, NULL));
            CHECK_EQ(got, i);
        }
    }
    pair_close(&pair);
}

TEST(a_target_that_was_just_polling_hard_is_served_once_it_stops)
{
    struct pair pair;
    pair_connect(&pair);
    struct region region = region_alloc(pair.server.ctx, 8 * MIB, MEM_ALL);
    uint8_t *bytes = filled(8 * MIB, 1);
    uint64_t old;
    play_round_trips(&pair, 200);
    OK(vb_put(pair.client.ep, bytes, 8 * MIB, region.key, 0, NULL));
    memset(bytes, 0, 8 * MIB);
    OK(vb_get(pair.client.ep, bytes, 8 * MIB, region.key, 0, NULL));
    verify(bytes, 8 * MIB, 1);
    OK(vb_fetch_add(pair.client.ep, 1, &old, region.key, 0, NULL));
    CHECK_MEM(&old, bytes, sizeof old);
    OK(vb_flush(pair.client.ep, NULL));
    free(bytes);
    pair_close(&pair);
}

/* How often this process's service threads have gone to sleep. */
static long service_sleeps(void)
{
    long total = 0, threads = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], status[4096] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        FILE *file = fopen(path, "re");
        if (!file)
            continue;
        const char *field = "\nvoluntary_ctxt_switches:";
        if (fread(status, 1, sizeof status - 1, file) && strstr(status, "\tverbena-tcp\n")) {
            total += strstr(status, "\nState:\tS")
                         ? strtol(strstr(status, field) + strlen(field), NULL, 10)
                         : now_ms();
            threads++;
        }
        fclose(file);
    }
    closedir(tasks);
    CHECK_EQ(threads, 2);
    return total;
}

TEST(the_service_threads_of_idle_endpoints_come_to_rest)
{
    struct pair pair;
    pair_connect(&pair);
    play_round_trips(&pair, 100);
    int64_t deadline = now_ms() + LATENESS_MS;
    for (long before = -1, after; (after = service_sleeps()) != before; before = after) {
        CHECK(now_ms() < deadline);
        sleep_ms(QUIET_MS);
    }
    pair_close(&pair);
}

/* A buffer whose second half is not accessible. */
static uint8_t *with_hole(size_t len)
{
    uint8_t *bytes = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(bytes != MAP_FAILED);
    OK(mprotect(bytes + len / 2, len / 2, PROT_NONE));
    return bytes;
}

static void expect_buffer_blamed(struct pair *pair, int rc)
{
    CHECK_EQ(rc, VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "not mapped");
    vb_close(pair->client.ctx);
    vb_close(pair->server.ctx);
}

static void *receive_in_vain(void *ep)
{
    void *bytes = allocate(MIB);
    FAILS(vb_recv(ep, bytes, MIB, NULL, NULL), VB_EPEER);
    free(bytes);
    return NULL;
}

TEST(a_long_send_from_unmapped_memory_fails_and_delivers_nothing)
{
    struct pair pair;
    pair_connect(&pair);
    pthread_t receiver = thread_start(receive_in_vain, pair.server.ep);
    int rc = vb_send(pair.client.ep, with_hole(MIB), MIB, NULL);
    thread_join(receiver);
    expect_buffer_blamed(&pair, rc);
}

TEST(a_long_receive_into_unmapped_memory_fails)
{
    struct pair pair;
    pair_connect(&pair);
    void *bytes = filled(MIB, 1);
    OK(vb_send(pair.client.ep, bytes, MIB, ASYNC));
    expect_buffer_blamed(&pair, vb_recv(pair.server.ep, with_hole(MIB), MIB, NULL, NULL));
    free(bytes);
}

TEST(a_long_put_from_unmapped_memory_fails)
{
    struct pair pair;
    pair_connect(&pair);
    struct region region = region_alloc(pair.server.ctx, MIB, MEM_ALL);
    expect_buffer_blamed(&pair, vb_put(pair.client.ep, with_hole(MIB), MIB, region.key, 0, NULL));
}

TEST(a_long_get_into_unmapped_memory_fails)
{
    struct pair pair;
    pair_connect(&pair);
    struct region region = region_alloc(pair.server.ctx, MIB, MEM_ALL);
    expect_buffer_blamed(&pair, vb_get(pair.client.ep, with_hole(MIB), MIB, region.key, 0, NULL));
}

static int tcp_option(int fd, int name)
{
    int value = 0;
    getsockopt(fd, IPPROTO_TCP, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* Only a data socket has a user timeout. */
static int data_socket(void)
{
    for (int fd = 0, limit = 2 * descriptor_count(); fd < limit; fd++)
        if (tcp_option(fd, TCP_USER_TIMEOUT))
            return fd;
    FAIL("there is no data socket");
}

ROLE(echoes)
{
    struct end end = serve(NULL);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(messages_arrive_once_and_in_order_though_the_data_socket_keeps_breaking)
{
    static const size_t sizes[] = {8, 3000, 60000, LARGE_BYTES};
    struct peer *peer = peer_start(echoes);
    struct end end = dial(peer, NULL);
    for (uint64_t round = 0; round < 24; round++) {
        size_t len = sizes[round % COUNT(sizes)];
        for (uint64_t step = 0; step < 6; step++) {
            if (step == round / COUNT(sizes))
                OK(shutdown(data_socket(), SHUT_RDWR));
            (step < 3 ? send_tagged : recv_tagged)(end.ep, len, 3 * round + step % 3);
        }
        expect_echo(end.ep, 8, round);
    }
    OK(vb_close(end.ctx));
    peer_join(peer);
}

TEST(an_idle_data_socket_is_probed_three_times_before_it_is_given_up)
{
    static const int timeouts_ms[] = {1000, 7000, 10000, 600000};
    for (size_t i = 0; i < COUNT(timeouts_ms); i++) {
        struct pair pair;
        pair_connect_with(
            &pair, (struct pair_options){.context = VB_OPTIONS(.timeout_ms = timeouts_ms[i])});
        int fd = data_socket();
        CHECK(1000 * (tcp_option(fd, TCP_KEEPIDLE) + 3 * tcp_option(fd, TCP_KEEPINTVL)) <=
              tcp_option(fd, TCP_USER_TIMEOUT));
        pair_close(&pair);
    }
}

ROLE(writes_a_malformed_record)
{
    struct end end = serve(NULL);
    peer_barrier(parent);
    OK(write(data_socket(), "no record begins like this, however long its head may be", 56));
    FAILS(echo(end.ep), VB_EPEER);
    vb_close(end.ctx);
}

TEST(a_malformed_record_ends_the_connection)
{
    struct peer *peer = peer_start(writes_a_malformed_record);
    struct end end = dial(peer, NULL);
    peer_barrier(peer);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_EPEER);
    CHECK_STR(vb_error_id(), "protocol");
    CHECK_CONTAINS(vb_error(), "unknown kind");
    vb_close(end.ctx);
    peer_join(peer);
}

enum {
    LAST_MESSAGES = 20
};

static struct end leaver;

static void send_last_messages(void)
{
    for (uint64_t i = 0; i < LAST_MESSAGES; i++)
        OK(vb_send(leaver.ep, &i, sizeof i, NULL));
}

ROLE(exits_without_closing)
{
    leaver = serve(NULL);
    if (peer_recv(parent))
        atexit(send_last_messages);
    else
        send_last_messages();
    exit(0);
}

static void expect_last_messages(struct end *end)
{
    for (uint64_t i = 0, got; i < LAST_MESSAGES; i++) {
        OK(vb_recv(end->ep, &got, sizeof got, NULL, NULL));
        CHECK_EQ(got, i);
    }
}

TEST(what_was_gathered_leaves_when_its_sender_exits)
{
    for (int in_handler = 0; in_handler < 2; in_handler++) {
        struct peer *peer = peer_start(exits_without_closing);
        struct end end = dial(peer, NULL);
        peer_send(peer, in_handler);
        peer_join(peer);
        expect_last_messages(&end);
        vb_close(end.ctx);
    }
}

/* A full congestion window holds bytes back like the cork, and unread input causes this reset. */
ROLE(exits_while_its_kernel_has_bytes_to_send)
{
    leaver = serve(NULL);
    peer_barrier(parent);
    int fd = data_socket();
    OK(setsockopt(fd, IPPROTO_TCP, TCP_CORK, &(int){1}, sizeof(int)));
    OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    send_last_messages();
    exit(0);
}

TEST(the_reset_at_an_exit_drops_nothing_that_was_sent)
{
    struct peer *peer = peer_start(exits_while_its_kernel_has_bytes_to_send);
    struct end end = dial(peer, NULL);
    peer_barrier(peer);
    peer_join(peer);
    expect_last_messages(&end);
    vb_close(end.ctx);
}

TEST(a_receive_that_is_copied_may_have_more_than_a_window_under_way)
{
    const size_t len = 8 * MIB;
    struct pair pair;
    pair_connect(&pair);
    uint8_t *from = filled(len, 1), *to = allocate(len);
    static struct iovec parts[16384]; /* so short that they are not read in place */
    for (size_t i = 0, part = len / COUNT(parts); i < COUNT(parts); i++)
        parts[i] = (struct iovec){to + i * part, part};
    OK(vb_recv(pair.server.ep, parts, COUNT(parts), NULL, VB_OP(.flags = VB_ASYNC | VB_IOV)));
    OK(vb_send(pair.client.ep, from, len, ASYNC));
    vb_event event;
    /* The receiver polls seldom, so the frames pile up. */
    while (!OK(vb_poll(pair.server.ctx, &event, 1, 0)))
        OK(vb_poll(pair.client.ctx, &event, 1, 20));
    CHECK_EQ(event.status, 0);
    verify(to, len, 1);
    CHECK_EQ(info_of(pair.server.ep)->recoveries, 0);
    pair_close(&pair);
    free(from);
    free(to);
}
