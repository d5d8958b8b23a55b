/* Members of a group in one process, on whatever card it finds. */
#include "harness/harness.h"

#include <dirent.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <verbena.h>

#define GROUP "239.1.1.1"
#define OTHER_GROUP "239.1.1.2"
#define JOIN(group, ...) join(group, VB_MULTICAST_OPTIONS(__VA_ARGS__))

enum {
    WAIT_LIMIT_MS = 30000
};

static vb_ctx *ctx;

SETUP(open_context)
{
    OK(vb_open(NULL, &ctx));
}

TEARDOWN(close_context)
{
    OK(vb_close(ctx));
}

static vb_ep *join(const char *group, const vb_multicast_options *options)
{
    vb_ep *ep;
    OK(vb_multicast_join(ctx, group, options, &ep));
    return ep;
}

static const vb_multicast_info *info_of(vb_ep *ep)
{
    const vb_multicast_info *info;
    OK(vb_multicast_query(ep, &info));
    return info;
}

static void send_text(vb_ep *ep, const char *word)
{
    OK(vb_send(ep, word, strlen(word), NULL));
    OK(vb_flush(ep, NULL));
}

/* The next message is @word, which shows too that nothing came before it. */
static void expect_text(vb_ep *ep, const char *word)
{
    char text[64] = "";
    OK(vb_recv(ep, text, sizeof text - 1, NULL, VB_OP(.timeout_ms = WAIT_LIMIT_MS)));
    CHECK_STR(text, word);
}

static void expect_no_message(vb_ep *ep)
{
    char text[64];
    CHECK_EQ(vb_recv(ep, text, sizeof text, NULL, VB_OP(.timeout_ms = 20)), VB_ETIMEDOUT);
}

static void await_arrivals(vb_ep *ep, uint64_t count)
{
    for (int waited_ms = 0;; waited_ms++) {
        OK(vb_poll(ctx, NULL, 0, 0));
        const vb_multicast_info *info = info_of(ep);
        if (info->received + info->withheld + info->overflowed >= count)
            return;
        CHECK(waited_ms < WAIT_LIMIT_MS);
        usleep(1000);
    }
}

static vb_event next_event(void)
{
    vb_event event;
    CHECK_EQ(vb_poll(ctx, &event, 1, WAIT_LIMIT_MS), 1);
    return event;
}

TEST(each_loopback_choice_delivers_exactly_what_it_says)
{
    vb_ep *everyone = join(GROUP, NULL), *others = JOIN(GROUP, .hear = VB_HEAR_OTHERS);
    vb_ep *other_hosts = JOIN(GROUP, .hear = VB_HEAR_OTHER_HOSTS);
    vb_ep *no_loop = JOIN(GROUP, .flags = VB_MULTICAST_NO_LOOP);
    send_text(no_loop, "discreet");
    send_text(others, "others");
    send_text(other_hosts, "other hosts");
    send_text(everyone, "everyone");
    vb_ep *all[] = {everyone, others, other_hosts, no_loop};
    const uint64_t withheld[] = {1, 2, 4, 1};
    for (size_t i = 0; i < 4; i++) {
        await_arrivals(all[i], 4);
        CHECK_EQ(info_of(all[i])->withheld, withheld[i]);
        if (all[i] == everyone || all[i] == no_loop)
            expect_text(all[i], "others");
        if (all[i] != other_hosts) {
            expect_text(all[i], "other hosts");
            expect_text(all[i], "everyone");
        }
        expect_no_message(all[i]);
    }
}

TEST(an_event_names_the_sender_and_numbers_its_messages)
{
    int tag;
    vb_ep *member = JOIN(GROUP, .user = &tag);
    vb_ep *sender = JOIN(GROUP, .flags = VB_MULTICAST_SEND_ONLY);
    for (uint32_t i = 0; i < 4; i++) {
        vb_ep *from = i < 3 ? sender : member;
        send_text(from, "hello");
        vb_event event = next_event();
        CHECK_EQ(event.kind, VB_EV_MESSAGE);
        CHECK(event.ep == member && event.ep_user == &tag && event.len == 5);
        CHECK_MEM(event.data, "hello", 5);
        CHECK_MEM(event.source->gid, info_of(from)->gid, 16);
        CHECK_EQ(event.source->qpn, info_of(from)->qpn);
        CHECK_EQ(event.source->sequence, i % 3);
        CHECK(event.source->is_numbered && event.source->is_own_host);
        CHECK_EQ(event.source->is_self, from == member);
    }
    CHECK_EQ(info_of(sender)->sent, 3);
}

