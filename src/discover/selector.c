#include "discover/selector.h"

#include "base/settings.h"

#include <arpa/inet.h>
#include <ctype.h>

struct item {
    enum {
        MALFORMED,
        ALL,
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
    bool is_exact; /* its name is never a prefix */
};

/* A selector that is being read. */
struct list {
    const char *rest; /* NULL after the last item */
    bool excludes, is_exact;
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
    if (strcasecmp(text, "all") == 0) {
        item->kind = ALL;
    } else if (vbi_guid_parse(text + (strncasecmp(text, "guid:", 5) == 0 ? 5 : 0), &item->guid)) {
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

#define MARKS "^= \t\r\n"

static struct list open_list(const char *selector)
{
    size_t marks = selector ? strspn(selector, MARKS) : 0;
    return (struct list){.rest = selector,
                         .excludes = marks && memchr(selector, '^', marks),
                         .is_exact = marks && memchr(selector, '=', marks)};
}

/* Any item may repeat the list's marks, but ^ cannot start in the middle. */
static bool next_item(struct list *list, struct item *item)
{
    const char *start = list->rest;
    if (!start)
        return false;
    size_t len = strcspn(start, ","), marks = strspn(start, MARKS);
    list->rest = start[len] ? start + len + 1 : NULL;
    bool is_stray = !list->excludes && memchr(start, '^', marks);
    *item =
        (struct item){.kind = MALFORMED, .is_exact = list->is_exact || memchr(start, '=', marks)};
    if (!is_stray && marks < len) {
        start += marks;
        len -= marks;
    }
    len = vbi_trim(&start, len);
    snprintf(item->text, sizeof item->text, "%.*s", (int)len, start);
    if (len < sizeof item->text && !strpbrk(item->text, "^="))
        classify(item);
    return true;
}

static bool has_whole_name(const vb_host *host, const char *name)
{
    VBI_WALK (device, host->devices)
        if (strcmp(device->name, name) == 0)
            return true;
    VBI_WALK_PORTS (port, host)
        VBI_WALK (interface, port->interfaces)
            if (strcmp(interface->name, name) == 0)
                return true;
    return false;
}

/*
 * As in NCCL, mlx5 stands for mlx5_0, mlx5_1 and so on. Unlike there, mlx5_1 never takes in
 * mlx5_10: a prefix cannot end inside a number, and counts only if nothing has that whole name.
 */
static bool names_card(const struct item *item, const vb_device *device)
{
    size_t len = strlen(item->name);
    if ((item->kind != NAME && item->kind != CARD_PORT) ||
        strncmp(item->name, device->name, len) != 0)
        return false;
    if (!device->name[len])
        return true;
    bool splits_number =
        isdigit((unsigned char)device->name[len - 1]) && isdigit((unsigned char)device->name[len]);
    return !item->is_exact && !splits_number && device->host &&
           !has_whole_name(device->host, item->name);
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
    return item->kind == ALL ||
           (names_card(item, device) && (item->kind == NAME || item->number == port->number));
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

static bool lists_port(const char *selector, const vb_port *port)
{
    struct item item;
    for (struct list list = open_list(selector); next_item(&list, &item);)
        if (selects_port(&item, port))
            return true;
    return false;
}

static bool lists_address(const char *selector, const vb_address *address)
{
    struct item item;
    for (struct list list = open_list(selector); next_item(&list, &item);)
        if (names_port(&item, address->port) || names_address(&item, address))
            return true;
    return false;
}

/* A link-local address leads to the same network as its interface's others, so it goes with them.
 */
static bool excludes_address(const char *selector, const vb_address *address)
{
    if (lists_address(selector, address))
        return true;
    if (!vbi_ip_is_link_local(VBI_IP(address->sockaddr)))
        return false;
    bool has_others = false;
    VBI_WALK (other, address->port->addresses) {
        if (strcmp(other->interface, address->interface) != 0 ||
            vbi_ip_is_link_local(VBI_IP(other->sockaddr)))
            continue;
        if (!lists_address(selector, other))
            return false;
        has_others = true;
    }
    return has_others;
}

/* Leaving out an interface or a subnet leaves out its port, unless that has other addresses. */
static bool excludes_port(const char *selector, const vb_port *port)
{
    VBI_WALK (address, port->addresses)
        if (!excludes_address(selector, address))
            return false;
    return lists_port(selector, port);
}

bool vbi_port_selected(const char *selector, const vb_port *port)
{
    if (open_list(selector).excludes)
        return !excludes_port(selector, port);
    return !selector || lists_port(selector, port);
}

bool vbi_address_selected(const char *selector, const vb_address *address)
{
    if (open_list(selector).excludes)
        return !excludes_address(selector, address);
    return !selector || lists_address(selector, address);
}

/* A card that cannot be opened has no ports, but can still be named. */
static bool selects_device(const struct item *item, const vb_device *device)
{
    VBI_WALK (port, device->ports)
        if (selects_port(item, port))
            return true;
    if (item->kind == GUID)
        return device->guid == item->guid;
    return device->problem && (item->kind == ALL || names_card(item, device));
}

static bool device_selected(const char *selector, const vb_device *device)
{
    struct item item;
    struct list list = open_list(selector);
    while (next_item(&list, &item))
        if (selects_device(&item, device))
            return !list.excludes;
    return !selector || list.excludes;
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

/* One list serves a whole job, so a host may lack what it leaves out. */
static int check_item(const struct item *item, bool is_excluded, const vb_host *host)
{
    if (item->kind == MALFORMED)
        return vbi_fail(VB_EINVAL, "ports",
                        "cannot read '%s' as a choice of ports; write DEV, DEV:PORT, a GUID, an "
                        "interface, an address or a subnet, separated by commas; one ^ before the "
                        "whole list leaves those out",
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
    return found || is_excluded ? 0 : fail_unmatched(item, host);
}

int vbi_selector_check(const char *selector, const vb_host *host)
{
    struct item item;
    for (struct list list = open_list(selector); next_item(&list, &item);)
        VBI_TRY(check_item(&item, list.excludes, host));
    return 0;
}

int vb_port_selected(const vb_host *host, const vb_port *port, const char *list)
{
    if (!host || !port)
        return vbi_null_argument("vb_port_selected()");
    VBI_TRY(vbi_selector_check(list, host));
    return vbi_port_selected(list, port);
}

/* Why ports cannot be used. A container may see hundreds of cards with one problem. */
struct reasons {
    char text[VBI_ERROR_MAX];
    const char *id, *last;
    unsigned repeats;
};

static void end_reason(struct reasons *reasons)
{
    if (reasons->repeats)
        vbi_text_add(reasons->text, sizeof reasons->text, " (and the same for %u more)",
                     reasons->repeats);
    reasons->repeats = 0;
}

static void add_reason(struct reasons *reasons, const vb_device *device, const vb_port *port)
{
    const char *problem = port ? port->problem : device->problem;
    if (reasons->last && strcmp(reasons->last, problem) == 0) {
        reasons->repeats++;
        return;
    }
    end_reason(reasons);
    vbi_text_add(reasons->text, sizeof reasons->text, "\n  %s", device->name);
    if (port)
        vbi_text_add(reasons->text, sizeof reasons->text, ":%u", port->number);
    vbi_text_add(reasons->text, sizeof reasons->text, ": %s", problem);
    reasons->last = problem;
    if (!reasons->id)
        reasons->id = port ? port->problem_id : device->problem_id;
}

int vbi_fail_no_port(const char *selector, const vb_host *host)
{
    if (host->problem)
        return vbi_fail(VB_ENODEV, "no-device", "%s", host->problem);
    struct reasons reasons = {0};
    VBI_WALK (device, host->devices) {
        if (device->problem && device_selected(selector, device))
            add_reason(&reasons, device, NULL);
        VBI_WALK (port, device->ports)
            if (port->problem && vbi_port_selected(selector, port))
                add_reason(&reasons, device, port);
    }
    end_reason(&reasons);
    size_t len = selector ? vbi_trim(&selector, strlen(selector)) : 0;
    const char *scope = !selector                      ? ""
                        : open_list(selector).excludes ? " that is left by "
                                                       : " among ";
    return vbi_fail(VB_ENODEV, reasons.id ? reasons.id : "no-such-port",
                    "%s has no usable RDMA port%s%.*s%s%s", host->name, scope, (int)len,
                    selector ? selector : "", reasons.id ? ":" : "; `verbena info` lists its ports",
                    reasons.text);
}
