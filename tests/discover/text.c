/* Reading and writing targets, addresses and GUIDs. */
#include "base/util.h"
#include "discover/discover.h"
#include "harness/harness.h"

static const uint64_t some_guid = 0x0002c90300012345;

static union vbi_sockaddr look_up(const char *text)
{
    struct vbi_target target;
    union vbi_sockaddr addresses[VBI_ADDRESSES_MAX];
    CHECK_EQ(vbi_target_parse(text, true, &target), 0);
    CHECK(vbi_target_is_numeric(&target));
    CHECK_EQ(vbi_target_lookup(&target, addresses), 1);
    return addresses[0];
}

TEST(every_form_of_target_is_read)
{
    static const struct {
        const char *text, *host;
        bool is_guid;
        uint16_t port;
    } cases[] = {
        {"node-b", "node-b", false, 7471},
        {"node-b:65535", "node-b", false, 65535},
        {"10.0.0.1:1", "10.0.0.1", false, 1},
        {"fd00::1", "fd00::1", false, 7471},
        {"[fd00::1]", "fd00::1", false, 7471},
        {"[fe80::1%ib0]:80", "fe80::1%ib0", false, 80},
        {"guid:0002:c903:0001:2345", "", true, 7471},
        {"GUID:0x0002C90300012345@99", "", true, 99},
    };
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        struct vbi_target target;
        CHECK_EQ(vbi_target_parse(cases[i].text, false, &target), 0);
        CHECK_STR(target.host, cases[i].host);
        CHECK_EQ(target.guid, cases[i].is_guid ? some_guid : 0);
        CHECK_EQ(target.port, cases[i].port);
    }
}

TEST(a_wrong_target_is_refused_with_the_cause)
{
    char long_name[300] = "";
    memset(long_name, 'a', sizeof long_name - 1);
    const char *const cases[][2] = {
        {"", "names no host"},
        {":80", "names no host"},
        {"a:0", "1 to 65535"},
        {"a:", "1 to 65535"},
        {"a:65536", "1 to 65535"},
        {"a:-1", "1 to 65535"},
        {"a:18446744073709551617", "1 to 65535"},
        {"a b", "a space"},
        {"a\033[2J", "control character"},
        {"[::1", "bracket is missing"},
        {"[::1]80", "may follow the bracket"},
        {"a:b:c", "not a valid IPv6"},
        {"0002:c903:0001:2345", "needs 'guid:'"},
        {"guid:0002:c903:0001", "16 hexadecimal"},
        {"guid:0000:0000:0000:0000", "zero"},
        {long_name, "longer than 255"},
    };
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        struct vbi_target target;
        CHECK_EQ(vbi_target_parse(cases[i][0], false, &target), VB_EINVAL);
        CHECK_CONTAINS(vb_error(), cases[i][1]);
    }
}

TEST(a_listener_may_leave_out_the_host_and_use_port_0)
{
    struct vbi_target target;
    CHECK_EQ(vbi_target_parse(":0", true, &target), 0);
    CHECK_STR(target.host, "");
    CHECK_EQ(target.port, 0);
}

TEST(a_guid_is_read_in_each_usual_spelling_and_no_other)
{
    const char *const good[] = {"0002c90300012345", "0x0002C90300012345", "0002:c903:0001:2345",
                                "00:02:c9:03:00:01:23:45", "00-02-C9-03-00-01-23-45"};
    const char *const bad[] = {"",
                               "0x",
                               "2c90300012345",
                               "0002:c903:0001:234",
                               "0002:c903:0001:2345:",
                               "0002:c90300:01:2345",
                               "0002c9030001234g"};
    uint64_t guid;
    for (size_t i = 0; i < VBI_COUNT(good); i++) {
        guid = 0;
        CHECK(vbi_guid_parse(good[i], &guid));
        CHECK_EQ(guid, some_guid);
    }
    for (size_t i = 0; i < VBI_COUNT(bad); i++)
        CHECK(!vbi_guid_parse(bad[i], &guid));
}

TEST(an_address_is_written_as_it_is_read)
{
    const char *const cases[][2] = {{"10.1.2.3:80", "10.1.2.3:80"},
                                    {"10.1.2.3:0", "10.1.2.3"},
                                    {"[::ffff:10.1.2.3]:80", "10.1.2.3:80"},
                                    {"[fd00::1]:0", "fd00::1"},
                                    {"[fe80::1%lo]:80", "[fe80::1%lo]:80"}};
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        char text[VBI_TEXT_MAX];
        union vbi_sockaddr address = look_up(cases[i][0]);
        CHECK_STR(vbi_sockaddr_text(&address.any, text), cases[i][1]);
    }
}

TEST(subnets_are_compared_to_the_bit_and_within_a_family)
{
    static const struct {
        const char *a, *b;
        unsigned prefix_len;
        bool same;
    } cases[] = {
        {"10.0.0.1", "10.0.1.255", 23, true}, {"10.0.0.1", "10.0.2.0", 23, false},
        {"10.0.0.1", "10.0.0.1", 32, true},   {"10.0.0.1", "99.0.0.1", 0, true},
        {"fd00::1", "fd00::ffff", 64, true},  {"fd00::1", "fd00::2", 127, false},
        {"fd00::1", "10.0.0.1", 0, false},
    };
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        uint8_t a[16], b[16];
        union vbi_sockaddr first = look_up(cases[i].a), second = look_up(cases[i].b);
        vbi_ip_from_sockaddr(&first.any, a);
        vbi_ip_from_sockaddr(&second.any, b);
        CHECK_EQ(vbi_ip_same_subnet(a, b, cases[i].prefix_len), cases[i].same);
    }
}
