#include "discover/selector.h"

#include "base/settings.h"

#include <arpa/inet.h>

struct item {
    enum {
        MALFORMED,
        NAME, /* of a card or an interface */
        CARD_PORT,
        GUID,
        SUBNET /* an address is a subnet of one */
    } kind;
    char text[128]; /* as written */
    char name[128];
    uint64_t guid;
    uint32_t number; /* of the port, or the subnet's prefix length */
    uint8_t ip[16];
};

static bool read_number(const char *digits, uint32_t max, uint32_t *number)
{
    size_t len = strspn(digits, "0123456789");
    *number = strtoul(digits, NULL, 10);
    return len && len <= 3 && !digits[len] && *number <= max;
}

static bool read_subnet(struct item *item)
{
    size_t len = strcspn(item->text, "/");
    union vbi_sockaddr address = {.v6.sin6_family = AF_INET6};
    snprintf(item->name, sizeof item->name, "%.*s", (int)len, item->text);
    if (inet_pton(AF_INET, item->name, &address.v4.sin_addr) == 1)
        address.v4.sin_family = AF_INET;
    else if (inet_pton(AF_INET6, item->name, &address.v6.sin6_addr) != 1)
        return false;
    vbi_ip_from_sockaddr(&address.any, item->ip);
    item->number = vbi_ip_is_v4(item->ip) ? 32 : 128;
    return !item->text[len] || read_number(item->text + len + 1, item->number, &item->number);
}

static void classify(struct item *item)
{
    const char *text = item->text;
    size_t len = strcspn(text, ":/");
    if (vbi_guid_parse(text + (strncasecmp(text, "guid:", 5) == 0 ? 5 : 0), &item->guid)) {
        item->kind = GUID;
    } else if (read_subnet(item)) {
        item->kind = SUBNET;
    } else if (len && !text[len]) {
        item->kind = NAME;
    } else if (len && text[len] == ':' && read_number(text + len + 1, UINT8_MAX, &item->number)) {
        item->kind = CARD_PORT;
    }
    snprintf(item->name, sizeof item->name, "%.*s", (int)len, text);
}

/* Read the item at *@cursor and move on; *@cursor is NULL after the last. */
static bool next_item(const char **cursor, struct item *item)
{
    if (!*cursor)
        return false;
    const char *start = *cursor + strspn(*cursor, " \t");
    size_t len = strcspn(start, ",");
    *cursor = start[len] ? start + len + 1 : NULL;
    while (len && (start[len - 1] == ' ' || start[len - 1] == '\t'))
        len--;
    *item = (struct item){.kind = MALFORMED};
    snprintf(item->text, sizeof item->text, "%.*s", (int)len, start);
    if (len < sizeof item->text)
        classify(item);
    return true;
}

static bool has_port_guid(const vb_device *device, uint64_t guid)
{
    VBI_WALK (port, device->ports)
        if (port->guid == guid)
            return true;
    return false;
}

/* Whether @item names the port as a whole, and so all its addresses. */
static bool names_port(const struct item *item, const vb_port *port)
{
    const vb_device *device = port->device;
    if (item->kind == GUID)
        return item->guid && (port->guid == item->guid ||
                              (device->guid == item->guid && !has_port_guid(device, item->guid)));
    return (item->kind == NAME || (item->kind == CARD_PORT && item->number == port->number)) &&
           strcmp(item->name, device->name) == 0;
}

static bool names_address(const struct item *item, const vb_address *address)
{
    if (item->kind == SUBNET)
        return vbi_ip_same_subnet(item->ip, VBI_IP(address->sockaddr), item->number);
    return item->kind == NAME && strcmp(item->name, address->interface) == 0;
}

static bool selects_port(const struct item *item, const vb_port *port)
{
    VBI_WALK (interface, port->interfaces)
        if (item->kind == NAME && strcmp(item->name, interface->name) == 0)
            return true;
    VBI_WALK (address, port->addresses)
        if (names_address(item, address))
            return true;
    return names_port(item, port);
}

bool vbi_port_selected(const char *selector, const vb_port *port)
{
    struct item item;
    for (const char *cursor = selector; next_item(&cursor, &item);)
        if (selects_port(&item, port))
            return true;
    return !selector;
}