TEST(a_send_only_member_receives_nothing)
{
    vb_ep *sender = JOIN(GROUP, .flags = VB_MULTICAST_SEND_ONLY), *member = join(GROUP, NULL);
    send_text(member, "one");
    send_text(sender, "two");
    expect_text(member, "one");
    expect_text(member, "two");
    CHECK_EQ(info_of(sender)->received + info_of(sender)->withheld, 0);
    char text[8];
    CHECK_EQ(vb_recv(sender, text, sizeof text, NULL, NULL), VB_ENOTSUP);
}

TEST(groups_do_not_mix_and_leaving_one_keeps_the_rest)
{
    vb_ep *first = join(GROUP, NULL), *twin = join(GROUP, NULL), *second = join(OTHER_GROUP, NULL);
    send_text(first, "first");
    send_text(second, "second");
    expect_text(second, "second");
    expect_text(twin, "first");
    OK(vb_ep_close(first, NULL));
    send_text(twin, "still here");
    expect_text(twin, "still here");
    expect_no_message(second);
}

TEST(an_mgid_names_the_same_group_as_its_address)
{
    vb_ep *by_address = join(GROUP, NULL);
    const uint8_t *mgid = info_of(by_address)->mgid;
    char name[64] = "mgid";
    for (size_t i = 0; i < 16; i += 2)
        snprintf(name + strlen(name), 8, ":%x", mgid[i] << 8 | mgid[i + 1]);
    vb_ep *by_mgid = join(name, NULL);
    send_text(by_address, "hello");
    expect_text(by_mgid, "hello");
}

TEST(every_length_up_to_one_packet_arrives_whole)
{
    static uint8_t out[4097], in[4097];
    for (size_t i = 0; i < sizeof out; i++)
        out[i] = i * 7 + i / 256;
    vb_ep *ep = join(GROUP, NULL);
    size_t mtu = info_of(ep)->mtu, len;
    const size_t lengths[] = {0, 1, 32, 33, 220, 221, 513, mtu - 1, mtu};
    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++) {
        struct iovec halves[] = {{out, lengths[i] / 2},
                                 {out + lengths[i] / 2, lengths[i] - lengths[i] / 2}};
        OK(vb_send(ep, out, lengths[i], NULL));
        OK(vb_send(ep, halves, 2, VB_OP(.flags = VB_IOV)));
        for (int copy = 0; copy < 2; copy++) {
            memset(in, 0, sizeof in);
            OK(vb_recv(ep, in, sizeof in, &len, VB_OP(.timeout_ms = WAIT_LIMIT_MS)));
            CHECK_EQ(len, lengths[i]);
            CHECK(memcmp(in, out, len) == 0);
        }
    }
    CHECK_EQ(vb_send(ep, out, mtu + 1, NULL), VB_ELIMIT);
    CHECK_CONTAINS(vb_error(), "one packet");
    send_text(ep, "still works");
    CHECK_EQ(vb_recv(ep, in, 4, &len, VB_OP(.timeout_ms = WAIT_LIMIT_MS)), VB_ERANGE);
    expect_text(ep, "still works");
}

TEST(put_get_and_atomics_are_refused)
{
    vb_ep *ep = join(GROUP, NULL);
    vb_mem *mem;
    size_t len;
    uint64_t word = 0;
    OK(vb_mem_alloc(ctx, 64, VB_MEM_OPTIONS(.flags = VB_MEM_GET | VB_MEM_PUT | VB_MEM_ATOMIC),
                    &mem));
    const void *key = vb_mem_key(mem, &len);
    CHECK_EQ(vb_put(ep, &word, sizeof word, key, 0, NULL), VB_ENOTSUP);
    CHECK_EQ(vb_get(ep, &word, sizeof word, key, 0, VB_OP(.flags = VB_ASYNC)), VB_ENOTSUP);
    CHECK_EQ(vb_fetch_add(ep, 1, &word, key, 0, NULL), VB_ENOTSUP);
    send_text(ep, "still works");
    expect_text(ep, "still works");
}

TEST(async_sends_each_yield_one_event_and_a_close_delivers_them)
{
    enum {
        SENDS = 100 /* more than the send queue holds */
    };
    static uint32_t numbers[SENDS];
    vb_ep *member = join(GROUP, NULL), *sender = JOIN(GROUP, .flags = VB_MULTICAST_SEND_ONLY);
    OK(vb_ep_pause(member, 1));
    for (uint32_t i = 0; i < SENDS; i++) {
        numbers[i] = i;
        OK(vb_send(sender, &numbers[i], 4, VB_OP(.flags = VB_ASYNC, .user = &numbers[i])));
    }
    OK(vb_ep_close(sender, NULL));
    for (uint32_t i = 0, number; i < SENDS; i++) {
        vb_event event = next_event();
        CHECK(event.kind == VB_EV_DONE && event.status == 0 && event.user == &numbers[i]);
        OK(vb_recv(member, &number, sizeof number, NULL, VB_OP(.timeout_ms = WAIT_LIMIT_MS)));
        CHECK_EQ(number, i);
    }
}

