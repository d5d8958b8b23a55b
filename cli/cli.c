#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

/* strtoull() would accept a sign or leading space. Returns what follows the digits, or NULL. */
static const char *read_digits(const char *text, uint64_t *value)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return errno ? NULL : end;
}

bool cli_number(const char *option, const char *text, uint64_t min, uint64_t max, uint64_t *value)
{
    const char *end = read_digits(text, value);
    if (end && !*end && *value >= min && *value <= max)
        return true;
    cli_usage("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option, min, max,
              text);
    return false;
}

bool cli_bytes(const char *option, const char *text, uint64_t max, uint64_t *value)
{
    static const char units[] = "KMG";
    const char *end = read_digits(text, value);
    const char *unit = end && *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
    if (unit)
        end += strcasecmp(end + 1, "iB") == 0 ? 2 : 1;
    if (end && (!*end || strcasecmp(end, "B") == 0) && *value <= max >> shift) {
        *value <<= shift;
        return true;
    }
    cli_usage("%s takes a size of at most %" PRIu64 " bytes, such as 8, 4K or 1M, not '%s'", option,
              max, text);
    return false;
}

bool cli_timeout(const char *text, bool may_be_zero, uint32_t *timeout_ms)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end != text && !*end && !text[strspn(text, "0123456789.")] && seconds <= 86400 &&
        (seconds >= 0.001 || (may_be_zero && seconds == 0))) {
        *timeout_ms = (uint32_t)lround(seconds * 1000);
        return true;
    }
    cli_usage("--timeout takes seconds, from 0.001 to 86400, not '%s'", text);
    return false;
}
