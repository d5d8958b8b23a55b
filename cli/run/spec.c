/* Parsing a fault. It depends on nothing but the topology. */
#include "run/spec.h"

#include "model/faults.h"
#include "run/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_SPEC_LENGTH = 255,
    MAX_WORDS = 3
};

static const char digits[] = "0123456789";

const char *const spec_names[] = {
    "loss",          "duplicate", "reorder",   "ack-loss",  "port-down", "port-up", "gid-move",
    "device-remove", "power-off", "partition", "fail-call", "clear",     NULL};

struct parser {
    const struct model_topology *topology;
    const struct model_host *here;
    struct spec *spec;
    char *words[MAX_WORDS + 1];
};

__attribute__((format(printf, 2, 3))) static bool fail(struct parser *parser, const char *format,
                                                       ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(parser->spec->error, sizeof parser->spec->error, format, args);
    va_end(args);
    words_make_printable(parser->spec->error);
    return false;
}

static bool parse_count(const char *text, unsigned max, unsigned *value)
{
    unsigned long long number = strtoull(text, NULL, 10);
    *value = number;
    return !text[strspn(text, digits)] && number >= 1 && number <= max;
}

static const struct model_host *find_host(struct parser *parser, const char *name)
{
    const struct model_host *first = parser->topology->hosts;
    const struct model_host *host = model_find_host(parser->topology, name);
    if (!host && strcmp(name, "localhost") == 0)
        host = parser->here;
    if (!host)
        fail(parser, "there is no host '%s'; the %s is %s", name,
             parser->topology->host_count > 1 ? "first" : "only one", first->name);
    return host;
}

static const struct model_device *find_device(struct parser *parser, char *text)
{
    const struct model_host *host = parser->here;
    char *name = strchr(text, '/');
    if (name) {
        *name++ = '\0';
        if (!(host = find_host(parser, text)))
            return NULL;
        text = name;
    }
    const struct model_device *device = model_find_device(parser->topology, host, text);
    if (!device)
        fail(parser, "%s has no device '%s'%s%s", host->name, text,
             host->devices.count ? "; its first is " : "",
             host->devices.count ? parser->topology->devices[host->devices.first].name : "");
    return device;
}

static bool parse_device(struct parser *parser)
{
    const struct model_device *device = find_device(parser, parser->words[1]);
    if (device)
        parser->spec->target = device->index;
    return device;
}

static bool parse_port(struct parser *parser)
{
    char *colon = strchr(parser->words[1], ':');
    unsigned number;
    if (!colon)
        return fail(parser, "'%s' names no port; write HOST/DEVICE:PORT", parser->words[1]);
    *colon = '\0';
    const struct model_device *device = find_device(parser, parser->words[1]);
    if (!device)
        return false;
    if (!parse_count(colon + 1, device->ports.count, &number))
        return fail(parser, "%s has no port '%s'; they count from 1, and it has %u", device->name,
                    colon + 1, device->ports.count);
    parser->spec->target = device->ports.first + number - 1;
    return true;
}

static bool parse_roce_port(struct parser *parser)
{
    return parse_port(parser) &&
           (parser->topology->ports[parser->spec->target].link == MODEL_ROCE ||
            fail(parser, "only a RoCE port has GIDs that can move"));
}

static bool parse_host(struct parser *parser)
{
    const struct model_host *host = find_host(parser, parser->words[1]);
    if (host)
        parser->spec->target = host->index;
    return host;
}

static bool parse_two_hosts(struct parser *parser)
{
    const struct model_host *other =
        parse_host(parser) ? find_host(parser, parser->words[2]) : NULL;
    if (!other)
        return false;
    parser->spec->value = other->index;
    return other->index != parser->spec->target ||
           fail(parser, "a partition needs two different hosts");
}

static bool parse_chance(struct parser *parser)
{
    const char *text = parser->words[1];
    char *end;
    double chance = strtod(text, &end);
    if (end != text && *end == '%') {
        chance /= 100;
        end++;
    }
    if (end == text || *end || !(chance >= 0 && chance <= 1))
        return fail(parser, "a chance is from 0 to 1, or a percentage such as 20%%, not '%s'",
                    text);
    unsigned twice = chance * 2 * MODEL_BILLION;
    parser->spec->value = (twice + 1) / 2;
    return true;
}

static bool parse_call(struct parser *parser)
{
    const char *names[MODEL_CALL_COUNT + 2] = {[MODEL_CALL_COUNT] = "any"};
    const char *name = parser->words[1];
    char prefixed[MAX_SPEC_LENGTH + 8];
    for (int call = 0; call < MODEL_CALL_COUNT; call++)
        names[call] = model_call_name(call);
    snprintf(prefixed, sizeof prefixed, "ibv_%s", name);
    int call = words_find(names, name);
    if (call < 0 && (call = words_find(names, prefixed)) < 0)
        return fail(parser, "'%s' is not a call that can be failed; did you mean '%s'?", name,
                    words_nearest(names, name));
    parser->spec->target = call;
    return parse_count(parser->words[2], UINT32_MAX, &parser->spec->value) ||
           fail(parser, "calls count from 1, so N cannot be '%s'", parser->words[2]);
}

static const struct {
    const char *operands;
    unsigned count;
    bool (*parse)(struct parser *);
} forms[] = {
    [SPEC_LOSS] = {" CHANCE", 1, parse_chance},
    [SPEC_DUPLICATE] = {" CHANCE", 1, parse_chance},
    [SPEC_REORDER] = {" CHANCE", 1, parse_chance},
    [SPEC_ACK_LOSS] = {" CHANCE", 1, parse_chance},
    [SPEC_PORT_DOWN] = {" HOST/DEVICE:PORT", 1, parse_port},
    [SPEC_PORT_UP] = {" HOST/DEVICE:PORT", 1, parse_port},
    [SPEC_GID_MOVE] = {" HOST/DEVICE:PORT", 1, parse_roce_port},
    [SPEC_DEVICE_REMOVE] = {" HOST/DEVICE", 1, parse_device},
    [SPEC_POWER_OFF] = {" HOST", 1, parse_host},
    [SPEC_PARTITION] = {" HOST HOST", 2, parse_two_hosts},
    [SPEC_FAIL_CALL] = {" VERB N", 2, parse_call},
    [SPEC_CLEAR] = {"", 0, NULL},
};

bool spec_parse(const struct model_topology *topology, const struct model_host *here,
                const char *text, struct spec *spec)
{
    struct parser parser = {topology, here, spec, {NULL}};
    char copy[MAX_SPEC_LENGTH + 1], *rest;
    unsigned count = 0;
    *spec = (struct spec){0};
    if (snprintf(copy, sizeof copy, "%s", text) > MAX_SPEC_LENGTH)
        return fail(&parser, "a fault has at most %d characters", MAX_SPEC_LENGTH);
    while (count <= MAX_WORDS &&
           (parser.words[count] = strtok_r(count ? NULL : copy, " \t\r\n", &rest)))
        count++;

    int kind = count ? words_find(spec_names, parser.words[0]) : -1;
    if (kind < 0)
        return fail(&parser, "unknown fault '%.64s'; there are %s", count ? parser.words[0] : "",
                    WORDS_LIST(spec_names));
    if (count != 1 + forms[kind].count)
        return fail(&parser, "write it as '%s%s'", spec_names[kind], forms[kind].operands);
    spec->kind = kind;
    return !forms[kind].parse || forms[kind].parse(&parser);
}
