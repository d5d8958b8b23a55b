#include "choice.h"

const char *tested_transport(void)
{
    const char *name = getenv("VERBENA_TRANSPORTS");
    CHECK(name);
    return name;
}

void expect_transport(vb_ep *ep, const char *transport, const char *note)
{
    const vb_ep_info *info = info_of(ep);
    if (strcmp(info->transport, transport) != 0)
        FAIL("the transport is '%s', not %s; the notes: %s", info->transport, transport,
             info->notes);
    CHECK_CONTAINS(info->notes, note);
}

void expect_error(const char *id, const char *part)
{
    CHECK_CONTAINS(vb_error(), part);
    CHECK_STR(vb_error_id(), id);
}

void pair_listen_by(struct pair *pair, const char *client, const char *server)
{
    pair_listen(pair, (struct pair_options){.context = VB_OPTIONS(.transports = server)});
    OK(vb_close(pair->client.ctx));
    OK(vb_open(VB_OPTIONS(.transports = client), &pair->client.ctx));
}

void pair_join(struct pair *pair)
{
    OK(vb_connect(pair->client.ctx, pair->target, NULL, &pair->client.ep));
    OK(vb_accept(pair->server.listener, NULL, &pair->server.ep));
    expect_working(pair);
}

ROLE(echo_server)
{
    struct end end = serve(NULL);
    echo(end.ep);
    vb_close(end.ctx);
}

struct peer *start_echo_server(const char *host)
{
    return peer_start_on(host, echo_server);
}
