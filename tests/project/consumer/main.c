/* A user's program: print the name of each card. */
#include <stdio.h>
#include <verbena.h>

int main(void)
{
    const vb_host *host;
    if (vb_discover(&host) < 0) {
        fprintf(stderr, "%s\n", vb_error());
        return 1;
    }
    for (const vb_device *device = host->devices; device; device = device->next)
        puts(device->name);
    vb_host_free(host);
    return 0;
}
