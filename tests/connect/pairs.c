/* What two ends negotiate, on whichever link the host has. Both are in this process. */
#include "harness/harness.h"

#include <arpa/inet.h>
#include <time.h>
#include <unistd.h>
#include <verbena.h>

enum {
    WAIT_LIMIT_MS = 60000
};

static vb_ctx *server, *client;
static vb_listener *listener;
static char target[32];

static void open_both(const vb_options *of_server, const vb_ep_options *of_listener,
                      const vb_options *of_client)
{
    OK(vb_open(of_server, &server));
    OK(vb_listen(server, ":0", of_listener, &listener));
    snprintf(target, sizeof target, "127.0.0.1:%d", vb_listener_port(listener));
    OK(vb_open(of_client, &client));
}

TEARDOWN(close_both)
{
    vb_close(client);
    vb_close(server);
    client = server = NULL;
}

static vb_event await(vb_ctx *ctx, uint32_t kind)
{
    vb_event event;
    CHECK_EQ(vb_poll(ctx, &event, 1, WAIT_LIMIT_MS), 1);
    CHECK_EQ(event.kind, kind);
    return event;
}

static const vb_ep_info *info_of(vb_ep *ep)
{
    const vb_ep_info *info;
    OK(vb_ep_query(ep, &info));
    return info;
}

