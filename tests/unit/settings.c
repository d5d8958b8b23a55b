/* Settings, as people type them. */
#include "base/settings.h"
#include "discover/path_settings.h"
#include "harness/harness.h"

static int read_with(const char *variable, const char *text, struct vbi_path_settings *settings)
{
    OK(setenv(variable, text, 1));
    int rc = vbi_path_settings_read(&(vb_options){0}, 10000, settings);
    OK(unsetenv(variable));
    return rc;
}

static struct vbi_path_settings with(const char *variable, const char *text)
{
    struct vbi_path_settings settings;
    OK(read_with(variable, text, &settings));
    return settings;
}

TEST(sizes_and_times_take_units)
{
    static const struct {
        const char *text;
        enum vbi_unit unit;
        int64_t value; /* -1 if it is refused */
    } cases[] = {
        {"106", VBI_UNIT_NONE, 106},
        {" 0X6a\r\n", VBI_UNIT_NONE, 106},
        {"010", VBI_UNIT_NONE, 10},
        {"1K", VBI_UNIT_NONE, -1},
        {"0x", VBI_UNIT_NONE, -1},
        {"-1", VBI_UNIT_NONE, -1},
        {"1 2", VBI_UNIT_NONE, -1},
        {"", VBI_UNIT_NONE, -1},
        {"64K", VBI_UNIT_BYTES, 65536},
        {"64 kb", VBI_UNIT_BYTES, 65536},
        {"1MiB", VBI_UNIT_BYTES, 1 << 20},
        {"1.5m", VBI_UNIT_BYTES, 3 << 19},
        {"8G", VBI_UNIT_BYTES, 8LL << 30},
        {"512B", VBI_UNIT_BYTES, 512},
        {"1.5", VBI_UNIT_BYTES, -1},
        {"K", VBI_UNIT_BYTES, -1},
        {"10s", VBI_UNIT_BYTES, -1},
        {"64KK", VBI_UNIT_BYTES, -1},
        {"10s", VBI_UNIT_MS, 10000},
        {"500MS", VBI_UNIT_MS, 500},
        {"0.25 s", VBI_UNIT_MS, 250},
        {"2min", VBI_UNIT_MS, 120000},
        {"1h", VBI_UNIT_MS, 3600000},
        {"1ms", VBI_UNIT_US, 1000},
        {"250", VBI_UNIT_US, 250},
        {"64K", VBI_UNIT_MS, -1},
        {"1,5s", VBI_UNIT_MS, -1},
        {"0.9999999999999999999999h", VBI_UNIT_MS, 3599996},
        {"17179869184G", VBI_UNIT_BYTES, -1},
        {"18446744073709551616", VBI_UNIT_NONE, -1},
    };
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        uint64_t value;
        bool is_read =
            vbi_quantity_parse(cases[i].text, strlen(cases[i].text), cases[i].unit, &value);
        if (is_read != (cases[i].value >= 0) || (is_read && (int64_t)value != cases[i].value))
            FAIL("'%s' is misread", cases[i].text);
    }
}

TEST(a_time_out_of_range_is_refused_with_its_unit)
{
    uint32_t ms = 0;
    OK(setenv("VERBENA_TIMEOUT_MS", "25h\r", 1));
    FAILS(vbi_setting_quantity(&ms, "VERBENA_TIMEOUT_MS", VBI_UNIT_MS, 10, 86400000, 1), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "from 10 to 86400000 milliseconds");
    CHECK_CONTAINS(vb_error(), "not '25h'");
}

TEST(blank_and_auto_leave_the_default)
{
    CHECK_EQ(with("VERBENA_TRAFFIC_CLASS", " \r").traffic_class, VBI_NOT_SET);
    CHECK_EQ(with("VERBENA_SERVICE_LEVEL", "Auto\r").service_level, VBI_NOT_SET);
    CHECK_EQ(with("VERBENA_PKEY", "auto").pkey, 0);
    CHECK_EQ(with("VERBENA_MTU", "").mtu, 4096);
    CHECK_EQ(with("VERBENA_RAILS", "AUTO").rails, UINT8_MAX);
}

TEST(path_settings_are_read_as_typed)
{
    CHECK_EQ(with("VERBENA_TRAFFIC_CLASS", " 106\r").traffic_class, 106);
    CHECK_EQ(with("VERBENA_TRAFFIC_CLASS", "0x68").traffic_class, 104);
    CHECK_EQ(with("VERBENA_TRAFFIC_CLASS", "0").traffic_class, 0);
    CHECK_EQ(with("VERBENA_SERVICE_LEVEL", "0").service_level, 0);
    CHECK_EQ(with("VERBENA_SERVICE_LEVEL", "15").service_level, 15);
    CHECK_EQ(with("VERBENA_MTU", "2K").mtu, 2048);
    CHECK_EQ(with("VERBENA_RAILS", "2").rails, 2);
    CHECK_EQ(with("VERBENA_ACK_TIMEOUT", "22").ack_timeout, 22);
    CHECK_EQ(with("VERBENA_ACK_TIMEOUT", "1s").ack_timeout, 18);
    CHECK_EQ(with("VERBENA_ACK_TIMEOUT", "67ms").ack_timeout, 14);
}