bool vbi_address_selected(const char *selector, const vb_address *address)
{
    struct item item;
    for (const char *cursor = selector; next_item(&cursor, &item);)
        if (names_port(&item, address->port) || names_address(&item, address))
            return true;
    return !selector;
}

/* A card that cannot be opened has no ports, but can still be named. */
static bool selects_device(const struct item *item, const vb_device *device)
{
    VBI_WALK (port, device->ports)
        if (selects_port(item, port))
            return true;
    if (item->kind == GUID)
        return device->guid == item->guid;
    return device->problem && item->kind != SUBNET && strcmp(item->name, device->name) == 0;
}

static bool device_selected(const char *selector, const vb_device *device)
{
    struct item item;
    for (const char *cursor = selector; next_item(&cursor, &item);)
        if (selects_device(&item, device))
            return true;
    return !selector;
}

static int fail_unmatched(const struct item *item, const vb_host *host)
{
    char ports[VBI_ERROR_MAX] = "";
    VBI_WALK_PORTS (port, host) {
        vbi_text_add(ports, sizeof ports, "%s%s:%u (GUID %s", *ports ? ", " : "",
                     port->device->name, port->number, VBI_GUID_TEXT(port->guid));
        VBI_WALK (address, port->addresses)
            vbi_text_add(ports, sizeof ports, ", %s %s", address->interface,
                         VBI_ADDRESS_TEXT(address->sockaddr));
        vbi_text_add(ports, sizeof ports, ")");
    }
    if (!*ports)
        return vbi_fail_no_port(NULL, host);
    return vbi_fail(VB_ENODEV, "no-such-port", "'%s' matches no RDMA port of %s; choose from %s",
                    item->text, host->name, ports);
}

static int check_item(const struct item *item, const vb_host *host)
{
    if (item->kind == MALFORMED)
        return vbi_fail(VB_EINVAL, "ports",
                        "cannot read '%s' as a choice of ports; write DEV, DEV:PORT, a GUID, an "
                        "interface, an address or a subnet, separated by commas",
                        item->text);
    if (item->kind == GUID && !item->guid)
        return vbi_fail(VB_EINVAL, "ports",
                        "a GUID of zero names no port; choose by DEV:PORT or interface instead");
    const vb_device *found = NULL;
    VBI_WALK (device, host->devices) {
        if (!selects_device(item, device))
            continue;
        if (found && item->kind == GUID)
            return vbi_fail(VB_EINVAL, "ports",
                            "the GUID %s is ambiguous: both %s and %s have it; choose by DEV:PORT "
                            "or interface instead",
                            item->text, found->name, device->name);
        found = device;
    }
    return found ? 0 : fail_unmatched(item, host);
}

int vbi_selector_check(const char *selector, const vb_host *host)
{
    struct item item;
    for (const char *cursor = selector; next_item(&cursor, &item);)
        VBI_TRY(check_item(&item, host));
    return 0;
}

int vb_port_selected(const vb_host *host, const vb_port *port, const char *list)
{
    if (!host || !port)
        return vbi_null_argument("vb_port_selected()");
    VBI_TRY(vbi_selector_check(list, host));
    return vbi_port_selected(list, port);
}

int vbi_fail_no_port(const char *selector, const vb_host *host)
{
    if (host->problem)
        return vbi_fail(VB_ENODEV, "no-device", "%s", host->problem);
    char reasons[VBI_ERROR_MAX] = "";
    const char *id = NULL;
    VBI_WALK (device, host->devices) {
        if (device->problem && device_selected(selector, device)) {
            vbi_text_add(reasons, sizeof reasons, "\n  %s: %s", device->name, device->problem);
            id = id ? id : device->problem_id;
        }
        VBI_WALK (port, device->ports)
            if (port->problem && vbi_port_selected(selector, port)) {
                vbi_text_add(reasons, sizeof reasons, "\n  %s:%u: %s", device->name, port->number,
                             port->problem);
                id = id ? id : port->problem_id;
            }
    }
    return vbi_fail(VB_ENODEV, id ? id : "no-such-port", "%s has no usable RDMA port%s%s%s%s",
                    host->name, selector ? " among " : "", selector ? selector : "",
                    id ? ":" : "; `verbena info` lists its ports", reasons);
}
