#include "listen.h"

#include "report.h"

#include <string.h>

int listen_and_print_port(vb_ctx *ctx, const char *address, const vb_ep_options *options, bool json,
                          vb_listener **listener)
{
    char any[32];
    if (!address)
        snprintf(any, sizeof any, ":%d", VB_DEFAULT_PORT);
    else if (*address && !address[strspn(address, "0123456789")])
        snprintf(any, sizeof any, ":%s", address);
    else
        *any = '\0';
    int rc = vb_listen(ctx, *any ? any : address, options, listener);
    if (rc < 0)
        return rc;
    int port = vb_listener_port(*listener);
    if (json)
        report_json(json_pack("{s:i}", "port", port));
    else
        printf("listening on port %d%s\n", port,
               report_on_fabric() ? " of the software fabric" : "");
    fflush(stdout);
    return 0;
}
