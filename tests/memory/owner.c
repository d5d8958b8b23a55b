#include "owner.h"

#include "spy.h"

enum {
    MISALIGNMENT = 1000
};

struct request {
    enum {
        VERIFY,
        FREE,
        TELL_PINNED
    } what;
    uint32_t number;
};

ROLE(owner)
{
    struct end end = serve(NULL);
    peer_send(parent, vb_listener_port(end.listener));
    uint8_t *memory = allocate(OWNED_BYTES + MISALIGNMENT), *bytes = memory + MISALIGNMENT;
    vb_mem *mem;
    fill(bytes, OWNED_BYTES, 0);
    OK(vb_mem_register(end.ctx, bytes, OWNED_BYTES, VB_MEM_OPTIONS(.flags = MEM_ALL), &mem));
    send_key(end.ep, mem);
    for (struct request request; vb_recv(end.ep, &request, sizeof request, NULL, NULL) == 0;) {
        size_t answer = 0;
        if (request.what == VERIFY)
            verify(bytes, OWNED_BYTES, request.number);
        else if (request.what == FREE)
            OK(vb_mem_free(mem));
        else
            answer = use_of(request.number ? "mlx5_1" : "mlx5_0").pinned_bytes;
        OK(vb_send(end.ep, &answer, sizeof answer, NULL));
    }
    vb_close(end.ctx);
    free(memory);
}

void client_start(struct client *client, const char *owner_host)
{
    client->owner = peer_start_on(owner_host, owner);
    client->end = dial(client->owner, NULL);
    client->port = peer_recv(client->owner);
    client->local = region_alloc(client->end.ctx, OWNED_BYTES, 0);
    recv_key(client->end.ep, client->key);
}

static size_t ask(struct client *client, struct request request)
{
    size_t answer;
    OK(vb_send(client->end.ep, &request, sizeof request, NULL));
    OK(vb_recv(client->end.ep, &answer, sizeof answer, NULL, NULL));
    return answer;
}

void expect_owner_has(struct client *client, uint64_t tag)
{
    ask(client, (struct request){VERIFY, tag});
}

void free_owned(struct client *client)
{
    ask(client, (struct request){FREE, 0});
}

size_t pinned_by_owner(struct client *client, unsigned card)
{
    return ask(client, (struct request){TELL_PINNED, card});
}

void expect_whole_transfers(struct client *client, uint64_t tag)
{
    struct region local = client->local;
    for (enum form form = 0; form < FORMS; form++, tag++) {
        struct buffer buffer;
        present(&buffer, form, local.bytes, OWNED_BYTES, local.mem);
        fill(local.bytes, OWNED_BYTES, tag);
        OK(vb_put(client->end.ep, buffer.buf, buffer.len, client->key, 0, &buffer.op));
        expect_owner_has(client, tag);
        memset(local.bytes, 0, OWNED_BYTES);
        OK(vb_get(client->end.ep, buffer.buf, buffer.len, client->key, 0, &buffer.op));
        verify(local.bytes, OWNED_BYTES, tag);
    }
}

void await_traffic_on(struct client *client, const char *name)
{
    for (;;) {
        pinned_by_owner(client, 0); /* A program's messages keep the search for rails going. */
        OK(vb_get(client->end.ep, client->local.bytes, OWNED_BYTES, client->key, 0,
                  VB_OP(.mem = client->local.mem)));
        for (const vb_rail *rail = info_of(client->end.ep)->rails; rail; rail = rail->next)
            if (!strcmp(rail->device, name) && rail->bytes >= MIB)
                return;
    }
}

void client_finish(struct client *client)
{
    OK(vb_close(client->end.ctx));
    peer_join(client->owner);
}