static void pass(vb_ctx *from_ctx, vb_ep *from, vb_ctx *to_ctx, vb_ep *to, size_t len)
{
    static char sent[1 << 17], received[sizeof sent];
    for (size_t i = 0; i < len; i++)
        sent[i] = (char)(i * 31 + len);
    OK(vb_recv(to, received, len, NULL, VB_OP(.flags = VB_ASYNC)));
    OK(vb_send(from, sent, len, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    vb_event event;
    for (time_t start = time(NULL); !vb_poll(to_ctx, &event, 1, 0);) {
        CHECK(time(NULL) - start < WAIT_LIMIT_MS / 1000);
        OK(vb_poll(from_ctx, NULL, 0, 0));
    }
    CHECK_EQ(event.status, 0);
    CHECK_EQ(event.len, len);
    CHECK_MEM(sent, received, len);
}

static void connect_and_exchange(vb_ep **dialled)
{
    vb_ep *accepted;
    OK(vb_connect(client, target, NULL, dialled));
    OK(vb_accept(listener, NULL, &accepted));
    CHECK_STR(info_of(accepted)->method, info_of(*dialled)->method);
    CHECK_MEM(info_of(accepted)->rails->gid, info_of(*dialled)->rails->peer_gid, 16);
    for (size_t len = 0; len < 100000; len = 5 * len + 7) {
        pass(client, *dialled, server, accepted, len);
        pass(server, accepted, client, *dialled, len);
    }
}

TEST(private_data_travels_both_ways_with_its_exact_length)
{
    char question[VB_DATA_MAX];
    memset(question, 'q', sizeof question);
    open_both(NULL, VB_EP_OPTIONS(.flags = VB_ASK), NULL);
    vb_ep *dialled, *accepted;
    OK(vb_connect(client, target,
                  VB_EP_OPTIONS(.flags = VB_ASYNC, .data = question, .data_len = sizeof question),
                  &dialled));
    vb_event request = await(server, VB_EV_REQUEST);
    CHECK_EQ(request.len, sizeof question);
    CHECK_MEM(request.data, question, sizeof question);
    OK(vb_accept(listener, VB_OP(.value = request.value, .data = "yes", .data_len = 3), &accepted));
    CHECK_EQ(await(client, VB_EV_CONNECTED).status, 0);
    CHECK_EQ(info_of(dialled)->data_len, 3);
    CHECK_MEM(info_of(dialled)->data, "yes", 3);
}

TEST(a_rejection_gives_its_reason_as_harmless_text_and_is_asked_once)
{
    open_both(NULL, VB_EP_OPTIONS(.flags = VB_ASK), NULL);
    vb_ep *dialled;
    OK(vb_connect(client, target, VB_EP_OPTIONS(.flags = VB_ASYNC), &dialled));
    await(server, VB_EV_REQUEST);
    OK(vb_reject(listener, "closed for \033[31mrepairs", NULL));
    CHECK_EQ(await(client, VB_EV_CONNECTED).status, VB_EREFUSED);
    CHECK_CONTAINS(vb_ep_error(dialled), "closed for ?[31mrepairs");
    CHECK_EQ(vb_reject(listener, "again", NULL), VB_EAGAIN);
}

TEST(a_listener_that_never_answers_times_the_dialler_out)
{
    open_both(NULL, VB_EP_OPTIONS(.flags = VB_ASK), NULL);
    vb_ep *dialled;
    CHECK_EQ(vb_connect(client, target, VB_EP_OPTIONS(.timeout_ms = 300), &dialled), VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_error(), "within 300 ms");
}

TEST(a_port_with_no_listener_is_refused)
{
    open_both(NULL, NULL, NULL);
    OK(vb_listener_close(listener));
    vb_ep *dialled;
    CHECK_EQ(vb_connect(client, target, NULL, &dialled), VB_EREFUSED);
    CHECK_STR(vb_error_id(), "no-listener");
}

TEST(ends_with_different_queues_agree)
{
    static const char *const queues[] = {"P,64,2", "S,4096,16", "P,128,32,8,4,8:S,1024,16:P,9000,4",
                                         "X,256,64:X,2048,32"};
    for (int i = 0; i < 16; i++) {
        open_both(VB_OPTIONS(.queues = queues[i / 4]), NULL, VB_OPTIONS(.queues = queues[i % 4]));
        vb_ep *dialled;
        connect_and_exchange(&dialled);
        if (i % 4 == 3 && i / 4 != 3)
            CHECK_CONTAINS(info_of(dialled)->notes, "RC in place of XRC");
        close_both();
    }
}

static int connect_raw(const void *bytes, size_t len)
{
    struct sockaddr_in address = {
        AF_INET, htons(vb_listener_port(listener)), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQ(write(fd, bytes, len), len);
    return fd;
}

TEST(garbage_and_silence_do_not_keep_a_real_client_out)
{
    enum {
        STRANGERS = 200
    };
    static const char *const garbage[] = {"", "GET / HTTP/1.0\r\n\r\n", "\377", "\5\0VRBN"};
    int fds[STRANGERS];
    open_both(NULL, NULL, NULL);
    for (int i = 0; i < STRANGERS; i++)
        fds[i] = connect_raw(garbage[i % 4], strlen(garbage[i % 4]));
    vb_ep *dialled;
    connect_and_exchange(&dialled);
    for (int i = 0; i < STRANGERS; i++)
        close(fds[i]);
}

TEST(another_wire_version_is_refused_with_the_reason)
{
    char answer[1024] = {0};
    open_both(NULL, NULL, NULL);
    int fd = connect_raw("\5\0VRBN\11", 7);
    ssize_t len = recv(fd, answer, sizeof answer, MSG_WAITALL);
    close(fd);
    CHECK_MEM(answer + 2, "VRBN\2", 5);
    CHECK(memmem(answer, (size_t)len, "version 9", 9));
}

TEST(a_full_backlog_makes_a_client_wait_its_turn)
{
    open_both(NULL, VB_EP_OPTIONS(.backlog = 1), NULL);
    vb_ep *first, *second, *accepted;
    vb_event event;
    OK(vb_connect(client, target, NULL, &first));
    OK(vb_connect(client, target, VB_EP_OPTIONS(.flags = VB_ASYNC), &second));
    CHECK_EQ(vb_poll(client, &event, 1, 100), 0);
    OK(vb_accept(listener, NULL, &accepted));
    CHECK_EQ(await(client, VB_EV_CONNECTED).status, 0);
}

TEST(a_client_that_came_and_went_is_still_accepted_with_its_message)
{
    open_both(NULL, NULL, NULL);
    vb_ep *dialled, *accepted;
    char text[8];
    OK(vb_connect(client, target, NULL, &dialled));
    OK(vb_send(dialled, "gone", 5, NULL));
    OK(vb_ep_close(dialled, NULL));
    OK(vb_accept(listener, NULL, &accepted));
    OK(vb_recv(accepted, text, sizeof text, NULL, NULL));
    CHECK_STR(text, "gone");
    CHECK_EQ(vb_recv(accepted, text, sizeof text, NULL, NULL), VB_ECLOSED);
}
