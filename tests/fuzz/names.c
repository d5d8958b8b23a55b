/* How users name peers, ports and multicast groups. Nothing is looked up. */
#include "fuzz.h"

#include "base/error.h"
#include "discover/discover.h"
#include "multicast/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

static union vbi_sockaddr sockaddrs[2];
static vb_device devices[3];
static vb_port ports[3];
static const vb_address addresses[] = {
    {.next = &addresses[1], .port = ports, .sockaddr = &sockaddrs[0].any, .interface = "ib0"},
    {.port = ports, .sockaddr = &sockaddrs[1].any, .interface = "ib0.8001"},
};
static vb_port ports[] = {
    {.next = &ports[1], .device = devices, .number = 1, .guid = 0xa1, .addresses = addresses},
    {.device = devices, .number = 2, .guid = 0xa2, .problem = "down", .problem_id = "port-down"},
    {.device = &devices[1], .number = 1, .guid = 0xa2},
};
static vb_device devices[] = {
    {.next = &devices[1], .name = "dual", .ports = ports, .guid = 0xa0},
    {.next = &devices[2], .name = "twin", .ports = &ports[2]},
    {.name = "locked", .problem = "no access", .problem_id = "permission"},
};
static const vb_host host = {.devices = devices, .name = "node"};

static void try_target(const char *text, bool listening)
{
    struct vbi_target target, again;
    int rc = vbi_target_parse(text, listening, &target);
    if (rc < 0) {
        CHECK(rc == VB_EINVAL && failed_as(rc, "target") && !strchr(vb_error(), '\033'));
        CHECK(!listening || vbi_target_parse(text, false, &again) < 0);
        return;
    }
    CHECK(!target.guid || !target.host[0]);
    CHECK(listening || (target.port && (target.guid || target.host[0])));
    CHECK(!strchr(target.host, ':') || vbi_target_is_numeric(&target));

    char written[sizeof target.host + 16], guid[VBI_TEXT_MAX];
    if (target.guid)
        snprintf(written, sizeof written, "guid:%s@%u", vbi_guid_text(target.guid, guid),
                 target.port);
    else if (!strchr(target.host, ':'))
        snprintf(written, sizeof written, "%s:%u", target.host, target.port);
    else
        snprintf(written, sizeof written, "[%s]:%u", target.host, target.port);
    /* No address can be written with these as its name or its scope. */
    if (strcasecmp(target.host, "guid") == 0 || strchr(target.host, ']'))
        return;
    CHECK(vbi_target_parse(written, listening, &again) == 0);
    CHECK(again.guid == target.guid && again.port == target.port);
    CHECK(strcmp(again.host, target.host) == 0);
}

static void try_selector(const char *text)
{
    int rc = vbi_selector_check(text, &host);
    CHECK(rc == 0 || failed_as(rc, "ports") || failed_as(rc, "no-such-port"));
    char *widened;
    CHECK(asprintf(&widened, "%s,twin", text) > 0);
    CHECK(vbi_selector_check(widened, &host) == rc);
    unsigned selected = 0;
    bool excludes = memchr(text, '^', strspn(text, "^= \t\r\n"));
    VBI_WALK_PORTS (port, &host) {
        bool is_selected = vbi_port_selected(text, port);
        selected += is_selected;
        CHECK(vbi_port_selected(widened, port) == (port == &ports[2] ? !excludes : is_selected));
        VBI_WALK (address, port->addresses)
            CHECK(is_selected || !vbi_address_selected(text, address));
    }
    CHECK(rc < 0 || selected || excludes || strstr(text, "locked"));
    CHECK(vbi_fail_no_port(text, &host) == VB_ENODEV);
    free(widened);
}

/* The linker puts these two in place of the real ones. */
int __wrap_getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                       struct addrinfo **answers);
int __wrap_vb_discover(const vb_host **found);
__typeof__(__wrap_getaddrinfo) __real_getaddrinfo;

int __wrap_getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                       struct addrinfo **answers)
{
    return hints->ai_flags & AI_NUMERICHOST ? __real_getaddrinfo(name, port, hints, answers)
                                            : EAI_NONAME;
}

int __wrap_vb_discover(const vb_host **found)
{
    *found = NULL;
    return vbi_fail(VB_ENODEV, "no-device", "the group has been read");
}

static void try_group(const char *text)
{
    struct vbi_multicast_port port = {0};
    uint8_t ip[16];
    int rc = vbi_multicast_locate(NULL, text, (const char *[2]){0}, &(struct vbi_join){0}, &port);
    free(port.host_gids);
    bool is_group = rc == VB_ENODEV;
    CHECK(is_group || failed_as(rc, "multicast-group") || failed_as(rc, "target") ||
          failed_as(rc, "unknown-host"));
    if (inet_pton(AF_INET, text, ip) == 1)
        CHECK(is_group == (ip[0] >> 4 == 0xe || !strcmp(text, "0.0.0.0")));
    else if (inet_pton(AF_INET6, text + (strncmp(text, "mgid:", 5) ? 0 : 5), ip) == 1)
        CHECK(is_group ? ip[0] == 0xff || ip[0] == 0 : ip[0] != 0xff);
    else
        CHECK(!is_group || !strcmp(text, "mgid:0") || strchr(text, '%'));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    vbi_ip_to_sockaddr((uint8_t[16]){[10] = 0xff, 0xff, 10, 0, 0, 1}, 0, &sockaddrs[0]);
    vbi_ip_to_sockaddr((uint8_t[16]){0xfd, [15] = 1}, 0, &sockaddrs[1]);
    char *text = input_text(bytes, len), written[VBI_TEXT_MAX];
    uint64_t guid, again;
    if (vbi_guid_parse(text, &guid))
        CHECK(vbi_guid_parse(vbi_guid_text(guid, written), &again) && again == guid);
    try_target(text, false);
    try_target(text, true);
    try_selector(text);
    try_group(text);
    free(text);
    return 0;
}
