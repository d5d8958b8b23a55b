/*
 * An RPC server: a pool of threads on one context, until Ctrl-C.
 *
 *   rpc_server                     serve at port 7471
 *   rpc_server HOST WORD...        ask for each word in capitals, from a thread of its own
 *
 * A request begins with its number, and the reply carries that as its tag. So replies may leave in
 * any order, and each of the client's threads receives its own.
 */
#include <ctype.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <verbena.h>

enum {
    THREADS = 8,
    TEXT_MAX = 1000
};

struct request {
    uint64_t number;
    char text[TEXT_MAX];
};

static vb_ctx *ctx;
static vb_ep *server;

static int must(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "rpc_server: %s\n", vb_error());
        exit(1);
    }
    return rc;
}

/* The message is this thread's until it polls again, whatever the others do. */
static int answer(const vb_event *event)
{
    struct request request;
    if (event->len < sizeof request.number)
        return VB_EINVAL;
    memcpy(&request, event->data, event->len);
    size_t len = event->len - sizeof request.number;
    for (size_t i = 0; i < len; i++)
        request.text[i] = (char)toupper((unsigned char)request.text[i]);
    return vb_send(event->ep, request.text, len,
                   VB_OP(.flags = VB_TAGGED, .tag = request.number, .timeout_ms = 5000));
}

static void *serve(void *unused)
{
    vb_event event;
    vb_ep *client;
    for (int count; (count = vb_poll(ctx, &event, 1, VB_FOREVER)) != VB_EINTR;) {
        if (must(count) == 0)
            continue;
        if (event.kind == VB_EV_REQUEST)
            vb_accept(event.listener, VB_OP(.value = event.value), &client);
        else if (event.kind == VB_EV_ENDED || (event.kind == VB_EV_MESSAGE && answer(&event) < 0))
            vb_ep_close(event.ep, NULL); /* Another thread may still use it, and is told. */
    }
    return unused;
}

static void on_interrupt(int number)
{
    (void)number;
    vb_interrupt(ctx); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is made for this */
}

static void run_server(void)
{
    vb_listener *listener;
    pthread_t threads[THREADS];
    signal(SIGINT, on_interrupt);
    must(vb_listen(ctx, ":7471", VB_EP_OPTIONS(.max_message = sizeof(struct request)), &listener));
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, serve, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    signal(SIGINT, SIG_DFL);
}

/* Replace the word at @argument with the server's answer. */
static void *ask(void *argument)
{
    char *word = argument;
    struct request request = {.number = (uintptr_t)word};
    size_t len = strnlen(word, TEXT_MAX);
    memcpy(request.text, word, len);
    must(vb_send(server, &request, sizeof request.number + len, NULL));
    must(vb_recv(server, word, len, NULL, VB_OP(.flags = VB_TAGGED, .tag = request.number)));
    return NULL;
}

static void run_client(const char *host, char **words, int count)
{
    pthread_t threads[THREADS];
    must(vb_connect(ctx, host, VB_EP_OPTIONS(.flags = VB_AWAIT_SERVER), &server));
    for (int first = 0; first < count; first += THREADS) {
        for (int i = 0; i < THREADS && first + i < count; i++)
            pthread_create(&threads[i], NULL, ask, words[first + i]);
        for (int i = 0; i < THREADS && first + i < count; i++) {
            pthread_join(threads[i], NULL);
            puts(words[first + i]);
        }
    }
}

int main(int argc, char **argv)
{
    must(vb_open(NULL, &ctx));
    if (argc > 1)
        run_client(argv[1], argv + 2, argc - 2);
    else
        run_server();
    must(vb_close(ctx));
}