TEST(a_pkey_is_read_in_each_spelling)
{
    static const char *const spellings[] = {"0x8005", "0X0005", "0x5",  "5",
                                            "32773",  "8005",   "0005", " 8005\r"};
    for (size_t i = 0; i < VBI_COUNT(spellings); i++)
        CHECK_EQ(with("VERBENA_PKEY", spellings[i]).pkey, 5);
    CHECK_EQ(with("VERBENA_PKEY", "FFFF").pkey, 0x7fff);
    CHECK_EQ(with("VERBENA_PKEY", "7fff").pkey, 0x7fff);
    CHECK_EQ(with("VERBENA_PKEY", "4660").pkey, 0x1234);
}

TEST(a_wrong_path_setting_is_refused_with_what_is_right)
{
    static const char *const cases[][3] = {
        {"VERBENA_TRAFFIC_CLASS", "256", "0 to 255"},
        {"VERBENA_TRAFFIC_CLASS", "af31", "DSCP"},
        {"VERBENA_SERVICE_LEVEL", "16", "0 to 15"},
        {"VERBENA_SERVICE_LEVEL", "-1", "0 to 15"},
        {"VERBENA_PKEY", "0", "the key itself"},
        {"VERBENA_PKEY", "0x8000", "0x8005"},
        {"VERBENA_PKEY", "0x18005", "0x8005"},
        {"VERBENA_PKEY", "fffffffffffffffff", "0x8005"},
        {"VERBENA_ACK_TIMEOUT", "0", "never"},
        {"VERBENA_ACK_TIMEOUT", "0s", "never"},
        {"VERBENA_ACK_TIMEOUT", "32", "1 to 31"},
        {"VERBENA_ACK_TIMEOUT", "3h", "1 to 31"},
        {"VERBENA_MTU", "1500", "carries 1024"},
        {"VERBENA_MTU", "8K", "or 4096"},
        {"VERBENA_RAILS", "0", "1 to 255"},
        {"VERBENA_RAILS", "mlx5_0", "1 to 255"},
    };
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        struct vbi_path_settings settings;
        FAILS(read_with(cases[i][0], cases[i][1], &settings), VB_EINVAL);
        CHECK_STR(vb_error_id(), "setting");
        for (size_t part = 0; part < 3; part++)
            CHECK_CONTAINS(vb_error(), cases[i][part]);
    }
}

TEST(an_option_overrides_its_variable_even_with_zero)
{
    struct vbi_path_settings settings;
    OK(setenv("VERBENA_TRAFFIC_CLASS", "106", 1));
    OK(setenv("VERBENA_SERVICE_LEVEL", "3", 1));
    OK(setenv("VERBENA_MTU", "unread", 1));
    OK(vbi_path_settings_read(VB_OPTIONS(.traffic_class = VB_GIVEN(0), .mtu = 512, .pkey = 0x8005,
                                         .rails = VB_GIVEN(2), .ack_timeout = 20),
                              10000, &settings));
    CHECK_EQ(settings.traffic_class, 0);
    CHECK_EQ(settings.service_level, 3);
    CHECK_EQ(settings.mtu, 512);
    CHECK_EQ(settings.pkey, 5);
    CHECK_EQ(settings.rails, 2);
    CHECK_EQ(settings.ack_timeout, 20);
    FAILS(vbi_path_settings_read(VB_OPTIONS(.ack_timeout = VB_GIVEN(0)), 10000, &settings),
          VB_EINVAL);
    FAILS(vbi_path_settings_read(VB_OPTIONS(.traffic_class = -1), 10000, &settings), VB_EINVAL);
}

static int64_t switch_with(uint32_t option, const char *text)
{
    OK(setenv("VERBENA_RELAXED_ORDERING", text, 1));
    int rc = vbi_setting_switch(&option, "VERBENA_RELAXED_ORDERING");
    return rc < 0 ? rc : (int64_t)option;
}

TEST(a_switch_takes_the_usual_words)
{
    static const char *const words[][2] = {
        {"0", "1"}, {"Off\r", " ON"}, {"no", "Yes"}, {"n", "y"}, {"FALSE", "true"}};
    for (size_t i = 0; i < VBI_COUNT(words); i++) {
        CHECK_EQ(switch_with(0, words[i][0]), VB_GIVEN(0));
        CHECK_EQ(switch_with(0, words[i][1]), 1);
    }
    CHECK_EQ(switch_with(0, "auto"), 0);
    CHECK_EQ(switch_with(VB_GIVEN(0), "on"), VB_GIVEN(0));
    CHECK_EQ(switch_with(VB_GIVEN(1), "off"), 1);
    CHECK_EQ(switch_with(0, "maybe"), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "on, off or auto");
    CHECK_EQ(switch_with(2, ""), VB_EINVAL);
}

TEST(the_default_ack_timeout_lets_the_card_give_up_within_the_timeout)
{
    static const uint32_t cases[][2] = {{10, 14},    {1073, 14},  {1074, 15},  {8589, 17},
                                        {10000, 18}, {30000, 19}, {60000, 20}, {86400000, 20}};
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        struct vbi_path_settings settings;
        OK(vbi_path_settings_read(&(vb_options){0}, cases[i][0], &settings));
        CHECK_EQ(settings.ack_timeout, cases[i][1]);
    }
}
