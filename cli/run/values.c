/* Parsing the scalars of a YAML file: names, flags, numbers with units, and GUIDs. */
#include "run/document.h"

#include "run/words.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

static const char hex_digits[] = "0123456789abcdefABCDEF";

bool document_text(const struct document *document, const yaml_node_t *node, const char *what,
                   const char **value)
{
    if (!node)
        return true;
    if (node->type != YAML_SCALAR_NODE)
        return document_fail(document, node, "%s must be a single value, not a %s", what,
                             node->type == YAML_SEQUENCE_NODE ? "list" : "mapping");
    *value = (const char *)node->data.scalar.value;
    return strlen(*value) == node->data.scalar.length ||
           document_fail(document, node, "%s contains a NUL character", what);
}

bool document_name(const struct document *document, const yaml_node_t *node, const char *what,
                   char *value, size_t size)
{
    const char *text = "";
    if (!node || !document_text(document, node, what, &text))
        return !node;
    if (!words_is_name(text, size - 1))
        return document_fail(
            document, node,
            "%s must be 1 to %zu letters, digits, '.', '-' or '_', starting with a "
            "letter or digit, not '%.80s'",
            what, size - 1, text);
    snprintf(value, size, "%s", text);
    return true;
}

bool document_choice(const struct document *document, const yaml_node_t *node, const char *what,
                     const char *const choices[], int *value)
{
    const char *text = "";
    if (!node || !document_text(document, node, what, &text))
        return !node;
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(choices[i], text) == 0) {
            *value = i;
            return true;
        }
    return document_fail(document, node, "%s must be one of %s, not '%.64s'", what,
                         WORDS_LIST(choices), text);
}

bool document_flag(const struct document *document, const yaml_node_t *node, const char *what,
                   bool *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    const char *text = "";
    if (!node || !document_text(document, node, what, &text))
        return !node;
    for (unsigned i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(words[i], text) == 0) {
            *value = i % 2;
            return true;
        }
    return document_fail(document, node, "%s must be true or false, not '%.64s'", what, text);
}

static bool has_hex_prefix(const char *text)
{
    return strncasecmp(text, "0x", 2) == 0;
}

/* Decimal, or hexadecimal after 0x. Returns what follows, or NULL. */
static const char *scan_number(const char *text, uint64_t *value)
{
    char *end;
    if (!isdigit((unsigned char)*text))
        return NULL;
    errno = 0;
    *value = strtoull(text, &end, has_hex_prefix(text) ? 16 : 10);
    return errno ? NULL : end;
}

bool document_number(const struct document *document, const yaml_node_t *node, const char *what,
                     uint64_t max, uint64_t *value)
{
    const char *text = "";
    if (!node || !document_text(document, node, what, &text))
        return !node;
    const char *end = scan_number(text, value);
    return (end && !*end && *value <= max) ||
           document_fail(document, node,
                         "%s must be a whole number up to %" PRIu64 " (%#" PRIx64 "), not '%.64s'",
                         what, max, max, text);
}

/* Case does not matter, except that B means bytes where the unit has b for bits. */
static bool is_unit(const char *text, const char *suffix)
{
    const char *bits = strchr(suffix, 'b');
    bool is_bare = bits && (bits[1] == '/' || bits[1] == 'p');
    return strcasecmp(text, suffix) == 0 && !(is_bare && text[bits - suffix] == 'B');
}

static bool scan_measure(const char *text, const struct document_measure *measure, uint32_t *value)
{
    char plain[64], *end;
    size_t length = 0;
    if (strlen(text) >= sizeof plain || !(isdigit((unsigned char)*text) || *text == '.'))
        return false;
    for (; *text; text++)
        if (*text != '_')
            plain[length++] = *text;
    plain[length] = '\0';
    double number = strtod(plain, &end);
    if (end == plain)
        return false;
    end += strspn(end, " ");
    for (unsigned i = 0; i < sizeof measure->units / sizeof *measure->units; i++) {
        const struct document_unit *unit = &measure->units[i];
        if (!unit->suffix || !is_unit(end, unit->suffix))
            continue;
        double exact = number * unit->factor;
        if (exact < measure->min || exact > measure->max)
            return false;
        *value = (uint32_t)(exact + 0.5);
        return *value - exact < 0.001 && exact - *value < 0.001;
    }
    return false;
}

