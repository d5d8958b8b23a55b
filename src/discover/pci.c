#include "discover/pci.h"

#include "discover/snapshot.h"

#include <ctype.h>

#define DEVICES "/sys/devices/"

/* Read a hexadecimal number of at most @max, and the @separator behind it. */
static bool read_field(const char **at, unsigned long max, char separator, unsigned long *value)
{
    char *end;
    *value = strtoul(*at, &end, 16);
    if (!isxdigit((unsigned char)**at) || *value > max || (separator && *end != separator))
        return false;
    *at = separator ? end + 1 : end;
    return true;
}

static void locate(const char *link, struct vbi_pci_place *place)
{
    char line[16];
    bool has_node = vbi_read_line(line, sizeof line, "%s/numa_node", link);
    place->numa_node = has_node ? (int)strtol(line, NULL, 10) : -1;
    if (!realpath(link, place->path))
        place->path[0] = '\0';
}

int vbi_pci_find(const char *address, struct vbi_pci_place *place)
{
    static const char spaces[] = " \t\r\n";
    const char *at = address + strspn(address, spaces);
    unsigned long domain = 0, bus, slot, function;
    bool has_domain = strchr(at, ':') != strrchr(at, ':');
    if ((has_domain && !read_field(&at, UINT32_MAX, ':', &domain)) ||
        !read_field(&at, 0xff, ':', &bus) || !read_field(&at, 0x1f, '.', &slot) ||
        !read_field(&at, 7, 0, &function) || at[strspn(at, spaces)])
        return vbi_fail(VB_EINVAL, "pci-address",
                        "'%.40s' is not a PCI address; name the device as in 0000:3b:00.0, which "
                        "`lspci -D` and the vendor's tools show",
                        address);
    char link[64];
    snprintf(link, sizeof link, "/sys/bus/pci/devices/%04lx:%02lx:%02lx.%lx", domain, bus, slot,
             function);
    locate(link, place);
    if (place->path[0])
        return 0;
    return vbi_fail(VB_EINVAL, "pci-address",
                    "there is no PCI device at %s; see `lspci -D`, or name no device, and all "
                    "cards are used",
                    link);
}

/* The first is the root complex. */
static unsigned shared_ancestors(const char *a, const char *b)
{
    unsigned count = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        count += a[i] == '/' && i >= strlen(DEVICES);
    return count;
}

unsigned vbi_pci_nearness(const struct vbi_pci_place *place, const char *card)
{
    char link[128];
    struct vbi_pci_place cards;
    snprintf(link, sizeof link, "/sys/class/infiniband/%s/device", card);
    locate(link, &cards);
    return 2 * shared_ancestors(place->path, cards.path) +
           (place->numa_node >= 0 && place->numa_node == cards.numa_node);
}
