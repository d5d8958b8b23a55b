/*
 * Members of a group in one process, on whatever card it finds.
 * usage: multicast_members [FILTER]
 */
#include <dirent.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <verbena.h>

#include <cmocka.h>

#define GROUP "239.1.1.1"
#define OTHER_GROUP "239.1.1.2"
#define JOIN(group, ...) join(group, VB_MULTICAST_OPTIONS(__VA_ARGS__))
#define MUST(call) must(call, #call)

enum {
    PATIENCE_MS = 30000
};

static vb_ctx *ctx;

static int must(int rc, const char *call)
{
    if (rc < 0)
        fail_msg("%s: %s", call, vb_error());
    return rc;
}

static int open_context(void **state)
{
    (void)state;
    return must(vb_open(NULL, &ctx), "vb_open()");
}

static int close_context(void **state)
{
    (void)state;
    return must(vb_close(ctx), "vb_close()");
}

static vb_ep *join(const char *group, const vb_multicast_options *options)
{
    vb_ep *ep;
    MUST(vb_multicast_join(ctx, group, options, &ep));
    return ep;
}

static const vb_multicast_info *info_of(vb_ep *ep)
{
    const vb_multicast_info *info;
    MUST(vb_multicast_query(ep, &info));
    return info;
}

static void say(vb_ep *ep, const char *word)
{
    MUST(vb_send(ep, word, strlen(word), NULL));
    MUST(vb_flush(ep, NULL));
}

/* The next message is @word, which shows too that nothing came before it. */
static void hears(vb_ep *ep, const char *word)
{
    char text[64] = "";
    MUST(vb_recv(ep, text, sizeof text - 1, NULL, VB_OP(.timeout_ms = PATIENCE_MS)));
    assert_string_equal(text, word);
}

static void hears_nothing(vb_ep *ep)
{
    char text[64];
    assert_int_equal(vb_recv(ep, text, sizeof text, NULL, VB_OP(.timeout_ms = 20)), VB_ETIMEDOUT);
}

static void await_arrivals(vb_ep *ep, uint64_t count)
{
    for (int waited_ms = 0;; waited_ms++) {
        MUST(vb_poll(ctx, NULL, 0, 0));
        const vb_multicast_info *info = info_of(ep);
        if (info->received + info->withheld + info->overflowed >= count)
            return;
        assert_true(waited_ms < PATIENCE_MS);
        usleep(1000);
    }
}

static vb_event next_event(void)
{
    vb_event event;
    assert_int_equal(vb_poll(ctx, &event, 1, PATIENCE_MS), 1);
    return event;
}

static void each_loopback_choice_delivers_exactly_what_it_says(void **state)
{
    (void)state;
    vb_ep *everyone = join(GROUP, NULL), *others = JOIN(GROUP, .hear = VB_HEAR_OTHERS);
    vb_ep *other_hosts = JOIN(GROUP, .hear = VB_HEAR_OTHER_HOSTS);
    vb_ep *discreet = JOIN(GROUP, .flags = VB_MULTICAST_NO_LOOP);
    say(discreet, "discreet");
    say(others, "others");
    say(other_hosts, "other hosts");
    say(everyone, "everyone");
    vb_ep *all[] = {everyone, others, other_hosts, discreet};
    const uint64_t withheld[] = {1, 2, 4, 1};
    for (size_t i = 0; i < 4; i++) {
        await_arrivals(all[i], 4);
        assert_int_equal(info_of(all[i])->withheld, withheld[i]);
        if (all[i] == everyone || all[i] == discreet)
            hears(all[i], "others");
        if (all[i] != other_hosts) {
            hears(all[i], "other hosts");
            hears(all[i], "everyone");
        }
        hears_nothing(all[i]);
    }
}

static void an_event_names_the_sender_and_numbers_its_messages(void **state)
{
    (void)state;
    int tag;
    vb_ep *member = JOIN(GROUP, .user = &tag);
    vb_ep *sender = JOIN(GROUP, .flags = VB_MULTICAST_SEND_ONLY);
    for (uint32_t i = 0; i < 4; i++) {
        vb_ep *from = i < 3 ? sender : member;
        say(from, "hello");
        vb_event event = next_event();
        assert_int_equal(event.kind, VB_EV_MESSAGE);
        assert_true(event.ep == member && event.ep_user == &tag && event.len == 5);
        assert_memory_equal(event.data, "hello", 5);
        assert_memory_equal(event.source->gid, info_of(from)->gid, 16);
        assert_int_equal(event.source->qpn, info_of(from)->qpn);
        assert_int_equal(event.source->sequence, i % 3);
        assert_true(event.source->is_numbered && event.source->is_own_host);
        assert_int_equal(event.source->is_self, from == member);
    }
    assert_int_equal(info_of(sender)->sent, 3);
}

static void a_send_only_member_receives_nothing(void **state)
{
    (void)state;
    vb_ep *sender = JOIN(GROUP, .flags = VB_MULTICAST_SEND_ONLY), *member = join(GROUP, NULL);
    say(member, "one");
    say(sender, "two");
    hears(member, "one");
    hears(member, "two");
    assert_int_equal(info_of(sender)->received + info_of(sender)->withheld, 0);
    char text[8];
    assert_int_equal(vb_recv(sender, text, sizeof text, NULL, NULL), VB_ENOTSUP);
}

