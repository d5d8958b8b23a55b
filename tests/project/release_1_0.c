/* A program that was built against the headers of release 1.0 runs on this library. */
#include "harness/harness.h"

#include <verbena.h>

_Static_assert(VB_VERSION_MINOR == 0, "this file must see the headers in abi/1.0");

static vb_event next_event(vb_ctx *ctx, uint32_t kind)
{
    vb_event event;
    CHECK_EQ(vb_poll(ctx, &event, 1, VB_FOREVER), 1);
    CHECK_EQ(event.kind, kind);
    CHECK_EQ(event.status, 0);
    return event;
}

TEST(options_events_keys_and_results_mean_what_they_did)
{
    vb_ctx *client, *server;
    vb_listener *listener;
    vb_ep *dialled, *accepted;
    char target[32];
    OK(vb_open(VB_OPTIONS(.timeout_ms = 20000), &client));
    OK(vb_open(NULL, &server));
    OK(vb_listen(server, ":0", NULL, &listener));
    snprintf(target, sizeof target, "127.0.0.1:%d", vb_listener_port(listener));
    OK(vb_connect(client, target, VB_EP_OPTIONS(.data = "hi", .data_len = 2), &dialled));
    vb_event request = next_event(server, VB_EV_REQUEST);
    CHECK_MEM(request.data, "hi", 2);
    OK(vb_accept(listener, VB_OP(.value = request.value), &accepted));

    vb_mem *mem;
    size_t len;
    uint8_t key[VB_KEY_MAX];
    OK(vb_mem_alloc(server, KIB, VB_MEM_OPTIONS(.flags = VB_MEM_PUT), &mem));
    const void *own_key = vb_mem_key(mem, &len);
    OK(vb_send(accepted, own_key, len, VB_OP(.flags = VB_ASYNC, .user = mem)));
    CHECK(next_event(server, VB_EV_DONE).user == mem);
    OK(vb_recv(dialled, key, sizeof key, &len, NULL));
    OK(vb_key_check(key, len, NULL));
    OK(vb_put(dialled, "hello", 5, key, 0, VB_OP(.flags = VB_NOTIFY, .value = 7)));
    CHECK_EQ(next_event(server, VB_EV_NOTIFY).value, 7);
    CHECK_STR(vb_mem_base(mem), "hello");
    FAILS(vb_get(dialled, key, 1, key, 0, NULL), VB_EACCESS);

    const vb_ep_info *info;
    OK(vb_ep_query(dialled, &info));
    CHECK_STR(info->peer, target);
    CHECK_STR(info->rails->device, "vb0");
    /* Its rails are there even where shared memory carries its traffic. */
    CHECK_EQ(strcmp(info->method, "shm") == 0, !getenv("VERBENA_TRANSPORTS"));
    OK(vb_close(client));
    OK(vb_close(server));
}
