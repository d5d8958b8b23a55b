#include "run/pci_path.h"

#include <stdio.h>
#include <stdlib.h>

#define HEX "[0-9a-fA-F]"

enum {
    SLOTS = 32 /* on a bus */
};

/* Returns what follows the address, or NULL. A domain in front of it is dropped. */
static const char *parse_address(const char *text, uint16_t *address)
{
    char bus[3], slot[3], function[2];
    int used = 0;
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    if (digits >= strlen("0000") && text[digits] == ':')
        text += digits + 1;
    if (sscanf(text, "%2" HEX ":%2" HEX ".%1[0-7]%n", bus, slot, function, &used) != 3 ||
        strtoul(slot, NULL, 16) >= SLOTS)
        return NULL;
    *address = strtoul(bus, NULL, 16) << 8 | strtoul(slot, NULL, 16) << 3 | (*function - '0');
    return text + used;
}

bool pci_path_read(const struct document *document, const yaml_node_t *node, struct model_pci *pci)
{
    const char *text = "";
    if (!node || !document_text(document, node, "pci", &text))
        return !node;
    /* A path from a real machine starts with /sys/devices/pci0000:10/, which says nothing more. */
    const char *root = strstr(text, "pci");
    const char *next = root && strchr(root, '/') ? strchr(root, '/') + 1 : text;
    pci->depth = 0;
    do {
        if (pci->depth == MODEL_MAX_PCI_DEPTH)
            return document_fail(document, node, "more than the limit of %d steps in 'pci'",
                                 MODEL_MAX_PCI_DEPTH);
        uint16_t *step = &pci->path[pci->depth++];
        next = parse_address(next, step);
        if (!next || (*next && *next++ != '/'))
            return document_fail(document, node,
                                 "pci must be addresses from the root port down, such as "
                                 "10:01.0/11:00.0, not '%.120s'",
                                 text);
        if (step > pci->path && model_pci_bus(*step) <= model_pci_bus(step[-1]))
            return document_fail(document, node,
                                 MODEL_PCI_FORMAT " is behind " MODEL_PCI_FORMAT
                                                  ", so its bus needs a higher number",
                                 MODEL_PCI_ARGS(*step), MODEL_PCI_ARGS(step[-1]));
    } while (*next);
    return true;
}

/* Why step @i of @a and step @j of @b cannot both exist, as a clause about the first; or NULL. */
static const char *conflict(const struct model_pci *a, unsigned i, const struct model_pci *b,
                            unsigned j)
{
    bool same_bus = model_pci_bus(a->path[i]) == model_pci_bus(b->path[j]);
    bool same_bridge = i && j && a->path[i - 1] == b->path[j - 1];
    if (a->path[i] == b->path[j] && (i + 1 == a->depth || j + 1 == b->depth))
        return "is taken; a card without 'pci' is at 00:NN.0, where NN counts the host's cards";
    if (same_bus && !same_bridge && (i || j))
        return "is on a bus that an earlier path reaches in another way";
    if (same_bridge && !same_bus)
        return "is behind a bridge that an earlier path gives another bus";
    return NULL;
}

bool pci_path_check(const struct document *document, const yaml_node_t *node,
                    const struct model_topology *topology, const struct model_host *host,
                    const struct model_pci *pci)
{
    const struct model_pci *other;
    for (unsigned n = 0; (other = model_host_pci(topology, host, n)) != pci; n++)
        for (unsigned i = 0; i < pci->depth; i++)
            for (unsigned j = 0; j < other->depth; j++) {
                const char *problem = conflict(pci, i, other, j);
                if (problem)
                    return document_fail(document, node, "PCI address " MODEL_PCI_FORMAT " %s",
                                         MODEL_PCI_ARGS(pci->path[i]), problem);
            }
    return true;
}