static void groups_do_not_mix_and_leaving_one_keeps_the_rest(void **state)
{
    (void)state;
    vb_ep *first = join(GROUP, NULL), *twin = join(GROUP, NULL), *second = join(OTHER_GROUP, NULL);
    say(first, "first");
    say(second, "second");
    hears(second, "second");
    hears(twin, "first");
    MUST(vb_ep_close(first, NULL));
    say(twin, "still here");
    hears(twin, "still here");
    hears_nothing(second);
}

static void an_mgid_names_the_same_group_as_its_address(void **state)
{
    (void)state;
    vb_ep *by_address = join(GROUP, NULL);
    const uint8_t *mgid = info_of(by_address)->mgid;
    char name[64] = "mgid";
    for (size_t i = 0; i < 16; i += 2)
        snprintf(name + strlen(name), 8, ":%x", mgid[i] << 8 | mgid[i + 1]);
    vb_ep *by_mgid = join(name, NULL);
    say(by_address, "hello");
    hears(by_mgid, "hello");
}

static void every_length_up_to_one_packet_arrives_whole(void **state)
{
    (void)state;
    static uint8_t out[4097], in[4097];
    for (size_t i = 0; i < sizeof out; i++)
        out[i] = i * 7 + i / 256;
    vb_ep *ep = join(GROUP, NULL);
    size_t mtu = info_of(ep)->mtu, len;
    const size_t lengths[] = {0, 1, 32, 33, 220, 221, 513, mtu - 1, mtu};
    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++) {
        struct iovec halves[] = {{out, lengths[i] / 2},
                                 {out + lengths[i] / 2, lengths[i] - lengths[i] / 2}};
        MUST(vb_send(ep, out, lengths[i], NULL));
        MUST(vb_send(ep, halves, 2, VB_OP(.flags = VB_IOV)));
        for (int copy = 0; copy < 2; copy++) {
            memset(in, 0, sizeof in);
            MUST(vb_recv(ep, in, sizeof in, &len, VB_OP(.timeout_ms = PATIENCE_MS)));
            assert_int_equal(len, lengths[i]);
            assert_true(memcmp(in, out, len) == 0);
        }
    }
    assert_int_equal(vb_send(ep, out, mtu + 1, NULL), VB_ELIMIT);
    assert_non_null(strstr(vb_error(), "one packet"));
    say(ep, "still works");
    assert_int_equal(vb_recv(ep, in, 4, &len, VB_OP(.timeout_ms = PATIENCE_MS)), VB_ERANGE);
    hears(ep, "still works");
}

static void put_get_and_atomics_are_refused(void **state)
{
    (void)state;
    vb_ep *ep = join(GROUP, NULL);
    vb_mem *mem;
    size_t len;
    uint64_t word = 0;
    MUST(vb_mem_alloc(ctx, 64, VB_MEM_OPTIONS(.flags = VB_MEM_GET | VB_MEM_PUT | VB_MEM_ATOMIC),
                      &mem));
    const void *key = vb_mem_key(mem, &len);
    assert_int_equal(vb_put(ep, &word, sizeof word, key, 0, NULL), VB_ENOTSUP);
    assert_int_equal(vb_get(ep, &word, sizeof word, key, 0, VB_OP(.flags = VB_ASYNC)), VB_ENOTSUP);
    assert_int_equal(vb_fetch_add(ep, 1, &word, key, 0, NULL), VB_ENOTSUP);
    say(ep, "still works");
    hears(ep, "still works");
}

static void async_sends_each_yield_one_event_and_a_close_delivers_them(void **state)
{
    (void)state;
    enum {
        COUNT = 100 /* more than the send queue holds */
    };
    static uint32_t numbers[COUNT];
    vb_ep *member = join(GROUP, NULL), *sender = JOIN(GROUP, .flags = VB_MULTICAST_SEND_ONLY);
    MUST(vb_ep_pause(member, 1));
    for (uint32_t i = 0; i < COUNT; i++) {
        numbers[i] = i;
        MUST(vb_send(sender, &numbers[i], 4, VB_OP(.flags = VB_ASYNC, .user = &numbers[i])));
    }
    MUST(vb_ep_close(sender, NULL));
    for (uint32_t i = 0, number; i < COUNT; i++) {
        vb_event event = next_event();
        assert_true(event.kind == VB_EV_DONE && event.status == 0 && event.user == &numbers[i]);
        MUST(vb_recv(member, &number, sizeof number, NULL, VB_OP(.timeout_ms = PATIENCE_MS)));
        assert_int_equal(number, i);
    }
}

static void a_kept_message_outlives_its_membership(void **state)
{
    (void)state;
    vb_ep *ep = join(GROUP, NULL);
    say(ep, "keep me");
    say(ep, "unread");
    vb_event event = next_event();
    MUST(vb_keep(ctx, event.data));
    MUST(vb_ep_close(ep, VB_OP(.flags = VB_ABORT)));
    vb_event none;
    assert_int_equal(vb_poll(ctx, &none, 1, 0), 0);
    assert_memory_equal(event.data, "keep me", 7);
    assert_true(event.source->is_self);
    MUST(vb_release(ctx, event.data));
}

