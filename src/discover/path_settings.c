#include "discover/path_settings.h"

#include "base/settings.h"

enum {
    PKEY_PARTITION = 0x7fff,
    MTU_MIN = 256,
    MTU_MAX = 4096,
    ACK_UNIT_NS = 4096,
    ACK_TRIES = 8, /* the first, and seven retries */
    ACK_DEFAULT_MIN = 14,
    ACK_DEFAULT_MAX = 20,
    ACK_MAX = 31,
};

struct setting {
    const char *variable;
    bool (*parse)(const char *text, size_t len, uint64_t *value);
    uint32_t min, max;
    bool (*is_allowed)(uint64_t value); /* NULL if the whole range is */
    const char *expected;
};

static bool parse_number(const char *text, size_t len, uint64_t *value)
{
    return vbi_quantity_parse(text, len, VBI_UNIT_NONE, value);
}

static bool parse_bytes(const char *text, size_t len, uint64_t *value)
{
    return vbi_quantity_parse(text, len, VBI_UNIT_BYTES, value);
}

/* Hexadecimal needs no 0x where it is plainly meant: 7fff, 0005, or the 8005 of ib0.8005. */
static bool parse_pkey(const char *text, size_t len, uint64_t *value)
{
    bool is_decimal = strspn(text, "0123456789") == len && !(len == 4 && strchr("089", *text));
    if (is_decimal || strspn(text, "0123456789abcdefABCDEF") != len)
        return parse_number(text, len, value);
    *value = strtoull(text, NULL, 16);
    return true;
}

static uint64_t ack_timeout_ns(uint64_t exponent)
{
    return (uint64_t)ACK_UNIT_NS << exponent;
}

/* The exponent that verbs take, or a time, which is rounded up to the next one. */
static bool parse_ack_timeout(const char *text, size_t len, uint64_t *value)
{
    uint64_t ns;
    if (parse_number(text, len, value))
        return true;
    if (!vbi_quantity_parse(text, len, VBI_UNIT_NS, &ns) || !ns)
        return false;
    for (*value = 1; *value <= ACK_MAX && ack_timeout_ns(*value) < ns;)
        ++*value;
    return true;
}

static bool names_partition(uint64_t pkey)
{
    return pkey & PKEY_PARTITION;
}

static bool is_power_of_two(uint64_t value)
{
    return !(value & (value - 1));
}

static const struct setting traffic_class_setting = {
    "VERBENA_TRAFFIC_CLASS",
    parse_number,
    0,
    UINT8_MAX,
    NULL,
    "a whole number from 0 to 255 (4 times the DSCP plus the ECN bits, as in 106 for DSCP 26)"};

static const struct setting service_level_setting = {
    "VERBENA_SERVICE_LEVEL", parse_number, 0, 15, NULL, "a whole number from 0 to 15"};

static const struct setting pkey_setting = {
    "VERBENA_PKEY",
    parse_pkey,
    1,
    UINT16_MAX,
    names_partition,
    "a P_Key such as 0x8005 or 0x7fff (the key itself, which `verbena info` lists by its index)"};

static const struct setting ack_timeout_setting = {
    "VERBENA_ACK_TIMEOUT",
    parse_ack_timeout,
    1,
    ACK_MAX,
    NULL,
    "from 1 to 31, for 4.096 us x 2^n, or a time such as 1s (with 0, a lost packet is never sent "
    "again)"};

static const struct setting mtu_setting = {
    "VERBENA_MTU",
    parse_bytes,
    MTU_MIN,
    MTU_MAX,
    is_power_of_two,
    "256, 512, 1024, 2048 or 4096 (an Ethernet MTU of 1500 carries 1024, and 4200 or more, 4096)"};

static const struct setting rails_setting = {
    "VERBENA_RAILS", parse_number, 1, UINT8_MAX, NULL, "a whole number from 1 to 255"};

static bool is_valid(const struct setting *setting, uint64_t value)
{
    return value >= setting->min && value <= setting->max &&
           (!setting->is_allowed || setting->is_allowed(value));
}

/* Leaves *@value as it is if neither the option nor the variable is set. */
static int read_setting(const struct setting *setting, uint32_t option, int *value)
{
    uint64_t number = option & ~VB_GIVEN(0);
    if (option && !is_valid(setting, number))
        return vbi_fail(VB_EINVAL, "setting", "the option for %s must be %s, not %" PRIu64,
                        setting->variable, setting->expected, number);
    if (!option) {
        const char *text = vbi_setting_unless_auto(setting->variable);
        if (!text)
            return 0;
        size_t len = vbi_trim(&text, strlen(text));
        if (!setting->parse(text, len, &number) || !is_valid(setting, number))
            return vbi_setting_refuse(setting->variable, text, setting->expected);
    }
    *value = (int)number;
    return 0;
}

/*
 * A busy network can delay an acknowledgement for seconds, and a card that gives up takes the
 * connection down. So wait as long as still lets the card give up within the timeout.
 */
static int default_ack_timeout(uint32_t timeout_ms)
{
    int exponent = ACK_DEFAULT_MAX;
    while (exponent > ACK_DEFAULT_MIN &&
           ACK_TRIES * ack_timeout_ns(exponent) > (uint64_t)timeout_ms * VBI_MS)
        exponent--;
    return exponent;
}

int vbi_path_settings_read(const vb_options *options, uint32_t timeout_ms,
                           struct vbi_path_settings *settings)
{
    int traffic_class = VBI_NOT_SET, service_level = VBI_NOT_SET, pkey = 0, mtu = MTU_MAX;
    int ack_timeout = default_ack_timeout(timeout_ms), rails = UINT8_MAX;
    VBI_TRY(read_setting(&traffic_class_setting, options->traffic_class, &traffic_class));
    VBI_TRY(read_setting(&service_level_setting, options->service_level, &service_level));
    VBI_TRY(read_setting(&pkey_setting, options->pkey, &pkey));
    VBI_TRY(read_setting(&ack_timeout_setting, options->ack_timeout, &ack_timeout));
    VBI_TRY(read_setting(&mtu_setting, options->mtu, &mtu));
    VBI_TRY(read_setting(&rails_setting, options->rails, &rails));
    *settings = (struct vbi_path_settings){.traffic_class = traffic_class,
                                           .service_level = service_level,
                                           .mtu = mtu,
                                           .pkey = pkey & PKEY_PARTITION,
                                           .ack_timeout = ack_timeout,
                                           .rails = rails};
    return 0;
}