bool document_measure(const struct document *document, const yaml_node_t *node, const char *what,
                      const struct document_measure *measure, uint32_t *value)
{
    const char *text = "";
    if (!node || !document_text(document, node, what, &text))
        return !node;
    return scan_measure(text, measure, value) ||
           document_fail(document, node, "%s must be %s, not '%.64s'", what, measure->expected,
                         text);
}

bool document_bytes(const struct document *document, const yaml_node_t *node, const char *what,
                    uint64_t *value)
{
    static const char *const units[][3] = {{"", "B", "bytes"},
                                           {"K", "KB", "KiB"},
                                           {"M", "MB", "MiB"},
                                           {"G", "GB", "GiB"},
                                           {"T", "TB", "TiB"}};
    const char *text = "";
    if (!node || !document_text(document, node, what, &text))
        return !node;
    *value = UINT64_MAX;
    if (strcasecmp(text, "unlimited") == 0)
        return true;
    const char *end = scan_number(text, value);
    if (end && !*end && *value == UINT64_MAX) /* as ibv_devinfo prints "no limit" */
        return true;
    for (unsigned i = 0; end && i < sizeof units / sizeof **units; i++) {
        unsigned shift = 10 * (i / 3);
        if (strcasecmp(end + strspn(end, " "), units[i / 3][i % 3]) == 0 &&
            *value <= (uint64_t)INT64_MAX >> shift) {
            *value <<= shift;
            return true;
        }
    }
    return document_fail(document, node,
                         "%s must be a size such as 65536, 64K, 8MiB or unlimited, not '%.64s'",
                         what, text);
}

/* One run of digits, or 2, 4 or 8 groups. A group may lack its leading zeros. */
static bool scan_guid(const char *text, uint64_t *value)
{
    static const char separators[] = ":-. ";
    bool prefixed = has_hex_prefix(text);
    unsigned groups = 1;
    text += prefixed ? 2 : 0;
    for (const char *c = text; *c; c++)
        groups += strchr(separators, *c) != NULL;
    if (groups > 8 || 16 % groups ||
        (groups == 1 && !prefixed && strlen(text) != 16 && strcmp(text, "0") != 0))
        return false;

    *value = 0;
    for (unsigned i = 0; i < groups; i++) {
        size_t digits = strspn(text, hex_digits);
        if (digits == 0 || digits > 16 / groups || digits != strcspn(text, separators))
            return false;
        *value |= (uint64_t)strtoull(text, NULL, 16) << (groups - 1 - i) * (64 / groups);
        text += digits + 1;
    }
    return true;
}

bool document_guid(const struct document *document, const yaml_node_t *node, const char *what,
                   uint64_t *value)
{
    const char *text = "";
    if (!node || !document_text(document, node, what, &text))
        return !node;
    return scan_guid(text, value) ||
           document_fail(
               document, node,
               "%s must be 16 hexadecimal digits, such as 0002:c903:0000:00a1, not '%.64s'", what,
               text);
}

static bool scan_ipv6_prefix(const char *text, uint64_t *value)
{
    char address[INET6_ADDRSTRLEN];
    uint64_t halves[2];
    size_t length = strcspn(text, "/");
    if (length >= sizeof address || (text[length] && strcmp(text + length, "/64") != 0))
        return false;
    snprintf(address, sizeof address, "%.*s", (int)length, text);
    if (inet_pton(AF_INET6, address, halves) != 1 || halves[1])
        return false;
    *value = be64toh(halves[0]);
    return true;
}

bool document_prefix(const struct document *document, const yaml_node_t *node, const char *what,
                     uint64_t *value)
{
    const char *text = "";
    if (!node || !document_text(document, node, what, &text))
        return !node;
    /* As a number, 0xfe80 would be the last 16 bits. */
    if (has_hex_prefix(text) && !text[2 + strspn(text + 2, hex_digits)] && strlen(text) < 2 + 16)
        return document_fail(
            document, node,
            "%s must have all 16 hexadecimal digits, such as 0xfe80000000000000, or "
            "be written like \"fe80::\", not '%s'",
            what, text);
    return scan_ipv6_prefix(text, value) || scan_guid(text, value) ||
           document_fail(document, node,
                         "%s must be the first 64 bits of a GID, such as 0xfe80000000000001 or "
                         "fec0:0:0:1::/64, not '%.64s'",
                         what, text);
}