static void the_descriptor_signals_a_packet(void **state)
{
    (void)state;
    vb_ctx *other;
    vb_ep *member = join(GROUP, NULL), *sender;
    MUST(vb_open(NULL, &other));
    MUST(vb_multicast_join(other, GROUP, NULL, &sender));
    int epoll_fd = epoll_create1(0);
    struct epoll_event ready = {.events = EPOLLIN};
    assert_int_equal(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, vb_fd(ctx), &ready), 0);
    vb_event event;
    assert_int_equal(vb_poll(ctx, &event, 1, VB_ARM), 0);
    say(sender, "wake up");
    assert_int_equal(epoll_wait(epoll_fd, &ready, 1, PATIENCE_MS), 1);
    assert_ptr_equal(next_event().ep, member);
    close(epoll_fd);
    MUST(vb_close(other));
}

static void a_member_that_never_reads_holds_a_bounded_backlog(void **state)
{
    (void)state;
    static uint8_t packet[1024];
    vb_ep *ep = join(GROUP, NULL);
    uint64_t sent = 0;
    while (!info_of(ep)->overflowed) {
        assert_true(sent < 20000);
        for (int i = 0; i < 16; i++, sent++)
            MUST(vb_send(ep, packet, sizeof packet, NULL));
        MUST(vb_flush(ep, NULL));
        await_arrivals(ep, sent);
    }
    for (uint64_t left = info_of(ep)->received; left; left--)
        MUST(vb_recv(ep, packet, sizeof packet, NULL, NULL));
    say(ep, "room again");
    hears(ep, "room again");
}

static void wrong_groups_and_options_are_refused_with_the_reason(void **state)
{
    (void)state;
    static const char *const wrong[][2] = {
        {"127.0.0.1", "not a multicast address"},
        {"mgid:fe80::1", "not a multicast address"},
        {"mgid:zz", "not an MGID"},
        {"239.1.1.1:80", "no port"},
    };
    vb_ep *ep;
    for (size_t i = 0; i < sizeof wrong / sizeof wrong[0]; i++) {
        assert_int_equal(vb_multicast_join(ctx, wrong[i][0], NULL, &ep), VB_EINVAL);
        assert_non_null(strstr(vb_error(), wrong[i][1]));
    }
    assert_int_equal(vb_multicast_join(ctx, NULL, NULL, &ep), VB_EINVAL);
    assert_int_equal(vb_multicast_join(ctx, GROUP, NULL, NULL), VB_EINVAL);
    assert_int_equal(vb_multicast_join(ctx, GROUP, VB_MULTICAST_OPTIONS(.hear = 3), &ep),
                     VB_EINVAL);
    assert_int_equal(vb_multicast_join(ctx, GROUP, VB_MULTICAST_OPTIONS(.flags = 8), &ep),
                     VB_EINVAL);
    assert_true(vb_multicast_join(ctx, GROUP, VB_MULTICAST_OPTIONS(.ports = "nosuch0"), &ep) < 0);
    assert_non_null(strstr(vb_error(), "nosuch0"));
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* There are more groups than a card or a subnet holds at once, so a leak would stop it. */
static void churn_of_2000_joins_and_leaves_leaks_nothing(void **state)
{
    (void)state;
    vb_ep *resident = join(GROUP, NULL);
    int descriptors = 0;
    for (int i = 0; i < 2000; i++) {
        char group[32] = GROUP;
        if (i % 10)
            snprintf(group, sizeof group, "239.2.%d.%d", i / 250, i % 250 + 1);
        vb_ep *ep = JOIN(group, .flags = i % 3 ? 0 : VB_MULTICAST_SEND_ONLY, .buffers = 4);
        if (i % 10 == 0) {
            say(ep, "passing through");
            hears(resident, "passing through");
        }
        MUST(vb_ep_close(ep, NULL));
        if (i == 100) /* by when whatever opens on first use has */
            descriptors = count_descriptors();
    }
    assert_int_equal(count_descriptors(), descriptors);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_context, close_context)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(each_loopback_choice_delivers_exactly_what_it_says),
        TEST(an_event_names_the_sender_and_numbers_its_messages),
        TEST(a_send_only_member_receives_nothing),
        TEST(groups_do_not_mix_and_leaving_one_keeps_the_rest),
        TEST(an_mgid_names_the_same_group_as_its_address),
        TEST(every_length_up_to_one_packet_arrives_whole),
        TEST(put_get_and_atomics_are_refused),
        TEST(async_sends_each_yield_one_event_and_a_close_delivers_them),
        TEST(a_kept_message_outlives_its_membership),
        TEST(the_descriptor_signals_a_packet),
        TEST(a_member_that_never_reads_holds_a_bounded_backlog),
        TEST(wrong_groups_and_options_are_refused_with_the_reason),
        TEST(churn_of_2000_joins_and_leaves_leaks_nothing),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
