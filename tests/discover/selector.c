/* Choosing ports, on a host with a dual-port card, two cards with one GUID and one with none. */
#include "base/util.h"
#include "discover/discover.h"
#include "harness/harness.h"

static union vbi_sockaddr sockaddrs[3];
static vb_device devices[4];
static vb_port ports[4];
static const vb_host host;

static vb_address addresses[] = {
    {&addresses[1], &ports[0], &sockaddrs[0].any, "ib0", .prefix_len = 24},
    {&addresses[2], &ports[0], &sockaddrs[1].any, "ib0.8001", .prefix_len = 64},
    {NULL, &ports[0], &sockaddrs[2].any, "ib0", .prefix_len = 64},
};
static const vb_interface bare_interface = {.name = "ib1"};
static vb_port ports[] = {
    {&ports[1], &devices[0], .number = 1, .guid = 0xa1, .addresses = addresses},
    {NULL, &devices[0], .number = 2, .guid = 0xa2, .interfaces = &bare_interface,
     .problem = "no cable", .problem_id = "port-down"},
    {NULL, &devices[1], .number = 1, .guid = 0xb1},
    {NULL, &devices[2], .number = 1, .guid = 0xb1},
};
static vb_device devices[] = {
    {&devices[1], "dual", &ports[0], .guid = 0xa0},
    {&devices[2], "twin0", &ports[2], .guid = 0},
    {&devices[3], "twin1", &ports[3], .guid = 0},
    {NULL, "locked", .problem = "no access", .problem_id = "permission"},
};
static const vb_host host = {.devices = devices, .name = "node"};

SETUP(set_addresses)
{
    vbi_ip_to_sockaddr((uint8_t[16]){[10] = 0xff, 0xff, 10, 0, 0, 1}, 0, &sockaddrs[0]);
    vbi_ip_to_sockaddr((uint8_t[16]){0xfd, [15] = 1}, 0, &sockaddrs[1]);
    vbi_ip_to_sockaddr((uint8_t[16]){0xfe, 0x80, [15] = 1}, 0, &sockaddrs[2]);
    for (size_t i = 0; i < VBI_COUNT(devices); i++)
        devices[i].host = &host;
}

TEST(each_kind_of_item_selects_its_ports_and_addresses)
{
    static const struct {
        const char *selector;
        unsigned ports, addresses; /* one bit each */
    } cases[] = {
        {NULL, 0xf, 7},
        {"All\r", 0xf, 7},
        {"dual", 3, 7},
        {"dual:2", 2, 0},
        {" twin0 , dual:1\r\n", 5, 7},
        {"0000:0000:0000:00a0", 3, 7},
        {"guid:0x00000000000000a2", 2, 0},
        {"ib0", 1, 5},
        {"ib0.8001", 1, 2},
        {"ib1", 2, 0},
        {"10.0.0.1", 1, 1},
        {"10.0.0.0/8", 1, 1},
        {"fd00::/16", 1, 2},
        {"locked", 0, 0},
        {"=dual:1,=twin1", 9, 7},
        {"twin", 0xc, 0},
        {"tw:1,du:2", 0xe, 0},
        {"^dual", 0xc, 0},
        {"^twin0,twin1", 3, 7},
        {"^twin0, ^twin1", 3, 7},
        {"^=twin0,dual:1", 0xa, 0},
        {" ^ twin", 3, 7},
        {"^=twin", 0xf, 7},
        {"^0000:0000:0000:00a2", 0xd, 7},
        {"^absent,locked", 0xf, 7},
        {"^ib1", 0xd, 7},
        {"^ib0", 0xf, 2},
        {"^ib0.8001", 0xf, 5},
        {"^ib0,ib0.8001", 0xe, 0},
        {"^10.0.0.0/8", 0xf, 2},
        {"^fe80::/10", 0xf, 3},
        {"^10.0.0.0/8,fd00::/16", 0xe, 0},
        {"^all", 0, 0},
    };
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        for (size_t n = 0; n < VBI_COUNT(ports); n++)
            CHECK_EQ(vb_port_selected(&host, &ports[n], cases[i].selector),
                     cases[i].ports >> n & 1);
        for (size_t n = 0; n < VBI_COUNT(addresses); n++)
            CHECK_EQ(vbi_address_selected(cases[i].selector, &addresses[n]),
                     cases[i].addresses >> n & 1);
    }
}

TEST(a_prefix_never_splits_a_number_nor_competes_with_a_whole_name)
{
    devices[0].name = "mlx5_1";
    devices[1].name = "mlx5_10";
    devices[2].name = "mlx5_1_vf";
    CHECK(vbi_port_selected("mlx5", &ports[0]) && vbi_port_selected("mlx5", &ports[2]));
    CHECK(!vbi_port_selected("mlx5_1", &ports[2]) && !vbi_port_selected("mlx5_1", &ports[3]));
    CHECK_EQ(vbi_selector_check("=mlx5", &host), VB_ENODEV);
    devices[0].name = "ib1_card";
    CHECK(!vbi_port_selected("ib1", &ports[0]));
    CHECK(!vbi_port_selected("mlx5_1", &ports[2]) && vbi_port_selected("mlx5_1", &ports[3]));
}

TEST(bad_syntax_is_refused)
{
    const char *const cases[] = {
        "",      "dual,", "dual:", "dual:x",      ":1",     "dual:999999", "10.0.0.0/33",
        "eth/8", "^",     "^=",    "dual,^twin0", "^dual,", "du=al",       "^dual:x"};
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        CHECK_EQ(vbi_selector_check(cases[i], &host), VB_EINVAL);
        CHECK_CONTAINS(vb_error(), "write DEV, DEV:PORT");
    }
}

TEST(a_zero_or_ambiguous_guid_is_refused)
{
    CHECK_EQ(vbi_selector_check("0000:0000:0000:0000", &host), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "zero");
    CHECK_EQ(vbi_selector_check("0000:0000:0000:00b1", &host), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "both twin0 and twin1");
}

TEST(an_item_that_matches_nothing_is_refused_with_what_there_is)
{
    CHECK_EQ(vbi_selector_check("dual,dual:3", &host), VB_ENODEV);
    CHECK_CONTAINS(vb_error(), "'dual:3' matches no");
    CHECK_CONTAINS(vb_error(), "dual:1 (GUID 0000:0000:0000:00a1, ib0 10.0.0.1");
}

TEST(having_no_port_is_explained_by_the_chosen_ones_alone)
{
    CHECK_EQ(vbi_fail_no_port("ib1", &host), VB_ENODEV);
    CHECK_STR(vb_error_id(), "port-down");
    CHECK_CONTAINS(vb_error(), "dual:2: no cable");
    CHECK(!strstr(vb_error(), "locked"));
    CHECK_EQ(vbi_fail_no_port("locked", &host), VB_ENODEV);
    CHECK_CONTAINS(vb_error(), "locked: no access");
}

TEST(having_no_port_left_is_explained_and_one_problem_is_told_once)
{
    CHECK_EQ(vbi_fail_no_port("^dual,twin,locked", &host), VB_ENODEV);
    CHECK_STR(vb_error_id(), "no-such-port");
    CHECK_CONTAINS(vb_error(), "that is left by ^dual,twin,locked");
    ports[2].problem = ports[3].problem = ports[1].problem;
    CHECK_EQ(vbi_fail_no_port("^locked", &host), VB_ENODEV);
    CHECK_CONTAINS(vb_error(), "dual:2: no cable (and the same for 2 more)");
    CHECK(!strstr(vb_error(), "no access"));
}
