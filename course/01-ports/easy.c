/* List every port, with the IP addresses that belong to it. */
#include "../helloib.h"

#include <verbena.h>

int main(void)
{
    const vb_host *host;
    MUST(vb_discover(&host));
    for (const vb_device *card = host->devices; card; card = card->next)
        for (const vb_port *port = card->ports; port; port = port->next)
            for (const vb_address *ip = port->addresses; ip; ip = ip->next)
                printf("%s port %u: %s, MTU %u, interface %s, use GID %u\n", card->name,
                       port->number, port->state, port->mtu, ip->interface, ip->gid->index);
    vb_host_free(host);
}
