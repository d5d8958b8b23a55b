/* Wrong calls and settings are refused with cause and cure; option structs can grow. */
#include "support/support.h"

#include <stddef.h>

#define UNKNOWN_FLAG 0x40000000u

static void expect_refused(const vb_options *options, int code, const char *cause)
{
    vb_ctx *ctx;
    FAILS(vb_open(options, &ctx), code);
    CHECK_CONTAINS(vb_error(), cause);
}

TEST(a_bad_setting_is_named_with_what_would_be_right)
{
    expect_refused(VB_OPTIONS(.queues = "Q,256,64"), VB_EINVAL, "P, S or X");
    expect_refused(VB_OPTIONS(.queues = "P,4096,8:P,256,8"), VB_EINVAL, "4096");
    expect_refused(VB_OPTIONS(.methods = "pigeon"), VB_EINVAL, "pigeon");
    CHECK_CONTAINS(vb_error(), "rdmacm");
}

TEST(a_port_that_no_card_has_is_named)
{
    vb_ctx *ctx;
    CHECK(vb_open(VB_OPTIONS(.ports = "nosuch9:1"), &ctx) < 0);
    CHECK_CONTAINS(vb_error(), "nosuch9");
}

TEST(the_environment_supplies_what_the_options_leave_out)
{
    struct pair pair;
    setenv("VERBENA_QUEUES", "nonsense", 1);
    expect_refused(NULL, VB_EINVAL, "nonsense");
    pair_connect_with(&pair, (struct pair_options){
                                 VB_OPTIONS(.queues = "P,777,8", .methods = "^xoob"), NULL, NULL});
    CHECK_CONTAINS(info_of(pair.client.ep)->queues, "P,777,8");
    pair_close(&pair);
    unsetenv("VERBENA_QUEUES");
    setenv("VERBENA_TIMEOUT_MS", "soon", 1);
    expect_refused(NULL, VB_EINVAL, "VERBENA_TIMEOUT_MS");
}

TEST(a_longer_struct_passes_only_while_its_new_fields_are_zero)
{
    struct {
        vb_options known;
        uint64_t newer;
    } options = {.known.size = sizeof options};
    vb_ctx *ctx;
    OK(vb_open(&options.known, &ctx));
    OK(vb_close(ctx));
    options.newer = 1;
    FAILS(vb_open(&options.known, &ctx), VB_EINVAL);
}

TEST(a_struct_without_its_size_is_refused)
{
    expect_refused(&(vb_options){.timeout_ms = 5}, VB_EINVAL, "sizeof(vb_options)");
}

TEST(a_flag_that_the_call_does_not_take_is_refused_and_does_no_harm)
{
    struct pair pair;
    vb_listener *listener;
    vb_mem *mem;
    vb_ep *ep;
    expect_refused(VB_OPTIONS(.flags = UNKNOWN_FLAG), VB_EINVAL, "flag");
    pair_connect(&pair);
    vb_ctx *ctx = pair.client.ctx;
    FAILS(vb_listen(ctx, listen_address(0), VB_EP_OPTIONS(.flags = VB_ASYNC), &listener),
          VB_EINVAL);
    FAILS(vb_connect(ctx, pair.target, VB_EP_OPTIONS(.flags = VB_ASK), &ep), VB_EINVAL);
    FAILS(vb_mem_alloc(ctx, 8, VB_MEM_OPTIONS(.flags = UNKNOWN_FLAG), &mem), VB_EINVAL);
    FAILS(vb_send(pair.client.ep, "x", 1, VB_OP(.flags = UNKNOWN_FLAG)), VB_EINVAL);
    FAILS(vb_send(pair.client.ep, "x", 1, VB_OP(.flags = VB_NOTIFY)), VB_EINVAL);
    FAILS(vb_recv(pair.client.ep, NULL, 0, NULL, VB_OP(.flags = VB_ABORT)), VB_EINVAL);
    FAILS(vb_flush(pair.client.ep, VB_OP(.flags = VB_IOV)), VB_EINVAL);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_null_argument_is_refused)
{
    struct pair pair;
    vb_listener *listener;
    vb_mem *mem;
    vb_ep *ep;
    pair_connect(&pair);
    vb_ctx *ctx = pair.client.ctx;
    FAILS(vb_open(NULL, NULL), VB_EINVAL);
    FAILS(vb_poll(NULL, &(vb_event){0}, 1, 0), VB_EINVAL);
    FAILS(vb_poll(ctx, NULL, 1, 0), VB_EINVAL);
    FAILS(vb_fd(NULL), VB_EINVAL);
    FAILS(vb_wake(NULL), VB_EINVAL);
    FAILS(vb_listen(NULL, ":0", NULL, &listener), VB_EINVAL);
    FAILS(vb_listen(ctx, listen_address(0), NULL, NULL), VB_EINVAL);
    FAILS(vb_accept(NULL, NULL, &ep), VB_EINVAL);
    FAILS(vb_connect(ctx, NULL, NULL, &ep), VB_EINVAL);
    FAILS(vb_connect(ctx, pair.target, NULL, NULL), VB_EINVAL);
    FAILS(vb_mem_alloc(NULL, 8, NULL, &mem), VB_EINVAL);
    FAILS(vb_mem_register(ctx, NULL, 8, NULL, &mem), VB_EINVAL);
    FAILS(vb_send(NULL, "x", 1, NULL), VB_EINVAL);
    FAILS(vb_send(pair.client.ep, NULL, 1, NULL), VB_EINVAL);
    FAILS(vb_recv(pair.client.ep, NULL, 1, NULL, NULL), VB_EINVAL);
    FAILS(vb_put(pair.client.ep, "x", 1, NULL, 0, NULL), VB_EINVAL);
    FAILS(vb_flush(NULL, NULL), VB_EINVAL);
    FAILS(vb_ep_query(pair.client.ep, NULL), VB_EINVAL);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_malformed_target_is_quoted_back)
{
    vb_ctx *ctx;
    vb_ep *ep;
    OK(vb_open(NULL, &ctx));
    FAILS(vb_connect(ctx, "127.0.0.1:99999", NULL, &ep), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "99999");
    FAILS(vb_connect(ctx, "guid:zz", NULL, &ep), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "zz");
    OK(vb_close(ctx));
}

static void *fail_differently(void *unused)
{
    CHECK(!strstr(vb_error(), "pigeon"));
    expect_refused(VB_OPTIONS(.queues = "Q"), VB_EINVAL, "P, S or X");
    return unused;
}

TEST(each_thread_has_its_own_last_failure)
{
    expect_refused(VB_OPTIONS(.methods = "pigeon"), VB_EINVAL, "pigeon");
    thread_join(thread_start(fail_differently, NULL));
    CHECK_CONTAINS(vb_error(), "pigeon");
}

TEST(every_code_has_words_of_its_own)
{
    for (int code = VB_EINVAL; code >= VB_EINTR; code--)
        for (int other = code - 1; other >= VB_EINTR - 1; other--)
            CHECK(strcmp(vb_strerror(code), vb_strerror(other)) != 0);
}
