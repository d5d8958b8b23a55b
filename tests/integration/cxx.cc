// The header's macros and calls work from C++.
#include <string>
#include <verbena.h>

extern "C" {
#include "harness/check.h"
}

extern "C" void talk_from_cxx(const char *address, const char *host);

void talk_from_cxx(const char *address, const char *host)
{
    vb_ctx *ctx;
    vb_listener *listener;
    vb_ep *client, *server;
    vb_mem *mem;
    std::string text = "hello", word(5, ' ');
    OK(vb_open(VB_OPTIONS(.timeout_ms = 20000, .intake_bytes = 1 << 20), &ctx));
    OK(vb_listen(ctx, address, VB_EP_OPTIONS(), &listener));
    std::string target = std::string(host) + ":" + std::to_string(vb_listener_port(listener));
    OK(vb_connect(ctx, target.c_str(), VB_EP_OPTIONS(.user = &word), &client));
    OK(vb_accept(listener, nullptr, &server));

    OK(vb_mem_alloc(ctx, 64, VB_MEM_OPTIONS(.flags = VB_MEM_GET | VB_MEM_PUT), &mem));
    size_t key_len;
    OK(vb_put(client, text.data(), text.size(), vb_mem_key(mem, &key_len), 0,
              VB_OP(.user = &text, .flags = VB_ASYNC)));
    vb_event event;
    CHECK_EQ(vb_poll(ctx, &event, 1, VB_FOREVER), 1);
    CHECK(event.kind == VB_EV_DONE && event.user == &text && event.ep_user == &word);
    OK(vb_flush(client, VB_OP(.timeout_ms = 20000)));
    OK(vb_get(server, &word[0], word.size(), vb_mem_key(mem, &key_len), 0, VB_OP()));
    CHECK(word == text);
    OK(vb_close(ctx));
}
