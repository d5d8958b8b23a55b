#include "cli.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define NS_IN_MS UINT64_C(1000000)
#define DAY_MS UINT64_C(86400000)

const char *cli_command = "";

__attribute__((format(printf, 1, 0))) static void print_error(const char *format, va_list args)
{
    char text[4096];
    vsnprintf(text, sizeof text, format, args);
    fflush(stdout);
    /* One write, so that the lines of several ranks do not mix. */
    fprintf(stderr, "verbena %s: %s\n", cli_command, text);
}

int cli_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_error(format, args);
    va_end(args);
    return CLI_FAILED;
}

int cli_usage(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_error(format, args);
    va_end(args);
    fprintf(stderr, "See `verbena %s --help`.\n", cli_command);
    return CLI_USAGE;
}

int cli_bad_option(int result, char **argv)
{
    const char *given = argv[optind - 1];
    if (result == ':')
        return cli_usage("%s needs a value", given);
    if (optopt && strncmp(given, "--", 2) != 0)
        return cli_usage("unknown option -%c", optopt);
    return cli_usage("unknown option %s", given);
}

/* What a number with no suffix counts. Times are given back in nanoseconds. */
enum quantity_kind {
    QUANTITY_COUNT,
    QUANTITY_BYTES,
    QUANTITY_MILLISECONDS,
    QUANTITY_SECONDS
};

/* Each of @names, between spaces, multiplies by @factor. */
static const struct {
    bool is_time;
    const char *names;
    double factor;
} suffixes[] = {
    {false, "b", 1},
    {false, "k kb kib", 0x1p10},
    {false, "m mb mib", 0x1p20},
    {false, "g gb gib", 0x1p30},
    {true, "ns", 1},
    {true, "us \u00b5s", 1e3},
    {true, "ms", 1e6},
    {true, "s sec", 1e9},
    {true, "m min", 60e9},
    {true, "h", 3600e9},
};

static bool has_name(const char *names, const char *name, size_t len)
{
    for (size_t own; (own = strcspn(names, " ")); names += own + (names[own] == ' '))
        if (own == len && strncasecmp(names, name, len) == 0)
            return true;
    return false;
}

/* 0 if there is no such suffix. */
static double factor_of(const char *suffix, size_t len, enum quantity_kind kind)
{
    if (!len)
        return kind == QUANTITY_SECONDS ? 1e9 : kind == QUANTITY_MILLISECONDS ? 1e6 : 0;
    for (size_t i = 0; kind != QUANTITY_COUNT && i < sizeof suffixes / sizeof *suffixes; i++)
        if (suffixes[i].is_time == (kind != QUANTITY_BYTES) &&
            has_name(suffixes[i].names, suffix, len))
            return suffixes[i].factor;
    return 0;
}

/* It takes the suffixes that the library's settings take, in any letter case. */
static bool parse_quantity(const char *text, enum quantity_kind kind, uint64_t *value)
{
    /* By themselves, strtoull() and strtod() would take signs, exponents and "inf". */
    text += strspn(text, BLANKS);
    size_t whole = strspn(text, DIGITS), len = strspn(text, DIGITS ".");
    const char *suffix = text + len + strspn(text + len, BLANKS);
    size_t suffix_len = strcspn(suffix, BLANKS);
    if (!len || suffix[suffix_len + strspn(suffix + suffix_len, BLANKS)])
        return false;
    if (whole == len && !suffix_len && (kind == QUANTITY_COUNT || kind == QUANTITY_BYTES)) {
        errno = 0;
        *value = strtoull(text, NULL, 10);
        return !errno;
    }
    char *end;
    double factor = factor_of(suffix, suffix_len, kind), number = strtod(text, &end) * factor;
    if (!factor || end != text + len || number >= 0x1p63)
        return false;
    *value = (uint64_t)(kind == QUANTITY_BYTES ? number : round(number));
    return true;
}

bool cli_number(const char *option, const char *text, uint64_t min, uint64_t max, uint64_t *value)
{
    if (parse_quantity(text, QUANTITY_COUNT, value) && *value >= min && *value <= max)
        return true;
    cli_usage("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option, min, max,
              text);
    return false;
}

bool cli_bytes(const char *option, const char *text, uint64_t max, uint64_t *value)
{
    if (parse_quantity(text, QUANTITY_BYTES, value) && *value <= max)
        return true;
    cli_usage("%s takes a size of at most %" PRIu64 " bytes, such as 8, 4K or 1M, not '%s'", option,
              max, text);
    return false;
}

/* A time that is not 0 must not become 0, which means "none" or "never". */
static bool read_ms(const char *text, enum quantity_kind kind, bool may_be_zero, uint64_t *ms)
{
    uint64_t ns;
    if (!parse_quantity(text, kind, &ns) || ns > DAY_MS * NS_IN_MS)
        return false;
    *ms = (ns + NS_IN_MS / 2) / NS_IN_MS;
    return ns >= NS_IN_MS || (may_be_zero && !ns);
}

bool cli_milliseconds(const char *option, const char *text, bool may_be_zero, uint64_t *ms)
{
    if (read_ms(text, QUANTITY_MILLISECONDS, may_be_zero, ms))
        return true;
    cli_usage("%s takes milliseconds, or a time such as 500ms or 10s, from 1ms to 24h, not '%s'",
              option, text);
    return false;
}

bool cli_timeout(const char *text, bool may_be_zero, uint32_t *timeout_ms)
{
    uint64_t ms;
    if (read_ms(text, QUANTITY_SECONDS, may_be_zero, &ms)) {
        *timeout_ms = (uint32_t)ms;
        return true;
    }
    cli_usage("--timeout takes seconds, or a time such as 500ms or 10s, from 1ms to 24h, not '%s'",
              text);
    return false;
}
