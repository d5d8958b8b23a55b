#include "host/pci.h"

#include "base/raw.h"
#include "model/fabric.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CLASS_3D_CONTROLLER = 0x030200,
    CLASS_BRIDGE = 0x060400
};

static struct pci_text address_text(uint16_t address)
{
    struct pci_text out;
    snprintf(out.text, sizeof out.text, MODEL_PCI_DOMAIN ":" MODEL_PCI_FORMAT,
             MODEL_PCI_ARGS(address));
    return out;
}

struct pci_text pci_address(const struct model_pci *pci)
{
    return address_text(pci->path[pci->depth - 1]);
}

struct pci_text pci_directory(const struct model_pci *pci)
{
    struct pci_text out;
    char *end = out.text + sprintf(out.text, PCI_ROOT_PREFIX "%02x", model_pci_bus(pci->path[0]));
    for (unsigned i = 0; i < pci->depth; i++)
        end = stpcpy(stpcpy(end, "/"), address_text(pci->path[i]).text);
    return out;
}

struct pci_text pci_way_to_sys(const struct model_pci *pci)
{
    struct pci_text out;
    char *end = stpcpy(out.text, "../..");
    for (unsigned i = 0; i < pci->depth; i++)
        end = stpcpy(end, "/..");
    return out;
}

static bool read_machine_line(const char *path, char *line, size_t size)
{
    int fd = raw_open(path, O_RDONLY);
    long length = fd < 0 ? 0 : raw_read(fd, line, size - 1);
    if (fd >= 0)
        raw_close(fd);
    line[length < 0 ? 0 : length] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return line[0];
}

/* A list such as "0-3,8" as the kernel's mask: words of 32 bits, the highest first. */
static void write_cpu_mask(const struct view_folder *folder, const char *name, char *list)
{
    uint32_t words[CPU_SETSIZE / 32] = {0};
    char mask[sizeof words / sizeof *words * sizeof "12345678"];
    unsigned long top = 0;
    for (char *next = list; *next; next += *next != '\0') {
        unsigned long cpu = strtoul(next, &next, 10);
        unsigned long last = *next == '-' ? strtoul(next + 1, &next, 10) : cpu;
        for (; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            words[top = cpu / 32] |= 1U << cpu % 32;
    }
    for (int used = sprintf(mask, "%x", words[top]); top--;)
        used += sprintf(mask + used, ",%08x", words[top]);
    view_file(folder, name, "%s", mask);
}

/* Programs bind to these CPUs, so list real ones: the node's, or all if there is no such node. */
static void write_locality(const struct view_folder *function, int node)
{
    char path[64], list[512];
    snprintf(path, sizeof path, "/sys/devices/system/node/node%d/cpulist", node);
    if (!read_machine_line(path, list, sizeof list) &&
        !read_machine_line("/sys/devices/system/cpu/online", list, sizeof list))
        snprintf(list, sizeof list, "0");
    view_file(function, "numa_node", "%d", node);
    view_file(function, "local_cpulist", "%s", list);
    write_cpu_mask(function, "local_cpus", list);
}

void pci_write_function(const struct view_folder *root, const struct model_pci *pci, unsigned class,
                        struct view_folder *function)
{
    struct model_pci complex = {.path = {pci->path[0]}};
    view_folder(root, function, pci_directory(&complex).text);
    view_folder(root, function, pci_directory(pci).text);
    view_link(function, "subsystem", "%s/bus/pci", pci_way_to_sys(pci).text);
    view_file(function, "class", "0x%06x", class);
    view_file(function, "vendor", "0x%04x", MODEL_VENDOR_ID & 0xffff);
    view_file(function, "device", "0x0000");
    view_file(function, "subsystem_vendor", "0x%04x", MODEL_VENDOR_ID & 0xffff);
    view_file(function, "subsystem_device", "0x0000");
    view_file(function, "revision", "0x00");
    view_file(function, "irq", "0"); /* libpci exits if irq or resource is missing */
    view_file(function, "resource", "0x%016x 0x%016x 0x%016x", 0, 0, 0);
    view_file(function, "current_link_speed", "32.0 GT/s PCIe");
    view_file(function, "max_link_speed", "32.0 GT/s PCIe");
    view_file(function, "current_link_width", "16");
    view_file(function, "max_link_width", "16");
    view_file(function, "uevent", "PCI_SLOT_NAME=%s", pci_address(pci).text);
    write_locality(function, pci->numa_node);
}

void pci_link_function(const struct view_folder *root, const struct model_pci *pci)
{
    view_link(root, pci_address(pci).text, "../../../devices/%s", pci_directory(pci).text);
}

static const struct model_pci *function_at(unsigned number)
{
    return model_host_pci(model_topology(), model_my_host(), number);
}

static bool is_first_behind(unsigned number, const struct model_pci *bridge)
{
    unsigned step = bridge->depth - 1;
    while (number--)
        if (function_at(number)->depth > step &&
            function_at(number)->path[step] == bridge->path[step])
            return false;
    return true;
}

/* Each bridge comes once, after those above it, with the NUMA node of its first function. */
static void each_but_cards(const struct view_folder *root,
                           void (*write)(const struct view_folder *, const struct model_pci *,
                                         unsigned class))
{
    for (unsigned number = 0; function_at(number); number++) {
        struct model_pci bridge = *function_at(number);
        for (bridge.depth = 1; bridge.depth < function_at(number)->depth; bridge.depth++)
            if (is_first_behind(number, &bridge))
                write(root, &bridge, CLASS_BRIDGE);
    }
    MODEL_EACH (accelerator, model_topology()->accelerators, model_my_host()->accelerators)
        write(root, accelerator, CLASS_3D_CONTROLLER);
}

static void write_other(const struct view_folder *root, const struct model_pci *pci, unsigned class)
{
    struct view_folder function;
    pci_write_function(root, pci, class, &function);
}

void pci_write_tree(const struct view_folder *root)
{
    struct view_folder first;
    view_folder(root, &first, PCI_FIRST_ROOT);
    each_but_cards(root, write_other);
}

static void link_other(const struct view_folder *root, const struct model_pci *pci, unsigned class)
{
    (void)class;
    pci_link_function(root, pci);
}

void pci_link_tree(const struct view_folder *root)
{
    each_but_cards(root, link_other);
}
