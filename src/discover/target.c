#include "discover/target.h"

#include "base/error.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <verbena/endpoint.h>

static const char guid_mark[] = "guid:";

static int fail_target(const char *text, const char *why)
{
    return vbi_fail(VB_EINVAL, "target",
                    "cannot read the address '%.300s': %s; write host[:port], [IPv6]:port or "
                    "guid:0002:c903:0001:2345[@port]",
                    text, why);
}

static bool is_ip(int family, const char *host)
{
    char bare[INET6_ADDRSTRLEN];
    uint8_t ip[16];
    size_t len = family == AF_INET6 ? strcspn(host, "%") : strlen(host);
    snprintf(bare, sizeof bare, "%.*s", (int)len, host);
    return len < sizeof bare && inet_pton(family, bare, ip) == 1;
}

static bool is_printable(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at <= ' ' || *at == 0x7f)
            return false;
    return true;
}

/* These return what is wrong, or NULL. */

static const char *read_port(const char *digits, bool listening, uint16_t *port)
{
    size_t len = strspn(digits, "0123456789");
    unsigned long value = strtoul(digits, NULL, 10);
    if (!len || digits[len] || value > UINT16_MAX || (!value && !listening))
        return listening ? "the port must be a number from 0 to 65535"
                         : "the port must be a number from 1 to 65535";
    *port = value;
    return NULL;
}

static const char *read_guid(const char *text, struct vbi_target *target, const char **port)
{
    char digits[32];
    size_t len = strcspn(text, "@");
    snprintf(digits, sizeof digits, "%.*s", (int)len, text);
    *port = text[len] ? text + len + 1 : NULL;
    if (!vbi_guid_parse(digits, &target->guid))
        return "a GUID has 16 hexadecimal digits";
    return target->guid ? NULL : "a GUID of zero names no port";
}

static const char *read_host(const char *text, struct vbi_target *target, const char **port)
{
    bool bracketed = text[0] == '[';
    bool v6 = bracketed || strchr(text, ':') != strrchr(text, ':');
    const char *host = text + bracketed;
    size_t len = strcspn(host, bracketed ? "]" : v6 ? "" : ":");
    if (bracketed && !host[len])
        return "the closing bracket is missing";
    const char *rest = host + len + bracketed;
    if (*rest && *rest != ':')
        return "only ':port' may follow the bracket";
    if (len >= sizeof target->host)
        return "the name is longer than 255 characters";
    memcpy(target->host, host, len);
    *port = *rest ? rest + 1 : NULL;

    uint64_t guid;
    if (!v6 || is_ip(AF_INET6, target->host))
        return NULL;
    return vbi_guid_parse(target->host, &guid) ? "a GUID needs 'guid:' in front"
                                               : "it is not a valid IPv6 address";
}

int vbi_target_parse(const char *text, bool listening, struct vbi_target *target)
{
    *target = (struct vbi_target){.port = VB_DEFAULT_PORT};
    if (!text)
        return listening ? 0 : fail_target("", "it names no host");
    if (!is_printable(text))
        return fail_target("...", "it holds a space or a control character");

    const char *port = NULL;
    const char *wrong = strncasecmp(text, guid_mark, strlen(guid_mark)) == 0
                            ? read_guid(text + strlen(guid_mark), target, &port)
                            : read_host(text, target, &port);
    if (!wrong && port)
        wrong = read_port(port, listening, &target->port);
    if (!wrong && !listening && !target->guid && !target->host[0])
        wrong = "it names no host";
    return wrong ? fail_target(text, wrong) : 0;
}

bool vbi_target_is_numeric(const struct vbi_target *target)
{
    return is_ip(AF_INET, target->host) || is_ip(AF_INET6, target->host);
}

static int fail_lookup(const char *host, int result)
{
    if (result == EAI_MEMORY)
        return vbi_no_memory();
    /* glibc calls a name unknown if it had no descriptor with which to read /etc/hosts. */
    if ((result == EAI_SYSTEM && errno) || errno == EMFILE || errno == ENFILE)
        return vbi_fail_errno(errno, "cannot look up the name '%s'", host);
    return vbi_fail(VB_EUNREACH, "unknown-host",
                    "cannot look up the name '%s': %s; check its spelling, or give an address or "
                    "guid:GUID from `verbena info` on that host",
                    host, gai_strerror(result));
}

int vbi_target_lookup(const struct vbi_target *target,
                      union vbi_sockaddr addresses[VBI_ADDRESSES_MAX])
{
    /* Without AI_ADDRCONFIG, which would hide link-local and loopback answers. */
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *answers;
    if (vbi_target_is_numeric(target))
        hints.ai_flags = AI_NUMERICHOST;
    errno = 0;
    int result = getaddrinfo(target->host, NULL, &hints, &answers);
    if (result)
        return fail_lookup(target->host, result);

    int count = 0;
    for (struct addrinfo *at = answers; at && count < VBI_ADDRESSES_MAX; at = at->ai_next) {
        if (at->ai_family != AF_INET && at->ai_family != AF_INET6)
            continue;
        vbi_sockaddr_bare(at->ai_addr, &addresses[count]);
        vbi_sockaddr_set_port(&addresses[count], target->port);
        count += !vbi_sockaddr_is_among(&addresses[count], addresses, count);
    }
    freeaddrinfo(answers);
    return count ? count : fail_lookup(target->host, EAI_NONAME);
}