TEST(a_kept_message_outlives_its_membership)
{
    vb_ep *ep = join(GROUP, NULL);
    send_text(ep, "keep me");
    send_text(ep, "unread");
    vb_event event = next_event();
    OK(vb_keep(ctx, event.data));
    OK(vb_ep_close(ep, VB_OP(.flags = VB_ABORT)));
    vb_event none;
    CHECK_EQ(vb_poll(ctx, &none, 1, 0), 0);
    CHECK_MEM(event.data, "keep me", 7);
    CHECK(event.source->is_self);
    OK(vb_release(ctx, event.data));
}

TEST(the_descriptor_signals_a_packet)
{
    vb_ctx *other;
    vb_ep *member = join(GROUP, NULL), *sender;
    OK(vb_open(NULL, &other));
    OK(vb_multicast_join(other, GROUP, NULL, &sender));
    int epoll_fd = epoll_create1(0);
    struct epoll_event ready = {.events = EPOLLIN};
    CHECK_EQ(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, vb_fd(ctx), &ready), 0);
    vb_event event;
    CHECK_EQ(vb_poll(ctx, &event, 1, VB_ARM), 0);
    send_text(sender, "wake up");
    CHECK_EQ(epoll_wait(epoll_fd, &ready, 1, WAIT_LIMIT_MS), 1);
    CHECK(next_event().ep == member);
    close(epoll_fd);
    OK(vb_close(other));
}

TEST(a_member_that_never_reads_holds_a_bounded_backlog)
{
    static uint8_t packet[1024];
    vb_ep *ep = join(GROUP, NULL);
    uint64_t sent = 0;
    while (!info_of(ep)->overflowed) {
        CHECK(sent < 20000);
        for (int i = 0; i < 16; i++, sent++)
            OK(vb_send(ep, packet, sizeof packet, NULL));
        OK(vb_flush(ep, NULL));
        await_arrivals(ep, sent);
    }
    for (uint64_t left = info_of(ep)->received; left; left--)
        OK(vb_recv(ep, packet, sizeof packet, NULL, NULL));
    send_text(ep, "room again");
    expect_text(ep, "room again");
}

TEST(wrong_groups_and_options_are_refused_with_the_reason)
{
    static const char *const wrong[][2] = {
        {"127.0.0.1", "not a multicast address"},
        {"mgid:fe80::1", "not a multicast address"},
        {"mgid:zz", "not an MGID"},
        {"239.1.1.1:80", "no port"},
    };
    vb_ep *ep;
    for (size_t i = 0; i < sizeof wrong / sizeof wrong[0]; i++) {
        CHECK_EQ(vb_multicast_join(ctx, wrong[i][0], NULL, &ep), VB_EINVAL);
        CHECK_CONTAINS(vb_error(), wrong[i][1]);
    }
    CHECK_EQ(vb_multicast_join(ctx, NULL, NULL, &ep), VB_EINVAL);
    CHECK_EQ(vb_multicast_join(ctx, GROUP, NULL, NULL), VB_EINVAL);
    CHECK_EQ(vb_multicast_join(ctx, GROUP, VB_MULTICAST_OPTIONS(.hear = 3), &ep), VB_EINVAL);
    CHECK_EQ(vb_multicast_join(ctx, GROUP, VB_MULTICAST_OPTIONS(.flags = 8), &ep), VB_EINVAL);
    CHECK(vb_multicast_join(ctx, GROUP, VB_MULTICAST_OPTIONS(.ports = "nosuch0"), &ep) < 0);
    CHECK_CONTAINS(vb_error(), "nosuch0");
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* There are more groups than a card or a subnet holds at once, so a leak would stop it. */
TEST(churn_of_joins_and_leaves_leaks_nothing)
{
    vb_ep *resident = join(GROUP, NULL);
    const char *scale = getenv("TEST_SCALE");
    int descriptors = 0, joins = scale && strcmp(scale, "small") == 0 ? 400 : 2000;
    for (int i = 0; i < joins; i++) {
        char group[32] = GROUP;
        if (i % 10)
            snprintf(group, sizeof group, "239.2.%d.%d", i / 250, i % 250 + 1);
        vb_ep *ep = JOIN(group, .flags = i % 3 ? 0 : VB_MULTICAST_SEND_ONLY, .buffers = 4);
        if (i % 10 == 0) {
            send_text(ep, "passing through");
            expect_text(resident, "passing through");
        }
        OK(vb_ep_close(ep, NULL));
        if (i == 100) /* descriptors that are opened on first use exist by now */
            descriptors = count_descriptors();
    }
    CHECK_EQ(count_descriptors(), descriptors);
}
