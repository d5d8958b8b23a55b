#include "packet/holders.h"

#include "packet/packet.h"

#include <stdio.h>
#include <stdlib.h>

/* The kernel prints each 32-bit word of an address as a number in this machine's byte order. */
static struct model_ip parse_address(const char *digits, bool v4)
{
    struct model_ip ip = model_ip_any(v4);
    for (size_t at = v4 ? 12 : 0; at < sizeof ip.bytes; at += 4, digits += 8) {
        char text[9] = "";
        uint32_t word = strtoul(memcpy(text, digits, 8), NULL, 16);
        memcpy(ip.bytes + at, &word, sizeof word);
    }
    return ip;
}

void port_holders_each(int family, struct model_ip address,
                       void (*visit)(const struct port_holder *holder, void *context),
                       void *context)
{
    bool v4 = family == AF_INET;
    FILE *table = fopen(v4 ? "/proc/thread-self/net/udp" : "/proc/thread-self/net/udp6", "re");
    if (!table)
        return;
    for (char line[256]; fgets(line, sizeof line, table);) {
        char digits[33] = "", port[5], user[16], inode[24];
        if (sscanf(line, "%*s %32[0-9A-F]:%4s %*s %*s %*s %*s %*s %15s %*s %23s", digits, port,
                   user, inode) != 4 ||
            strtoul(port, NULL, 16) != ROCE_UDP_PORT)
            continue;
        struct port_holder holder = {parse_address(digits, v4), strtoul(user, NULL, 10),
                                     strtoul(inode, NULL, 10)};
        if (model_ip_equal(holder.address, address) || model_ip_is_any(holder.address))
            visit(&holder, context);
    }
    fclose(table);
}
